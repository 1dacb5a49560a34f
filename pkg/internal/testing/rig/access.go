package rig

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// Admits reports whether access lists and security groups let a client's address through to a listener's port.
func Admits(s sim.Snapshot, listener sim.Listener, client string) bool {
	address := netip.MustParseAddr(client)
	return listsAdmit(s, listener, address) && securityGroupsAdmit(s, listener, address)
}

// listsAdmit applies the access lists of a CLB listener. An empty list restricts nothing.
func listsAdmit(s sim.Snapshot, listener sim.Listener, client netip.Addr) bool {
	var entries []sim.ACLEntry
	for _, acl := range s.ACLs {
		if slices.Contains(strings.Split(listener.Attributes["AclId"], ","), acl.ID) {
			entries = append(entries, acl.Entries...)
		}
	}
	if listener.Attributes["AclStatus"] != "on" || len(entries) == 0 {
		return true
	}
	listed := slices.ContainsFunc(entries, func(entry sim.ACLEntry) bool { return covers(entry.CIDR, client) })
	return listed == (listener.Attributes["AclType"] == "white")
}

// securityGroupsAdmit applies an NLB's rules by priority, Drop before Accept. What no rule matches is admitted.
func securityGroupsAdmit(s sim.Snapshot, listener sim.Listener, client netip.Addr) bool {
	instance := Find(s.NLBs, func(lb sim.NLB) bool { return lb.ID == listener.LoadBalancerID })
	var rules []sim.SecurityRule
	for _, group := range s.SecurityGroups {
		if slices.Contains(instance.SecurityGroupIDs, group.ID) {
			rules = append(rules, group.Rules...)
		}
	}
	slices.SortFunc(rules, func(a, b sim.SecurityRule) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Policy, a.Policy))
	})
	first := Find(rules, func(rule sim.SecurityRule) bool { return concerns(rule, listener) && covers(rule.Source, client) })
	return first.Policy != "Drop"
}

func concerns(rule sim.SecurityRule, listener sim.Listener) bool {
	if rule.Protocol == "ALL" {
		return true
	}
	low, high, _ := strings.Cut(rule.PortRange, "/")
	from, _ := strconv.Atoi(low) // The simulator has checked both numbers.
	to, _ := strconv.Atoi(high)
	return rule.Protocol == strings.TrimSuffix(listener.Protocol, "SSL") && from <= listener.Port && listener.Port <= to
}

// covers takes a range or a single address.
func covers(source string, client netip.Addr) bool {
	prefix, err := netip.ParsePrefix(source)
	if err != nil {
		return source == client.String()
	}
	return prefix.Contains(client)
}

// Reaches reports whether a listener runs and Admits a client.
func Reaches(s sim.Snapshot, listener sim.Listener, client string) bool {
	return Runs(listener) && Admits(s, listener, client)
}

// OpenTo lists the ports that a client can reach, in order.
func OpenTo(s sim.Snapshot, client string) (ports []int) {
	for _, listener := range Listeners(s) {
		if Reaches(s, listener, client) {
			ports = append(ports, listener.Port)
		}
	}
	slices.Sort(ports)
	return ports
}
