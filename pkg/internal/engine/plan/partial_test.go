package plan_test

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

func TestPermits(t *testing.T) {
	under := func(permit plan.Permit, membersDrifted bool) func(*world) *plan.Plan {
		return func(w *world) *plan.Plan { return w.plan().Under(permit, membersDrifted) }
	}
	essential := func(only plan.Essentials) func(*world) *plan.Plan {
		return under(plan.Permit{Writes: plan.Essential, Essentials: only}, false)
	}
	// The cloud differs in its ranges, name, certificate and members.
	given := all(ports(443), tls, ranges("10.0.0.0/8", "172.16.0.0/12"))
	when := all(ranges("10.0.0.0/8"), annotate(setting.Name, "shop"), secret("second"), nodes(1, 2, 3))
	closed := func(w *world) { w.cloud.Listeners = nil }
	awaited := amend(func(b *model.Balancer) { b.Listeners[0].Awaited = true })
	check(t, []row{
		{name: "nothing", given: given, when: when, pick: under(plan.Permit{Writes: plan.Nothing}, false), want: nothing},
		{name: "members", given: given, when: when, pick: under(plan.Permit{Writes: plan.Members}, false),
			want: `add backends 30443: i-3:30443`},
		{name: "members are not those of new groups", when: ports(80, 81), pick: under(plan.Permit{Writes: plan.Members}, false),
			want: nothing},
		{name: "members that have drifted may be kept", when: nodes(1, 2, 3),
			pick: under(plan.Permit{Writes: plan.Members, KeepsDrift: true}, true), want: nothing},
		{name: "they follow the nodes all the same", when: nodes(1, 2, 3),
			pick: under(plan.Permit{Writes: plan.Members, KeepsDrift: true}, false),
			want: `add backends 30080: i-3:30080`},
		{name: "access", given: given, when: when, pick: essential(plan.Essentials{Access: true}),
			want: `
				remove source rules: accept 172.16.0.0/12
				add backends 30443: i-3:30443`},
		{name: "certificate", given: given, when: when, pick: essential(plan.Essentials{Certificate: true}),
			clb: `
				upload certificate second
				add backends 30443: i-3:30443
				update listener 443/HTTPS: cert-id
				delete certificate first`},
		{name: "check", given: local, pick: essential(plan.Essentials{Check: true}),
			when: all(annotate(setting.HealthyThreshold, "7"), func(w *world) { w.service.Spec.HealthCheckNodePort = 32001 }),
			clb:  `update listener 80/TCP: health-check-connect-port=32001`,
			nlb:  `update server group 30080: health-check-connect-port=32001`},
		{name: "an awaited port opens", when: all(closed, awaited), pick: essential(plan.Essentials{Awaited: true}),
			nlb: `create listener 80/TCP`},
		{name: "one that someone has closed does not", when: closed, pick: essential(plan.Essentials{Awaited: true}), want: nothing},
		{name: "everything", given: given, when: when, pick: under(plan.Permit{Writes: plan.Everything}, false),
			clb: `
				remove source rules: accept 172.16.0.0/12
				update instance: name=shop
				upload certificate second
				add backends 30443: i-3:30443
				update listener 443/HTTPS: cert-id
				delete certificate first`},
	})
}

