package compat

import (
	"fmt"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

// This file makes what people, and the official controller, put into the cloud.

func (c *cluster) console(action string, pairs ...string) sim.Reply {
	c.t.Helper()
	return c.Console(pick(c, sim.ProductSLB, sim.ProductNLB), action, pairs...)
}

func (c *cluster) makeInstance(pairs ...string) string {
	c.t.Helper()
	if c.kind == clb {
		return c.console("CreateLoadBalancer", pairs...).Text("LoadBalancerId")
	}
	return c.console("CreateLoadBalancer", append([]string{"AddressType", "Internet", "VpcId", sim.VPCID,
		"ZoneMappings.1.ZoneId", sim.ZoneH, "ZoneMappings.1.VSwitchId", sim.VSwitchH,
		"ZoneMappings.2.ZoneId", sim.ZoneI, "ZoneMappings.2.VSwitchId", sim.VSwitchI}, pairs...)...).Text("LoadbalancerId")
}

func (c *cluster) makeGroup(instance, name string, pairs ...string) string {
	c.t.Helper()
	if c.kind == clb {
		return c.console("CreateVServerGroup", "LoadBalancerId", instance, "VServerGroupName", name).Text("VServerGroupId")
	}
	return c.console("CreateServerGroup", append(pairs, "VpcId", sim.VPCID, "ServerGroupName", name)...).Text("ServerGroupId")
}

// writeNode adds a node to a group, or changes it there.
func (c *cluster) writeNode(action, group, node string, port int32, weight int, description string) {
	c.t.Helper()
	if c.kind == clb {
		c.console(action, "VServerGroupId", group, "BackendServers",
			fmt.Sprintf(`[{"ServerId":%q,"Port":"%d","Weight":"%d","Description":%q}]`, c.InstanceID(node), port, weight, description))
		return
	}
	pairs := []string{"ServerGroupId", group, "Servers.1.ServerId", c.InstanceID(node), "Servers.1.ServerType", "Ecs",
		"Servers.1.Port", strconv.Itoa(int(port)), "Servers.1.Weight", strconv.Itoa(weight)}
	if description != "" {
		pairs = append(pairs, "Servers.1.Description", description)
	}
	c.console(action, pairs...)
}

func (c *cluster) makeListener(instance string, port int, group, description string) {
	c.t.Helper()
	at := []string{"LoadBalancerId", instance, "ListenerPort", strconv.Itoa(port)}
	var optional []string
	if description != "" {
		optional = append(optional, pick(c, "Description", "ListenerDescription"), description)
	}
	if c.kind == nlb {
		c.console("CreateListener", slices.Concat(at, optional, []string{"ListenerProtocol", "TCP", "ServerGroupId", group})...)
		return
	}
	target := []string{"VServerGroupId", group}
	if group == "" {
		target = []string{"BackendServerPort", "30001"}
	}
	c.console("CreateLoadBalancerTCPListener", slices.Concat(at, optional, target, []string{"Bandwidth", "-1", "Scheduler", "wrr"})...)
	c.console("StartLoadBalancerListener", at...)
}

// makeSSH gives an instance a listener 22, with a group that holds node-1. It returns the group.
func (c *cluster) makeSSH(instance string) string {
	c.t.Helper()
	group := c.makeGroup(instance, "ssh")
	c.writeNode(c.addAction(), group, "node-1", 22, 7, "by-hand")
	c.makeListener(instance, 22, group, "by-hand")
	return group
}

// official stops the controller, and leaves the Service "web" as the official one would, with node-1 and node-2 as backends.
func (c *cluster) official(edits ...rig.Edit) *v1.Service {
	c.t.Helper()
	c.Stop()
	s := c.serve("web", c.podsOn("node-1", "node-2"), edits...)
	name, nodePort := takeover.DefaultName(string(s.UID)), s.Spec.Ports[0].NodePort
	tags := []string{"Tag.1.Key", ownerTag, "Tag.1.Value", name, "Tag.2.Key", clusterTag, "Tag.2.Value", rig.ClusterID}
	id := c.makeInstance(append([]string{"LoadBalancerName", name}, tags...)...)
	group := c.makeGroup(id, c.name("web", nodePort), tags...)
	weight := 100
	if s.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
		weight = 1
	}
	for _, node := range []string{"node-1", "node-2"} {
		c.writeNode(c.addAction(), group, node, nodePort, weight, c.name("web", nodePort))
	}
	c.makeListener(id, 80, group, c.name("web", 80))
	return c.markOfficial(s, id)
}

// markOfficial writes the finalizer, labels and status.
func (c *cluster) markOfficial(s *v1.Service, id string) *v1.Service {
	c.t.Helper()
	address := c.balancer(id).Address
	return c.Update(s, func(s *v1.Service) {
		s.Finalizers = []string{pick(c, "service.k8s.alibaba/resources", "service.k8s.alibaba/nlb")}
		s.Labels = map[string]string{idLabel: id, hashLabel: applied.Hash(s)}
		s.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{pick(c, v1.LoadBalancerIngress{IP: address}, v1.LoadBalancerIngress{Hostname: address})}
	})
}

func (c *cluster) untag(id string, keys ...string) {
	c.t.Helper()
	for _, key := range keys {
		c.console("UntagResources", "ResourceType", pick(c, "instance", "loadbalancer"), "ResourceId.1", id, "TagKey.1", key)
	}
}

// proxied reports whether port 80 sends the PROXY protocol.
func (c *cluster) proxied(s *v1.Service) bool {
	return c.listener(c.id(s), 80).Attributes[pick(c, "ProxyProtocolV2Enabled", "ProxyProtocolEnabled")] == "true"
}

// replaced is what kubectl replace does with a manifest: it keeps the status, and nothing else of a controller's.
func replaced(s *v1.Service) {
	s.Labels, s.Finalizers = nil, nil
	delete(s.Annotations, record)
}

// pods is a list of endpoints.
type pods = []discoveryv1.Endpoint
