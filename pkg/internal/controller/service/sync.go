package service

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// run is one sync of one Service. It is the provider's Reporter.
type run struct {
	*Controller
	job     job
	started time.Time
	// service is what the sync acts on, with all its marks. latest is as stored, with our writes and whatever others wrote before them.
	service, latest *v1.Service
	reports         []*loadbalancer.Report
	// contested is set while the marks are not to be put back.
	contested bool
}

func (r *run) Report(report *loadbalancer.Report) { r.reports = append(r.reports, report) }

func (c *Controller) sync(ctx context.Context, j job) verdict {
	logger := klog.FromContext(ctx).WithValues("service", j.name.String(), "reconcileID", uuid.NewUUID(), "priority", j.priority.String())
	ctx = klog.NewContext(ctx, logger)
	unreleased := j.scope == full && c.seeOff(ctx, j)
	stored := c.current(j.name)
	if stored == nil {
		return verdict{failed: unreleased}
	}
	r := &run{Controller: c, job: j, started: time.Now(), service: applied.Restored(stored), latest: stored}
	r.remember(func(t *tracked) { r.contested = time.Now().Before(t.contest.until) })
	r.recallLastWish()
	service := r.service
	ctx = loadbalancer.WithReporter(ctx, r)
	selection := c.selection(service)
	if selection.Ours() {
		r.restoreMarks(ctx)
	}

	var outcome verdict
	var err error
	switch {
	case j.scope == backends && (len(selection.Release) > 0 || selection.Kind == "" || !hasBalancer(service)):
	case len(selection.Release) > 0:
		outcome, err = r.release(ctx, selection.Release)
	case selection.Kind == "":
		err = r.tidy(ctx)
		outcome.failed = err != nil
	default:
		outcome, err = r.ensure(ctx)
	}
	outcome.obstacles, outcome.failed = obstaclesOf(r.reports), outcome.failed || unreleased
	for _, report := range r.reports {
		if frees(report) {
			c.wakeNeighbours(j.name, report.Desired.ReuseID)
		}
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, loadbalancer.ErrPending) && !errors.Is(err, lb.ErrOutdated) {
		logger.Error(err, "Sync failed", "retry", outcome.failed)
	}
	return outcome
}

func hasBalancer(service *v1.Service) bool {
	record, _, _ := applied.Read(service)
	return record.Instance != "" || len(service.Status.LoadBalancer.Ingress) > 0
}

// current returns the newest version of a Service that we know, and forgets one that is gone.
func (c *Controller) current(name cache.ObjectName) *v1.Service {
	c.mu.Lock()
	defer c.mu.Unlock()
	service, t := c.View.Service(name), c.tracked[name]
	if t == nil {
		return nil
	}
	if written := t.written; written != nil && (service == nil || written.UID != service.UID) {
		t.written = nil
	}
	if service == nil {
		c.untrack(name)
		return nil
	}
	if t.written == nil || !newer(t.written, service) {
		t.written = service
	}
	return t.written
}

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
	if c.Observer != nil {
		c.Observer.Gone(name)
	}
}

func (r *run) ensure(ctx context.Context) (verdict, error) {
	// Until this sync has said what the Service depends on, every change counts.
	r.remember(func(t *tracked) {
		if r.job.scope == full {
			t.mode = ""
		}
	})
	var err error
	if r.job.scope == full {
		_, err = r.Balancers.EnsureLoadBalancer(ctx, "", r.service, nil)
	} else {
		err = r.Balancers.UpdateLoadBalancer(ctx, "", r.service, nil)
	}
	if len(r.reports) == 0 {
		return verdict{failed: true}, err
	}
	report := r.reports[0]
	d := report.Desired
	r.remember(func(t *tracked) {
		t.mode, t.nodes, t.secret = d.Mode, d.NodeFilter(), d.Values[annotation.TLSSecret]
		// Until the Service is applied, the groups that serve may hold other backends than it asks for.
		if r.job.scope == full {
			t.unsettled = d.FrozenBackends || !report.Complete
		}
		if t.unsettled {
			t.mode = ""
		}
	})
	if r.Observer != nil {
		r.Observer.Synced(r.service, report)
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, lb.ErrOutdated) {
		wrote := func(step lb.StepResult) bool { return step.Err == nil && step.Op.Writes() && !step.Op.OnMembers() }
		return verdict{failed: true, progressed: report.Result != nil && slices.ContainsFunc(report.Result.Steps, wrote)}, err
	}
	// What was done must be recorded even if more urgent work has arrived meanwhile.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if r.job.scope == full {
		report = r.withContest(ctx, report)
		r.noteWaits(report)
	}
	publishErr := r.publish(ctx, report)
	r.measure.sync(r, report, publishErr)
	if report.NeedsFull {
		r.queue.add(r.job.name, full, openapi.PriorityConfig, false)
	}
	postponed := report.Result != nil && report.Result.Postponed
	return verdict{failed: report.Retry || publishErr != nil, after: report.RetryAfter, postponed: postponed}, errors.Join(err, publishErr)
}

func (r *run) remember(change func(*tracked)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tracked[r.job.name]; t != nil {
		change(t)
	}
}

func (r *run) release(ctx context.Context, kinds []alibaba.Kind) (verdict, error) {
	err := r.Balancers.EnsureLoadBalancerDeleted(ctx, "", r.service)
	if errors.Is(err, context.Canceled) || errors.Is(err, lb.ErrOutdated) {
		return verdict{failed: true}, err
	}
	var outcome verdict
	if err == nil {
		err = r.letGo(ctx, kinds)
		if outcome.failed = err != nil; err == nil {
			// The Service may now ask for the other kind, or be none of our business.
			r.queue.add(r.job.name, full, r.job.priority, false)
		}
	}
	for _, report := range r.reports {
		outcome.failed, outcome.after = outcome.failed || report.Retry, max(outcome.after, report.RetryAfter)
		r.announceRelease(report, err)
		if !report.Complete {
			publishErr := r.publishConditions(ctx, report)
			outcome.failed, err = outcome.failed || publishErr != nil, errors.Join(err, publishErr)
		}
		r.measure.release(r, report, err)
	}
	return outcome, err
}

// abandoned reports whether a Service that asks nothing of us, and has no balancer, still shows our conditions.
func (c *Controller) abandoned(service *v1.Service) bool {
	return !c.Balancers.Select(service).Ours() && slices.ContainsFunc(service.Status.Conditions, isOurs)
}

// tidy ends our dealings with a Service that has no balancer of ours.
func (r *run) tidy(ctx context.Context) error {
	if r.abandoned(r.service) {
		if err := r.letGo(ctx, nil); err != nil {
			return err
		}
	}
	r.Balancers.Forget(r.service)
	r.mu.Lock()
	defer r.mu.Unlock()
	// The cache may have moved on, and its handler must then find the Service still tracked.
	if cached := r.View.Service(r.job.name); cached == nil || !newer(cached, r.service) || !r.selection(cached).Ours() {
		r.untrack(r.job.name)
	}
	return nil
}
