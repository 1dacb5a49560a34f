package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// removeFinalizers is the patch that docs/install.md gives for a Service that is stuck in deletion.
const removeFinalizers = `{"metadata":{"$deleteFromPrimitiveList/finalizers":["service.k8s.alibaba/resources","service.k8s.alibaba/nlb"]}}`

// inventory names the cloud's resources as ccmctl orphans does.
func inventory(cloud *sim.Cloud) (names []string) {
	snapshot := cloud.Snapshot()
	for _, clb := range snapshot.CLBs {
		names = append(names, "CLB instance "+clb.ID)
	}
	for _, nlb := range snapshot.NLBs {
		names = append(names, "NLB instance "+nlb.ID)
	}
	for _, group := range snapshot.NLBGroups {
		names = append(names, "NLB server group "+group.ID)
	}
	for _, route := range snapshot.Routes {
		names = append(names, "route "+sim.RouteTableID+"/"+route.Destination)
	}
	return names
}

func TestOrphansDeletesOnlyWhatWasLeftBehind(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 2})
	o := newOperator(t, w)
	w.WaitRouted(w.Nodes()...)
	createCLB := func(params map[string]string) string {
		params["InstanceChargeType"] = "PayByCLCU"
		reply, err := w.Cloud.Console(sim.ProductSLB, "CreateLoadBalancer", params)
		w.Must(err)
		return reply.Text("LoadBalancerId")
	}
	createCLB(map[string]string{"Tag.1.Key": "ack.aliyun.com", "Tag.1.Value": world.ClusterID}) // The API server's.

	preserve := world.Annotate("preserve-lb-on-delete", "true")
	preserved := []*corev1.Service{world.CLB("preserved-classic", preserve), world.NLB("preserved-network", preserve)}
	abandoned := []*corev1.Service{world.CLB("classic"), world.NLB("network"),
		world.CLB("reusing", world.Annotate("id", createCLB(map[string]string{})), world.Annotate("force-override-listeners", "true"))}
	all := slices.Concat(preserved, abandoned, []*corev1.Service{world.CLB("live")})
	for _, service := range all {
		w.CreateService(service)
	}
	for _, service := range all {
		w.WaitReady(service)
	}
	w.DeleteService(preserved...)
	classic, network, node := w.CLBOf(abandoned[0]), w.NLBOf(abandoned[1]), w.GetNode("node-2")

	w.Controller.Stop()
	for _, service := range abandoned {
		w.RequestDeletion(service)
		o.kubectl("patch", "service", service.Name, "-p", removeFinalizers)
		w.WaitServiceGone(service)
	}
	w.Must(w.Client.CoreV1().Nodes().Delete(w.Context(), node.Name, metav1.DeleteOptions{}))
	w.Eventually("the cloud's jobs", func() error {
		if !w.Cloud.Idle() {
			return errors.New("some still run")
		}
		return nil
	})
	before, orphans := inventory(w.Cloud), []string{"CLB instance " + classic.ID, "NLB instance " + network.ID,
		"NLB server group " + network.Listeners[0].GroupID, "route " + sim.RouteTableID + "/" + node.Spec.PodCIDR}

	expect := func(deleted bool, printed string) {
		t.Helper()
		var result struct {
			Orphans []struct {
				Type, ID string
				Deleted  bool
			}
		}
		w.Must(json.Unmarshal([]byte(printed), &result))
		var got []string
		for _, orphan := range result.Orphans {
			if got = append(got, orphan.Type+" "+orphan.ID); orphan.Deleted != deleted {
				t.Errorf("%+v, want deleted: %t", orphan, deleted)
			}
		}
		slices.Sort(got)
		if diff := cmp.Diff(orphans, got); diff != "" {
			t.Fatalf("orphans (-want +got):\n%s", diff)
		}
	}
	w.Cloud.ResetCalls()
	expect(false, o.ccmctl(1, "orphans", "-o", "json"))
	o.ccmctl(2, "orphans", "--delete")
	o.ccmctl(2, "orphans", "--delete", "--confirm=yes")
	o.run(o.binary, 2, "orphans", "--delete", "--confirm=clusterid", "--cloud-config", w.WriteFile("default.json", w.CloudConfig(map[string]any{"clusterID": nil})))
	if writes := w.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		t.Fatalf("the cloud was written to without a confirmation: %v", writes)
	}

	expect(true, o.ccmctl(0, "orphans", "--delete", "--confirm="+world.ClusterID, "-o", "json"))
	want := slices.DeleteFunc(before, func(resource string) bool { return slices.Contains(orphans, resource) })
	w.Eventually("the orphans, and nothing else, to go", func() error {
		if diff := cmp.Diff(want, inventory(w.Cloud)); diff != "" {
			return fmt.Errorf("(-want +got):\n%s", diff)
		}
		return nil
	})
	o.ccmctl(0, "orphans")
}
