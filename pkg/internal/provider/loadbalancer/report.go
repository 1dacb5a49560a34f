package loadbalancer

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/desired"
)

// Reporter carries what cloudprovider.LoadBalancer has no room for.
type Reporter interface {
	// Claim stores the finalizer and a record on the Service. It comes before any cloud write that they cover.
	Claim(ctx context.Context, kind alibaba.Kind, record applied.Record) error
	// Report tells how the sync of one kind went, also when it failed.
	Report(report *Report)
}

type reporterKey struct{}

// WithReporter attaches a reporter to the context of one sync.
func WithReporter(ctx context.Context, reporter Reporter) context.Context {
	return context.WithValue(ctx, reporterKey{}, reporter)
}

func reporterOf(ctx context.Context) (Reporter, error) {
	if reporter, ok := ctx.Value(reporterKey{}).(Reporter); ok {
		return reporter, nil
	}
	return nil, errors.New("a sync needs a reporter in its context, to store the finalizer")
}

// Report is the outcome of a sync, or of a preview.
type Report struct {
	Kind    alibaba.Kind
	Mode    lb.Mode
	Deleted bool
	Desired *desired.State
	// Result is nil if the Service is paused, or the cloud could not be read.
	Result *lb.Result
	// Problems are all that the Service's owner should know, failed calls included.
	Problems problem.List
	// Err joins the failures. Retry asks for the same sync again, after a backoff.
	Err   error
	Retry bool
	// RetryAfter asks for the same sync again, and NeedsFull for a full one.
	RetryAfter time.Duration
	NeedsFull  bool

	// Record is what to store. Complete says that the configuration is applied, or for a deletion that nothing is left.
	Record   applied.Record
	Complete bool
	// Status is nil where the Service's should stay as it is. Unserved lists the ports without a running listener.
	Status   *v1.LoadBalancerStatus
	Unserved []string
	// Repaired says that the result's drift is gone.
	Repaired bool

	// asked stands for what the Service itself asks for, and forced is set while it lacks the hash label.
	asked      string
	forced     bool
	essentials lb.Essentials
}

// fail notes an error as a problem, named by its cause.
func (r *Report) fail(effect problem.Effect, err error) {
	r.Err = errors.Join(r.Err, err)
	if known, ok := errors.AsType[problem.Problem](err); ok {
		r.Problems.Append(known)
		return
	}
	r.Retry = true
	if errors.Is(err, lb.ErrOutdated) || errors.Is(err, context.Canceled) {
		return
	}
	reason, advice := explain(effect, err)
	r.Problems.Add(effect, reason, "", "%v; %s", err, advice)
}

// absorb takes over the problems and failures of the engine's result.
func (r *Report) absorb(result *lb.Result) {
	r.Result, r.RetryAfter = result, result.RetryAfter
	r.Problems.Append(result.Problems...)
	if result.LookupErr != nil {
		r.fail(problem.Degrades, result.LookupErr)
	}
	for _, alike := range byCause(result.Failures()) {
		failure := alike[0]
		if len(alike) > 1 {
			failure.Err = fmt.Errorf("%w; the same goes for %s", failure.Err, lb.Some(resourcesOf(alike[1:])))
		}
		// Whatever the cloud blames, its answer may change without an edit of the Service.
		r.Retry = r.Retry || failure.Op != lb.Fail
		effect := problem.Fails
		if failure.Op.OnMembers() && !r.Deleted {
			effect = problem.Degrades
		}
		r.fail(effect, r.blame(effect, failure))
	}
}

// byCause joins the failures of one operation that the cloud refused in the same words, so that a message has each cause once.
func byCause(failures []lb.StepResult) [][]lb.StepResult {
	type cause struct {
		op            lb.Op
		code, message string
	}
	var causes [][]lb.StepResult
	index := map[cause]int{}
	for _, failure := range failures {
		key := cause{op: failure.Op, message: failure.Err.Error()}
		if refusal, answered := errors.AsType[*openapi.Error](failure.Err); answered {
			key.code, key.message = refusal.Code, refusal.Message
		}
		if _, known := index[key]; !known {
			index[key], causes = len(causes), append(causes, nil)
		}
		causes[index[key]] = append(causes[index[key]], failure)
	}
	return causes
}

func resourcesOf(steps []lb.StepResult) []string {
	resources := make([]string, len(steps))
	for i, step := range steps {
		resources[i] = step.Resource
	}
	return resources
}
