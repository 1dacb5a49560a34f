package health

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

const (
	// These are calls a second. Together they leave half of an NLB's documented rate to readiness gates.
	promptRate, routineRate = 2, 3
	// mostReads is how many Services of a line are read at once, which matters only while the cloud is slow.
	mostReads = 32
	// callTimeout covers the wait for budget and the retries of one call.
	callTimeout = 30 * time.Second
)

// line is a queue of Services whose reads share a pace.
type line struct {
	queue workqueue.TypedInterface[reconcile.BalancerName]
	pace  *rate.Limiter
}

func newLine(perSecond int) *line {
	return &line{queue: workqueue.NewTyped[reconcile.BalancerName](), pace: rate.NewLimiter(rate.Limit(perSecond), perSecond)}
}

func (l *line) serve(ctx context.Context, read func(context.Context, reconcile.BalancerName, *rate.Limiter)) {
	var reads errgroup.Group
	reads.SetLimit(mostReads)
	drain(ctx, l.queue, func(name reconcile.BalancerName) {
		// The first call's turn comes before the read looks at the Service, so that it sees the latest.
		if l.pace.Wait(ctx) != nil {
			return
		}
		reads.Go(func() error {
			read(ctx, name, l.pace)
			return nil
		})
	})
	_ = reads.Wait() // No read returns an error.
}

// read asks the cloud for a Service's health, and has the Service judged.
func (w *Watcher) read(ctx context.Context, name reconcile.BalancerName, pace *rate.Limiter) {
	w.mu.Lock()
	s := w.services[name]
	if s == nil || !s.reading {
		w.mu.Unlock()
		return
	}
	facts := w.factsOf(s)
	mustObserve := s.mustObserve()
	change := s.begin(time.Now())
	w.mu.Unlock()

	ctx = openapi.WithPriority(ctx, openapi.PriorityAudit)
	var health serving.Health
	var err error
	if mustObserve {
		facts.Observed, err = w.Balancers.Engine(facts.Desired.Kind).Observe(ctx, &facts.Desired.Balancer)
	}
	if err == nil {
		health, err = w.readChecks(ctx, facts, pace)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot read whether the Service serves", "service", name.String())
	}
	var verdict serving.Verdict
	if facts.Observed != nil {
		verdict = serving.Judge(facts, health)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if mustObserve && s.desired.Paused {
		s.observed = facts.Observed
	}
	s.take(verdict, err)
	// A listener that names only unhealthy members is also silent about one that reads do not show yet.
	bySilence := slices.ContainsFunc(slices.Collect(maps.Values(health)), func(h model.ListenerHealth) bool { return h.OmitsHealthy })
	if s.pause == 0 && bySilence && s.readAt.Before(change.Add(quiet)) {
		s.repeat(change)
	}
	w.toJudge.Add(name)
}

// mustObserve reports whether a read must fetch the balancer too. No sync does that for a paused Service.
func (s *watched) mustObserve() bool { return s.desired.Paused && (s.audited || s.observed == nil) }

// readChecks makes one call for a CLB, and one for each listener of an NLB.
func (w *Watcher) readChecks(ctx context.Context, facts serving.Facts, pace *rate.Limiter) (serving.Health, error) {
	if facts.Observed == nil {
		return nil, nil
	}
	listeners := serving.Judge(facts, nil).Checked()
	perCall := 1
	if facts.Desired.Kind == alibaba.CLB {
		perCall = max(1, len(listeners))
	}
	health := serving.Health{}
	for i, some := range slices.Collect(slices.Chunk(listeners, perCall)) {
		if i > 0 {
			if err := pace.Wait(ctx); err != nil {
				return nil, err
			}
		}
		callCtx, cancel := context.WithTimeout(ctx, callTimeout)
		found, err := w.Balancers.Engine(facts.Desired.Kind).Driver().Health(callCtx, facts.Observed.Instance.ID, some)
		cancel()
		if err != nil {
			return nil, err
		}
		maps.Copy(health, found)
	}
	return health, nil
}

// take ends a read. It keeps the verdicts and not the reply, which grows with the members.
func (s *watched) take(verdict serving.Verdict, err error) {
	s.reading = false
	s.checked = map[model.Port]serving.Port{}
	serves := err == nil
	for _, port := range verdict {
		if len(port.Checked) == 0 {
			continue
		}
		port.Checked = nil
		if err != nil && port.Reason != serving.Serving {
			port.Reason, port.Cause = serving.HealthUnknown, causeOf(err)
		}
		s.checked[port.Port] = port
		serves = serves && port.Status() == metav1.ConditionTrue
	}
	switch {
	case serves:
		s.pause = 0
	case openapi.IsPermission(err):
		s.pause = deniedPause
	default:
		s.pause = min(max(2*s.pause, firstPause), longestPause)
	}
}

// causeOf leaves out the error's code and request id. Those change from read to read, and the log has them.
func causeOf(err error) string {
	if refusal, ok := errors.AsType[*openapi.Error](err); ok && openapi.IsPermission(err) {
		return "its health cannot be read, as the controller lacks the RAM permission " + refusal.Permission()
	}
	return "its health cannot be read; the controller's log has the error"
}
