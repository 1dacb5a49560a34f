package main

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	usualNodes = 10
	fleetSize  = 100
	manyNodes  = 500
)

// scenario is a story in one world. It gives several rows where they can share the set-up.
type scenario struct {
	name, about string
	// cloud is the profile of its rows.
	cloud sim.Options
	play  func(*trial)
	// peers run it beside ours. sleepers mostly wait in it, so their rows soon give way.
	peers, sleepers []contender
	// stage is when ours runs it.
	stage stage
	// short scenarios are repeated.
	short bool
	// live scenarios have Kubernetes' own controllers, pods that run, and traffic.
	live bool
	// gateways scenarios have the Gateway API, and our controller serves it.
	gateways bool
}

func (s scenario) is(name string) bool { return s.name == name || strings.HasPrefix(s.name, name+"/") }

// quickAt is the quick profile with a multiple of the documented rates.
func quickAt(rates float64) sim.Options {
	options := sim.Quick()
	options.RateLimits = rates
	return options
}

// scenarios start in this order within a stage, so those that keep the official controller longest come first.
func scenarios() []scenario {
	peer, peers, both := []contender{official}, []contender{official, tuned}, []contender{official, ours}
	return append([]scenario{
		{name: "fleet", about: "100 Services: created at once while a pod leaves, a node joins, a restart, idle",
			cloud: sim.Quick(), play: playFleet, peers: peers, sleepers: peer, stage: calm, short: true},
		{name: "memory", about: "a start with 500 nodes, 10,000 pods and 100 Services",
			play: playMemory, peers: peer, sleepers: peer, stage: large},
		{name: "replace", about: "slow: 100 nodes are replaced under 100 Services",
			cloud: sim.Slow(), play: playReplace, peers: peer, sleepers: both},
		{name: "budget/fifth", about: "100 Services at a fifth of the documented rates, unannounced",
			cloud: quickAt(0.2), play: func(t *trial) { playBudget(t, rowFifth) }, sleepers: both},
		{name: "recovery/outage", about: "100 Services each lose a pod during 100 s of errors",
			cloud: sim.Quick(), play: playOutage, peers: peer, sleepers: both},
		{name: "recovery/throttling", about: "100 Services each lose a pod during 30 s of throttling",
			cloud: sim.Quick(), play: playThrottling, peers: peer, sleepers: both},
		{name: "slow/burst", about: "slow: 100 Services at once",
			cloud: sim.Slow(), play: playSlowBurst, peers: peer, sleepers: both},
		{name: "handover", about: "slow: pods leave between two leaders, under 1,000 Services",
			cloud: sim.Slow(), play: playHandover, peers: peer, sleepers: peer, stage: large},
		{name: "slow/join", about: "slow: a node joins under 100 Services",
			cloud: sim.Slow(), play: playSlowJoin, peers: peer, sleepers: peer, stage: calm},
		{name: "single", about: "one CLB and one NLB: create, delete, add and remove a pod",
			cloud: sim.Quick(), play: playSingle, peers: peer, sleepers: peer, stage: calm, short: true},
		{name: "slow/single", about: "slow: one CLB and one NLB: create, remove a pod",
			cloud: sim.Slow(), play: playSlowSingle, peers: peer, sleepers: both, stage: calm},
		{name: "isolation", about: "a pod leaves while ECS hangs, and while another port's job takes 40 s",
			cloud: sim.Quick(), play: playIsolation, peers: peer, sleepers: peer, stage: calm},
		{name: "ports", about: "slow: a pod leaves 30 ports, beside a new one",
			cloud: sim.Slow(), play: playPorts, peers: peer, sleepers: peer, stage: calm},
		{name: "nodes", about: "500 nodes join at once",
			cloud: sim.Quick(), play: playNodes, peers: peers, sleepers: peer, stage: calm, short: true},
		{name: "budget/documented", about: "100 Services at the documented rates",
			cloud: sim.Quick(), play: func(t *trial) { playBudget(t, rowDocumented) }, stage: calm},
		{name: "rollout/one", about: "slow: 200 gated pods roll behind an NLB, under traffic",
			cloud: sim.Slow(), play: playRollout, peers: peer, live: true},
		{name: "rollout/overlap", about: "slow: the same, and a second rollout starts when the first is half done",
			cloud: sim.Slow(), play: playOverlap, peers: peer, live: true},
	}, slices.Concat(gatewayScenarios(), dnsScenarios(), scaleScenarios())...)
}
