package desired

import (
	"cmp"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

// standing is how fit an endpoint is for traffic. A lower one wins when an address appears twice.
type standing int

const (
	ready standing = iota
	// gated endpoints wait for the balancer to take them before they turn ready.
	gated
	// terminating endpoints still serve. So may withheld ones, but those must leave whatever else there is.
	terminating
	withheld
	// unready endpoints are starting or failing, and ending ones will not serve again. Both may be so only on the word of a node that is not ready.
	unready
	ending
)

type endpoint struct {
	name, uid, node, ip string
	port                int32
	standing            standing
}

func (b *backendBuilder) standing(e discoveryv1.Endpoint, pod *v1.Pod) standing {
	isTrue := func(condition *bool, unset bool) bool {
		return condition == nil && unset || condition != nil && *condition
	}
	serving := isTrue(e.Conditions.Serving, true)
	switch {
	case isTrue(e.Conditions.Terminating, false):
		if serving {
			return terminating
		}
		return ending
	case pod != nil && podinfo.Withheld(pod):
		if podinfo.ContainersReady(pod) {
			return withheld
		}
		return ending
	case isTrue(e.Conditions.Ready, true):
		return ready
	case pod != nil && podinfo.HasGate(pod, b.service.Name) && podinfo.ContainersReady(pod) && pod.DeletionTimestamp == nil:
		return gated
	}
	return unready
}

func (b *backendBuilder) podOf(e discoveryv1.Endpoint) *v1.Pod {
	if e.TargetRef == nil || e.TargetRef.Kind != "Pod" {
		return nil
	}
	pod := b.cluster.Pod(b.service.Namespace, e.TargetRef.Name)
	if pod == nil || e.TargetRef.UID != "" && e.TargetRef.UID != pod.UID {
		return nil
	}
	return pod
}

// endpoints merges the slices. While no endpoint is ready, terminating ones count as ready, as they do for kube-proxy.
// Those that do not serve are listed apart.
func (b *backendBuilder) endpoints(port v1.ServicePort) (serving, unfit []endpoint) {
	var found []endpoint
	for _, slice := range b.slices {
		if (slice.AddressType != discoveryv1.AddressTypeIPv4 || !b.ipv4) && (slice.AddressType != discoveryv1.AddressTypeIPv6 || !b.ipv6) && !b.countsForNodes(slice) {
			continue
		}
		for _, e := range slice.Endpoints {
			pod := b.podOf(e)
			item := endpoint{standing: b.standing(e, pod), port: b.targetPort(port, slice, pod)}
			if item.port == 0 {
				continue
			}
			if e.TargetRef != nil {
				item.name, item.uid = e.TargetRef.Name, string(e.TargetRef.UID)
			}
			if e.NodeName != nil {
				item.node = *e.NodeName
			}
			for _, address := range e.Addresses {
				if addr, err := netip.ParseAddr(address); err == nil {
					item.ip = addr.String()
					found = append(found, item)
				}
			}
		}
	}
	slices.SortFunc(found, func(x, y endpoint) int {
		return cmp.Or(cmp.Compare(x.ip, y.ip), cmp.Compare(x.port, y.port), cmp.Compare(x.standing, y.standing))
	})
	found = slices.CompactFunc(found, func(x, y endpoint) bool { return x.ip == y.ip && x.port == y.port })
	if !slices.ContainsFunc(found, func(e endpoint) bool { return e.standing == ready }) {
		for i := range found {
			if found[i].standing == terminating {
				found[i].standing = ready
			}
		}
	}
	for _, e := range found {
		if e.standing < unready {
			serving = append(serving, e)
		} else {
			unfit = append(unfit, e)
		}
	}
	return serving, unfit
}

// countsForNodes lets the slices of a Service that has only IPv6 say which nodes have its pods.
func (b *backendBuilder) countsForNodes(slice *discoveryv1.EndpointSlice) bool {
	return b.Mode == LocalMode && slice.AddressType == discoveryv1.AddressTypeIPv6 && slices.Equal(b.service.Spec.IPFamilies, []v1.IPFamily{v1.IPv6Protocol})
}

// targetPort resolves a port for each slice, as old and new pods may give its name different numbers. It is 0 if there is none.
func (b *backendBuilder) targetPort(port v1.ServicePort, slice *discoveryv1.EndpointSlice, pod *v1.Pod) int32 {
	var listed int32
	for _, p := range slice.Ports {
		if p.Port != nil && (p.Name == nil && port.Name == "" || p.Name != nil && *p.Name == port.Name) {
			listed = *p.Port
		}
	}
	switch stated := port.TargetPort.IntVal; {
	case port.TargetPort.Type == intstr.Int && (listed == 0 || listed == stated || !b.slicesDecidePorts()):
		return stated
	case listed != 0 || pod == nil:
		return listed
	}
	return podinfo.Port(pod, port.TargetPort.StrVal, port.Protocol)
}

// followSlicePorts reports whether pods are reached on the ports that the slices list. Without a
// selector the slices are the user's, and kube-proxy pays no heed to the Service's target ports.
func (b *backendBuilder) followSlicePorts() bool {
	return len(b.service.Spec.Selector) == 0 &&
		(b.Mode != PodMode || !b.held("spec.ports.targetPort", "", "is used in place of the port that the EndpointSlices list"))
}

// dateEndpoints notes when the slices were last written, if the backends depend on them.
func (b *builder) dateEndpoints() {
	if b.Mode == ClusterMode && !b.cluster.HasVirtualNodes() {
		return
	}
	for _, slice := range b.slices {
		for _, entry := range slice.ManagedFields {
			if entry.Time != nil && entry.Time.After(b.EndpointsChanged) {
				b.EndpointsChanged = entry.Time.Time
			}
		}
	}
}
