package desired

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/applied"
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
