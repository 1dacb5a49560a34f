package loadbalancer

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/desired"
)

// This file decides, from a Service and its record, how much a sync may write.

// recall builds the desired state. If the record is lost with its copy, it is first rebuilt from the cloud.
// The state is never nil, so that an error can be reported.
func (p *Provider) recall(ctx context.Context, kind alibaba.Kind, service *v1.Service) (*desired.State, error) {
	d := p.Desired(kind, service)
	if !d.RecordLost || d.Paused {
		return d, nil
	}
	named, _ := p.engines[kind].Traits().Get(annotation.ID).Type.Parse(desired.ReuseWord(service)) // A mistake in it is reported already.
	if p.policy.MayReuse != nil && !p.policy.MayReuse(service.Namespace) {
		named = ""
	}
	record, err := p.engines[kind].Rebuild(ctx, &d.Desired, named)
	if err != nil || record.Instance == "" {
		return d, err
	}
	record.Held = d.Held
	rebuilt := applied.Restored(service).DeepCopy()
	applied.Store(rebuilt, kind, record)
	return p.Desired(kind, rebuilt), nil
}

func (p *Provider) newDeletionReport(ctx context.Context, kind alibaba.Kind, service *v1.Service) (*Report, error) {
	d, err := p.recall(ctx, kind, service)
	return &Report{Kind: kind, Mode: lb.Apply, Deleted: true, Desired: d, Record: d.Record}, err
}

// newReport builds the desired state and decides how much a sync does. The report is never nil.
func (p *Provider) newReport(ctx context.Context, kind alibaba.Kind, service *v1.Service, full bool) (*Report, error) {
	service = applied.Restored(service)
	d, err := p.recall(ctx, kind, service)
	hash := d.Hash()
	report := &Report{Kind: kind, Desired: d, Mode: lb.Backends}
	// Deleting the hash label is the official way to force a full sync.
	report.forced = service.Labels[applied.HashLabel] == ""
	if full || d.TakingOver {
		report.asked = p.policy.Asked(p.engines[kind].Traits(), service)
	}
	if d.TakingOver {
		adopt(d, service, hash, report.asked)
	}
	d.Record.Adopted = d.Record.Adopted && !d.CompleteAdoption
	d.Record.Notes.Preserve = d.Preserve
	if full {
		report.chooseMode(service, hash)
	}
	// Not only edits change the configuration: so do a renewed Secret and a first virtual node.
	report.NeedsFull = !full && d.Record.Hash != "" && d.Record.Hash != hash && !d.Problems.Blocked()
	report.Problems.Append(d.Problems...)
	if d.Record.Adopted {
		report.Problems.Add(problem.Holds, problem.Adopted, "", "the audit only reports drift until the Service is next edited")
	}
	report.Record = d.Record
	return report, err
}

// chooseMode makes a full sync an audit, unless there is something to apply.
func (r *Report) chooseMode(service *v1.Service, hash string) {
	d, record := r.Desired, &r.Desired.Record
	// Earlier releases did not note what was asked. The official hash covers nearly all of it.
	inputsMayDiffer := d.UsesSecret || d.RangesDue || d.Mode == desired.LocalMode
	if !applied.HasCopy(service) && record.Hash != "" && applied.HashMatches(service) && inputsMayDiffer {
		record.Notes.Asked = r.asked
	}
	// Not every hold that ends shows in the hash. Source ranges are no longer held unasked, which is no edit.
	held := maps.Clone(record.Held)
	if d.RangesDue || d.KeepFirewall {
		maps.DeleteFunc(held, func(field, _ string) bool { return desired.IsSourceRanges(field) && d.Held[field] == "" })
	}
	optedIn := record.Adopted && len(d.Held) < len(held)
	// Nor does it show there when the Service asks for the very draining that is retired.
	revived := record.Notes.Retired && d.Values.Has(setting.ConnectionDrainTimeout)
	unchanged := record.Hash == hash
	unedited := unchanged || record.Notes.Asked == r.asked && len(d.Published) > 0

	switch {
	case r.forced || optedIn || revived || !unedited:
		r.Mode, d.Edited = lb.Apply, true
		record.Adopted = record.Adopted && d.Problems.Blocked()
		record.Notes.Rebuilt = record.Notes.Rebuilt && (record.Notes.Asked == "" || record.Notes.Asked == r.asked)
	case !r.reportsOnly() && !unchanged:
		r.Mode = lb.Apply
	default:
		r.Mode, r.essentials = lb.Audit, essentials(d, unchanged)
	}
}

// reportsOnly says whether an audit leaves drift as it is.
func (r *Report) reportsOnly() bool { return r.Desired.ReportDrift || r.Desired.Record.Adopted }

// essentials are what must be written although nobody has edited the Service, even where drift is only reported.
func essentials(d *desired.State, unchanged bool) lb.Essentials {
	awaited := slices.ContainsFunc(d.Listeners, func(l lb.WantedListener) bool { return l.Awaited })
	checked := func(keys []setting.Key) bool { return slices.Contains(keys, setting.HealthCheckType) }
	followsPods := slices.ContainsFunc(d.Listeners, func(l lb.WantedListener) bool { return l.CheckFollows != 0 || l.Port.End != 0 })
	checksNodes := slices.ContainsFunc(d.Groups, func(g lb.WantedGroup) bool { return g.NodeCheck })
	return lb.Essentials{
		NodeCheck:   checksNodes && d.Values.IsOn(setting.ProxyProtocol),
		Access:      len(d.SourceRanges) > 0 && d.RangesDue || awaited,
		Certificate: d.KeyPair != nil && (!unchanged || awaited),
		Check:       !unchanged && (followsPods || checked(d.Keys()) != checked(d.Record.Settings)),
		Awaited:     awaited,
	}
}

func (r *Report) request() lb.Request {
	return lb.Request{Desired: &r.Desired.Desired, Mode: r.Mode, ReportOnly: r.reportsOnly(), Essentials: r.essentials, Forced: r.forced}
}
