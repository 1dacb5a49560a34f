package reliability

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	period   = 10 * time.Minute
	policy   = "alicloud-ccm.io/drift-policy"
	paused   = "alicloud-ccm.io/paused"
	recreate = "alicloud-ccm.io/recreate"
)

func audited() rig.Options { return rig.Options{Nodes: 2, DriftPeriod: period} }

// nextAudit waits for one audit to come by itself.
func (c console) nextAudit() {
	c.Cloud.ResetCalls()
	c.Eventually("an audit", func() bool { return c.Cloud.Count() > 0 })
	c.Converge()
}

// established creates a Service, and lets it age.
func (c console) established(edits ...rig.Edit) *v1.Service {
	service := c.Create(newService(c, edits...))
	time.Sleep(time.Minute)
	c.Cloud.ResetCalls()
	return service
}

// sum adds up the series of a metric that have all the labels, each given as name=value.
func (c console) sum(name string, labels ...string) (sum float64) {
	families, err := c.Metrics.Gatherer().Gather()
	c.Must(err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			var has []string
			for _, label := range series.GetLabel() {
				has = append(has, label.GetName()+"="+label.GetValue())
			}
			if family.GetName() == name && !slices.ContainsFunc(labels, func(l string) bool { return !slices.Contains(has, l) }) {
				sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func expectNoWrites(t *testing.T, c console) {
	t.Helper()
	if calls := writes(c.Rig); len(calls) > 0 {
		t.Fatalf("wrote %v", calls)
	}
}

func expectEvents(t *testing.T, c console, service *v1.Service, reason string, count int, text string) {
	t.Helper()
	if events := c.Events(service, reason); len(events) != count || count > 0 && !strings.Contains(events[0].Message, text) {
		t.Errorf("want %d %s events with %q, got %v", count, reason, text, events)
	}
}

func (c console) retag(action, resourceType, id string, pairs ...string) {
	c.do(action, append(pairs, "ResourceType", resourceType, "ResourceId.1", id)...)
}

func (c console) tagInstance(b balancer, key, value string) {
	c.retag("TagResources", c.pick("instance", "loadbalancer"), b.ID, "Tag.1.Key", key, "Tag.1.Value", value)
}

func (c console) untagInstance(b balancer, key string) {
	c.retag("UntagResources", c.pick("instance", "loadbalancer"), b.ID, "TagKey.1", key)
}

func (c console) revoke(source string) {
	if s := c.Cloud.Snapshot(); c.kind == alibaba.CLB {
		c.do("RemoveAccessControlListEntry", "AclId", s.ACLs[0].ID, "AclEntrys", `[{"entry":"`+source+`"}]`)
	} else {
		rule := rig.Find(s.SecurityGroups[0].Rules, func(r sim.SecurityRule) bool { return r.Source == source })
		c.Console(sim.ProductECS, "RevokeSecurityGroup", "SecurityGroupId", s.SecurityGroups[0].ID, "SecurityGroupRuleId.1", rule.ID)
	}
}

// A damage is an edit at the console, and what the report of it says.
type damage struct {
	name, field, text string
	do                func(console, balancer)
}

func damages() []damage {
	return []damage{
		{"listener deleted", "listener", "wanted 80/TCP, found none", func(c console, b balancer) { c.deleteListener(b.listener(80)) }},
		{"listener stopped", "status", "wanted running, found stopped", func(c console, b balancer) { c.stopListener(b.listener(80)) }},
		{"listener repointed", "server group", "80/TCP server group: wanted", func(c console, b balancer) {
			c.editListener(b.listener(80), c.groupParam(), b.groupOf(81).ID)
		}},
		{"listener described", "description", "found by-hand", func(c console, b balancer) {
			c.editListener(b.listener(80), c.pick("Description", "ListenerDescription"), "by-hand")
		}},
		{"backend removed", "backend", "(weight 100), found none", func(c console, b balancer) {
			c.onBackend(c.removeAction(), b.groupOf(80).ID, b.groupOf(80).Backends[0])
		}},
		{"backend reweighted", "backend", "(weight 5)", func(c console, b balancer) {
			backend := b.groupOf(80).Backends[0]
			backend.Weight = 5
			c.onBackend(c.reweighAction(), b.groupOf(80).ID, backend)
		}},
		{"backend copied", "backend", ":22 (weight 100)", func(c console, b balancer) {
			backend := b.groupOf(80).Backends[0]
			backend.Port = 22
			c.onBackend(c.addAction(), b.groupOf(80).ID, backend)
		}},
		{"group deleted", "server group", "server group: wanted k8s", func(c console, b balancer) {
			c.deleteListener(b.listener(80))
			c.deleteGroup(b.groupOf(80).ID)
		}},
		{"tag changed", "tag team", "wanted a, found b", func(c console, b balancer) { c.tagInstance(b, "team", "b") }},
		{"tag removed", "tag team", "wanted a, found none", func(c console, b balancer) { c.untagInstance(b, "team") }},
		{"owner tag removed", "tag kubernetes.do.not.delete", "found none", func(c console, b balancer) { c.untagInstance(b, "kubernetes.do.not.delete") }},
		{"cluster tag removed", "tag ack.aliyun.com", "found none", func(c console, b balancer) { c.untagInstance(b, "ack.aliyun.com") }},
		{"range removed", "source range", "wanted accept 203.0.113.0/24, found none", func(c console, _ balancer) { c.revoke("203.0.113.0/24") }},
		{"firewall detached", "", "", func(c console, b balancer) {
			if c.kind == alibaba.CLB {
				c.editListener(b.listener(80), "AclStatus", "off")
			} else {
				c.do("LoadBalancerLeaveSecurityGroup", "LoadBalancerId", b.ID, "SecurityGroupIds.1", b.SecurityGroups[0])
			}
		}},
	}
}

func rich(service *v1.Service) {
	rig.Ports(rig.TCP(80), rig.TCP(81))(service)
	rig.SourceRanges("203.0.113.0/24", "198.51.100.0/24")(service)
	rig.Annotate("additional-resource-tags", "team=a")(service)
}

func TestDriftIsRepaired(t *testing.T) {
	eachKind(t, audited(), func(t *testing.T, c console) {
		service := c.established(rich)
		want := portrait(c.Cloud.Snapshot())
		for i, d := range damages() {
			d.do(c, c.balancerOf(service))
			c.nextAudit()
			if diff := difference(want, portrait(c.Cloud.Snapshot())); diff != "" {
				t.Fatalf("%s is not undone:\n%s", d.name, diff)
			}
			c.Expect(service, inSync, metav1.ConditionTrue, "DriftRepaired", d.field, d.text)
			c.Expect(service, ready, metav1.ConditionTrue, "Ready")
			if events := c.Events(service, "DriftRepaired"); len(events) != i+1 || !strings.Contains(events[i].Message, d.text) {
				t.Fatalf("%s: the events are %v", d.name, events)
			}
			field := d.field
			if strings.HasPrefix(field, "tag ") {
				field = "tag"
			}
			if field != "" && c.sum("ccm_drift_total", "field="+field, "outcome=repaired") == 0 {
				t.Errorf("%s is not counted under %q", d.name, field)
			}
		}
		if open := c.sum("ccm_drift_unrepaired"); open != 0 {
			t.Errorf("%v differences count as unrepaired", open)
		}
	})
}

func TestDriftIsOnlyReportedOnRequest(t *testing.T) {
	eachKind(t, audited(), func(t *testing.T, c console) {
		service := c.established(rich, rig.Annotate(policy, "report"))
		want := portrait(c.Cloud.Snapshot())
		for _, d := range damages() {
			d.do(c, c.balancerOf(service))
			before := len(c.Events(service, "DriftDetected"))
			for range 2 {
				c.nextAudit()
				if calls := writes(c.Rig); len(calls) > 0 {
					t.Fatalf("%s: wrote %v", d.name, calls)
				}
			}
			c.Expect(service, inSync, metav1.ConditionFalse, "DriftDetected", d.field, d.text)
			if events := c.Events(service, "DriftDetected")[before:]; len(events) != 1 || !strings.Contains(events[0].Message, d.text) {
				t.Errorf("%s: the events of two audits are %v", d.name, events)
			}
			if d.field != "" && c.sum("ccm_drift_unrepaired", "service=web", "field="+d.field) != 1 {
				t.Errorf("%s has no series with the field %q", d.name, d.field)
			}

			// The step that the condition names repairs it once.
			c.Update(service, func(s *v1.Service) { delete(s.Labels, hashLabel) })
			if diff := difference(want, portrait(c.Cloud.Snapshot())); diff != "" {
				t.Fatalf("%s is not undone:\n%s", d.name, diff)
			}
			c.Expect(service, inSync, metav1.ConditionTrue, "")
			if open := c.sum("ccm_drift_unrepaired"); open != 0 {
				t.Errorf("%s: %v differences still count as unrepaired", d.name, open)
			}
			time.Sleep(lag * 2)
		}
	})
}

func TestServicePolicyWinsOverTheClusterAndSurvivesARestart(t *testing.T) {
	options := audited()
	options.Configure = func(o *loadbalancer.Options) { o.ReportDrift = true }
	eachKind(t, options, func(t *testing.T, c console) {
		reporting, repairing := c.Create(rig.Service(c.kind, "reporting")), c.Create(rig.Service(c.kind, "repairing", rig.Annotate(policy, "repair")))
		time.Sleep(time.Minute)
		c.Stop()
		for _, service := range []*v1.Service{reporting, repairing} {
			c.stopListener(c.balancerOf(service).listener(80))
		}
		c.Start()
		if serves(c.balancerOf(reporting).listener(80)) || !serves(c.balancerOf(repairing).listener(80)) {
			t.Errorf("the listeners are %v and %v", c.balancerOf(reporting).Listeners, c.balancerOf(repairing).Listeners)
		}
		c.Expect(reporting, ready, metav1.ConditionFalse, "DriftDetected", "80/TCP")
		if c.sum("ccm_drift_unrepaired", "service=reporting", "field=status", "wanted=running", "found=stopped") != 1 {
			t.Error("no series gives the wanted and found values")
		}
		c.AddNode("node-3")
		if b := c.balancerOf(reporting); len(b.groupOf(80).Backends) != 3 || serves(b.listener(80)) {
			t.Errorf("backends must follow nodes, and nothing else change: %+v", b)
		}
	})
}

func TestRenamedGroupIsReplaced(t *testing.T) {
	eachKind(t, audited(), func(t *testing.T, c console) {
		service := c.established()
		old := c.balancerOf(service).groupOf(80)
		c.do(c.pick("SetVServerGroupAttribute", "UpdateServerGroupAttribute"), c.groupParam(), old.ID, c.pick("VServerGroupName", "ServerGroupName"), "by-hand")
		c.nextAudit()
		if group := c.balancerOf(service).groupOf(80); group.Name != old.Name || !slices.Equal(group.Backends, old.Backends) {
			t.Errorf("the listener has the group %+v, want one like %+v", group, old)
		}
		c.Expect(service, inSync, metav1.ConditionTrue, "DriftRepaired", old.Name, old.ID)
		// A tag proves that an NLB's group is ours. A CLB's has only its name, so it now counts as someone else's.
		stays := slices.ContainsFunc(rig.Groups(c.Cloud.Snapshot()), func(g sim.ServerGroup) bool { return g.ID == old.ID })
		if stays != (c.kind == alibaba.CLB) {
			t.Errorf("the renamed group stays: %t", stays)
		}
	})
}

func TestAdditionsAreReportedAndLeft(t *testing.T) {
	eachKind(t, audited(), func(t *testing.T, c console) {
		service := c.established(rich)
		b, machine := c.balancerOf(service), c.Cloud.AddInstance(sim.Instance{})
		c.addForeignBackend(b.groupOf(80).ID, machine)
		c.addForeignPort(b.ID, 22, machine)
		c.tagInstance(b, "cost-centre", "7")
		c.nextAudit()
		expectNoWrites(t, c)
		c.Expect(service, inSync, metav1.ConditionFalse, "DriftDetected", "found "+machine.ID+":22")
		expectEvents(t, c, service, "DriftDetected", 1, machine.ID)

		c.onBackend(c.removeAction(), b.groupOf(80).ID, c.foreignBackend(machine))
		c.nextAudit()
		c.Expect(service, inSync, metav1.ConditionTrue, "InSync")
	})
}

func TestLostBalancerIsReportedAndReplacedOnlyOnRequest(t *testing.T) {
	eachKind(t, audited(), func(t *testing.T, c console) {
		service := c.established(rich)
		lost := c.balancerOf(service).ID
		c.deleteInstance(lost)
		c.nextAudit()
		c.Start()
		c.Update(service, rig.Annotate("scheduler", "rr", recreate, "true"))
		expectNoWrites(t, c)
		for _, condition := range []string{ready, inSync} {
			c.Expect(service, condition, metav1.ConditionFalse, "BalancerLost", recreate+"="+lost)
		}
		expectEvents(t, c, service, "SyncLoadBalancerFailed", 1, "is gone")

		old, now := service.Status.LoadBalancer.Ingress[0], c.Update(service, rig.Annotate(recreate, lost)).Status.LoadBalancer.Ingress[0]
		c.Expect(service, ready, metav1.ConditionTrue, "Ready")
		c.Expect(service, inSync, metav1.ConditionTrue, "")
		expectEvents(t, c, service, "AddressChanged", 1, fmt.Sprintf("from %s to %s", old.IP+old.Hostname, now.IP+now.Hostname))
		b := c.balancerOf(service)
		if len(b.groupOf(81).Backends) != 2 || len(admitted(c.Cloud.Snapshot(), b, b.listener(81))) != 2 {
			t.Errorf("the new balancer is %+v", b)
		}

		// The consent was for one loss, even if the second follows at once.
		c.Audit()
		c.deleteInstance(b.ID)
		c.nextAudit()
		c.Expect(service, ready, metav1.ConditionFalse, "BalancerLost", recreate+"="+b.ID)
		if c.Delete(service) != nil || len(c.Cloud.Leftovers()) > 0 {
			t.Errorf("the deletion left %v", c.Cloud.Leftovers())
		}
	})
}

func TestPauseHoldsEveryWrite(t *testing.T) {
	eachKind(t, audited(), func(t *testing.T, c console) {
		service := c.established()
		c.Update(service, rig.Annotate(paused, "true"))
		c.stopListener(c.balancerOf(service).listener(80))
		c.Update(service, rig.Ports(rig.TCP(80), rig.TCP(81)))
		c.AddNode("node-3")
		time.Sleep(2 * period)
		c.Start()
		unborn := c.Create(rig.Service(c.kind, "unborn", rig.Annotate(paused, "true")))
		expectNoWrites(t, c)
		c.Expect(service, inSync, metav1.ConditionFalse, "Paused", paused)
		c.Expect(unborn, ready, metav1.ConditionFalse, "Paused", paused)
		expectEvents(t, c, service, "Paused", 1, "Nothing is written")
		if c.sum("ccm_service_condition_failing", "service=web", "reason=Paused") != 1 {
			t.Error("no series shows the pause")
		}

		c.Update(service, rig.Unannotate(paused))
		if b := c.balancerOf(service); !serves(b.listener(80)) || len(b.groupOf(81).Backends) != 3 {
			t.Errorf("after the pause the balancer is %+v", b)
		}
		c.Expect(service, inSync, metav1.ConditionTrue, "")

		c.Update(service, rig.Annotate(paused, "true"))
		c.Cloud.ResetCalls()
		c.Delete(service)
		time.Sleep(2 * period)
		expectNoWrites(t, c)
		c.Expect(service, inSync, metav1.ConditionFalse, "Paused")
		if c.Update(service, rig.Unannotate(paused)) != nil || c.Delete(unborn) != nil || len(c.Cloud.Leftovers()) > 0 {
			t.Errorf("the deletion did not go on, and left %v", c.Cloud.Leftovers())
		}
	})
}

func TestPauseStopsARunningSync(t *testing.T) {
	eachKind(t, rig.Options{Nodes: 1, Cloud: sim.Options{Latency: time.Second}}, func(t *testing.T, c console) {
		service := c.established()
		c.Hurry(func() { c.Update(service, manyPorts(20)) })
		c.Eventually("the first write", func() bool { return len(writes(c.Rig)) > 0 })
		pausedAt := time.Now()
		c.Update(service, rig.Annotate(paused, "true"))
		if late := c.Cloud.Calls(sim.Match{Writes: true, Where: func(call sim.Call) bool { return call.Time.After(pausedAt) }}); len(late) > 0 {
			t.Errorf("sent after the pause: %v", late)
		}
		c.Update(service, rig.Unannotate(paused))
		if b := c.balancerOf(service); len(b.Listeners) != 20 || len(rig.Groups(c.Cloud.Snapshot())) != 20 {
			t.Errorf("there are %d listeners and %d groups", len(b.Listeners), len(rig.Groups(c.Cloud.Snapshot())))
		}
	})
}

func TestSchedulerWithoutWeightsTakesOutADrainingPod(t *testing.T) {
	eachKind(t, audited(), func(t *testing.T, c console) {
		service := c.established(rig.ENI, rig.Annotate("scheduler", "wrr"))
		staying, leaving := c.Pod("node-1", "10.1.0.1"), c.Pod("node-1", "10.1.0.2")
		c.SetEndpoints(service, staying, leaving)
		c.SetEndpoints(service, staying, rig.Terminating(leaving))
		c.Update(service, rig.Annotate("scheduler", "rr"))
		if backends := c.balancerOf(service).groupOf(80).Backends; len(backends) != 1 || backends[0].IP != "10.1.0.1" {
			t.Errorf("the backends are %v", backends)
		}
	})
}

func TestAuditOfAnUnchangedFleetOnlyReadsAndInBulk(t *testing.T) {
	const fleet = 20
	eachKind(t, audited(), func(t *testing.T, c console) {
		c.Hurry(func() {
			for i := range fleet {
				c.Create(rig.Service(c.kind, fmt.Sprint("web-", i)))
			}
		})
		c.Converge()
		want := map[string]int{"slb DescribeLoadBalancers": fleet / 10, "slb DescribeLoadBalancerListeners": fleet / 10,
			// These two take one id at a time.
			"slb DescribeVServerGroups": fleet, "slb DescribeVServerGroupAttribute": fleet}
		if c.kind == alibaba.NLB {
			want = map[string]int{"nlb ListLoadBalancers": 1, "nlb ListListeners": 1, "nlb ListServerGroups": 1, "nlb ListServerGroupServers": fleet}
		}
		watched := rig.Service(c.kind, "web-0")
		for _, audit := range []func(){c.nextAudit, c.nextAudit, c.Start} {
			changes, events := c.Writes("services"), len(c.Events(watched, ""))
			c.Cloud.ResetCalls()
			audit()
			if got := c.Cloud.CountByAction(sim.Whole()); !maps.Equal(got, want) {
				t.Errorf("the calls are %v, want %v", got, want)
			}
			if c.Writes("services") != changes || len(c.Events(watched, "")) != events {
				t.Errorf("it wrote to the cluster: %v", c.Client.Actions())
			}
		}
		c.Cloud.ResetCalls()
		if time.Sleep(period * 8 / 10); c.Cloud.Count() > 0 {
			t.Errorf("between audits it called %v", c.Cloud.CountByAction())
		}
		if time.Sleep(period * 2 / 10); c.sum("ccm_audits_total", "outcome=clean") != 2*fleet {
			t.Error("no clean audit of every Service is counted within the period")
		}
	})
}
