package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// number keeps about three digits.
func number(value float64) string {
	switch {
	case value >= 100 || value == math.Trunc(value):
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

// String gives the median, and the range if the runs differ.
func (s spread) String() string {
	switch {
	case len(s) == 0:
		return ""
	case number(s[0]) == number(s[len(s)-1]):
		return number(s[0])
	}
	return fmt.Sprintf("%s (%s–%s)", number(s.median()), number(s[0]), number(s[len(s)-1]))
}

// ratio says how many times more a peer needs.
func ratio(peer, own spread) string {
	if len(peer) == 0 || len(own) == 0 || own.median() == 0 || peer.median() == 0 {
		return ""
	}
	return fmt.Sprintf("%.1f×", peer.median()/own.median())
}

// line is a row and the figures that are shown of it.
type line struct {
	row     row
	figures []figure
}

func lines() []line {
	cost := []figure{seconds, reads, writes, kubeReads, kubeWrites}
	with := func(more ...figure) []figure { return slices.Concat(cost, more) }
	all := []line{
		{rowCreateCLB, cost}, {rowDeleteCLB, cost}, {rowCreateNLB, with(calls)}, {rowDeleteNLB, cost},
		{rowAddPodCLB, with(calls)}, {rowAddPodNLB, with(calls)}, {rowRemovePodCLB, cost}, {rowRemovePodNLB, cost},
		{rowBurst, with(clbSeconds, throttledShare)}, {rowBurstPodCLB, cost}, {rowBurstPodNLB, cost},
		{rowNodeJoins, with(throttledShare)}, {rowRestart, with(serviceWrites, firstCallSeconds, throttledShare)}, {rowIdle, cost},
		{rowFewNodes, with(routedSeconds)}, {rowManyNodes, with(routedSeconds)}, {rowMemory, []figure{peakMiB, cpuSeconds}},
		{rowDocumented, []figure{seconds, calls, throttledShare}}, {rowFifth, []figure{seconds, calls, throttledShare, lateThrottledShare}},
	}
	for _, d := range dimensions() {
		for _, count := range d.counts() {
			start, change, restart := d.rows(count)
			use := []figure{cpuSeconds, peakMiB, calls, kubeWrites}
			all = append(all, line{start, use}, line{change, []figure{cpuMillis, calls}}, line{restart, use})
		}
	}
	return all
}

// report is a table in Markdown, and a summary.
func (r *results) report() string {
	var text strings.Builder
	text.WriteString("| Scenario | Figure | Ours | Official | Ratio | Tuned | Ratio | Target |\n|---|---|--:|--:|--:|--:|--:|---|\n")
	verdicts := map[string]int{}
	for _, l := range lines() {
		title := l.row
		for _, f := range l.figures {
			own, usual, hurried := r.of(l.row, ours, f), r.of(l.row, official, f), r.of(l.row, tuned, f)
			if len(own) == 0 {
				continue
			}
			var judged []string
			for _, t := range targets() {
				if t.row == l.row && t.figure == f {
					verdict, goal := r.verdict(t)
					verdicts[verdict]++
					judged = append(judged, goal+": "+verdict)
				}
			}
			fmt.Fprintf(&text, "| %s | %s | %s | %s | %s | %s | %s | %s |\n",
				title, f, own, usual, ratio(usual, own), hurried, ratio(hurried, own), strings.Join(judged, "; "))
			title = ""
		}
	}
	fmt.Fprintf(&text, "\nTargets: %d %s, %d %s, %d %s.\n", verdicts[met], met, verdicts[missed], missed, verdicts[notCompared], notCompared)
	var loads spread
	for _, s := range r.Samples {
		loads = append(loads, s.Load)
	}
	slices.Sort(loads)
	fmt.Fprintf(&text, "%s; took %s; load average %s.\n", r.Machine, time.Duration(r.Seconds)*time.Second, loads)
	return text.String()
}

const (
	met         = "met"
	missed      = "MISSED"
	notCompared = "not compared"
)

func (r *results) verdict(t target) (verdict, goal string) {
	limit, holds, known := r.judge(t)
	if goal = t.bound.text; !known {
		return notCompared, goal
	}
	if t.bound.peer != "" {
		goal += " (" + number(limit) + ")"
	}
	if holds {
		return met, goal
	}
	return missed, goal
}
