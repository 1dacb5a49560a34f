//go:build packaging

package packaging

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const (
	alertsFile    = "manifests/chart/files/alerts.yaml"
	alertCases    = "test/packaging/testdata/alerts_test.yaml"
	dashboardFile = "manifests/grafana/dashboard.json"
	runbook       = "https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#"
)

type alertRule struct {
	Alert, Expr         string
	Labels, Annotations map[string]string
}

func alertRules(t *testing.T) (rules []alertRule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alertRule } }
	if err := yaml.Unmarshal([]byte(readFile(t, alertsFile)), &file); err != nil {
		t.Fatal(err)
	}
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatalf("%s has no rules", alertsFile)
	}
	return rules
}

type panel struct {
	Type, Title string
	Datasource  struct{ UID string }
	Targets     []struct{ Expr string }
}

// dashboardPanels leaves out the rows, which are only headings.
func dashboardPanels(t *testing.T) []panel {
	t.Helper()
	var dashboard struct{ Panels []panel }
	if err := json.Unmarshal([]byte(readFile(t, dashboardFile)), &dashboard); err != nil {
		t.Fatal(err)
	}
	panels := slices.DeleteFunc(dashboard.Panels, func(p panel) bool { return p.Type == "row" })
	if len(panels) == 0 {
		t.Fatalf("%s has no panels", dashboardFile)
	}
	return panels
}

func TestAlertsFireOnlyWhenTheyShould(t *testing.T) {
	mustOutput(t, tool(t, "promtool", "check", "rules", repository+"/"+alertsFile))
	mustOutput(t, tool(t, "promtool", "test", "rules", repository+"/"+alertCases))
	cases := readFile(t, alertCases)
	for _, rule := range alertRules(t) {
		if !strings.Contains(cases, `alertname="`+rule.Alert+`", severity="`+rule.Labels["severity"]+`"`) {
			t.Errorf("no case in %s makes %s fire as %s", alertCases, rule.Alert, rule.Labels["severity"])
		}
	}
}

// removalCases is for "promtool test rules". It takes a threshold, which one Service's removal reaches and another's exceeds.
const removalCases = `
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ccm_pod_removal_slowest_seconds{service="quick"}', values: '%[1]d'}
      - {series: 'ccm_pod_removal_slowest_seconds{service="slow"}', values: '%[1]d.5'}
    promql_expr_test:
      - expr: sum by (alertname, service) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMPodRemovalSlow", service="slow"}', value: 1}
`

func TestRemovalAlertFollowsItsValue(t *testing.T) {
	// The value is missing after "helm upgrade --reuse-values" from a chart that lacks it.
	for value, threshold := range map[string]int{"3": 3, "25": 25, "null": 10} {
		t.Run(value, func(t *testing.T) {
			objects := render(t, "prometheusRule.enabled=true,prometheusRule.podRemovalSeconds="+value)
			var rule struct{ Spec json.RawMessage }
			if err := yaml.Unmarshal(objects["PrometheusRule/"+controllerName], &rule); err != nil {
				t.Fatal(err)
			}
			dir := t.TempDir()
			cases := filepath.Join(dir, "cases.yaml")
			writeFile(t, filepath.Join(dir, "rules.yaml"), string(rule.Spec))
			writeFile(t, cases, fmt.Sprintf(removalCases, threshold))
			mustOutput(t, tool(t, "promtool", "test", "rules", cases))
		})
	}
}

func TestAlertsLeadToTheirRemedy(t *testing.T) {
	troubleshooting, monitoring := readFile(t, "docs/troubleshooting.md"), readFile(t, "docs/monitoring.md")
	for _, rule := range alertRules(t) {
		anchor := strings.ToLower(rule.Alert)
		if got := rule.Annotations["runbook_url"]; got != runbook+anchor {
			t.Errorf("%s has the runbook %q, want %q", rule.Alert, got, runbook+anchor)
		}
		if !strings.Contains(troubleshooting, "\n### "+rule.Alert+"\n") {
			t.Errorf("%s has no entry in docs/troubleshooting.md", rule.Alert)
		}
		if !strings.Contains(monitoring, "(troubleshooting.md#"+anchor+")") {
			t.Errorf("%s is not listed in docs/monitoring.md", rule.Alert)
		}
	}
}

// The metrics page is generated from the declarations in the code, so it stands for them.
func TestAlertsAndDashboardNameRealMetrics(t *testing.T) {
	labelsOf := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(ccm_\\w+)` \\| (\\w+) \\|([^|]*)\\|").FindAllStringSubmatch(readFile(t, "docs/metrics.md"), -1) {
		suffixes := []string{""}
		if row[2] == "histogram" {
			suffixes = []string{"_bucket", "_sum", "_count"}
		}
		for _, suffix := range suffixes {
			labelsOf[row[1]+suffix] = row[3] + "`cluster`, `job`"
		}
	}
	selector, matcher := regexp.MustCompile(`(ccm_\w+)(\{[^}]*\})?`), regexp.MustCompile(`(\w+)[=!]~?=?"`)
	check := func(owner, query string) {
		for _, use := range selector.FindAllStringSubmatch(query, -1) {
			labels, declared := labelsOf[use[1]]
			if !declared {
				t.Errorf("%s names %s, which does not exist", owner, use[1])
			}
			for _, label := range matcher.FindAllStringSubmatch(use[2], -1) {
				if declared && !strings.Contains(labels, "`"+label[1]+"`") {
					t.Errorf("%s selects by %s, a label that %s lacks", owner, label[1], use[1])
				}
			}
		}
	}
	for _, rule := range alertRules(t) {
		check(rule.Alert, rule.Expr)
	}
	for _, panel := range dashboardPanels(t) {
		for _, target := range panel.Targets {
			check(panel.Title, target.Expr)
		}
	}
}

func TestDashboardFollowsItsVariables(t *testing.T) {
	metric := regexp.MustCompile(`\b(ccm_|process_|ALERTS)`)
	for _, panel := range dashboardPanels(t) {
		if panel.Datasource.UID != "${datasource}" || len(panel.Targets) == 0 {
			t.Errorf("%s has the data source %q and %d queries", panel.Title, panel.Datasource.UID, len(panel.Targets))
		}
		for _, target := range panel.Targets {
			if strings.Count(target.Expr, `{cluster=~"$cluster", job=~"$job"`) != len(metric.FindAllString(target.Expr, -1)) {
				t.Errorf("%s does not narrow each metric to the cluster and job: %s", panel.Title, target.Expr)
			}
		}
	}
}
