package loadbalancer

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

func (p *Provider) sync(ctx context.Context, service *v1.Service, full bool) (*Report, error) {
	reporter, err := reporterOf(ctx)
	if err != nil {
		return nil, err
	}
	kind := p.Select(service).Kind
	if kind == "" {
		return nil, fmt.Errorf("the Service %s/%s asks for no CLB or NLB", service.Namespace, service.Name)
	}
	// Whatever fails from here on is reported.
	report, err := p.newReport(ctx, kind, service, full)
	defer reporter.Report(report)
	if report.Desired.Paused {
		return report, nil
	}
	var result *lb.Result
	if err == nil {
		request := report.request()
		request.Hooks = &hooks{provider: p, reporter: reporter, service: service, report: report}
		result, err = p.engines[kind].Sync(ctx, request)
	}
	if err != nil {
		effect := problem.Fails
		if !full {
			effect = problem.Degrades
		}
		report.fail(effect, err)
		return report, report.Err
	}
	report.absorb(result)
	if result.Deferred {
		report.Mode = lb.Backends
	} else if full {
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
		report := p.release(ctx, kind, service)
		reporter.Report(report)
		if errs = append(errs, report.Err); !report.Complete && report.Err == nil {
			errs = append(errs, ErrPending)
		}
	}
	return errors.Join(errs...)
}

// ErrPending says that a deletion is paused, or must look once more before it is certain that nothing is left.
var ErrPending = errors.New("the deletion is not finished yet")

func (p *Provider) release(ctx context.Context, kind alibaba.Kind, service *v1.Service) *Report {
	report, err := p.newDeletionReport(ctx, kind, service)
	d, engine := report.Desired, p.engines[kind]
	if d.Paused {
		return report
	}
	if d.Undeletable != nil {
		report.fail(problem.Blocks, *d.Undeletable)
		return report
	}
	var result *lb.Result
	if err == nil {
		result, err = engine.Delete(ctx, &d.Desired, &hooks{provider: p, service: service, report: report})
	}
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
	return report
}

// Preview reports what a full sync of a Service would do, first for each kind that it releases. It writes nothing.
// A report's Result.Plan holds the steps.
func (p *Provider) Preview(ctx context.Context, service *v1.Service) ([]*Report, error) {
	selection := p.Select(service)
	var reports []*Report
	for _, kind := range selection.Release {
		report, err := p.newDeletionReport(ctx, kind, service)
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	if selection.Kind != "" {
		if len(reports) > 0 {
			service = applied.Released(service, selection.Release...)
		}
		report, err := p.newReport(ctx, selection.Kind, service, true)
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	for _, report := range reports {
		d := report.Desired
		result, err := p.engines[report.Kind].Preview(ctx, report.request(), report.Deleted)
		if err != nil {
			return nil, err
		}
		if d.Paused || report.Deleted && d.Undeletable != nil {
			result.Plan = result.Plan.Only(func(*lb.Step) bool { return false })
		}
		if report.absorb(result); !report.Deleted {
			report.describe(service)
		}
	}
	return reports, nil
}
