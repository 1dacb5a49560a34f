package reliability

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const everyone = "0.0.0.0/0"

// admitted lists the ranges that can reach a listener. An empty access list restricts nothing.
func admitted(s sim.Snapshot, b rig.Balancer, l sim.Listener) (sources []string) {
	restricted := false
	for _, acl := range s.ACLs {
		if l.Attributes["AclStatus"] == "on" && l.Attributes["AclType"] == "white" && l.Attributes["AclId"] == acl.ID {
			for _, entry := range acl.Entries {
				sources, restricted = append(sources, entry.CIDR), true
			}
		}
	}
	for _, group := range s.SecurityGroups {
		if !slices.Contains(b.SecurityGroups, group.ID) {
			continue
		}
		for _, rule := range group.Rules {
			restricted = restricted || rule.Policy == "Drop" && rule.Source == everyone
			if rule.Policy == "Accept" {
				sources = append(sources, rule.Source)
			}
		}
	}
	if !restricted {
		return []string{everyone}
	}
	slices.Sort(sources)
	return sources
}
