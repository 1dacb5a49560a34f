package model

import (
	"maps"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Observed is what the cloud holds for one owner. The engine never changes one that it has handed out.
type Observed struct {
	// Instance is nil if there is none. Groups and firewalls can outlive it.
	Instance     *Instance
	Listeners    []Listener
	Groups       []Group
	Firewalls    []Firewall
	Certificates []Certificate
	// Formers are the default names of the earlier owners whose groups, firewalls or certificates are among these.
	Formers []string
	// ElasticIPs holds the addresses that were asked about, if the account has them.
	ElasticIPs map[string]ElasticIP
	// Expiries says when certificates of the account expire, by id, as far as the driver has read them.
	Expiries map[string]time.Time
	// An error here says that the part is unknown, which is not the same as empty.
	FirewallErr, FirewallOwnersErr, CertificateErr, AddressErr error
}

// Instance is a load balancer.
type Instance struct {
	ID, VPCID string
	// A balancer has either an address or a host name.
	Address, Hostname string
	// PublicIPs are the elastic IPs that are bound to it.
	PublicIPs []string
	// PayType is the cloud's word for subscription or pay-as-you-go.
	PayType string
	// Provisioning lasts until the instance takes listeners, which a Failed one never will.
	Provisioning, Failed bool
	// An Inactive instance forwards nothing. Whether a Locked one does is not known.
	Inactive, Locked bool
	// Deletion and console edits can each be locked.
	DeleteProtected, EditProtected bool
	Settings                       setting.Settings
	Tags                           map[string]string
	// FirewallOwners maps the firewalls that this cluster made to the default names of their owners.
	FirewallOwners map[string]string
	// Predecessors are the default names under which owners of the same name have left a firewall or an upload on it.
	Predecessors []string
	// Offered is set if it was read for a reclaim.
	Offered bool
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
	// ChecksClients is set if it demands a client certificate, and the kind has no setting for that.
	ChecksClients bool
	Settings      setting.Settings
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

// ListensOn reports whether a listener takes up a port, or a part of it.
func (o *Observed) ListensOn(port Port) bool {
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

// Clone copies enough that elements can be replaced. Their maps and slices are shared, and must be replaced whole.
func (o *Observed) Clone() *Observed {
	c := *o
	if o.Instance != nil {
		c.Instance = new(*o.Instance)
	}
	c.Listeners, c.Groups = slices.Clone(o.Listeners), slices.Clone(o.Groups)
	c.Firewalls, c.Certificates = slices.Clone(o.Firewalls), slices.Clone(o.Certificates)
	c.ElasticIPs = maps.Clone(o.ElasticIPs)
	return &c
}

// Firewall finds a firewall by its id.
func (o *Observed) Firewall(id string) *Firewall {
	if i := slices.IndexFunc(o.Firewalls, func(f Firewall) bool { return f.ID == id }); i >= 0 {
		return &o.Firewalls[i]
	}
	return nil
}

// Certificate finds an upload by its id.
func (o *Observed) Certificate(id string) *Certificate {
	if i := slices.IndexFunc(o.Certificates, func(c Certificate) bool { return c.ID == id }); i >= 0 {
		return &o.Certificates[i]
	}
	return nil
}

// CountMembers counts the members of all groups, which share the instance's quota.
func (o *Observed) CountMembers() (count int) {
	for _, group := range o.Groups {
		count += len(group.Members)
	}
	return count
}

// ClusterMark returns the tag which shows that an instance was made for a cluster, and so may not be reused.
// That also protects the API server's balancer.
func (i *Instance) ClusterMark() string {
	for _, key := range []string{OwnerTag, ClusterTag} {
		if _, ok := i.Tags[key]; ok {
			return key
		}
	}
	return ""
}
