package reliability

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// machine is an instance and its node.
type machine struct {
	name     string
	instance sim.Instance
	// object is the node as it joins the cluster.
	object *v1.Node
	gone   bool
	// unreadySince is zero while the node is ready.
	unreadySince time.Time

	// The rest tells of the time since the last rest. doubtedAt is when the node first was not ready, if ever.
	doubtedAt         time.Time
	wasGone, wasReady bool
}

func (n *machine) isUnready() bool { return !n.gone && !n.unreadySince.IsZero() }

func (n *machine) isReady() bool { return !n.gone && n.unreadySince.IsZero() }

// isSteady reports whether the node has been there and ready ever since the last rest.
func (n *machine) isSteady() bool { return !n.wasGone && n.doubtedAt.IsZero() }

func (n *machine) forgetThePast() {
	n.doubtedAt = n.unreadySince
	n.wasGone = n.gone
	n.wasReady = n.isReady()
}

func (m *model) addMachine(name string) {
	n := &machine{name: name, wasReady: true}
	n.instance = m.AddNode(name, func(node *v1.Node) { n.object = node })
	m.nodes = append(m.nodes, n)
}

// churnNode removes a node with its pods, or brings it back. The first one stays.
func (m *model) churnNode() {
	n := oneOf(m, m.nodes[1:]...)
	nodes := m.Client.CoreV1().Nodes()
	if n.gone {
		m.note("%s joins", n.name)
		m.change(func() {
			n.gone = false
			n.wasReady = true
		})
		_, err := nodes.Create(m.T.Context(), n.object, metav1.CreateOptions{})
		m.Must(err)
		return
	}
	m.note("%s goes", n.name)
	m.change(func() {
		n.gone = true
		n.wasGone = true
		n.unreadySince = time.Time{}
	})
	for _, a := range m.live() {
		m.setPods(a, slices.DeleteFunc(slices.Clone(a.pods), func(p pod) bool { return p.node == n }))
	}
	m.Must(nodes.Delete(m.T.Context(), n.name, metav1.DeleteOptions{}))
}

// flapNodes makes one node or all of them not ready, or ready again.
func (m *model) flapNodes() {
	if !plays("unready") {
		return
	}
	one := oneOf(m, m.nodes...)
	switch m.random.IntN(6) {
	case 0:
		m.loseContact(m.nodes...)
	case 1, 2:
		m.loseContact(one)
	case 3:
		m.regainContact(one)
	default:
		m.regainContact(m.nodes...)
	}
	if !slices.ContainsFunc(m.nodes, (*machine).isReady) {
		m.tally.add(allNodesUnready)
	}
}

// loseContact does what Kubernetes does about silent nodes: it marks them, and then their pods.
func (m *model) loseContact(nodes ...*machine) {
	for _, n := range nodes {
		if !n.isReady() {
			continue
		}
		m.change(func() {
			n.unreadySince = time.Now()
			if n.doubtedAt.IsZero() {
				n.doubtedAt = n.unreadySince
			}
		})
		m.publishReadiness(n, v1.ConditionUnknown)
	}
	for _, a := range m.live() {
		m.setPods(a, a.pods)
	}
}

// regainContact reports the pods first. Pods that are not ready on a ready node would rightly be taken out.
func (m *model) regainContact(nodes ...*machine) {
	returning := slices.DeleteFunc(slices.Clone(nodes), func(n *machine) bool { return !n.isUnready() })
	m.change(func() {
		for _, n := range returning {
			n.unreadySince = time.Time{}
			n.wasReady = true
		}
	})
	for _, a := range m.live() {
		m.setPods(a, a.pods)
	}
	for _, n := range returning {
		m.publishReadiness(n, v1.ConditionTrue)
	}
}

func (m *model) publishReadiness(n *machine, status v1.ConditionStatus) {
	m.note("%s is ready: %s", n.name, status)
	m.UpdateNode(n.name, func(node *v1.Node) {
		node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: status, LastTransitionTime: metav1.Now()}}
	})
}

type podPhase string

