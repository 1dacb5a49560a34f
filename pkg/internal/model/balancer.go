// Package model describes load balancers as values: what an owner asks for, and what the cloud holds.
// It does no I/O, and knows no Kubernetes object, no annotation and no product.
package model

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Balancer is what an owner asks of one load balancer. The engine never changes it.
type Balancer struct {
	Owner Owner
	// Revision stands for the configuration: everything here that backends coming and going do not change.
	Revision string

	// ReuseID names an instance of the user's. OwnsListeners is unset if the listeners on it are the user's too.
	ReuseID       string
	OwnsListeners bool
	// LastID is the instance that the owner was last known to use.
	LastID string
	// Published holds the addresses and host names that the owner's clients have been given.
	Published []string
	// Recreate lists the ids or addresses of lost instances that the user wants replaced.
	Recreate []string
	// Undecided keeps an owner without an instance from creating one, as an existing one may be meant. Reclaim may give it that.
	Undecided bool
	Reclaim   *Reclaim
	// Predecessor is the default name under which an owner of the same name may have used the reused instance. It is only a hint.
	Predecessor string
	// Preserve leaves all but the backends in place when the owner goes.
	Preserve bool

	// Instance has the settings of the instance. Defaults apply to a new instance only.
	Instance, Defaults setting.Settings
	Tags               map[string]string
	// IPv6Optional lets a new instance do without the IPv6 of Defaults, if the cloud refuses that.
	IPv6Optional bool
	// Address is a public address that the balancer must have. PublishElasticIPs asks for those of the instance to be read.
	Address           string
	PublishElasticIPs bool
	// FurtherAddresses are more of those, where each zone has an address.
	FurtherAddresses []string
	Limits           Limits
	// PrivateElsewhere names a field of the owner that asks another cloud for a private balancer.
	PrivateElsewhere string

	Listeners []WantedListener
	// Ports has the number of every port of the owner, whatever else is wrong with it.
	Ports []int32
	// ExactListeners is set where no mistake can hide a listener or its transport. Any other is then certainly not wanted.
	ExactListeners bool
	// SkippedPorts cannot be served. What they have in the cloud stays.
	SkippedPorts map[Port]problem.Reason

	SourceRanges []netip.Prefix
	// KeepFirewall leaves a firewall as it is, whatever the source ranges.
	KeepFirewall bool
	// WeighsFirewalls asks whose the firewalls of a reused instance are, even if the owner has none.
	WeighsFirewalls bool
	// UsesSecret is set if the default certificate is to be uploaded. KeyPair is nil while its Secret is broken.
	UsesSecret bool
	SecretName string
	KeyPair    *KeyPair
	// FurtherSecrets have the certificates that clients choose by server name.
	FurtherSecrets []Secret

	// Edited is set while a change by the user is being applied.
	Edited bool

	Backends
	Mistakes
	History History
	// Neighbours lists the cluster's other owners on a reused instance. Sees says whether that covers a namespace.
	Neighbours func() []Neighbour
	Sees       func(namespace string) bool
}

// Mistakes are what the source has found wrong with the owner, and what that holds up.
type Mistakes struct {
	// If one of the Problems blocks, only what is essential is applied.
	Problems problem.List
	// Explained lists what the problems are about, so that the planner does not take it for removed.
	Explained []problem.Path
	// Waiting settings stay as they are in the cloud; listeners and groups have lists of their own. With KeepTags, no tag is taken off.
	Waiting  []setting.Key
	KeepTags bool
	// SuspendResets is set while a setting that seems removed may only be misspelt.
	SuspendResets bool
	// With FrozenBackends, no backend is added and only dead ones leave.
	FrozenBackends bool
}

