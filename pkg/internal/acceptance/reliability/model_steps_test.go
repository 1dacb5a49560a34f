package reliability

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// step does one thing at random, and seldom waits for the controller.
func (m *model) step() {
	slot := m.random.IntN(slots)
	a := m.apps[slot]
	switch roll := m.random.IntN(100); {
	case roll < 6:
		m.rest()
		m.addByHand()
	case roll < 22:
		m.misfortune()
	case roll < 28:
		m.Hurry(m.churnNode)
	case a == nil:
		m.Hurry(func() { m.create(slot) })
	case a.deleting:
		m.rest()
	case roll < 32:
		m.Hurry(func() { m.delete(a) })
	case roll < 38:
		m.tamper(a)
	case roll < 65:
		m.Hurry(func() { m.edit(a) })
	default:
		m.Hurry(func() { m.churnPod(a) })
	}
	time.Sleep(oneOf(m, 0, 30*time.Millisecond, 200*time.Millisecond, time.Second, 3*time.Second, 8*time.Second))
	m.revive()
	m.stopIfFailed()
}

// wish makes a Service what the app asks for.
func (a *app) wish(service *v1.Service) {
	var ports []v1.ServicePort
	for _, port := range a.ports {
		ports = append(ports, rig.TCP(int32(port))) // Ports fit.
	}
	rig.Ports(ports...)(service)
	rig.Annotate("scheduler", a.policy)(service)
	if !a.reused {
		rig.Annotate("additional-resource-tags", "team="+a.tag)(service)
	}
	rig.Unannotate(string(annotation.BackendType))(service)
	service.Spec.ExternalTrafficPolicy, service.Spec.LoadBalancerSourceRanges = v1.ServiceExternalTrafficPolicyCluster, a.ranges
	switch a.mode {
	case "pods":
		rig.ENI(service)
	case "local":
		rig.Local(service)
	}
}

func (a *app) service() *v1.Service { return rig.Service(a.kind, a.name, a.wish) }

func (a *app) String() string {
	return fmt.Sprintf("%s %s reused=%t %s %v %v %s %v", a.kind, a.name, a.reused, a.mode, a.ports, a.ranges, a.policy, a.pods)
}

// reroll changes one of the app's wishes.
func (m *model) reroll(a *app, what int) {
	switch base := 100 * (a.slot + 1); what {
	case 0:
		next := oneOf(m, []int{base}, []int{base, base + 1}, []int{base + 1, base + 2})
		for _, port := range a.ports {
			a.droppedPorts[port] = a.droppedPorts[port] || !slices.Contains(next, port)
		}
		a.ports = next
	case 1:
		a.mode = oneOf(m, "cluster", "local", "pods", "pods")
	case 2:
		if !a.reused || a.kind == annotation.CLB {
			a.ranges = oneOf(m, nil, []string{"203.0.113.0/24"}, []string{"198.51.100.0/24"}, []string{"192.0.2.0/24", "203.0.113.0/24"})
			a.restricted = a.restricted && len(a.ranges) > 0
		}
	default:
		a.tag, a.policy = oneOf(m, "a", "b"), oneOf(m, "rr", "wrr")
	}
}

func (m *model) create(slot int) {
	m.serial++
	a := &app{console: console{Rig: m.Rig, kind: oneOf(m, kinds()...), racing: true}, name: fmt.Sprint("app", m.serial), slot: slot, reused: m.random.IntN(3) == 0}
	a.forgetThePast()
	for what := range 4 {
		m.reroll(a, what)
	}
	a.pods = []pod{m.newPod(), m.newPod()}
	a.forgetThePast()
	m.change(func() { m.apps[slot] = a })
	m.publishPods(a, nil)
	service := a.service()
	if a.reused {
		rig.Annotate("id", m.reused[a.kind], "force-override-listeners", "true")(service)
	}
	m.Create(service)
}

func (m *model) edit(a *app) {
	m.change(func() { m.reroll(a, m.random.IntN(4)) })
	m.note("edit %s", a)
	m.Update(a.service(), a.wish)
}

func (m *model) delete(a *app) {
	m.note("delete %s", a)
	m.change(func() { a.deleting = true })
	m.Delete(a.service())
	m.Must(m.Client.DiscoveryV1().EndpointSlices("default").Delete(m.t.Context(), a.name+"-main", metav1.DeleteOptions{}))
	for _, p := range a.pods {
		m.Cloud.RemovePodAddress(p.ip)
	}
}

func (m *model) newPod() pod {
	m.serial++
	nodes := slices.DeleteFunc(slices.Sorted(maps.Keys(m.nodes)), func(name string) bool { return m.nodes[name].DeletionTimestamp != nil })
	return pod{ip: fmt.Sprintf("10.1.%d.%d", m.serial/250%250, m.serial%250+1), node: oneOf(m, nodes...)}
}

// setPods replaces an app's pods.
func (m *model) setPods(a *app, pods []pod) {
	old := a.pods
	m.change(func() {
		for _, p := range a.readyPods() {
			a.lostPod[p.node] = a.lostPod[p.node] || !slices.Contains(pods, p)
		}
		a.pods = pods
		a.notePods()
	})
	m.publishPods(a, old)
}

func (m *model) publishPods(a *app, old []pod) {
	m.note("pods of %s", a)
	var endpoints []discoveryv1.Endpoint
	for _, p := range a.pods {
		endpoint := m.Pod(p.node, p.ip)
		if p.terminating {
			endpoint = rig.Terminating(endpoint)
		}
		endpoints = append(endpoints, endpoint)
	}
	base := int32(100 * (a.slot + 1)) // Ports fit.
	m.SetEndpoints(rig.Service(a.kind, a.name, rig.Ports(rig.TCP(base), rig.TCP(base+1), rig.TCP(base+2))), endpoints...)
	for _, gone := range old {
		if !slices.ContainsFunc(a.pods, func(p pod) bool { return p.ip == gone.ip }) {
			m.Cloud.RemovePodAddress(gone.ip)
		}
	}
}

