package service

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// run is one sync of one Service.
type run struct {
	*Controller
	*reconcile.Writer
	job     queue.Job
	started time.Time
	serial  int64
	// turn is taken for each write, as other syncs of the Service may be running.
	turn   chan struct{}
	report reconcile.Report
}

func (c *Controller) sync(ctx context.Context, j queue.Job) queue.Verdict {
	logger := klog.FromContext(ctx).WithValues("service", j.Name.String(), "reconcileID", uuid.NewUUID(), "priority", j.Priority.String())
	ctx = klog.NewContext(ctx, logger)
	unreleased := j.Scope == queue.Full && c.seeOff(ctx, j)
	leave, err := c.awaitRoom(ctx, j)
	if err != nil {
		return queue.Verdict{Failed: true}
	}
	defer leave()
	r := c.newRun(j)
	if r == nil {
		return queue.Verdict{Failed: unreleased}
	}
	r.recallLastWish()
	selection := c.selection(r.Service)
	leaving := selection.Leaving()
	if selection.Ours() {
		r.restoreMarks(ctx)
		r.carryHashLabel(ctx)
	}
	if _, moving := applied.ReadMove(r.Service); moving && selection.Ours() && len(leaving) == 0 {
		// Pods must be followed all the same. But a full sync would apply an edit to a balancer that it retires.
		if err := r.advance(ctx); err != nil && r.full() {
			logger.Error(err, "Sync failed", "retry", true)
			return queue.Verdict{Failed: true}
		}
		selection = c.selection(r.Service)
		leaving = selection.Leaving()
	}

	var verdict queue.Verdict
	switch {
	case !r.full() && (len(leaving) > 0 || selection.Serving() == "" || !hasBalancer(r.Service)):
	case len(leaving) > 0:
		verdict, err = r.release(ctx, leaving)
	case selection.Serving() == "":
		err = r.tidy(ctx)
		verdict.Failed = err != nil
	default:
		verdict, err = r.ensure(ctx, selection)
	}
	verdict.Failed = verdict.Failed || unreleased
	for _, b := range r.report {
		if b.Result == nil {
			continue
		}
		for _, failure := range b.Result.Failures() {
			verdict.Obstacles = lists.Union(verdict.Obstacles, []string{string(failure.Verb())})
			verdict.Outage = cmp.Or(verdict.Outage, openapi.Outage(failure.Err))
		}
		verdict.Due = backends.Sooner(verdict.Due, b.Result.MembersDue)
		verdict.Progressed = verdict.Progressed || b.Result.Did(op.Verb.Writes)
		if b.Result.Did(func(verb op.Verb) bool { return verb == op.VerbDeleteListener }) {
			c.wakeNeighbours(j.Name, b.Desired.ReuseID)
		}
	}
	verdict.Outage = cmp.Or(verdict.Outage, openapi.Outage(err))
	if err != nil && ctx.Err() == nil && !errors.Is(err, engine.ErrOutdated) {
		logger.Error(err, "Sync failed", "retry", verdict.Failed)
	}
	return verdict
}

func hasBalancer(service *v1.Service) bool {
	record, _, _ := applied.Read(service)
	return record.Instance != "" || len(service.Status.LoadBalancer.Ingress) > 0
}

// newRun starts from the newest version of a Service that we know. It returns nil for one that is gone, and forgets that.
func (c *Controller) newRun(j queue.Job) *run {
	c.mu.Lock()
	defer c.mu.Unlock()
	service, t := c.View.Service(j.Name), c.tracked[j.Name]
	if t == nil {
		return nil
	}
	if service == nil {
		t.written = nil
		c.untrack(j.Name)
		return nil
	}
	// The write that ends a deletion returns the version before it, so of two equal ones ours is the later.
	known := t.written != nil && t.written.UID == service.UID
	if !known || t.written.ResourceVersion != service.ResourceVersion && !newer(t.written, service) {
		t.written = service
	}
	r := &run{Controller: c, Writer: reconcile.NewWriter(c.View.Client, t.written), job: j, started: time.Now(), turn: t.turn}
	r.Gateways = c.View.Gateways
	r.serial = c.Balancers.NextSerial()
	r.Contested = time.Now().Before(t.contest.until)
	return r
}

func (r *run) full() bool { return r.job.Scope == queue.Full }

func newer(a, b *v1.Service) bool {
	x, errX := strconv.ParseUint(a.ResourceVersion, 10, 64)
	y, errY := strconv.ParseUint(b.ResourceVersion, 10, 64)
	return errX == nil && errY == nil && x > y
}

// untrack needs the lock.
func (c *Controller) untrack(name cache.ObjectName) {
	if t := c.tracked[name]; t != nil && len(t.gone) == 0 {
		t.stopLooking()
		delete(c.tracked, name)
	}
	c.measure.forget(name)
	c.health.Forget(name)
	if c.Observer != nil {
		c.Observer.Gone(name)
	}
}

func (r *run) remember(change func(*tracked)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tracked[r.job.Name]; t != nil {
		change(t)
	}
}

