package safety

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// longNamed makes a Service's official names too long. For a CLB, the stock ingress-nginx is enough.
func longNamed(r *rig.Rig, suffix string) rig.Edit {
	return func(s *v1.Service) {
		s.Namespace = r.Pick("ingress-nginx", strings.Repeat("n", 40))
		s.Name = r.Pick("ingress-nginx-controller", strings.Repeat("s", 55)) + suffix
	}
}

// officialGroupName is that of the first port, with nodes as backends.
func officialGroupName(r *rig.Rig, s *v1.Service) string {
	format := r.Pick("k8s/%d/%s/%s/%s", "k8s.%d.TCP.%s.%s.%s")
	return fmt.Sprintf(format, s.Spec.Ports[0].NodePort, s.Name, s.Namespace, rig.ClusterID)
}

func TestNameThatTheCloudRefusesIsShortened(t *testing.T) {
	rig.Each(t, map[string]bool{"own instance": false, "reused instance": true}, func(t *testing.T, reused bool) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			edits := []rig.Edit{longNamed(r, "")}
			if reused {
				edits = append(edits, rig.Reuse(r.MakePrivateBalancer()))
			}
			web := r.Serve("web", edits...)
			r.ExpectServing(80, "node-1", "node-2")
			r.ExpectAllTrue(web)
			first := r.Cloud.Calls(sim.Match{Action: r.Pick("CreateVServerGroup", "CreateServerGroup")})[0]
			r.Equal("the name sent first", first.Params[r.Pick("VServerGroupName", "ServerGroupName")], officialGroupName(r, web))
			r.Equal("it was refused", refused(first), true)

			r.ExpectNoWrite(r.Restart)
			r.AddNode("node-3")
			r.DeleteNode("node-1")
			r.Rest()
			r.Equal("the backends", r.Weights(80), map[string]int{"node-2": 100, "node-3": 100})

			r.Stop()
			r.Delete(web)
			r.Restart()
			r.Equal("the Service is gone", r.Get(web) == nil, true)
			r.ExpectNothingLeft()
		})
	})
}

func TestShortenedNamesTellServicesApart(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		// With pods as backends, the names of the two groups differ only at the end of the Service's name.
		one := r.Serve("one", longNamed(r, "-a"), rig.ENI, rig.Reuse(shared))
		two := r.Serve("two", longNamed(r, "-b"), rig.ENI, rig.Reuse(shared), rig.TCPPorts(81))
		r.SetEndpoints(one, r.Pod("node-1", "10.1.0.1"))
		r.SetEndpoints(two, r.Pod("node-2", "10.1.0.2"))
		r.Restart()
		r.ExpectServing(80, "10.1.0.1")

		r.Remove(one)
		r.ExpectOpen(stranger, 81)
		r.ExpectServing(81, "10.1.0.2")
		r.RemoveAll(two)
	})
}

func TestShortenedDescriptionIsRecognisedInASharedGroup(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", longNamed(r, ""), joinRoundRobinGroup(r))
		r.ExpectServing(80, "legacy", "node-1", "node-2")
		r.ExpectNoWrite(r.Restart)
		r.RemoveAll(web)
		r.ExpectServing(80, "legacy")
	})
}

func TestCloudThatTakesLongNamesGetsTheOfficialOnes(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2, Cloud: sim.Options{Answers: sim.Answers{LongNames: true}}}, func(r *rig.Rig) {
		web := r.Serve("web", longNamed(r, ""))
		r.Equal("the group's name", r.GroupBehind(80).Name, officialGroupName(r, web))
		r.Equal("a backend's description", r.GroupBehind(80).Backends[0].Description, officialGroupName(r, web))
		r.Equal("the refused writes", r.Cloud.Count(sim.Match{Writes: true, Where: refused}), 0)
		r.ExpectNoWrite(r.Restart)
		r.RemoveAll(web)
	})
}
