package reliability

import (
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

var gatewayStride = flag.Uint("gateways.stride", 64, "the sweep of Gateways has a kill at every write, and one in so many other trials")

// A gatewayLife is the story of one Gateway. It prepares the cluster, and returns the changes that follow the Gateway's creation.
type gatewayLife struct {
	name  string
	begin func(*site, *gateway) []stage
}

// route creates one in the namespace shop.
func (s *site) route(g *gateway, l gatewayListener, refs ...backendRef) *gatewayRoute {
	r := &gatewayRoute{name: fmt.Sprint("shop/port-", l.port), gateway: g.name, protocol: l.protocol, port: l.port, refs: refs}
	s.createRoute(r)
	return r
}

func gatewayLives(t *testing.T) []gatewayLife {
	first, second := keyPairs(t)
	var renewed rig.KeyPair
	rig.Bubble(t, rig.Options{NoController: true}, func(_ *testing.T, r *rig.Rig) {
		renewed = r.NewKeyPair("first.example.com", 400*24*time.Hour)
	})
	blue := backendRef{"shop/blue", 1}
	return []gatewayLife{
		{"certificates", func(s *site, g *gateway) []stage {
			secrets := grant{"Gateway", "edge", "shop"}
			s.setGrant(secrets, true)
			s.issue("edge/first", first)
			s.issue("shop/second", second)
			g.sourceRange = "203.0.113.0/24"
			g.addresses = []string{"192.0.2.80", "192.0.2.81"}
			for _, address := range g.addresses {
				s.Cloud.AddEIP(sim.EIP{Address: address})
			}
			g.listeners = []gatewayListener{{protocol: tcp, port: 80}, {protocol: udp, port: 53},
				{protocol: tls, port: 443, secrets: []string{"edge/first"}}, {protocol: tls, port: 8443, secrets: []string{"shop/second"}}}
			for _, l := range g.listeners {
				s.route(g, l, blue)
			}
			return []stage{
				{"renew", func() { s.issue("edge/first", renewed) }},
				{"revoke", func() { s.setGrant(secrets, false) }},
			}
		}},
		{"listeners", func(s *site, g *gateway) []stage {
			s.issue("edge/first", first)
			g.sourceRange = "203.0.113.0/24"
			all := []gatewayListener{{protocol: tcp, port: 80}, {protocol: tls, port: 443}}
			for _, l := range all {
				s.route(g, l, blue)
			}
			g.listeners = all[:1]
			edit := func(name string, edit func()) stage { return stage{name, func() { s.editGateway(g, edit) }} }
			return []stage{
				edit("add", func() { g.listeners = all }),
				edit("terminate", func() { g.listeners[1].secrets = []string{"edge/first"} }),
				edit("pass through", func() { g.listeners[1].secrets = nil }),
				edit("remove", func() { g.listeners, g.sourceRange = all[1:], "198.51.100.0/24" }),
				edit("other class", func() { g.foreign = true }),
				edit("own class", func() { g.foreign = false }),
			}
		}},
		{"routes", func(s *site, g *gateway) []stage {
			s.deploy("shop/green", "node-1")
			s.deploy("chat/local", "node-2")
			services := grant{"TCPRoute", "shop", "chat"}
			s.setGrant(services, true)
			g.listeners = []gatewayListener{{protocol: tcp, port: 80}}
			r := s.route(g, g.listeners[0], blue, backendRef{"shop/green", 0})
			lead := func(name string, refs ...backendRef) stage {
				return stage{name, func() { s.editRoute(r, func() { r.refs = refs }) }}
			}
			return []stage{
				lead("switch", backendRef{"shop/blue", 0}, backendRef{"shop/green", 1}),
				lead("canary", backendRef{"shop/blue", 10}, backendRef{"shop/green", 90}),
				lead("move", backendRef{"chat/local", 1}),
				{"revoke", func() { s.setGrant(services, false) }},
			}
		}},
	}
}

// gatewayStory plays a gatewayLife on one rig.
type gatewayStory struct {
	*story
	site *site
}

func playGateway(t *testing.T, l gatewayLife, test func(gatewayStory)) {
	rig.Bubble(t, rig.Options{Gateways: true, NoController: true}, func(t *testing.T, r *rig.Rig) {
		r.Kind = rig.NLB
		s := gatewayStory{&story{Rig: r}, newSite(newPlayer(r, 0, &tally{}))}
		s.site.deploy("shop/blue", "node-1", "node-2")
		g := &gateway{name: namesake, uid: "00000000-1111-2222-3333-444444444444"}
		s.stages = append([]stage{{"create", func() { s.site.createGateway(g) }}}, l.begin(s.site, g)...)
		s.stages = append(s.stages, stage{"delete", func() { s.site.deleteGateway(g) }})
		r.InterceptGatewayWrites(s.pass)
		r.Cloud.OnChange(func(snapshot sim.Snapshot) {
			if name := duplicate(snapshot); name != "" {
				t.Errorf("there are two of %s", name)
			}
		})
		r.Start()
		test(s)
	})
}

// runOnGateway is run for a Gateway. The cloud must also be as in the clean run.
func (tr trial) runOnGateway(s gatewayStory, states [][]string) {
	for _, stage := range s.stages[:tr.stage] {
		stage.act()
		s.site.outlastHandovers()
		s.site.forgetThePast()
	}
	s.Cloud.ResetCalls()
	reached := tr.stage
	var meanwhile func()
	if tr.deleted {
		reached = len(states) - 1
		meanwhile = s.stages[reached].act
	}
	s.suffer(tr.point, tr.way, meanwhile)
	s.site.conclude()
	if diff := difference(states[reached], portrait(s.Cloud.Snapshot())); diff != "" {
		s.T.Errorf("the cloud differs from the clean run's:\n%s", diff)
	}
	s.site.stopIfFailed()
}

func TestEveryWriteMayFailInEveryWayForAGateway(t *testing.T) {
	t.Parallel()
	var writes, swept atomic.Int64
	t.Cleanup(func() { t.Logf("swept %d fault points of %d writes", swept.Load(), writes.Load()) })
	for _, l := range gatewayLives(t) {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			var points []point
			var names []string
			var states [][]string
			playGateway(t, l, func(s gatewayStory) {
				for i, stage := range s.stages {
					points = append(points, s.pointsOf(i, s.site.conclude)...)
					names, states = append(names, stage.name), append(states, portrait(s.Cloud.Snapshot()))
				}
			})
			writes.Add(int64(len(points)))
			for _, tr := range trials(points, len(states)-1) {
				name := fmt.Sprintf("%s %s %d %s deleted=%t", names[tr.stage], tr.action, tr.nth, tr.way.name, tr.deleted)
				if !isSampled(t.Name()+name, tr.way.isPlainKill() && !tr.deleted, *gatewayStride) {
					continue
				}
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					swept.Add(1)
					playGateway(t, l, func(s gatewayStory) { tr.runOnGateway(s, states) })
				})
			}
		})
	}
}