func (m *model) churnPod(a *app) {
	pods := slices.Clone(a.pods)
	switch i := m.random.IntN(len(pods) + 2); {
	case i >= len(pods):
		pods = append(pods, m.newPod())
	case pods[i].terminating || m.random.IntN(3) == 0:
		pods = slices.Delete(pods, i, i+1)
	default:
		pods[i].terminating = true
	}
	m.setPods(a, pods)
}

// churnNode removes a node with its pods, or brings it back. The first one stays.
func (m *model) churnNode() {
	name := fmt.Sprint("node-", 1+m.random.IntN(nodeCount-1))
	node, nodes := m.nodes[name], m.Client.CoreV1().Nodes()
	m.note("%s comes back: %t", name, !m.hasNode(name))
	if !m.hasNode(name) {
		m.change(func() { node.DeletionTimestamp = nil })
		_, err := nodes.Create(m.t.Context(), node, metav1.CreateOptions{})
		m.Must(err)
		return
	}
	m.change(func() { node.DeletionTimestamp, m.lostNodes[name] = new(metav1.Now()), true })
	for _, a := range m.live() {
		m.setPods(a, slices.DeleteFunc(slices.Clone(a.pods), func(p pod) bool { return p.node == name }))
	}
	m.Must(nodes.Delete(m.t.Context(), name, metav1.DeleteOptions{}))
}

func (m *model) hasNode(name string) bool { return m.nodes[name].DeletionTimestamp == nil }

// misfortune makes one of the next calls go wrong, or takes the cloud, the cluster or the controller away.
func (m *model) misfortune() {
	all := append(ways(), way{name: "throttled", fault: sim.Fault{Code: "Throttling.User"}, repeats: true},
		way{name: "server error", fault: sim.Fault{Code: "InternalError"}, repeats: true},
		way{name: "read fails", fault: sim.Fault{Match: sim.Match{Reads: true}, Code: "InternalError"}, repeats: true})
	switch roll := m.random.IntN(len(all) + 3); roll - len(all) {
	case 0:
		down := m.random.IntN(2) == 0
		m.note("the cloud is down: %t", down)
		m.Cloud.SetOutage(down)
	case 1:
		down := m.random.IntN(2) == 0
		m.note("the cluster refuses writes: %t", down)
		m.RefusePatches(down)
	case 2:
		if m.restarts {
			m.Crash()
		}
	default:
		w := all[roll]
		fault := w.fault
		fault.Writes, fault.Nth, fault.Times = !fault.Reads, 1+m.random.IntN(5), 1
		if w.repeats {
			fault.Times = pastRetries
		}
		if w.kills && m.restarts {
			fault.After = func(sim.Call) { m.Crash() }
		}
		m.note("fault at call %d: %s", fault.Nth, w.name)
		m.needsAudit, m.unseen = m.needsAudit || fault.Code == "OperationDenied", m.unseen || fault.Invisible > 0
		m.Cloud.Inject(fault)
	}
}

// tamper damages one of an app's ports at the console, whatever the controller is doing.
func (m *model) tamper(a *app) {
	b, port, how := a.balancerOf(a.service()), oneOf(m, a.ports...), m.random.IntN(4)
	m.note("tamper with port %d of %s in way %d", port, a.name, how)
	m.change(func() { a.tampered = true })
	m.needsAudit = true
	group := b.groupOf(port)
	backend := rig.Find(group.Backends, func(b sim.Backend) bool { return ours(b.Description) })
	switch backend.Weight = 33; how {
	case 0:
		a.deleteListener(b.listener(port))
	case 1:
		a.stopListener(b.listener(port))
	case 2:
		a.onBackend(a.removeAction(), group.ID, backend)
	default:
		a.onBackend(a.reweighAction(), group.ID, backend)
	}
}

// addByHand adds a backend or a port to a Service's balancer. It follows a rest, as nothing can protect what appears between a read and a write.
func (m *model) addByHand() {
	if len(m.live()) == 0 {
		return
	}
	a := oneOf(m, m.live()...)
	b := a.balancerOf(a.service())
	added := &addition{console: a.console, instance: b.ID}
	if !a.reused {
		added.owner = a
	}
	if m.random.IntN(2) == 0 {
		added.group = b.groupOf(a.ports[0]).ID
		a.addForeignBackend(added.group, m.stranger)
	} else {
		added.port, added.group = 23, a.addForeignPort(b.ID, 23, m.stranger)
	}
	m.note("added port %d with %s to %s", added.port, added.group, a.name)
	m.protect(added)
}

func (m *model) protect(added *addition) {
	if added.looks = added.in(m.Cloud.Snapshot()); added.looks == "" {
		m.t.Fatalf("the console did not add %s", added.group)
	}
	m.change(func() { m.additions = append(m.additions, added) })
}

// withdrawAdditions takes back what addByHand added, with any group that was left for its sake.
func (m *model) withdrawAdditions() {
	lasting := len(kinds())
	withdrawn := slices.Clone(m.additions[lasting:])
	m.change(func() { m.additions = m.additions[:lasting] })
	for _, added := range withdrawn {
		if added.port != 0 {
			added.deleteListener(added.balancer(added.instance).listener(added.port))
		}
		added.onBackend(added.removeAction(), added.group, added.foreignBackend(m.stranger))
		added.deleteGroup(added.group) // The cloud refuses that while it is in use.
	}
}
