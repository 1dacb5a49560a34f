package backends

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// A pod is registered with the network interface that has its address. This file finds that out.

// Pod is an address for as long as one pod has it. The next pod may get it on another interface.
type Pod struct{ Name, UID, IP string }

func podOf(backend model.Backend) Pod { return Pod{backend.Name, backend.UID, backend.IP} }

// location is the result of a pod's last lookup.
type location struct {
	pod Pod
	// id is empty if no interface has the address.
	id string
	// mayHaveMoved is set once the cloud has refused the pod with that interface.
	mayHaveMoved bool
}

// interfaces is sorted by pod. A map would take up to three times the memory.
type interfaces []location

func comparePods(a, b Pod) int {
	if order := strings.Compare(a.IP, b.IP); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.UID, b.UID), strings.Compare(a.Name, b.Name))
}

func (known interfaces) index(pod Pod) (int, bool) {
	return slices.BinarySearchFunc(known, pod, func(l location, pod Pod) int { return comparePods(l.pod, pod) })
}

func (known interfaces) of(pod Pod) (l location, lookedUp bool) {
	if at, found := known.index(pod); found {
		return known[at], true
	}
	return location{}, false
}

// keeping returns the locations at the marked indexes.
func (known interfaces) keeping(marked []bool) interfaces {
	if !slices.Contains(marked, false) {
		return known
	}
	var kept interfaces
	for at, l := range known {
		if marked[at] {
			kept = append(kept, l)
		}
	}
	return kept
}

func (known interfaces) locate(d *model.Balancer) *model.Balancer {
	located := *d
	located.Sets = slices.Clone(d.Sets)
	for i := range located.Sets {
		set := &located.Sets[i]
		set.Located = len(known) > 0
		set.Backends = slices.Clone(set.Backends)
		set.Stranded = slices.Clone(set.Stranded)
		for _, list := range [][]model.Backend{set.Backends, set.Stranded} {
			for j := range list {
				found, _ := known.of(podOf(list[j]))
				list[j].InterfaceID = found.id
			}
		}
	}
	return &located
}

// BeginLookup returns the pods to ask the cloud about, and forgets those that are gone. EndLookup must follow.
// Unless all is set, it leaves out the pods that another sync is asking about, and then reports that.
func (m *Memory) BeginLookup(d *model.Balancer, observed *model.Observed, all bool) (pods []Pod, leftOut bool) {
	wanted, seen := make([]bool, len(m.interfaces)), map[Pod]bool{}
	busy := map[Pod]bool{}
	for _, pod := range slices.Concat(m.lookups...) {
		busy[pod] = true
	}
	// Without a pod's UID, nothing shows when the address moves to another interface.
	// So it is asked about in each full sync, and whenever any backend may have changed.
	unchanged := !all && !d.ChangedAt.IsZero() && d.ChangedAt.Equal(m.lookedUpAsOf)
	for _, set := range d.Sets {
		if group := m.traits.GroupOf(d.Owner, set, observed); group == nil && set.ByAddress() || group != nil && group.ByAddress() {
			continue
		}
		for _, backend := range slices.Concat(set.Backends, set.Stranded) {
			if backend.InstanceID != "" {
				continue
			}
			pod := podOf(backend)
			var known location
			if at, located := m.interfaces.index(pod); located {
				known = m.interfaces[at]
				wanted[at] = true
			}
			settled := known.id != "" && !known.mayHaveMoved && (pod.UID != "" || unchanged && !busy[pod])
			switch {
			case settled || backend.Draining || seen[pod]:
			case busy[pod] && !all:
				leftOut = true
			default:
				seen[pod] = true
				pods = append(pods, pod)
			}
		}
	}
	m.interfaces = m.interfaces.keeping(wanted)
	if len(pods) > 0 {
		m.lookups = append(m.lookups, pods)
	}
	if !leftOut {
		m.lookedUpAsOf = d.ChangedAt
	}
	return pods, leftOut
}

