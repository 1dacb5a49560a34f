package op_test

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

var (
	products = services.Products(0)
	clb      = products[alibaba.CLB].Traits
	nlb      = products[alibaba.NLB].Traits

	port80  = model.Port{Protocol: setting.TCP, Number: 80}
	port81  = model.Port{Protocol: setting.TCP, Number: 81}
	inside  = model.SourceRule{Source: netip.MustParsePrefix("10.0.0.0/8"), Accept: true}
	outside = model.SourceRule{Source: netip.MustParsePrefix("0.0.0.0/0")}
)

func diff(want, got any) string {
	return cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Prefix{}))
}

func member(id string, weight int) model.Member {
	return model.Member{Target: model.Target{Type: model.InstanceMember, ID: id, Port: 30080}, Weight: weight}
}

// served is a state with one resource of each sort.
func served() *model.Observed {
	return &model.Observed{
		Instance: &model.Instance{
			ID: "lb", Settings: setting.Settings{setting.Name: "old"}, Tags: map[string]string{"a": "1"}, PublicIPs: []string{"192.0.2.1"},
		},
		Listeners:    []model.Listener{{Port: port80, Description: "old", GroupID: "group", Stopped: true}},
		Groups:       []model.Group{{ID: "group", Members: []model.Member{member("i-1", 100), member("i-2", 100)}}},
		Firewalls:    []model.Firewall{{ID: "firewall", Rules: []model.SourceRule{inside}}},
		Certificates: []model.Certificate{{ID: "certificate"}},
		ElasticIPs:   map[string]model.ElasticIP{"192.0.2.1": {ID: "eip-1", Address: "192.0.2.1", BoundTo: "lb"}},
	}
}

// note is an operation, with what it changes in the served state.
type note struct {
	op     op.Op
	change func(*model.Observed)
}

var (
	roundRobin = setting.Settings{setting.Scheduler: "rr"}
	group      = model.Group{ID: "group"}
	moved      = model.Listener{Port: port80, Description: "new", GroupID: "other"}
	made       = op.Result{ID: "made", Instance: &model.Instance{ID: "made"}}
)

func creations() []note {
	return []note{
		{&op.CreateInstance{}, func(o *model.Observed) { o.Instance = made.Instance }},
		{&op.AwaitInstance{}, func(o *model.Observed) { o.Instance = made.Instance }},
		{&op.CreateGroup{Group: model.Group{Protocol: setting.TCP, Settings: roundRobin}, Members: []model.Member{member("i-3", 1)}},
			func(o *model.Observed) {
				created := model.Group{ID: "made", Protocol: setting.TCP, Members: []model.Member{member("i-3", 1)}}
				created.Settings = clb.Defaults(setting.Group, setting.TCP).With(roundRobin)
				o.Groups = append(o.Groups, created)
			}},
		{&op.CreateListener{Listener: model.Listener{Port: port81}, Settings: roundRobin}, func(o *model.Observed) {
			settings := clb.Defaults(setting.Listener, setting.TCP).With(roundRobin)
			o.Listeners = append(o.Listeners, model.Listener{ID: "made", Port: port81, Stopped: true, Settings: settings})
		}},
		{&op.CreateFirewall{}, func(o *model.Observed) { o.Firewalls = append(o.Firewalls, model.Firewall{ID: "made"}) }},
		{&op.UploadCertificate{Name: "name", KeyPair: &model.KeyPair{}}, func(o *model.Observed) {
			o.Certificates = append(o.Certificates, model.Certificate{ID: "made", Name: "name"})
		}},
	}
}

