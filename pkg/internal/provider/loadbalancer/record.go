package loadbalancer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb/desired"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
)

// adopt gives a Service of the official controller the record that it would have if we had applied its configuration.
func adopt(d *desired.State, service *v1.Service, hash string) {
	record := &d.Record
	record.Held = d.Held
	note(record, d)
	if applied.HashMatches(service) && len(applied.Kinds(service)) > 0 && !d.CompleteAdoption {
		record.Hash, record.Adopted = hash, true
	}
}

// note adds to a record what the Service asks for, so that it can be undone even if the sync is cut short.
func note(record *applied.Record, d *desired.State) {
	record.Settings = lb.Union(record.Settings, d.Keys())
	record.Tags = lb.Union(record.Tags, slices.Collect(maps.Keys(d.Tags)))
	record.SharedGroups = lb.Union(record.SharedGroups, d.SharedGroups())
}

// hooks implements lb.Hooks for one sync.
type hooks struct {
	provider *Provider
	reporter Reporter
	service  *v1.Service
	report   *Report
}

func (h *hooks) Claim(ctx context.Context, intent lb.Intent) (string, error) {
	d, record := h.report.Desired, h.report.Record
	if h.report.Mode == lb.Apply && !d.Problems.Blocked() {
		note(&record, d)
	}
	if intent.Binds && record.ElasticIP == "" {
		record.ElasticIP = d.Address
	}
	record.SharedGroups = lb.Union(record.SharedGroups, d.SharedGroups())
	record.Firewall, record.Certificates = record.Firewall || intent.Firewall, record.Certificates || intent.Certificate
	if intent.Instance != "" {
		record.Instance, record.Reused, record.Creating = intent.Instance, d.ReuseID != "", ""
	}
	if intent.Creates {
		record.Hash = "" // This tells the next leader that something may exist which lists do not show yet.
	}
	// A replayed token returns the first result, so it must change with the parameters, and for each new incarnation.
	if intent.Params != "" && !strings.HasSuffix(record.Creating, "."+intent.Params) {
		record.Creating = openapi.NewToken()[:12] + "." + intent.Params
	}
	if err := h.reporter.Claim(ctx, h.report.Kind, record); err != nil {
		return "", err
	}
	h.report.Record = record
	token := sha256.Sum256([]byte(string(record.UID) + record.Creating))
	return hex.EncodeToString(token[:16]), nil
}

func (h *hooks) Confirm(ctx context.Context) error {
	p, report := h.provider, h.report
	service, endpoints, err := p.view.Fresh(ctx, h.service, !report.Deleted)
	if err != nil {
		return err
	}
	if service == nil || applied.Edited(h.service, service) {
		return lb.ErrOutdated
	}
	if report.Deleted {
		return nil
	}
	serves := func(group lb.WantedGroup) bool {
		return slices.ContainsFunc(group.Backends, func(b lb.Backend) bool { return !b.Draining })
	}
	fresh := p.policy.Build(p.engines[report.Kind].Traits(), h.service, endpoints, p.view)
	if !slices.EqualFunc(report.Desired.Groups, fresh.Groups, func(cached, fresh lb.WantedGroup) bool { return serves(cached) || !serves(fresh) }) {
		return lb.ErrOutdated
	}
	return nil
}

// conclude works out the record after a full sync.
func (r *Report) conclude(traits lb.Traits) {
	d, result, record := r.Desired, r.Result, &r.Record
	observed, blocked := result.Observed, r.Problems.Blocked()
	// A Service is not tied to a reused instance that it never got to use.
	if instance := observed.Instance; instance != nil && result.Plan.Admitted && (!blocked || d.ReuseID == "" || d.TakingOver) {
		record.Instance, record.Reused, record.Creating = instance.ID, d.ReuseID != "", ""
	}
	if blocked {
		return
	}
	record.Held = d.Held
	done := result.Done(func(op lb.Op) bool { return !op.OnMembers() })
	r.Repaired = !d.ReportDrift && !record.Adopted && result.Done(func(lb.Op) bool { return true })
	if !done {
		if r.Mode == lb.Apply {
			record.Hash = ""
		}
		return
	}
	r.Complete, record.Hash = true, d.Hash()
	if result.Provisional {
		// The record must go on saying where to look, until a read can be trusted.
		record.Hash = ""
		return
	}
	if r.Mode == lb.Audit && !r.Repaired {
		return
	}
	record.Settings = lb.Union(d.Keys(), result.Plan.Lingering)
	if !d.SuspendResets {
		record.Tags = slices.Sorted(maps.Keys(d.Tags))
	}
	record.SharedGroups = slices.DeleteFunc(lb.Union(record.SharedGroups, d.SharedGroups()), func(id string) bool {
		group := observed.Group(id)
		return !slices.Contains(d.SharedGroups(), id) &&
			(group == nil || !slices.ContainsFunc(group.Members, func(m lb.Member) bool { return traits.Mine(d.Owner, m.Description) }))
	})
	record.Firewall = len(observed.Firewalls) > 0 || record.Firewall && observed.FirewallErr != nil
	record.Certificates = len(observed.Certificates) > 0 || record.Certificates && observed.CertificateErr != nil
	if record.ElasticIP != "" { // An address that someone else bound is not ours to unbind.
		record.ElasticIP = d.Address
	}
}