func TestDeletion(t *testing.T) {
	deletion := (*world).deletion
	protected := func(w *world) { w.cloud.Instance.DeleteProtected = true }
	check(t, []row{
		{name: "the instance goes before what it uses", given: all(ports(443), tls, ranges("10.0.0.0/8")), when: protected, pick: deletion,
			clb: `
				unprotect instance
				delete instance
				delete firewall
				delete certificate first
				order: delete instance needs unprotect instance
				order: delete firewall needs delete instance
				order: delete certificate needs delete instance`,
			nlb: `
				unprotect instance
				delete instance
				delete server group 30443
				delete firewall
				delete certificate first
				order: delete server group needs delete instance`},
		{name: "what has outlived the instance goes too", pick: deletion,
			when: func(w *world) { w.cloud.Instance, w.cloud.Listeners = nil, nil },
			nlb:  `delete server group 30080`},
		{name: "the loss of a foreign listener is reported", pick: deletion,
			when: func(w *world) { w.cloud.Listeners = append(w.cloud.Listeners, usersListener) },
			clb: `
				delete instance
				problem: ForeignListenerDeleted warns`},
		{name: "a reused instance loses only what is ours", given: all(reuse, ranges("10.0.0.0/8")), pick: deletion,
			clb: `
				delete listener 80/TCP
				delete server group 30080
				delete firewall
				order: delete firewall needs delete listener`,
			nlb: `
				delete listener 80/TCP
				update instance: security-group-ids
				delete server group 30080
				delete firewall
				order: update instance needs delete listener
				order: delete firewall needs update instance`},
		{name: "a shared group loses only our members", given: share, pick: deletion,
			want: `remove backends theirs: i-1:30080, i-2:30080`},
		{name: "so does a group of ours with a foreign member", given: reuse, when: foreignMember, pick: deletion,
			clb: `
				delete listener 80/TCP
				remove backends 30080: i-1:30080, i-2:30080
				problem: ResourceLeft warns`},
		{name: "a firewall that cannot be read keeps the deletion from ending", given: ranges("10.0.0.0/8"), pick: deletion,
			when: func(w *world) { w.cloud.Firewalls, w.cloud.FirewallErr = nil, errUnread },
			clb: `
				delete instance
				fail @sourceRanges`},
		{name: "a preserved balancer loses our members, and then our marks", pick: deletion,
			given: all(ranges("10.0.0.0/8"), annotate(annotation.PreserveOnDelete, "true")), when: protected,
			clb: `
				remove backends 30080: i-1:30080, i-2:30080
				unprotect instance
				untag instance: tag kubernetes.do.not.delete, tag ack.aliyun.com, tag alicloud-ccm.io/preserve
				order: untag instance needs remove backends
				order: untag instance needs unprotect instance`,
			nlb: `
				remove backends 30080: i-1:30080, i-2:30080
				untag server group 30080: tag kubernetes.do.not.delete, tag ack.aliyun.com
				unprotect instance
				untag instance: tag kubernetes.do.not.delete, tag ack.aliyun.com, tag alicloud-ccm.io/preserve
				order: untag instance needs untag server group`},
	})
}

func TestRecovery(t *testing.T) {
	room := func(refused bool) func(*world) *plan.Plan {
		return func(w *world) *plan.Plan { return w.plan().Room(func(string) bool { return refused }) }
	}
	restoration := func(w *world) *plan.Plan { return w.plan().Restoration() }
	freed := func(w *world) *plan.Plan { return w.plan().Freed() }
	// The listeners have made way for others, which the cloud has refused.
	displaced := func(w *world) {
		gone := w.cloud.Listeners
		slices.Reverse(gone)
		w.cloud.Listeners = nil
		w.do(amend(func(b *model.Balancer) { b.History.Displaced = gone }))
	}
	onFourNodes := all(local, nodes(1, 2, 3, 4, 5, 6), pods(1, 2, 3, 4))
	check(t, []row{
		{name: "half of the old members make room in the quota", given: onFourNodes, when: pods(5, 6), pick: room(true),
			want: `remove backends 30080: i-1:30080, i-2:30080`},
		{name: "no more leave than are to come", given: onFourNodes, when: pods(5), pick: room(true),
			want: `remove backends 30080: i-1:30080`},
		{name: "the last member never does", given: all(local, pods(1)), when: pods(2), pick: room(true), want: nothing},
		{name: "none does unless the quota has refused", given: onFourNodes, when: pods(5, 6), pick: room(false), want: nothing},

		{name: "a displaced listener comes back", given: ports(443), when: all(tls, displaced), pick: restoration,
			clb: `
				create listener 443/TCP
				start listener 443/TCP`,
			nlb: `create listener 443/TCP`},
		{name: "a redirect comes back after its target", given: all(ports(80, 443), redirect), when: displaced, pick: restoration,
			clb: `
				create listener 443/HTTPS
				start listener 443/HTTPS
				create listener 80/HTTP
				start listener 80/HTTP
				order: create listener 80 follows create listener 443`},
		{name: "none comes back on a dropped port", when: all(displaced, ports(81)), pick: restoration, want: nothing},
		{name: "none comes back without the access list that is asked for", when: all(displaced, ranges("10.0.0.0/8")), pick: restoration,
			clb: nothing},

		{name: "a listener that is stuck on its group follows the node port", when: nodePort(31000), pick: freed,
			want: `
				add backends 30080: i-1:31000, i-2:31000
				remove backends 30080: i-1:30080, i-2:30080`},
		{name: "a dropped port loses its members", given: ports(80, 81), when: ports(80), pick: freed,
			want: `remove backends 30081: i-1:30081, i-2:30081`},
		{name: "members stay while the Service has their node port", when: podBackends, pick: freed, want: nothing},
	})
}

