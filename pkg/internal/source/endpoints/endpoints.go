package endpoints

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// unready endpoints are starting or failing, and ending ones will not serve again.
	// Both may be so only on the word of a node that is not ready.
	unready
	ending
)

type endpoint struct {
	name, uid, node, ip string
	port                int32
	standing            standing
	// lastResort is set on a terminating endpoint that counts as ready, as there is no other.
	lastResort bool
}

func (c *Chooser) standing(e discoveryv1.Endpoint, pod *v1.Pod) standing {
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
	case pod != nil && podinfo.HasGate(pod, c.Service.Name) && podinfo.ContainersReady(pod) && pod.DeletionTimestamp == nil:
		return gated
	}
	return unready
}

func (c *Chooser) podOf(e discoveryv1.Endpoint) *v1.Pod {
	if e.TargetRef == nil || e.TargetRef.Kind != "Pod" {
		return nil
	}
	pod := c.Cluster.Pod(c.Service.Namespace, e.TargetRef.Name)
	if pod == nil || e.TargetRef.UID != "" && e.TargetRef.UID != pod.UID {
		return nil
	}
	return pod
}

// endpoints merges the slices. While no endpoint is ready, terminating ones count as ready, as they do for kube-proxy.
// Those that do not serve are listed apart.
func (c *Chooser) endpoints(port v1.ServicePort) (serving, unfit []endpoint) {
	var found []endpoint
	for _, slice := range c.Slices {
		used := slice.AddressType == discoveryv1.AddressTypeIPv4 && c.IPv4 || slice.AddressType == discoveryv1.AddressTypeIPv6 && c.IPv6
		if !used && !c.countsForNodes(slice) {
			continue
		}
		for _, e := range slice.Endpoints {
			pod := c.podOf(e)
			item := endpoint{standing: c.standing(e, pod), port: c.targetPort(port, slice, pod)}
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
				addr, err := netip.ParseAddr(address)
				if err != nil {
					continue
				}
				item.ip = address // An IPv4 address has only one form, and its text need not be kept twice.
				if !addr.Is4() {
					item.ip = addr.String()
				}
				found = append(found, item)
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
				found[i].lastResort = true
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
func (c *Chooser) countsForNodes(slice *discoveryv1.EndpointSlice) bool {
	onlyIPv6 := slices.Equal(c.Service.Spec.IPFamilies, []v1.IPFamily{v1.IPv6Protocol})
	return c.Mode == LocalMode && onlyIPv6 && slice.AddressType == discoveryv1.AddressTypeIPv6
}

// targetPort resolves a port for each slice, as old and new pods may give its name different numbers. It is 0 if there is none.
func (c *Chooser) targetPort(port v1.ServicePort, slice *discoveryv1.EndpointSlice, pod *v1.Pod) int32 {
	var listed int32
	for _, p := range slice.Ports {
		if p.Port != nil && (p.Name == nil && port.Name == "" || p.Name != nil && *p.Name == port.Name) {
			listed = *p.Port
		}
	}
	switch stated := port.TargetPort.IntVal; {
	case port.TargetPort.Type == intstr.Int && (listed == 0 || listed == stated || !c.SlicesDecidePorts()):
		return stated
	case listed != 0 || pod == nil:
		return listed
	}
	return podinfo.Port(pod, port.TargetPort.StrVal, port.Protocol)
}

// changedAt is when the slices or nodes that decide the backends last changed.
func (c *Chooser) changedAt() (last time.Time) {
	note := func(at *metav1.Time) {
		if at != nil && at.After(last) {
			last = at.Time
		}
	}
	if c.Mode == ClusterMode {
		for _, node := range c.Cluster.Nodes() {
			note(&node.CreationTimestamp)
			for _, condition := range node.Status.Conditions {
				if condition.Type == v1.NodeReady {
					note(&condition.LastTransitionTime)
				}
			}
		}
	}
	if c.Mode != ClusterMode || c.Cluster.HasVirtualNodes() {
		for _, slice := range c.Slices {
			for _, entry := range slice.ManagedFields {
				note(entry.Time)
			}
		}
	}
	return last
}
