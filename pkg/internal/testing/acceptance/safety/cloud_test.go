package safety

import (
	"cmp"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// What the cloud holds. The tests give each port number to one instance only.

// balancer is what the two kinds have in common.
type balancer struct {
	ID, Name, Address string
	Public            bool
	Tags              map[string]string
	Listeners         []sim.Listener
	SecurityGroups    []string
}

func balancers(s sim.Snapshot) []balancer {
	var all []balancer
	for _, i := range s.CLBs {
		all = append(all, balancer{i.ID, i.Name, i.Address, i.AddressType == "internet", i.Tags, i.Listeners, nil})
	}
	for _, i := range s.NLBs {
		public := i.AddressType == "Internet" || i.IPv6AddressType == "Internet"
		all = append(all, balancer{i.ID, i.Name, i.DNSName, public, i.Tags, i.Listeners, i.SecurityGroupIDs})
	}
	return all
}

func balancerIn(s sim.Snapshot, id string) balancer {
	return rig.Find(balancers(s), func(i balancer) bool { return i.ID == id })
}

func (b bench) balancer(id string) balancer { return balancerIn(b.Cloud.Snapshot(), id) }

func listeners(s sim.Snapshot) []sim.Listener {
	var all []sim.Listener
	for _, instance := range balancers(s) {
		all = append(all, instance.Listeners...)
	}
	return all
}

func listenerOn(s sim.Snapshot, port int) sim.Listener {
	return rig.Find(listeners(s), func(l sim.Listener) bool { return l.Port == port })
}

func groupBehind(s sim.Snapshot, port int) sim.ServerGroup {
	id := listenerOn(s, port).GroupID
	return rig.Find(rig.Groups(s), func(g sim.ServerGroup) bool { return g.ID == id })
}

func (b bench) listener(port int) sim.Listener {
	b.t.Helper()
	listener := listenerOn(b.Cloud.Snapshot(), port)
	if listener.ID == "" {
		b.t.Fatalf("nothing listens on port %d", port)
	}
	return listener
}

func (b bench) group(port int) sim.ServerGroup {
	b.t.Helper()
	return groupBehind(b.Cloud.Snapshot(), b.listener(port).Port)
}

// attribute reads a setting of a port in lower case, from its listener or else from its group.
func (b bench) attribute(port int, name string) string {
	b.t.Helper()
	return strings.ToLower(cmp.Or(b.listener(port).Attributes[name], b.group(port).Attributes[name]))
}

// weights maps the backends of a port, by a machine's name or a pod's address, to their weights.
func (b bench) weights(port int) map[string]int {
	b.t.Helper()
	weights := map[string]int{}
	for _, backend := range b.group(port).Backends {
		machine, _ := b.Cloud.Instance(backend.ServerID)
		weights[cmp.Or(machine.Name, backend.IP)] = backend.Weight
	}
	return weights
}

// served is the certificate that a port presents.
func (b bench) served(port int) string {
	b.t.Helper()
	id := b.listener(port).Attributes[pick(b, "ServerCertificateId", "CertificateIds")]
	return rig.Find(b.Cloud.Certificates(), func(c sim.Certificate) bool { return c.ID == id }).CertPEM
}

func runs(listener sim.Listener) bool {
	return listener.ID != "" && !strings.EqualFold(listener.Status, "stopped")
}

func reaches(s sim.Snapshot, client string, listener sim.Listener) bool {
	return runs(listener) && rig.Admits(s, listener, client)
}

// openTo lists the ports that a client can reach.
func openTo(s sim.Snapshot, client string) []int {
	var ports []int
	for _, listener := range listeners(s) {
		if reaches(s, client, listener) {
			ports = append(ports, listener.Port)
		}
	}
	slices.Sort(ports)
	return ports
}
