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

// cell shows a figure. Of a row that was cut off, it says so.
func (r *results) cell(row row, c contender, f figure) string {
	values, cut := r.of(row, c, f), r.cutoffOf(row, c)
	switch {
	case len(values) == 0 || cut == nil || f == idleSeconds || f == floorSeconds:
		return values.String()
	case f == seconds:
		return fmt.Sprintf("over %s (%s)", values, cut)
	}
	return values.String() + " by then"
}

// ratio says how many times more a peer needs. If the peer was cut off, only its time has a bound to give.
func (r *results) ratio(row row, peer contender, f figure) string {
	theirs, own := r.of(row, peer, f), r.of(row, ours, f)
	if len(theirs) == 0 || len(own) == 0 || own.median() == 0 || theirs.median() == 0 || r.cutoffOf(row, ours) != nil {
		return ""
	}
	text := fmt.Sprintf("%.1f×", theirs.median()/own.median())
	switch {
	case r.cutoffOf(row, peer) == nil:
		return text
	case f == seconds:
		return "over " + text
	}
	return ""
}

// line is a row and the figures that are shown of it.
type line struct {
	row     row
	figures []figure
}

func lines() []line {
	cost := []figure{seconds, reads, writes, kubeReads, kubeWrites}
	with := func(more ...figure) []figure { return slices.Concat(cost, more) }
	rollout := []figure{slowestRemoval, medianRemoval, podsRemoved, podsLate, requestsSent, requestsLost, streamsSent, streamsLost, seconds, reads, writes}
	hindered := []figure{seconds, idleSeconds}
	recovery := []figure{seconds, callsDuring, callsAfter, kubeWrites}
	all := []line{
		{rowRollout, rollout}, {rowOverlap, rollout}, {rowPortsCLB, cost}, {rowPortsNLB, cost},
		{rowSlowRemovePodCLB, cost}, {rowSlowRemovePodNLB, cost}, {rowSlowCreateCLB, cost}, {rowSlowCreateNLB, cost},
		{rowSlowBurst, with(throttledShare)}, {rowSlowNodeJoins, with(throttledShare)},
		{rowHandover, with(firstCallSeconds)}, {rowReplace, with(floorSeconds, throttledShare)},
		{rowOtherPort, hindered}, {rowHangCLB, hindered}, {rowHangNLB, hindered}, {rowThrottling, recovery}, {rowOutage, recovery},
		{rowCreateCLB, cost}, {rowDeleteCLB, cost}, {rowCreateNLB, with(calls)}, {rowDeleteNLB, cost},
		{rowAddPodCLB, with(calls)}, {rowAddPodNLB, with(calls)}, {rowRemovePodCLB, cost}, {rowRemovePodNLB, cost},
		{rowBurst, with(clbSeconds, throttledShare)}, {rowBurstPodCLB, cost}, {rowBurstPodNLB, cost},
		{rowNodeJoins, with(throttledShare)}, {rowRestart, with(serviceWrites, firstCallSeconds, throttledShare)}, {rowIdle, cost},
		{rowFewNodes, with(routedSeconds)}, {rowManyNodes, with(routedSeconds)}, {rowMemory, []figure{peakMiB, cpuSeconds}},
		{rowDocumented, []figure{seconds, calls, throttledShare}}, {rowFifth, []figure{seconds, calls, throttledShare, lateThrottledShare}},
	}
	for _, routes := range []int{1, manyRoutes} {
		rows := gatewayRowsOf(routes)
		all = append(all, line{rows.create, cost})
		for _, change := range rows.changes() {
			all = append(all, line{change, []figure{seconds, cpuMillis, writes, reads, jobPolls, lookups, otherReads, kubeReads, kubeWrites}})
		}
	}
	few, many := zoneSizes()
	for _, s := range []zoneSize{few, many} {
		add, remove := s.rows()
		all = append(all, line{add, with(cpuMillis)}, line{remove, with(cpuMillis)})
	}
	all = append(all, line{rowZoneEmpty, with(unthrottledWrites, floorSeconds, throttledShare, cpuSeconds, peakMiB)})
	all = append(all, line{rowZoneRight, with(cpuSeconds, peakMiB)})
	for _, d := range dimensions() {
		for _, count := range d.counts() {
			start, change, restart := d.rows(count)
			use := []figure{cpuSeconds, peakMiB, calls, kubeWrites}
			all = append(all, line{start, use}, line{change, []figure{cpuMillis, calls}}, line{restart, use})
		}
	}
	for i, l := range all {
		if slices.ContainsFunc(l.figures, func(f figure) bool { return f == reads || f == calls || f == callsAfter }) {
			all[i].figures = slices.Concat(l.figures, []figure{healthReads})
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
			own, usual, hurried := r.cell(l.row, ours, f), r.cell(l.row, official, f), r.cell(l.row, tuned, f)
			if own+usual+hurried == "" {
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
				title, f, own, usual, r.ratio(l.row, official, f), hurried, r.ratio(l.row, tuned, f), strings.Join(judged, "; "))
			title = ""
		}
	}
	fmt.Fprintf(&text, "\nTargets: %d %s, %d %s, %d %s.\n", verdicts[met], met, verdicts[missed], missed, verdicts[notCompared], notCompared)
	fmt.Fprintf(&text, "%s; took %s.\n", r.Machine, time.Duration(r.Seconds)*time.Second)
	for _, c := range []contender{ours, official, tuned} {
		if loads := r.loads(c); len(loads) > 0 {
			fmt.Fprintf(&text, "Load average at the start of a row, %s: %s.\n", c, loads)
		}
	}
	for _, failure := range r.Failures {
		fmt.Fprintf(&text, "FAILED: %s\n", failure)
	}
	return text.String()
}

func (r *results) loads(c contender) spread {
	var loads spread
	for _, s := range r.Samples {
		if s.Contender == c {
			loads = append(loads, s.Load)
		}
	}
	slices.Sort(loads)
	return loads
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
