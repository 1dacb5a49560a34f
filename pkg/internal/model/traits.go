package model

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// MaxListenerDescription is the documented limit of every kind.
const MaxListenerDescription = 256

// Traits are the differences between the kinds of balancer that the engine must know.
type Traits struct {
	*setting.Rules
	// MaxNameLength and MaxDescriptionLength are the documented limits on a group's name and a member's description.
	MaxNameLength, MaxDescriptionLength int
	// BackendQuota is the documented limit on the members of one instance. An account may have a higher one.
	BackendQuota int
	// BatchSize is the most members in one call.
	BatchSize int
	// StandaloneGroups carry tags and outlive the instance. Other groups belong to
	// the instance, and take their first members in the create call.
	StandaloneGroups bool
	// CreatedStopped listeners need a start call.
	CreatedStopped bool
	// FirewallOn is where source ranges are attached: setting.Listener or setting.Instance.
	FirewallOn setting.Scope
	// TagsReuse says that a reused instance gets a tag.
	TagsReuse bool
	// BindsAddress says that an elastic IP is bound to a private instance after its creation, not given in it.
	BindsAddress bool
	// Verifies says that the driver checks a listener's certificates before each use, not only before a listener is replaced.
	Verifies bool
	// TLSProtocol is the protocol of listeners that end TLS.
	TLSProtocol setting.Protocol
}

// GroupOf finds the existing group of a backend set, or nil. Of several, that in use wins.
func (t Traits) GroupOf(owner Owner, set BackendSet, observed *Observed) *Group {
	if set.SharedID != "" {
		return observed.Group(set.SharedID)
	}
	var match *Group
	for i := range observed.Groups {
		group := &observed.Groups[i]
		if !t.IsGroupName(owner, group.Name, set.Name) || !owner.OwnsGroup(*group) {
			continue
		}
		suits := group.AnyPort == set.AnyPort && group.ByAddress() == set.ByAddress() && (group.DualStack || !set.DualStack)
		if suits && (match == nil || len(observed.ListenersOf(group.ID)) > 0) {
			match = group
		}
	}
	return match
}

// IsGroupName reports whether a group has a wanted name, whole or shortened.
func (t Traits) IsGroupName(owner Owner, found, wanted string) bool {
	return found == wanted || len(found) <= t.MaxNameLength && found == owner.Naming.Shorten(wanted, t.MaxNameLength)
}

// Schedulers lists those that choose among the members of an existing group.
func (t Traits) Schedulers(group Group, observed *Observed) []string {
	if t.Get(setting.Scheduler).Scope == setting.Group {
		return []string{group.Settings[setting.Scheduler]}
	}
	var schedulers []string
	for _, listener := range observed.ListenersOf(group.ID) {
		schedulers = append(schedulers, listener.Settings[setting.Scheduler])
	}
	return schedulers
}

// Excludes reports whether a set's backends stay out of its group, whose scheduler would send them traffic despite their weight of 0.
func (t Traits) Excludes(set BackendSet, group Group, observed *Observed) bool {
	ignoresWeights := func(scheduler string) bool { return !setting.UsesWeights(scheduler) }
	return set.ZeroLeaves && slices.ContainsFunc(t.Schedulers(group, observed), ignoresWeights)
}
