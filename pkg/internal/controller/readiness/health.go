package readiness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
)

// The time between two health reads for a Service while a pod waits.
const (
	shortestPause = time.Second
	longestPause  = 15 * time.Second
)

// extraPatience is how much longer than usual a pod waits for a check that may never pass. It outlasts lagging reads.
const extraPatience = observe.ReadLag + 20*time.Second

// check is a member that a listener must find healthy.
type check struct {
	listener model.Listener
	target   model.Target
	// takes is how long the listener needs to pass a new member.
	takes time.Duration
	// mayNeverPass is set if the check passes only where the pod listens on more than the Service lists.
	mayNeverPass bool
}

type checkKey struct {
	port   model.Port
	target model.Target
}

// probe is a check that a pod waits for. It starts after the member was registered.
type probe struct {
	check
	since time.Time
	// listed says that the listener has shown that it knows the member.
	listed bool
	// silent says that the listener names only members that are not healthy, and has never named this one.
	silent bool
	// shown says that a read of the group has had the member, so reads are no longer behind its registration.
	shown   bool
	verdict verdict
}

// waiter is the probes of one pod for one Service.
type waiter struct {
	uid    types.UID
	probes map[checkKey]*probe
}

func (w waiter) passed() bool {
	for _, p := range w.probes {
		if !p.verdict.open {
			return false
		}
	}
	return true
}

type healthByPort = map[model.Port]model.ListenerHealth

// healthReader reads from the balancer of a Service.
type healthReader interface {
	readHealth(ctx context.Context, service reconcile.BalancerName, listeners []model.Listener) (healthByPort, error)
	readMembers(ctx context.Context, service reconcile.BalancerName, groupID string) ([]model.Member, error)
}

// healthWatch reads the health of a Service's members for all its pods at once, and only while one waits.
type healthWatch struct {
	read healthReader
	// changed is told of a pod that has a new verdict.
	changed func(pod cache.ObjectName)
	queue   workqueue.TypedDelayingInterface[reconcile.BalancerName]

	mu       sync.Mutex
	services map[reconcile.BalancerName]*watched
	// asked lists the balancers in which a pod has a waiter.
	asked map[cache.ObjectName][]reconcile.BalancerName
}

type watched struct {
	waiters map[cache.ObjectName]waiter
	readAt  time.Time
}

func newHealthWatch(read healthReader, changed func(cache.ObjectName)) *healthWatch {
	return &healthWatch{
		read: read, changed: changed, queue: workqueue.NewTypedDelayingQueue[reconcile.BalancerName](),
		services: map[reconcile.BalancerName]*watched{}, asked: map[cache.ObjectName][]reconcile.BalancerName{},
	}
}

// ask returns the worst that is known of a pod's checks. They are watched until a call of keep leaves the Service out.
func (h *healthWatch) ask(service reconcile.BalancerName, pod *v1.Pod, checks []check) verdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	name := cache.MetaObjectToName(pod)
	if h.services[service] == nil {
		h.services[service] = &watched{waiters: map[cache.ObjectName]waiter{}}
	}
	last := h.services[service].waiters[name]
	current := waiter{uid: pod.UID, probes: map[checkKey]*probe{}}
	var worst verdict
	for i, c := range checks {
		key := checkKey{c.listener.Port, c.target}
		p := last.probes[key]
		if p == nil || last.uid != pod.UID {
			unread := verdict{reason: reasonUnchecked, message: "Registered; the health check has not been read yet", fleeting: true}
			p = &probe{since: time.Now(), verdict: unread}
			h.queue.Add(service)
		}
		p.check = c
		current.probes[key] = p
		firstClosed := worst.open && !p.verdict.open
		firstUnhealthy := worst.reason != reasonUnhealthy && p.verdict.reason == reasonUnhealthy
		if i == 0 || firstClosed || firstUnhealthy {
			worst = p.verdict
		}
	}
	h.services[service].waiters[name] = current
	if !slices.Contains(h.asked[name], service) {
		h.asked[name] = append(h.asked[name], service)
	}
	return worst
}

// keep ends a pod's waits for all but some Services.
func (h *healthWatch) keep(pod cache.ObjectName, services []reconcile.BalancerName) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, service := range lists.Missing(h.asked[pod], services) {
		waiters := h.services[service].waiters
		delete(waiters, pod)
		if len(waiters) == 0 {
			delete(h.services, service)
		}
	}
	h.asked[pod] = services
	if len(services) == 0 {
		delete(h.asked, pod)
	}
}

// due returns the waiters and listeners to read now. If the last read was too recent, it schedules a later one instead.
func (h *healthWatch) due(service reconcile.BalancerName, now time.Time) (map[cache.ObjectName]waiter, []model.Listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.services[service]
	if w == nil {
		return nil, nil
	}
	if early := w.readAt.Add(shortestPause).Sub(now); early > 0 {
		h.queue.AddAfter(service, early)
		return nil, nil
	}
	waiters := map[cache.ObjectName]waiter{}
	listeners := map[model.Port]model.Listener{}
	for name, waiter := range w.waiters {
		if !waiter.passed() {
			waiters[name] = waiter
			w.readAt = now
			for key, p := range waiter.probes {
				listeners[key.port] = p.listener
			}
		}
	}
	return waiters, slices.Collect(maps.Values(listeners))
}

