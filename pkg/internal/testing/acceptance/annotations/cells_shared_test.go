package annotations

import (
	"fmt"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const backendType = "service.beta.kubernetes.io/backend-type"

// members names the backends of a group: nodes by their name, pods by their address.
func (r *subject) members(group sim.ServerGroup) string {
	nodes := map[string]string{r.InstanceID("node-1"): "node-1", r.InstanceID("node-2"): "node-2"}
	var names []string
	for _, backend := range group.Backends {
		if name, isNode := nodes[backend.ServerID]; isNode {
			backend.IP = name
		}
		names = append(names, backend.IP)
	}
	return sorted(names...)
}

func weights(group sim.ServerGroup) string {
	var items []string
	for _, backend := range group.Backends {
		items = append(items, strconv.Itoa(backend.Weight))
	}
	return sorted(items...)
}

func (r *subject) tags() map[string]string { return r.BalancerOf(r.Web).Tags }

func (r *subject) tag(key, value string) { r.Tag(r.BalancerID(r.Web), key, value) }

// reweigh gives the first backend the weight 7 at the console, and audits.
func reweigh(r *subject) string {
	group := r.firstGroup()
	backend := group.Backends[0]
	backend.Weight = 7
	r.OnBackend(r.ReweighAction(), group.ID, backend)
	r.Audit()
	return weights(r.firstGroup())
}

// endPod starts a second pod, and returns the weights while it terminates.
func endPod(r *subject) string {
	stays, ends := r.Pod("node-1", "10.1.0.1"), r.Pod("node-2", "10.1.0.2")
	r.SetEndpoints(r.Web, stays, ends)
	r.Converge()
	r.SetEndpoints(r.Web, stays, rig.Terminating(ends))
	r.Converge()
	return weights(r.firstGroup())
}

// release takes the balancer from the Service and gives it one again.
func release(r *subject) string {
	id := r.BalancerID(r.Web)
	r.update(func(web *v1.Service) { web.Spec.Type = v1.ServiceTypeClusterIP })
	r.Converge()
	left := r.instances()
	r.update(func(web *v1.Service) {
		web.Spec.Type, web.Spec.LoadBalancerClass = v1.ServiceTypeLoadBalancer, rig.Service(r.Kind, "").Spec.LoadBalancerClass
	})
	r.Converge()
	if left == 1 && r.BalancerID(r.Web) == id {
		return "preserved"
	}
	return strconv.Itoa(left) + " left"
}

// followsPorts adds a port to the Service and takes it away again.
func followsPorts(r *subject) string {
	r.update(rig.TCPPorts(80, 81))
	follows := strings.Contains(r.ports(), "tcp:81")
	r.update(rig.TCPPorts(80))
	return strconv.FormatBool(follows)
}

// sharedCells are the annotations that mean the same for both kinds.
func sharedCells(kind rig.Kind) []cell {
	members := one(func(r *subject) string { return r.members(r.firstGroup()) })
	tags := one(func(r *subject) string { return r.tags()["team"] }).
		editedBy(func(r *subject, cloudValue string) { r.tag("team", cloudValue) })
	tags.drifted = "tag team: wanted shop, found a=b"
	released := one(release)
	released.replaces = true
	classless := func(_ *subject, web *v1.Service) { web.Spec.LoadBalancerClass = nil }
	kindOf := one(func(r *subject) string { return strings.Split(r.BalancerID(r.Web), "-")[0] })
	own, other, id := "clb", "nlb", "lb"
	if kind == rig.NLB {
		own, other, id = "nlb", "clb", "nlb"
	}
	// The last few steer the controller and leave no mark in the cloud. What they lead to is tested with each feature.
	steering := func(key string, first, second value, byDefault string, field func(*services.State) any) cell {
		return cell{key: "alicloud-ccm.io/" + key, first: first, second: second, removal: resetTo(byDefault),
			probe: one(func(r *subject) string { return fmt.Sprint(field(r.Reconciler.Desired(kind, r.Get(r.Web)))) })}
	}
	paused := steering("paused", value{"off", "false"}, value{"on", "true"}, "false", func(d *services.State) any { return d.Paused })

	// Under the gate, a type other than nlb hands the Service to another controller. So a CLB has only the absent one.
	typed := cell{key: "type", probe: kindOf, prepare: classless, first: value{"", "lb"}, second: same("nlb"), change: refused}
	if kind == rig.NLB {
		typed.first, typed.second = same("nlb"), same("other")
	}

	// It is left from an instance that the Service has had replaced, so it has no effect.
	reclaim := steering("reclaim", same(id+"-lost"), same(id+"-lost@0123abcd"), "",
		func(d *services.State) any { return d.Values["alicloud-ccm.io/reclaim"] })
	reclaim.with, reclaim.idles = []string{"alicloud-ccm.io/recreate", id + "-lost"}, true
	return []cell{
		typed,
		{key: "alicloud-ccm.io/kind", probe: kindOf, prepare: classless, first: value{own, id}, second: same(other), change: refused},
		{key: "id", probe: one(func(r *subject) string { return r.BalancerID(r.Web) }), first: same("{lb1}"),
			second: same("{lb2}"), change: refused, removal: removal{refusal: "ImmutableSetting"}},
		{key: "force-override-listeners", probe: one(followsPorts), with: []string{"id", "{lb1}"},
			first: same("true"), second: same("false"), removal: resetTo("false")},
		{key: "additional-resource-tags", probe: tags, first: value{"team=shop", "shop"},
			second: value{"team=a=b", "a=b"}, removal: resetTo("")},
		{key: "preserve-lb-on-delete", probe: released, first: value{"true", "preserved"}, second: value{"", "0 left"},
			removal: resetTo("0 left")},
		{key: backendType, probe: members, first: value{"eni", "10.1.0.1"}, second: value{"ecs", "node-1,node-2"},
			removal: resetTo("node-1,node-2")},
		{key: "backend-label", probe: members, first: value{"pool=a", "node-1"}, second: value{"pool=b", "node-2"},
			removal: resetTo("node-1,node-2"),
			prepare: func(r *subject, _ *v1.Service) {
				r.UpdateNode("node-1", func(node *v1.Node) { node.Labels["pool"] = "a" })
				r.UpdateNode("node-2", func(node *v1.Node) { node.Labels["pool"] = "b" })
			}},
		{key: "remove-unscheduled-backend", probe: members, first: value{"on", "node-1"},
			second: value{"off", "node-1,node-2"}, removal: resetTo("node-1,node-2"),
			prepare: func(r *subject, _ *v1.Service) {
				r.UpdateNode("node-2", func(node *v1.Node) { node.Spec.Unschedulable = true })
			}},
		{key: "backend-ip-version", probe: members, with: []string{backendType, "eni"}, first: value{"ipv6", "fd00::1"},
			second: value{"ipv4", "10.1.0.1"}, removal: resetTo("10.1.0.1"),
			prepare: func(r *subject, web *v1.Service) {
				rig.Annotate("ip-version", r.Pick("ipv6", "DualStack"))(web)
				if r.Kind == rig.NLB {
					rig.Annotate("ipv6-address-type", "intranet")(web)
				}
				slice := rig.Slice(web, "ipv6", r.Pod("node-1", "fd00::1"))
				slice.AddressType = discoveryv1.AddressTypeIPv6
				r.SetSlice(slice)
			}},
		{key: "vgroup-port", with: []string{"id", "{lb1}"}, first: value{"{group1}:80", "[node-1,node-2] []"},
			second: value{"{group2}:80", "[] [node-1,node-2]"}, removal: resetTo("[] []"),
			probe: one(func(r *subject) string {
				return fmt.Sprintf("[%s] [%s]", r.members(r.Group(r.expand("{group1}"))), r.members(r.Group(r.expand("{group2}"))))
			})},
		{key: "weight", probe: one(func(r *subject) string {
			return weights(r.Group(r.expand("{group1}")))
		}), with: []string{"id", "{lb1}", "vgroup-port", "{group1}:80"},
			first: value{"60", "30,30"}, second: value{"0", "0,0"}, removal: resetTo("100,100")},
		{key: "default-weight", probe: one(func(r *subject) string { return weights(r.firstGroup()) }), with: []string{"scheduler", "wrr"},
			first: value{"40", "40,40"}, second: value{"1", "1,1"}, removal: resetTo("100,100")},
		{key: "ignore-weight-update", probe: one(reweigh), first: value{"on", "100,7"}, second: value{"off", "100,100"},
			removal: resetTo("100,100")},
		{key: "graceful-shutdown", probe: one(endPod), with: []string{backendType, "eni"}, idles: true,
			first: value{"true", "0,100"}, second: value{"false", "0,100"}, removal: resetTo("0,100")},
		{key: "alicloud-ccm.io/tls-secret", probe: one(func(r *subject) string {
			return r.certificateName(r.BalancerOf(r.Web).Listeners[0])
		}),
			first: value{"{secret1}", "secret1.example.com"}, second: value{"{secret2}", "secret2.example.com"}, removal: kept(),
			prepare: func(r *subject, web *v1.Service) { rig.Annotate("protocol-port", r.Pick("https:80", "tcpssl:80"))(web) }},
		paused,
		steering("readiness-gate", value{"registered", "true"}, value{"healthy", "false"}, "false",
			func(d *services.State) any { return d.GateOnRegistration }),
		steering("drift-policy", value{"report", "true"}, value{"repair", "false"}, "false",
			func(d *services.State) any { return d.ReportDrift }),
		steering("adoption", value{"complete", "true"}, value{"conservative", "false"}, "false",
			func(d *services.State) any { return d.CompleteAdoption }),
		steering("recreate", same("lb-lost"), same("203.0.113.7"), "", func(d *services.State) any { return strings.Join(d.Recreate, ",") }),
		reclaim,
		// The suite moves has what these three do to a Service that has the other kind.
		steering("move-to", same(kind.Word()), value{}, "", func(d *services.State) any { return d.Values[rig.MoveTo] }),
		steering("publish", same("lb-old"), same("nlb-new"), "", func(d *services.State) any { return d.Values[rig.Publish] }),
		steering("retire", same("lb-old"), same("nlb-new"), "", func(d *services.State) any { return d.Values[rig.Retire] }),
		steering("drain-time", same("120"), same("0"), "", func(d *services.State) any { return d.Values["alicloud-ccm.io/drain-time"] }),
	}
}
