package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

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

// stage is a part of the run. Each starts when the one before has ended.
type stage int

const (
	// crowded has all trials of the peers, and those of ours that wait for minutes or for real pods.
	crowded stage = iota
	// calm has the short rows of ours, which a peer in the background would blur.
	calm
	// large has the worlds that need the whole machine.
	large
)

// worlds bounds the control planes that run at once, since even an idle one takes some CPU and memory.
func (s stage) worlds() int { return [...]int{crowded: 18, calm: 8, large: 2}[s] }

// bench is one invocation. Its trials each have a world of their own, and take turns.
type bench struct {
	settings
	started time.Time

	mu      sync.Mutex
	results results
	errs    []error
}

func measureAll(ctx context.Context, s settings) (*results, error) {
	b := &bench{settings: s, started: time.Now()}
	b.results = results{Started: b.started.UTC(), Machine: describeMachine(), QuietSeconds: s.quiet.Seconds()}
	for i, trials := range b.plan() {
		b.runTrials(ctx, trials, stage(i))
	}
	b.results.Seconds = time.Since(b.started).Seconds()
	return &b.results, errors.Join(append(b.errs, ctx.Err())...)
}

// plan lists the trials of each stage, in the order in which they start.
func (b *bench) plan() [large + 1][]*trial {
	var stages [large + 1][]*trial
	machine := make(chan struct{}, 1)
	add := func(to stage, s scenario, c contender, run int) {
		stages[to] = append(stages[to], &trial{bench: b, scenario: s, contender: c, run: run, turn: turn{machine: machine}})
	}
	for _, s := range b.scenarios {
		for _, peer := range s.peers {
			if slices.Contains(b.contenders, peer) {
				add(crowded, s, peer, 1)
			}
		}
		add(s.stage, s, ours, 1)
		for run := 2; s.short && run <= b.runs; run++ {
			add(s.stage, s, ours, run)
		}
	}
	slices.SortStableFunc(stages[crowded], func(x, y *trial) int { return x.rank() - y.rank() })
	return stages
}

// rank orders the crowded stage. The peers that sleep take longest, so they start first. The rollouts come last: they
// keep the turn and leave most of the machine free, so that the rows of ours which start just before them are not starved.
func (t *trial) rank() int {
	switch {
	case t.scenario.live && t.contender == ours:
		return 4
	case t.scenario.live:
		return 3
	case t.contender == ours:
		return 2
	case !t.sleeps():
		return 1
	}
	return 0
}

func (t *trial) sleeps() bool { return slices.Contains(t.scenario.sleepers, t.contender) }

// hold is how long a row keeps the turn at most.
func (t *trial) hold() time.Duration {
	switch {
	case t.contender == ours && t.sleeps():
		return 15 * time.Second
	case t.contender == ours:
		return patience
	case t.sleeps():
		return 3 * time.Second
	}
	return time.Minute
}

func (b *bench) runTrials(ctx context.Context, trials []*trial, s stage) {
	var running sync.WaitGroup
	worlds := make(chan struct{}, s.worlds())
	for _, t := range trials {
		worlds <- struct{}{}
		if t.turn.take(); ctx.Err() != nil {
			t.turn.giveWay()
			break
		}
		running.Go(func() {
			defer func() { <-worlds }()
			t.progress("starting")
			err := t.runInWorld(ctx)
			t.turn.giveWay()
			t.progress("ended, and had the turn for %s", t.turn.total.Round(time.Second))
			if err != nil {
				t.fail(err)
			}
		})
	}
	running.Wait()
}

func (t *trial) runInWorld(ctx context.Context) error {
	pool := &world.Pool{ControlPlane: cluster.Options{NoControllerManager: !t.scenario.live}}
	options := world.Options{NoController: true, NoTraffic: !t.scenario.live, HealthTimeScale: 1, Cloud: t.scenario.cloud, Timeout: patience}
	options.GatewayAPI = t.scenario.gateways
	options.Cloud.LiftQuotas = true
	// The official controller writes a CLB's ports side by side, so this is the reading that favours it.
	options.Cloud.Answers.ParallelCLBWrites = true
	return errors.Join(pool.Run(ctx, options, t.perform), pool.Close())
}

func (t *trial) fail(err error) {
	t.progress("failed: %.300s", err)
	err = fmt.Errorf("%s, %s: %w", t.scenario.name, t.contender, err)
	summary, _, _ := strings.Cut(err.Error(), "\n")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.errs = append(t.errs, err)
	t.results.Failures = append(t.results.Failures, summary)
}

func (t *trial) progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%6s  %s, %s #%d: %s\n", time.Since(t.started).Round(time.Second), t.scenario.name, t.contender, t.run, fmt.Sprintf(format, args...))
}
