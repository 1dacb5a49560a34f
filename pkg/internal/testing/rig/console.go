package rig

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// Console edits any product from outside, with parameters as pairs of name and value. Of two with one name, the later counts.
func (r *Rig) Console(product, action string, pairs ...string) sim.Reply {
	r.T.Helper()
	reply, err := r.Cloud.Console(product, action, paramsOf(pairs))
	r.Must(err)
	return reply
}

func paramsOf(pairs []string) map[string]string {
	params := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		params[pair[0]] = pair[1]
	}
	return params
}

// Admin is a person at the cloud's console, who works on balancers of one kind. A Rig has one for its own kind.
type Admin struct {
	Kind Kind
	// Racing lets the cloud refuse an edit, as it may while the controller is at work on the same resources.
	Racing bool

	rig *Rig
}

// AdminFor suits a test with balancers of both kinds.
func (r *Rig) AdminFor(kind Kind) Admin { return Admin{Kind: kind, rig: r} }

// Pick chooses a text by the kind.
func (a Admin) Pick(forCLB, forNLB string) string { return Pick(a.Kind, forCLB, forNLB) }

// Do is Console for the kind's product.
func (a Admin) Do(action string, pairs ...string) sim.Reply {
	a.rig.T.Helper()
	reply, err := a.rig.Cloud.Console(a.Pick(sim.ProductSLB, sim.ProductNLB), action, paramsOf(pairs))
	if !a.Racing {
		a.rig.Must(err)
	}
	return reply
}

// MakeBalancer makes a public one, unless the parameters say otherwise, and returns its id.
func (a Admin) MakeBalancer(pairs ...string) string {
	a.rig.T.Helper()
	if a.Kind == CLB {
		return a.Do("CreateLoadBalancer", pairs...).Text("LoadBalancerId")
	}
	usual := []string{
		"AddressType", "Internet", "VpcId", sim.VPCID,
		"ZoneMappings.1.ZoneId", sim.ZoneH, "ZoneMappings.1.VSwitchId", sim.VSwitchH,
		"ZoneMappings.2.ZoneId", sim.ZoneI, "ZoneMappings.2.VSwitchId", sim.VSwitchI,
	}
	return a.Do("CreateLoadBalancer", append(usual, pairs...)...).Text("LoadbalancerId")
}

// MakePrivateBalancer is MakeBalancer with an address in the VPC.
func (a Admin) MakePrivateBalancer(pairs ...string) string {
	a.rig.T.Helper()
	private := Pick(a.Kind, []string{"AddressType", "intranet", "VSwitchId", sim.VSwitchH}, []string{"AddressType", "Intranet"})
	return a.MakeBalancer(append(private, pairs...)...)
}

// DeleteBalancer lifts a balancer's protection, and deletes it.
func (a Admin) DeleteBalancer(id string) {
	a.rig.T.Helper()
	if a.Kind == CLB {
		a.Do("SetLoadBalancerDeleteProtection", "LoadBalancerId", id, "DeleteProtection", "off")
	} else {
		a.Do("UpdateLoadBalancerProtection", "LoadBalancerId", id, "DeletionProtectionEnabled", "false")
	}
	a.Do("DeleteLoadBalancer", "LoadBalancerId", id)
}

// Tag sets a tag of a balancer.
func (a Admin) Tag(id, key, value string) {
	a.rig.T.Helper()
	a.Do("TagResources", "ResourceType", a.Pick("instance", "loadbalancer"), "ResourceId.1", id, "Tag.1.Key", key, "Tag.1.Value", value)
}

// Untag removes tags of a balancer.
func (a Admin) Untag(id string, keys ...string) {
	a.rig.T.Helper()
	for _, key := range keys {
		a.Do("UntagResources", "ResourceType", a.Pick("instance", "loadbalancer"), "ResourceId.1", id, "TagKey.1", key)
	}
}

// MakeCertificate uploads one to the store that the kind uses.
func (a Admin) MakeCertificate() sim.Certificate {
	return a.rig.Cloud.AddCertificate(sim.Certificate{Product: a.Pick(sim.ProductSLB, sim.ProductCAS)})
}

// MakeGroup makes an empty server group, and returns its id. Only an NLB's takes further parameters.
func (a Admin) MakeGroup(balancer, name string, forNLB ...string) string {
	a.rig.T.Helper()
	if a.Kind == CLB {
		return a.Do("CreateVServerGroup", "LoadBalancerId", balancer, "VServerGroupName", name).Text("VServerGroupId")
	}
	return a.Do("CreateServerGroup", append(forNLB, "VpcId", sim.VPCID, "ServerGroupName", name)...).Text("ServerGroupId")
}

