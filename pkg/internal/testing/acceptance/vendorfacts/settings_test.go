package vendorfacts

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// settingsScene is a rig with the Service web, for tests of what its listeners and groups are set to.
type settingsScene struct {
	*rig.Rig
	t    *testing.T
	kind alibaba.Kind
	web  *v1.Service
}

func inSettingsScene(t *testing.T, name string, kind alibaba.Kind, test func(*settingsScene)) {
	t.Helper()
	t.Run(strings.TrimSpace(string(kind)+" "+name), func(t *testing.T) {
		t.Parallel()
		rig.Bubble(t, rig.Options{Nodes: 2, Readiness: noWorkload}, func(t *testing.T, r *rig.Rig) {
			test(&settingsScene{Rig: r, t: t, kind: kind})
		})
	})
}

func noWorkload(context.Context, string, metav1.OwnerReference) ([]byte, error) {
	return []byte("{}"), nil
}

func inSettingsScenes(t *testing.T, name string, test func(*settingsScene)) {
	t.Helper()
	inSettingsScene(t, name, alibaba.CLB, test)
	inSettingsScene(t, name, alibaba.NLB, test)
}

// serve creates the Service with one pod.
func (s *settingsScene) serve(edits ...rig.Edit) {
	s.t.Helper()
	s.web = rig.Service(s.kind, "web", edits...)
	s.SetEndpoints(s.web, s.Pod("node-1", "10.1.0.1"))
	s.Create(s.web)
	s.Converge()
	s.web = s.Get(s.web)
	s.Expect(s.web, "LoadBalancerReady", metav1.ConditionTrue, "")
}

func (s *settingsScene) edit(edits ...rig.Edit) {
	s.t.Helper()
	s.Update(s.web, edits...)
	s.Converge()
}

// upgradeFrom stops the controller, lets the cloud be set as another controller left it, and starts afresh.
func (s *settingsScene) upgradeFrom(leave func()) {
	s.t.Helper()
	s.Stop()
	leave()
	time.Sleep(time.Minute)
	s.Cloud.ResetCalls()
	s.Start()
	s.Converge()
}

// takeOver is upgradeFrom for a Service that the official controller has served.
func (s *settingsScene) takeOver(leave func()) {
	s.t.Helper()
	s.upgradeFrom(func() {
		leave()
		s.Update(s.web, rig.Unannotate(annotation.Record), func(web *v1.Service) {
			web.Labels[applied.HashLabel] = applied.Hash(web)
			web.Status.Conditions, web.Status.LoadBalancer.Ingress[0].Ports = nil, nil
		})
	})
	s.Expect(s.web, "LoadBalancerFullyManaged", metav1.ConditionFalse, "Adopted")
}

// expectSteady fails if an audit finds anything to write or to report.
func (s *settingsScene) expectSteady() {
	s.t.Helper()
	time.Sleep(time.Minute)
	s.Cloud.ResetCalls()
	s.Audit()
	s.Converge()
	s.equal("the writes of an audit", map[string]int{}, s.writes())
	s.Expect(s.web, "LoadBalancerInSync", metav1.ConditionTrue, "")
}

// writes counts the writes by action.
func (s *settingsScene) writes() map[string]int {
	counts := map[string]int{}
	for _, call := range s.Cloud.Calls(sim.Match{Writes: true}) {
		counts[call.Action]++
	}
	return counts
}

func (s *settingsScene) listener(port int) sim.Listener {
	s.t.Helper()
	onPort := func(l sim.Listener) bool { return l.Port == port }
	if s.kind == alibaba.CLB {
		return rig.Find(s.CLB(s.web).Listeners, onPort)
	}
	return rig.Find(s.NLB(s.web).Listeners, onPort)
}

func (s *settingsScene) group(port int) sim.ServerGroup {
	s.t.Helper()
	id := s.listener(port).GroupID
	return rig.Find(rig.Groups(s.Cloud.Snapshot()), func(g sim.ServerGroup) bool { return g.ID == id })
}

// attribute reads a setting of a port, from its listener or its group.
func (s *settingsScene) attribute(port int, name string) string {
	s.t.Helper()
	return s.listener(port).Attributes[name] + s.group(port).Attributes[name]
}

// setGroup edits the NLB group of a port in the console.
func (s *settingsScene) setGroup(port int, pairs ...string) {
	s.t.Helper()
	s.Console(sim.ProductNLB, "UpdateServerGroupAttribute", append(pairs, "ServerGroupId", s.group(port).ID)...)
}

// setListener edits a CLB listener in the console.
func (s *settingsScene) setListener(port int, pairs ...string) {
	s.t.Helper()
	listener := s.listener(port)
	action := "SetLoadBalancer" + strings.ToUpper(listener.Protocol) + "ListenerAttribute"
	s.Console(sim.ProductSLB, action, append(pairs, "LoadBalancerId", listener.LoadBalancerID, "ListenerPort", strconv.Itoa(port))...)
}

func (s *settingsScene) equal(what string, want, got any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func underBothDriftPolicies(test func(policy string, stated rig.Edit)) {
	for _, policy := range []string{"repair", "report"} {
		test(policy, rig.Annotate(string(annotation.DriftPolicy), policy))
	}
}
