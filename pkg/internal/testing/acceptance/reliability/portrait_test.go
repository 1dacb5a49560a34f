package reliability

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func holdsOurs(group sim.ServerGroup) bool {
	return slices.ContainsFunc(group.Backends, func(b sim.Backend) bool { return rig.Ours(b.Description) })
}

// generated matches what the cloud makes up: ids, and the addresses of balancers.
var generated = regexp.MustCompile(`\b[a-z]+-[a-z0-9]{18,}|"(ID|Address|DNSName|PrivateIP|PublicIP|CertPEM|KeyPEM)":"[^"]*"`)

// portrait lists all that the cloud holds, sorted and with names for ids, so that two accounts can be compared.
func portrait(s sim.Snapshot) []string {
	var names []string
	for _, group := range rig.Groups(s) {
		names = append(names, group.ID, group.Name)
	}
	for _, certificate := range s.Certificates {
		names = append(names, certificate.ID, certificate.Domains[0])
	}
	named := strings.NewReplacer(names...)
	var lines []string
	add := func(owner string, part any) {
		text, _ := json.Marshal(part) // Plain data always encodes.
		lines = append(lines, fmt.Sprintf("%T %s %s", part, owner, generated.ReplaceAllString(named.Replace(string(text)), "*")))
	}
	for _, b := range rig.Balancers(s) {
		for _, listener := range b.Listeners {
			add(b.Name, listener)
		}
	}
	for _, b := range s.CLBs {
		// This tag stays on a reused instance for ever, so it only tells whether a Service got as far as setting it.
		if !slices.ContainsFunc(b.Groups, holdsOurs) {
			delete(b.Tags, "kubernetes.reused.by.user")
		}
		b.Listeners, b.Groups = nil, nil
		add("", b)
	}
	for _, b := range s.NLBs {
		// An instance that has left its last security group is like one that never joined any.
		if len(b.SecurityGroupIDs) == 0 {
			b.SecurityGroupIDs = nil
		}
		b.Listeners, b.Groups = nil, nil
		add("", b)
	}
	for _, group := range rig.Groups(s) {
		for _, backend := range group.Backends {
			add(group.Name, backend)
		}
		group.Backends = nil
		add("", group)
	}
	for _, acl := range s.ACLs {
		for _, entry := range acl.Entries {
			add(acl.Name, entry)
		}
		acl.Entries = nil
		add("", acl)
	}
	for _, group := range s.SecurityGroups {
		for _, rule := range group.Rules {
			add(group.Name, rule)
		}
		group.Rules = nil
		add("", group)
	}
	for _, eip := range s.EIPs {
		add("", eip)
	}
	for _, certificate := range s.Certificates {
		add("", certificate)
	}
	slices.Sort(lines)
	return lines
}

// difference shows the lines that only one of two portraits has.
func difference(want, got []string) string {
	count := map[string]int{}
	for _, line := range want {
		count[line]--
	}
	for _, line := range got {
		count[line]++
	}
	var lines []string
	for line, n := range count {
		if n != 0 {
			lines = append(lines, fmt.Sprintf("%+d %s", n, line))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
