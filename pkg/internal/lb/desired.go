package lb

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// Desired is what a Service asks for.
type Desired struct {
	Config
	Owner Owner
	// Defaults apply to a new instance only.
	Defaults setting.Settings
	// IPv6Optional lets a new instance do without the IPv6 of Defaults, if the cloud refuses that.
	IPv6Optional bool
	// PrivateElsewhere names an annotation that asks another cloud for a private balancer.
	PrivateElsewhere string
	// Preserve leaves all but the backends in place when the Service goes.
	Preserve bool
	// ForbidPublic refuses to make an address public.
	ForbidPublic bool
	// PublishElasticIPs asks for the instance's elastic IPs to be read.
	PublishElasticIPs bool

	// Problems were found in the Service. If one blocks, only the Essentials are applied.
	// With FrozenBackends, no backend is added and only dead ones leave.
	Problems       problem.List
	FrozenBackends bool
	// Waiting settings stay as they are in the cloud, as the Service has a mistake in them.
	Waiting []setting.Key
	// ServicePorts has the number of every port of the Service, whatever else is wrong with it.
	ServicePorts []int32
	// Edited is set while a change by the user is being applied.
	Edited bool
	// SkippedPorts cannot be served. What they have in the cloud stays.
	SkippedPorts map[Port]problem.Reason
	// IsLive reports whether the node or pod behind a member still exists.
	IsLive func(Target) bool
	// IsFreed reports whether a member is on a node port that the Service no longer has. Another Service may get it.
	IsFreed func(Target) bool
	// EndpointsChanged is when the Service's endpoints were last written, by the API server's clock.
	EndpointsChanged time.Time
	// Neighbours lists the cluster's other Services on a reused instance. Sees says whether it covers a namespace.
	Neighbours func() []Neighbour
	Sees       func(namespace string) bool

	// Record is what we noted earlier, and Hint the instance that it or the label names.
	Record applied.Record
	Hint   string
	// Published holds the addresses and host names in the Service's status.
	Published []string
	// Recreate is the id or address of a lost instance that the user wants replaced.
	Recreate string
}

// Config is the part of the desired state that only an edit changes. Its hash is stored, so a
// field that is added must be omitted when empty, or every Service would look edited after an upgrade.
type Config struct {
	ReuseID       string            `json:"reuse,omitempty"`
	OwnsListeners bool              `json:"ownsListeners,omitempty"`
	Instance      setting.Settings  `json:"instance,omitempty"`
	Tags          map[string]string `json:"tags,omitempty"`
	Listeners     []WantedListener  `json:"listeners,omitempty"`
	Groups        []WantedGroup     `json:"groups,omitempty"`
	SourceRanges  []netip.Prefix    `json:"sourceRanges,omitempty"`
	// KeepFirewall leaves a firewall as it is, whatever the source ranges.
	KeepFirewall bool `json:"keepFirewall,omitempty"`
	// Address is a public address that the balancer must have.
	Address string `json:"address,omitempty"`
	// UsesSecret is set if the certificate comes from a Secret. KeyPair is nil while that is broken.
	UsesSecret bool     `json:"usesSecret,omitempty"`
	KeyPair    *KeyPair `json:"keyPair,omitempty"`
	// SuspendResets is set while a removed annotation may only be misspelt.
	SuspendResets bool `json:"suspendResets,omitempty"`
	// OnceSuspended is set for an annotation that the first release did not know, and for which it suspended resets.
	// The hash still says so, or the upgrade would look like an edit.
	OnceSuspended bool `json:"-"`
}

// KeyPair is a certificate chain with its key, in PEM.
type KeyPair struct {
	Fingerprint string    `json:"fingerprint"`
	Expires     time.Time `json:"-"`
	Chain       string    `json:"-"`
	Key         string    `json:"-"`
}

// String keeps the key out of anything that is printed.
func (k KeyPair) String() string { return "certificate " + k.Fingerprint }

// WantedListener is a listener that should exist.
type WantedListener struct {
	Port Port `json:"port"`
	// ServicePort and ServiceProtocol name the port of the Service that it serves.
	ServicePort     int32            `json:"-"`
	ServiceProtocol string           `json:"-"`
	Description     string           `json:"description"`
	Group           int              `json:"group"`
	RedirectTo      int32            `json:"redirectTo,omitempty"`
	Settings        setting.Settings `json:"settings,omitempty"`
	// Retired settings are as for a group.
	Retired setting.Settings `json:"-"`
	// CheckFollows is the number of a named target port, where the health check has to be moved along with it.
	CheckFollows int32 `json:"checkFollows,omitempty"`
	// Served is set if the port has served the Service before.
	Served bool `json:"-"`
	// Waits is set while a mistake concerns a setting of the listener, which is then neither first created nor replaced.
	Waits bool `json:"-"`
	// Closed is set while a restriction that the Service states for the port cannot be put in force. Lacks may say why.
	Closed bool         `json:"-"`
	Lacks  problem.List `json:"-"`
	// Awaited is set if the port was asked for earlier, and could not be had then.
	Awaited bool `json:"-"`
}

