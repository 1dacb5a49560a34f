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
	var old *Balancer
	for _, assignment := range selection {
		if !assignment.Retired {
			report = append(report, r.sync(ctx, assignment, request, old))
			old = report[0]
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

// succeed makes a new balancer follow on from the old one. Until it has been published, an obstacle blocks it.
func (r *Reconciler) succeed(ctx context.Context, b, old *Balancer, service *v1.Service) error {
	move, moving := applied.ReadMove(service)
	published := moving && !move.Unpublished && len(b.Desired.Published) > 0
	if old.Result == nil {
		if published {
			return nil
		}
		return errOldUnread
	}
	if old.Record.Notes.Unclaimed && !published {
		b.block(problem.New(problem.Blocks, problem.MoveRefused, "", "the move waits until the Service has its %s back", old.Kind))
		return nil
	}
	succession, err := r.succession(ctx, old.Desired, old.Result.Observed, b.Desired)
	if err != nil {
		return err
	}
	succession.KeepPrivate(r.products[b.Kind])
	if !published {
		b.block(succession.Obstacles(r.products[b.Kind])...)
	}
	return nil
}

func (r *Reconciler) succession(ctx context.Context, old *services.State, observed *model.Observed, next *services.State) (
	services.Succession, error) {
	succession := services.Succession{Old: old, Observed: observed, New: next}
	if !next.Reused() {
		return succession, nil
	}
	probe := next.Balancer
	probe.PublishElasticIPs = next.Kind == alibaba.CLB // A private CLB can be public by one of those.
	reused, err := r.engines[next.Kind].Observe(ctx, &probe)
	if err != nil {
		return succession, err
	}
	succession.Reused = reused.Instance
	return succession, nil
}

// block puts problems first, and lets them hold up the sync as a mistake in the Service would.
func (b *Balancer) block(problems ...problem.Problem) {
	b.Problems = slices.Concat(problems, b.Problems)
	b.Desired.Problems = slices.Concat(problems, b.Desired.Problems)
}
