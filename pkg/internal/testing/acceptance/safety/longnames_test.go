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
func (b bench) longNamed(suffix string) rig.Edit {
	return func(s *v1.Service) {
		s.Namespace = pick(b, "ingress-nginx", strings.Repeat("n", 40))
		s.Name = pick(b, "ingress-nginx-controller", strings.Repeat("s", 55)) + suffix
	}
}

// officialGroupName is that of the first port, with nodes as backends.
func (b bench) officialGroupName(s *v1.Service) string {
	format := pick(b, "k8s/%d/%s/%s/%s", "k8s.%d.TCP.%s.%s.%s")
	return fmt.Sprintf(format, s.Spec.Ports[0].NodePort, s.Name, s.Namespace, rig.ClusterID)
}

func TestNameThatTheCloudRefusesIsShortened(t *testing.T) {
	eachCase(t, map[string]bool{"own instance": false, "reused instance": true}, func(t *testing.T, reused bool) {
		runBoth(t, func(b bench) {
			edits := []rig.Edit{b.longNamed("")}
			if reused {
				edits = append(edits, reuse(b.makeInstance()))
			}
			web := b.serve("web", edits...)
			b.expectServing(80, "node-1", "node-2")
			b.expectAllTrue(web)
			first := b.Cloud.Calls(sim.Match{Action: pick(b, "CreateVServerGroup", "CreateServerGroup")})[0]
			b.equal("the name sent first", first.Params[pick(b, "VServerGroupName", "ServerGroupName")], b.officialGroupName(web))
			b.equal("it was refused", refused(first), true)

			b.expectNoWrite("a restart", b.restart)
			b.AddNode("node-3")
			b.deleteNode("node-1")
			b.rest()
			b.equal("the backends", b.weights(80), map[string]int{"node-2": 100, "node-3": 100})

			b.Stop()
			b.Delete(web)
			b.restart()
			b.equal("the Service is gone", b.Get(web) == nil, true)
			b.expectNothingLeft()
		})
	})
}

func TestShortenedNamesTellServicesApart(t *testing.T) {
	runBoth(t, func(b bench) {
		shared := b.makeInstance()
		// With pods as backends, the names of the two groups differ only at the end of the Service's name.
		one := b.serve("one", b.longNamed("-a"), rig.ENI, reuse(shared))
		two := b.serve("two", b.longNamed("-b"), rig.ENI, reuse(shared), tcpPorts(81))
		b.SetEndpoints(one, b.Pod("node-1", "10.1.0.1"))
		b.SetEndpoints(two, b.Pod("node-2", "10.1.0.2"))
		b.restart()
		b.expectServing(80, "10.1.0.1")

		b.remove(one)
		b.expectOpen(stranger, 81)
		b.expectServing(81, "10.1.0.2")
		b.removeAll(two)
	})
}

func TestShortenedDescriptionIsRecognisedInASharedGroup(t *testing.T) {
	run(t, clb, func(b bench) {
		web := b.serve("web", b.longNamed(""), b.joinRoundRobinGroup())
		b.expectServing(80, "legacy", "node-1", "node-2")
		b.expectNoWrite("a restart", b.restart)
		b.removeAll(web)
		b.expectServing(80, "legacy")
	})
}

func TestCloudThatTakesLongNamesGetsTheOfficialOnes(t *testing.T) {
	runBothWith(t, rig.Options{Nodes: 2, Cloud: sim.Options{Answers: sim.Answers{LongNames: true}}}, func(b bench) {
		web := b.serve("web", b.longNamed(""))
		b.equal("the group's name", b.group(80).Name, b.officialGroupName(web))
		b.equal("a backend's description", b.group(80).Backends[0].Description, b.officialGroupName(web))
		b.equal("the refused writes", b.Cloud.Count(sim.Match{Writes: true, Where: refused}), 0)
		b.expectNoWrite("a restart", b.restart)
		b.removeAll(web)
	})
}
