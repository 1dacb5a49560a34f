package alibaba_test

import (
	"errors"
	"maps"
	"net/netip"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// The engine does not read back what it has written: it trusts the operation's Note. These tests hold each driver to that.

// account is a simulated cloud, and one owner's balancer in it.
type account struct {
	*rig.Rig
	driver driver.Driver
	traits model.Traits
	owner  model.Owner
	// observed is the last read, and instance the last one that any read had.
	observed *model.Observed
	instance model.Instance
}

// newAccount has an instance that is ready for listeners.
func newAccount(r *rig.Rig, settings setting.Settings) *account {
	a := &account{Rig: r, driver: r.Reconciler.Engine(r.Kind).Driver(), traits: services.Products(0)[r.Kind].Traits}
	a.owner = services.Owner(r.Kind, "default", "web", rig.ClusterID, "a0123456789abcdef0123456789abcde")
	a.observed = a.read()
	settings = a.initial(settings.With(setting.Settings{setting.Name: a.owner.DefaultName}), setting.Instance, "")
	a.apply(&op.CreateInstance{Settings: settings, Tags: a.owner.Tags(), Token: "token"}, &op.AwaitInstance{})
	return a
}

func (a *account) read() *model.Observed {
	a.T.Helper()
	a.CatchUp()
	ctx := a.T.Context()
	query := driver.Query{Owner: a.owner, PublicIPs: true, Settings: []setting.Key{setting.DomainExtensions, setting.AdditionalCertIDs}}
	observed, err := a.driver.Read(ctx, query)
	a.Must(err)
	a.Must(observed.AddressErr)
	for i, group := range observed.Groups {
		observed.Groups[i].Members, err = a.driver.Members(ctx, group)
		a.Must(err)
	}
	observed.Firewalls, err = a.driver.Firewalls(ctx, a.owner)
	a.Must(err)
	observed.Certificates, err = a.driver.Certificates(ctx, a.owner)
	a.Must(err)
	return observed
}

// differences leaves out what no Note claims to know: the ids of rules, and the parts that are read only on demand.
func differences(want, got *model.Observed) string {
	isGroupProtocol := func(path cmp.Path) bool { return path.String() == "Groups.Protocol" }
	return cmp.Diff(want, got,
		cmpopts.EquateEmpty(),
		cmpopts.EquateComparable(netip.Prefix{}),
		// The group of a listener that ends TLS is a TCP group to the cloud.
		cmp.FilterPath(isGroupProtocol, cmp.Comparer(func(a, b setting.Protocol) bool { return a.Transport() == b.Transport() })),
		cmpopts.IgnoreFields(model.SourceRule{}, "ID"),
		cmpopts.IgnoreFields(model.Observed{}, "ElasticIPs", "Expiries"),
		cmpopts.SortSlices(func(a, b model.Member) bool { return a.String() < b.String() }),
		cmpopts.SortSlices(func(a, b model.SourceRule) bool { return a.String() < b.String() }))
}

// apply carries out operations. A read must then differ from the last one, and show what their notes predict.
func (a *account) apply(operations ...op.Op) (id string) {
	a.T.Helper()
	predicted := a.observed.Clone()
	predicted.ElasticIPs = map[string]model.ElasticIP{}
	for _, operation := range operations {
		result, err := a.driver.Apply(a.T.Context(), a.owner, a.instance, operation)
		if err != nil {
			a.T.Fatalf("%s: %v", operation.Verb(), err)
		}
		operation.Note(predicted, a.traits, result)
		id = result.ID
		if predicted.Instance != nil {
			a.instance = *predicted.Instance
		}
	}
	verb := operations[0].Verb()
	before := a.observed
	a.observed = a.read()
	if differences(before, a.observed) == "" {
		a.T.Errorf("%s has changed nothing", verb)
	}
	diff := differences(a.narrowed(predicted, before, predicted), a.narrowed(a.observed, before, predicted))
	if diff != "" {
		a.T.Errorf("after %s (-predicted +read):\n%s", verb, diff)
	}
	if a.observed.Instance != nil {
		a.instance = *a.observed.Instance
	}
	return id
}

// narrowed returns a state in which each new resource has only the settings that are predicted, and have an effect.
// The cloud has defaults that we do not know, and does not show all of those that are idle.
func (a *account) narrowed(state, before, predicted *model.Observed) *model.Observed {
	narrow := func(settings, known setting.Settings, protocol setting.Protocol) setting.Settings {
		settings = settings.With()
		maps.DeleteFunc(settings, func(key setting.Key, _ string) bool {
			_, idle := a.traits.Unmet(a.traits.Get(key), protocol, known, nil)
			return idle || !known.Has(key)
		})
		return settings
	}
	state = state.Clone()
	if state.Instance != nil {
		// An empty list is left out of a read.
		state.Instance.Settings = state.Instance.Settings.With()
		maps.DeleteFunc(state.Instance.Settings, func(_ setting.Key, value string) bool { return value == "" })
	}
	if before.Instance == nil && state.Instance != nil && predicted.Instance != nil {
		state.Instance.Settings = narrow(state.Instance.Settings, predicted.Instance.Settings, "")
	}
	for i, listener := range state.Listeners {
		known := predicted.Listener(listener.Port)
		if known != nil && before.Listener(listener.Port) == nil {
			state.Listeners[i].Settings = narrow(listener.Settings, known.Settings, listener.Protocol)
		}
	}
	for i, group := range state.Groups {
		known := predicted.Group(group.ID)
		if known != nil && before.Group(group.ID) == nil {
			state.Groups[i].Settings = narrow(group.Settings, known.Settings, group.Protocol)
		}
	}
	return state
}

// initial adds the defaults that the planner sends in the creation of a resource.
func (a *account) initial(settings setting.Settings, scope setting.Scope, protocol setting.Protocol) setting.Settings {
	defaults := setting.Settings{}
	for _, rule := range a.traits.In(scope, protocol) {
		if rule.Initial {
			defaults[rule.Key] = rule.DefaultOn(protocol)
		}
	}
	return a.traits.Complete(defaults.With(settings), scope, protocol)
}

// try carries out an operation of which nothing is predicted.
func (a *account) try(operation op.Op) error {
	_, err := a.driver.Apply(a.T.Context(), a.owner, a.instance, operation)
	return err
}

// delete also repeats the deletion, which must succeed.
func (a *account) delete(deletion op.Op) {
	a.T.Helper()
	a.apply(deletion)
	err := a.try(deletion)
	if err != nil {
		a.T.Errorf("%s, of what is gone: %v", deletion.Verb(), err)
	}
}

func (a *account) update(key setting.Key, value string, found setting.Settings) op.Update {
	changed := setting.Settings{key: value}
	return op.Update{Action: a.traits.Get(key).Update, Settings: changed, Found: found, Wanted: changed}
}

func (a *account) name(port string, protocol setting.Protocol) string {
	return services.Name(a.Kind, a.owner, port, protocol)
}

func (a *account) createGroup(protocol setting.Protocol, members ...model.Member) model.Group {
	a.T.Helper()
	group := model.Group{Name: a.name("30080", protocol)}
	if a.traits.StandaloneGroups {
		group.Protocol = protocol
		group.Tags = a.owner.Tags()
		group.Settings = a.initial(nil, setting.Group, protocol)
	}
	id := a.apply(&op.CreateGroup{Group: group, Members: members})
	return *a.observed.Group(id)
}

func (a *account) createListener(protocol setting.Protocol, settings setting.Settings) model.Listener {
	a.T.Helper()
	port := model.Port{Protocol: protocol, Number: 443}
	listener := model.Listener{Port: port, Description: a.name("443", protocol), GroupID: a.createGroup(protocol).ID}
	a.apply(&op.CreateListener{Listener: listener, Settings: a.initial(settings, setting.Listener, protocol)})
	return *a.observed.Listener(port)
}

func TestInstance(t *testing.T) {
	rig.RunBoth(t, rig.Options{}, func(r *rig.Rig) {
		a := newAccount(r, nil)
		a.apply(&op.UpdateInstance{Update: a.update(setting.Name, "renamed", a.instance.Settings)})
		a.apply(&op.TagInstance{Retag: op.Retag{Tags: map[string]string{"team": "a", "stage": "test"}}})
		a.apply(&op.TagInstance{Retag: op.Retag{Tags: map[string]string{"team": "a"}, Remove: true}})

		a.Equal("protected at first", a.instance.DeleteProtected && a.instance.EditProtected, true)
		a.Must(a.try(&op.UnprotectInstance{Edits: true}))
		a.observed = a.read()
		a.Equal("protected after", a.observed.Instance.DeleteProtected || a.observed.Instance.EditProtected, false)
		a.apply(&op.ProtectInstance{Edits: true})
		a.apply(&op.ProtectInstance{Deletion: true})
		a.Equal("protected again", a.observed.Instance.DeleteProtected && a.observed.Instance.EditProtected, true)
		a.Must(a.try(&op.UnprotectInstance{}))
		a.observed = a.read()

		// The group of a CLB goes with it, and that of an NLB stays.
		a.createListener(setting.TCP, nil)
		a.delete(&op.DeleteInstance{})
	})
}

func TestGroupAndMembers(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		a := newAccount(r, nil)
		machine := a.InstanceID("node-1")
		description := a.name("30080", setting.TCP)
		node := model.Member{Target: model.NewTarget("ecs", machine, "", 30080), Weight: 100, Description: description}
		podTarget := model.NewTarget("eni", a.Cloud.AddPodAddress(machine, "10.1.0.1"), "10.1.0.1", 8080)
		pod := model.Member{Target: podTarget, Weight: 7, Description: description}

		var group model.Group
		write := func(verb op.Verb, members ...model.Member) {
			a.apply(&op.WriteMembers{Does: verb, Group: group, Members: members})
		}
		if a.traits.StandaloneGroups {
			group = a.createGroup(setting.TCP)
			write(op.VerbAddMembers, node)
			a.apply(&op.UpdateGroup{Group: group, Update: a.update(setting.Scheduler, "rr", group.Settings)})
			a.apply(&op.TagGroup{ID: group.ID, Retag: op.Retag{Tags: map[string]string{"team": "a"}}})
			a.apply(&op.TagGroup{ID: group.ID, Retag: op.Retag{Tags: map[string]string{"team": "a"}, Remove: true}})
		} else {
			group = a.createGroup(setting.TCP, node)
		}
		write(op.VerbAddMembers, pod)
		node.Weight = 0
		pod.Weight = 50
		write(op.VerbUpdateMembers, node, pod)
		write(op.VerbRemoveMembers, node)
		write(op.VerbRemoveMembers, pod)
		a.delete(&op.DeleteGroup{ID: group.ID})
	})
}

