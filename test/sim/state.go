package sim

import (
	"slices"
	"time"
)

// state is everything that the account holds.
type state struct {
	vpcs           *table[VPC]
	vswitches      *table[VSwitch]
	routeTables    *table[RouteTable]
	routes         *table[Route]
	instances      *table[Instance]
	enis           *table[ENI]
	eips           *table[EIP]
	securityGroups *table[SecurityGroup]
	certificates   *table[Certificate]
	acls           *table[ACL]
	clbs           *table[CLB]
	clbListeners   *table[Listener]
	clbGroups      *table[ServerGroup]
	nlbs           *table[NLB]
	nlbListeners   *table[Listener]
	nlbGroups      *table[ServerGroup]
	privateZones   *table[PrivateZone]
	zoneRecords    *table[ZoneRecord]

	bandwidthPackages map[string]bool
	addressOwners     map[string]string // the ENI or balancer that holds each private address
	allocated         map[string]int    // how many addresses each range has handed out
	attachments       map[Backend]int   // how many groups hold each server; see attachmentKey
	securityPolicies  map[string]bool
	claimedGroups     map[string]string        // the NLB group that each listener's running job will switch to
	changingServers   map[string]serversChange // what each NLB group's running job does to its servers
	settledStatus     map[string]string        // the status of each NLB listener before its running job
	lastCertID        int
	recordsMade       int64

	certificateStore string   // the region that ends the ID of a CAS certificate
	refusesECDSA     bool     // SLB takes no certificate with such a key
	nlbZones         []string // the zones in which NLB is sold
}

func newState() state {
	return state{
		vpcs: newTable[VPC]("VPC"), vswitches: newTable[VSwitch]("vSwitch"),
		routeTables: newTable[RouteTable]("route table"), routes: newTable[Route]("route"),
		instances: newTable[Instance]("instance"), enis: newTable[ENI]("ENI"), eips: newTable[EIP]("EIP"),
		securityGroups: newTable[SecurityGroup]("security group"), certificates: newTable[Certificate]("certificate"),
		acls: newTable[ACL]("ACL"), clbs: newTable[CLB]("CLB"), nlbs: newTable[NLB]("NLB"),
		clbListeners: newTable[Listener]("CLB listener"), clbGroups: newTable[ServerGroup]("CLB server group"),
		nlbListeners: newTable[Listener]("NLB listener"), nlbGroups: newTable[ServerGroup]("NLB server group"),
		privateZones: newTable[PrivateZone]("private zone"), zoneRecords: newTable[ZoneRecord]("zone record"),
		bandwidthPackages: map[string]bool{}, addressOwners: map[string]string{},
		allocated: map[string]int{}, attachments: map[Backend]int{}, lastCertID: 20000000,
		certificateStore: "cn-hangzhou", nlbZones: []string{ZoneH, ZoneI, "cn-hangzhou-j", "cn-hangzhou-k"},
		settledStatus:    map[string]string{},
		securityPolicies: map[string]bool{}, claimedGroups: map[string]string{}, changingServers: map[string]serversChange{},
	}
}

type anyTable interface {
	remember() (hideUntil func(time.Time))
	leftovers() []string
}

// tables lists the tables that API calls can change.
func (s *state) tables() []anyTable {
	return []anyTable{
		s.clbs, s.clbListeners, s.clbGroups, s.acls, s.nlbs, s.nlbListeners, s.nlbGroups,
		s.securityGroups, s.certificates, s.eips, s.routes, s.enis, s.zoneRecords,
	}
}

// Snapshot is a copy of what API calls can change, each kind in the order of creation.
type Snapshot struct {
	CLBs           []CLB
	NLBs           []NLB
	NLBGroups      []ServerGroup // all of them, used or not
	ACLs           []ACL
	SecurityGroups []SecurityGroup
	Routes         []Route
	EIPs           []EIP
	Certificates   []Certificate
	ZoneRecords    []ZoneRecord // of every private zone
}

