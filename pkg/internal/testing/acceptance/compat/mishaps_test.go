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

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestMisspeltKeyDoesNotEmptyASharedGroup(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		group, join := c.share()
		s := c.serve("web", nil, join)
		c.expectNoWrite(func() { c.Update(s, rig.Unannotate("vgroup-port"), rig.Annotate("vgroup-ports", group+":80")) })
		c.bad(s, service.Ready, "UnknownAnnotation", "loadbalancer-vgroup-port?")
	})
}

func TestPortThatFailsKeepsItsSharedGroup(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		id := c.makeInstance()
		shared := c.makeGroup(id, "shared")
		s := c.serve("web", c.podsOn("node-1"), reuse(id), rig.ENI, rig.Annotate("vgroup-port", shared+":80"),
			func(s *v1.Service) { s.Spec.AllocateLoadBalancerNodePorts = new(false) })
		c.neverDark(id)
		c.Update(s, rig.Annotate("service.beta.kubernetes.io/backend-type", "ecs"))
		c.bad(s, service.Ready, "PortUnsupported", "has no node port")
		c.expectMembers(c.group(shared), "10.1.0.1:8080=100")
	})
}

func TestLeavingNodeServesWhileItHasTheOnlyReadyPod(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		pods := c.podsOn("node-1", "node-2")
		s := c.serve("web", pods, rig.Local, rig.Annotate("scheduler", "wrr"))
		c.neverDark(c.id(s))
		c.SetEndpoints(s, pods[0], rig.Terminating(pods[1]))
		c.UpdateNode("node-1", func(node *v1.Node) { node.Spec.Taints = []v1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}} })
		c.expectMembers(c.behind(s), "node-1=1", "node-2=0")
	})
}

func TestStuckFinalizerIsRetriedWithBackoff(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1, NoController: true}, func(t *testing.T, r *rig.Rig) {
		var attempts atomic.Int32
		r.Client.PrependReactor("patch", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
			patch, _ := action.(clienttesting.PatchAction)
			// It gives in at last, so that a loop without backoff ends too.
			refuse := strings.Contains(string(patch.GetPatch()), "deleteFromPrimitiveList") && attempts.Add(1) < 50
			return refuse, nil, errors.New("a webhook is down")
		})
		r.Start()
		r.Delete(r.Create(rig.Service(clb, "web")))
		time.Sleep(time.Minute) // On the bubble's clock.
		if n := attempts.Load(); n < 3 || n > 8 {
			t.Errorf("%d attempts in a minute, want about six", n)
		}
	})
}

func TestPodChangeDuringAnInstanceJobIsNoFailure(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1, Cloud: sim.Options{JobTime: 20 * time.Second}}, func(t *testing.T, r *rig.Rig) {
		s := r.Create(rig.Service(nlb, "web", rig.ENI))
		r.Hurry(func() {
			r.Update(s, rig.Annotate("name", "renamed"))
			time.Sleep(5 * time.Second) // On the bubble's clock.
			r.SetEndpoints(s, r.Pod("node-1", "10.1.0.1"))
		})
		r.Converge()
		if failures := r.Events(s, "SyncLoadBalancerFailed"); len(failures) > 0 || r.NLB(s).Name != "renamed" {
			t.Errorf("the NLB is named %s, after the failures %v", r.NLB(s).Name, failures)
		}
	})
}
