package node_test

import (
	"fmt"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const haltedGauge = "ccm_nodes_deletion_halted"

func isDryRun(call sim.Call) bool { return call.Params["DryRun"] == "true" }

// newFleet starts the controllers over ready nodes, without routes.
func newFleet(t *testing.T, size int) (*harness, []machine) {
	h := newHarness(t)
	h.instances.CloudRoutes = false
	fleet := h.joinMany(size, untainted)
	h.start()
	h.eventually("the first refresh", func() bool { return h.node(fleet[size-1]).Labels[v1.LabelTopologyZone] != "" })
	return h, fleet
}

func TestNodeIsKeptWithoutADefiniteAbsence(t *testing.T) {
	lookups := sim.Match{Action: "DescribeInstances"}
	for name, tc := range map[string]struct {
		arrange func(*harness, machine)
		event   []string
	}{
		"it is ready": {arrange: func(h *harness, m machine) {
			h.cloud.ReleaseInstance(m.ID)
			h.join(untainted, silent) // whose lookups show that time passes
		}},
		"its kubelet still reports": {arrange: func(h *harness, m machine) {
			h.cloud.ReleaseInstance(m.ID)
			h.setCondition(m, v1.NodeReady, v1.ConditionFalse)
		}},
		"it has no Ready condition": {arrange: func(h *harness, m machine) {
			h.cloud.ReleaseInstance(m.ID)
			h.patch(m, `{"status":{"conditions":null}}`)
		}},
		"the lookup fails": {arrange: func(h *harness, m machine) {
			h.cloud.Inject(sim.Fault{Match: lookups, Code: "InvalidInstanceId.NotFound"})
			h.release(m)
		}},
		"the permission is missing, so the page is empty": {
			event: []string{"Warning DeleteNodeFailed", "RAM permission ecs:DescribeInstances"},
			arrange: func(h *harness, m machine) {
				h.cloud.Deny("ecs:DescribeInstances")
				h.setCondition(m, v1.NodeReady, v1.ConditionUnknown)
			},
		},
		"the permission check fails": {
			event: []string{"Warning DeleteNodeFailed", "could not be confirmed"},
			arrange: func(h *harness, m machine) {
				h.cloud.Inject(sim.Fault{Match: sim.Match{Where: isDryRun}, Code: "InvalidParameter"})
				h.release(m)
			},
		},
		"the second look finds it": {arrange: func(h *harness, m machine) {
			h.cloud.Inject(sim.Fault{Match: lookups, Times: 1, After: func(sim.Call) { h.cloud.AddInstance(m.Instance) }})
			h.release(m)
		}},
		"no instance of the cluster is visible, as in another account": {
			event: []string{"Warning NodeDeletionHalted", "2 of 2 nodes"},
			arrange: func(h *harness, m machine) {
				h.cloud.ReleaseInstance(h.join(untainted).ID)
				h.remove(machine{name: "node-2"})
				h.release(m)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h, fleet := newFleet(t, 2)
			tc.arrange(h, fleet[0])
			if tc.event != nil {
				h.waitEvent(fleet[0], tc.event[0], tc.event[1])
			}
			h.waitCalls("DescribeInstances", 4)
			h.equal("the node exists", h.node(fleet[0]) != nil, true)
		})
	}
}

func TestNodeOfAnotherRegionIsNeverDeleted(t *testing.T) {
	h, _ := newFleet(t, 2)
	m := h.join(untainted, silent, providerID("cn-beijing.i-1"))
	h.waitCalls("DescribeInstances", 3)
	h.equal("the node exists", h.node(m) != nil, true)
	h.equal("regions asked", h.cloud.Count(sim.Match{Params: map[string]string{"RegionId": "cn-beijing"}}) > 0, true)
}

// The cache shows a silent node; a fresh read shows something else.
func TestDeletionReadsTheNodeAfresh(t *testing.T) {
	for name, change := range map[string]func(*v1.Node){
		"replaced": func(n *v1.Node) { n.UID = "another" },
		"ready again": func(n *v1.Node) {
			n.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}
		},
		"excluded": func(n *v1.Node) { n.Labels = map[string]string{labelExclude: ""} },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			m := h.joinMany(2, untainted)[0]
			h.client.PrependReactor("get", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
				fresh := h.node(m)
				change(fresh)
				return true, fresh, nil
			})
			h.start()
			h.release(m)
			h.eventually("two fresh reads", func() bool { return h.requests("get") >= 2 })
			h.equal("deletions", h.requests("delete"), 0)
		})
	}
}

