package reliability

import (
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// This file has single cases of what the sweep and the model of Gateways reach only by chance.

// runSite starts a test with a Gateway that serves some listeners, each with a route to shop/blue.
func runSite(t *testing.T, listeners []gatewayListener, test func(*site, *gateway)) {
	t.Helper()
	rig.Run(t, rig.NLB, rig.Options{Gateways: true}, func(r *rig.Rig) {
		s := newSite(newPlayer(r, 0, &tally{}))
		g := &gateway{name: namesake, uid: "00000000-1111-2222-3333-444444444444", listeners: listeners}
		s.deploy("shop/blue", "node-1", "node-2")
		for _, l := range listeners {
			s.route(g, l, backendRef{"shop/blue", 1})
			for _, secret := range l.secrets {
				s.renew(secret)
			}
		}
		s.createGateway(g)
		s.conclude()
		test(s, g)
	})
}

func plainPort() []gatewayListener { return []gatewayListener{{protocol: tcp, port: 80}} }

func TestGatewayThatComesBackDuringItsReleaseGetsANewNLB(t *testing.T) {
	runSite(t, plainPort(), func(s *site, g *gateway) {
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteLoadBalancer"}, Times: 1, After: func(sim.Call) { s.Crash() }})
		s.editGateway(g, func() { g.foreign = true })
		s.Equal("whether the controller got as far as the deletion", s.Crashed(), true)
		s.editGateway(g, func() { g.foreign = false })
		s.OutlastLag()
		s.Start()
		s.conclude()
	})
}

func TestEditOfAGatewayThatWasTakenBackUnseenIsObserved(t *testing.T) {
	runSite(t, plainPort(), func(s *site, g *gateway) {
		rig.ChangeMetadata(s.Rig, g.object(), func(stored *gatewayv1.Gateway) { stored.Generation += 2 })
		s.conclude()
	})
}

func TestListenersOfALostNLBAreNotProgrammed(t *testing.T) {
	runSite(t, plainPort(), func(s *site, g *gateway) {
		s.change(func() { s.past.gateways[g].tampered = true })
		s.DeleteBalancer(instanceOf(s.Cloud.Snapshot(), g).ID)
		s.AuditAndRest()
		status := rig.Latest(s.Rig, g.object()).Status
		s.ExpectCondition(status.Conditions, "Programmed", false, "BalancerLost")
		s.ExpectCondition(status.Listeners[0].Conditions, "Programmed", false, "BalancerLost")
	})
}

func TestNewLeaderTakesBackAnUnseenWriteForARouteThatIsGone(t *testing.T) {
	runSite(t, plainPort(), func(s *site, g *gateway) {
		s.deleteRoute(s.routes[0])
		s.conclude()
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: s.AddAction()}, Times: 1, Invisible: lag, After: func(sim.Call) { s.Crash() }})
		r := s.route(g, g.listeners[0], backendRef{"shop/blue", 1})
		s.Eventually("the write", s.Crashed)
		s.deleteRoute(r)
		s.Start()
		s.conclude()
	})
}
