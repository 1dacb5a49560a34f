package lb

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

// Desired is what a Service asks for.
type Desired struct {
	Config
	Owner Owner
	// Defaults apply to a new instance only.
	Defaults annotation.Settings
	// Preserve leaves everything serving when the Service goes.
	Preserve bool
	// ForbidPublic refuses to make an address public.
	ForbidPublic bool
	// PublishElasticIPs asks for the instance's elastic IPs to be read.
	PublishElasticIPs bool

	// Problems were found in the Service. If one blocks, only members change;
	// with FrozenBackends, only dead ones leave.
	Problems       problem.List
	FrozenBackends bool
	// SkippedPorts cannot be served. What they have in the cloud stays.
	SkippedPorts map[Port]problem.Reason
	// IsLive reports whether the node or pod behind a member still exists.
	IsLive func(Target) bool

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
	ReuseID       string              `json:"reuse,omitempty"`
	OwnsListeners bool                `json:"ownsListeners,omitempty"`
	Instance      annotation.Settings `json:"instance,omitempty"`
	Tags          map[string]string   `json:"tags,omitempty"`
	Listeners     []WantedListener    `json:"listeners,omitempty"`
	Groups        []WantedGroup       `json:"groups,omitempty"`
	SourceRanges  []netip.Prefix      `json:"sourceRanges,omitempty"`
	// KeepFirewall leaves a firewall as it is, whatever the source ranges.
	KeepFirewall bool `json:"keepFirewall,omitempty"`
	// Address is a public address that the balancer must have.
	Address string `json:"address,omitempty"`
	// UsesSecret is set if the certificate comes from a Secret. KeyPair is nil while that is broken.
	UsesSecret bool     `json:"usesSecret,omitempty"`
	KeyPair    *KeyPair `json:"keyPair,omitempty"`
	// SuspendResets is set while a removed annotation may only be misspelt.
	SuspendResets bool `json:"suspendResets,omitempty"`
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
	ServicePort     int32               `json:"-"`
	ServiceProtocol string              `json:"-"`
	Description     string              `json:"description"`
	Group           int                 `json:"group"`
	RedirectTo      int32               `json:"redirectTo,omitempty"`
	Settings        annotation.Settings `json:"settings,omitempty"`
	// CheckFollows is the number of a named target port, where the health check has to be moved along with it.
	CheckFollows int32 `json:"checkFollows,omitempty"`
}

// WantedGroup is a group that should exist, or with SharedID our part of someone else's.
type WantedGroup struct {
	Name      string              `json:"name"`
	SharedID  string              `json:"sharedID,omitempty"`
	Protocol  annotation.Protocol `json:"protocol,omitempty"`
	AnyPort   bool                `json:"anyPort,omitempty"`
	DualStack bool                `json:"dualStack,omitempty"`
	Affinity  bool                `json:"affinity,omitempty"`
	Settings  annotation.Settings `json:"settings,omitempty"`
	// KeepWeights leaves the weights of existing members alone.
	KeepWeights bool `json:"-"`
	// BackendPort is the port that backends are reached on, if there is just one.
	BackendPort int32     `json:"-"`
	Backends    []Backend `json:"-"`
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

// Hash stands for the configuration.
func (c Config) Hash() string { return digest(c) }

// BackendsHash stands for the wanted backends, without what is looked up in the cloud.
func (c Config) BackendsHash() string {
	var backends []Backend
	for _, group := range c.Groups {
		for _, backend := range group.Backends {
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

// Keys lists the settings that are asked for on any resource.
func (c Config) Keys() []annotation.Key {
	all := c.Instance.With()
	for _, listener := range c.Listeners {
		maps.Copy(all, listener.Settings)
	}
	for _, group := range c.Groups {
		maps.Copy(all, group.Settings)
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
