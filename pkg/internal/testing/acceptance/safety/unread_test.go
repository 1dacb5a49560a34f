package safety

import (
	"testing"
	"time"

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

func TestRangesNarrowAndGoWhileTheOwnerOfAnotherFirewallCannotBeRead(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		r.Serve("first", rig.Reuse(shared), rig.SourceRanges(office))
		second := r.Serve("second", rig.Reuse(shared), rig.TCPPorts(81), rig.SourceRanges(office, partner))
		r.NeverOpen(stranger, 80)

		r.Cloud.Inject(sim.Fault{Match: clustersGroups(), Code: "ServiceUnavailable"})
		r.Apply(second, rig.SourceRanges(partner))
		r.ExpectOpen(employee, 80)
		r.ExpectOpen(customer, 81)
		r.Remove(second)
		r.Equal("the security groups", len(r.Cloud.SecurityGroups()), 1)
	})
}

func TestRoleThatCannotListSecurityGroupsOpensAPortBehindOne(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		named := protect(r, shared, accept(everyone, 1))
		protect(r, shared, accept(office, 1))
		r.Cloud.Deny("ecs:DescribeSecurityGroups")
		r.Serve("first", rig.Reuse(shared))
		second := r.Deploy("second", rig.Reuse(shared), rig.TCPPorts(81), rig.Annotate("security-group-ids", named))
		r.ExpectTrue(second, rig.Ready)
		r.ExpectOpen(stranger, 80, 81)
	})
}

func TestFirewallOfMistypedRangesStaysWhileItCannotBeRead(t *testing.T) {
	const ranges = "service.beta.kubernetes.io/load-balancer-source-ranges"
	type row struct {
		reuses  bool
		failing sim.Match
	}
	all := sim.Match{Action: "DescribeSecurityGroups"}
	rows := map[string]row{"own": {false, all}, "reused": {true, all}, "reused, the owners alone": {true, clustersGroups()}}
	rig.Each(t, rows, func(t *testing.T, row row) {
		rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
			group := r.Cloud.AddSecurityGroup(sim.SecurityGroup{})
			edits := []rig.Edit{rig.Annotate("security-group-ids", group.ID), rig.Annotate(ranges, office)}
			if row.reuses {
				edits = append(edits, rig.Reuse(r.MakePrivateBalancer()))
			}
			web := r.Serve("web", edits...)
			r.NeverOpen(stranger, 80)
			r.Apply(web, rig.Annotate(ranges, "10.0.0.0/33"))

			failure := r.Cloud.Inject(sim.Fault{Match: row.failing, Code: "ServiceUnavailable"})
			r.ExpectNoWrite(r.AuditAndRest)
			failure.Remove()
			r.ExpectNoWrite(r.AuditAndRest)
		})
	})
}

// The sync of members starts its read after the edit's, and does not ask what only the edit needs to know.
func TestEditIsNotPlannedFromAReadForTheOldConfiguration(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		group := r.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{accept(everyone, 1)}})
		joins := rig.Annotate("security-group-ids", group.ID)
		r.Serve("closed", rig.Reuse(shared), joins, rig.TCPPorts(81), rig.SourceRanges(office))
		pods := r.PodsOn("node-1", "node-1", "node-1")
		open := r.CreateWithPods("open", pods, rig.Reuse(shared), rig.ENI)
		r.Rest()
		r.AuditAndRest()
		r.Wait(11 * time.Minute)
		r.NeverOpen(stranger, 81)

		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.ReweighAction()}, Times: 1, Delay: 2 * time.Second})
		r.Cloud.Inject(sim.Fault{Match: clustersGroups(), Times: 1, Delay: 8 * time.Second})
		r.Hurry(func() {
			r.SetEndpoints(open, rig.Terminating(pods[0]), pods[1], pods[2])
			time.Sleep(time.Second)
			r.Update(open, joins)
		})
		r.Converge()
		r.ExpectAllTrue(open)
	})
}
