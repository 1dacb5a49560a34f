//go:build packaging

package packaging

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The chart and the programs each have the rules, so both get the same cloud configs.
func TestChartAndProgramsAgreeOnNearMisses(t *testing.T) {
	ccmctl := filepath.Join(filepath.Dir(os.Getenv("CCM_BIN")), "ccmctl")
	file := filepath.Join(t.TempDir(), "config.yaml")
	for config, meant := range map[string]string{
		"{disablePublicLB: true}":                        "disablePublicSLB",
		"{diasblePubilcSBL: true}":                       "disablePublicSLB",
		"{DISABLE_PUBLIC_SLB: true}":                     "disablePublicSLB",
		"{allowInternetLoadBalancers: false}":            "disablePublicSLB",
		"{Global: {disablePublicSLB: true}}":             "disablePublicSLB",
		"{featureGates: 'DisablePublicSLB=true'}":        "disablePublicSLB",
		"{reuseNamespace: [a]}":                          "reuseNamespaces",
		"{resueNamepsaces: a}":                           "reuseNamespaces",
		"{reuse: {namespaces: [a]}}":                     "reuseNamespaces",
		"{limits: [{reuseNamespaces: a}]}":               "reuseNamespaces",
		"{DISABLEPUBLICSLB: true, reusenamespaces: [a]}": "",
		"{namespace: a, nodePublicIP: true}":             "",
	} {
		t.Run(config, func(t *testing.T) {
			writeFile(t, file, "cloudConfig: "+config)
			_, chartErr := output(tool(t, "helm", "template", "ccm", chart, "--set", requiredValues, "--values", file))
			writeFile(t, file, "Global: "+config)
			_, programErr := output(exec.CommandContext(t.Context(), ccmctl, "lint", "--cloud-config", file, repository+"/manifests/examples/clb-private.yaml"))

			for suggestion, err := range map[string]error{"did you mean cloudConfig." + meant: chartErr, "did you mean " + meant: programErr} {
				if meant == "" && err != nil {
					t.Errorf("it was refused: %v", err)
				}
				if meant != "" && !strings.Contains(fmt.Sprint(err), suggestion) {
					t.Errorf("got the error %v, want one that says %q", err, suggestion)
				}
			}
		})
	}
}

func TestRestrictionOutsideCloudConfigIsRefused(t *testing.T) {
	for values, meant := range map[string]string{
		"disablePublicSLB=true":      "disablePublicSLB",
		"reuseNamespace={a}":         "reuseNamespaces",
		"global.reuseNamespaces={a}": "reuseNamespaces",
	} {
		_, err := template(t, chart, values)
		if !strings.Contains(fmt.Sprint(err), "did you mean cloudConfig."+meant) {
			t.Errorf("%s: got the error %v, want one that suggests %s", values, err, meant)
		}
	}
}
