package loadbalancer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/desired"
)

// adopt gives a Service of the official controller the record that it would have if we had applied its configuration.
func adopt(d *desired.State, service *v1.Service, hash, asked string) {
	record := &d.Record
	record.Held = d.Held
	note(record, d)
	if applied.HashMatches(service) && len(applied.Kinds(service)) > 0 && !d.CompleteAdoption {
		record.Hash, record.Notes.Asked, record.Adopted = hash, asked, true
		record.Notes.Retired = d.HasRetired()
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
	if h.report.Mode == lb.Apply && (!d.Problems.Blocked() || intent.Configures) {
		note(&record, d)
	}
	if d.Edited && intent.Configures {
		// If the edit is taken back halfway, that must count as another. An audit might only report it, or read too early to see it.
		record.Hash = ""
	}
	if d.ReuseID != "" {
		record.Notes.Protections = withProtections(record.Notes.Protections, intent.Protections)
	}
	record.Notes.Displaced = slices.Concat(intent.Displaced, slices.DeleteFunc(slices.Clone(record.Notes.Displaced), func(old applied.Listener) bool {
		return slices.ContainsFunc(intent.Displaced, func(l applied.Listener) bool {
			return l.Port == old.Port && l.Protocol.Transport() == old.Protocol.Transport()
		})
	}))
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
	if d.Edited && record.Hash == "" {
		record.Notes.Asked = ""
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

// withProtections adds to those that a Service has put on a reused instance.
func withProtections(earlier, added setting.Settings) setting.Settings {
	all := earlier.With(added)
	const groups = setting.SecurityGroupIDs
	all[groups] = setting.Set(slices.Concat(earlier.List(groups), added.List(groups)))
	maps.DeleteFunc(all, func(_ setting.Key, value string) bool { return value == "" })
	return all
}

func (h *hooks) Confirm(ctx context.Context) error {
	p, report := h.provider, h.report
	service, endpoints, err := p.view.Fresh(ctx, h.service, !report.Deleted)
	if err != nil {
		return err
	}
	if report.Deleted && (service == nil || service.UID != h.service.UID) && h.service.DeletionTimestamp != nil {
		return nil // It went without waiting for a finalizer.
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
	// The pods of a node that is not ready may have been called so before the cache shows that of the node.
	var nodes []string
	for _, group := range fresh.Groups {
		for _, backend := range group.Doubtful {
			if backend.NodeReady && !serves(group) {
				nodes = append(nodes, backend.Node)
			}
		}
	}
	nodes = lb.Union(nodes)
	for _, name := range nodes[:min(len(nodes), maxFreshNodes)] {
		node, err := p.view.FreshNode(ctx, name)
		if err != nil {
			return err
		}
		if node != nil && desired.FactsOf(node).NotReady {
			return lb.ErrOutdated
		}
	}
	return nil
}

// maxFreshNodes is enough of a sample to notice that a group's nodes are not ready.
const maxFreshNodes = 3

// conclude works out the record after a full sync.
func (r *Report) conclude(traits lb.Traits) {
	d, result, record := r.Desired, r.Result, &r.Record
	observed, blocked := result.Observed, r.Problems.Blocked()
	// A Service is not tied to a reused instance that it never got to use.
	if instance := observed.Instance; instance != nil && result.Plan.Admitted && (!blocked || d.ReuseID == "" || d.TakingOver) {
		record.Instance, record.Reused, record.Creating = instance.ID, d.ReuseID != "", ""
	}
	record.Notes.Displaced = result.Displaced
	// The record of an audit that only mends settings stays as it is, since each write of a Service reaches every node.
	if (r.Mode == lb.Apply || record.Hash == "") && result.Configured() {
		record.Notes.ConfiguredAt = time.Now().Unix()
	}
	if blocked {
		return
	}
	// An address that is still to be bound is part of the edit, not drift.
	unbound := slices.ContainsFunc(r.Problems, func(p problem.Problem) bool { return p.Effect == problem.Waits && p.Field == lb.AddressField })
	done := !unbound && result.Done(func(op lb.Op) bool { return !op.OnMembers() })
	// Until ranges that were held are in force, the record must go on saying that they are due.
	if done || !r.essentials.Access {
		record.Held = d.Held
	}
	r.Repaired = !d.ReportDrift && !record.Adopted && result.Done(func(lb.Op) bool { return true })
	if !done {
		if r.Mode == lb.Apply {
			record.Hash = ""
		}
		if d.Edited {
			record.Notes.Asked = ""
		}
		return
	}
	r.Complete, record.Hash, record.Notes.Asked = true, d.Hash(), r.asked
	record.Notes.Retired = d.HasRetired()
	record.Notes.Rebuilt = result.Plan.Unexplained
	if result.Provisional {
		// The record must go on saying where to look, until a read can be trusted.
		record.Hash = ""
		if d.Edited {
			// What that read brings to light is still part of the edit.
			record.Notes.Asked = ""
		}
		return
	}
	if r.Mode == lb.Audit && !r.Repaired {
		if r.essentials.Check {
			stale := slices.DeleteFunc(slices.Clone(record.Settings), func(key setting.Key) bool { return key == setting.HealthCheckType })
			record.Settings = lb.Union(stale, d.Keys())
		}
		return
	}
	kept := lb.Union(d.Keys(), result.Plan.Lingering)
	reset := slices.DeleteFunc(slices.Clone(record.Settings), func(key setting.Key) bool { return slices.Contains(kept, key) })
	if len(reset) > 0 {
		record.Notes.Reset, record.Notes.ResetAt = lb.Union(reset, record.Notes.RecentResets()), time.Now().Unix()
	}
	record.Settings = kept
	if !d.SuspendResets && !slices.Contains(d.Waiting, annotation.Tags) {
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