func TestListener(t *testing.T) {
	for kind, protocols := range map[rig.Kind][]setting.Protocol{
		rig.CLB: {setting.TCP, setting.UDP, setting.HTTP, setting.HTTPS},
		rig.NLB: {setting.TCP, setting.UDP, setting.TCPSSL},
	} {
		for _, protocol := range protocols {
			rig.Case(t, string(protocol), kind, rig.Options{}, func(r *rig.Rig) {
				a := newAccount(r, nil)
				settings := setting.Settings{}
				if protocol.EndsTLS() {
					settings[setting.CertID] = a.MakeCertificate().ID
				}
				listener := a.createListener(protocol, settings)
				if !a.traits.CreatedStopped {
					a.StopListener(a.Listener(443))
					a.Rest()
					a.observed = a.read()
				}
				a.apply(&op.StartListener{Listener: listener})

				listener.Description = a.name("444", protocol)
				update := a.update(rig.Pick(kind, setting.Scheduler, "cps"), a.Pick("wrr", "500"), listener.Settings)
				a.apply(&op.UpdateListener{Listener: listener, Update: update})
				if protocol.EndsTLS() {
					key := rig.Pick(kind, setting.DomainExtensions, setting.AdditionalCertIDs)
					for _, value := range []string{a.Pick("example.com:", "") + a.MakeCertificate().ID, ""} {
						found := a.observed.Listener(listener.Port).Settings
						a.apply(&op.UpdateListener{Listener: listener, Update: a.update(key, value, found)})
					}
				}
				a.delete(&op.DeleteListener{Listener: listener})
			})
		}
	}
}

