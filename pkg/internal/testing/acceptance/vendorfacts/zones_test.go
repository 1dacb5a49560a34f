package vendorfacts

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const zoneJ = "cn-hangzhou-j"

// addVSwitchWithRoom adds a vSwitch of 12 usable addresses, of which some are free.
func addVSwitchWithRoom(r *rig.Rig, zone, cidr string, free int) string {
	id := r.Cloud.AddVSwitch(sim.VSwitch{Zone: zone, CIDR: cidr}).ID
	for range 12 - free {
		r.Cloud.AddENI(sim.ENI{VSwitchID: id})
	}
	return id
}

func startWithVSwitches(r *rig.Rig, ids ...string) {
	r.StartWith(func(s *rig.Settings) { s.VSwitchIDs = ids })
}

func vSwitchesOf(r *rig.Rig, s *v1.Service) (ids []string) {
	r.T.Helper()
	for _, zone := range r.NLB(endsReady(r, s)).Zones {
		ids = append(ids, zone.VSwitchID)
	}
	return ids
}

func TestAnNLBFindsZonesThatCanHoldIt(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*rig.Rig) (configured, want []string){
		"the emptiest vSwitch of a zone": func(r *rig.Rig) (_, _ []string) {
			fuller, emptier := addVSwitchWithRoom(r, zoneJ, "10.32.0.0/28", 4), addVSwitchWithRoom(r, zoneJ, "10.32.1.0/28", 9)
			return []string{sim.VSwitchH, fuller, emptier}, []string{sim.VSwitchH, emptier}
		},
		"none with fewer than three addresses": func(r *rig.Rig) (_, _ []string) {
			two, three := addVSwitchWithRoom(r, zoneJ, "10.32.0.0/28", 2), addVSwitchWithRoom(r, sim.ZoneI, "10.32.1.0/28", 3)
			return []string{sim.VSwitchH, two, three}, []string{sim.VSwitchH, three}
		},
		"a node's zone in place of one without NLB": func(r *rig.Rig) (_, _ []string) {
			return []string{sim.VSwitchI, addVSwitchWithRoom(r, "cn-hangzhou-b", "10.32.0.0/28", 12)}, []string{sim.VSwitchH, sim.VSwitchI}
		},
		"the only zone of a region": func(r *rig.Rig) (_, _ []string) {
			r.Cloud.SetNLBZones(sim.ZoneH)
			return []string{sim.VSwitchH, sim.VSwitchI}, []string{sim.VSwitchH}
		},
		"an older role": func(r *rig.Rig) (_, _ []string) {
			r.Cloud.Deny("nlb:DescribeZones")
			return []string{sim.VSwitchH, sim.VSwitchI}, []string{sim.VSwitchH, sim.VSwitchI}
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.NLB, rig.Options{Nodes: 1, NoController: true}, func(r *rig.Rig) {
				configured, want := arrange(r)
				startWithVSwitches(r, configured...)
				r.Equal("vSwitches", vSwitchesOf(r, r.CreateWeb()), want)
				r.Equal("creations", r.Calls("CreateLoadBalancer"), 1)
			})
		})
	}
}

func TestTooFewZonesAreExplainedBeforeTheCall(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1, NoController: true}, func(r *rig.Rig) {
		full := addVSwitchWithRoom(r, zoneJ, "10.32.0.0/28", 2)
		startWithVSwitches(r, sim.VSwitchH, full, addVSwitchWithRoom(r, "cn-hangzhou-b", "10.32.1.0/28", 12))
		web := r.CreateWeb()
		endsRefused(r, web, "", "zone-maps", "only "+sim.ZoneH, full+" has 2 free addresses", "cn-hangzhou-b has no NLB")
		r.Equal("creations", r.Calls("CreateLoadBalancer"), 0)

		r.AddNode("node-2", func(n *v1.Node) { n.Labels[v1.LabelTopologyZone] = sim.ZoneI })
		r.Audit()
		r.Equal("vSwitches", vSwitchesOf(r, web), []string{sim.VSwitchH, sim.VSwitchI})
	})
}

func TestARefusedZoneIsExplained(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(r *rig.Rig, zoneMaps rig.Edit)) {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
				r.Cloud.SetNLBZones(sim.ZoneH, sim.ZoneI)
				inJ := addVSwitchWithRoom(r, zoneJ, "10.32.0.0/28", 12)
				startWithVSwitches(r, sim.VSwitchH, sim.VSwitchI, inJ)
				test(r, rig.Annotate("zone-maps", sim.ZoneH+":"+sim.VSwitchH+","+sim.ZoneI+":"+sim.VSwitchI+","+zoneJ+":"+inJ))
			})
		})
	}
	const explanation = zoneJ + " has no NLB; the zones that do are " + sim.ZoneH + ", " + sim.ZoneI
	run("of a new instance", func(r *rig.Rig, zoneMaps rig.Edit) {
		endsRefused(r, r.CreateWeb(zoneMaps), "", explanation)
	})
	run("of an edit", func(r *rig.Rig, zoneMaps rig.Edit) {
		web := endsReady(r, r.CreateWeb())
		endsRefused(r, r.Update(web, zoneMaps), "", explanation)
	})
	run("under an older role", func(r *rig.Rig, _ rig.Edit) {
		r.Cloud.Deny("nlb:DescribeZones")
		endsRefused(r, r.CreateWeb(), "", zoneJ, "zone-maps", "nlb:DescribeZones")
	})
}

// The first instance makes its vSwitch the fuller one, so a second attempt asks for something else under the same token.
func TestAnotherChoiceOfVSwitchMakesNoSecondInstance(t *testing.T) {
	options := rig.Options{Nodes: 1, NoController: true, Cloud: sim.Options{VisibilityDelay: 90 * time.Second}}
	rig.Run(t, rig.NLB, options, func(r *rig.Rig) {
		startWithVSwitches(r, sim.VSwitchH, addVSwitchWithRoom(r, zoneJ, "10.32.0.0/28", 12),
			addVSwitchWithRoom(r, zoneJ, "10.32.1.0/28", 11))
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Times: 1,
			After: func(sim.Call) { r.Crash() }, LoseReply: true})
		web := r.CreateWeb()
		r.Eventually("the crash", r.Crashed)
		r.Start()
		r.Converge()
		endsReady(r, web)
		r.Equal("instances", len(r.Cloud.NLBs()), 1)
		expectWarned(r, web, "an earlier attempt with other vSwitches")
	})
}
