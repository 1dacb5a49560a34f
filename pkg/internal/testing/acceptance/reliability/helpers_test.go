package reliability

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	ready     = "LoadBalancerReady"
	inSync    = "LoadBalancerInSync"
	hashLabel = "service.beta.kubernetes.io/hash"
	idLabel   = "service.k8s.alibaba/loadbalancer-id"
)

func kinds() []alibaba.Kind { return []alibaba.Kind{alibaba.CLB, alibaba.NLB} }

// eachKind runs a test in a bubble for each kind.
func eachKind(t *testing.T, options rig.Options, test func(*testing.T, console)) {
	t.Helper()
	for _, kind := range kinds() {
		t.Run(string(kind), func(t *testing.T) {
			rig.Bubble(t, options, func(t *testing.T, r *rig.Rig) { test(t, console{Rig: r, kind: kind}) })
		})
	}
}

func writes(r *rig.Rig) []sim.Call { return r.Cloud.Calls(sim.Match{Writes: true}) }

// balancer is what the two kinds have in common.
type balancer struct {
	ID, Name       string
	Tags           map[string]string
	Listeners      []sim.Listener
	Groups         []sim.ServerGroup
	SecurityGroups []string
}

func balancers(s sim.Snapshot) []balancer {
	var all []balancer
	for _, b := range s.CLBs {
		all = append(all, balancer{b.ID, b.Name, b.Tags, b.Listeners, b.Groups, nil})
	}
	for _, b := range s.NLBs {
		all = append(all, balancer{b.ID, b.Name, b.Tags, b.Listeners, b.Groups, b.SecurityGroupIDs})
	}
	return all
}

func (b balancer) listener(port int) sim.Listener {
	return rig.Find(b.Listeners, func(l sim.Listener) bool { return l.Port == port })
}

func (b balancer) groupOf(port int) sim.ServerGroup {
	id := b.listener(port).GroupID
	return rig.Find(b.Groups, func(g sim.ServerGroup) bool { return g.ID == id })
}

func ours(description string) bool { return strings.HasPrefix(description, "k8s") }

func holdsOurs(group sim.ServerGroup) bool {
	return slices.ContainsFunc(group.Backends, func(b sim.Backend) bool { return ours(b.Description) })
}

// generated matches what the cloud makes up: ids, and the addresses of balancers.
var generated = regexp.MustCompile(`\b[a-z]+-[a-z0-9]{18,}|"(ID|Address|DNSName|PrivateIP|PublicIP|CertPEM|KeyPEM)":"[^"]*"`)

// portrait lists all that the cloud holds, sorted and with names for ids, so that two accounts can be compared.
func portrait(s sim.Snapshot) []string {
	var names []string
	for _, group := range rig.Groups(s) {
		names = append(names, group.ID, group.Name)
	}
	for _, certificate := range s.Certificates {
		names = append(names, certificate.ID, certificate.Domains[0])
	}
	named := strings.NewReplacer(names...)
	var lines []string
	add := func(owner string, part any) {
		text, _ := json.Marshal(part) // Plain data always encodes.
		lines = append(lines, fmt.Sprintf("%T %s %s", part, owner, generated.ReplaceAllString(named.Replace(string(text)), "*")))
	}
	for _, b := range balancers(s) {
		for _, listener := range b.Listeners {
			add(b.Name, listener)
		}
	}
	for _, b := range s.CLBs {
		// This tag stays on a reused instance for ever, so it only tells whether a Service got as far as setting it.
		if !slices.ContainsFunc(b.Groups, holdsOurs) {
			delete(b.Tags, "kubernetes.reused.by.user")
		}
		b.Listeners, b.Groups = nil, nil
		add("", b)
	}
	for _, b := range s.NLBs {
		b.Listeners, b.Groups = nil, nil
		add("", b)
	}
	for _, group := range rig.Groups(s) {
		for _, backend := range group.Backends {
			add(group.Name, backend)
		}
		group.Backends = nil
		add("", group)
	}
	for _, acl := range s.ACLs {
		for _, entry := range acl.Entries {
			add(acl.Name, entry)
		}
		acl.Entries = nil
		add("", acl)
	}
	for _, group := range s.SecurityGroups {
		for _, rule := range group.Rules {
			add(group.Name, rule)
		}
		group.Rules = nil
		add("", group)
	}
	for _, eip := range s.EIPs {
		add("", eip)
	}
	for _, certificate := range s.Certificates {
		add("", certificate)
	}
	slices.Sort(lines)
	return lines
}

