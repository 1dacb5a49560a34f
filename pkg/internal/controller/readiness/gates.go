package readiness

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
)

// The reasons of a gate's condition. The first two are the official controller's, in its spelling.
const (
	reasonRegistered    = "ServerRegistered"
	reasonInvalid       = "ServerInvalidServer"
	reasonNotRegistered = "ServerNotRegistered"
	reasonNoListener    = "ListenerNotRunning"
	reasonUnchecked     = "ServerHealthPending"
	reasonUnhealthy     = "ServerUnhealthy"
	reasonHealthUnknown = "ServerHealthUnknown"
	reasonWithheld      = "ServerWithheld"
	reasonNoBalancer    = "NoLoadBalancer"

	messageNoChecks = "Registered; no health check applies"
)

// verdict is the status, reason and message of a condition.
type verdict struct {
	open            bool
	reason, message string
	// fleeting marks a wait that is about to end or to get a better reason, and so is not worth a write.
	fleeting bool
}

func registered(message string) verdict {
	return verdict{open: true, reason: reasonRegistered, message: message}
}

func noBalancer(message string) verdict {
	return verdict{open: true, reason: reasonNoBalancer, message: message}
}

// route is how a balancer's traffic gets to a pod.
type route int

const (
	// unrouted pods get none.
	unrouted route = iota
	direct
	// viaOwnNode pods get what is sent to their node, and viaAnyNode pods a share of what is sent to any.
	viaOwnNode
	viaAnyNode
)

// podSync is one look at one pod.
type podSync struct {
	*Controller
	// pod is updated by our own writes.
	pod *v1.Pod
	// asked lists the balancers whose health checks the pod waits for.
	asked []reconcile.BalancerName
	// again, if positive, is how soon to look at the pod again even if nothing changes.
	again time.Duration
	// stalling says that the pod waits for OpenKruise alone.
	stalling bool
}

func (c *Controller) syncPod(ctx context.Context, name cache.ObjectName) {
	s := &podSync{Controller: c, pod: c.View.Pod(name.Namespace, name.Name)}
	c.mu.Lock()
	before := c.wiped[name]
	stillWiped := before != nil && s.pod != nil && !ended(s.pod) && lostOpenGate(before, s.pod)
	if !stillWiped && s.pod == c.View.Pod(name.Namespace, name.Name) {
		delete(c.wiped, name)
	}
	c.mu.Unlock()

	var err error
	switch {
	case s.pod == nil:
	case ended(s.pod):
		err = s.releaseEnded(ctx)
	case podinfo.Withheld(s.pod):
		err = s.leave(ctx)
	default:
		err = s.enter(ctx, before)
	}
	c.health.keep(name, s.asked)
	if !s.stalling && err == nil {
		c.stalls.forget(name)
	}
	// A pod that has changed or gone meanwhile is queued by that change.
	if err != nil && ctx.Err() == nil && !superseded(err) {
		klog.FromContext(ctx).Error(err, "Cannot update a pod's readiness", "pod", name.String())
		c.pods.AddRateLimited(name)
		return
	}
	c.pods.Forget(name)
	if s.again > 0 {
		c.pods.AddAfter(name, s.again)
	}
}

