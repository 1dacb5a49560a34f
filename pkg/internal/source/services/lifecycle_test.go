package services_test

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(plan.Essentials{}))
	if diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// scene is all that a decision is made from.
type scene struct {
	state services.State
	facts services.Facts
}

// given lists how a scene differs from a full sync of a Service that is served as it asks.
type given []func(*scene)

func (changes given) scene() *scene {
	s := &scene{facts: services.Facts{Role: services.Serving, Full: true, Asked: "asked-1", Unedited: true, Bound: true, Copied: true}}
	s.state.Revision = "revision-1"
	s.state.Published = []string{"203.0.113.1"}
	s.state.Record = applied.Record{UID: "uid", Part: applied.Part{Instance: "lb-1", Hash: "revision-1"}}
	s.state.Record.Notes.Asked = "asked-1"
	for _, change := range changes {
		change(s)
	}
	return s
}

func (s *scene) decide() services.Decision { return services.Decide(&s.state, s.facts) }

func membersOnly(s *scene)   { s.facts.Full = false }
func leaving(s *scene)       { s.facts.Role = services.Leaving }
func kept(s *scene)          { s.facts.Role = services.Kept }
func forced(s *scene)        { s.facts.Forced = true }
func unbound(s *scene)       { s.facts.Bound = false }
func firstRelease(s *scene)  { s.facts.Copied, s.state.Record.Notes.Asked = false, "" }
func paused(s *scene)        { s.state.Paused = true }
func undeletable(s *scene)   { s.state.Undeletable = &problem.Problem{} }
func reportsDrift(s *scene)  { s.state.ReportDrift = true }
func adopted(s *scene)       { s.state.Record.Adopted = true }
func completing(s *scene)    { s.state.CompleteAdoption = true }
func inputChanged(s *scene)  { s.state.Revision = "revision-2" }
func unfinished(s *scene)    { s.state.Record.Hash = "" }
func reused(s *scene)        { s.state.ReuseID = "lb-1" }
func unpublished(s *scene)   { s.state.Published = nil }
func withoutRecord(s *scene) { s.state.Record = applied.Record{UID: "uid"} }
func awaitsPort(s *scene)    { s.state.Listeners = []model.WantedListener{{Awaited: true}} }
func blocked(s *scene) {
	s.state.Problems.Add(problem.Blocks, problem.InvalidAnnotation, "", "a mistake")
}
func wasHeld(s *scene) { s.state.Record.Held = map[string]string{"a field": "digest"} }
func isHeld(s *scene)  { s.state.Held = map[string]string{"a field": "digest"} }

func edited(s *scene) {
	inputChanged(s)
	s.facts.Asked = "asked-2"
	s.facts.Unedited = false
}

func takingOver(s *scene) {
	withoutRecord(s)
	s.state.TakingOver = true
	s.facts.Copied = false
}

func renewedSecret(s *scene) {
	inputChanged(s)
	s.state.UsesSecret = true
	s.state.KeyPair = &model.KeyPair{Fingerprint: "new"}
}

func rangesDue(s *scene) {
	s.state.Record.Held = map[string]string{"spec.loadBalancerSourceRanges": "digest"}
	s.state.RangesDue = true
	s.state.SourceRanges = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
}

func asksForRetiredDraining(s *scene) {
	s.state.Record.Notes.Retired = true
	s.state.Values = setting.Settings{setting.ConnectionDrainTimeout: "30"}
}