func (h *healthWatch) poll(ctx context.Context, service reconcile.BalancerName) {
	started := time.Now()
	waiters, listeners := h.due(service, started)
	if len(waiters) == 0 {
		return
	}
	h.confirmSilent(ctx, service, waiters)
	health, err := h.read.readHealth(ctx, service, listeners)
	if ctx.Err() != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// The longer the newest pod has waited, the less likely it is to pass in the next moment.
	pause := longestPause
	for name, waiter := range waiters {
		for _, p := range waiter.probes {
			if found := p.judge(health, err); found != p.verdict {
				p.verdict = found
				h.changed(name)
			}
			if !p.verdict.open {
				pause = min(pause, time.Since(p.since)/5)
			}
		}
	}
	h.queue.AddAfter(service, max(pause, shortestPause))
}

// confirmSilent reads the groups of the members that would pass by silence alone. A listener is
// silent about a healthy member, but also about one whose registration reads do not show yet.
func (h *healthWatch) confirmSilent(ctx context.Context, service reconcile.BalancerName, waiters map[cache.ObjectName]waiter) {
	silent := map[string][]*probe{}
	h.mu.Lock()
	for _, waiter := range waiters {
		for _, p := range waiter.probes {
			if p.silent && !p.shown && time.Since(p.since) >= p.takes {
				silent[p.listener.GroupID] = append(silent[p.listener.GroupID], p)
			}
		}
	}
	h.mu.Unlock()
	for groupID, probes := range silent {
		members, _ := h.read.readMembers(ctx, service, groupID) // After a failure nothing is shown, and the next poll asks again.
		h.mu.Lock()
		for _, p := range probes {
			p.shown = slices.ContainsFunc(members, func(m model.Member) bool { return m.Target == p.target })
		}
		h.mu.Unlock()
	}
}

func (p *probe) judge(listeners healthByPort, err error) verdict {
	port := p.listener.Port
	health := listeners[port]
	member, listed := health.Of(p.target)
	p.listed = p.listed || listed
	p.silent = !p.listed && health.OmitsHealthy
	// Silence also covers a member that the checks have not picked up yet, so it counts only once they must have.
	passedSilently := !listed && health.OmitsHealthy && (p.listed || p.shown)
	switch {
	case openapi.IsPermission(err):
		return registered("Registered; its health is not known, as the controller lacks the RAM permission " + permissionOf(err))
	case err != nil:
		return verdict{reason: reasonHealthUnknown, message: "Registered, but the health check cannot be read: " + codeOf(err)}
	case health.ChecksOff:
		return registered(messageNoChecks)
	case member.State == model.Healthy, passedSilently:
		return registered("Registered, and healthy on every port")
	case p.mayNeverPass && time.Since(p.since) > p.takes+extraPatience:
		return registered(fmt.Sprintf(
			"Registered; the health check of %s is no longer waited for, as it needs TCP and the Service lists only UDP", port))
	case member.State == model.Unhealthy:
		return verdict{reason: reasonUnhealthy, message: fmt.Sprintf("The health check of %s fails: %s", port, member.Reason)}
	case !listed && health.CutShort:
		return verdict{reason: reasonHealthUnknown, message: fmt.Sprintf(
			"Registered, but so many backends of %s are not healthy that the cloud does not list them all; mend or remove those", port)}
	case listed:
		return verdict{reason: reasonUnchecked, message: fmt.Sprintf("The health check of %s has not passed yet: %s", port, member.Reason)}
	}
	return verdict{reason: reasonUnchecked, message: fmt.Sprintf("The health check of %s has not passed yet", port)}
}

// readyBalancer is nil unless the Service has an instance.
func (c *Controller) readyBalancer(name reconcile.BalancerName) *balancer {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.balancers[name]
	if b == nil || b.Observed == nil || b.Observed.Instance == nil {
		return nil
	}
	return b
}

func (c *Controller) readMembers(ctx context.Context, name reconcile.BalancerName, groupID string) ([]model.Member, error) {
	b := c.readyBalancer(name)
	if b == nil {
		return nil, nil
	}
	ctx = openapi.WithPriority(ctx, openapi.PriorityUrgent)
	return c.Balancers.Engine(b.desired.Kind).Driver().Members(ctx, model.Group{ID: groupID})
}

func (c *Controller) readHealth(ctx context.Context, name reconcile.BalancerName, listeners []model.Listener) (healthByPort, error) {
	b := c.readyBalancer(name)
	if b == nil {
		return nil, nil
	}
	kind := b.desired.Kind
	ctx = openapi.WithPriority(ctx, openapi.PriorityUrgent)
	health, err := c.Balancers.Engine(kind).Driver().Health(ctx, b.Observed.Instance.ID, listeners)
	if openapi.IsPermission(err) {
		c.Recorders[kind].Event(standin.Subject(b.owner), v1.EventTypeWarning, string(problem.PermissionDenied),
			"Readiness gates open on registration, without waiting for health, until the controller's RAM policy has "+permissionOf(err))
	} else if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot read the health of backends", "service", name.String())
	}
	return health, err
}

func permissionOf(err error) string {
	refusal, _ := errors.AsType[*openapi.Error](err) // Only such an error tells of a permission.
	return refusal.Permission()
}