// difference shows the lines that only one of two portraits has.
func difference(want, got []string) string {
	count := map[string]int{}
	for _, line := range want {
		count[line]--
	}
	for _, line := range got {
		count[line]++
	}
	var lines []string
	for line, n := range count {
		if n != 0 {
			lines = append(lines, fmt.Sprintf("%+d %s", n, line))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// console makes a person's edits on a balancer of one kind.
type console struct {
	*rig.Rig
	kind alibaba.Kind
	// racing edits may be refused, as the controller is at work on the same resources.
	racing bool
}

// pick returns what suits the kind.
func (c console) pick(clb, nlb string) string {
	if c.kind == alibaba.CLB {
		return clb
	}
	return nlb
}

func (c console) do(action string, pairs ...string) sim.Reply {
	params := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		params[pair[0]] = pair[1]
	}
	reply, err := c.Cloud.Console(c.pick(sim.ProductSLB, sim.ProductNLB), action, params)
	if !c.racing {
		c.Must(err)
	}
	return reply
}

func (c console) balancer(id string) balancer {
	return rig.Find(balancers(c.Cloud.Snapshot()), func(b balancer) bool { return b.ID == id })
}

func (c console) balancerOf(service *v1.Service) balancer {
	return c.balancer(c.Get(service).Labels[idLabel])
}

func (c console) createInstance() string {
	if c.kind == alibaba.CLB {
		return c.do("CreateLoadBalancer", "LoadBalancerName", "by-hand", "LoadBalancerSpec", "slb.s1.small").Text("LoadBalancerId")
	}
	return c.do("CreateLoadBalancer", "LoadBalancerName", "by-hand", "AddressType", "Intranet", "VpcId", sim.VPCID,
		"ZoneMappings.1.ZoneId", sim.ZoneH, "ZoneMappings.1.VSwitchId", sim.VSwitchH,
		"ZoneMappings.2.ZoneId", sim.ZoneI, "ZoneMappings.2.VSwitchId", sim.VSwitchI).Text("LoadbalancerId")
}

func (c console) deleteInstance(id string) {
	if c.kind == alibaba.CLB {
		c.do("SetLoadBalancerDeleteProtection", "LoadBalancerId", id, "DeleteProtection", "off")
	} else {
		c.do("UpdateLoadBalancerProtection", "LoadBalancerId", id, "DeletionProtectionEnabled", "false")
	}
	c.do("DeleteLoadBalancer", "LoadBalancerId", id)
}

func (c console) createGroup(instance, name string) string {
	if c.kind == alibaba.CLB {
		return c.do("CreateVServerGroup", "LoadBalancerId", instance, "VServerGroupName", name).Text("VServerGroupId")
	}
	return c.do("CreateServerGroup", "VpcId", sim.VPCID, "ServerGroupName", name).Text("ServerGroupId")
}

func (c console) deleteGroup(id string) {
	c.do(c.pick("DeleteVServerGroup", "DeleteServerGroup"), c.groupParam(), id)
}

func (c console) createListener(instance string, port int, group string) {
	params := []string{"LoadBalancerId", instance, "ListenerPort", strconv.Itoa(port)}
	if c.kind == alibaba.CLB {
		c.do("CreateLoadBalancerTCPListener", append(params, "Bandwidth", "-1", "VServerGroupId", group, "Description", "by-hand")...)
		c.do("StartLoadBalancerListener", params...)
	} else {
		c.do("CreateListener", append(params, "ListenerProtocol", "TCP", "ServerGroupId", group, "ListenerDescription", "by-hand")...)
	}
}

// onListener is the parameters that name a listener.
func (c console) onListener(l sim.Listener, more ...string) []string {
	if c.kind == alibaba.CLB {
		return append(more, "LoadBalancerId", l.LoadBalancerID, "ListenerPort", strconv.Itoa(l.Port))
	}
	return append(more, "ListenerId", l.ID)
}

func (c console) deleteListener(l sim.Listener) {
	c.do(c.pick("DeleteLoadBalancerListener", "DeleteListener"), c.onListener(l)...)
}

func (c console) stopListener(l sim.Listener) {
	c.do(c.pick("StopLoadBalancerListener", "StopListener"), c.onListener(l)...)
}

func (c console) editListener(l sim.Listener, pairs ...string) {
	if c.kind == alibaba.CLB && pairs[0] == c.groupParam() {
		pairs = append(pairs, "VServerGroup", "on")
	}
	c.do(c.pick("SetLoadBalancerTCPListenerAttribute", "UpdateListenerAttribute"), c.onListener(l, pairs...)...)
}

func (c console) groupParam() string { return c.pick("VServerGroupId", "ServerGroupId") }

func (c console) addAction() string {
	return c.pick("AddVServerGroupBackendServers", "AddServersToServerGroup")
}

func (c console) removeAction() string {
	return c.pick("RemoveVServerGroupBackendServers", "RemoveServersFromServerGroup")
}

func (c console) reweighAction() string {
	return c.pick("SetVServerGroupAttribute", "UpdateServerGroupServersAttribute")
}

// onBackend adds, removes or changes one backend.
func (c console) onBackend(action, group string, b sim.Backend) {
	fields := map[string]string{"ServerId": b.ServerID, "Port": strconv.Itoa(b.Port), c.pick("Type", "ServerType"): b.Type}
	if strings.EqualFold(b.Type, "eni") {
		fields["ServerIp"] = b.IP
	}
	if action != c.removeAction() {
		fields["Weight"], fields["Description"] = strconv.Itoa(b.Weight), b.Description
	}
	params := []string{c.groupParam(), group}
	if c.kind == alibaba.CLB {
		text, _ := json.Marshal([]map[string]string{fields}) // Strings always encode.
		params = append(params, "BackendServers", string(text))
	} else {
		for name, value := range fields {
			params = append(params, "Servers.1."+name, value)
		}
	}
	c.do(action, params...)
}

func (c console) foreignBackend(machine sim.Instance) sim.Backend {
	return sim.Backend{ServerID: machine.ID, Type: c.pick("ecs", "Ecs"), IP: machine.PrivateIP, Port: 22, Weight: 7, Description: "by-hand"}
}

// addForeignBackend puts a machine that is no node into a group.
func (c console) addForeignBackend(group string, machine sim.Instance) {
	c.onBackend(c.addAction(), group, c.foreignBackend(machine))
}

// addForeignPort gives an instance a listener, a group and a backend that are no Service's, and returns the group.
func (c console) addForeignPort(instance string, port int, machine sim.Instance) string {
	group := c.createGroup(instance, "by-hand-"+strconv.Itoa(port))
	c.addForeignBackend(group, machine)
	c.createListener(instance, port, group)
	return group
}