func TestPhaseAndPermit(t *testing.T) {
	nothing := plan.Permit{Writes: plan.Nothing}
	members := plan.Permit{Writes: plan.Members}
	membersWithDrift := plan.Permit{Writes: plan.Members, KeepsDrift: true}
	everything := plan.Permit{Writes: plan.Everything}
	repair := plan.Permit{Writes: plan.Everything, Audit: true}
	report := plan.Permit{Writes: plan.Essential, Audit: true, KeepsDrift: true}
	reportBut := func(essentials plan.Essentials) plan.Permit {
		permit := report
		permit.Essentials = essentials
		return permit
	}
	for name, row := range map[string]struct {
		given  given
		phase  services.Phase
		permit plan.Permit
	}{
		"nothing has changed":           {nil, services.Auditing, repair},
		"a kept balancer is served":     {given{kept}, services.Auditing, repair},
		"drift is only reported":        {given{reportsDrift}, services.Auditing, report},
		"an adopted one keeps drift":    {given{adopted}, services.Auditing, report},
		"a completed adoption does not": {given{adopted, completing}, services.Auditing, repair},

		"members":                       {given{membersOnly}, services.Following, members},
		"members, with an edit waiting": {given{membersOnly, edited}, services.Following, members},
		"members, with drift reported":  {given{membersOnly, reportsDrift}, services.Following, membersWithDrift},
		"members, in a takeover":        {given{membersOnly, takingOver}, services.Following, membersWithDrift},

		"a new Service":                     {given{withoutRecord, unpublished}, services.Edited, everything},
		"an edit":                           {given{edited}, services.Edited, everything},
		"an edit, with drift reported":      {given{edited, reportsDrift}, services.Edited, everything},
		"an edit of an adopted one":         {given{edited, adopted}, services.Edited, everything},
		"a forced sync":                     {given{forced, reportsDrift}, services.Edited, everything},
		"a hold that has ended":             {given{adopted, wasHeld}, services.Edited, everything},
		"a hold that goes on":               {given{adopted, wasHeld, isHeld}, services.Auditing, report},
		"retired draining is asked for":     {given{asksForRetiredDraining}, services.Edited, everything},
		"a change before the first address": {given{inputChanged, unpublished}, services.Edited, everything},

		"a changed input":                 {given{inputChanged}, services.InputChanged, everything},
		"a changed input, half applied":   {given{unfinished}, services.InputChanged, everything},
		"a changed input, drift reported": {given{inputChanged, reportsDrift}, services.Auditing, report},
		"a Secret renewed, first release": {given{renewedSecret, firstRelease}, services.InputChanged, everything},
		"a Service edited, first release": {given{renewedSecret, edited, firstRelease}, services.Edited, everything},
		"a renewed Secret is essential": {
			given{renewedSecret, adopted}, services.Auditing, reportBut(plan.Essentials{Certificate: true})},
		"ranges that fall due are essential": {given{rangesDue, adopted}, services.Auditing, reportBut(plan.Essentials{Access: true})},
		"an awaited port is essential": {
			given{awaitsPort, adopted}, services.Auditing, reportBut(plan.Essentials{Access: true, Awaited: true})},

		"a takeover":                      {given{takingOver}, services.Auditing, report},
		"a takeover with an edit waiting": {given{takingOver, edited}, services.Edited, everything},
		"a takeover without a finalizer":  {given{takingOver, unbound}, services.Edited, everything},
		"a takeover in full":              {given{takingOver, completing}, services.Edited, everything},

		"leaving":                      {given{leaving}, services.Releasing, everything},
		"leaving, with drift reported": {given{leaving, reportsDrift, adopted}, services.Releasing, everything},
		"leaving, but undeletable":     {given{leaving, undeletable}, services.Stuck, nothing},
		"undeletable, but staying":     {given{undeletable}, services.Auditing, repair},

		"paused in an edit":   {given{paused, edited}, services.Paused, nothing},
		"paused and forced":   {given{paused, forced}, services.Paused, nothing},
		"paused, for members": {given{paused, membersOnly}, services.Paused, nothing},
		"paused and leaving":  {given{paused, leaving}, services.Paused, nothing},
	} {
		t.Run(name, func(t *testing.T) {
			s := row.given.scene()
			decision := s.decide()
			equal(t, "phase", decision.Phase, row.phase)
			equal(t, "permit", decision.Permit, row.permit)
			equal(t, "the stored record", s.state.Record, row.given.scene().state.Record)
			equal(t, "the engine sees an edit", s.state.Under(decision).Edited, row.phase == services.Edited)
		})
	}
}

func TestWhenASyncOfMembersAsksForAFullOne(t *testing.T) {
	for name, row := range map[string]struct {
		given given
		want  bool
	}{
		"nothing has changed":        {nil, false},
		"the revision has changed":   {given{inputChanged}, true},
		"a mistake blocks the edit":  {given{edited, blocked}, false},
		"a full sync is at it still": {given{edited, unfinished}, false},
	} {
		equal(t, name, append(row.given, membersOnly).scene().decide().NeedsFull, row.want)
	}
}

func TestHowLongABalancerCountsAsAdopted(t *testing.T) {
	for name, row := range map[string]struct {
		given given
		want  bool
	}{
		"from the takeover":                   {given{takingOver}, true},
		"not if it was edited before that":    {given{takingOver, edited}, false},
		"through a changed input":             {given{adopted, renewedSecret}, true},
		"through an edit that is blocked":     {given{adopted, edited, blocked}, true},
		"until an edit":                       {given{adopted, edited}, false},
		"until a forced sync":                 {given{adopted, forced}, false},
		"until the user completes the matter": {given{adopted, completing}, false},
	} {
		s := row.given.scene()
		equal(t, name, s.state.Under(s.decide()).History.Adopted, row.want)
	}
}
