package services

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file moves the record along with a sync. What may have to be undone is noted before it is written.

func (s *State) note(record *applied.Record) {
	record.Settings = lists.Union(record.Settings, s.Keys())
	record.Tags = lists.Union(record.Tags, slices.Collect(maps.Keys(s.Tags)))
	record.SharedGroups = lists.Union(record.SharedGroups, s.SharedGroups())
}

func (s *State) bindTo(record *applied.Record, instanceID string) {
	record.Instance = instanceID
	record.Reused = s.Reused()
	record.Creating = ""
	record.Notes.Unclaimed = false
}

// Claim adds to the record what a round is about to write. It returns the token for the creation of an instance.
func (d *Decision) Claim(s *State, intent plan.Intent) (token string) {
	record, notes := &d.Record, &d.Record.Notes
	if d.Phase.Applies() && (!s.Problems.Blocked() || intent.Configures) {
		s.note(record)
	}
	record.SharedGroups = lists.Union(record.SharedGroups, s.SharedGroups())
	record.Tags = lists.Union(record.Tags, slices.Collect(maps.Keys(s.Limits.Tags)))
	record.Firewall = record.Firewall || intent.Firewall
	record.Certificates = record.Certificates || intent.Certificate
	if intent.Binds && record.ElasticIP == "" {
		record.ElasticIP = s.Address
	}
	if s.Reused() {
		notes.Protections = withProtections(notes.Protections, intent.Protections)
		notes.Formers = lists.Union(notes.Formers, intent.Formers)
	}
	notes.Displaced = withDisplaced(notes.Displaced, applied.Listeners(intent.Displaced))
	if intent.InstanceID != "" {
		s.bindTo(record, intent.InstanceID)
	}
	// An edit that is taken back halfway must count as another: an audit might only report it, or read too early to see it.
	// And the next leader must know that something may exist which lists do not show yet.
	if d.Phase == Edited && (intent.Configures || record.Hash == "") || intent.Creates {
		d.leaveUnfinished()
	}
	// A replayed token returns the first result, so it must change with the parameters, and for each new incarnation.
	parameters := "." + digest(WordedChanges(intent.Creation))
	if intent.Creation != nil && !strings.HasSuffix(record.Creating, parameters) {
		record.Creating = openapi.NewToken()[:12] + parameters
	}
	sum := sha256.Sum256([]byte(string(record.UID) + record.Creating))
	return hex.EncodeToString(sum[:16])
}

// leaveUnfinished makes the next full sync go on with this one. What that brings to light is still part of an edit.
func (d *Decision) leaveUnfinished() {
	d.Record.Hash = ""
	if d.Phase == Edited {
		d.Record.Notes.Asked = ""
	}
}

// withProtections adds to those that a Service has put on a reused instance.
func withProtections(earlier, added setting.Settings) setting.Settings {
	all := earlier.With(added)
	const groups = setting.SecurityGroupIDs
	all[groups] = setting.Set(slices.Concat(earlier.List(groups), added.List(groups)))
	maps.DeleteFunc(all, func(_ setting.Key, value string) bool { return value == "" })
	return all
}

// withDisplaced puts newly displaced listeners in the place of earlier ones on their ports.
func withDisplaced(earlier, added []applied.Listener) []applied.Listener {
	return slices.Concat(added, lists.Without(earlier, func(old applied.Listener) bool {
		return slices.ContainsFunc(added, func(l applied.Listener) bool {
			return l.Port == old.Port && l.Protocol.Transport() == old.Protocol.Transport()
		})
	}))
}

// Conclusion is what a full sync has achieved.
type Conclusion struct {
	// Complete says that the configuration is applied, and Repaired that the drift which was found is gone.
	Complete, Repaired bool
}

