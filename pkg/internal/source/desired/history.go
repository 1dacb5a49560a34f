package desired

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// The conditions that tell a Service of ours that lost its record from one that is being adopted.
const (
	ReadyCondition        = applied.ReadyCondition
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
	if asked := ReuseWord(service); asked == "" || asked == label {
		record.Instance, record.Reused = label, asked != ""
		record.Notes.ConfiguredAt = 0 // That was the other instance.
	}
	return record
}

// ReuseWord is the id annotation, before the table has read it.
func ReuseWord(service *v1.Service) string {
	if id := word(service, annotation.Of(annotation.ID)); id != "" {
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
	has := func(conditionType string) bool {
		return meta.FindStatusCondition(service.Status.Conditions, conditionType) != nil
	}
	// A label on a Service without an address was copied from another, or is left over.
	if _, err := b.traits.Get(annotation.ID).Type.Parse(b.Hint); err != nil || record.Instance == "" && len(b.Published) == 0 && !has(applied.BackendsCondition) {
		b.Hint = ""
	}
	b.TakingOver = !found && len(b.Published) > 0 && (!has(ReadyCondition) || has(FullyManagedCondition))

	// While the official hash matches, there never was a record: the first sync of a takeover has failed.
	served := len(b.Published) > 0 || has(applied.BackendsCondition) && len(applied.Kinds(service)) > 0
	b.RecordLost = !found && err == nil && served && has(ReadyCondition) && !applied.HashMatches(service)

	adoption := word(service, annotation.Of(annotation.Adoption))
	b.CompleteAdoption = adoption == "complete" || b.policy.CompleteAdoption && adoption == ""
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

// recallLastWishes serves a Service that gives up its balancer in the same edit that drops its annotations.
// What they last said about the end of the balancer still holds.
func (b *builder) recallLastWishes() {
	record := b.Record
	if b.service.Spec.Type != v1.ServiceTypeLoadBalancer {
		_, heldTag := record.Held["tag "+model.PreserveTag]
		// The tag can lag behind the annotation, so it counts only where an earlier release left no note.
		tagged := heldTag || slices.Contains(record.Tags, model.PreserveTag)
		b.Preserve = b.Preserve || record.Notes.Preserve || tagged && !record.Notes.Found
	}
	leaving := b.service.Spec.Type != v1.ServiceTypeLoadBalancer || b.service.DeletionTimestamp != nil
	// Only listeners that name the Service are deleted, and it has none unless it was allowed to make them.
	b.OwnsListeners = b.OwnsListeners || leaving && record.Reused && ReuseWord(b.service) != record.Instance
}

// listens reports whether the Service's status shows that a port has been served.
func (b *builder) listens(listener lb.WantedListener) bool {
	ingress := b.service.Status.LoadBalancer.Ingress
	if len(ingress) == 0 {
		return false
	}
	// The official controller lists no ports, so its hash must tell whether one is new.
	if len(ingress[0].Ports) == 0 {
		return applied.HashMatches(b.service)
	}
	return slices.ContainsFunc(ingress[0].Ports, func(port v1.PortStatus) bool {
		return port.Port == listener.ServicePort && string(port.Protocol) == listener.ServiceProtocol && !refused(port)
	})
}

// awaits reports whether the Service's status shows that a port could not be had.
func (b *builder) awaits(port v1.ServicePort) bool {
	ingress := b.service.Status.LoadBalancer.Ingress
	return len(ingress) > 0 && slices.ContainsFunc(ingress[0].Ports, func(status v1.PortStatus) bool {
		return status.Port == port.Port && status.Protocol == port.Protocol && refused(status)
	})
}

// ListenerDown is the error of a port whose listener is missing or stopped for no reason of its own.
const ListenerDown problem.Reason = "ListenerDown"

func refused(port v1.PortStatus) bool {
	return port.Error != nil && *port.Error != annotation.OwnPrefix+string(ListenerDown)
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
	delete(b.Values, setting.AddressType) // It is meant for another instance.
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