func superseded(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// lostOpenGate reports whether the condition of an open gate has vanished, as it does when a virtual kubelet rewrites the status.
func lostOpenGate(old, current *v1.Pod) bool {
	return old.UID == current.UID && slices.ContainsFunc(podinfo.GatedBy(current), func(service string) bool {
		return podinfo.IsTrue(old, podinfo.Gate(service)) && podinfo.Status(current, podinfo.Gate(service)) == ""
	})
}

// enter opens the gates that the pod has earned. It never closes one: the balancer itself keeps traffic from a pod that falls ill.
func (s *podSync) enter(ctx context.Context, beforeWipe *v1.Pod) error {
	hookErr := s.hook(ctx)
	if superseded(hookErr) {
		return hookErr
	}
	errs := []error{hookErr}
	verdicts := map[v1.PodConditionType]verdict{}
	for _, service := range podinfo.GatedBy(s.pod) {
		gate := podinfo.Gate(service)
		status := podinfo.Status(s.pod, gate)
		wasOpen := beforeWipe != nil && beforeWipe.UID == s.pod.UID && podinfo.IsTrue(beforeWipe, gate)
		switch {
		case status == v1.ConditionTrue || !s.answersFor(s.pod, service):
		case status == "" && wasOpen:
			old := podinfo.Condition(beforeWipe, gate)
			verdicts[gate] = verdict{open: true, reason: old.Reason, message: old.Message}
		case podinfo.ContainersReady(s.pod):
			found, err := s.judge(ctx, service)
			errs = append(errs, err)
			if err == nil {
				verdicts[gate] = found
			}
		}
	}
	return errors.Join(append(errs, s.setConditions(ctx, verdicts))...)
}

// judge decides a gate that is not open.
func (s *podSync) judge(ctx context.Context, name string) (verdict, error) {
	service := s.View.Service(cache.NewObjectName(s.pod.Namespace, name))
	if service == nil {
		// A Service that was created a moment before its pod may not have reached the cache.
		_, err := s.Client.CoreV1().Services(s.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return noBalancer("The Service does not exist"), nil
		}
		s.again = time.Second
		return verdict{fleeting: true}, err
	}
	found := noBalancer("No CLB or NLB of this controller serves the Service")
	// Both balancers of a move are asked, so that their health checks are watched side by side.
	for i, b := range s.balancersOf(service) {
		next := s.judgeOn(b)
		if b.desired.Side == applied.New && !next.open {
			next.message = "On the new " + string(b.desired.Kind) + ": " + next.message
		}
		if standin.Is(b.owner) && !next.open {
			next.message = "On the Gateway " + standin.GatewayOf(b.owner).String() + ": " + next.message
			s.again = routeRecheck
		}
		if i == 0 || !next.open && (found.open || found.fleeting) {
			found = next
		}
	}
	return found, nil
}

// judgeOn is judge for one balancer.
func (s *podSync) judgeOn(b *balancer) verdict {
	if b.mode != endpoints.PodMode && s.belongsTo(b.service) && b.mayFeedPods() {
		return b.unserved(reasonNotRegistered,
			"The load balancer may have pods as backends, and takes no new one until %s is applied", annotation.BackendType)
	}
	switch s.routeOf(b) {
	case unrouted:
		return noBalancer("The Service's load balancer sends nothing to this pod")
	case direct:
		return s.serving(b, string(s.pod.UID))
	default:
		// A node passes its check only once the pod is ready, so that cannot be waited for.
		return registered("The load balancer's backends are nodes, which pass traffic on once the pod is ready")
	}
}

// serving says whether a balancer sends traffic to a backend, named by a pod's UID or a node's name.
func (s *podSync) serving(b *balancer, backend string) verdict {
	found, checks := b.registration(backend)
	switch {
	case !found.open:
		return found
	case b.desired.GateOnRegistration:
		return registered("Registered")
	case len(checks) == 0:
		return registered(messageNoChecks)
	}
	name := reconcile.BalancerName{ObjectName: cache.MetaObjectToName(b.owner), Kind: b.desired.Kind}
	if !slices.Contains(s.asked, name) {
		s.asked = append(s.asked, name)
	}
	return s.health.ask(name, s.pod, checks)
}

func (s *podSync) routeOf(b *balancer) route {
	d := b.desired
	if len(d.Sets) == 0 || b.mode == "" || !s.belongsTo(b.service) {
		return unrouted
	}
	if b.mode == endpoints.PodMode {
		return direct
	}
	node := s.View.Node(s.pod.Spec.NodeName)
	if node == nil {
		return viaAnyNode
	}
	facts := nodeinfo.FactsOf(node)
	canServe := facts.Virtual || !facts.NotReady && facts.InstanceID != ""
	admitted := d.NodeFilter().Admits(node, facts) && !facts.Leaving && canServe
	switch {
	case facts.Virtual && admitted:
		return direct
	case b.mode == endpoints.ClusterMode:
		return viaAnyNode
	case admitted:
		return viaOwnNode
	}
	return unrouted
}

// belongsTo reports whether the pod is, or will be, an endpoint with a port of a Service.
func (s *podSync) belongsTo(service *v1.Service) bool {
	resolves := slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool {
		return port.TargetPort.Type == intstr.Int || podinfo.Port(s.pod, port.TargetPort.StrVal, port.Protocol) != 0
	})
	selected := podinfo.Selects(service, s.pod)
	if len(service.Spec.Selector) > 0 && (resolves || !selected) {
		return selected
	}
	for _, slice := range s.View.SlicesOf(service) {
		if slices.ContainsFunc(slice.Endpoints, s.isEndpoint) {
			return resolves || len(slice.Ports) > 0
		}
	}
	return selected
}

func (s *podSync) isEndpoint(e discoveryv1.Endpoint) bool {
	return e.TargetRef != nil && e.TargetRef.UID == s.pod.UID
}
