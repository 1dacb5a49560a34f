package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file serves the two balancers of a Service that is moving.

// followBoth lets neither balancer keep a leaving pod waiting for the other.
func (r *Reconciler) followBoth(ctx context.Context, selection services.Selection, request Request) Report {
	var report Report
	var running sync.WaitGroup
	var mu sync.Mutex
	for _, assignment := range selection {
		record, _, _ := applied.Read(assignment.Side.View(request.Service))
		unbuilt := assignment.Side == applied.New && record.Instance == ""
		if assignment.Retired || unbuilt || request.turnsOff(assignment.Kind) {
			continue
		}
		running.Go(func() {
			b := r.sync(ctx, assignment, request, nil)
			mu.Lock()
			defer mu.Unlock()
			report = append(report, b)
		})
	}
	running.Wait()
	return report
}

// syncBoth begins with the old balancer, as what that has in the cloud decides whether the new one may be built.
// One that is retired comes last, so that the other does not wait for its release.
func (r *Reconciler) syncBoth(ctx context.Context, selection services.Selection, request Request) Report {
	var report Report
	var previous *Balancer
	for _, assignment := range selection {
		if !assignment.Retired {
			previous = r.sync(ctx, assignment, request, previous)
			report = append(report, previous)
		}
	}
	if retired, found := selection.Retired(); found {
		report = append(report, r.retire(ctx, retired, report[0], request)...)
	}
	return report
}

// retire releases a balancer that clients may know only once this very sync has seen the one that stays.
func (r *Reconciler) retire(ctx context.Context, retired services.Assignment, stays *Balancer, request Request) Report {
	move, _ := applied.ReadMove(request.Service)
	unknown := retired.Side == applied.New && move.Unpublished
	seen := stays.Result != nil && stays.Result.Observed.Instance != nil
	lost := slices.ContainsFunc(stays.Problems, func(p problem.Problem) bool { return p.Reason == problem.BalancerLost })
	var obstacle error
	switch {
	case request.turnsOff(retired.Kind):
		obstacle = services.TurnedOff(retired.Kind)
	case unknown || seen && !lost || stays.Phase == services.Paused:
		return Report{r.release(ctx, retired, request)}
	case lost:
		return nil // Storing that ends the retirement.
	case Interrupted(stays.Err):
		obstacle = stays.Err
	default:
		obstacle = fmt.Errorf("the %s that is to stay cannot be read", stays.Kind)
	}
	b, _ := r.open(ctx, retired, request.Service, true) // It serves only to report the obstacle.
	b.fail(problem.Fails, obstacle)
	return Report{b}
}

// untilLastMoveShows holds back a new balancer while reads may still show the last one of its kind, which had the same names.
// Only this leader's journal tells the two apart, and the next leader would publish or delete the wrong one.
func untilLastMoveShows(old *Balancer) time.Duration {
	wait := time.Until(time.Unix(old.Record.Notes.ReleasedAt, 0).Add(observe.ReadLag))
	return max(0, wait)
}

// errOldUnread holds back a new balancer while nothing is known of the old one's restrictions.
var errOldUnread = errors.New("the old balancer could not be read, and the new one must have its restrictions")

// succeed blocks a new balancer that is not fit to follow on from the old one, for as long as the Service waits to switch to it.
func (r *Reconciler) succeed(ctx context.Context, b, old *Balancer, service *v1.Service) error {
	switch {
	case !services.AwaitsSwitch(service, b.Desired):
		return nil
	case old.Result == nil:
		return errOldUnread
	case old.Record.Notes.Unclaimed:
		b.block(problem.New(problem.Blocks, problem.MoveRefused, "", "the move waits until the Service has its %s back", old.Kind))
		return nil
	}
	succession := services.Succession{Old: old.Desired, New: b.Desired}
	var err error
	if succession.Observed, err = r.Inspect(ctx, old); err != nil {
		return err
	}
	if b.Desired.Reused() {
		reused, err := r.readWhole(ctx, b.Desired)
		if err != nil {
			return err
		}
		if reused.Instance != nil {
			succession.Reused = reused
		}
	}
	b.block(succession.Obstacles(r.products[b.Kind])...)
	return nil
}

// Inspect returns what the cloud holds for an old balancer whose sync has read it. That leaves out the elastic IPs and the
// further certificates that nobody has annotated, so it is read again if it could have any.
func (r *Reconciler) Inspect(ctx context.Context, old *Balancer) (*model.Observed, error) {
	observed := old.Result.Observed
	mayHaveAddress := old.Kind == alibaba.CLB && observed.Instance != nil && !observed.Instance.IsPublic()
	endsTLS := slices.ContainsFunc(observed.Listeners, func(l model.Listener) bool { return l.Protocol.EndsTLS() })
	if !mayHaveAddress && !endsTLS {
		return observed, nil
	}
	return r.readWhole(ctx, old.Desired)
}

func (r *Reconciler) readWhole(ctx context.Context, d *services.State) (*model.Observed, error) {
	probe := d.Balancer
	probe.PublishElasticIPs = d.Kind == alibaba.CLB
	probe.History.Settings = lists.Union(probe.History.Settings, model.FurtherKeys())
	return r.engines[d.Kind].Observe(ctx, &probe)
}

// block puts problems first, and lets them hold up the sync as a mistake in the Service would.
func (b *Balancer) block(problems ...problem.Problem) {
	b.Problems = slices.Concat(problems, b.Problems)
	b.Desired.Problems = slices.Concat(problems, b.Desired.Problems)
}
