// Package lb is the one engine behind both kinds of load balancer. It compares a desired
// state with an observed one, plans the difference as a value, and applies the plan through
// a driver. It knows no product and no Kubernetes client.
package lb

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Observed is what the cloud holds for one Service. The engine never changes one that it has handed out.
type Observed struct {
	// Instance is nil if there is none. Groups and firewalls can outlive it.
	Instance     *Instance
	Listeners    []Listener
	Groups       []Group
	Firewalls    []Firewall
	Certificates []Certificate
	// ElasticIPs holds the addresses that were asked about, if the account has them.
	ElasticIPs map[string]ElasticIP
	// Expiries says when certificates of the account expire, by id, as far as the driver has read them.
	Expiries map[string]time.Time
	// CertificateExpiry is when the first certificate of the listeners expires, if known. A sync works it out at its end.
	CertificateExpiry time.Time
	// An error here says that the part is unknown, which is not the same as empty.
	FirewallErr, CertificateErr, AddressErr error
}

// Instance is a load balancer.
type Instance struct {
	ID, VPCID string
	// A balancer has either an address or a host name.
	Address, Hostname string
	// PublicIPs are the elastic IPs that are bound to it.
	PublicIPs []string
	// Provisioning lasts until the instance takes listeners, which a Failed one never will.
	Provisioning, Failed bool
	// Deletion and console edits can each be locked.
	DeleteProtected, EditProtected bool
	Settings                       setting.Settings
	Tags                           map[string]string
	// FirewallOwners maps the firewalls that this cluster made to the default names of their Services.
	FirewallOwners map[string]string
	// Predecessors are the default names under which Services of the same name have left a firewall on it.
	Predecessors []string
}

// Port identifies a listener. End is set for a range that starts at Number.
type Port struct {
	Protocol    setting.Protocol
	Number, End int32
}

func (p Port) String() string {
	if p.End != 0 {
		return fmt.Sprintf("%d-%d/%s", p.Number, p.End, p.Protocol)
	}
	return fmt.Sprintf("%d/%s", p.Number, p.Protocol)
}

// Overlaps reports whether two listeners cannot exist side by side.
func (p Port) Overlaps(other Port) bool {
	return p.Protocol.Transport() == other.Protocol.Transport() &&
		p.Number <= max(other.Number, other.End) && other.Number <= max(p.Number, p.End)
}

// transport is the port as a firewall sees it.
func (p Port) transport() Port {
	p.Protocol = p.Protocol.Transport()
	return p
}

// Listener is a port of a balancer.
type Listener struct {
	Port
	// ID is empty where the port identifies the listener.
	ID          string
	Description string
	GroupID     string
	// RedirectTo is the HTTPS port that an HTTP listener sends clients to.
	RedirectTo int32
	Stopped    bool
	Settings   setting.Settings
}

// Group is a set of backends.
type Group struct {
	ID, Name string
	// Protocol is that of the listeners, where groups have one.
	Protocol setting.Protocol
	// AnyPort groups serve a port range. DualStack groups take IPv6 backends, and with
	// Affinity keep a client in its address family.
	AnyPort, DualStack, Affinity bool
	// UsedElsewhere is set if something other than this balancer's listeners points at the group.
	UsedElsewhere bool
	// Changing is set while a job runs on the group, whose outcome its members do not show yet.
	Changing bool
	Settings setting.Settings
	Tags     map[string]string
	Members  []Member
}

// ByAddress reports whether the group takes addresses rather than instances and interfaces.
func (g Group) ByAddress() bool { return g.Settings[setting.ServerGroupType] == "Ip" }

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

// place is the machine or address with its port, whichever interface has it.
func (t Target) place() Target {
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

// Firewall enforces a Service's source ranges: an access control list or a security group.
type Firewall struct {
	ID    string
	Rules []SourceRule
	// inherited is set if an earlier Service of the same name made it. It is replaced, never changed.
	inherited bool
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

func (r SourceRule) sameAs(other SourceRule) bool {
	return r.Source == other.Source && r.Accept == other.Accept && r.Priority == other.Priority && r.Ports == other.Ports
}

// Certificate is a certificate that we uploaded from a Secret.
type Certificate struct {
	ID, Name string
	// Expires is zero if it is not known.
	Expires time.Time
}

// ElasticIP is a public address of the account.
type ElasticIP struct {
	ID, Address string
	// BoundTo is the id of whatever holds the address.
	BoundTo string
}

// Group finds a group by its id.
func (o *Observed) Group(id string) *Group {
	if i := slices.IndexFunc(o.Groups, func(g Group) bool { return g.ID == id }); i >= 0 {
		return &o.Groups[i]
	}
	return nil
}

// Listener finds a listener by its port.
func (o *Observed) Listener(port Port) *Listener {
	if i := slices.IndexFunc(o.Listeners, func(l Listener) bool { return l.Port == port }); i >= 0 {
		return &o.Listeners[i]
	}
	return nil
}

// listensOn reports whether a listener takes up a port, or a part of it.
func (o *Observed) listensOn(port Port) bool {
	return slices.ContainsFunc(o.Listeners, func(l Listener) bool { return l.Overlaps(port) })
}

// ListenersOf lists the listeners that forward to a group.
func (o *Observed) ListenersOf(groupID string) []Listener {
	var listeners []Listener
	for i := range o.Listeners {
		if o.Listeners[i].GroupID == groupID {
			listeners = append(listeners, o.Listeners[i])
		}
	}
	return listeners
}

// clone copies enough that elements can be replaced. Their maps and slices are shared, and must be replaced whole.
func (o *Observed) clone() *Observed {
	c := *o
	if o.Instance != nil {
		c.Instance = new(*o.Instance)
	}
	c.Listeners, c.Groups = slices.Clone(o.Listeners), slices.Clone(o.Groups)
	c.Firewalls, c.Certificates = slices.Clone(o.Firewalls), slices.Clone(o.Certificates)
	c.ElasticIPs = maps.Clone(o.ElasticIPs)
	return &c
}
