package engine

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// refusedReplacement is a listener that the cloud would not create, after the one in its place was deleted.
// Each attempt interrupts the port, so the waits between them grow fast.
type refusedReplacement struct {
	failure apply.Outcome
	// revision and forced are from the request. Once either differs, the next attempt is made at once.
	revision string
	forced   bool
	backoff  wait.Backoff
	until    time.Time
}

// withoutRefusedReplacements takes those that were refused a short while ago out of a plan, and notes how they failed.
func (r *run) withoutRefusedReplacements(allowed *plan.Plan) *plan.Plan {
	maps.DeleteFunc(r.replacements, func(_ model.Port, refused *refusedReplacement) bool {
		return refused.revision != r.Balancer.Revision || refused.forced != r.Forced
	})
	waiting := lists.Only(allowed.Steps, func(step *plan.Step) bool {
		refused := r.replacements[step.Listener().Port]
		return refused != nil && allowed.Replaces(step) && time.Now().Before(refused.until)
	})
	r.delayed = nil
	for _, step := range waiting {
		r.delayed = append(r.delayed, r.replacements[step.Listener().Port].failure)
	}
	return allowed.Without(func(step *plan.Step) bool { return slices.Contains(waiting, step) })
}

// noteRefusedReplacements sets the time of the next attempt for each listener that could not take another's place.
func (r *run) noteRefusedReplacements() {
	for _, failure := range r.result.Failures() {
		port := failure.Listener().Port
		displaced := slices.ContainsFunc(r.unreplaced, func(old model.Listener) bool { return old.Overlaps(port) })
		if !failure.Is(op.VerbCreateListener) || !displaced || slices.Contains(r.restorations, failure.Step) {
			continue
		}
		refused := openapi.IsDefinite(failure.Err) || errors.Is(failure.Err, driver.ErrJobFailed)
		if !refused && !r.cache.Observed().ListensOn(port) {
			continue
		}
		if r.replacements[port] == nil {
			backoff := wait.Backoff{Duration: recheck, Factor: 6, Cap: 24 * time.Hour, Steps: math.MaxInt}
			r.replacements[port] = &refusedReplacement{revision: r.Balancer.Revision, forced: r.Forced, backoff: backoff}
		}
		replacement := r.replacements[port]
		replacement.failure = failure
		replacement.until = time.Now().Add(replacement.backoff.Step())
	}
}
