package world

import (
	"fmt"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// PodIPAnnotation gives a pod a chosen VPC address.
const PodIPAnnotation = "test.alicloud-ccm.io/pod-ip"

// podAddresses is the network plugin: like Terway, it puts each pod's address on an ENI of its node.
type podAddresses struct {
	cloud   *sim.Cloud
	overlay bool

	mu sync.Mutex
	// instances holds instance ids by node name.
	instances map[string]string
	assigned  int
	lastOf    map[netip.Prefix]netip.Addr
}

func newPodAddresses(cloud *sim.Cloud, overlay bool) *podAddresses {
	return &podAddresses{cloud: cloud, overlay: overlay, instances: map[string]string{}, lastOf: map[netip.Prefix]netip.Addr{}}
}

func (a *podAddresses) setInstance(node, id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.instances[node] = id
}

// releaseInstance holds the lock so that no pod gets an address on the instance as it goes.
func (a *podAddresses) releaseInstance(node Node) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cloud.ReleaseInstance(node.Instance.ID)
}

func (a *podAddresses) Assign(pod *corev1.Pod, node *corev1.Node) ([]netip.Addr, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	instance, onECS := a.cloud.Instance(a.instances[node.Name])
	if a.overlay && onECS {
		return a.fromPodCIDR(node)
	}
	a.assigned++
	block := byte(1) // in the vSwitch of zone H, clear of the 10.0.x.x that tests choose by hand
	if instance.Zone == sim.ZoneI {
		block += 16
	}
	high, middle, low := byte(a.assigned>>16), byte(a.assigned>>8), byte(a.assigned)
	ips := []netip.Addr{netip.AddrFrom4([4]byte{10, block + high, middle, low})}
	if chosen, err := netip.ParseAddr(pod.Annotations[PodIPAnnotation]); err == nil {
		ips[0] = chosen
	}
	if ipv6, err := netip.ParseAddr(instance.IPv6); err == nil {
		raw := ipv6.As16()
		copy(raw[12:], []byte{0xd0, high, middle, low})
		ips = append(ips, netip.AddrFrom16(raw))
	}
	for _, ip := range ips {
		a.cloud.AddPodAddress(instance.ID, ip.String())
	}
	return ips, nil
}

func (a *podAddresses) fromPodCIDR(node *corev1.Node) ([]netip.Addr, error) {
	cidr, err := netip.ParsePrefix(node.Spec.PodCIDR)
	if err != nil {
		return nil, fmt.Errorf("pod CIDR of node %s: %w", node.Name, err)
	}
	next := cidr.Addr().Next()
	if last, used := a.lastOf[cidr]; used {
		next = last.Next()
	}
	if !cidr.Contains(next) {
		return nil, fmt.Errorf("pod CIDR %s is used up", cidr)
	}
	a.lastOf[cidr] = next
	return []netip.Addr{next}, nil
}

func (a *podAddresses) Release(ips []netip.Addr) {
	for _, ip := range ips {
		a.cloud.RemovePodAddress(ip.String())
	}
}