// EndLookup takes the result. A pod without an interface is left out of its group, or keeps the entry that it has.
func (m *Memory) EndLookup(pods []Pod, found Found) {
	unasked := slices.Repeat([]bool{true}, len(m.interfaces))
	fresh := make(interfaces, 0, len(pods))
	for i, pod := range pods {
		if at, located := m.interfaces.index(pod); located {
			unasked[at] = false
		}
		if id := found.idOf(i); id != "" || found.Err == nil {
			fresh = append(fresh, location{pod: pod, id: id})
		}
	}
	m.interfaces = slices.Concat(m.interfaces.keeping(unasked), fresh)
	slices.SortFunc(m.interfaces, func(a, b location) int { return comparePods(a.pod, b.pod) })
	if at := slices.IndexFunc(m.lookups, func(asked []Pod) bool { return slices.Equal(asked, pods) }); at >= 0 {
		m.lookups = slices.Delete(m.lookups, at, at+1)
	}
}

// Finder asks the VPC where addresses are. It is safe for concurrent use.
type Finder struct {
	Network driver.Network
	// MaxAge is how long the ranges of the VPC are remembered.
	MaxAge time.Duration

	mu          sync.Mutex
	cidrs       []netip.Prefix
	cidrsReadAt time.Time
}

// Found is the result of a lookup.
type Found struct {
	// ids has the interface of each pod that was asked about, in their order.
	ids      []string
	Problems problem.List
	// Again says that a later lookup may find more.
	Again bool
	Err   error
}

func (f Found) idOf(index int) string {
	if index >= len(f.ids) {
		return ""
	}
	return f.ids[index]
}

// Find looks pods up. Unless thorough is set, it leaves those to a later call that only a long search could find.
func (f *Finder) Find(ctx context.Context, pods []Pod, thorough bool) Found {
	addresses := make([]netip.Addr, 0, len(pods))
	for _, pod := range pods {
		if address, err := netip.ParseAddr(pod.IP); err == nil {
			addresses = append(addresses, address)
		}
	}
	found := Found{ids: make([]string, len(pods))}
	if len(addresses) == 0 {
		return found
	}
	find := f.Network.InterfacesAtHand
	if thorough {
		find = f.Network.InterfacesByAddress
	}
	ids, err := find(ctx, addresses)
	for i, pod := range pods {
		address, _ := netip.ParseAddr(pod.IP) // The zero address has no interface.
		found.ids[i] = ids[address]
	}
	if err != nil {
		found.Err = fmt.Errorf("look up the network interfaces of pods: %w", err)
		return found
	}
	var inside, outside []string
	named := map[netip.Addr]bool{}
	for i, pod := range pods {
		address, err := netip.ParseAddr(pod.IP)
		if err != nil || found.ids[i] != "" || named[address] {
			continue
		}
		named[address] = true
		name := strings.TrimSpace(pod.Name + " " + pod.IP)
		if f.outsideVPC(ctx, address) {
			outside = append(outside, name)
		} else {
			inside = append(inside, name)
		}
	}
	if len(outside) > 0 {
		found.Problems.Add(problem.Degrades, problem.BackendOutsideVPC, "",
			"pods outside the VPC cannot be backends (%s); use node backends, or a network plugin that gives pods VPC addresses",
			lists.Some(outside))
	}
	if len(inside) > 0 {
		found.Again = true
		found.Problems.Add(problem.Degrades, problem.BackendSkipped, "",
			"no network interface in the VPC has the address of these pods: %s", lists.Some(inside))
	}
	return found
}

// outsideVPC reports whether an address is certainly in none of the VPC's ranges.
func (f *Finder) outsideVPC(ctx context.Context, addr netip.Addr) bool {
	cidrs, err := f.Ranges(ctx)
	return err == nil && !slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Contains(addr) })
}

// Ranges returns those of the VPC. It reads them if they are older than MaxAge.
func (f *Finder) Ranges(ctx context.Context) ([]netip.Prefix, error) {
	f.mu.Lock()
	cidrs, readAt := f.cidrs, f.cidrsReadAt
	f.mu.Unlock()
	if time.Since(readAt) <= f.MaxAge {
		return cidrs, nil
	}
	cidrs, err := f.Network.CIDRs(ctx)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cidrs, f.cidrsReadAt = cidrs, time.Now()
	return cidrs, nil
}

// KnownRanges is Ranges without a call. It is empty until they have been read.
func (f *Finder) KnownRanges() []netip.Prefix {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cidrs
}
