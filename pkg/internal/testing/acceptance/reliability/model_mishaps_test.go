package reliability

import (
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// kill cuts the controller off, unless it must live. It may be called from a fault.
func (m *player) kill() {
	m.change(func() {
		if m.restarts && !m.spared {
			m.Crash()
		}
	})
}

// takeDown ends the controller, unless it must live.
func (m *player) takeDown() {
	m.kill()
	if m.Crashed() {
		m.note("stop")
		m.Stop()
	}
}

// spare sees to it that a controller runs from now until the next rest.
func (m *player) spare() {
	m.change(func() { m.spared = true })
	m.revive()
}

// revive replaces a controller that was killed.
func (m *player) revive() {
	if m.Crashed() {
		m.note("start")
		// A new leader cannot know of a write that reads do not show yet.
		m.needsAudit = m.needsAudit || m.unseen
		m.Launch()
	}
}

// misfortune makes one of the next calls go wrong, or takes the cloud, the cluster or the controller away.
func (m *player) misfortune() {
	all := append(ways(), way{name: "throttled", fault: sim.Fault{Code: "Throttling.User"}, repeats: true},
		way{name: "server error", fault: sim.Fault{Code: "InternalError"}, repeats: true},
		way{name: "read fails", fault: sim.Fault{Match: sim.Match{Reads: true}, Code: "InternalError"}, repeats: true})
	switch roll := m.random.IntN(len(all) + 3); roll - len(all) {
	case 0:
		down := m.oneIn(2)
		m.note("the cloud is down: %t", down)
		m.Cloud.SetOutage(down)
	case 1:
		down := m.oneIn(2)
		m.note("the cluster refuses writes: %t", down)
		m.RefusePatches(down)
	case 2:
		m.note("kill")
		m.kill()
	default:
		m.inject(all[roll])
	}
}

func (m *player) inject(w way) {
	fault := w.fault
	fault.Writes = !fault.Reads
	fault.Nth = 1 + m.random.IntN(5)
	fault.Times = 1
	if w.repeats {
		fault.Times = pastRetries
	}
	if w.kills {
		fault.After = func(sim.Call) { m.kill() }
	}
	m.note("fault at call %d: %s", fault.Nth, w.name)
	m.needsAudit = m.needsAudit || fault.Code == "OperationDenied"
	m.unseen = m.unseen || fault.Invisible > 0
	m.Cloud.Inject(fault)
}

// interruptEdit edits a Service, and changes a pod or kills the controller right after one of the writes that follow.
func (m *model) interruptEdit(a *app) {
	how := m.chooseDelivery()
	if !plays("interrupts") {
		m.edit(a, how)
		return
	}
	m.revive()
	how.down = false
	nth := oneOf(m, 1, 1, 1, 2, 2, 3, 4, 5, 6)
	reached := make(chan struct{})
	resume := make(chan struct{})
	// The write is done, and its reply waits for the interruption.
	pause := m.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Nth: nth, Times: 1, After: func(sim.Call) {
		close(reached)
		<-resume
	}})
	defer close(resume)
	defer pause.Remove()

	m.edit(a, how)
	inTime := true
	select {
	case <-reached:
	case <-time.After(10 * time.Second):
		inTime = false
	}
	// The interruption happens even if the sync had fewer writes, so that the seed alone fixes the steps.
	m.note("interrupt after write %d, reached: %t", nth, inTime)
	if m.oneIn(2) {
		m.churnPod(a)
		m.countIf(inTime, interruptedByPod)
	} else {
		m.note("kill")
		m.kill()
		m.countIf(inTime && m.Crashed(), interruptedByKill)
	}
}

func (m *player) countIf(happened bool, c claim) {
	if happened {
		m.tally.add(c)
	}
}
