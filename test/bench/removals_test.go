package main

import (
	"slices"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestARemovalLastsUntilThePodIsOutForGood(t *testing.T) {
	t.Parallel()
	start := time.Now()
	r := &removalWatch{
		deleted: map[string]time.Time{"drained": start, "returns": start, "stays": start, "never in": start},
		ips:     map[string]string{"drained": "a", "returns": "b", "stays": "c", "never in": "d"},
		lastIn:  map[string]time.Time{},
	}
	for second, weights := range []map[string]int{
		{"a": 100, "b": 100, "c": 100},
		{"a": 0, "c": 100},
		{"a": 0, "b": 100, "c": 100},
		{"c": 100},
		{"c": 100},
	} {
		group := sim.ServerGroup{ID: "group"}
		for ip, weight := range weights {
			group.Backends = append(group.Backends, sim.Backend{IP: ip, Weight: weight})
		}
		lb := sim.NLB{Listeners: []sim.Listener{{GroupID: group.ID}}, Groups: []sim.ServerGroup{group}}
		r.seeBalancer(lb, start.Add(time.Duration(second)*time.Second))
	}
	if got, want := []float64(r.times()), []float64{1, 3, 4}; !slices.Equal(got, want) {
		t.Errorf("the removals took %v, want %v", got, want)
	}
}
