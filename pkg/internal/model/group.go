package model

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Group is a server group: what a listener forwards to.
type Group struct {
	ID, Name string
	// Protocol is that of the listeners, where groups have one.
	Protocol setting.Protocol
	// AnyPort groups serve a port range. DualStack groups take IPv6 backends, and with
	// Affinity keep a client in its address family.
	AnyPort, DualStack, Affinity bool
	// UsedElsewhere is set if something other than this balancer's listeners points at the group.
	UsedElsewhere bool
	// Inherited is set if it was made for a former owner, and is this one's now.
	Inherited bool
	// Changing is set while a job runs on the group, whose outcome its members do not show yet.
	Changing bool
	Settings setting.Settings
	Tags     map[string]string
	Members  []Member
}

// ByAddress reports whether the group takes addresses rather than instances and interfaces.
func (g Group) ByAddress() bool { return g.Settings[setting.ServerGroupType] == "Ip" }

// Drains reports whether a group drains connections, so that a removal may keep it busy for long.
func (g Group) Drains() bool {
	return g.Settings.IsOn(setting.ConnectionDrain) && g.Settings[setting.ConnectionDrainTimeout] != "0"
}

// Has reports whether the group has a member.
func (g Group) Has(target Target) bool {
	return slices.ContainsFunc(g.Members, func(m Member) bool { return m.Target == target })
}

// MemberType says what a member's ID names.
type MemberType string

// The types of members. A driver passes on any other type that the cloud reports.
const (
	InstanceMember  MemberType = "ecs"
	InterfaceMember MemberType = "eni"
	AddressMember   MemberType = "ip"
)

// Target identifies a member. An instance has no IP here, as the cloud fills that in by itself.
type Target struct {
	Type   MemberType
	ID, IP string
	Port   int32
}

// NewTarget reads a member as the cloud reports it.
func NewTarget(memberType, id, ip string, port int32) Target {
	target := Target{Type: MemberType(strings.ToLower(memberType)), ID: id, IP: ip, Port: port}
	if target.Type == InstanceMember || target.Type == "" {
		target.Type, target.IP = InstanceMember, ""
	} else if addr, err := netip.ParseAddr(ip); err == nil {
		target.IP = addr.String()
	}
	return target
}

func (t Target) String() string {
	if addr, err := netip.ParseAddr(t.IP); err == nil {
		return netip.AddrPortFrom(addr, uint16(t.Port)).String() // Ports fit.
	}
	return t.ID + ":" + strconv.Itoa(int(t.Port))
}

// Place is the machine or address with its port, whichever interface has it.
func (t Target) Place() Target {
	if t.IP != "" {
		return Target{IP: t.IP, Port: t.Port}
	}
	return Target{ID: t.ID, Port: t.Port}
}

// Member is a backend in a group.
type Member struct {
	Target
	Weight      int
	Description string
}

// Slot is the place of a member in one group.
type Slot struct {
	GroupID string
	Target  Target
}

// In returns the target's slot in a group.
func (t Target) In(groupID string) Slot { return Slot{GroupID: groupID, Target: t} }
