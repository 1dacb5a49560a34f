package safety

import (
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// clustersGroups is the read that tells a neighbour's firewall from a security group of a person's.
func clustersGroups() sim.Match {
	return sim.Match{Action: "DescribeSecurityGroups", Params: map[string]string{"Tag.1.Key": model.ClusterTag}}
}

func readFailures() map[string]string {
	return map[string]string{"down": "ServiceUnavailable", "throttled": "Throttling.User", "refused": "Forbidden.RAM"}
}

func TestNeighboursFirewallStaysWhileItsOwnerCannotBeRead(t *testing.T) {
	rig.Each(t, readFailures(), func(t *testing.T, code string) {
		rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
			shared := r.MakePrivateBalancer()
			group := r.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{accept(everyone, 1)}})
			joins := rig.Annotate("security-group-ids", group.ID)
			open := r.Serve("open", rig.Reuse(shared), joins)
			closed := r.Serve("closed", rig.Reuse(shared), joins, rig.TCPPorts(81), rig.SourceRanges(office))
			r.NeverOpen(stranger, 81)

			failure := r.Cloud.Inject(sim.Fault{Match: clustersGroups(), Code: code})
			r.ExpectNoWrite(r.AuditAndRest)
			r.AddNode("node-3")
			r.Rest()
			r.ExpectServing(80, "node-1", "node-2", "node-3")
			r.ExpectServing(81, "node-1", "node-2", "node-3")

			failure.Remove()
			r.ExpectNoWrite(r.Converge)
			r.ExpectAllTrue(open)
			r.ExpectAllTrue(closed)
		})
	})
}

func TestRulesStayWhileTheOwnerOfAnotherFirewallCannotBeRead(t *testing.T) {
	rig.Each(t, readFailures(), func(t *testing.T, code string) {
		rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
			shared := r.MakePrivateBalancer()
			first := r.Serve("first", rig.Reuse(shared), rig.SourceRanges(office))
			second := r.Serve("second", rig.Reuse(shared), rig.TCPPorts(81), rig.SourceRanges(office))

			failure := r.Cloud.Inject(sim.Fault{Match: clustersGroups(), Code: code})
			r.ExpectNoWrite(r.AuditAndRest)
			failure.Remove()
			r.ExpectNoWrite(r.Converge)
			r.ExpectAllTrue(first)
			r.ExpectAllTrue(second)
		})
	})
}
