package gateway

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/gateway-api/pkg/consts"
)

const page = "../../docs/gateway-conformance.md"

var profiles = []suite.ConformanceProfile{
	suite.GatewayTCPConformanceProfile, suite.GatewayUDPConformanceProfile, suite.GatewayTLSConformanceProfile,
}

// testsOf gives the names of the upstream tests that some profiles have.
func testsOf(profiles ...suite.ConformanceProfile) (core, extended sets.Set[string]) {
	core, extended = sets.New[string](), sets.New[string]()
	for _, profile := range profiles {
		for _, test := range tests.ConformanceTests {
			if profile.CoreFeatures.HasAll(test.Features...) {
				core.Insert(test.ShortName)
			} else if profile.CoreFeatures.Union(profile.ExtendedFeatures).HasAll(test.Features...) {
				extended.Insert(test.ShortName)
			}
		}
	}
	return core, extended
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryUpstreamTestPassesOrHasAReason(t *testing.T) {
	listed := slices.Concat(passing, skippedNames())
	if len(listed) != sets.New(listed...).Len() {
		t.Error("a test is listed twice")
	}
	core, extended := testsOf(profiles...)
	if missing := core.Union(extended).Delete(listed...); missing.Len() > 0 {
		t.Errorf("these tests are listed neither as passing nor as skipped: %v", sets.List(missing))
	}
	for _, name := range listed {
		if !slices.ContainsFunc(tests.ConformanceTests, func(test suite.ConformanceTest) bool { return test.ShortName == name }) {
			t.Errorf("the suite has no test %s", name)
		}
	}
}

func TestEveryCoveringTestExists(t *testing.T) {
	files, err := filepath.Glob("*_test.go")
	if err != nil {
		t.Fatal(err)
	}
	var source strings.Builder
	for _, file := range files {
		source.WriteString(read(t, file))
	}
	for _, s := range skips {
		if s.coveredBy != "" && !strings.Contains(source.String(), "\nfunc "+s.coveredBy+"(") {
			t.Errorf("%s is said to be covered by %s, which does not exist", s.name, s.coveredBy)
		}
	}
}

func TestThePageAgreesWithTheTable(t *testing.T) {
	text := read(t, page)
	for _, part := range []string{consts.BundleVersion, resultTable(), passedList(), skipTable()} {
		if !strings.Contains(text, part) {
			t.Errorf("%s must have this text:\n%s", page, part)
		}
	}
}

func resultTable() string {
	row := func(title string, profiles ...suite.ConformanceProfile) string {
		core, extended := testsOf(profiles...)
		passed := sets.New(passing...)
		return fmt.Sprintf("| %s | %d of %d | %d of %d |\n",
			title, core.Intersection(passed).Len(), core.Len(), extended.Intersection(passed).Len(), extended.Len())
	}
	table := "| Profile | Core tests passed | Extended tests passed |\n|---|--:|--:|\n"
	for _, profile := range profiles {
		table += row("`"+string(profile.Name)+"`", profile)
	}
	return table + row("All three, each test counted once", profiles...) + "\n"
}

// passedList has a line for each kind of object.
func passedList() string {
	list := "\n\n"
	for _, kind := range []string{"Gateway", "TCPRoute", "UDPRoute", "TLSRoute"} {
		names := slices.DeleteFunc(slices.Clone(passing), func(name string) bool { return !strings.HasPrefix(name, kind) })
		list += "- `" + strings.Join(names, "`, `") + "`\n"
	}
	return list + "\n"
}

func skipTable() string {
	core, extended := testsOf(profiles...)
	table := "| Test | Level | Why it is skipped | Our test |\n|---|---|---|---|\n"
	for _, s := range skips {
		level, ours := "HTTP profile", ""
		if core.Has(s.name) {
			level = "Core"
		} else if extended.Has(s.name) {
			level = "Extended"
		}
		if s.coveredBy != "" {
			ours = "`" + s.coveredBy + "`"
		}
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", s.name, level, s.reason, cmp.Or(ours, "None"))
	}
	return table + "\n"
}
