package model

import (
	"net/netip"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// AccessListQuota is the documented limit on the entries of an access control list. An account may have a higher one.
const AccessListQuota = 300

// Firewall enforces an owner's source ranges: an access control list or a security group.
type Firewall struct {
	ID    string
	Rules []SourceRule
	// Inherited is set if a former owner made it. It is replaced, unless that would close a port.
	Inherited bool
}

// SourceRule admits or drops a range of clients.
type SourceRule struct {
	ID     string
	Source netip.Prefix
	Accept bool
	// Ports is zero in a rule for all ports.
	Ports Port
	// Priority is 0 where rules have none.
	Priority int
	// Foreign rules were made by someone else.
	Foreign bool
}

func (r SourceRule) String() string {
	if !r.Source.IsValid() {
		return "rule " + r.ID
	}
	text := "drop " + r.Source.String()
	if r.Accept {
		text = "accept " + r.Source.String()
	}
	if r.Ports != (Port{}) {
		text += " on " + r.Ports.String()
	}
	return text
}

// SameAs reports whether two rules have the same effect.
func (r SourceRule) SameAs(other SourceRule) bool {
	return r.Source == other.Source && r.Accept == other.Accept && r.Priority == other.Priority && r.Ports == other.Ports
}

// RulesNotIn returns the rules that others has no equal of.
func RulesNotIn(rules, others []SourceRule) []SourceRule {
	return lists.Without(rules, func(r SourceRule) bool { return slices.ContainsFunc(others, r.SameAs) })
}

// ExceedsQuota reports whether the cloud has taken more rules than it documents.
func (f Firewall) ExceedsQuota() bool { return len(f.Rules) > AccessListQuota }
