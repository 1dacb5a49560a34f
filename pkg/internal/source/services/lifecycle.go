package services

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// This file is the lifecycle of a Service's balancer. Sync, audit and preview all ask it what may be written.

// Phase is where a balancer stands in one sync.
type Phase int

// The phases.
const (
	// Paused writes nothing, at the user's wish or because the record is from a later release.
	Paused Phase = iota + 1
	// Stuck writes nothing either: the balancer is to go, but a mistake hides whether it should be preserved.
	Stuck
	// Releasing deletes the balancer, or gives it up.
	Releasing
	// Following makes the members follow pods and nodes.
	Following
	// Edited applies what the user has changed, or has asked for the first time.
	Edited
	// InputChanged applies what has changed around the Service, such as a renewed Secret or a policy.
	InputChanged
	// Auditing compares the cloud with what was applied before. It repairs drift, or only reports it.
	Auditing
)

// Applies reports whether the phase brings a new configuration to the cloud.
func (p Phase) Applies() bool { return p == Edited || p == InputChanged }

// Facts are what a decision needs beside the state.
type Facts struct {
	Role Role
	// Full is unset if only the members are to be synced.
	Full bool
	// Asked is the revision of what the Service itself asks for. It is needed for a full sync, and at a takeover.
	Asked string
	// Forced is set while the hash label is deleted, which is the official way to ask for a full sync.
	Forced bool
	// Unedited says that the hash label stands for the Service as it is.
	Unedited bool
	// Bound says that the Service has a finalizer of ours, and Copied that its status has a copy of the record.
	Bound, Copied bool
}

// FactsOf reads the facts that are stored on a Service.
func FactsOf(service *v1.Service, role Role, full bool) Facts {
	service = applied.Restored(service)
	// A sync of members asks only at a takeover, which no Gateway has. Its hash would cost as much as all its routes.
	unedited := (full || !standin.Is(service)) && applied.HashMatches(service)
	return Facts{Role: role, Full: full, Forced: applied.LabelledHash(service) == "", Unedited: unedited,
		Bound: len(applied.Kinds(service)) > 0, Copied: applied.HasCopy(service)}
}

// Decision is what one sync may do.
type Decision struct {
	Phase  Phase
	Permit plan.Permit
	// Record is the one that the sync starts from.
	Record applied.Record
	// NeedsFull is set if the configuration has changed beyond this sync: it is one of members, or it ends an adoption.
	NeedsFull bool
	// Asked is that of the facts.
	Asked string
}

// Decide is the lifecycle. It changes nothing.
func Decide(s *State, facts Facts) Decision {
	d := Decision{Phase: Releasing, Permit: plan.Permit{Writes: plan.Everything}, Record: s.Record, Asked: facts.Asked}
	switch {
	case facts.Role != Leaving:
		d.serve(s, facts)
	case s.Undeletable != nil:
		d.Phase = Stuck
		d.Permit.Writes = plan.Nothing
	}
	if s.Paused {
		d.Phase = Paused
		d.Permit.Writes = plan.Nothing
	}
	return d
}

