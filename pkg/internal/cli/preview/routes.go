package preview

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

// This file words what a Gateway's listeners and routes would have in their own conditions.

// routeShadowed is the reason of a route that is accepted, and gets no traffic.
const routeShadowed = "RouteShadowed"

// WordedFor puts a problem into the words of a Gateway, if it is one's.
func (p Problem) WordedFor(service *v1.Service) Problem {
	p.Field, p.Message = standin.Worded(service, p.Field), standin.Worded(service, p.Message)
	return p
}

// Shadows has a verdict for each listener whose traffic goes to another route than this one, which is attached too.
func Shadows(resolution *gateways.Resolution, route *gatewayview.Route) (verdicts []gateways.Verdict) {
	for _, l := range resolution.Listeners {
		if slices.Index(l.Routes, route) > 0 {
			verdicts = append(verdicts, gateways.Verdict{Reason: routeShadowed, Message: fmt.Sprintf(
				"shares the listener %s of the Gateway %s with the %s, and only the oldest route gets traffic; "+
					"to split it, weigh the backends of one",
				l.Name, resolution.Gateway, l.Routes[0])})
		}
	}
	return verdicts
}

// Beyond returns those of the controller's problems that the remarks do not repeat with a better reason.
func Beyond(problems, remarks problem.List) problem.List {
	return lists.Without(problems, func(p problem.Problem) bool {
		return slices.ContainsFunc(remarks, func(remark problem.Problem) bool { return remark.Error() == p.Error() })
	})
}

// Remarks lists the listeners that are refused, and the routes that get no traffic. Anyone can make a route that names
// a Gateway, so a refused one is an error only if it is among those that the user asks about.
func Remarks(resolution *gateways.Resolution, askedAbout []string) (remarks problem.List) {
	add := func(effect problem.Effect, field string, verdict gateways.Verdict) {
		remarks.Add(effect, problem.Reason(verdict.Reason), field, "%s", verdict.Message)
	}
	for _, l := range resolution.Listeners {
		if !l.Accepted.Holds {
			add(problem.Fails, "listener "+string(l.Name), l.Accepted)
		}
	}
	for _, a := range resolution.Attachments {
		switch name := a.Route.String(); {
		case a.Accepted.Holds:
			for _, loss := range Shadows(resolution, a.Route) {
				add(problem.Warns, name, loss)
			}
		case slices.Contains(askedAbout, name):
			add(problem.Fails, name, a.Accepted)
		default:
			add(problem.Warns, name, a.Accepted)
		}
	}
	return remarks
}
