package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	clb, nlb = alibaba.CLB, alibaba.NLB

	ready, effective, synced = "LoadBalancerReady", "LoadBalancerSettingsEffective", "LoadBalancerBackendsSynced"
	inSync, fullyManaged     = "LoadBalancerInSync", "LoadBalancerFullyManaged"

	idLabel, hashLabel = "service.k8s.alibaba/loadbalancer-id", "service.beta.kubernetes.io/hash"
	ownerTag           = "kubernetes.do.not.delete"
	clusterTag         = "ack.aliyun.com"
	record, adoption   = "alicloud-ccm.io/applied", "alicloud-ccm.io/adoption"
	backendType        = "service.beta.kubernetes.io/backend-type"
	override           = "force-override-listeners"
)

// cluster is a rig whose Services are all of one kind.
type cluster struct {
	*rig.Rig
	t    *testing.T
	kind alibaba.Kind
	pods int
}

// inCluster runs a test on a simulated clock.
func inCluster(t *testing.T, kind alibaba.Kind, options rig.Options, test func(*testing.T, *cluster)) {
	t.Helper()
	rig.Bubble(t, options, func(t *testing.T, r *rig.Rig) { test(t, &cluster{Rig: r, t: t, kind: kind}) })
}

// bothKinds runs a test for each kind, in a cluster of so many nodes.
func bothKinds(t *testing.T, nodes int, test func(*testing.T, *cluster)) {
	t.Helper()
	t.Parallel()
	for _, kind := range []alibaba.Kind{clb, nlb} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			inCluster(t, kind, rig.Options{Nodes: nodes}, test)
		})
	}
}

// configure restarts the controller with other settings.
func (c *cluster) configure(change func(*config.Settings)) {
	c.OutlastLag()
	c.Options.Configure = func(o *loadbalancer.Options) { change(&o.Settings) }
	c.Start()
}

// neighbour is a second cluster in the same account.
func (c *cluster) neighbour() *cluster {
	options := rig.Options{Cloud: c.Options.Cloud, Shared: c.Cloud, NoController: true}
	other := &cluster{Rig: rig.New(c.t, options), t: c.t, kind: c.kind, pods: 5000}
	other.AddNode("other-1")
	other.configure(func(s *config.Settings) { s.ClusterID = "cother" })
	return other
}

// pick returns the first value for a CLB, and the second for an NLB.
func pick[T any](c *cluster, classic, network T) T {
	if c.kind == clb {
		return classic
	}
	return network
}

// serve creates a Service whose endpoints are there already.
func (c *cluster) serve(name string, pods []discoveryv1.Endpoint, edits ...rig.Edit) *v1.Service {
	c.t.Helper()
	s := rig.Service(c.kind, name, edits...)
	c.SetEndpoints(s, pods...)
	return c.Create(s)
}

// podsOn makes a pod on each node. A cluster's first has the address 10.1.0.1.
func (c *cluster) podsOn(nodes ...string) (pods []discoveryv1.Endpoint) {
	for _, node := range nodes {
		c.pods++
		pods = append(pods, c.Pod(node, fmt.Sprintf("10.1.%d.%d", c.pods/250, c.pods%250)))
	}
	return pods
}

// balancer is an instance of either kind.
type balancer struct {
	ID, Address string
	Protected   bool
	Tags        map[string]string
	Listeners   []sim.Listener
}

func balancersIn(s sim.Snapshot) (all []balancer) {
	for _, b := range s.CLBs {
		all = append(all, balancer{b.ID, b.Address, b.DeleteProtection || b.ModificationProtection == "ConsoleProtection", b.Tags, b.Listeners})
	}
	for _, b := range s.NLBs {
		all = append(all, balancer{b.ID, b.DNSName, b.DeleteProtection || b.ModificationProtection == "ConsoleProtection", b.Tags, b.Listeners})
	}
	return all
}

func (c *cluster) balancer(id string) balancer {
	return rig.Find(balancersIn(c.Cloud.Snapshot()), func(b balancer) bool { return b.ID == id })
}

func (c *cluster) group(id string) sim.ServerGroup {
	return rig.Find(rig.Groups(c.Cloud.Snapshot()), func(g sim.ServerGroup) bool { return g.ID == id })
}

func (c *cluster) listener(id string, port int) sim.Listener {
	return rig.Find(c.balancer(id).Listeners, func(l sim.Listener) bool { return l.Port == port })
}

func (c *cluster) id(s *v1.Service) string { return c.Get(s).Labels[idLabel] }

