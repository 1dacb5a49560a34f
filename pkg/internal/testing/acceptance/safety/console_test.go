package safety

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// What a person does at the console.

func (b bench) console(action string, pairs ...string) sim.Reply {
	b.t.Helper()
	return b.Console(pick(b, sim.ProductSLB, sim.ProductNLB), action, pairs...)
}

// makeInstance makes a private instance.
func (b bench) makeInstance(more ...string) string {
	b.t.Helper()
	if b.kind == clb {
		params := append(more, "AddressType", "intranet", "VSwitchId", sim.VSwitchH)
		return b.console("CreateLoadBalancer", params...).Text("LoadBalancerId")
	}
	params := append(more, "AddressType", "Intranet", "VpcId", sim.VPCID,
		"ZoneMappings.1.ZoneId", sim.ZoneH, "ZoneMappings.1.VSwitchId", sim.VSwitchH,
		"ZoneMappings.2.ZoneId", sim.ZoneI, "ZoneMappings.2.VSwitchId", sim.VSwitchI)
	return b.console("CreateLoadBalancer", params...).Text("LoadbalancerId")
}

// makePort opens a TCP port that leads round robin to a machine called "legacy", and returns its group.
func (b bench) makePort(instance string, port int, description string) string {
	b.t.Helper()
	var group string
	listener := []string{"LoadBalancerId", instance, "ListenerPort", strconv.Itoa(port)}
	if b.kind == clb {
		group = b.console("CreateVServerGroup", "LoadBalancerId", instance, "VServerGroupName", "by-hand").Text("VServerGroupId")
		b.console("CreateLoadBalancerTCPListener",
			append(listener, "Bandwidth", "-1", "Scheduler", "rr", "VServerGroupId", group, "Description", description)...)
		b.console("StartLoadBalancerListener", listener...)
	} else {
		group = b.console("CreateServerGroup", "VpcId", sim.VPCID, "ServerGroupName", "by-hand", "Scheduler", "Rr").Text("ServerGroupId")
		b.console("CreateListener",
			append(listener, "ListenerProtocol", "TCP", "ServerGroupId", group, "ListenerDescription", description)...)
	}
	b.addLegacyBackend(group)
	return group
}

func (b bench) addLegacyBackend(group string) {
	b.t.Helper()
	machine := b.Cloud.AddInstance(sim.Instance{Name: "legacy"})
	if b.kind == clb {
		backends := fmt.Sprintf(`[{"ServerId":%q,"Port":"22","Description":"by-hand"}]`, machine.ID)
		b.console("AddVServerGroupBackendServers", "VServerGroupId", group, "BackendServers", backends)
		return
	}
	b.console("AddServersToServerGroup", "ServerGroupId", group,
		"Servers.1.ServerId", machine.ID, "Servers.1.ServerType", "Ecs", "Servers.1.Port", "22", "Servers.1.Description", "by-hand")
}

// onListener makes a call about the listener of a port.
func (b bench) onListener(action string, port int, pairs ...string) {
	b.t.Helper()
	listener := b.listener(port)
	if b.kind == clb {
		b.console(action, append(pairs, "LoadBalancerId", listener.LoadBalancerID, "ListenerPort", strconv.Itoa(port))...)
		return
	}
	b.console(action, append(pairs, "ListenerId", listener.ID)...)
}

func (b bench) editListener(port int, pairs ...string) {
	b.t.Helper()
	protocol := strings.ToUpper(b.listener(port).Protocol)
	b.onListener(pick(b, "SetLoadBalancer"+protocol+"ListenerAttribute", "UpdateListenerAttribute"), port, pairs...)
}

func (b bench) deleteListenerAction() string {
	return pick(b, "DeleteLoadBalancerListener", "DeleteListener")
}

// timeout is a harmless setting of TCP listeners, as an annotation and as the cloud calls it. Its default is 900.
func (b bench) timeout() (key, attribute string) {
	return pick(b, "established-timeout", "idle-timeout"), pick(b, "EstablishedTimeout", "IdleTimeout")
}

func (b bench) proxyAttribute() string {
	return pick(b, "ProxyProtocolV2Enabled", "ProxyProtocolEnabled")
}
