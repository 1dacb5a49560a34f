package loadbalancer

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

// newReport builds the desired state and decides how much a sync does.
func (p *Provider) newReport(kind annotation.Kind, service *v1.Service, full bool) *Report {
	d := p.Desired(kind, service)
	hash := d.Hash()
	if d.TakingOver {
		adopt(d, service, hash)
	}
	d.Record.Adopted = d.Record.Adopted && !d.CompleteAdoption
	report := &Report{Kind: kind, Desired: d, Mode: lb.Backends}
	report.Problems.Append(d.Problems...)
	// Deleting the hash label is the official way to force a full sync.
	current := d.Record.Hash == hash && service.Labels[applied.HashLabel] != ""
	// Not every hold that ends shows in the hash.
	current = current && (!d.Record.Adopted || !d.CompleteAdoption && len(d.Held) >= len(d.Record.Held))
	switch {
	case !full:
	case current:
		report.Mode = lb.Audit
	default:
		report.Mode = lb.Apply
		d.Record.Adopted = d.Record.Adopted && d.Problems.Blocked()
	}
	// Not only edits change the configuration: so do a renewed Secret and a first virtual node.
	report.NeedsFull = !full && d.Record.Hash != "" && d.Record.Hash != hash && !d.Problems.Blocked()
	if d.Record.Adopted {
		report.Problems.Add(problem.Holds, problem.Adopted, "", "the audit only reports drift until the Service is next edited")
	}
	report.Record = d.Record
	return report
}

func (p *Provider) sync(ctx context.Context, service *v1.Service, full bool) (*Report, error) {
	reporter, err := reporterOf(ctx)
	if err != nil {
		return nil, err
	}
	kind := p.Select(service).Kind
	if kind == "" {
		return nil, fmt.Errorf("the Service %s/%s asks for no CLB or NLB", service.Namespace, service.Name)
	}
	report := p.newReport(kind, service, full)
	defer reporter.Report(report)
	d := report.Desired
	if d.Paused {
		return report, nil
	}
	hooks := &hooks{provider: p, reporter: reporter, service: service, report: report}
	result, err := p.engines[kind].Sync(ctx, lb.Request{Desired: &d.Desired, Mode: report.Mode, ReportOnly: d.ReportDrift || d.Record.Adopted,
		Forced: service.Labels[applied.HashLabel] == "", Hooks: hooks})
	if err != nil {
		effect := problem.Fails
		if !full {
			effect = problem.Degrades
		}
		report.fail(effect, err)
		return report, report.Err
	}
	report.absorb(result)
	if full {
		report.conclude(p.engines[kind].Traits())
		report.describe(service)
	}
	return report, report.Err
}

// EnsureLoadBalancerDeleted releases what a Service has but no longer asks for. The context must carry a Reporter.
func (p *Provider) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *v1.Service) error {
	reporter, err := reporterOf(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, kind := range p.Select(service).Release {
		report := p.newDeletionReport(kind, service)
		p.release(ctx, service, report)
		reporter.Report(report)
		if errs = append(errs, report.Err); !report.Complete && report.Err == nil {
			errs = append(errs, ErrPending)
		}
	}
	return errors.Join(errs...)
}

// ErrPending says that a deletion is paused, or must look once more before it is certain that nothing is left.
var ErrPending = errors.New("the deletion is not finished yet")

func (p *Provider) newDeletionReport(kind annotation.Kind, service *v1.Service) *Report {
	d := p.Desired(kind, service)
	return &Report{Kind: kind, Mode: lb.Apply, Deleted: true, Desired: d, Record: d.Record}
}

func (p *Provider) release(ctx context.Context, service *v1.Service, report *Report) {
	d, engine := report.Desired, p.engines[report.Kind]
	if d.Paused {
		return
	}
	if d.Undeletable != nil {
		report.fail(problem.Blocks, *d.Undeletable)
		return
	}
	result, err := engine.Delete(ctx, &d.Desired, &hooks{provider: p, service: service, report: report})
	if err != nil {
		report.fail(problem.Fails, err)
	} else {
		report.absorb(result)
		report.Complete = result.Done(func(lb.Op) bool { return true })
	}
	// No edit of a Service that is going away would bring about another attempt.
	if report.Retry = report.Err != nil; report.Complete {
		engine.Forget(d.Owner.DefaultName)
	}
}

// Preview reports what a full sync of a Service would do, first for each kind that it releases. It writes nothing.
// A report's Result.Plan holds the steps.
func (p *Provider) Preview(ctx context.Context, service *v1.Service) ([]*Report, error) {
	selection := p.Select(service)
	var reports []*Report
	for _, kind := range selection.Release {
		reports = append(reports, p.newDeletionReport(kind, service))
	}
	if selection.Kind != "" {
		if len(reports) > 0 {
			service = applied.Released(service, selection.Release...)
		}
		reports = append(reports, p.newReport(selection.Kind, service, true))
	}
	for _, report := range reports {
		d := report.Desired
		result, err := p.engines[report.Kind].Preview(ctx, &d.Desired, report.Deleted)
		if err != nil {
			return nil, err
		}
		if report.Mode == lb.Audit {
			result.Drift = result.Plan.Drift(false)
		}
		if d.Paused || report.Deleted && d.Undeletable != nil {
			result.Plan = result.Plan.Only(func(*lb.Step) bool { return false })
		} else if report.Mode == lb.Audit && (d.ReportDrift || d.Record.Adopted) {
			result.Plan = result.Plan.MembersOnly()
		}
		if report.absorb(result); !report.Deleted {
			report.describe(service)
		}
	}
	return reports, nil
}
