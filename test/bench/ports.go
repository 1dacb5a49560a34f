package main

import "github.com/alicloud-ccm/alicloud-ccm/test/world"

const manyPorts = 30

// playPorts gives each port a target port of its own, so that no two share a group.
func playPorts(t *trial) {
	wide := shape{pods: 3, modes: []world.ServiceOption{world.ENI}}
	for i := range manyPorts {
		wide.ports = append(wide.ports, 80+i)
	}
	for i, a := range t.prepare(size{usualNodes, 2, wide}) {
		newcomer := t.sparePod(a)
		w := t.begin()
		race(w, []departure{t.terminate(a, newcomer)}, t.isOut).finish([]row{rowPortsCLB, rowPortsNLB}[i])
	}
}
