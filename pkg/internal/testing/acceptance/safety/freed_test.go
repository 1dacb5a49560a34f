package safety

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestPortThatAServiceFreesIsTakenAtOnce(t *testing.T) {
	ends := map[string]func(*rig.Rig, *v1.Service){
		"deleted":     func(r *rig.Rig, holder *v1.Service) { r.Delete(holder) },
		"moved":       func(r *rig.Rig, holder *v1.Service) { r.Update(holder, rig.TCPPorts(81)) },
		"a ClusterIP": func(r *rig.Rig, holder *v1.Service) { r.Update(holder, clusterIP) },
	}
	rig.Each(t, ends, func(t *testing.T, free func(*rig.Rig, *v1.Service)) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			shared := r.MakePrivateBalancer()
			holder := r.Serve("holder", rig.Reuse(shared))
			waiter := r.Deploy("waiter", rig.Reuse(shared))
			r.Wait(3 * time.Minute)
			r.ExpectFalse(waiter, rig.Ready, "PortConflict", "holder")

			free(r, holder)
			r.Wait(5 * time.Second)
			r.ExpectTrue(waiter, rig.Ready)
			r.Equal("the port of the backends", backendPorts(r.GroupBehind(80)), []int{int(waiter.Spec.Ports[0].NodePort)})
		})
	})
}

func TestPortThatAnotherClusterFreesIsTakenWithinAMinute(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		makePort(r, shared, 80, r.Pick("k8s/80/holder/default/cother", "k8s.80.TCP.holder.default.cother"))
		waiter := r.Deploy("waiter", rig.Reuse(shared))
		r.ExpectNoWrite(func() { r.Wait(20 * time.Minute) })
		r.ExpectFalse(waiter, rig.Ready, "PortConflict", "cother")
		r.Converge()

		r.DeleteListener(r.Listener(80))
		r.Wait(70 * time.Second)
		r.ExpectTrue(waiter, rig.Ready)
		r.ExpectServing(80, "node-1", "node-2")
	})
}

func TestPreservedBalancerServesAServiceOfAnotherName(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.Annotate(rig.Preserve, "true"))
		r.Remove(web)

		heir := r.Serve("heir", rig.Reuse(web.Labels[rig.BalancerLabel]))
		r.Equal("the address", heir.Status.LoadBalancer, web.Status.LoadBalancer)
		r.Equal("the port of the backends", backendPorts(r.GroupBehind(80)), []int{int(heir.Spec.Ports[0].NodePort)})
		r.ExpectNoWrite(r.Restart)

		rival := r.Deploy("rival", rig.Reuse(web.Labels[rig.BalancerLabel]))
		r.ExpectFalse(rival, rig.Ready, "PortConflict", "heir")
	})
}

func TestServiceThatComesBackFindsWhatItLeft(t *testing.T) {
	rig.Each(t, modes(), func(t *testing.T, m mode) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			web, _, _ := servePods(r, m.edit, rig.Annotate(rig.Preserve, "true"))
			r.Remove(web)

			back, _, _ := servePods(r, m.edit, rig.Reuse(web.Labels[rig.BalancerLabel]))
			r.ExpectServing(80, m.first, m.second)
			r.Equal("the groups", len(rig.Groups(r.Cloud.Snapshot())), 1)

			r.Remove(back)
			r.Equal("the listeners in the end", len(rig.Listeners(r.Cloud.Snapshot())), 0)
			r.Equal("the groups in the end", len(rig.Groups(r.Cloud.Snapshot())), 0)
		})
	})
}

func TestServiceThatComesBackWithoutItsListenersRefillsItsGroup(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web, _, _ := servePods(r, rig.ENI, rig.Annotate(rig.Preserve, "true"))
		r.Remove(web)

		r.SetEndpoints(web, r.Pod("node-1", "10.1.0.3"))
		r.Serve("web", rig.ENI, rig.Annotate("id", web.Labels[rig.BalancerLabel]))
		r.ExpectServing(80, "10.1.0.3")
		r.Equal("the groups", len(rig.Groups(r.Cloud.Snapshot())), 1)
	})
}
