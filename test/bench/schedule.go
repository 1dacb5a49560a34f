package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// maxWorlds bounds the control planes that run at once, since even an idle one takes some CPU.
const maxWorlds = 7

// contender is a controller and its flags.
type contender string

const (
	ours     contender = "ours"
	official contender = "official"
	tuned    contender = "tuned"
)

func (c contender) options() world.ControllerOptions {
	options := world.ControllerOptions{Official: c != ours}
	if c == tuned {
		options.Flags = []string{"--concurrent-service-syncs=50", "--kube-api-qps=200", "--kube-api-burst=300"}
	}
	return options
}

// bench is one invocation. Its trials each have a world of their own, and take turns: only one works at a time,
// and it gives way while it waits for late calls.
type bench struct {
	settings
	started time.Time
	turn    chan struct{}

	mu      sync.Mutex
	results results
	errs    []error
}

// measureAll runs first what mostly sleeps, then ours, so that no timed run of ours shares the machine with a peer.
func measureAll(ctx context.Context, s settings) (*results, error) {
	b := &bench{settings: s, started: time.Now(), turn: make(chan struct{}, 1)}
	b.results = results{Started: b.started.UTC(), Machine: describeMachine(), QuietSeconds: s.quiet.Seconds()}
	var first, second []*trial
	for _, scenario := range s.scenarios {
		for _, c := range s.contenders {
			t := trial{bench: b, scenario: scenario, contender: c, run: 1, sleeps: slices.Contains(scenario.sleepers, c)}
			switch {
			case c != ours && !slices.Contains(scenario.peers, c):
			case c != ours || t.sleeps:
				first = append(first, &t)
			default:
				for ; t.run == 1 || scenario.short && t.run <= s.runs; t.run++ {
					second = append(second, new(t))
				}
			}
		}
	}
	// The sleepers take longest, so they start first.
	sleepers := slices.DeleteFunc(slices.Clone(first), func(t *trial) bool { return !t.sleeps })
	b.runTrials(ctx, append(sleepers, slices.DeleteFunc(first, func(t *trial) bool { return t.sleeps })...))
	b.runTrials(ctx, second)
	b.results.Seconds = time.Since(b.started).Seconds()
	return &b.results, errors.Join(append(b.errs, ctx.Err())...)
}

func (b *bench) runTrials(ctx context.Context, trials []*trial) {
	var running sync.WaitGroup
	worlds := make(chan struct{}, maxWorlds)
	for _, t := range trials {
		worlds <- struct{}{}
		if t.takeTurn(); ctx.Err() != nil {
			t.giveWay()
			break
		}
		running.Go(func() {
			defer func() { <-worlds }()
			defer t.giveWay()
			t.progress("starting")
			pool := &world.Pool{ControlPlane: cluster.Options{NoControllerManager: true}}
			options := world.Options{NoController: true, NoTraffic: true, Cloud: t.scenario.cloud, Timeout: patience}
			if err := errors.Join(pool.Run(ctx, options, t.perform), pool.Close()); err != nil {
				t.progress("failed: %.300s", err)
				b.mu.Lock()
				defer b.mu.Unlock()
				b.errs = append(b.errs, fmt.Errorf("%s, %s: %w", t.scenario.name, t.contender, err))
			}
		})
	}
	running.Wait()
}

func (t *trial) takeTurn() {
	if !t.working {
		t.turn <- struct{}{}
		t.working = true
	}
}

func (t *trial) giveWay() {
	if t.working {
		<-t.turn
		t.working = false
	}
}

// aside lets others work during a wait. A trial that sleeps does not ask for its turn again.
func (t *trial) aside(wait func()) {
	t.giveWay()
	if wait(); !t.sleeps {
		t.takeTurn()
	}
}

func (t *trial) progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%6s  %s, %s #%d: %s\n", time.Since(t.started).Round(time.Second), t.scenario.name, t.contender, t.run, fmt.Sprintf(format, args...))
}
