package services

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

func (b *builder) readHistory() {
	service := b.service
	record, found, err := applied.Read(service)
	if err != nil {
		b.Paused = true
		b.Problems.Add(problem.Blocks, problem.InvalidAnnotation, annotation.Record, "%v", err)
	}
	record = applied.Rebound(record, service)
	b.Record = record
	marks := applied.MarksOf(service)
	b.LastID = cmp.Or(record.Instance, service.Labels[marks.InstanceLabel()])
	b.Record.Firewall = record.Firewall || service.Labels[marks.SecurityGroupLabel()] != ""
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		b.Published = append(b.Published, cmp.Or(ingress.IP, ingress.Hostname))
	}
	if record.Notes.Unclaimed {
		b.Published = nil // It came with an export.
	}
	has := func(conditionType string) bool {
		return meta.FindStatusCondition(service.Status.Conditions, conditionType) != nil
	}
	// A label on a Service without an address was copied from another, or is left over.
	leftOver := record.Instance == "" && len(b.Published) == 0 && !has(applied.BackendsCondition)
	if _, err := b.traits.Get(annotation.ID).Type.Parse(b.LastID); err != nil || leftOver {
		b.LastID = ""
	}
	// The official controller has never served a Service of our own classes, so there is nothing to take over.
	own := marks == applied.Own
	b.TakingOver = !own && !found && len(b.Published) > 0 && (!has(applied.ReadyCondition) || has(applied.FullyManagedCondition))

	// While the official hash matches, there never was a record: the first sync of a takeover has failed.
	served := len(b.Published) > 0 || has(applied.BackendsCondition) && len(applied.Kinds(service)) > 0
	b.RecordLost = !found && err == nil && served && (own || has(applied.ReadyCondition) && !applied.HashMatches(service))
	if !b.isGateway {
		b.readOrigin()
	}

	stated := setting.Layers{setting.Cluster: b.policy.Defaults}
	if adoption := b.word(annotation.Adoption); adoption != "" {
		stated[setting.Object] = setting.Settings{annotation.Adoption: adoption}
	}
	b.CompleteAdoption = stated.Get(annotation.Adoption) == "complete"
	switch {
	case b.CompleteAdoption:
		b.holds = applied.NewHolds(nil)
	case b.TakingOver:
		b.holds = applied.TakeoverHolds(service)
	default:
		b.holds = applied.NewHolds(record.Held)
	}
}

func (b *builder) word(key setting.Key) string {
	return annotation.Word(b.service.Annotations, annotation.Of(key))
}

// held reports whether behaviour that the official controller lacked stays off for now, and announces it.
func (b *builder) held(field, value, behaviour string) bool {
	if !b.holds.Hold(field, value) {
		return false
	}
	b.Problems.Add(problem.Holds, problem.Adopted, field, "%s", behaviour)
	return true
}

// recallLastWishes serves a Service that gives up its balancer in the same edit that drops its annotations.
// What they last said about the end of the balancer still holds.
func (b *builder) recallLastWishes() {
	record := b.Record
	deleted := b.service.DeletionTimestamp != nil
	// It may be a LoadBalancer Service again, of another class or kind, before the balancer is released.
	replaced := !deleted && (slices.Contains(b.selection.Leaving(), b.Kind) || b.selection.Of(b.Kind).Retired)
	givenUp := replaced || b.service.Spec.Type != v1.ServiceTypeLoadBalancer
	if givenUp {
		_, heldTag := record.Held["tag "+model.PreserveTag]
		// The tag can lag behind the annotation, so it counts only where an earlier release left no note.
		tagged := heldTag || slices.Contains(record.Tags, model.PreserveTag)
		b.Preserve = b.Preserve || record.Notes.Preserve || tagged && !record.Notes.Found
	}
	leaving := givenUp || deleted
	// Only listeners that name the Service are deleted, and it has none unless it was allowed to make them.
	b.OwnsListeners = b.OwnsListeners || leaving && record.Reused && applied.ReuseWord(b.service) != record.Instance
}

// listens reports whether the Service's status shows that a port has been served.
func (b *builder) listens(listener model.WantedListener) bool {
	ingress := b.service.Status.LoadBalancer.Ingress
	if len(ingress) == 0 {
		return false
	}
	// The official controller lists no ports, so its hash must tell whether one is new.
	if len(ingress[0].Ports) == 0 {
		return applied.HashMatches(b.service)
	}
	return slices.ContainsFunc(ingress[0].Ports, func(port v1.PortStatus) bool {
		return PortOf(port.Protocol, port.Port) == listener.Serves && !refused(port)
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
	if record.Notes.Unclaimed || record.Instance == "" && (b.LastID == "" || asked == "" || asked == b.LastID) {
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
		b.Preserve = asked == b.LastID
	} else {
		b.Values[annotation.ID] = bound
	}
	if !slices.Contains(b.parsed.Invalid, annotation.ID) {
		b.report(problem.Blocks, problem.ImmutableSetting, annotation.ID,
			"cannot change while the Service uses the instance %s; restore it, or change the Service's type to ClusterIP and back",
			b.LastID)
	}
}
