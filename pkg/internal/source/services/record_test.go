package services_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

func asksForMore(s *scene) {
	s.state.Instance = setting.Settings{setting.Spec: "slb.s2.small"}
	s.state.Tags = map[string]string{"team": "a"}
}

func hadMore(s *scene) {
	s.state.Record.Settings = []setting.Key{setting.Spec}
	s.state.Record.Tags = []string{"team"}
}

// recordEdits say how the record differs afterwards.
type recordEdits []func(*applied.Record)

func (edits recordEdits) of(record applied.Record) applied.Record {
	for _, edit := range edits {
		edit(&record)
	}
	return record
}

func noHash(r *applied.Record)     { r.Hash = "" }
func noAsked(r *applied.Record)    { r.Notes.Asked = "" }
func newHash(r *applied.Record)    { r.Hash = "revision-2" }
func newAsked(r *applied.Record)   { r.Notes.Asked = "asked-2" }
func configured(r *applied.Record) { r.Notes.ConfiguredAt = time.Now().Unix() }
func bound(r *applied.Record)      { r.Instance = "lb-1" }

func notesMore(r *applied.Record) {
	r.Settings = []setting.Key{setting.Spec}
	r.Tags = []string{"team"}
}

func forgetsMore(r *applied.Record) {
	r.Settings = nil
	r.Tags = nil
	r.Notes.Reset = []setting.Key{setting.Spec}
	r.Notes.ResetAt = time.Now().Unix()
}

func TestClaimNotesWhatMayHaveToBeUndone(t *testing.T) {
	protection := setting.Settings{setting.DeleteProtection: setting.On}
	for name, row := range map[string]struct {
		given  given
		intent plan.Intent
		want   recordEdits
	}{
		"an audit that mends a setting notes nothing":   {given: given{asksForMore}, intent: plan.Intent{Configures: true}},
		"an audit that creates something is unfinished": {intent: plan.Intent{Creates: true}, want: recordEdits{noHash}},
		"an edit is unfinished from its first write": {
			given{edited, asksForMore}, plan.Intent{Configures: true}, recordEdits{notesMore, noHash, noAsked}},
		"an edit that writes nothing is not": {given: given{edited, asksForMore}, want: recordEdits{notesMore}},
		"a blocked edit notes nothing":       {given: given{edited, asksForMore, blocked}},
		"a changed input does not become an edit": {
			given{inputChanged}, plan.Intent{Configures: true, Creates: true}, recordEdits{noHash}},
		"an instance that was found": {given{withoutRecord}, plan.Intent{InstanceID: "lb-1"}, recordEdits{bound}},
		"a firewall":                 {nil, plan.Intent{Firewall: true}, recordEdits{func(r *applied.Record) { r.Firewall = true }}},
		"a certificate":              {nil, plan.Intent{Certificate: true}, recordEdits{func(r *applied.Record) { r.Certificates = true }}},
		"an elastic IP": {
			given{func(s *scene) { s.state.Address = "203.0.113.7" }},
			plan.Intent{Binds: true},
			recordEdits{func(r *applied.Record) { r.ElasticIP = "203.0.113.7" }}},
		"a protection of our own instance needs no note": {intent: plan.Intent{Protections: protection}},
		"a protection of a reused one does": {
			given{reused}, plan.Intent{Protections: protection}, recordEdits{func(r *applied.Record) { r.Notes.Protections = protection }}},
	} {
		s := row.given.scene()
		decision := s.decide()
		decision.Claim(&s.state, row.intent)
		equal(t, name, decision.Record, row.want.of(row.given.scene().state.Record))
	}
}

func TestClaimKeepsTheLastDisplacedListenerOfEachPort(t *testing.T) {
	s := given{edited}.scene()
	decision := s.decide()
	for _, protocol := range []setting.Protocol{setting.TCP, setting.UDP, setting.HTTP} {
		decision.Claim(&s.state, plan.Intent{Displaced: []model.Listener{{Port: model.Port{Protocol: protocol, Number: 80}}}})
	}
	want := []applied.Listener{{Protocol: setting.HTTP, Port: 80}, {Protocol: setting.UDP, Port: 80}}
	equal(t, "displaced", decision.Record.Notes.Displaced, want)
}