const (
	podStarting    podPhase = "starting"
	podRunning     podPhase = "running"
	podTerminating podPhase = "terminating"
)

type pod struct {
	ip    string
	node  *machine
	phase podPhase
}

func (p pod) String() string { return fmt.Sprint(p.ip, "@", p.node.name, ":", p.phase) }

func (p pod) isRunning() bool { return p.phase == podRunning }

func (p pod) isReady() bool { return p.isRunning() && p.node.isReady() }

// isAt reports whether a backend leads to the pod.
func (p pod) isAt(target string) bool { return target == p.ip || target == p.node.name }

// withNewPod schedules a pod, unless no node is ready.
func (m *model) withNewPod(pods []pod, phase podPhase) []pod {
	nodes := slices.DeleteFunc(slices.Clone(m.nodes), func(n *machine) bool { return !n.isReady() })
	if len(nodes) == 0 {
		return pods
	}
	m.serial++
	ip := fmt.Sprintf("10.1.%d.%d", m.serial/250%250, m.serial%250+1)
	return append(pods, pod{ip: ip, node: oneOf(m, nodes...), phase: phase})
}

func (m *model) churnPod(a *app) {
	pods := slices.Clone(a.pods)
	switch i := m.random.IntN(len(pods) + 2); {
	case i >= len(pods):
		pods = m.withNewPod(pods, oneOf(m, podStarting, podRunning, podRunning))
	case pods[i].phase == podStarting && pods[i].node.isReady():
		pods[i].phase = podRunning
	case !pods[i].isRunning() || m.oneIn(3):
		pods = slices.Delete(pods, i, i+1)
	default:
		pods[i].phase = podTerminating
	}
	m.setPods(a, pods)
}

// setPods replaces an app's pods.
func (m *model) setPods(a *app, pods []pod) {
	old := a.pods
	m.change(func() {
		for _, was := range old {
			stays := slices.ContainsFunc(pods, func(p pod) bool { return p.ip == was.ip && p.phase != podTerminating })
			if was.phase != podTerminating && !stays {
				a.lostPod[was.ip] = true
				a.lostPod[was.node.name] = true
			}
		}
		a.pods = pods
		a.notePods()
	})
	m.publishPods(a, old)
}

func (a *app) notePods() {
	for _, p := range a.pods {
		if p.isReady() {
			a.wasReady[p.ip] = true
			a.wasReady[p.node.name] = true
		}
	}
	a.hadNoPod = a.hadNoPod || !slices.ContainsFunc(a.pods, pod.isRunning)
	a.hadNoReadyPod = a.hadNoReadyPod || !slices.ContainsFunc(a.pods, pod.isReady)
}

func (m *model) publishPods(a *app, old []pod) {
	m.note("pods of %s", a)
	var endpoints []discoveryv1.Endpoint
	for _, p := range a.pods {
		endpoint := m.Pod(p.node.name, p.ip)
		endpoint.Conditions = discoveryv1.EndpointConditions{
			Ready:       new(p.isReady()),
			Serving:     new(p.phase != podStarting && p.node.isReady()),
			Terminating: new(p.phase == podTerminating),
		}
		endpoints = append(endpoints, endpoint)
	}
	m.SetEndpoints(rig.Service(a.Kind, a.name, servicePorts(a.allPorts())), endpoints...)
	for _, gone := range old {
		if !slices.ContainsFunc(a.pods, func(p pod) bool { return p.ip == gone.ip }) {
			m.Cloud.RemovePodAddress(gone.ip)
		}
	}
}

// target is the name of the node, or else the pod's address, behind a backend.
func (m *model) target(b sim.Backend) string {
	for _, n := range m.nodes {
		if n.instance.ID == b.ServerID {
			return n.name
		}
	}
	return b.IP
}

// hostOf is the node of a target. It is nil for a pod that is gone.
func (m *model) hostOf(a *app, target string) *machine {
	for _, n := range m.nodes {
		if n.name == target {
			return n
		}
	}
	return rig.Find(a.pods, func(p pod) bool { return p.ip == target }).node
}
