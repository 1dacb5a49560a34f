package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// row is one thing that happens to a controller.
type row string

const (
	rowCreateCLB    row = "Create one CLB"
	rowDeleteCLB    row = "Delete one CLB"
	rowCreateNLB    row = "Create one NLB"
	rowDeleteNLB    row = "Delete one NLB"
	rowAddPodCLB    row = "A pod is added, CLB"
	rowAddPodNLB    row = "A pod is added, NLB"
	rowRemovePodCLB row = "A pod leaves, CLB"
	rowRemovePodNLB row = "A pod leaves, NLB"
	rowBurst        row = "100 Services at once"
	rowBurstPodCLB  row = "A pod leaves during that burst, CLB"
	rowBurstPodNLB  row = "A pod leaves during that burst, NLB"
	rowNodeJoins    row = "A node joins under 100 Services"
	rowRestart      row = "Restart with 100 Services"
	rowIdle         row = "Idle for one period, 100 Services"
	rowFewNodes     row = "10 nodes join"
	rowManyNodes    row = "500 nodes join"
	rowMemory       row = "500 nodes, 10,000 pods, 100 Services"
	rowDocumented   row = "100 Services at the documented rates"
	rowFifth        row = "100 Services at a fifth of the rates"

	rowOtherPort  row = "A pod leaves an NLB port while another port's job takes 40 s"
	rowHangCLB    row = "A pod is replaced while ECS hangs, CLB"
	rowHangNLB    row = "A pod is replaced while ECS hangs, NLB"
	rowThrottling row = "100 Services catch up after 30 s of throttling"
	rowOutage     row = "100 Services catch up after 100 s of errors"

	rowZoneEmpty row = "PrivateZone, 1,000 Services: a start on an empty zone"
	rowZoneRight row = "PrivateZone, 1,000 Services: a start on a zone that is right"

	rowSlowCreateCLB    row = "Slow: create one CLB"
	rowSlowCreateNLB    row = "Slow: create one NLB"
	rowSlowRemovePodCLB row = "Slow: a pod leaves, CLB"
	rowSlowRemovePodNLB row = "Slow: a pod leaves, NLB"
	rowSlowBurst        row = "Slow: 100 Services at once"
	rowSlowNodeJoins    row = "Slow: a node joins under 100 Services"
	rowRollout          row = "Slow: 200 gated pods roll on an NLB"
	rowOverlap          row = "Slow: two such rollouts overlap"
	rowPortsCLB         row = "Slow: a pod leaves 30 ports, CLB"
	rowPortsNLB         row = "Slow: a pod leaves 30 ports, NLB"
	rowHandover         row = "Slow: 20 pods leave between two leaders, 1,000 Services"
	rowReplace          row = "Slow: 100 nodes are replaced under 100 Services"
)

// figure is one quantity of a row.
type figure string

const (
	seconds            figure = "seconds"
	clbSeconds         figure = "seconds for the CLBs"
	routedSeconds      figure = "seconds until routed"
	firstCallSeconds   figure = "seconds until the first call"
	calls              figure = "cloud calls"
	reads              figure = "cloud reads"
	writes             figure = "cloud writes"
	unthrottledWrites  figure = "writes that were not throttled"
	jobPolls           figure = "of those, job polls"
	lookups            figure = "of those, interface lookups"
	otherReads         figure = "of those, other reads"
	healthReads        figure = "health reads besides"
	throttled          figure = "throttled calls"
	throttledShare     figure = "% throttled"
	lateThrottledShare figure = "% throttled in the last third"
	kubeReads          figure = "Kubernetes reads"
	kubeWrites         figure = "Kubernetes writes"
	serviceWrites      figure = "Service writes"
	cpuSeconds         figure = "CPU seconds"
	cpuMillis          figure = "CPU milliseconds"
	peakMiB            figure = "peak MiB"
	idleSeconds        figure = "seconds without the fault"
	floorSeconds       figure = "seconds that the rates need"
	callsDuring        figure = "calls during the fault"
	callsAfter         figure = "calls after the fault"
	slowestRemoval     figure = "seconds for the slowest removal"
	medianRemoval      figure = "seconds for the median removal"
	podsRemoved        figure = "pods removed"
	podsLate           figure = "pods still in after their sleep"
	requestsSent       figure = "requests sent"
	requestsLost       figure = "requests lost"
	streamsSent        figure = "long-lived connections"
	streamsLost        figure = "long-lived connections lost"
)

type figures map[figure]float64

// perChange turns the counts of several changes into their mean, and adds the medians of their seconds and CPU milliseconds.
func (f figures) perChange(times, costs spread) {
	for name := range f {
		if name != throttledShare {
			f[name] /= float64(len(times))
		}
	}
	slices.Sort(times)
	slices.Sort(costs)
	f[seconds], f[cpuMillis] = times.median(), costs.median()
}

// sample is one run of a row.
type sample struct {
	Row       row       `json:"row"`
	Contender contender `json:"contender"`
	// Load is the machine's load average at the row's start.
	Load    float64 `json:"load"`
	Figures figures `json:"figures"`
	// Calls counts by action and error code.
	Calls map[string]int `json:"calls,omitempty"`
	// Cutoff is set if the row did not end within its limit. Its figures are then those up to that moment.
	Cutoff *cutoff `json:"cutoff,omitempty"`
}

// cutoff says how far a row had come: so many of its Services or pods were right.
type cutoff struct {
	Right int `json:"right"`
	Of    int `json:"of"`
}

func (c cutoff) String() string { return fmt.Sprintf("%d of %d right", c.Right, c.Of) }

type results struct {
	Started      time.Time `json:"started"`
	Seconds      float64   `json:"seconds"`
	Machine      string    `json:"machine"`
	QuietSeconds float64   `json:"quietSeconds"`
	Samples      []sample  `json:"samples"`
	// Failures has a line for each trial that failed.
	Failures []string `json:"failures,omitempty"`
}

// spread is a figure in every run, sorted.
type spread []float64

func (s spread) median() float64 { return (s[len(s)/2] + s[(len(s)-1)/2]) / 2 }

func (r *results) of(row row, c contender, f figure) spread {
	var values spread
	for _, s := range r.Samples {
		if value, ok := s.Figures[f]; ok && s.Row == row && s.Contender == c {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

// cutoffOf is nil unless a run of the row was cut off.
func (r *results) cutoffOf(row row, c contender) *cutoff {
	for _, s := range r.Samples {
		if s.Row == row && s.Contender == c && s.Cutoff != nil {
			return s.Cutoff
		}
	}
	return nil
}

func (r *results) save(path string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return fmt.Errorf("encode the results: %w", err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o600)
}

func loadResults(path string) (*results, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := &results{}
	if err := json.Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return r, nil
}
