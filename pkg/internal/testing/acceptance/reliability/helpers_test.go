package reliability

import (
	"strconv"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// makeUsersBalancer makes one that is no Service's.
func makeUsersBalancer(a rig.Admin) string {
	if a.Kind == rig.CLB {
		return a.MakeBalancer("LoadBalancerName", "by-hand", "LoadBalancerSpec", "slb.s1.small")
	}
	return a.MakePrivateBalancer("LoadBalancerName", "by-hand")
}

func foreignBackend(machine sim.Instance) sim.Backend {
	return sim.Backend{ServerID: machine.ID, Port: 22, Weight: 7, Description: "by-hand"}
}

// addForeignBackend puts a machine that is no node into a group.
func addForeignBackend(a rig.Admin, group string, machine sim.Instance) {
	a.OnBackend(a.AddAction(), group, foreignBackend(machine))
}

// addForeignPort gives an instance a listener, a group and a backend that are no Service's, and returns the group.
func addForeignPort(a rig.Admin, instance string, port int, machine sim.Instance) string {
	group := a.MakeGroup(instance, "by-hand-"+strconv.Itoa(port))
	addForeignBackend(a, group, machine)
	a.MakeListener(instance, port, group, "by-hand")
	return group
}
