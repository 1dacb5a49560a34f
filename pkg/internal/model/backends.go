package model

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Backends are the part of a balancer that follows pods and nodes.
type Backends struct {
	Sets []BackendSet
	// IsLive reports whether the node or pod behind a member still exists.
	IsLive func(Target) bool
	// IsFreed reports whether a member is on a node port that the owner no longer has. Another owner may get it.
	IsFreed func(Target) bool
	// ChangedAt is when the pods or nodes last changed, by the API server's clock.
	ChangedAt time.Time
	// Undated says that they also follow objects whose changes leave no time behind.
	Undated bool
}

// Within returns them as the members of one set's group are judged.
func (b Backends) Within(set BackendSet) Backends {
	if set.Liveness != nil {
		return *set.Liveness
	}
	return b
}

// BackendSet is what one server group should hold, or with SharedID our part of someone else's group.
type BackendSet struct {
	Name, SharedID string
	// TwinName is the name that the group has while its port has TLS switched the other way, if that differs.
	TwinName string
	// These are as for a Group.
	Protocol                     setting.Protocol
	AnyPort, DualStack, Affinity bool
	Settings                     setting.Settings
	// Retired settings were implied by the first release, and are no longer. A group that has them keeps them.
	Retired setting.Settings
	Particulars

	Backends []Backend
	// Stranded backends are on nodes that are not ready. They may serve all the same, so they leave only after a grace time.
	Stranded []Backend
	// BackendPort is the port that backends are reached on, if there is just one.
	BackendPort int32
	// FollowsPods is set where the backends are the nodes that have the pods.
	FollowsPods bool
	// NodeCheck is set if the health check asks each node whether it has a ready pod.
	NodeCheck bool
	// KeepWeights leaves the weights of existing members alone.
	KeepWeights bool
	// WeighedBy names the owner's field that gives the backends their weights, if those matter.
	WeighedBy string
	// ZeroLeaves says that the backends have the weight 0, and must get nothing under any scheduler.
	ZeroLeaves bool
	// HandsOver is set where all traffic can be moved from backends that are well to others. They keep it until those have passed their checks.
	HandsOver bool
	// Liveness, if set, counts in place of the balancer's. What is live behind another port may be another namespace's. It has no sets.
	Liveness *Backends
	// NeedsTLS keeps the backends from a listener that the port still has, and that does not end TLS.
	NeedsTLS bool

	// The engine fills in the rest, on a copy.

	// AwaitsChecks leaves their weight to the members that should lose their traffic, until a new one has passed its health checks.
	AwaitsChecks bool
	// GivingWay counts those among them that are no backends any more, and that must leave now, as the quota has no other room.
	GivingWay int
	// Rolling is set while more members are likely to come and go.
	Rolling bool
	// Located is set once pods have been looked up. One without an interface is then new, and an entry with its address may be another's.
	Located bool
	// Overtaken is set if the group's last write was a withdrawal that went before waiting additions.
	Overtaken bool
	// Delayed is set if it was an addition, for which leaving pods have had to wait.
	Delayed bool
}

// Backend is a node or a pod that should get traffic.
type Backend struct {
	// Name is that of the node or pod, and UID that of the pod.
	Name, UID string
	// InstanceID is set for a node.
	InstanceID  string
	IP          string
	Port        int32
	Weight      int
	Description string
	// Draining backends keep their connections, but get no new ones.
	Draining bool
	// Gated is set on a pod that turns ready only once the balancer has taken it.
	Gated bool
	// Starting is set on a draining node with a pod that is about to be ready, and Ending on one with a pod that still serves.
	Starting, Ending bool
	// Node and Zone say where the backend is. NodeReady is set on a stranded one whose node is ready.
	Node, Zone string
	NodeReady  bool

	// The engine fills in the rest, on a copy.

	// InterfaceID is the network interface of a pod. It stays empty if the lookup fails.
	InterfaceID string
	// Overdue is set once a stranded backend has had its grace time, and Spare if the quota has no room for the backend.
	Overdue, Spare bool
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

// ByAddress reports whether a new group for the set takes addresses rather than instances and interfaces.
func (s BackendSet) ByAddress() bool { return Group{Settings: s.Settings}.ByAddress() }

// Serves reports whether any backend should get new connections.
func (s BackendSet) Serves() bool {
	return slices.ContainsFunc(s.Backends, func(b Backend) bool { return !b.Draining && !s.Idles(b) })
}

// Idles reports whether a backend is only registered so that traffic can be moved to it quickly. It stands in for no other.
func (s BackendSet) Idles(b Backend) bool { return s.HandsOver && !b.Draining && b.Weight == 0 }

// Manages reports whether a member of the set's group is the owner's to change. In its own group, so is one without a description.
func (s BackendSet) Manages(owner Owner, member Member) bool {
	undescribed := member.Description == "" || member.Description == "-"
	return undescribed && s.SharedID == "" || owner.OwnsMember(member)
}

// ports lists those on which the backends are reached.
func (s BackendSet) ports() []int32 {
	ports := []int32{s.BackendPort}
	for _, backend := range s.Backends {
		ports = append(ports, backend.Port)
	}
	slices.Sort(ports)
	return lists.Missing(slices.Compact(ports), []int32{0})
}

// ChecksInVain reports whether a group with some settings tries TCP connections on a port where the owner has only UDP.
func (b *Balancer) ChecksInVain(set BackendSet, settings setting.Settings) bool {
	overTCP := settings[setting.HealthCheckType] == "TCP" || settings[setting.HealthCheckType] == "HTTP"
	if set.Protocol != setting.UDP || !overTCP || settings[setting.HealthCheckFlag] == setting.Off {
		return false
	}
	checked, _ := settings.Int(setting.HealthCheckPort) // Without one, each backend's own is checked.
	return slices.ContainsFunc(set.ports(), func(port int32) bool {
		return (checked == 0 || checked == int(port)) && !b.servesTCP(port)
	})
}

// servesTCP reports whether a TCP port of the owner leads to a port of the backends.
func (b *Balancer) servesTCP(backendPort int32) bool {
	return slices.ContainsFunc(b.Listeners, func(l WantedListener) bool {
		return l.Serves.Protocol == setting.TCP && slices.Contains(b.Sets[l.Set].ports(), backendPort)
	})
}
