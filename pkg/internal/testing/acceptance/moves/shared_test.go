package moves

import (
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// restrictedNeighbour puts a Service with source ranges on a new NLB of the user's, and returns that.
func restrictedNeighbour(r *rig.Rig) string {
	shared := r.AdminFor(rig.NLB).MakeBalancer()
	r.AwaitReady(r.Create(rig.Service(rig.NLB, "neighbour", rig.Reuse(shared), rig.TCPPorts(81), rig.SourceRanges(insider+"/32"))))
	r.Rest()
	return shared
}

// The security group for a Service's source ranges concerns only that Service's ports.
func TestNeighboursSourceRangesRestrictNothingThatMoves(t *testing.T) {
	rig.Case(t, "so they hold no move back", rig.NLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Reuse(restrictedNeighbour(r)))
		r.Rest()
		m.reach("Switched")
	})
	rig.Case(t, "so they replace no access list", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ForKind(rig.CLB, restriction(r, rig.CLB)...))
		r.NeverOpen(outsider, 80)
		r.Apply(m.web, rig.Move(rig.NLB), rig.ForKind(rig.NLB, "id", restrictedNeighbour(r), rig.Override, "true"))
		m.await("Refused", "does not carry over")
	})
}
