package main

import "fmt"

// target bounds the median of one of our figures.
type target struct {
	row    row
	figure figure
	bound  bound
}

// bound is a number, or a multiple of the same figure of a peer or of another of our rows.
type bound struct {
	text   string
	factor float64
	peer   contender
	row    row
	// strict bounds must not be reached.
	strict bool
}

func atMost(n float64) bound { return bound{text: "at most " + number(n), factor: n} }

func under(n float64) bound { return bound{text: "under " + number(n), factor: n, strict: true} }

// share is a part of what a peer needs.
func share(divisor float64, peer contender) bound {
	text := fmt.Sprintf("1/%g of %s", divisor, peer)
	if divisor == 1 {
		text = "no more than " + string(peer)
	}
	return bound{text: text, factor: 1 / divisor, peer: peer}
}

func multiple(factor float64, of row, name string) bound {
	return bound{text: fmt.Sprintf("%g× %s", factor, name), factor: factor, peer: ours, row: of}
}

func targets() []target {
	all := []target{
		{rowCreateCLB, writes, atMost(7)}, {rowCreateCLB, reads, atMost(3)}, {rowCreateCLB, seconds, share(1, official)},
		{rowCreateNLB, seconds, share(5, official)}, {rowCreateNLB, calls, atMost(18)},
		{rowAddPodCLB, calls, atMost(3)}, {rowAddPodCLB, seconds, share(1, official)}, {rowAddPodCLB, kubeReads, atMost(0)},
		{rowAddPodNLB, calls, atMost(7)}, {rowAddPodNLB, seconds, share(1, official)}, {rowAddPodNLB, kubeReads, atMost(0)},
		{rowBurst, seconds, share(30, official)}, {rowBurst, seconds, share(2.5, tuned)}, {rowBurst, throttledShare, under(2)},
		{rowBurstPodCLB, seconds, multiple(2, rowRemovePodCLB, "idle")}, {rowBurstPodNLB, seconds, multiple(2, rowRemovePodNLB, "idle")},
		{rowNodeJoins, seconds, share(3, official)}, {rowNodeJoins, reads, share(10, official)},
		{rowRestart, firstCallSeconds, share(5, official)}, {rowRestart, reads, share(3, official)},
		{rowRestart, writes, atMost(0)}, {rowRestart, serviceWrites, atMost(0)},
		{rowIdle, reads, atMost(3 * fleetSize)}, {rowIdle, writes, atMost(0)}, {rowIdle, kubeWrites, atMost(0)},
		{rowManyNodes, seconds, share(8, official)}, {rowManyNodes, seconds, share(1, tuned)},
		{rowMemory, peakMiB, share(2, official)}, {rowMemory, cpuSeconds, share(2, official)},
		{rowDocumented, throttledShare, under(2)}, {rowFifth, lateThrottledShare, under(5)},
	}
	for _, d := range dimensions() {
		smallStart, smallChange, smallRestart := d.rows(d.counts()[0])
		start, change, restart := d.rows(d.counts()[1])
		for _, rows := range [][2]row{{start, smallStart}, {restart, smallRestart}} {
			for _, f := range []figure{cpuSeconds, peakMiB, calls} {
				all = append(all, target{rows[0], f, multiple(10, rows[1], "the small")})
			}
		}
		// A few milliseconds of CPU vary by a good part from run to run.
		all = append(all, target{change, calls, multiple(1, smallChange, "the small")}, target{change, cpuMillis, multiple(1.5, smallChange, "the small")})
	}
	return all
}

// judge gives the limit and whether it holds. Without the figure to compare with, known is false.
func (r *results) judge(t target) (limit float64, holds, known bool) {
	limit = t.bound.factor
	if t.bound.peer != "" {
		row := t.row
		if t.bound.row != "" {
			row = t.bound.row
		}
		base := r.of(row, t.bound.peer, t.figure)
		if len(base) == 0 {
			return 0, false, false
		}
		limit *= base.median()
	}
	value := r.of(t.row, ours, t.figure).median()
	return limit, value < limit || value == limit && !t.bound.strict, true
}
