package compat

import (
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestFinalizerComesFirstAndLostRepliesMakeNoTwins(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := rig.Service(r.Kind, "web")
		for _, action := range []string{"CreateLoadBalancer", r.Pick("CreateVServerGroup", "CreateServerGroup"),
			r.Pick("CreateLoadBalancerTCPListener", "CreateListener")} {
			r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: action}, Times: 1, LoseReply: true, Before: func(sim.Call) {
				if len(r.Get(s).Finalizers) == 0 {
					r.T.Errorf("%s came before the finalizer", action)
				}
			}})
		}
		r.Create(s)
		r.Converge()
		r.ExpectTrue(s, rig.Ready)
		r.ExpectMembers(r.GroupOf(s), "node-1=100")
		r.Equal("instances and groups", []int{len(rig.Balancers(r.Cloud.Snapshot())), len(rig.Groups(r.Cloud.Snapshot()))}, []int{1, 1})
	})
}

func TestFailedAttributeHoldsUpNoBackend(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", r.PodsOn("node-1"))
		r.NeverDark(r.BalancerID(s), 80)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Params: map[string]string{"LoadBalancerName": "renamed"}}, Code: "Forbidden.RAM"})
		r.Update(s, rig.Annotate("name", "renamed"), rig.ENI)
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100")
		r.ExpectFalse(s, rig.Ready, "PermissionDenied")
	})
}

func TestLostGroupAndStoppedListenerComeBack(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", nil)
		id, lost := r.BalancerID(s), r.GroupOf(s).ID
		listener := r.Listener(80)
		r.PointListener(listener, r.MakeGroup(id, "other"))
		r.StopListener(listener)
		r.DeleteGroup(lost)
		r.OutlastLag()
		r.Start()
		r.ExpectMembers(r.GroupOf(s), "node-1=100")
		r.Equal("status", strings.ToLower(r.Balancer(id).Listener(80).Status), "running")
	})
}

func TestTheLongestNamesAreServed(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods(strings.Repeat("s", 63), nil, func(s *v1.Service) { s.Namespace = strings.Repeat("n", 63) })
		r.ExpectTrue(s, rig.Ready, rig.BackendsSynced)
		r.Equal("refused calls", len(refusedCalls(r)), 1)
		r.ExpectNoWrite(r.Start)
		r.DeleteAndWait(s)
		r.ExpectNothingLeft()
	})
}

func TestSharedGroupRespectsTheTransport(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		group, join := share(r)
		s := r.CreateWithPods("web", nil, join, rig.Ports(rig.TCP(80), rig.UDP(80)))
		backends := r.Group(group).Backends
		r.Equal("members, and their port", []int{len(backends), backends[0].Port}, []int{1, int(s.Spec.Ports[0].NodePort)})
	})
}

func TestPodsOfAPortRangeHaveNoPort(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", r.PodsOn("node-1"), rig.ENI, rig.Annotate("listener-port-range", "70-90:80"))
		listener := r.BalancerOf(s).Listener(0)
		group := r.Group(listener.GroupID)
		r.ExpectMembers(group, "10.1.0.1:0=100")
		r.Equal("names", []string{listener.Description, group.Name, group.Backends[0].Description},
			[]string{officialName(r, "web", "70_90"), officialName(r, "web", "70_90"), officialName(r, "web", "70_90")})
		r.ExpectNoWrite(r.Start)
	})
}

func TestReusedInstanceGetsOnlyWhatIsAnnotated(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		var tags []string
		for i := 1; i <= 10; i++ {
			tags = append(tags, "Tag."+strconv.Itoa(i)+".Key", "key"+strconv.Itoa(i), "Tag."+strconv.Itoa(i)+".Value", "v")
		}
		id := r.MakeBalancer(tags...)
		s := r.CreateWithPods("web", nil, rig.Annotate("id", id))
		r.Equal("tags and protection", []any{len(r.Balancer(id).Tags), r.Balancer(id).Protected}, []any{10, false})
		r.Equal("writes", r.WritesDuring(func() {
			r.Update(s, rig.Annotate("name", "renamed"))
		}), []string{r.Pick("SetLoadBalancerName", "UpdateLoadBalancerAttribute")})
		r.ExpectNoWrite(func() {
			r.Update(s, rig.Unannotate("name"))
			r.ExpectFalse(r.Update(s, rig.Annotate("ip-version", r.Pick("ipv6", "DualStack"))), rig.Ready, "ImmutableSetting")
		})
	})
}
