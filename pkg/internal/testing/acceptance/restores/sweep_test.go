package restores

import (
	"fmt"
	"hash/crc32"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// lag is just within what the controller assumes of the cloud's reads.
const lag = 39 * time.Second

// A restore leaves a guarded balancer without its Service, and returns the Service that is to take it over.
type restore struct {
	prepare func(r *rig.Rig) (*v1.Service, rig.Balancer)
	// serves is set if the balancer has backends all along, and reused if it is the user's.
	serves, reused bool
}

func restores() map[string]restore {
	reclaiming := func(leave departure, edits ...rig.Edit) func(*rig.Rig) (*v1.Service, rig.Balancer) {
		return func(r *rig.Rig) (*v1.Service, rig.Balancer) {
			saved, before := leave(r, guarded(r))
			for _, edit := range append(edits, reclaim(before.ID)) {
				edit(saved)
			}
			return saved, before
		}
	}
	return map[string]restore{
		"lost":               {prepare: reclaiming(lost), serves: true},
		"preserved, renamed": {prepare: reclaiming(preserved, bare, named("shop"))},
		"reused": {serves: true, reused: true, prepare: func(r *rig.Rig) (*v1.Service, rig.Balancer) {
			return lost(r, guarded(r), rig.Reuse(r.MakeBalancer()))
		}},
	}
}

// A mishap is how one write goes wrong, and what the user does at that moment.
type mishap struct {
	fault                    sim.Fault
	kills, deletes, replaces bool
}

func mishaps() map[string]mishap {
	unseen := sim.Fault{LoseReply: true, Invisible: lag}
	return map[string]mishap{
		"refused":                  {fault: sim.Fault{Code: "OperationDenied"}},
		"reply lost, unseen":       {fault: unseen},
		"killed":                   {fault: sim.Fault{LoseReply: true}, kills: true},
		"killed, unseen":           {fault: unseen, kills: true},
		"unseen, deleted":          {fault: sim.Fault{Invisible: lag}, deletes: true},
		"killed, deleted":          {fault: sim.Fault{LoseReply: true}, kills: true, deletes: true},
		"killed, unseen, deleted":  {fault: unseen, kills: true, deletes: true},
		"killed, unseen, replaced": {fault: unseen, kills: true, replaces: true},
	}
}

// A write is counted within its action, as writes overlap.
type write struct {
	action string
	nth    int
}

func (s restore) writes(t *testing.T, kind rig.Kind) (writes []write) {
	rig.Bubble(t, options(), func(_ *testing.T, r *rig.Rig) {
		r.Kind = kind
		saved, _ := s.prepare(r)
		count := map[string]int{}
		r.Cloud.ResetCalls()
		r.ExpectAllTrue(r.Restore(saved))
		for _, call := range r.CloudWrites() {
			// Chance decides how often a write finds its resource busy.
			if call.Code == "" {
				count[call.Action]++
				writes = append(writes, write{call.Action, count[call.Action]})
			}
		}
	})
	return writes
}

func (s restore) suffer(r *rig.Rig, at write, m mishap) {
	web, before := s.prepare(r)
	stop := watchPorts(r, before.ID, s.serves)
	struck := make(chan struct{}, 1)
	fault := m.fault
	fault.Match, fault.Nth, fault.Times = sim.Match{Action: at.action}, at.nth, 1
	fault.After = func(sim.Call) {
		if m.kills {
			r.Crash()
		}
		struck <- struct{}{}
	}
	r.Cloud.Inject(fault)
	r.Hurry(func() { r.Create(web) })
	select {
	case <-struck:
	case <-time.After(time.Hour):
		r.T.Fatal("the write was never made")
	}
	switch {
	case m.deletes:
		stop()
		r.Hurry(func() { r.Delete(web) })
	case m.replaces:
		r.Hurry(func() { r.Replace(web, rig.Unannotate(reclaimKey)) })
	}
	if m.kills {
		r.Start()
	}
	r.Converge()
	r.Eventually("the cloud's jobs", r.Cloud.Idle)
	if !m.deletes {
		r.ExpectAllTrue(web)
		r.Equal("what is left of the earlier Service", strangers(r.Cloud.Snapshot(), r.Get(web)), []string{})
		if !s.reused {
			expectOwn(r, web, before)
		}
		stop()
		r.DeleteAndWait(web)
	}
	r.ExpectGone(web)
	r.ExpectNothingLeft()
}

// sampled goes by a case's name, as the order of the cases is left to chance.
func sampled(name string) bool {
	oneIn := uint32(raceSample)
	if testing.Short() {
		oneIn = 20
	}
	return crc32.ChecksumIEEE([]byte(name))%oneIn == 0
}

func TestEveryWriteOfARestoreMayGoWrong(t *testing.T) {
	t.Parallel()
	for name, s := range restores() {
		for _, kind := range rig.Kinds() {
			for _, at := range s.writes(t, kind) {
				for how, m := range mishaps() {
					title := fmt.Sprintf("%s/%s/%s %d/%s", name, kind, at.action, at.nth, how)
					if sampled(title) {
						t.Run(title, func(t *testing.T) { rig.Run(t, kind, options(), func(r *rig.Rig) { s.suffer(r, at, m) }) })
					}
				}
			}
		}
	}
}