func TestTheTokenLastsForOneCreation(t *testing.T) {
	s := given{withoutRecord, unpublished}.scene()
	// Each claim starts from the record that the last one stored, as a new leader does.
	claim := func(intent plan.Intent) string {
		decision := s.decide()
		token := decision.Claim(&s.state, intent)
		s.state.Record = decision.Record
		return token
	}
	creation := func(spec string) plan.Intent {
		return plan.Intent{Creates: true, Creation: []model.Change{{Field: "spec", Wanted: spec}}}
	}
	first := claim(creation("small"))
	equal(t, "the token of a retry", claim(creation("small")), first)
	second := claim(creation("large"))
	equal(t, "other parameters have the same token", second == first, false)
	claim(plan.Intent{InstanceID: "lb-1"})
	equal(t, "the next incarnation has the same token", claim(creation("large")) == second, false)
}

func TestConclude(t *testing.T) {
	did := func(operation op.Op, err error) func(*engine.Result) {
		return func(r *engine.Result) { r.Outcomes = []apply.Outcome{{Step: &plan.Step{Op: operation}, Err: err}} }
	}
	refusal := errors.New("refused")
	done := services.Conclusion{Complete: true, Repaired: true}
	complete := services.Conclusion{Complete: true}
	for name, row := range map[string]struct {
		given   given
		result  func(*engine.Result)
		reached services.Conclusion
		want    recordEdits
	}{
		"an audit that mends a setting leaves the record": {result: did(&op.UpdateListener{}, nil), reached: done},
		"an audit that fails leaves it too":               {result: did(&op.UpdateListener{}, refusal)},
		"an audit that only reports repairs nothing":      {given: given{reportsDrift, hadMore}, reached: complete},
		"an edit is applied": {
			given{edited}, did(&op.UpdateListener{}, nil), done, recordEdits{newHash, newAsked, configured}},
		"a refused member does not hold an edit up": {
			given{edited}, did(&op.WriteMembers{Does: op.VerbAddMembers}, refusal), complete, recordEdits{newHash, newAsked}},
		"an edit that fails stays an edit": {
			given: given{edited, hadMore}, result: did(&op.UpdateListener{}, refusal), want: recordEdits{noHash, noAsked}},
		"a changed input that fails does not become one": {
			given: given{inputChanged}, result: did(&op.UpdateListener{}, refusal), want: recordEdits{noHash}},
		"postponed steps leave it unfinished": {
			given: given{edited}, result: func(r *engine.Result) { r.Postponed = true }, want: recordEdits{noHash, noAsked}},
		"so does an address that is still to be bound": {
			given:   given{edited, func(s *scene) { s.state.Problems.Add(problem.Waits, "", "spec.loadBalancerIP", "in use") }},
			reached: services.Conclusion{Repaired: true},
			want:    recordEdits{noHash, noAsked}},
		"a read that may be behind forgets nothing": {
			given{edited, hadMore}, func(r *engine.Result) { r.Provisional = true }, done, recordEdits{noHash, noAsked}},
		"what is undone is forgotten": {
			given: given{edited, hadMore}, reached: done, want: recordEdits{newHash, newAsked, forgetsMore}},
		"what lingers is not": {
			given{hadMore, func(s *scene) { s.state.KeepTags = true }},
			func(r *engine.Result) { r.Plan.Lingering = []setting.Key{setting.Spec} }, done, nil},
		"a firewall that is gone is forgotten": {
			given:   given{func(s *scene) { s.state.Record.Firewall = true }},
			reached: done, want: recordEdits{func(r *applied.Record) { r.Firewall = false }}},
		"one that cannot be read is not": {
			given{func(s *scene) { s.state.Record.Firewall = true }},
			func(r *engine.Result) { r.Observed.FirewallErr = refusal }, done, nil},
		"a blocked edit leaves the record":                     {given: given{edited, blocked, hadMore}},
		"a blocked Service is bound to its own instance":       {given: given{withoutRecord, blocked}, want: recordEdits{bound}},
		"but not to a reused one that it has never got to use": {given: given{withoutRecord, blocked, reused}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				result := &engine.Result{Observed: &model.Observed{Instance: &model.Instance{ID: "lb-1"}}, Plan: &plan.Plan{Admitted: true}}
				if row.result != nil {
					row.result(result)
				}
				s := row.given.scene()
				decision := s.decide()
				equal(t, "conclusion", decision.Conclude(&s.state, result, s.state.Problems), row.reached)
				equal(t, "record", decision.Record, row.want.of(row.given.scene().state.Record))
			})
		})
	}
}
