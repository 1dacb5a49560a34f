package vendorfacts

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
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
	r.Options.Configure = func(o *loadbalancer.Options) { o.Settings.VSwitchIDs = ids }
	r.Start()
}

func vSwitchesOf(t *testing.T, r *rig.Rig, s *v1.Service) (ids []string) {
	t.Helper()
	for _, zone := range r.NLB(endsReady(t, r, s)).Zones {
		ids = append(ids, zone.VSwitchID)
	}
	return ids
}

func TestAnNLBFindsZonesThatCanHoldIt(t *testing.T) {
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
			rig.Bubble(t, rig.Options{Nodes: 1, NoController: true}, func(t *testing.T, r *rig.Rig) {
				configured, want := arrange(r)
				startWithVSwitches(r, configured...)
				demandEqual(t, "vSwitches", vSwitchesOf(t, r, r.Create(rig.Service(alibaba.NLB, "web"))), want)
				demandEqual(t, "creations", r.Cloud.Count(sim.Match{Action: "CreateLoadBalancer"}), 1)
			})
		})
	}
}

func TestTooFewZonesAreExplainedBeforeTheCall(t *testing.T) {
	rig.Bubble(t, rig.Options{Nodes: 1, NoController: true}, func(t *testing.T, r *rig.Rig) {
		full := addVSwitchWithRoom(r, zoneJ, "10.32.0.0/28", 2)
		startWithVSwitches(r, sim.VSwitchH, full, addVSwitchWithRoom(r, "cn-hangzhou-b", "10.32.1.0/28", 12))
		web := r.Create(rig.Service(alibaba.NLB, "web"))
		endsRefused(t, r, web, "", "zone-maps", "only "+sim.ZoneH, full+" has 2 free addresses", "cn-hangzhou-b has no NLB")
		demandEqual(t, "creations", r.Cloud.Count(sim.Match{Action: "CreateLoadBalancer"}), 0)

		r.AddNode("node-2", func(n *v1.Node) { n.Labels[v1.LabelTopologyZone] = sim.ZoneI })
		r.Audit()
		demandEqual(t, "vSwitches", vSwitchesOf(t, r, web), []string{sim.VSwitchH, sim.VSwitchI})
	})
}

func TestARefusedZoneIsExplained(t *testing.T) {
	run := func(name string, test func(t *testing.T, r *rig.Rig, zoneMaps rig.Edit)) {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
				r.Cloud.SetNLBZones(sim.ZoneH, sim.ZoneI)
				inJ := addVSwitchWithRoom(r, zoneJ, "10.32.0.0/28", 12)
				startWithVSwitches(r, sim.VSwitchH, sim.VSwitchI, inJ)
				test(t, r, rig.Annotate("zone-maps", sim.ZoneH+":"+sim.VSwitchH+","+sim.ZoneI+":"+sim.VSwitchI+","+zoneJ+":"+inJ))
			})
		})
	}
	const explanation = zoneJ + " has no NLB; the zones that do are " + sim.ZoneH + ", " + sim.ZoneI
	run("of a new instance", func(t *testing.T, r *rig.Rig, zoneMaps rig.Edit) {
		endsRefused(t, r, r.Create(rig.Service(alibaba.NLB, "web", zoneMaps)), "", explanation)
	})
	run("of an edit", func(t *testing.T, r *rig.Rig, zoneMaps rig.Edit) {
		web := endsReady(t, r, r.Create(rig.Service(alibaba.NLB, "web")))
		endsRefused(t, r, r.Update(web, zoneMaps), "", explanation)
	})
	run("under an older role", func(t *testing.T, r *rig.Rig, _ rig.Edit) {
		r.Cloud.Deny("nlb:DescribeZones")
		endsRefused(t, r, r.Create(rig.Service(alibaba.NLB, "web")), "", zoneJ, "zone-maps", "nlb:DescribeZones")
	})
}

// The first instance makes its vSwitch the fuller one, so a second attempt asks for something else under the same token.
func TestAnotherChoiceOfVSwitchMakesNoSecondInstance(t *testing.T) {
	options := rig.Options{Nodes: 1, NoController: true, Cloud: sim.Options{VisibilityDelay: 90 * time.Second}}
	rig.Bubble(t, options, func(t *testing.T, r *rig.Rig) {
		startWithVSwitches(r, sim.VSwitchH, addVSwitchWithRoom(r, zoneJ, "10.32.0.0/28", 12), addVSwitchWithRoom(r, zoneJ, "10.32.1.0/28", 11))
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Times: 1, After: func(sim.Call) { r.Crash() }, LoseReply: true})
		web := r.Create(rig.Service(alibaba.NLB, "web"))
		r.Eventually("the crash", r.Crashed)
		r.Start()
		r.Converge()
		endsReady(t, r, web)
		demandEqual(t, "instances", len(r.Cloud.NLBs()), 1)
		demandWarned(t, r, web, "an earlier attempt with other vSwitches")
	})
}
