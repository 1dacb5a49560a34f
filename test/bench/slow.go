package main

import "github.com/alicloud-ccm/alicloud-ccm/test/world"

func playSlowSingle(t *trial) {
	serving := t.prepare(size{usualNodes, 2, usual(world.ENI)})
	for i, a := range serving {
		w := t.begin()
		t.setPods(a, a.pods[1:])
		race(w, []*app{a}, t.isRight).finish([]row{rowSlowRemovePodCLB, rowSlowRemovePodNLB}[i])
	}
	for i, a := range t.apps("new", 2, usual()) {
		w := t.begin()
		t.expose(a)
		race(w, []*app{a}, t.isRight).finish([]row{rowSlowCreateCLB, rowSlowCreateNLB}[i])
	}
}

func playSlowBurst(t *trial) {
	t.build(size{nodes: usualNodes})
	fleet := t.apps("web", fleetSize, usual())
	t.takeOver()
	w := t.begin()
	t.expose(fleet...)
	race(w, fleet, t.isRight).finish(rowSlowBurst)
}

func playSlowJoin(t *trial) {
	fleet := t.prepare(size{usualNodes, fleetSize, usual()})
	newcomer := t.boot(1)
	w := t.begin()
	t.register(newcomer)
	race(w, fleet, t.isRight).finish(rowSlowNodeJoins)
}
