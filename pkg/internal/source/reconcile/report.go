package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Report is the outcome of a sync or a preview, for each balancer that it was about.
type Report []*Balancer

// Err joins the failures.
func (r Report) Err() error {
	var err error
	for _, b := range r {
		err = errors.Join(err, b.Err)
	}
	return err
}

// Complete reports whether every balancer is as asked, or gone.
func (r Report) Complete() bool {
	return !slices.ContainsFunc(r, func(b *Balancer) bool { return !b.Complete })
}

// BalancerName names one balancer of a Service, which has one of each kind while it moves.
type BalancerName struct {
	cache.ObjectName
	Kind alibaba.Kind
}

// BalancerNames lists those that a Service can have.
func BalancerNames(service cache.ObjectName) []BalancerName {
	return []BalancerName{{service, alibaba.CLB}, {service, alibaba.NLB}}
}

// Name is that of the balancer.
func (b *Balancer) Name() BalancerName {
	return BalancerName{cache.MetaObjectToName(b.Service), b.Kind}
}

// Balancer is the outcome for one balancer. Its decision has the record to store.
type Balancer struct {
	services.Assignment
	services.Decision
	services.Conclusion
	// Service is the view of the Service for this balancer.
	Service *v1.Service
	// Serial orders the reports of syncs that overlap. The highest has the newest Desired.
	Serial  int64
	Desired *services.State
	// Result is nil if nothing may be written, or the cloud could not be read.
	Result *engine.Result
	// Problems are all that the Service's owner should know, failed calls included.
	Problems problem.List
	// Err joins the failures. Retry asks for the same sync again after a backoff, and RetryAfter at a set time.
	Err        error
	Retry      bool
	RetryAfter time.Duration
	// Status is nil where the Service's should stay as it is. Unserved lists the ports without a running listener.
	Status   *v1.LoadBalancerStatus
	Unserved []string

	forced bool
	// inherited is set while an instance is claimed that had a life before, so that clients may know its address.
	inherited bool
	// sightings are what the cloud has shown of the instances that a Service without one names.
	sightings map[string]*model.Observed
}

// fail notes an error as a problem, named by its cause.
func (b *Balancer) fail(effect problem.Effect, err error) {
	if known, ok := errors.AsType[problem.Problem](err); ok {
		worded := b.Desired.Worded(known)[0]
		b.Err = errors.Join(b.Err, worded)
		b.Problems.Append(worded)
		return
	}
	b.Err = errors.Join(b.Err, err)
	b.Retry = true
	if !Interrupted(err) {
		reason, advice := explain(effect, err)
		b.Problems.Add(effect, reason, "", "%v; %s", err, advice)
	}
}

// Interrupted reports whether a sync has only given way to newer facts or more urgent work.
func Interrupted(err error) bool {
	return errors.Is(err, engine.ErrOutdated) || errors.Is(err, context.Canceled)
}

// absorb takes over the problems and failures of the engine's result.
func (b *Balancer) absorb(result *engine.Result) {
	b.Result = result
	b.RetryAfter = result.RetryAfter
	result.Drift = services.WordedChanges(result.Drift)
	b.Problems.Append(b.Desired.Worded(result.Problems...)...)
	if result.LookupErr != nil {
		b.fail(problem.Degrades, result.LookupErr)
	}
	for _, alike := range byCause(result.Failures()) {
		failure := alike[0]
		var others []string
		for _, other := range alike[1:] {
			others = append(others, resourceOf(other.Step))
		}
		if len(others) > 0 {
			failure.Err = fmt.Errorf("%w; the same goes for %s", failure.Err, lists.Some(others))
		}
		// Whatever the cloud blames, its answer may change without an edit of the Service.
		b.Retry = b.Retry || !failure.Is(op.VerbFail)
		effect := problem.Fails
		if failure.Verb().OnMembers() && b.Role != services.Leaving {
			effect = problem.Degrades
		}
		b.fail(effect, b.blame(effect, failure))
	}
}

// wordPlan puts the steps of a preview into the words of the Service.
func (b *Balancer) wordPlan() {
	for _, step := range b.Result.Plan.Steps {
		step.Resource = resourceOf(step)
		step.Changes = services.WordedChanges(step.Changes)
		if failure, fails := step.Op.(*op.Fail); fails {
			if known, ok := errors.AsType[problem.Problem](failure.Err); ok {
				failure.Err = b.Desired.Worded(known)[0]
			}
		}
	}
}

func resourceOf(step *plan.Step) string {
	if failure, fails := step.Op.(*op.Fail); fails && failure.About != "" {
		return services.FieldOf(failure.About)
	}
	return step.Resource
}

// byCause joins the failures of one operation that the cloud refused in the same words, so that a message has each cause once.
func byCause(failures []apply.Outcome) [][]apply.Outcome {
	type cause struct {
		verb          op.Verb
		code, message string
	}
	var causes [][]apply.Outcome
	index := map[cause]int{}
	for _, failure := range failures {
		key := cause{verb: failure.Verb(), message: failure.Err.Error()}
		if refusal, answered := errors.AsType[*openapi.Error](failure.Err); answered {
			key.code, key.message = refusal.Code, refusal.Message
		}
		if _, known := index[key]; !known {
			index[key] = len(causes)
			causes = append(causes, nil)
		}
		causes[index[key]] = append(causes[index[key]], failure)
	}
	return causes
}