func TestDeletionNamesTheUIDAndIsRetried(t *testing.T) {
	h := newHarness(t)
	m := h.joinMany(2, untainted)[0]
	var first sync.Once
	h.client.PrependReactor("delete", "nodes", func(action clienttesting.Action) (handled bool, _ runtime.Object, err error) {
		if deletion, ok := action.(clienttesting.DeleteAction); ok {
			h.equal("precondition", deletion.GetDeleteOptions().Preconditions.UID, new(types.UID("uid-"+m.name)))
		}
		first.Do(func() { handled, err = true, fmt.Errorf("a webhook denies %s", action.GetVerb()) })
		return handled, nil, err
	})
	h.start()
	h.release(m)
	h.waitEvent(m, "Warning DeleteNodeFailed", "webhook")
	h.waitEvent(m, "Normal DeletedNode", m.ID)
	h.waitGone(m)
}

func TestBrakeCountsLossesThatComeOneByOne(t *testing.T) {
	h, fleet := newFleet(t, 10)
	for _, m := range fleet[:2] {
		h.release(m)
		h.waitGone(m)
	}
	h.release(fleet[2])
	h.waitEvent(fleet[2], "Warning NodeDeletionHalted", "3 of 10 nodes")
	h.waitGauge(haltedGauge, 1)
	h.remove(fleet[2])
	h.waitGauge(haltedGauge, 0)
}

func TestBrakeSeesAMassLossBeforeTheFirstDeletion(t *testing.T) {
	h, fleet := newFleet(t, 10)
	for _, m := range fleet[1:4] {
		h.cloud.ReleaseInstance(m.ID) // Their nodes still count as ready.
	}
	h.release(fleet[0])
	h.waitGauge(haltedGauge, 1)
	h.equal("deletions", h.requests("delete"), 0)

	for _, m := range fleet[:4] {
		h.cloud.AddInstance(m.Instance) // as when the credential is put right
	}
	h.waitGauge(haltedGauge, 0)
}

func TestScaleDownDoesNotEngageTheBrake(t *testing.T) {
	h, fleet := newFleet(t, 6)
	for _, m := range fleet[:4] {
		h.patch(m, `{"spec":{"taints":[{"key":"ToBeDeletedByClusterAutoscaler","effect":"NoSchedule"}]}}`)
	}
	h.release(fleet[:5]...)
	h.waitGone(fleet[:5]...)
}

func TestAFifthOfALargeClusterMayGoAtOnce(t *testing.T) {
	h, fleet := newFleet(t, 50)
	h.cloud.ResetCalls()
	h.release(fleet[:10]...)
	h.waitGone(fleet[:10]...)
	if calls := h.cloud.Count(); calls > 9 {
		t.Errorf("%d calls for 10 nodes, want three for each round", calls)
	}
}

func TestOnlyAStoppedInstanceGivesTheShutdownTaint(t *testing.T) {
	h, fleet := newFleet(t, 2)
	tainted := func(m machine) bool { return nodeinfo.HasTaint(h.node(m), cloudapi.TaintNodeShutdown) }
	for _, m := range fleet {
		h.setCondition(m, v1.NodeReady, v1.ConditionUnknown)
	}
	h.waitCalls("DescribeInstances", 1)
	h.cloud.StopInstance(fleet[0].ID) // later than the node's change, so only a recheck can see it
	h.eventually("the taint", func() bool { return tainted(fleet[0]) })
	h.equal("the running node is tainted", tainted(fleet[1]), false)
}
