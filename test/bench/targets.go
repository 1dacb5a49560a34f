package main

import (
	"cmp"
	"fmt"
	"slices"
)

// These stand for "no storm of retries".
const (
	// callsWhileThrottled is one for each Service. How many go out before the first refusal comes back varies with the machine.
	callsWhileThrottled = fleetSize
	// callsDuringOutage is what backing off by time alone makes, rounded.
	callsDuringOutage = 800
)

// target bounds the median of one of our figures.
type target struct {
	row    row
	figure figure
	bound  bound
}

// bound is a number, or a multiple of a figure that was measured.
type bound struct {
	text         string
	factor, plus float64
	// peer, row and figure name what was measured. The last two default to the target's own.
	peer   contender
	row    row
	figure figure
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

// asWhenIdle leaves room for the noise in two single measurements.
func asWhenIdle() bound {
	return bound{text: "1.25× idle + 0.1", factor: 1.25, plus: 0.1, peer: ours, figure: idleSeconds}
}

func nearTheFloor() bound {
	return bound{text: "1.2× the floor", factor: 1.2, peer: ours, figure: floorSeconds}
}

func targets() []target {
	return slices.Concat(slowTargets(), faultTargets(), quickTargets(), gatewayTargets(), dnsTargets(), scaleTargets())
}

func slowTargets() []target {
	all := []target{
		{rowPortsCLB, seconds, atMost(13)}, {rowPortsNLB, seconds, atMost(6)},
		{rowHandover, seconds, atMost(15)},
		{rowReplace, seconds, nearTheFloor()},
	}
	for _, row := range []row{rowRollout, rowOverlap} {
		all = append(all, target{row, slowestRemoval, atMost(11)})
		for _, harm := range []figure{podsLate, requestsLost, streamsLost} {
			all = append(all, target{row, harm, atMost(0)})
		}
	}
	return all
}

func faultTargets() []target {
	return []target{
		{rowOtherPort, seconds, asWhenIdle()}, {rowHangCLB, seconds, asWhenIdle()}, {rowHangNLB, seconds, asWhenIdle()},
		{rowThrottling, seconds, atMost(30)}, {rowThrottling, callsDuring, atMost(callsWhileThrottled)},
		{rowOutage, seconds, atMost(15)}, {rowOutage, callsDuring, atMost(callsDuringOutage)},
	}
}

func quickTargets() []target {
	return []target{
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
		{rowMemory, peakMiB, share(2.5, official)}, {rowMemory, cpuSeconds, share(2, official)},
		{rowDocumented, throttledShare, under(2)}, {rowFifth, lateThrottledShare, under(5)},
	}
}

// gatewayTargets say that a pod's change costs no more among many routes than with one.
func gatewayTargets() (all []target) {
	one, many := gatewayRowsOf(1), gatewayRowsOf(manyRoutes)
	for i, change := range many.changes() {
		small := one.changes()[i]
		// The polls of a job vary with the time, and a few milliseconds of CPU vary by a good part.
		factors := map[figure]float64{writes: 1, lookups: 1, jobPolls: 1.25, seconds: 1.25, cpuMillis: 1.5}
		for f, factor := range factors {
			all = append(all, target{change, f, multiple(factor, small, "one route")})
		}
		for _, f := range []figure{otherReads, kubeReads, kubeWrites} {
			all = append(all, target{change, f, atMost(0)}, target{small, f, atMost(0)})
		}
	}
	for _, change := range []row{one.add, one.remove} {
		all = append(all, target{change, writes, atMost(1)})
	}
	return all
}

// dnsTargets say that a start reads the zone once, and that an endpoint's change costs only its own records.
func dnsTargets() []target {
	const pages = (startRecords + recordPage - 1) / recordPage
	// One read tries the credential, and one is for the zone's name.
	const besidePages = 2
	const chartRequestMiB = 200
	all := []target{
		{rowZoneEmpty, reads, atMost(besidePages + 1)}, {rowZoneEmpty, unthrottledWrites, atMost(startRecords)},
		{rowZoneEmpty, seconds, nearTheFloor()}, {rowZoneEmpty, throttledShare, under(2)},
		{rowZoneRight, reads, atMost(besidePages + pages)}, {rowZoneRight, writes, atMost(0)},
		{rowZoneEmpty, peakMiB, atMost(chartRequestMiB)}, {rowZoneRight, peakMiB, atMost(chartRequestMiB)},
	}
	few, many := zoneSizes()
	for _, s := range []zoneSize{few, many} {
		add, remove := s.rows()
		for _, change := range []row{add, remove} {
			all = append(all, target{change, writes, atMost(recordsPerEndpoint)}, target{change, seconds, atMost(0.5)})
			for _, f := range []figure{reads, kubeReads, kubeWrites} {
				all = append(all, target{change, f, atMost(0)})
			}
		}
	}
	return all
}

func scaleTargets() (all []target) {
	for _, d := range dimensions() {
		smallStart, smallChange, smallRestart := d.rows(d.counts()[0])
		start, change, restart := d.rows(d.counts()[1])
		for _, rows := range [][2]row{{start, smallStart}, {restart, smallRestart}} {
			for _, f := range []figure{cpuSeconds, peakMiB, calls} {
				all = append(all, target{rows[0], f, multiple(10, rows[1], "the small")})
			}
		}
		if d.peakMiB > 0 {
			all = append(all, target{start, peakMiB, atMost(d.peakMiB)}, target{restart, peakMiB, atMost(d.peakMiB)})
		}
		// A few milliseconds of CPU vary by a good part from run to run.
		all = append(all, target{change, calls, multiple(1, smallChange, "the small")}, target{change, cpuMillis, multiple(1.5, smallChange, "the small")})
	}
	return all
}

// judge gives the limit and whether it holds. Without both figures to compare, known is false.
func (r *results) judge(t target) (limit float64, holds, known bool) {
	own := r.of(t.row, ours, t.figure)
	if len(own) == 0 {
		return 0, false, false
	}
	limit = t.bound.factor
	if t.bound.peer != "" {
		base := r.of(cmp.Or(t.bound.row, t.row), t.bound.peer, cmp.Or(t.bound.figure, t.figure))
		if len(base) == 0 {
			return 0, false, false
		}
		limit = limit*base.median() + t.bound.plus
	}
	// The figures of a row that was cut off are too low.
	if r.cutoffOf(t.row, ours) != nil {
		return limit, false, true
	}
	value := own.median()
	return limit, value < limit || value == limit && !t.bound.strict, true
}
