package compat

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestMisspeltKeyDoesNotEmptyASharedGroup(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		group, join := share(r)
		s := r.CreateWithPods("web", nil, join)
		r.ExpectNoWrite(func() { r.Update(s, rig.Unannotate("vgroup-port"), rig.Annotate("vgroup-ports", group+":80")) })
		r.ExpectFalse(s, rig.Ready, "UnknownAnnotation", "loadbalancer-vgroup-port?")
	})
}

func TestPortThatFailsKeepsItsSharedGroup(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		id := r.MakeBalancer()
		shared := r.MakeGroup(id, "shared")
		s := r.CreateWithPods("web", r.PodsOn("node-1"), rig.Reuse(id), rig.ENI, rig.Annotate("vgroup-port", shared+":80"),
			func(s *v1.Service) { s.Spec.AllocateLoadBalancerNodePorts = new(false) })
		r.NeverDark(id, 80)
		r.Update(s, rig.Annotate("service.beta.kubernetes.io/backend-type", "ecs"))
		r.ExpectFalse(s, rig.Ready, "PortUnsupported", "has no node port")
		r.ExpectMembers(r.Group(shared), "10.1.0.1:8080=100")
	})
}

func TestLeavingNodeServesWhileItHasTheOnlyReadyPod(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		pods := r.PodsOn("node-1", "node-2")
		s := r.CreateWithPods("web", pods, rig.Local, rig.Annotate("scheduler", "wrr"))
		r.NeverDark(r.BalancerID(s), 80)
		r.SetEndpoints(s, pods[0], rig.Terminating(pods[1]))
		r.UpdateNode("node-1", func(node *v1.Node) { node.Spec.Taints = []v1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}} })
		r.ExpectMembers(r.GroupOf(s), "node-1=1", "node-2=0")
	})
}

func TestStuckFinalizerIsRetriedWithBackoff(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1, NoController: true}, func(r *rig.Rig) {
		var attempts atomic.Int32
		r.Client.PrependReactor("patch", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
			patch, _ := action.(clienttesting.PatchAction)
			// It gives in at last, so that a loop without backoff ends too.
			refuse := strings.Contains(string(patch.GetPatch()), "deleteFromPrimitiveList") && attempts.Add(1) < 50
			return refuse, nil, errors.New("a webhook is down")
		})
		r.Start()
		r.Delete(r.Create(rig.Service(rig.CLB, "web")))
		time.Sleep(time.Minute) // On the bubble's clock.
		if n := attempts.Load(); n < 3 || n > 8 {
			r.T.Errorf("%d attempts in a minute, want about six", n)
		}
	})
}

func TestPodChangeDuringAnInstanceJobIsNoFailure(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1, Cloud: sim.Options{JobTime: 20 * time.Second}}, func(r *rig.Rig) {
		s := r.Create(rig.Service(rig.NLB, "web", rig.ENI))
		r.Hurry(func() {
			r.Update(s, rig.Annotate("name", "renamed"))
			time.Sleep(5 * time.Second) // On the bubble's clock.
			r.SetEndpoints(s, r.Pod("node-1", "10.1.0.1"))
		})
		r.Converge()
		if failures := r.Events(s, "SyncLoadBalancerFailed"); len(failures) > 0 || r.NLB(s).Name != "renamed" {
			r.T.Errorf("the NLB is named %s, after the failures %v", r.NLB(s).Name, failures)
		}
	})
}