// History is what the source has stored about earlier syncs. It is only a hint: ownership is proven in the cloud.
type History struct {
	// InstanceID is the instance that was recorded. Creating is set if one was being created.
	InstanceID string
	Creating   bool
	// Complete is set if the last creation or edit was applied in full. ConfiguredAt is when that last wrote.
	Complete     bool
	ConfiguredAt time.Time
	// Adopted is set while the balancer is as another controller left it. Nothing is then improved unasked.
	Adopted bool
	// Rebuilt is set if the history was lost, and has only what the cloud showed.
	Rebuilt bool

	// These may have been applied, and so may have to be undone.
	Settings               []setting.Key
	Tags, SharedGroups     []string
	Firewall, Certificates bool
	ElasticIP              string
	// Protections are those that the owner put on a reused instance, and so may take off again.
	Protections setting.Settings
	// Formers are the default names of earlier owners of the same name, whose resources on a reused instance are being taken over.
	Formers []string
	// Displaced listeners were deleted to make way for others. They come back if those cannot be made.
	Displaced []Listener
	// RecentResets were reset so recently that a read may still show their old values.
	RecentResets []setting.Key
}

// WantedListener is a listener that should exist.
type WantedListener struct {
	Port Port
	// Serves is the owner's port that it stands for, as clients reach that.
	Serves      Port
	Description string
	// Set is the index of the backend set that it forwards to.
	Set        int
	RedirectTo int32
	// Retired settings are as for a backend set.
	Settings, Retired setting.Settings
	Particulars
	// Secrets take the place of the balancer's. The first has the default certificate.
	Secrets []Secret
	// CheckFollows is the number of a named target port, where the health check has to be moved along with it.
	CheckFollows int32
	// Served is set if the port has served before. Awaited is set if it was asked for earlier, and could not be had then.
	Served, Awaited bool
	// Waits is set while a mistake concerns a setting of the listener, which is then neither first created nor replaced.
	Waits bool
	// Closed is set while a restriction that the owner states for the port cannot be put in force. Lacks may say why.
	Closed bool
	Lacks  problem.List
}

// Neighbour is another owner on the same instance.
type Neighbour struct {
	Owner
	// Older is set if it was created first.
	Older bool
	// Asks returns the settings and the tags that it asks of the instance.
	Asks func() (setting.Settings, map[string]string)
}

// Reused reports whether the instance is the user's.
func (b *Balancer) Reused() bool { return b.ReuseID != "" }

// Addresses lists all public addresses that the balancer must have.
func (b *Balancer) Addresses() []string {
	return lists.Missing(append([]string{b.Address}, b.FurtherAddresses...), []string{""})
}

// Keys lists the settings that are asked for on any resource, and the retired ones, as the history notes them.
func (b *Balancer) Keys() []setting.Key {
	all := b.Instance.With()
	add := func(particulars Particulars, settings setting.Settings) {
		for key, value := range settings {
			all[particulars.Noted(key)] = value
		}
	}
	for _, listener := range b.Listeners {
		add(listener.Particulars, listener.Settings)
		maps.Copy(all, listener.Retired)
	}
	for _, set := range b.Sets {
		add(set.Particulars, set.Settings)
		maps.Copy(all, set.Retired)
	}
	return all.Keys()
}

// SharedGroups lists the ids of other people's groups that are asked for.
func (b *Balancer) SharedGroups() []string {
	var ids []string
	for _, set := range b.Sets {
		if set.SharedID != "" {
			ids = append(ids, set.SharedID)
		}
	}
	return lists.Union(ids)
}

// LeavesSharedGroup reports whether the history has a shared group that is no longer asked for.
func (b *Balancer) LeavesSharedGroup() bool {
	return len(lists.Missing(b.History.SharedGroups, b.SharedGroups())) > 0
}

// Wants reports whether a listener is asked for on a port, or on a part of it.
func (b *Balancer) Wants(port Port) bool {
	return slices.ContainsFunc(b.Listeners, func(l WantedListener) bool { return l.Port.Overlaps(port) })
}

// MayHaveFirewall reports whether something restricts the owner's ports on an instance.
func (b *Balancer) MayHaveFirewall(observed *Observed) bool {
	restricted := func(l Listener) bool { return b.Owner.OwnsListener(l) && l.Settings.IsOn(setting.ACLStatus) }
	return observed.Instance.Settings[setting.SecurityGroupIDs] != "" || slices.ContainsFunc(observed.Listeners, restricted)
}

// MayHaveUploads reports whether a listener of the owner has a certificate.
func (b *Balancer) MayHaveUploads(observed *Observed) bool {
	return slices.ContainsFunc(observed.Listeners, func(l Listener) bool { return b.Owner.OwnsListener(l) && l.Protocol.EndsTLS() })
}