func (r *run) reconcile(ctx context.Context) {
	lanes := engine.Lanes{Behind: func(priority openapi.Priority) { r.queue.Add(r.job.Name, queue.Members, priority) }}
	if !r.full() {
		lanes.Free = r.job.Share
	}
	timer := func(kind alibaba.Kind) engine.Removals { return removalTimer{r.measure.removals, r.job.Name, kind} }
	off := lists.Only([]alibaba.Kind{alibaba.CLB, alibaba.NLB}, r.isOff)
	r.report = r.Balancers.Reconcile(ctx,
		reconcile.Request{Service: r.Service, Full: r.full(), Serial: r.serial, Store: r, Lanes: lanes, Removals: timer, Off: off})
}

func (r *run) ensure(ctx context.Context, selection services.Selection) (verdict queue.Verdict, err error) {
	if r.full() {
		// Until this sync has said what the Service depends on, every change counts.
		r.remember(func(t *tracked) { t.unsettled = true })
		if retired, found := selection.Retired(); found {
			r.stopFollowing(ctx, retired)
		}
	}
	r.reconcile(ctx)
	for _, b := range r.report {
		if !b.Retired {
			r.observe(b, selection)
		}
	}
	if r.full() && !reconcile.Interrupted(r.report.Err()) {
		r.noteWaits()
	}
	for _, b := range r.report {
		if reconcile.Interrupted(b.Err) {
			verdict.Failed = true
			err = errors.Join(err, b.Err)
			continue
		}
		publishErr := r.conclude(ctx, b)
		err = errors.Join(err, b.Err, publishErr)
		verdict.Failed = verdict.Failed || b.Retry || publishErr != nil
		verdict.After = backends.Sooner(verdict.After, b.RetryAfter)
		verdict.Postponed = verdict.Postponed || b.Result != nil && (b.Result.Postponed || b.Result.Partial && !r.full())
		if b.NeedsFull {
			r.queue.Add(r.job.Name, queue.Full, openapi.PriorityConfig)
		}
	}
	return verdict, err
}

// observe remembers which changes concern the Service, and tells those who follow its balancers.
func (r *run) observe(b *reconcile.Balancer, selection services.Selection) {
	d := b.Desired
	r.remember(func(t *tracked) {
		if b.Serial > t.serial {
			t.serial = b.Serial
			t.interests = interests{mode: d.Mode, nodes: d.NodeFilter(), secret: d.Values[annotation.TLSSecret]}
		}
		// Until the Service is applied, the groups that serve may hold other backends than it asks for.
		// And the two balancers of a move need not choose the same.
		if r.full() {
			t.unsettled = d.FrozenBackends || !b.Complete || selection.Moving()
		}
	})
	if r.Observer != nil {
		r.Observer.Synced(b.Service, b)
	}
	r.health.Synced(b, r.full())
}

// conclude stores what was done, even if more urgent work has arrived meanwhile.
func (r *run) conclude(ctx context.Context, b *reconcile.Balancer) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if b.Retired {
		return r.retire(ctx, b)
	}
	if r.full() {
		b = r.withContest(ctx, b)
	}
	err := r.publish(ctx, b)
	r.measure.sync(r, b, err)
	r.catchUp(b)
	return err
}

func (r *run) release(ctx context.Context, kinds []alibaba.Kind) (verdict queue.Verdict, err error) {
	r.queue.Isolate(r.job.Name)
	r.measure.removals.suspend(r.job.Name, true)
	r.health.Forget(r.job.Name)
	if err := r.withdrawAddress(ctx); err != nil && !apierrors.IsNotFound(err) {
		return queue.Verdict{Failed: true}, err
	}
	r.reconcile(ctx)
	err = r.report.Err()
	if reconcile.Interrupted(err) {
		return queue.Verdict{Failed: true}, err
	}
	released := r.report.Complete()
	if released {
		err = r.letGo(ctx, kinds)
		released = err == nil
		verdict.Failed = !released
	}
	if released {
		// The Service may now ask for the other kind, or be none of our business.
		r.queue.Add(r.job.Name, queue.Full, r.job.Priority)
	}
	for _, b := range r.report {
		verdict.Failed = verdict.Failed || b.Retry
		verdict.After = max(verdict.After, b.RetryAfter)
		r.announceRelease(b, released)
		if !b.Complete {
			publishErr := r.publishConditions(ctx, b)
			verdict.Failed = verdict.Failed || publishErr != nil
			err = errors.Join(err, publishErr)
		}
		if released || b.Err != nil || r.report.Complete() {
			r.measure.release(r, b, !released)
		}
	}
	return verdict, err
}

// abandoned reports whether a Service that asks nothing of us, and has no balancer, still shows our conditions.
func (c *Controller) abandoned(service *v1.Service) bool {
	return c.Balancers.Concerns(service) && c.hasLeftovers(service)
}

// tidy ends our dealings with a Service that has no balancer of ours.
func (r *run) tidy(ctx context.Context) error {
	r.queue.Isolate(r.job.Name)
	if r.hasLeftovers(r.Service) {
		if err := r.letGo(ctx, nil); err != nil {
			return err
		}
	}
	r.Balancers.Forget(r.Service)
	r.mu.Lock()
	defer r.mu.Unlock()
	// The cache may be ahead of this sync, or behind its last write. Its handler must then find the Service still tracked.
	if cached := r.View.Service(r.job.Name); cached == nil || !r.selection(cached).Ours() {
		r.untrack(r.job.Name)
	}
	return nil
}