// behind is the group of a Service's port 80.
func (c *cluster) behind(s *v1.Service) sim.ServerGroup {
	return c.group(c.listener(c.id(s), 80).GroupID)
}

func (c *cluster) ports(id string) (ports []int) {
	for _, listener := range c.balancer(id).Listeners {
		ports = append(ports, listener.Port)
	}
	slices.Sort(ports)
	return ports
}

// name is the official name of a Service's TCP listener, group or backend.
func (c *cluster) name(service string, port any) string {
	return fmt.Sprintf(pick(c, "k8s/%v/%s/default/%s", "k8s.%v.TCP.%s.default.%s"), port, service, rig.ClusterID)
}

func (c *cluster) equal(what string, got, want any) {
	c.t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		c.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// expectMembers compares a group with entries such as "node-1=100" and "10.1.0.1:8080=5".
func (c *cluster) expectMembers(group sim.ServerGroup, want ...string) {
	c.t.Helper()
	var got []string
	for _, b := range group.Backends {
		instance, _ := c.Cloud.Instance(b.ServerID)
		got = append(got, fmt.Sprintf("%s=%d", cmp.Or(instance.Name, b.IP+":"+strconv.Itoa(b.Port)), b.Weight))
	}
	slices.Sort(got)
	slices.Sort(want)
	c.equal("the members of "+group.Name, got, want)
}

func (c *cluster) good(s *v1.Service, conditions ...string) {
	c.t.Helper()
	for _, condition := range conditions {
		c.Expect(s, condition, metav1.ConditionTrue, "")
	}
}

func (c *cluster) bad(s *v1.Service, condition, reason string, texts ...string) {
	c.t.Helper()
	c.Expect(s, condition, metav1.ConditionFalse, reason, texts...)
}

func (c *cluster) condition(s *v1.Service, conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(c.Get(s).Status.Conditions, conditionType)
}

// writes lists the actions that wrote to the cloud during an act.
func (c *cluster) writes(act func()) (actions []string) {
	c.Cloud.ResetCalls()
	act()
	for _, call := range c.Cloud.Calls(sim.Match{Writes: true}) {
		actions = append(actions, call.Action)
	}
	return actions
}

// refusedCalls leaves out, on a cloud whose reads lag, the reads of what they do not show yet.
func (c *cluster) refusedCalls() []sim.Call {
	lags := c.Cloud.Answers().ReadLag > 0
	return c.Cloud.Calls(sim.Match{Where: func(call sim.Call) bool {
		return call.Code != "" && (call.Write || !lags || !strings.Contains(call.Code, "NotFound"))
	}})
}

func (c *cluster) expectNoWrite(act func()) {
	c.t.Helper()
	c.equal("writes", c.writes(act), []string{})
}

func (c *cluster) addAction() string {
	return pick(c, "AddVServerGroupBackendServers", "AddServersToServerGroup")
}

func (c *cluster) removeAction() string {
	return pick(c, "RemoveVServerGroupBackendServers", "RemoveServersFromServerGroup")
}

// remove deletes Services, and fails unless they go.
func (c *cluster) remove(services ...*v1.Service) {
	c.t.Helper()
	for _, s := range services {
		if c.Delete(s) != nil {
			c.Eventually(s.Name+" to go", func() bool { return c.Get(s) == nil })
		}
	}
}

func (c *cluster) expectNoLeftovers() {
	c.t.Helper()
	c.equal("leftovers", c.Cloud.Leftovers(), []string{})
}

// neverDark fails if port 80 of an instance is at any time without a running listener and a backend of some weight.
func (c *cluster) neverDark(id string) (stop func()) {
	var once sync.Once
	stop = c.Cloud.OnChange(func(s sim.Snapshot) {
		listener := rig.Find(rig.Find(balancersIn(s), func(b balancer) bool { return b.ID == id }).Listeners, func(l sim.Listener) bool { return l.Port == 80 })
		backends := rig.Find(rig.Groups(s), func(g sim.ServerGroup) bool { return g.ID == listener.GroupID }).Backends
		if listener.GroupID == "" {
			backends = rig.Find(s.CLBs, func(b sim.CLB) bool { return b.ID == id }).DefaultBackends
		}
		if listener.ID == "" || strings.EqualFold(listener.Status, "stopped") || !slices.ContainsFunc(backends, func(b sim.Backend) bool { return b.Weight > 0 }) {
			once.Do(func() { c.t.Errorf("port 80 went dark: listener %+v, backends %v", listener, backends) })
		}
	})
	c.t.Cleanup(stop)
	return stop
}
