package main

import (
	"slices"
	"strings"
	"testing"
)

func TestTargetsAreJudgedByTheMedian(t *testing.T) {
	t.Parallel()
	r := &results{Samples: []sample{
		{Row: rowBurst, Contender: ours, Figures: figures{seconds: 30, throttledShare: 2}},
		{Row: rowBurst, Contender: ours, Figures: figures{seconds: 7, throttledShare: 2}},
		{Row: rowBurst, Contender: ours, Figures: figures{seconds: 8, throttledShare: 0}},
		{Row: rowBurst, Contender: official, Figures: figures{seconds: 400}},
		{Row: rowRemovePodCLB, Contender: ours, Figures: figures{seconds: 0.1}},
		{Row: rowBurstPodCLB, Contender: ours, Figures: figures{seconds: 0.3}},
	}}
	report := r.report()
	for _, want := range []string{
		"| 100 Services at once | seconds | 8 (7–30) | 400 | 50.0× |  |  | 1/30 of official (13.3): met; 1/2.5 of tuned: not compared |",
		"under 2: MISSED", "2× idle (0.20): MISSED", "Targets: 1 met, 2 MISSED, 1 not compared.",
	} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
}

func TestEveryTargetIsShown(t *testing.T) {
	t.Parallel()
	for _, target := range targets() {
		if !slices.ContainsFunc(lines(), func(l line) bool { return l.row == target.row && slices.Contains(l.figures, target.figure) }) {
			t.Errorf("the report has no line for %q of %q", target.figure, target.row)
		}
	}
}

func TestScenariosAreChosenByName(t *testing.T) {
	t.Parallel()
	for list, want := range map[string]int{"nodes": 1, "budget,single": 3, "scale/nodes/500": 1, "scale": 6, "single,nonsense": 0} {
		if chosen, err := chooseScenarios(list); len(chosen) != want || (err != nil) != (want == 0) {
			t.Errorf("%q chose %d scenarios (%v), want %d", list, len(chosen), err, want)
		}
	}
}