func TestFirewall(t *testing.T) {
	rig.RunBoth(t, rig.Options{}, func(r *rig.Rig) {
		a := newAccount(r, nil)
		rules := []model.SourceRule{
			{Source: netip.MustParsePrefix("192.0.2.0/24"), Accept: true},
			{Source: netip.MustParsePrefix("198.51.100.7/32"), Accept: true},
		}
		id := a.apply(&op.CreateFirewall{})
		if a.traits.FirewallOn == setting.Instance {
			rules[0].Priority = 1
			rules[1].Priority = 1
			rules[1].Ports = model.Port{Protocol: setting.UDP, Number: 5000, End: 5010}
			rules = append(rules, model.SourceRule{Source: netip.MustParsePrefix("0.0.0.0/0"), Priority: 100})
		}
		a.apply(&op.WriteSources{FirewallID: id, Rules: rules})
		a.apply(&op.WriteSources{FirewallID: id, Rules: a.observed.Firewall(id).Rules[:1], Remove: true})
		if a.traits.FirewallOn == setting.Instance {
			a.apply(&op.UpdateInstance{Update: a.update(setting.SecurityGroupIDs, id, a.instance.Settings)})
			a.apply(&op.UpdateInstance{Update: a.update(setting.SecurityGroupIDs, "", a.instance.Settings)})
		}
		a.delete(&op.DeleteFirewall{ID: id})
	})
}

