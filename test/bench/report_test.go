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
	contains(t, r.report(),
		"| 100 Services at once | seconds | 8 (7–30) | 400 | 50.0× |  |  | 1/30 of official (13.3): met; 1/2.5 of tuned: not compared |",
		"under 2: MISSED", "2× idle (0.20): MISSED", "Targets: 1 met, 2 MISSED, 1 not compared.")
}

func TestARowThatWasCutOffGivesOnlyBounds(t *testing.T) {
	t.Parallel()
	r := &results{Failures: []string{"ports, ours: it broke"}, Samples: []sample{
		{Row: rowSlowBurst, Contender: ours, Figures: figures{seconds: 60, reads: 300}},
		{Row: rowSlowBurst, Contender: official, Figures: figures{seconds: 480, reads: 900}, Cutoff: &cutoff{Right: 37, Of: 100}},
		{Row: rowHandover, Contender: ours, Figures: figures{seconds: 10}, Cutoff: &cutoff{Right: 3, Of: 20}},
		{Row: rowPortsCLB, Contender: official, Figures: figures{seconds: 5}},
	}}
	contains(t, r.report(),
		"| 60 | over 480 (37 of 100 right) | over 8.0× |", "| 300 | 900 by then |  |",
		"at most 15: MISSED", "at most 13: not compared", "FAILED: ports, ours: it broke")
	chart, err := r.chart()
	if err != nil {
		t.Fatal(err)
	}
	contains(t, chart, ">60 s<", ">over 480 s<", ">not measured<")
}

func TestTargetsMayRestOnAnotherFigureOfTheRow(t *testing.T) {
	t.Parallel()
	r := &results{Samples: []sample{
		{Row: rowHangCLB, Contender: ours, Figures: figures{seconds: 0.3, idleSeconds: 0.2}},
		{Row: rowHangNLB, Contender: ours, Figures: figures{seconds: 1.4, idleSeconds: 1}},
		{Row: rowReplace, Contender: ours, Figures: figures{seconds: 340, floorSeconds: replacementFloor(100)}},
	}}
	contains(t, r.report(), "idle + 0.1 (0.35): met", "idle + 0.1 (1.35): MISSED", "1.2× the floor (351): met")
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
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
	for list, want := range map[string]int{"nodes": 1, "budget,single": 3, "scale/nodes/500": 1, "scale": 6, "rollout": 2, "gateway": 2, "dns": 3, "slow": 3, "": len(scenarios()), "single,nonsense": 0} {
		if chosen, err := chooseScenarios(list); len(chosen) != want || (err != nil) != (want == 0) {
			t.Errorf("%q chose %d scenarios (%v), want %d", list, len(chosen), err, want)
		}
	}
}
