//go:build packaging

package packaging

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestWorkflowsPassActionlint(t *testing.T) {
	workflows, err := filepath.Glob(repository + "/.github/workflows/*.yml")
	if err != nil || len(workflows) == 0 {
		t.Fatalf("found no workflows: %v", err)
	}
	mustOutput(t, tool(t, "actionlint", workflows...))
}

func TestDistRefusesBadInput(t *testing.T) {
	for variable, cause := range map[string]string{
		"VERSION=1.2":            "write it like v1.2.3",
		"VERSION=v1.2.3+build":   "write it like v1.2.3",
		"PLATFORMS=linux/x86_64": "unknown platform 'linux/x86_64'",
	} {
		_, err := output(exec.CommandContext(t.Context(), "make", "-C", repository, "dist", variable))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("make dist %s: got error %v, want one that says %q", variable, err, cause)
		}
	}
}