// DeleteGroup deletes a server group.
func (a Admin) DeleteGroup(id string) {
	a.rig.T.Helper()
	a.Do(a.Pick("DeleteVServerGroup", "DeleteServerGroup"), a.GroupParam(), id)
}

// GroupParam is the parameter that names a server group.
func (a Admin) GroupParam() string { return a.Pick("VServerGroupId", "ServerGroupId") }

// MakeListener opens a TCP port. Only a CLB's takes further parameters, and leads to the default backends if it has no group.
func (a Admin) MakeListener(balancer string, port int, group, description string, forCLB ...string) {
	a.rig.T.Helper()
	at := []string{"LoadBalancerId", balancer, "ListenerPort", strconv.Itoa(port)}
	params := append(slices.Clone(at), a.GroupParam(), group)
	if group == "" {
		params = append(slices.Clone(at), "BackendServerPort", "30001")
	}
	if description != "" {
		params = append(params, a.Pick("Description", "ListenerDescription"), description)
	}
	if a.Kind == NLB {
		a.Do("CreateListener", append(params, "ListenerProtocol", "TCP")...)
		return
	}
	a.Do("CreateLoadBalancerTCPListener", slices.Concat(params, forCLB, []string{"Bandwidth", "-1"})...)
	a.Do("StartLoadBalancerListener", at...)
}

// OnListener makes a call about a listener.
func (a Admin) OnListener(action string, l sim.Listener, pairs ...string) {
	a.rig.T.Helper()
	at := Pick(a.Kind, []string{"LoadBalancerId", l.LoadBalancerID, "ListenerPort", strconv.Itoa(l.Port)}, []string{"ListenerId", l.ID})
	a.Do(action, append(at, pairs...)...)
}

// EditListener sets attributes of a listener.
func (a Admin) EditListener(l sim.Listener, pairs ...string) {
	a.rig.T.Helper()
	a.OnListener(a.Pick("SetLoadBalancer"+strings.ToUpper(l.Protocol)+"ListenerAttribute", "UpdateListenerAttribute"), l, pairs...)
}

// PointListener makes a listener lead to another group.
func (a Admin) PointListener(l sim.Listener, group string) {
	a.rig.T.Helper()
	a.EditListener(l, Pick(a.Kind, []string{"VServerGroup", "on", "VServerGroupId", group}, []string{"ServerGroupId", group})...)
}

// StopListener stops a listener.
func (a Admin) StopListener(l sim.Listener) {
	a.rig.T.Helper()
	a.OnListener(a.Pick("StopLoadBalancerListener", "StopListener"), l)
}

// DeleteListener deletes a listener.
func (a Admin) DeleteListener(l sim.Listener) {
	a.rig.T.Helper()
	a.OnListener(a.DeleteListenerAction(), l)
}

// DeleteListenerAction is the action that deletes a listener.
func (a Admin) DeleteListenerAction() string {
	return a.Pick("DeleteLoadBalancerListener", "DeleteListener")
}

// AddAction is the action that adds backends.
func (a Admin) AddAction() string {
	return a.Pick("AddVServerGroupBackendServers", "AddServersToServerGroup")
}

// RemoveAction is the action that removes backends.
func (a Admin) RemoveAction() string {
	return a.Pick("RemoveVServerGroupBackendServers", "RemoveServersFromServerGroup")
}

// ReweighAction is the action that changes the weights of backends.
func (a Admin) ReweighAction() string {
	return a.Pick("SetVServerGroupAttribute", "UpdateServerGroupServersAttribute")
}

// OnBackend adds, removes or changes one backend. Without a type, it is a machine.
func (a Admin) OnBackend(action, group string, b sim.Backend) {
	a.rig.T.Helper()
	if b.Type == "" {
		b.Type = a.Pick("ecs", "Ecs")
	}
	fields := map[string]string{"ServerId": b.ServerID, "Port": strconv.Itoa(b.Port), a.Pick("Type", "ServerType"): b.Type}
	if strings.EqualFold(b.Type, "eni") {
		fields["ServerIp"] = b.IP
	}
	if action != a.RemoveAction() {
		fields["Weight"] = strconv.Itoa(b.Weight)
		if b.Description != "" {
			fields["Description"] = b.Description
		}
	}
	params := []string{a.GroupParam(), group}
	if a.Kind == CLB {
		text, _ := json.Marshal([]map[string]string{fields}) // Strings always encode.
		params = append(params, "BackendServers", string(text))
	} else {
		for name, value := range fields {
			params = append(params, "Servers.1."+name, value)
		}
	}
	a.Do(action, params...)
}

// ProxyAttribute is the listener's attribute for the PROXY protocol.
func (a Admin) ProxyAttribute() string {
	return a.Pick("ProxyProtocolV2Enabled", "ProxyProtocolEnabled")
}