func changes() []note {
	members := func(want ...model.Member) func(*model.Observed) {
		return func(o *model.Observed) { o.Groups[0].Members = want }
	}
	write := func(does op.Verb, sent model.Member) op.Op {
		return &op.WriteMembers{Does: does, Group: group, Members: []model.Member{sent}}
	}
	tag := op.Retag{Tags: map[string]string{"b": "2"}}
	untag := op.Retag{Tags: map[string]string{"a": "1"}, Remove: true}
	return []note{
		{&op.UpdateInstance{Update: op.Update{Settings: setting.Settings{setting.Spec: "big"}}},
			func(o *model.Observed) { o.Instance.Settings[setting.Spec] = "big" }},
		{&op.ProtectInstance{Deletion: true}, func(o *model.Observed) {
			o.Instance.DeleteProtected, o.Instance.Settings[setting.DeleteProtection] = true, setting.On
		}},
		{&op.TagInstance{Retag: tag}, func(o *model.Observed) { o.Instance.Tags["b"] = "2" }},
		{&op.TagInstance{Retag: untag}, func(o *model.Observed) { o.Instance.Tags = nil }},
		{&op.DeleteInstance{}, func(o *model.Observed) { o.Instance, o.Listeners, o.Groups = nil, nil, nil }},
		{&op.BindAddress{ElasticIP: model.ElasticIP{ID: "eip-2", Address: "192.0.2.2"}}, func(o *model.Observed) {
			o.Instance.PublicIPs = []string{"192.0.2.1", "192.0.2.2"}
			o.ElasticIPs["192.0.2.2"] = model.ElasticIP{ID: "eip-2", Address: "192.0.2.2", BoundTo: "lb"}
		}},
		{&op.UnbindAddress{ElasticIP: model.ElasticIP{Address: "192.0.2.1"}},
			func(o *model.Observed) { o.Instance.PublicIPs, o.ElasticIPs = nil, nil }},

		{&op.UpdateGroup{Group: model.Group{ID: "group", Affinity: true}, Update: op.Update{Settings: roundRobin}},
			func(o *model.Observed) { o.Groups[0].Settings, o.Groups[0].Affinity = roundRobin, true }},
		{&op.TagGroup{ID: "group", Retag: tag}, func(o *model.Observed) { o.Groups[0].Tags = tag.Tags }},
		{&op.DeleteGroup{ID: "group"}, func(o *model.Observed) { o.Groups = nil }},
		{write(op.VerbAddMembers, member("i-3", 1)), members(member("i-1", 100), member("i-2", 100), member("i-3", 1))},
		{write(op.VerbUpdateMembers, member("i-1", 0)), members(member("i-1", 0), member("i-2", 100))},
		{write(op.VerbRemoveMembers, member("i-1", 0)), members(member("i-2", 100))},

		{&op.UpdateListener{Listener: moved},
			func(o *model.Observed) { o.Listeners[0].Description, o.Listeners[0].GroupID = "new", "other" }},
		// A special call changes only its settings.
		{&op.UpdateListener{Listener: moved, Update: op.Update{Action: "Special", Settings: roundRobin}},
			func(o *model.Observed) { o.Listeners[0].Settings = roundRobin }},
		{&op.StartListener{Listener: moved}, func(o *model.Observed) { o.Listeners[0].Stopped = false }},
		{&op.DeleteListener{Listener: moved}, func(o *model.Observed) { o.Listeners = nil }},

		{&op.WriteSources{FirewallID: "firewall", Rules: []model.SourceRule{inside, outside}},
			func(o *model.Observed) { o.Firewalls[0].Rules = []model.SourceRule{inside, outside} }},
		{&op.WriteSources{FirewallID: "firewall", Rules: []model.SourceRule{inside}, Remove: true},
			func(o *model.Observed) { o.Firewalls[0].Rules = nil }},
		{&op.DeleteFirewall{ID: "firewall"}, func(o *model.Observed) { o.Firewalls = nil }},
		{&op.DeleteCertificate{ID: "certificate"}, func(o *model.Observed) { o.Certificates = nil }},
	}
}

func TestNoteChangesAStateOnceAndSparesItsClones(t *testing.T) {
	for _, n := range append(creations(), changes()...) {
		t.Run(string(n.op.Verb()), func(t *testing.T) {
			want := served()
			n.change(want)
			original := served()
			got := original.Clone()
			for _, time := range []string{"first", "second"} {
				n.op.Note(got, clb, made)
				if d := diff(want, got); d != "" {
					t.Errorf("after the %s note (-want +got):\n%s", time, d)
				}
			}
			if d := diff(served(), original); d != "" {
				t.Errorf("the state that was cloned has changed:\n%s", d)
			}
		})
	}
}

func TestNoteLeavesAStateThatLacksTheResource(t *testing.T) {
	for _, n := range changes() {
		got := &model.Observed{}
		n.op.Note(got, clb, made)
		if d := diff(&model.Observed{}, got); d != "" {
			t.Errorf("%s:\n%s", n.op.Verb(), d)
		}
	}
}

func TestNoteFollowsTheTraitsOfAnNLB(t *testing.T) {
	observed := served()
	(&op.CreateListener{Listener: model.Listener{Port: port81}}).Note(observed, nlb, made)
	if observed.Listener(port81).Stopped {
		t.Error("a new listener is stopped")
	}
	(&op.DeleteInstance{}).Note(observed, nlb, made)
	if observed.Group("group") == nil {
		t.Error("the group has gone with the instance")
	}
}

func TestResolvePutsIDsInPlaceOfNames(t *testing.T) {
	ids := op.IDs{"(new)": "made"}
	listener := func(id string) model.Listener { return model.Listener{ID: id, GroupID: id, Description: "(new)"} }
	settings := func(id string) setting.Settings {
		groups := setting.Set([]string{id, "sg-named"})
		return setting.Settings{setting.SecurityGroupIDs: groups, setting.ACLID: id, setting.CertID: id, setting.Name: "(new)"}
	}
	update := func(id string) op.Update { return op.Update{Settings: settings(id), Wanted: settings(id)} }
	for _, naming := range []func(id string) op.Op{
		func(id string) op.Op { return &op.UpdateInstance{Update: update(id)} },
		func(id string) op.Op { return &op.WriteMembers{Does: op.VerbAddMembers, Group: model.Group{ID: id}} },
		func(id string) op.Op { return &op.CreateListener{Listener: listener(id), Settings: settings(id)} },
		func(id string) op.Op { return &op.UpdateListener{Listener: listener(id), Update: update(id)} },
		func(id string) op.Op { return &op.StartListener{Listener: listener(id)} },
		func(id string) op.Op { return &op.WriteSources{FirewallID: id} },
	} {
		for name, want := range map[string]string{"(new)": "made", "existing": "existing"} {
			planned := naming(name)
			if d := diff(naming(want), ids.Resolve(planned)); d != "" {
				t.Errorf("%s with %s (-want +got):\n%s", planned.Verb(), name, d)
			}
			if d := diff(naming(name), planned); d != "" {
				t.Errorf("%s has changed in the plan:\n%s", planned.Verb(), d)
			}
		}
	}
}
