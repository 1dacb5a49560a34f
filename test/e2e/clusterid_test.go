package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const clusterIDLease = "alicloud-ccm-cluster-id"

func otherClusterID(flags ...string) world.ControllerOptions {
	return world.ControllerOptions{Config: map[string]any{"clusterID": "other"}, Flags: flags}
}

// expectRefusedID starts a controller with another id, which must stop without a write to the cloud.
func expectRefusedID(w *world.World, source string, flags ...string) {
	w.Cloud.ResetCalls()
	c := w.LaunchController(otherClusterID(flags...))
	code := c.WaitExit()
	for _, want := range []string{`clusterID is "other"`, `this cluster uses "` + world.ClusterID + `"`, source, "annotate --overwrite lease"} {
		if code != 1 || !strings.Contains(c.Log(), want) {
			w.Must(fmt.Errorf("exit code %d, want 1 and %q:\n%s", code, want, c.Log()))
		}
	}
	if writes := w.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		w.Must(fmt.Errorf("the cloud was written to: %v", writes))
	}
}

func TestChangedClusterIDStopsTheStart(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 1, RBAC: leastOfficialRBAC})
	o := newOperator(t, w)
	w.WaitRouted(w.Nodes()...)
	web := w.CreateService(world.NLB("web"))
	w.WaitReady(web)
	w.Controller.Stop()

	expectRefusedID(w, "the Lease kube-system/"+clusterIDLease)
	o.ccmctl(2, "orphans")

	// The official controller and earlier releases leave no record.
	o.kubectl("-n", "kube-system", "delete", "lease", clusterIDLease)
	expectRefusedID(w, "of default/web", "--dry-run")
	expectRefusedID(w, "of default/web", "--leader-elect=false")

	o.kubectl("-n", "kube-system", "delete", "lease", clusterIDLease)
	w.StartController(world.ControllerOptions{})
	w.DeleteService(web)
	w.Controller.Stop()
	o.kubectl("-n", "kube-system", "delete", "lease", clusterIDLease)
	expectRefusedID(w, "the route of node "+w.Nodes()[0].Name)

	// The remedy is run as it is printed.
	_, command, _ := strings.Cut(w.Controller.Log(), "run: kubectl ")
	o.kubectl(strings.Fields(command)...)
	waitReplicaReady(w, w.StartController(otherClusterID()))
}