func TestAnAccessListThatIsStillThereIsNotTakenForGone(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{}, func(r *rig.Rig) {
		a := newAccount(r, nil)
		id := a.apply(&op.CreateFirewall{})
		a.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteAccessControlList"}, Code: "InvalidParameter"})
		a.Equal("refused", openapi.HasCode(a.try(&op.DeleteFirewall{ID: id}), "InvalidParameter"), true)
	})
}

func TestCertificate(t *testing.T) {
	rig.RunBoth(t, rig.Options{}, func(r *rig.Rig) {
		a := newAccount(r, nil)
		pair := a.NewKeyPair("example.com", 90*24*time.Hour)
		keyPair := &model.KeyPair{Chain: pair.Chain, Key: pair.Key, Expires: pair.Expires.Truncate(time.Second), Names: []string{"example.com"}}
		id := a.apply(&op.UploadCertificate{Name: a.owner.CertificatePrefix() + "1", KeyPair: keyPair})
		verification := &op.VerifyListener{Settings: setting.Settings{setting.CertID: id}}
		a.Must(a.try(verification))
		deletion := &op.DeleteCertificate{ID: id}
		if a.Kind == rig.CLB {
			a.delete(deletion)
		} else {
			// The store of an NLB has one code for a certificate that is gone and for one in use, so that must stay an error.
			a.apply(deletion)
			a.Equal("the second deletion is refused", openapi.HasCode(a.try(deletion), "InvalidParameter"), true)
		}
		refusal, _ := errors.AsType[problem.Problem](a.try(verification))
		a.Equal("the verdict on a certificate that is gone", refusal.Reason, problem.InvalidCertificate)
	})
}

func TestElasticIP(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{}, func(r *rig.Rig) {
		a := newAccount(r, setting.Settings{setting.AddressType: "intranet"})
		eip := a.Cloud.AddEIP(sim.EIP{})
		address := model.ElasticIP{ID: eip.ID, Address: eip.Address}
		a.apply(&op.BindAddress{ElasticIP: address})
		a.apply(&op.UnbindAddress{ElasticIP: address})
	})
}