// WantedGroup is a group that should exist, or with SharedID our part of someone else's.
type WantedGroup struct {
	Name      string           `json:"name"`
	SharedID  string           `json:"sharedID,omitempty"`
	Protocol  setting.Protocol `json:"protocol,omitempty"`
	AnyPort   bool             `json:"anyPort,omitempty"`
	DualStack bool             `json:"dualStack,omitempty"`
	Affinity  bool             `json:"affinity,omitempty"`
	Settings  setting.Settings `json:"settings,omitempty"`
	// Retired settings were implied by the first release, and are no longer. They still count in the hash and the record,
	// so that an upgrade is no edit, and what has them keeps them.
	Retired setting.Settings `json:"-"`
	// KeepWeights leaves the weights of existing members alone.
	KeepWeights bool `json:"-"`
	// BackendPort is the port that backends are reached on, if there is just one.
	BackendPort int32     `json:"-"`
	Backends    []Backend `json:"-"`
	// Doubtful backends are not ready, and may serve all the same: see weighDoubts.
	Doubtful []Backend `json:"-"`
	// FollowsPods is set where the backends are the nodes that have the pods.
	// NodeCheck is set if the health check asks each node whether it has a ready one, unless a listener has the PROXY header.
	FollowsPods, NodeCheck bool `json:"-"`
	// WeighedBy is the field that gives the backends their weights, if those matter.
	WeighedBy string `json:"-"`
	// ZeroLeaves says that the backends have the weight 0, and must get nothing under any scheduler.
	ZeroLeaves bool `json:"-"`

	// keepsDraining leaves their weight to the backends that should drain: see awaitChecks.
	keepsDraining bool
	// rolling is set while more members are likely to come and go: see awaitRollouts.
	rolling bool
}

// Backend is a node or a pod that should get traffic.
type Backend struct {
	// Name is that of the Node or Pod, and UID that of the Pod.
	Name, UID string
	// InstanceID is set for a node. InterfaceID is looked up for a pod, and stays empty if that fails.
	InstanceID, InterfaceID string
	IP                      string
	Port                    int32
	Weight                  int
	Description             string
	// Draining backends keep their connections, but get no new ones.
	Draining bool
	// Starting is set on a draining node with a pod that is about to be ready, and Ending on one with a pod that still serves.
	Starting, Ending bool
	// Node and Zone say where the backend is. NodeReady is set on a doubtful one whose node is ready.
	Node, Zone string
	NodeReady  bool

	// overdue is set once a doubt has lasted too long, and spare if the quota has no room for the backend.
	overdue, spare bool
}

// Target is how the backend is registered in a group.
func (b Backend) Target(byAddress bool) Target {
	switch {
	case byAddress:
		return Target{Type: AddressMember, ID: b.IP, IP: b.IP, Port: b.Port}
	case b.InstanceID != "":
		return Target{Type: InstanceMember, ID: b.InstanceID, Port: b.Port}
	}
	return Target{Type: InterfaceMember, ID: b.InterfaceID, IP: b.IP, Port: b.Port}
}

// Neighbour is another Service on the same instance.
type Neighbour struct {
	Owner
	// Older is set if it was created first.
	Older bool
	// Asks returns the settings and the tags that it asks of the instance.
	Asks func() (setting.Settings, map[string]string)
}

// Hash stands for the configuration.
func (c Config) Hash() string {
	c.SuspendResets = c.SuspendResets || c.OnceSuspended
	c.Listeners, c.Groups = slices.Clone(c.Listeners), slices.Clone(c.Groups)
	for i, listener := range c.Listeners {
		c.Listeners[i].Settings = listener.Retired.With(listener.Settings)
	}
	for i, group := range c.Groups {
		c.Groups[i].Settings = group.Retired.With(group.Settings)
	}
	return digest(c)
}

// HasRetired reports whether the hash counts settings that are not asked for.
func (c Config) HasRetired() bool {
	return slices.ContainsFunc(c.Listeners, func(l WantedListener) bool { return len(l.Retired) > 0 }) ||
		slices.ContainsFunc(c.Groups, func(g WantedGroup) bool { return len(g.Retired) > 0 })
}

// BackendsHash stands for the wanted backends, without what is looked up in the cloud.
func (c Config) BackendsHash() string {
	var backends []Backend
	for _, group := range c.Groups {
		for _, backend := range slices.Concat(group.Backends, group.Doubtful) {
			backend.InterfaceID = ""
			backends = append(backends, backend)
		}
	}
	return digest(backends)
}

func digest(value any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) // Plain data always encodes.
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// Keys lists the settings that are asked for on any resource, and the retired ones.
func (c Config) Keys() []setting.Key {
	all := c.Instance.With()
	for _, listener := range c.Listeners {
		maps.Copy(all, listener.Settings)
		maps.Copy(all, listener.Retired)
	}
	for _, group := range c.Groups {
		maps.Copy(all, group.Settings)
		maps.Copy(all, group.Retired)
	}
	return all.Keys()
}

// SharedGroups lists the ids of other people's groups that are asked for.
func (c Config) SharedGroups() []string {
	var ids []string
	for _, group := range c.Groups {
		if group.SharedID != "" {
			ids = append(ids, group.SharedID)
		}
	}
	return Union(ids)
}

// Union merges lists into one that is sorted and has each item once.
func Union[T ~string](lists ...[]T) []T {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}
