// Package health keeps the condition LoadBalancerServing and its gauge up to date. It judges a Service from what
// its syncs have seen, and reads the balancer's health checks only where they decide. No sync waits for it.
package health

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

const (
	// gather is how long changes are collected before a Service is judged.
	gather = time.Second
	// judges is how many Services are judged, and so written, at once.
	judges = 2
)

// Options configure a Watcher.
type Options struct {
	View      *kubeview.View
	Balancers *reconcile.Reconciler
	Metrics   *metrics.Metrics
	// Publish gives a Service the condition, unless it has it or is no longer served by that kind of balancer.
	Publish func(context.Context, *v1.Service, alibaba.Kind, metav1.Condition) error
}

// Watcher follows the Services that it is told of.
type Watcher struct {
	Options
	healthy *prometheus.GaugeVec
	toJudge workqueue.TypedDelayingInterface[reconcile.BalancerName]
	// Services that await a verdict have a line of their own, so that they do not wait behind an audit.
	prompt, routine *line

	mu       sync.Mutex
	services map[reconcile.BalancerName]*watched
}

// watched is what is known of one balancer.
type watched struct {
	// service and desired are from the sync with the highest serial that counts.
	service *v1.Service
	desired *services.State
	serial  int64
	// observed is nil until the cloud has been read.
	observed *model.Observed
	// checked has the last read's verdicts, for the ports that health checks decide.
	checked map[model.Port]serving.Port
	schedule
	// differsSince is when the verdict began to differ from the Service's condition.
	differsSince time.Time
	// measured lists the ports that have a series in the gauge.
	measured []model.Port
}

// New returns a watcher that knows no Service, with its handler added to the view's informer.
func New(options Options) (*Watcher, error) {
	w := &Watcher{
		Options: options,
		healthy: options.Metrics.NewGaugeVec("ccm_service_healthy_backends",
			"Backends of a Service's port that can take traffic. Absent while that is unknown, and for a redirect.",
			"namespace", "service", "port", "protocol"),
		toJudge:  workqueue.NewTypedDelayingQueue[reconcile.BalancerName](),
		prompt:   newLine(promptRate),
		routine:  newLine(routineRate),
		services: map[reconcile.BalancerName]*watched{},
	}
	_, err := w.View.Slices.AddEventHandler(kubeview.Handler(false, w.sliceChanged))
	return w, err
}

// Run works until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for range judges {
		running.Go(func() { drain(ctx, w.toJudge, func(name reconcile.BalancerName) { w.judge(ctx, name) }) })
	}
	running.Go(func() { w.prompt.serve(ctx, w.read) })
	running.Go(func() { w.routine.serve(ctx, w.read) })
	running.Wait()
}

// drain hands each name of a queue to work, and shuts the queue down when ctx ends.
func drain(ctx context.Context, queue workqueue.TypedInterface[reconcile.BalancerName], work func(reconcile.BalancerName)) {
	context.AfterFunc(ctx, queue.ShutDown)
	for {
		name, ended := queue.Get()
		if ended {
			return
		}
		if ctx.Err() == nil {
			work(name)
		}
		queue.Done(name)
	}
}

// Synced takes over what a sync has seen. The report is shared, and is not changed.
func (w *Watcher) Synced(b *reconcile.Balancer, full bool) {
	name, service := b.Name(), b.Service
	// Any other sync may ask for what a full one has yet to make, or to read.
	concluded := full && b.Phase != services.Following && !reconcile.Interrupted(b.Err)
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.services[name]
	if s == nil || s.service.UID != service.UID {
		if !concluded {
			return
		}
		w.forget(name)
		s = &watched{service: service, desired: b.Desired}
		w.services[name] = s
	}
	reconfigured := b.Desired.Revision != s.desired.Revision
	if reconfigured && !concluded {
		return
	}
	if reconfigured || b.Serial > s.serial {
		s.service, s.desired, s.serial = service, b.Desired, b.Serial
	}
	// The engine does not follow a paused balancer.
	if observed := w.Balancers.Engine(b.Kind).States(&b.Desired.Balancer).Observed; observed != nil && !b.Desired.Paused {
		s.observed = observed
	} else if b.Result != nil {
		s.observed = b.Result.Observed
	}
	if b.Result != nil && b.Result.Did(op.Verb.Writes) {
		s.changed(time.Now())
	}
	s.audited = s.audited || concluded
	w.toJudge.AddAfter(name, gather)
}

// sliceChanged sees what brings no sync: with nodes for backends, pods come and go while the members stay.
func (w *Watcher) sliceChanged(old, current *discoveryv1.EndpointSlice) {
	if old != nil && current != nil && old.ResourceVersion == current.ResourceVersion {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, slice := range []*discoveryv1.EndpointSlice{old, current} {
		if slice == nil {
			continue
		}
		for _, name := range reconcile.BalancerNames(kubeview.ServiceOf(slice)) {
			if s := w.services[name]; s != nil {
				s.changed(time.Now())
				w.toJudge.AddAfter(name, gather)
			}
		}
	}
}

// Forget ends the watch of a Service, and deletes its series.
func (w *Watcher) Forget(service cache.ObjectName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range reconcile.BalancerNames(service) {
		w.forget(name)
	}
}

// ForgetBalancer ends the watch of a retired balancer. The series are the other's from now on.
func (w *Watcher) ForgetBalancer(name reconcile.BalancerName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.services, name)
}

func (w *Watcher) forget(name reconcile.BalancerName) {
	if s := w.services[name]; s != nil {
		w.measure(name, s, nil)
		delete(w.services, name)
	}
}

// factsOf allows for an edit that is still being applied. The slices follow that at once, so names and
// the selector are the newest. A port that it adds or removes is left out.
func (w *Watcher) factsOf(s *watched) serving.Facts {
	service := *cmp.Or(w.View.Service(cache.MetaObjectToName(s.service)), s.service)
	service.Spec.Ports = lists.Only(service.Spec.Ports, func(port v1.ServicePort) bool {
		same := func(p v1.ServicePort) bool { return p.Port == port.Port && p.Protocol == port.Protocol }
		return slices.ContainsFunc(s.service.Spec.Ports, same)
	})
	return serving.Facts{Service: &service, Slices: w.View.SlicesOf(s.service), Desired: s.desired, Observed: s.observed,
		Traits: w.Balancers.Engine(s.desired.Kind).Traits()}
}
