package ctl

import (
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

func TestVersion(t *testing.T) {
	s, info := offline(t), version.Get()
	for _, args := range [][]string{{"version"}, {"version", "--client"}, {"--version"}} {
		if got, want := s.run(exitClean, args...).stdout, "ccmctl "+info.String()+"\n"; got != want {
			t.Errorf("%v prints %q, want %q", args, got, want)
		}
	}
	want := map[string]string{"version": info.Version, "commit": info.Commit, "goVersion": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH}
	if diff := cmp.Diff(want, decode[map[string]string](s.run(exitClean, "version", "-o", "json"))); diff != "" {
		t.Errorf("the JSON form (-want +got):\n%s", diff)
	}
}

func TestCompletionPrintsAScriptOrNothing(t *testing.T) {
	s := offline(t)
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		s.run(exitClean, "completion", shell).says("__complete")
	}
	for _, args := range [][]string{{"completion"}, {"completion", "zhs"}} {
		if out := s.run(exitFailure, args...); out.stdout != "" {
			t.Errorf("%v prints %q", args, out.stdout)
		}
	}
}
