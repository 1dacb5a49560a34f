package reliability

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// This file has the writes to the cluster, for the sweeps that fail those too.

// An interceptor gets one of the controller's writes to the cluster, and may carry it out or not.
type interceptor func(action string, write func() error) error

// pass is the interceptor that a story gives to its rig.
func (s *story) pass(action string, write func() error) error {
	if intercept := s.onPatch.Load(); intercept != nil {
		return (*intercept)(action, write)
	}
	return write()
}

func (p point) isPatch() bool { return p.product == "" }

// ways are how a write goes wrong. One to the cluster is stored only if the fault loses the reply.
func (p point) ways() []way {
	if !p.isPatch() {
		return ways()
	}
	return []way{
		{name: "refused"},
		{name: "refused again and again", repeats: true},
		{name: "reply lost", fault: sim.Fault{LoseReply: true}},
		{name: "killed before", kills: true},
		{name: "killed after", fault: sim.Fault{LoseReply: true}, kills: true},
	}
}

// pointsOf carries out a stage without a fault, waits for its end, and returns its writes to the cloud and the cluster.
func (s *story) pointsOf(stage int, wait func()) (points []point) {
	var mu sync.Mutex
	count := map[point]int{}
	add := func(product, action string) {
		mu.Lock()
		defer mu.Unlock()
		sort := point{product: product, action: action}
		count[sort]++
		points = append(points, point{stage, product, action, count[sort]})
	}
	s.Cloud.ResetCalls()
	s.onPatch.Store(new(interceptor(func(action string, write func() error) error {
		add("", action)
		return write()
	})))
	s.stages[stage].act()
	wait()
	s.onPatch.Store(nil)
	for _, call := range s.CloudWrites() {
		if call.Code != "" {
			s.T.Errorf("the clean run has a failed call: %s", call)
		}
		add(call.Product, call.Action)
	}
	if len(points) == 0 {
		s.T.Errorf("the stage %s writes nothing", s.stages[stage].name)
	}
	return points
}

// sufferPatch is suffer for a write to the cluster.
func (s *story) sufferPatch(p point, w way, meanwhile func()) {
	var seen atomic.Int64
	last := p.nth
	if w.repeats {
		last += pastRetries
	}
	struck := make(chan struct{})
	s.onPatch.Store(new(interceptor(func(action string, write func() error) error {
		if action != p.action {
			return write()
		}
		nth := int(seen.Add(1))
		if nth < p.nth || nth > last {
			return write()
		}
		if w.fault.LoseReply {
			_ = write() // Nobody learns the answer.
		}
		if w.kills {
			s.Crash()
		}
		if nth == p.nth {
			close(struck)
		}
		return errors.New("the connection is lost")
	})))
	s.Hurry(s.stages[p.stage].act)
	select {
	case <-struck:
	case <-time.After(time.Hour):
		// Writes merge by chance, so this run may have fewer than the clean one. The user acts all the same.
		s.onPatch.Store(nil)
	}
	if meanwhile != nil {
		s.Hurry(meanwhile)
	}
	if w.kills {
		s.Start()
	}
	s.rest()
}
