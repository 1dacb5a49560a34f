package world

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"
)

const prometheusConfig = `global: {scrape_interval: %[1]s, evaluation_interval: %[1]s}
rule_files: [%[2]q]
scrape_configs:
  - job_name: alicloud-ccm
    static_configs:
      - targets: [%[3]s]
`

// PrometheusFlags returns the flags for a Prometheus that scrapes every controller started so far, and evaluates the
// shipped alerts. Its files go into Dir. Add --web.listen-address: the default is not on loopback.
func (w *World) PrometheusFlags(interval time.Duration) []string {
	w.t.Helper()
	var targets []string
	for _, c := range w.controllers {
		target, err := url.Parse(c.MetricsURL)
		w.Must(err)
		targets = append(targets, target.Host)
	}
	config := fmt.Sprintf(prometheusConfig, interval, w.ProjectFile("manifests/chart/files/alerts.yaml"), strings.Join(targets, ", "))
	return []string{"--config.file=" + w.WriteFile("prometheus.yaml", config), "--storage.tsdb.path=" + filepath.Join(w.Dir, "prometheus")}
}
