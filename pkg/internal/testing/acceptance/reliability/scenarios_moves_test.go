package reliability

import (
	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// A journey is the life of a Service that moves away from the rig's kind.
type journey struct {
	name string
	// begin prepares the account, and returns what the Service asks for from the start.
	begin func(*trip) []rig.Edit
	legs  []leg
	// swept is the first leg whose writes go wrong. Another journey sweeps those before it.
	swept int
}

// A leg is one thing that the user does, with the phase that it leads to. The phase is empty without the condition.
type leg struct {
	name  string
	act   func(*trip)
	phase string
}

const (
	kindKey = "alicloud-ccm.io/kind"
	office  = "203.0.113.0/24"
)

func classless(s *v1.Service) { s.Spec.LoadBalancerClass = nil }

func journeys(pair rig.KeyPair) []journey {
	var (
		start   = leg{"start", func(t *trip) { t.edit(rig.Move(t.Kind.Other())) }, "Switched"}
		hold    = leg{"start held", func(t *trip) { t.edit(rig.Move(t.Kind.Other()), rig.Annotate(rig.Publish, t.oldID())) }, "Held"}
		release = leg{"switch", func(t *trip) { t.edit(rig.Unannotate(rig.Publish)) }, "Switched"}
		pods    = leg{"pods", func(t *trip) { t.SetEndpoints(t.service, t.Pod("node-2", "10.1.0.2")) }, "Switched"}
		finish  = leg{"finish", func(t *trip) { t.retire(t.oldID()) }, "Finished"}
		reverse = leg{"start back", func(t *trip) { t.edit(rig.Move(t.Kind)) }, "Switched"}
		abandon = leg{"go back", (*trip).undo, ""}
		back    = leg{"go back", (*trip).undo, "Returned"}
		drop    = leg{"retire the new", func(t *trip) { t.retire(t.NewBalancer(t.service).ID) }, ""}
		end     = leg{"delete", (*trip).delete, ""}
	)
	restricted := func(*trip) []rig.Edit { return []rig.Edit{rig.ENI, rig.SourceRanges(office)} }
	secured := func(t *trip) []rig.Edit {
		t.SetSecret("default", "first", pair)
		return append(restricted(t), rig.TCPPorts(443), rig.Annotate(rig.TLSSecret, "first"),
			rig.ForKind(rig.CLB, "protocol-port", "https:443"), rig.ForKind(rig.NLB, "protocol-port", "tcpssl:443"))
	}
	reusing := func(t *trip) []rig.Edit {
		edits := append(restricted(t), rig.Annotate(rig.Override, "true"))
		for _, kind := range rig.Kinds() {
			admin := t.AdminFor(kind)
			instance := admin.MakePrivateBalancer("LoadBalancerName", "by-hand")
			addForeignPort(admin, instance, 22, t.Cloud.AddInstance(sim.Instance{}))
			edits = append(edits, rig.ForKind(kind, "id", instance))
		}
		return edits
	}
	preserved := func(t *trip) []rig.Edit { return append(restricted(t), rig.ForKind(t.Kind, rig.Preserve, "true")) }
	private := func(*trip) []rig.Edit { return []rig.Edit{rig.Annotate(addressTypeKey, "intranet")} }
	return []journey{
		{"own", secured, []leg{hold, release, finish}, 0},
		{"reused", reusing, []leg{start, finish}, 0},
		{"preserved", preserved, []leg{start, finish}, 1},
		{"private, there and back", private, []leg{start, finish, reverse}, 2},
		{"back before the switch", secured, []leg{hold, abandon}, 1},
		{"back after the switch", restricted, []leg{start, pods, back, drop}, 1},
		{"deleted halfway", restricted, []leg{start, end}, 1},
	}
}
