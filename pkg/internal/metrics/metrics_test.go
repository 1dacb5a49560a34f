package metrics

import "testing"

func TestDeclaringTwiceGivesOneMetric(t *testing.T) {
	m := New()
	for range 2 {
		m.NewCounterVec("ccm_things_total", "Things.", "kind").WithLabelValues("a").Inc()
	}
	families, err := m.Gatherer().Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "ccm_things_total" && family.GetMetric()[0].GetCounter().GetValue() == 2 {
			return
		}
	}
	t.Errorf("no ccm_things_total of 2 in %v", families)
}
