package world

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
)

// Metrics is one scrape. A histogram appears as its _bucket, _sum and _count series.
type Metrics model.Vector

// Metrics scrapes the controller.
func (c *Controller) Metrics() Metrics {
	w := c.world
	w.t.Helper()
	text, err := process.Get(w.Context(), process.DirectClient(), c.MetricsURL)
	w.Must(err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	w.Must(err)
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	w.Must(err)
	return Metrics(samples)
}

// WaitMetric waits until Metrics.Sum reaches a value.
func (c *Controller) WaitMetric(atLeast float64, name string, labels ...string) {
	c.world.t.Helper()
	c.world.Eventually(fmt.Sprintf("%s%v to reach %v", name, labels, atLeast), func() error {
		if metrics := c.Metrics(); metrics.Sum(name, labels...) < atLeast {
			return fmt.Errorf("its series are %v", metrics.Select(name))
		}
		return nil
	})
}

// Select returns the series of a name that have all the labels, each given as "name=value".
func (m Metrics) Select(name string, labels ...string) Metrics {
	return slices.DeleteFunc(slices.Clone(m), func(sample *model.Sample) bool {
		return string(sample.Metric[model.MetricNameLabel]) != name || slices.ContainsFunc(labels, func(label string) bool {
			key, value, _ := strings.Cut(label, "=")
			return string(sample.Metric[model.LabelName(key)]) != value
		})
	})
}

// Sum adds up what Select returns.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for _, sample := range m.Select(name, labels...) {
		sum += float64(sample.Value)
	}
	return sum
}
