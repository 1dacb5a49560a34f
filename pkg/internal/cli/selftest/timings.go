package selftest

import (
	"maps"
	"slices"
	"time"
)

// callTimes sums up the calls that were answered, for each product's reads and writes.
func callTimes(exchanges []exchange) []Timing {
	times := map[string][]time.Duration{}
	for _, x := range exchanges {
		name := x.action.Product() + " writes"
		if x.action.IsRead() {
			name = x.action.Product() + " reads"
		}
		if x.status != 0 {
			times[name] = append(times[name], x.took)
		}
	}
	return sumUp(times)
}

// jobTimes sums up, for each action, the time from its reply until its job was first seen to have ended.
func jobTimes(exchanges []exchange) []Timing {
	times := map[string][]time.Duration{}
	started := map[string]exchange{}
	for _, x := range exchanges {
		if id := x.field("JobId"); id != "" && !x.action.IsRead() {
			started[id] = x
		}
		for id, status := range x.jobStatuses() {
			if write, running := started[id]; running && (status == "Succeeded" || status == "Failed") {
				times[string(write.action)] = append(times[string(write.action)], x.end().Sub(write.end()))
				delete(started, id)
			}
		}
	}
	return sumUp(times)
}

func sumUp(times map[string][]time.Duration) []Timing {
	timings := []Timing{}
	for _, name := range slices.Sorted(maps.Keys(times)) {
		sorted := slices.Sorted(slices.Values(times[name]))
		median, slowest := sorted[len(sorted)/2], sorted[len(sorted)-1]
		timings = append(timings, Timing{Name: name, Count: len(sorted), MedianSeconds: seconds(median), MaxSeconds: seconds(slowest)})
	}
	return timings
}
