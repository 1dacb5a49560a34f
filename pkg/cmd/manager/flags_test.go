package manager

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
)

func parseFlags(t *testing.T, line string) (*flags, error) {
	t.Helper()
	f, all := &flags{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, set := range f.sets().FlagSets {
		all.AddFlagSet(set)
	}
	if err := all.Parse(strings.Fields("--cloud-config=c --cluster-cidr=172.16.0.0/16 " + line)); err != nil {
		t.Fatal(err)
	}
	return f, f.complete(all)
}

func TestControllerSelection(t *testing.T) {
	for line, want := range map[string]selection{
		"":                                       {true, true, true, true, true, false},
		"--controllers=node --controllers=nlb":   {node: true, nodeLifecycle: true, nlb: true},
		"--controllers=-service,*,-pvtz":         {true, true, true, false, true, false},
		"--controllers=*":                        {true, true, true, true, true, false},
		"--controllers=*,pvtz":                   {true, true, true, true, true, true},
		"--controllers=pvtz":                     {pvtz: true},
		"--controllers=node,-cloud-node":         {nodeLifecycle: true},
		"--configure-cloud-routes=false":         {true, true, false, true, true, false},
		"--controllers=service --cluster-cidr=":  {clb: true},
		"--controllers=service --cluster-cidr=x": {clb: true},
		"--dry-run --cluster-cidr=":              {true, true, true, true, true, false},
	} {
		if f, err := parseFlags(t, line); err != nil || f.selected != want {
			t.Errorf("%q: %+v, %v; want %+v", line, f.selected, err, want)
		}
	}
}

func TestACompanionRunsOnlyTheServiceControllers(t *testing.T) {
	for line, want := range map[string]selection{
		"":                               {clb: true, nlb: true},
		"--controllers=*":                {clb: true, nlb: true},
		"--controllers=*,-service":       {nlb: true},
		"--configure-cloud-routes=false": {clb: true, nlb: true},
	} {
		f, err := parseFlags(t, "--companion --cluster-cidr= "+line)
		if err != nil || f.selected != want || f.election.name != "alicloud-ccm-companion" {
			t.Errorf("%q: %+v under the lease %s, %v; want %+v", line, f.selected, f.election.name, err, want)
		}
	}
	for _, flag := range []string{
		"--controllers=node,service", "--controllers=*,route", "--controllers=*,pvtz",
		"--configure-cloud-routes=true", "--cluster-cidr=10.0.0.0/8",
		"--leader-elect-resource-name=ccm", "--leader-elect-resource-namespace=other",
	} {
		name, _, _ := strings.Cut(flag, "=")
		_, err := parseFlags(t, "--companion --cluster-cidr= "+flag)
		if err == nil || !strings.Contains(err.Error(), name+": --companion") {
			t.Errorf("%s: %v; want it refused by name", flag, err)
		}
	}
}

func TestBadFlagsAreNamedTogether(t *testing.T) {
	bad := []string{
		"--cloud-config=", "--controllers=route,ingress", "--cluster-cidr=10.0.0.0/8,172.16.0.0/12", "--network=inner", "--secure-port=10258",
		"--sg-batch-size=41", "--node-reconcile-batch-size=101", "--route-reconcile-batch-size=0", "--drift-policy=ignore",
		"--max-concurrent-actions=0", "--max-throttling-retry-times=-1", "--route-reconciliation-period=0s", "--kube-api-burst=0",
		"--node-event-aggregation-wait-seconds=NaN", "--leader-elect-resource-lock=endpointsleases", "--leader-elect-lease-duration=5s",
		"--leader-elect-retry-period=9s", "--logging-format=xml",
	}
	_, err := parseFlags(t, strings.Join(bad, " "))
	for _, flag := range bad {
		if name, _, _ := strings.Cut(flag, "="); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s is not named in: %v", name, err)
		}
	}
}

func TestFlagsWithoutEffectAreWarnedAbout(t *testing.T) {
	f, err := parseFlags(t, "--cloud-provider=external --allow-untagged-cloud=true")
	if got := strings.Join(f.warnings, "\n"); err != nil || len(f.warnings) != 2 ||
		!strings.Contains(got, "--cloud-provider=external has no effect") || !strings.Contains(got, "--allow-untagged-cloud has no effect") {
		t.Errorf("warnings %q, %v", got, err)
	}
}

func TestWorkerCounts(t *testing.T) {
	for want, c := range map[string]struct {
		line     string
		settings config.Settings
	}{
		"200": {"--node-reconcile-batch-size=0", config.Settings{}},
		"40":  {"--node-reconcile-batch-size=20", config.Settings{NodeWorkers: 2}},
		"5":   {"--concurrent-node-syncs=5", config.Settings{NodeWorkers: 2}},
	} {
		f, err := parseFlags(t, c.line)
		f.applySettings(c.settings)
		if got := fmt.Sprint(f.nodeWorkers); err != nil || got != want {
			t.Errorf("%q: node workers %s, %v; want %s", c.line, got, err, want)
		}
	}
}

func TestCommandLineMistakes(t *testing.T) {
	for arg, want := range map[string]string{
		"--cluster-cdir=x":    "did you mean --cluster-cidr?",
		"--feature-gates=x":   "featureGates in the cloud config",
		"false":               `unexpected argument "false"`,
		"--sg-batch-size=ten": "--sg-batch-size",
	} {
		cmd := NewCommand()
		cmd.SetArgs([]string{arg})
		cmd.SetOut(io.Discard)
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q", arg, err, want)
		}
	}
}
