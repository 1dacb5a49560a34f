package applied

import (
	"cmp"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// InstanceOf names the instance that a Service uses, or else the one that it asks to reuse. It may be empty.
func InstanceOf(service *v1.Service) string {
	service = Restored(service)
	bound := len(Kinds(service)) > 0
	label := LabelledInstance(service)
	switch {
	case bound && label != "":
		return label
	case bound || service.Spec.Type == v1.ServiceTypeLoadBalancer:
		return ReuseWord(service)
	}
	return ""
}

// InstancesOf is InstanceOf for each balancer of a Service that may be moving. It has no empty id.
func InstancesOf(service *v1.Service) []string {
	ids := []string{InstanceOf(service)}
	if NewKind(service) != "" {
		ids = append(ids, InstanceOf(New.View(service)))
	}
	return lists.Missing(ids, []string{""})
}

// ExportedInstance is the instance that the label of a Service names, or else a record that came with its manifest.
func ExportedInstance(service *v1.Service) string {
	copied, _ := ReadCopied(service)
	return cmp.Or(LabelledInstance(service), copied.Instance)
}

// ReuseWord is the id annotation, before the table has read it.
func ReuseWord(service *v1.Service) string {
	if bound := Kinds(service); len(bound) == 1 {
		return annotation.InstanceWord(service.Annotations, bound[0])
	}
	return cmp.Or(annotation.InstanceWord(service.Annotations, alibaba.CLB), annotation.InstanceWord(service.Annotations, alibaba.NLB))
}

// Rebound follows the label where the official controller, which leaves the record
// as it is, has given the Service another instance during a rollback.
func Rebound(record Record, service *v1.Service) Record {
	if MarksOf(service) == Own {
		return record
	}
	label := service.Labels[InstanceLabel]
	if record.Hash == "" || label == "" || label == record.Instance || !HashMatches(service) {
		return record
	}
	if asked := ReuseWord(service); asked == "" || asked == label {
		record.Instance = label
		record.Reused = asked != ""
		record.Notes.ConfiguredAt = 0 // That was the other instance.
	}
	return record
}
