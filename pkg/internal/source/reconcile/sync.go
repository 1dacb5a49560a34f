package reconcile

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Request is one sync of a Service.
type Request struct {
	Service *v1.Service
	// Full is unset if only the members are to follow pods and nodes.
	Full bool
	// Serial is from NextSerial. Syncs that overlap must draw it before they read the Service; others may leave it 0.
	Serial int64
	Store  Store
	Lanes  engine.Lanes
	// Removals may be nil.
	Removals func(alibaba.Kind) engine.Removals
	// Off lists the kinds that the operator has turned off. No Service moves to one.
	Off []alibaba.Kind
}

func (r Request) turnsOff(kind alibaba.Kind) bool { return slices.Contains(r.Off, kind) }

// Store keeps a Service's record.
type Store interface {
	// Claim stores the finalizer and the record of a balancer. It comes before any cloud write that they cover.
	Claim(ctx context.Context, balancer *Balancer) error
}

// NextSerial returns a number that is higher than all before it.
func (r *Reconciler) NextSerial() int64 { return r.serial.Add(1) }

// Reconcile releases the balancers that a Service has given up. If there are none, it syncs the others.
func (r *Reconciler) Reconcile(ctx context.Context, request Request) Report {
	request.Serial = cmp.Or(request.Serial, r.NextSerial())
	selection := r.Select(request.Service)
	switch moving := selection.Moving() && len(selection.Leaving()) == 0; {
	case moving && request.Full:
		return r.syncBoth(ctx, selection, request)
	case moving:
		return r.followBoth(ctx, selection, request)
	}
	var report Report
	for _, assignment := range selection {
		switch {
		case assignment.Role == services.Leaving && request.Full:
			report = append(report, r.release(ctx, assignment, request))
		case len(selection.Leaving()) == 0:
			report = append(report, r.sync(ctx, assignment, request, nil))
		}
	}
	return report
}

// open builds what a Service asks of a balancer, and decides what a sync may do.
// The balancer is never nil, so that an error can be reported.
func (r *Reconciler) open(ctx context.Context, assignment services.Assignment, service *v1.Service, full bool) (*Balancer, error) {
	b := &Balancer{Assignment: assignment, Service: assignment.Side.View(applied.Restored(service))}
	d := r.Desired(b.Kind, service)
	var err error
	if b.Role != services.Leaving {
		d, err = r.withVPCRanges(ctx, d, service, full)
	}
	// That does not pass by itself, and must not hold up the other routes. Node ports stay while no pod can take their place.
	var denied error
	if openapi.IsPermission(err) {
		denied, err = err, nil
	}
	if err == nil {
		d, err = r.recall(ctx, d, service)
	}
	facts := services.FactsOf(b.Service, b.Role, full)
	if b.Role != services.Leaving && (full || d.TakingOver) {
		facts.Asked = r.policy.Asked(r.products[b.Kind], service) + d.AskedBeyond()
	}
	b.forced = facts.Forced
	b.Decision = services.Decide(d, facts)
	b.Desired = d.Under(b.Decision)
	if b.Role == services.Leaving {
		return b, err
	}
	b.Problems.Append(d.Problems...)
	if denied != nil {
		b.fail(problem.Degrades, denied)
	}
	if b.Record.Adopted {
		b.Problems.Add(problem.Holds, problem.Adopted, "", "the audit only reports drift until the Service is next edited")
	}
	return b, err
}

// recall builds a state again with a record that is rebuilt from the cloud, if that is lost with its copy.
func (r *Reconciler) recall(ctx context.Context, d *services.State, service *v1.Service) (*services.State, error) {
	kind := d.Kind
	if !d.RecordLost || d.Paused {
		return d, nil
	}
	service = applied.Restored(service)
	rebuilt := d.Side.View(service).DeepCopy()
	var named string
	if !d.Governed.ReuseRefused {
		named, _ = r.products[kind].Get(annotation.ID).Type.Parse(applied.ReuseWord(rebuilt)) // A mistake in it is reported already.
	}
	trace, err := r.engines[kind].Rebuild(ctx, &d.Balancer, named)
	if err != nil || trace.InstanceID == "" {
		return d, err
	}
	applied.Store(rebuilt, kind, d.Rebuilt(trace))
	return r.Desired(kind, d.Side.Merge(service, rebuilt)), nil
}

// sync takes the outcome for the old balancer if it is a full sync of a new one. Otherwise that is nil.
func (r *Reconciler) sync(ctx context.Context, assignment services.Assignment, request Request, old *Balancer) *Balancer {
	b, err := r.open(ctx, assignment, request.Service, request.Full)
	b.Serial = request.Serial
	if b.Phase == services.Paused {
		return b
	}
	if request.turnsOff(b.Kind) {
		b.block(services.TurnedOff(b.Kind))
		return b
	}
	if err == nil && old != nil {
		b.RetryAfter = untilLastMoveShows(old)
		if b.RetryAfter > 0 {
			return b
		}
		err = r.succeed(ctx, b, old, request.Service)
	}
	var result *engine.Result
	if err == nil {
		result, err = r.seeking(ctx, b, request.Service, func() (*engine.Result, error) {
			return r.engines[b.Kind].Sync(ctx, r.engineRequest(b, request))
		})
	}
	switch {
	case err != nil && request.Full:
		b.fail(problem.Fails, err)
	case err != nil:
		b.fail(problem.Degrades, err)
	default:
		b.absorb(result)
		if result.Deferred {
			b.Phase = services.Following
		} else if request.Full {
			b.Conclusion = b.Conclude(b.Desired, result, b.Problems)
			b.describe(b.Service)
			r.noteViolations(b)
			b.Problems.Append(b.Desired.MissingTags(result.Observed)...)
		}
	}
	return b
}

func (r *Reconciler) engineRequest(b *Balancer, request Request) engine.Request {
	asked := engine.Request{Balancer: &b.Desired.Balancer, Serial: b.Serial, Permit: b.Permit, Forced: b.forced,
		Hooks: hooks{r, request, b}, Lanes: request.Lanes}
	if request.Removals != nil {
		asked.Removals = request.Removals(b.Kind)
	}
	return asked
}

func (r *Reconciler) noteViolations(b *Balancer) {
	b.Problems.Append(b.Desired.Violations(r.products[b.Kind], b.Result.Observed)...)
}

func (r *Reconciler) release(ctx context.Context, assignment services.Assignment, request Request) *Balancer {
	b, err := r.open(ctx, assignment, request.Service, true)
	if b.Phase == services.Stuck {
		b.fail(problem.Blocks, *b.Desired.Undeletable)
	}
	if b.Phase != services.Releasing {
		return b
	}
	var result *engine.Result
	if err == nil {
		result, err = r.engines[b.Kind].Delete(ctx, &b.Desired.Balancer, hooks{r, request, b})
	}
	if err != nil {
		b.fail(problem.Fails, err)
	} else {
		b.absorb(result)
		b.Complete = result.Done()
	}
	// No edit of a Service that is going away would bring about another attempt.
	b.Retry = b.Err != nil
	if b.Complete {
		r.engines[b.Kind].Forget(b.Desired.Owner.DefaultName)
	}
	return b
}

// WarnsOfNames reports whether a full sync tells a Service that its private names have no effect.
func (r *Reconciler) WarnsOfNames() bool { return r.policy.NoPrivateZone }