func (d *Decision) serve(s *State, facts Facts) {
	record := &d.Record
	if s.TakingOver {
		d.adopt(s, facts)
	}
	record.Adopted = record.Adopted && !s.CompleteAdoption
	record.Notes.Preserve = s.Preserve
	record.Notes.Policy = s.Governed.Remember
	record.Notes.FormerAddress = s.FormerAddress
	record.Notes.Particular = s.Particular
	unchanged := record.Hash == s.Revision
	keepsDrift := s.ReportDrift || record.Adopted
	if !facts.Full {
		d.Phase = Following
		d.Permit = plan.Permit{Writes: plan.Members, KeepsDrift: keepsDrift}
		d.NeedsFull = record.Hash != "" && !unchanged && !s.Problems.Blocked()
		return
	}
	// The first release did not note what was asked. The official hash covers nearly all of it.
	inputsMayDiffer := s.UsesSecret || s.RangesDue || s.Mode == endpoints.LocalMode || len(s.Origins()) > 0
	if !facts.Copied && record.Hash != "" && facts.Unedited && inputsMayDiffer {
		record.Notes.Asked = facts.Asked
	}
	switch {
	case wasEdited(s, *record, facts):
		d.Phase = Edited
		record.Adopted = record.Adopted && s.Problems.Blocked()
		d.NeedsFull = s.Governed.Adopted && !record.Adopted && len(s.Governed.Withheld) > 0
		record.Notes.Rebuilt = record.Notes.Rebuilt && (record.Notes.Asked == "" || record.Notes.Asked == facts.Asked)
	case !unchanged && !keepsDrift:
		d.Phase = InputChanged
	default:
		d.Phase = Auditing
		d.Permit.Audit = true
		d.Permit.Essentials = essentials(s, *record)
		if keepsDrift {
			d.Permit.Writes = plan.Essential
			d.Permit.KeepsDrift = true
		}
	}
}

// adopt gives a Service of the official controller the record that it would have if we had applied its configuration.
func (d *Decision) adopt(s *State, facts Facts) {
	record := &d.Record
	record.Held = s.Held
	s.note(record)
	if facts.Unedited && facts.Bound && !s.CompleteAdoption {
		record.Adopted = true
		record.Hash = s.Revision
		record.Notes.Asked = facts.Asked
		record.Notes.Retired = s.hasRetired()
	}
}

// wasEdited tells what the user has changed from what has only changed around the Service.
func wasEdited(s *State, record applied.Record, facts Facts) bool {
	// Not every hold that ends shows in the revision. Source ranges are no longer held unasked, which is no edit.
	held := maps.Clone(record.Held)
	if s.RangesDue || s.KeepFirewall {
		maps.DeleteFunc(held, func(field, _ string) bool { return isSourceRanges(field) && s.Held[field] == "" })
	}
	optedIn := record.Adopted && len(s.Held) < len(held)
	// Nor does it show there when the Service asks for the very draining that is retired.
	revived := record.Notes.Retired && s.Values.Has(setting.ConnectionDrainTimeout)
	// Nor in what the Service itself asks for, if the edit has an effect only beside a policy's value.
	mayHideEdit := len(s.Governed.Given) > 0 && !facts.Unedited
	asksTheSame := record.Hash == s.Revision || record.Notes.Asked == facts.Asked && len(s.Published) > 0 && !mayHideEdit
	return facts.Forced || optedIn || revived || !asksTheSame
}

// essentials are what must be written although nobody has edited the Service, even where drift is only reported.
func essentials(s *State, record applied.Record) plan.Essentials {
	changed := record.Hash != s.Revision
	awaited := slices.ContainsFunc(s.Listeners, func(l model.WantedListener) bool { return l.Awaited })
	checked := func(keys []setting.Key) bool { return slices.Contains(keys, setting.HealthCheckType) }
	followsPods := slices.ContainsFunc(s.Listeners, func(l model.WantedListener) bool { return l.CheckFollows != 0 || l.Port.End != 0 })
	checksNodes := slices.ContainsFunc(s.Sets, func(set model.BackendSet) bool { return set.NodeCheck })
	return plan.Essentials{
		NodeCheck:   checksNodes && s.AsksHeader(),
		Access:      len(s.SourceRanges) > 0 && s.RangesDue || awaited,
		Certificate: s.HasKeyPair() && (changed || awaited),
		Check:       changed && (followsPods || checked(s.Keys()) != checked(record.Settings)),
		Awaited:     awaited,
		Tags:        len(s.Limits.Tags) > 0,
	}
}

// Under returns the state as the engine is to see it after a decision.
func (s State) Under(d Decision) *State {
	s.Record = d.Record
	s.History = d.Record.History()
	s.Edited = d.Phase == Edited
	return &s
}
