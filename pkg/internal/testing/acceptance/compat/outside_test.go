package compat

import (
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

// This file makes what people, and the official controller, put into the cloud.

// makeSSH gives an instance a listener 22, with a group that holds node-1. It returns the group.
func makeSSH(r *rig.Rig, instance string) string {
	r.T.Helper()
	group := r.MakeGroup(instance, "ssh")
	writeNode(r, r.AddAction(), group, "node-1", 22, 7, "by-hand")
	r.MakeListener(instance, 22, group, "by-hand")
	return group
}

// official stops the controller, and leaves the Service "web" as the official one would, with node-1 and node-2 as backends.
func official(r *rig.Rig, edits ...rig.Edit) *v1.Service {
	r.T.Helper()
	r.Stop()
	s := r.CreateWithPods("web", r.PodsOn("node-1", "node-2"), edits...)
	name, nodePort := takeover.DefaultName(string(s.UID)), s.Spec.Ports[0].NodePort
	tags := []string{"Tag.1.Key", rig.OwnerTag, "Tag.1.Value", name, "Tag.2.Key", rig.ClusterTag, "Tag.2.Value", rig.ClusterID}
	id := r.MakeBalancer(append([]string{"LoadBalancerName", name}, tags...)...)
	group := r.MakeGroup(id, officialName(r, "web", nodePort), tags...)
	weight := 100
	if s.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
		weight = 1
	}
	for _, node := range []string{"node-1", "node-2"} {
		writeNode(r, r.AddAction(), group, node, nodePort, weight, officialName(r, "web", nodePort))
	}
	r.MakeListener(id, 80, group, officialName(r, "web", 80))
	return markOfficial(r, s, id)
}

// markOfficial writes the finalizer, labels and status.
func markOfficial(r *rig.Rig, s *v1.Service, id string) *v1.Service {
	r.T.Helper()
	address := r.Balancer(id).Address
	return r.Update(s, func(s *v1.Service) {
		s.Finalizers = []string{r.Pick("service.k8s.alibaba/resources", "service.k8s.alibaba/nlb")}
		s.Labels = map[string]string{rig.BalancerLabel: id, rig.HashLabel: rig.OfficialHash(s)}
		s.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{rig.Pick(r.Kind, v1.LoadBalancerIngress{IP: address},
			v1.LoadBalancerIngress{Hostname: address})}
	})
}

// proxied reports whether port 80 sends the PROXY protocol.
func proxied(r *rig.Rig, s *v1.Service) bool {
	return r.BalancerOf(s).Listener(80).Attributes[r.ProxyAttribute()] == "true"
}

// replaced is what kubectl replace does with a manifest: it keeps the status, and nothing else of a controller's.
func replaced(s *v1.Service) {
	s.Labels, s.Finalizers = nil, nil
	delete(s.Annotations, rig.RecordAnnotation)
}

// pods is a list of endpoints.
type pods = []discoveryv1.Endpoint

// writeNode adds a node to a group, or changes it there.
func writeNode(r *rig.Rig, action, group, node string, port int32, weight int, description string) {
	r.T.Helper()
	r.OnBackend(action, group, sim.Backend{ServerID: r.InstanceID(node), Port: int(port), Weight: weight, Description: description})
}
