package world

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// RequestPause is the time between two short requests of a Load.
	RequestPause = 100 * time.Millisecond
	// A Load keeps OpenStreams long-lived connections open, and replaces each after StreamLife.
	OpenStreams = 10
	StreamLife  = 3 * time.Second

	// mostUnanswered limits the requests, and the streams, that a Load has under way. Without a limit, a stalled
	// machine would pile them up until it had no descriptors left. One that is never answered still counts as lost.
	mostUnanswered = 3 * OpenStreams
)

// Tally counts the traffic of a Load. Nothing is retried.
type Tally struct {
	Requests, RequestsLost int
	Streams, StreamsLost   int
	// FirstLoss is nil if nothing was lost.
	FirstLoss error
}

// Sent fails unless there were both requests and long-lived connections.
func (t Tally) Sent() error {
	if t.Requests == 0 || t.Streams == 0 {
		return errors.New("no traffic was sent")
	}
	return nil
}

// Lossless fails unless traffic was sent, and none was lost.
func (t Tally) Lossless() error {
	if t.FirstLoss != nil {
		return fmt.Errorf("traffic was lost, first %w", t.FirstLoss)
	}
	return t.Sent()
}

// Load is steady traffic to one target: short requests, each on a new connection, and long-lived connections.
type Load struct {
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	tally Tally
}

// StartLoad sends traffic until Stop, or the end of the World.
func (w *World) StartLoad(target Target) *Load {
	ctx := w.Context()
	sending, stop := context.WithCancel(ctx)
	l := &Load{stop: stop}
	w.t.Cleanup(func() { l.Stop() })
	// Each request runs by itself, so a slow answer cannot hide an outage.
	every := func(pause time.Duration, sent, lost *int, send func() error) {
		var unanswered atomic.Int32
		for tick := time.Tick(pause); ; {
			select {
			case <-sending.Done():
				return
			case <-tick:
			}
			if unanswered.Load() >= mostUnanswered {
				continue
			}
			unanswered.Add(1)
			l.running.Go(func() {
				defer unanswered.Add(-1)
				l.count(sent, lost, send())
			})
		}
	}
	l.running.Go(func() {
		every(RequestPause, &l.tally.Requests, &l.tally.RequestsLost, func() error {
			_, err := target.Ask(ctx)
			return err
		})
	})
	l.running.Go(func() {
		every(StreamLife/OpenStreams, &l.tally.Streams, &l.tally.StreamsLost, func() error {
			ctx, cancel := w.Clock.WithTimeout(ctx, StreamLife+requestTimeout)
			defer cancel()
			stream, err := target.Open(ctx, StreamLife)
			if err != nil {
				return err
			}
			return stream.Wait()
		})
	})
	return l
}

func (l *Load) count(sent, lost *int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if *sent++; err != nil {
		if *lost++; l.tally.FirstLoss == nil {
			l.tally.FirstLoss = fmt.Errorf("at %s: %w", time.Now().Format("15:04:05.000"), err)
		}
	}
}

// Tally counts the traffic that has ended so far.
func (l *Load) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tally
}

// Halt starts no more traffic, and does not wait.
func (l *Load) Halt() { l.stop() }

// Stop is Halt, and returns the tally once all that was started has ended.
func (l *Load) Stop() Tally {
	l.Halt()
	l.running.Wait()
	return l.tally
}

// Loads is the traffic through several Services, in their order.
type Loads []*Load

// StartLoads starts a Load on the same port of each Service.
func (w *World) StartLoads(port int, services ...*corev1.Service) (loads Loads) {
	w.t.Helper()
	for _, service := range services {
		loads = append(loads, w.StartLoad(w.Target(service, port)))
	}
	return loads
}

// WaitSteady waits until a long-lived connection of each Load has ended. By then the others have been opened.
func (w *World) WaitSteady(loads Loads) {
	w.t.Helper()
	for _, load := range loads {
		w.Eventually("steady traffic", func() error { return load.Tally().Sent() })
	}
}

// Halt halts them all.
func (loads Loads) Halt() {
	for _, load := range loads {
		load.Halt()
	}
}

// Stop halts them all at once, and returns their tallies.
func (loads Loads) Stop() (tallies []Tally) {
	loads.Halt()
	for _, load := range loads {
		tallies = append(tallies, load.Stop())
	}
	return tallies
}