func (s *state) snapshot() Snapshot {
	return Snapshot{
		CLBs: each(s.clbs.all(), s.wholeCLB), NLBs: each(s.nlbs.all(), s.wholeNLB), NLBGroups: copies(s.nlbGroups.all()),
		ACLs: copies(s.acls.all()), SecurityGroups: copies(s.securityGroups.all()), Routes: copies(s.routes.all()),
		EIPs: copies(s.eips.all()), Certificates: copies(s.certificates.all()), ZoneRecords: copies(s.zoneRecords.all()),
	}
}

func (s *state) wholeCLB(stored *CLB) CLB {
	lb := stored.clone()
	lb.Listeners, lb.Groups = copies(s.clbListeners.children(lb.ID)), copies(s.clbGroups.children(lb.ID))
	return lb
}

func (s *state) wholeNLB(stored *NLB) NLB {
	lb := stored.clone()
	lb.Listeners, lb.Groups = copies(s.nlbListeners.children(lb.ID)), copies(s.groupsOfNLB(lb.ID))
	return lb
}

func (s *state) groupsOfNLB(id string) []*ServerGroup {
	var groups []*ServerGroup
	for _, l := range s.nlbListeners.children(id) {
		if g := s.nlbGroups.get(l.GroupID); g != nil && !slices.Contains(groups, g) {
			groups = append(groups, g)
		}
	}
	return groups
}

func copyAll[T resource[T]](c *Cloud, t *table[T], whole func(*T) T) []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return each(t.all(), whole)
}

func copyOne[T resource[T]](c *Cloud, t *table[T], id string, whole func(*T) T) (found T, exists bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stored := t.get(id); stored != nil {
		return whole(stored), true
	}
	return found, false
}

func plain[T resource[T]](stored *T) T { return (*stored).clone() }

// Snapshot copies the account at one moment. Like every copy here, it shows the truth, never a lagging view.
func (c *Cloud) Snapshot() Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.snapshot()
}

// CLBs copies every CLB, with its listeners and groups.
func (c *Cloud) CLBs() []CLB { return copyAll(c, c.clbs, c.wholeCLB) }

// CLB copies one CLB.
func (c *Cloud) CLB(id string) (CLB, bool) { return copyOne(c, c.clbs, id, c.wholeCLB) }

// NLBs copies every NLB, with its listeners and their groups.
func (c *Cloud) NLBs() []NLB { return copyAll(c, c.nlbs, c.wholeNLB) }

// NLB copies one NLB.
func (c *Cloud) NLB(id string) (NLB, bool) { return copyOne(c, c.nlbs, id, c.wholeNLB) }

// NLBGroups copies every NLB server group, used or not.
func (c *Cloud) NLBGroups() []ServerGroup { return copyAll(c, c.nlbGroups, plain) }

// NLBGroup copies one NLB server group.
func (c *Cloud) NLBGroup(id string) (ServerGroup, bool) { return copyOne(c, c.nlbGroups, id, plain) }

// ACLs copies every access control list.
func (c *Cloud) ACLs() []ACL { return copyAll(c, c.acls, plain) }

// SecurityGroups copies every security group.
func (c *Cloud) SecurityGroups() []SecurityGroup { return copyAll(c, c.securityGroups, plain) }

// Routes copies the custom routes of every table.
func (c *Cloud) Routes() []Route { return copyAll(c, c.routes, plain) }

// EIPs copies every elastic IP address.
func (c *Cloud) EIPs() []EIP { return copyAll(c, c.eips, plain) }

// Certificates copies every certificate of SLB and CAS.
func (c *Cloud) Certificates() []Certificate { return copyAll(c, c.certificates, plain) }

// Instance copies one ECS instance.
func (c *Cloud) Instance(id string) (Instance, bool) { return copyOne(c, c.instances, id, plain) }

// ENI copies one network interface.
func (c *Cloud) ENI(id string) (ENI, bool) { return copyOne(c, c.enis, id, plain) }

// Leftovers lists what API callers created and still exists, each as its kind and ID: "CLB lb-...", "route rte-...".
// What was seeded or made at the Console is not among them.
func (c *Cloud) Leftovers() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Concat(each(c.tables(), anyTable.leftovers)...)
}
