package services

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file holds a Service to the limits of its namespace. A new one is refused, and one that serves is only reported.

func (b *builder) checkLimits() {
	rules := b.Governed.Rules
	b.Limits.NoPublic = rules.NoPublic
	b.Limits.NoPublicReuse = rules.NoPublicReuse
	b.Limits.NoAddresses = rules.NoAddresses
	b.Limits.Required = b.requirements()
	if len(b.Published) == 0 && b.ReuseID == "" {
		b.Limits.NoRoom = b.policy.NoRoom(b.service)
	}
	breaches := slices.Concat(b.checkReuse(), b.checkKind())
	b.checkAddress()
	// A Service that is refused must not even join a shared group.
	refused := slices.ContainsFunc(b.Problems, func(p problem.Problem) bool { return p.Reason == problem.Forbidden })
	b.FrozenBackends = b.FrozenBackends || b.Governed.ReuseRefused || refused && b.Reused() && len(b.Published) == 0
	policy, service, counts := b.policy, b.service, len(b.Published) > 0 && b.ReuseID == ""
	b.Governed.breaches = func() problem.List {
		if !counts {
			return breaches
		}
		return slices.Concat(breaches, policy.beyondCount(service))
	}
}

func breach(field, format string, args ...any) problem.Problem {
	return problem.New(problem.Warns, problem.PolicyViolated, field, format, args...)
}

// checkReuse lets a Service that serves keep the instance and the groups that it had when the limit came.
func (b *builder) checkReuse() (breaches problem.List) {
	g := &b.Governed
	if b.ReuseID == "" || g.Rules.ReuseLimit == "" || g.Rules.Unknown {
		return nil
	}
	named := []string{b.ReuseID}
	for _, entry := range annotation.PerPort(b.Values, annotation.VGroupPort) {
		named = append(named, entry.Value)
	}
	serves, had := len(b.Published) > 0, b.Record.Notes.Policy.Reuses
	if serves && len(had) == 0 && b.ReuseID == b.LastID {
		had = named
	}
	for _, id := range named {
		field := b.parsed.Field(annotation.VGroupPort)
		if id == b.ReuseID {
			field = b.parsed.Field(annotation.ID)
		}
		switch {
		case g.Rules.MayName(id):
		case serves && slices.Contains(had, id):
			breaches.Append(breach(field, "%s does not let this namespace use %s; the Service keeps it, as it serves already",
				g.Rules.ReuseLimit, id))
		default:
			g.ReuseRefused = true
			b.Problems.Add(problem.Blocks, problem.Forbidden, field,
				"%s does not let the namespace %s use %s; remove the annotation, or have the operator allow it",
				g.Rules.ReuseLimit, b.service.Namespace, id)
		}
	}
	// While a mistake stands, the Service keeps its right to what it had.
	g.Remember.Reuses = had
	if !b.Problems.Blocked() {
		g.Remember.Reuses = lists.Union(named)
	}
	return breaches
}

func (b *builder) checkAddress() {
	if ban := b.Limits.NoAddresses; ban != "" && len(lists.Missing(b.Addresses(), b.Published)) > 0 {
		b.Problems.Add(problem.Blocks, problem.Forbidden, addressField,
			"%s does not let the namespace %s claim an existing address; remove it, or have the operator allow it",
			ban, b.service.Namespace)
	}
}

// checkKind refuses the other kind than the enforced one. It is not overruled, as the Service's annotations are meant for it.
func (b *builder) checkKind() problem.List {
	kind := b.Governed.Rules.Values[annotation.Subject{Key: annotation.KindKey}]
	enforced := strings.ToUpper(kind.Text)
	switch {
	case !kind.Enforced || enforced == "" || enforced == string(b.Kind):
	case len(b.Published) > 0:
		return problem.List{breach("", "%s enforces the kind %s; the Service keeps its %s, as it serves already",
			kind.Origin, enforced, b.Kind)}
	default:
		b.Problems.Add(problem.Blocks, problem.Forbidden, "",
			"%s enforces the kind %s, and the Service asks for a %s by its class or an annotation", kind.Origin, enforced, b.Kind)
	}
	return nil
}
