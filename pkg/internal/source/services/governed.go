package services

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/policy"
)

// This file gives a Service the annotations and tags of the operator's policies, and says where those came from.

// Governed is what the policies make of one Service.
type Governed struct {
	Rules policy.Rules
	policy.Outcome
	// Adopted is set if even harmless values were withheld, as the Service was as the official controller left it.
	Adopted bool
	// ReuseRefused is set if the Service may not use the instance or a group that it names.
	ReuseRefused bool
	// breaches are the limits that the Service is beyond, as far as that shows without the cloud.
	breaches func() problem.List
}

// govern needs the Service's history, and comes before its annotations are read.
func (b *builder) govern() {
	read := *b.service
	read.Annotations = b.reading.Annotations
	if b.policy.ungoverned {
		b.Governed.Outcome = policy.Rules{}.Apply(policy.Service{Service: &read})
		return
	}
	g := &b.Governed
	g.Rules = b.policy.Rules(b.service.Namespace)
	if b.isGateway {
		g.Rules = withoutDefaultsForServices(g.Rules)
	}
	g.Adopted = (b.TakingOver || b.Record.Adopted) && !b.CompleteAdoption
	g.Outcome = g.Rules.Apply(policy.Service{Service: &read, Parser: b.traits.Annotations, Serves: len(b.Published) > 0,
		Adopted: g.Adopted, Remembered: b.Record.Notes.Policy})
	b.Problems.Append(g.Problems...)
	if g.Rules.Unknown {
		g.Remember = b.Record.Notes.Policy
		b.Preserve = b.Record.Notes.Preserve
		b.Problems.Add(problem.Blocks, problem.Forbidden, "",
			"the policies depend on the labels of the namespace %s, which are not known; "+
				"if that lasts, the controller lacks the permission to list and watch namespaces", b.service.Namespace)
	}
}

// holdOwn is the hold of a Service's own annotations. The official controller has never read those of a policy,
// nor those for one kind.
func (b *builder) holdOwn(field, value string) bool {
	_, given := b.given(field)
	return !given && b.reading.Typed[field] == "" && b.holds.Hold(field, value)
}

func (s *State) given(field string) (policy.Value, bool) {
	for subject, value := range s.Governed.Given {
		if subject.String() == field {
			return value, true
		}
	}
	return policy.Value{}, false
}

// mergeTags lays the policies' tags over the Service's, key by key.
func (b *builder) mergeTags() {
	own := b.Values.Pairs(annotation.Tags)
	b.Tags, b.Limits.Tags = b.Governed.Rules.Tagged(own)
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if own[key] != b.Tags[key] {
			b.report(problem.Warns, problem.Overruled, annotation.Tags, "the tag %s is overruled, as %s enforces %s; remove it",
				setting.Quote(key), b.Governed.Rules.Tags[key].Origin, setting.Quote(b.Tags[key]))
		}
	}
}

// attributed names the policy in the problems with its values. That such a value has no effect on one Service is no problem.
// A value for one kind is named as the Service spells it.
func (s *State) attributed(problems problem.List) problem.List {
	if len(s.Governed.Given)+len(s.reading.Typed) == 0 {
		return problems
	}
	var told problem.List
	for _, p := range problems {
		var sources []string
		for field := range strings.SplitSeq(p.Field, " or ") {
			if value, given := s.given(field); given && !slices.Contains(s.Governed.Problems, p) {
				sources = append(sources, setting.Quote(value.Text)+" is "+value.Source())
			}
		}
		if len(sources) > 0 && p.Effect == problem.Warns && p.Reason == problem.NoEffect {
			continue
		}
		if len(sources) > 0 {
			p.Message += " (" + strings.Join(sources, ", and ") + ")"
		}
		if len(sources) == 0 {
			p.Field = cmp.Or(s.reading.Typed[p.Field], p.Field)
		}
		told = append(told, p)
	}
	return told
}

// Origin is a value that a Service has from a policy.
type Origin struct {
	// Field is an annotation, or "tag" and a key.
	Field string
	policy.Value
}

// Origins lists what the Service has from the policies.
func (s *State) Origins() []Origin {
	var origins []Origin
	for _, subject := range slices.SortedFunc(maps.Keys(s.Governed.Given), annotation.Subject.Compare) {
		origins = append(origins, Origin{subject.String(), s.Governed.Given[subject]})
	}
	for _, key := range slices.Sorted(maps.Keys(s.Limits.Tags)) {
		origins = append(origins, Origin{"tag " + key, s.Governed.Rules.Tags[key]})
	}
	return origins
}

// asksOfInstance is what another Service asks of a reused instance, under the policies of its namespace.
func (p Policy) asksOfInstance(product Product, service *v1.Service) (setting.Settings, map[string]string) {
	b := p.newBuilder(product, applied.Restored(service), nil, emptyCluster{})
	b.readHistory()
	b.govern()
	b.parsed = product.Annotations.Parse(b.Governed.Annotations, nil)
	b.Values = b.parsed.Values
	b.ReuseID = applied.InstanceOf(b.service)
	b.checkReuse()
	// One that may not use the instance has no say in it.
	if b.Governed.ReuseRefused {
		return nil, nil
	}
	b.mergeTags()
	return product.Pick(b.Values, setting.Instance, ""), b.Tags
}

// requirements are the enforced settings that a reused instance is not changed for.
func (b *builder) requirements() []model.Requirement {
	var required []model.Requirement
	for _, subject := range slices.SortedFunc(maps.Keys(b.Governed.Withheld), annotation.Subject.Compare) {
		value := b.Governed.Withheld[subject]
		text, err := b.traits.Annotations.Canonical(subject.Key, value.Text)
		if rule := b.traits.Get(subject.Key); err == nil && text != "" && value.Enforced && rule != nil && rule.Scope == setting.Instance {
			required = append(required, model.Requirement{Key: subject.Key, Value: text, Origin: value.Origin})
		}
	}
	return required
}