// Conclude brings the record up to date after a full sync. problems are all that it has met.
func (d *Decision) Conclude(s *State, result *engine.Result, problems problem.List) Conclusion {
	record, blocked := &d.Record, problems.Blocked()
	// A Service is not tied to a reused instance that it never got to use.
	if instance := result.Observed.Instance; instance != nil && result.Plan.Admitted && (!blocked || !s.Reused() || s.TakingOver) {
		s.bindTo(record, instance.ID)
	}
	record.Notes.Displaced = applied.Listeners(result.Displaced)
	// The record of an audit that only mends settings stays as it is, since each write of a Service reaches every node.
	if (d.Phase.Applies() || record.Hash == "") && result.Did(op.Verb.Configures) {
		record.Notes.ConfiguredAt = time.Now().Unix()
	}
	if blocked {
		return Conclusion{}
	}
	// An address that is still to be bound is part of the edit, not drift.
	unbound := slices.ContainsFunc(problems, func(p problem.Problem) bool { return p.Effect == problem.Waits && p.Field == addressField })
	reached := Conclusion{Complete: !unbound && result.Configured(), Repaired: !s.ReportDrift && !record.Adopted && result.Done()}
	// Until ranges that were held are in force, the record must go on saying that they are due.
	if reached.Complete || !d.Permit.Essentials.Access {
		record.Held = s.Held
	}
	if !reached.Complete {
		if d.Phase.Applies() {
			d.leaveUnfinished()
		}
		return reached
	}
	record.Hash = s.Revision
	record.Notes.Asked = d.Asked
	record.Notes.Retired = s.hasRetired()
	record.Notes.Rebuilt = result.Plan.Unexplained
	switch {
	case result.Provisional:
		// The record must go on saying where to look, until a read can be trusted.
		d.leaveUnfinished()
	case d.Phase != Auditing || reached.Repaired:
		s.forgetUndone(record, result)
	case d.Permit.Essentials.Check:
		record.Settings = lists.Union(lists.Missing(record.Settings, []setting.Key{setting.HealthCheckType}), s.Keys())
	}
	return reached
}

// forgetUndone drops from the record what is neither asked for nor in the cloud any more.
func (s *State) forgetUndone(record *applied.Record, result *engine.Result) {
	observed := result.Observed
	kept := lists.Union(s.Keys(), result.Plan.Lingering)
	if reset := lists.Missing(record.Settings, kept); len(reset) > 0 {
		record.Notes.Reset = lists.Union(reset, record.Notes.RecentResets())
		record.Notes.ResetAt = time.Now().Unix()
	}
	record.Settings = kept
	if !s.KeepTags {
		record.Tags = slices.Sorted(maps.Keys(s.Tags))
	}
	stillUsed := lists.Only(record.SharedGroups, func(id string) bool {
		group := observed.Group(id)
		return group != nil && slices.ContainsFunc(group.Members, s.Owner.OwnsMember)
	})
	record.SharedGroups = lists.Union(stillUsed, s.SharedGroups())
	record.Firewall = len(observed.Firewalls) > 0 || record.Firewall && observed.FirewallErr != nil
	record.Certificates = len(observed.Certificates) > 0 || record.Certificates && observed.CertificateErr != nil
	// They are forgotten once a read has found nothing of theirs.
	record.Notes.Formers = lists.Only(record.Notes.Formers, func(name string) bool { return slices.Contains(observed.Formers, name) })
	if record.ElasticIP != "" { // An address that someone else bound is not ours to unbind.
		record.ElasticIP = s.Address
	}
}

// Rebuilt is the record that takes the place of a lost one.
func (s *State) Rebuilt(trace engine.Trace) applied.Record {
	record := s.Record
	record.Part = applied.Part{Instance: trace.InstanceID, Reused: trace.Reused, Settings: trace.Settings, SharedGroups: trace.SharedGroups,
		Firewall: trace.Firewall, Certificates: trace.Certificates, ElasticIP: trace.ElasticIP}
	record.Held = s.Held
	record.Notes.Rebuilt = true
	if trace.Preserved {
		record.Tags = []string{model.PreserveTag}
		record.Notes.Preserve = true
	}
	return record
}
