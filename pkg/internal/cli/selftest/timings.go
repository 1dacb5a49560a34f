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
	times, started := map[string][]time.Duration{}, map[string]exchange{}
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
		count := len(sorted)
		timings = append(timings, Timing{Name: name, Count: count, MedianSeconds: seconds(sorted[count/2]), MaxSeconds: seconds(sorted[count-1])})
	}
	return timings
}
