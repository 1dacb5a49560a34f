package safety

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestPortThatAServiceFreesIsTakenAtOnce(t *testing.T) {
	ends := map[string]func(bench, *v1.Service){
		"deleted":     func(b bench, holder *v1.Service) { b.Delete(holder) },
		"moved":       func(b bench, holder *v1.Service) { b.Update(holder, tcpPorts(81)) },
		"a ClusterIP": func(b bench, holder *v1.Service) { b.Update(holder, clusterIP) },
	}
	eachCase(t, ends, func(t *testing.T, free func(bench, *v1.Service)) {
		runBoth(t, func(b bench) {
			shared := b.makeInstance()
			holder := b.serve("holder", reuse(shared))
			waiter := b.create("waiter", reuse(shared))
			b.wait(3 * time.Minute)
			b.expectFalse(waiter, ready, "PortConflict", "holder")

			free(b, holder)
			b.wait(5 * time.Second)
			b.expectTrue(waiter, ready)
			b.equal("the port of the backends", backendPorts(b.group(80)), []int{int(waiter.Spec.Ports[0].NodePort)})
		})
	})
}

func TestPortThatAnotherClusterFreesIsTakenWithinAMinute(t *testing.T) {
	runBoth(t, func(b bench) {
		shared := b.makeInstance()
		b.makePort(shared, 80, pick(b, "k8s/80/holder/default/cother", "k8s.80.TCP.holder.default.cother"))
		waiter := b.create("waiter", reuse(shared))
		b.expectNoWrite("the wait", func() { b.wait(20 * time.Minute) })
		b.expectFalse(waiter, ready, "PortConflict", "cother")
		b.Converge()

		b.onListener(b.deleteListenerAction(), 80)
		b.wait(70 * time.Second)
		b.expectTrue(waiter, ready)
		b.expectServing(80, "node-1", "node-2")
	})
}

func TestPreservedBalancerServesAServiceOfAnotherName(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", rig.Annotate(preserve, "true"))
		b.remove(web)

		heir := b.serve("heir", reuse(web.Labels[idLabel]))
		b.equal("the address", heir.Status.LoadBalancer, web.Status.LoadBalancer)
		b.equal("the port of the backends", backendPorts(b.group(80)), []int{int(heir.Spec.Ports[0].NodePort)})
		b.expectNoWrite("a restart", b.restart)

		rival := b.create("rival", reuse(web.Labels[idLabel]))
		b.expectFalse(rival, ready, "PortConflict", "heir")
	})
}

func TestServiceThatComesBackFindsWhatItLeft(t *testing.T) {
	eachCase(t, modes(), func(t *testing.T, m mode) {
		runBoth(t, func(b bench) {
			web, _, _ := b.servePods(m.edit, rig.Annotate(preserve, "true"))
			b.remove(web)

			back, _, _ := b.servePods(m.edit, reuse(web.Labels[idLabel]))
			b.expectServing(80, m.first, m.second)
			b.equal("the groups", len(rig.Groups(b.Cloud.Snapshot())), 1)

			b.remove(back)
			b.equal("the listeners in the end", len(listeners(b.Cloud.Snapshot())), 0)
			b.equal("the groups in the end", len(rig.Groups(b.Cloud.Snapshot())), 0)
		})
	})
}

func TestServiceThatComesBackWithoutItsListenersRefillsItsGroup(t *testing.T) {
	runBoth(t, func(b bench) {
		web, _, _ := b.servePods(rig.ENI, rig.Annotate(preserve, "true"))
		b.remove(web)

		b.SetEndpoints(web, b.Pod("node-1", "10.1.0.3"))
		b.serve("web", rig.ENI, rig.Annotate("id", web.Labels[idLabel]))
		b.expectServing(80, "10.1.0.3")
		b.equal("the groups", len(rig.Groups(b.Cloud.Snapshot())), 1)
	})
}
