package lb

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// Network is what the engine needs to know of the VPC.
type Network interface {
	// InterfacesByAddress returns the ids of the network interfaces that hold the addresses. With an error, it may return some.
	InterfacesByAddress(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]string, error)
	// InterfacesAtHand is the same, but leaves out the addresses that only a long search could find. A later call finds them.
	InterfacesAtHand(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]string, error)
	// InPrefix reports, without a call, whether a lookup has found an address in a prefix of an interface.
	InPrefix(address netip.Addr) bool
	CIDRs(ctx context.Context) ([]netip.Prefix, error)
	ElasticIP(ctx context.Context, address string) (ElasticIP, bool, error)
}

// podAddress is an address for as long as one pod has it. The next pod may get it on another interface.
type podAddress struct{ uid, ip string }

// lookup is one of the Network's ways to find interfaces.
type lookup func(context.Context, []netip.Addr) (map[netip.Addr]string, error)

// resolveInterfaces fills in the interface of each pod backend, and asks the cloud only about new pods.
// A pod without one is left out, or keeps the entry that it has. It reports whether to look again later.
func (e *Engine) resolveInterfaces(ctx context.Context, state *serviceState, d *Desired, find lookup) (problems problem.List, again bool, err error) {
	var pods []*Backend
	for _, wanted := range d.Groups {
		group := e.traits.MatchGroup(d.Owner, wanted, state.observed)
		if group == nil {
			group = &Group{Settings: wanted.Settings}
		}
		for i := range wanted.Backends {
			if backend := &wanted.Backends[i]; backend.InstanceID == "" && !group.ByAddress() {
				pods = append(pods, backend)
			}
		}
		// These are not looked up, but what is known of them is kept.
		for i := range wanted.Doubtful {
			if backend := &wanted.Doubtful[i]; backend.InstanceID == "" && !group.ByAddress() {
				pods = append(pods, backend)
			}
		}
	}
	known := make(map[podAddress]string, len(pods))
	unknown := map[netip.Addr][]*Backend{}
	var addresses []netip.Addr
	for _, pod := range pods {
		key := podAddress{pod.UID, pod.IP}
		// Without a pod's UID, nothing shows when the address moves to another interface.
		if id, ok := state.interfaces[key]; ok && (pod.UID != "" || pod.Draining) {
			pod.InterfaceID, known[key] = id, id
		} else if addr, err := netip.ParseAddr(pod.IP); err == nil && !pod.Draining {
			if unknown[addr] == nil {
				addresses = append(addresses, addr)
			}
			unknown[addr] = append(unknown[addr], pod)
		}
	}
	state.interfaces = known
	if len(addresses) == 0 {
		return nil, false, nil
	}
	found, err := find(ctx, addresses)
	for addr, id := range found {
		for _, pod := range unknown[addr] {
			pod.InterfaceID, known[podAddress{pod.UID, pod.IP}] = id, id
		}
	}
	if err != nil {
		return nil, false, fmt.Errorf("look up the network interfaces of pods: %w", err)
	}
	var inside, outside []string
	for _, addr := range addresses {
		switch name := strings.TrimSpace(unknown[addr][0].Name + " " + addr.String()); {
		case found[addr] != "":
		case e.outsideVPC(ctx, addr):
			outside = append(outside, name)
		default:
			inside = append(inside, name)
		}
	}
	if len(outside) > 0 {
		problems.Add(problem.Degrades, problem.BackendOutsideVPC, "", "pods outside the VPC cannot be backends (%s); use node backends, or a network plugin that gives pods VPC addresses", Some(outside))
	}
	if len(inside) > 0 {
		problems.Add(problem.Degrades, problem.BackendSkipped, "", "no network interface in the VPC has the address of these pods: %s", Some(inside))
	}
	return problems, len(inside) > 0, nil
}

// explainRefusedPrefixes names the way out for refused pods whose address is from a prefix.
// The vendor does not say whether a balancer takes such an address with its interface.
func (e *Engine) explainRefusedPrefixes(state *serviceState) (problems problem.List) {
	var names []string
	for target := range state.refused {
		addr, err := netip.ParseAddr(target.IP)
		if err == nil && target.Type == InterfaceMember && e.network.InPrefix(addr) {
			names = append(names, target.IP)
		}
	}
	if len(names) > 0 {
		problems.Add(problem.Degrades, problem.BackendSkipped, "", "the refused addresses %s are from a prefix of their network interface, "+
			"as in Terway's prefix mode; use an NLB with server-group-type: Ip, or node backends", Some(Union(names)))
	}
	return problems
}

// outsideVPC reports whether an address is certainly in none of the VPC's ranges.
func (e *Engine) outsideVPC(ctx context.Context, addr netip.Addr) bool {
	e.mu.Lock()
	cidrs, readAt := e.cidrs, e.cidrsReadAt
	e.mu.Unlock()
	if time.Since(readAt) > e.options.MaxAge {
		var err error
		if cidrs, err = e.network.CIDRs(ctx); err != nil {
			return false
		}
		e.mu.Lock()
		e.cidrs, e.cidrsReadAt = cidrs, time.Now()
		e.mu.Unlock()
	}
	return !slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Contains(addr) })
}

// Some lists the first few of many names.
func Some(names []string) string {
	const shown = 5
	names = Union(names)
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
