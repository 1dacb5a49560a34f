package desired

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

// The conditions that tell a Service of ours that lost its record from one that is being adopted.
const (
	ReadyCondition        = "LoadBalancerReady"
	FullyManagedCondition = "LoadBalancerFullyManaged"
)

// SettingsCondition names the fields that have no effect.
const SettingsCondition = "LoadBalancerSettingsEffective"

// wasHeld asks the conditions, which outlive a lost record, whether a field was still held.
// Without that, a value that was set after the takeover would fall back to the official reading.
func wasHeld(service *v1.Service, field string) bool {
	names := func(conditionType string) bool {
		condition := meta.FindStatusCondition(service.Status.Conditions, conditionType)
		return condition != nil && strings.Contains(condition.Message, field+": ")
	}
	// A mistake that would block the Service is only a warning while it is held.
	return names(FullyManagedCondition) || names(SettingsCondition) && !names(ReadyCondition)
}

// rebound follows the label where the official controller, which leaves the record
// as it is, has given the Service another instance during a rollback.
func rebound(record applied.Record, service *v1.Service) applied.Record {
	label := service.Labels[applied.InstanceLabel]
	if record.Hash == "" || label == "" || label == record.Instance || !applied.HashMatches(service) {
		return record
	}
	if asked := reuseWord(service); asked == "" || asked == label {
		record.Instance, record.Reused = label, asked != ""
	}
	return record
}

// reuseWord is the id annotation, before the table has read it.
func reuseWord(service *v1.Service) string {
	if id := word(service, annotation.ID.Annotation()); id != "" {
		return id
	}
	return word(service, annotation.LegacyPrefix+string(annotation.ID))
}

func (b *builder) readHistory() *applied.Holds {
	service := b.service
	record, found, err := applied.Read(service)
	if err != nil {
		b.Paused = true
		b.Problems.Add(problem.Blocks, problem.InvalidAnnotation, annotation.Record, "%v", err)
	}
	record = rebound(record, service)
	b.Record, b.Hint = record, cmp.Or(record.Instance, service.Labels[applied.InstanceLabel])
	b.Record.Firewall = record.Firewall || service.Labels[applied.SecurityGroupLabel] != ""
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		b.Published = append(b.Published, cmp.Or(ingress.IP, ingress.Hostname))
	}
	// A label on a Service without an address was copied from another, or is left over.
	if _, err := b.traits.Get(annotation.ID).Type.Parse(b.Hint); err != nil || record.Instance == "" && len(b.Published) == 0 {
		b.Hint = ""
	}
	has := func(conditionType string) bool {
		return slices.ContainsFunc(service.Status.Conditions, func(c metav1.Condition) bool { return c.Type == conditionType })
	}
	b.TakingOver = !found && len(b.Published) > 0 && (!has(ReadyCondition) || has(FullyManagedCondition))

	adoption := word(service, annotation.Adoption.Annotation())
	b.CompleteAdoption = adoption == "complete" || b.policy.CompleteAdoption && adoption != "conservative"
	holds := applied.NewHolds(record.Held, b.TakingOver)
	if b.CompleteAdoption {
		holds = applied.NewHolds(nil, false)
	}
	b.hold = holds.Hold
	if b.TakingOver && has(ReadyCondition) {
		b.hold = func(field, value string) bool { return wasHeld(service, field) && holds.Hold(field, value) }
	}
	return holds
}

// held reports whether behaviour that the official controller lacked stays off for now, and announces it.
func (b *builder) held(field, value, behaviour string) bool {
	if !b.hold(field, value) {
		return false
	}
	b.Problems.Add(problem.Holds, problem.Adopted, field, "%s", behaviour)
	return true
}

// bind keeps a Service with the instance that it has, whatever its id annotation says now.
func (b *builder) bind() {
	asked, record := b.Values[annotation.ID], b.Record
	b.ReuseID = asked
	if record.Instance == "" && (b.Hint == "" || asked == "" || asked == b.Hint) {
		return
	}
	// Without a record, the label tells of an instance that was there before the annotation.
	bound := ""
	if record.Reused {
		bound = record.Instance
	}
	if asked == bound {
		return
	}
	b.ReuseID = bound
	if bound == "" {
		delete(b.Values, annotation.ID)
		// Whoever names the Service's own instance as one to reuse does not expect to lose it.
		b.Preserve = asked == b.Hint
	} else {
		b.Values[annotation.ID] = bound
	}
	if !slices.Contains(b.parsed.Invalid, annotation.ID) {
		b.report(problem.Blocks, problem.ImmutableSetting, annotation.ID,
			"cannot change while the Service uses the instance %s; restore it, or change the Service's type to ClusterIP and back", b.Hint)
	}
}