func TestIntentNamesWhatMustBeRecordedFirst(t *testing.T) {
	w := edited(t, alibaba.CLB, ports(443), all(tls, ranges("10.0.0.0/8")))
	want := plan.Intent{InstanceID: "lb-ours", Creates: true, Firewall: true, Certificate: true, Configures: true}
	want.Protections = setting.Settings{}
	want.Displaced = w.cloud.Listeners
	if got := w.plan().Intent(); !reflect.DeepEqual(got, want) {
		t.Errorf("a switch to TLS intends\n%+v, want\n%+v", got, want)
	}

	want = plan.Intent{InstanceID: "lb-ours", Protections: setting.Settings{}}
	if got := edited(t, alibaba.CLB, nil, nodes(3)).plan().Intent(); !reflect.DeepEqual(got, want) {
		t.Errorf("a change of members intends\n%+v, want\n%+v", got, want)
	}

	joined := edited(t, alibaba.NLB, nil, all(ranges("10.0.0.0/8"), annotate(setting.SecurityGroupIDs, "sg-named"))).plan().Intent()
	if got := joined.Protections[setting.SecurityGroupIDs]; got != "sg-named" {
		t.Errorf("the protections have the security groups %q, want only the named one", got)
	}

	creation := newWorld(alibaba.CLB).plan().Intent()
	if creation.InstanceID != "" || !slices.Contains(creation.Creation, model.Change{Field: "address-type", Wanted: "internet"}) {
		t.Errorf("a creation intends %+v, want its parameters and no instance", creation)
	}
}

func TestDrift(t *testing.T) {
	closed := func(w *world) { w.cloud.Listeners = nil }
	awaited := amend(func(b *model.Balancer) { b.Listeners[0].Awaited = true })
	for _, c := range []struct {
		name        string
		when        edit
		withMembers bool
		want        []string
	}{
		{"a setting", func(w *world) { w.cloud.Listeners[0].Settings[setting.Scheduler] = "rr" }, false,
			[]string{"80/TCP scheduler: wanted wrr, found rr"}},
		{"a missing listener counts once", closed, false, []string{"80/TCP listener: wanted 80/TCP, found none"}},
		{"one that never existed does not count", all(closed, awaited), false, nil},
		{"members do not count unasked", nodes(1), false, nil},
		{"members", nodes(1), true, []string{"k8s/30080/web/shop/c1 backend: wanted none, found i-2:30080 (weight 100)"}},
	} {
		var got []string
		for _, change := range edited(t, alibaba.CLB, annotate(setting.Scheduler, "wrr"), c.when).plan().Drift(c.withMembers) {
			got = append(got, change.String())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

// risky keeps the steps that a test of the plan picks, whatever they need.
func risky(test func(*plan.Plan, *plan.Step) bool) func(*world) *plan.Plan {
	return func(w *world) *plan.Plan {
		whole := w.plan()
		return &plan.Plan{Steps: lists.Only(whole.Steps, func(step *plan.Step) bool { return test(whole, step) })}
	}
}

func TestStepsThatMustNotRestOnALaggingRead(t *testing.T) {
	lifts := risky((*plan.Plan).LiftsRestriction)
	stakes := risky((*plan.Plan).StakesPort)
	check(t, []row{
		{name: "the end of the ranges lifts a restriction", given: ranges("10.0.0.0/8"), when: ranges(), pick: lifts,
			clb: nothing,
			nlb: `
				update instance: security-group-ids
				delete firewall`},
		{name: "a removal may empty an access list", given: ranges("10.0.0.0/8", "172.16.0.0/12"), when: ranges("10.0.0.0/8"), pick: lifts,
			clb: `remove source rules: accept 172.16.0.0/12`,
			nlb: nothing},
		{name: "a first restriction lifts none", when: ranges("10.0.0.0/8"), pick: lifts, want: nothing},
		{name: "a move to another group stakes the port", when: podBackends, pick: stakes,
			want: `update listener 80/TCP: server group`},
		{name: "so does making way", given: ports(443), when: tls, pick: stakes,
			want: `delete listener 443/TCP`},
		{name: "so does a new port behind a security group", given: ranges("10.0.0.0/8"), when: ports(80, 81), pick: stakes,
			clb: nothing,
			nlb: `create listener 81/TCP`},
		{name: "the move of a health check cannot wait", when: local, pick: stakes, want: nothing},
	})
}

func TestARestoredListenerGetsTheAccessListOfItsSuccessor(t *testing.T) {
	w := edited(t, alibaba.CLB, ports(443), all(tls, ranges("10.0.0.0/8")))
	whole := w.plan()
	w.cloud.run(whole.Steps, whole.Find(op.VerbCreateListener), nil)
	w.do(amend(func(b *model.Balancer) { b.History.Displaced = whole.Intent().Displaced }))
	w.cloud.run(w.plan().Restoration().Steps, nil, nil)
	for client, want := range map[string]bool{"10.0.0.1": true, "198.51.100.1": false} {
		if got := w.cloud.lets(netip.MustParseAddr(client), tcp(443)); got != want {
			t.Errorf("%s gets in: %t, want %t", client, got, want)
		}
	}
}
