package dns

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

const (
	// retellAfter lets a sync repeat an event before the API server drops it, which is after an hour by default.
	retellAfter = 30 * time.Minute
	// A problem of the zone or the role may meet every Service, so only so many hear of it at once, and a few later.
	zoneEventBurst      = 25
	zoneEventsPerSecond = 0.1
)

// reporter turns findings into events, each when it is new. It is safe for concurrent use.
type reporter struct {
	recorder   record.EventRecorder
	zoneEvents flowcontrol.PassiveRateLimiter

	mu sync.Mutex
	// These go by stem: its problems, when each event was last given, and who has heard that the name is theirs.
	reasons   map[string][]problem.Reason
	told      map[string]map[topic]time.Time
	announced map[string]types.UID
}

// topic tells events apart.
type topic struct {
	owner   types.UID
	reason  problem.Reason
	message string
}

func newReporter(recorder record.EventRecorder) *reporter {
	return &reporter{
		recorder: recorder, zoneEvents: flowcontrol.NewTokenBucketPassiveRateLimiter(zoneEventsPerSecond, zoneEventBurst),
		reasons: map[string][]problem.Reason{}, told: map[string]map[topic]time.Time{}, announced: map[string]types.UID{},
	}
}

// report takes all findings of a stem, and the zone's problem, which may be nil.
func (r *reporter) report(ctx context.Context, plan dnsnames.Plan, zoneProblem *problem.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.reasons, plan.Stem)
	for _, finding := range plan.Findings {
		r.reasons[plan.Stem] = append(r.reasons[plan.Stem], finding.Reason)
	}
	if !plan.Claimed {
		delete(r.announced, plan.Stem)
	}
	findings := plan.Findings
	if zoneProblem != nil && plan.Owner != nil {
		findings = append(findings, dnsnames.Finding{Owner: plan.Owner, Problem: *zoneProblem})
	}
	before := r.told[plan.Stem]
	delete(r.told, plan.Stem)
	for _, finding := range findings {
		about := topicOf(finding)
		at := before[about]
		if time.Since(at) > retellAfter && (isAboutName(finding.Reason) || r.zoneEvents.TryAccept()) {
			at = time.Now()
			r.warn(ctx, plan.Stem, finding)
		}
		if r.told[plan.Stem] == nil {
			r.told[plan.Stem] = map[topic]time.Time{}
		}
		r.told[plan.Stem][about] = at
	}
}

func isAboutName(reason problem.Reason) bool {
	return reason == problem.PrivateNameTaken || reason == problem.InvalidPrivateName
}

// topicOf leaves out the message of a failed call, which has another request id each time.
func topicOf(finding dnsnames.Finding) topic {
	about := topic{reason: finding.Reason}
	if finding.Owner != nil {
		about.owner = finding.Owner.UID
	}
	if isAboutName(finding.Reason) {
		about.message = finding.Message
	}
	return about
}

func (r *reporter) warn(ctx context.Context, stem string, finding dnsnames.Finding) {
	klog.FromContext(ctx).Info("A private name has a problem", "name", stem, "reason", finding.Reason, "problem", finding.Error())
	if finding.Owner != nil {
		r.recorder.Event(standin.Subject(finding.Owner), v1.EventTypeWarning, string(finding.Reason), finding.Error())
	}
}

// published tells the holder of a claimed name once how that reads in full.
func (r *reporter) published(plan dnsnames.Plan, fullName string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.announced[plan.Stem] != plan.Owner.UID {
		r.announced[plan.Stem] = plan.Owner.UID
		r.recorder.Event(standin.Subject(plan.Owner), v1.EventTypeNormal, "PrivateNamePublished", "Published "+fullName)
	}
}

// stems lists those that have a problem.
func (r *reporter) stems() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.reasons))
}

func (r *reporter) counts() map[problem.Reason]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := map[problem.Reason]int{}
	for _, reasons := range r.reasons {
		for _, reason := range reasons {
			counts[reason]++
		}
	}
	return counts
}
