package serving

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// byEndpoints is the verdict on a port by its EndpointSlices alone: whether kube-proxy has anywhere to send its traffic.
func (f Facts) byEndpoints(port v1.ServicePort, verdict Port) Port {
	if f.Desired.Mode == endpoints.RoutedMode {
		return f.byRoute(verdict)
	}
	isPort := func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == port.Name }
	var exist, listed bool
	for _, slice := range f.Slices {
		if len(slice.Endpoints) == 0 {
			continue
		}
		exist = true
		if !slices.ContainsFunc(slice.Ports, isPort) {
			continue
		}
		listed = true
		if slices.ContainsFunc(slice.Endpoints, takesTraffic) {
			return verdict.because(Serving, "")
		}
	}
	selector := f.Service.Spec.Selector
	switch {
	case listed:
		return verdict.because(NoReadyEndpoints, "no endpoint is ready")
	case len(selector) == 0:
		return verdict.because(NoEndpoints, "no endpoints, as the Service has no selector and no EndpointSlice lists the port")
	case !exist:
		return verdict.because(NoEndpoints, "no endpoints, as the selector %s matches no running pod", labels.Set(selector))
	case port.TargetPort.Type == intstr.String:
		return verdict.because(TargetPortUndeclared, "no selected pod declares the target port %q", port.TargetPort.StrVal)
	}
	return verdict.because(NoEndpoints, "no endpoints, as no EndpointSlice lists the port")
}

// takesTraffic counts a terminating endpoint that still serves, as kube-proxy falls back on those.
func takesTraffic(e discoveryv1.Endpoint) bool {
	if ptr.Deref(e.Conditions.Terminating, false) && ptr.Deref(cmp.Or(e.Conditions.Serving, e.Conditions.Ready), true) {
		return true
	}
	return ptr.Deref(e.Conditions.Ready, true)
}
