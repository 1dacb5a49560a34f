package readiness

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

// answersFor reports whether a pod's gate for a Service is ours to write. The gates of both controllers have the
// same prefix, so a companion goes by the Service: a gate that it opened for another's would let a rollout run ahead.
func (c *Controller) answersFor(pod *v1.Pod, name string) bool {
	if !c.Balancers.Companion() {
		return true
	}
	service := c.View.Service(cache.NewObjectName(pod.Namespace, name))
	if service != nil && service.Spec.Type == v1.ServiceTypeLoadBalancer {
		return c.Balancers.Select(service).Serving() != ""
	}
	// Any other Service may be a Gateway's backend, or have been when the pod got its gate. Nobody else would open that.
	if service != nil && c.View.Gateways != nil {
		return true
	}
	// The Service has no balancer now, and nobody else would open a gate that we closed while it had.
	onlyOurs := []string{reasonNotRegistered, reasonNoListener, reasonUnchecked, reasonUnhealthy, reasonHealthUnknown, reasonWithheld}
	return slices.Contains(onlyOurs, podinfo.Condition(pod, podinfo.Gate(name)).Reason)
}
