package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/workload"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

// This file adds what only a Gateway has: the names of its listeners, their routes, and the Services behind those.

// Target is a backend of a listener's route.
type Target struct {
	// Service is a namespace and a name.
	Service string `json:"service"`
	Port    int32  `json:"port"`
	// Weight is the route's. Share is the percentage of the listener's weights that the Service's backends have in the cloud.
	Weight int `json:"weight"`
	Share  int `json:"share"`
	// Backends are those of the listener's that are the Service's.
	Backends []Backend `json:"backends"`
}

// Summary counts the backends by their health.
func (t Target) Summary() string { return Listener{Backends: t.Backends}.Summary() }

// addRoutes also adds the listeners that are closed, which the NLB is not asked for.
func (s *Service) addRoutes(routing standin.Routing) {
	for served, routed := range routing.Ports {
		i := slices.IndexFunc(s.Listeners, func(l Listener) bool {
			return l.Port == served.Number && (l.Protocol == setting.UDP) == (served.Protocol == setting.UDP)
		})
		if i < 0 {
			i = len(s.Listeners)
			s.Listeners = append(s.Listeners, newListener(served, Missing))
		}
		l := &s.Listeners[i]
		l.Name, l.Route = routed.Listener, routed.Route
		for _, target := range routed.Targets {
			own := lists.Only(l.Backends, func(b Backend) bool { return isMemberOf(target, b.member) })
			total := max(1, weightOf(l.Backends))
			l.Targets = append(l.Targets, Target{Service: cache.MetaObjectToName(target.Service).String(), Port: target.Port.Port,
				Weight: target.Weight, Share: (100*weightOf(own) + total/2) / total, Backends: append([]Backend{}, own...)})
		}
	}
	s.sortListeners()
}

func weightOf(backends []Backend) (sum int) {
	for _, b := range backends {
		sum += b.Weight
	}
	return sum
}

// isMemberOf knows a pod by its address and port, and a node by the node port.
func isMemberOf(target standin.Target, member model.Target) bool {
	isPort := func(p discoveryv1.EndpointPort) bool {
		return ptr.Deref(p.Name, "") == target.Port.Name && ptr.Deref(p.Port, 0) == member.Port
	}
	isPod := func(e discoveryv1.Endpoint) bool { return slices.Contains(e.Addresses, member.IP) }
	return member.Port == target.Port.NodePort || slices.ContainsFunc(target.Slices, func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Ports, isPort) && slices.ContainsFunc(slice.Endpoints, isPod)
	})
}

// routeInquiry is an inquiry for a Gateway, whose pods are behind several Services.
type routeInquiry struct {
	routing standin.Routing
	// pods goes by namespace.
	pods map[string]func() ([]*v1.Pod, error)
}

// causes says why listeners do not serve.
func (q routeInquiry) causes(verdict serving.Verdict) (problems []preview.Problem) {
	for _, port := range verdict {
		routed := q.routing.Ports[port.Port]
		p := preview.Problem{Severity: preview.Error, Reason: port.Reason, Field: "listener " + routed.Listener, Message: port.Cause}
		switch {
		case port.Status() == metav1.ConditionTrue:
			continue
		case port.Status() == metav1.ConditionUnknown:
			p.Severity = preview.Warning
		case routed.Closed != "":
			p.Message = "is closed, as " + routed.Closed
		default:
			p.Message = strings.Join(slices.Concat([]string{port.Cause}, routed.Invalid, q.details(port, routed)), clauseSeparator)
		}
		problems = append(problems, p)
	}
	return problems
}

func (q routeInquiry) details(port serving.Port, routed standin.Port) (details []string) {
	for _, target := range routed.Targets {
		if detail := q.detail(port.Reason, target); detail != "" {
			details = append(details, fmt.Sprintf("Service %s: %s", cache.MetaObjectToName(target.Service), detail))
		}
	}
	return details
}

// detail is empty if a Service adds nothing to the cause.
func (q routeInquiry) detail(reason problem.Reason, target standin.Target) string {
	selector := target.Service.Spec.Selector
	switch {
	case reason != serving.NoReadyEndpoints && reason != serving.HealthChecksFailing:
		return ""
	case target.Weight == 0:
		return "it has the weight 0"
	case len(selector) == 0:
		return ""
	}
	all, err := q.pods[target.Service.Namespace]()
	if err != nil {
		return err.Error()
	}
	pods := workload.Selected(target.Service, all)
	alone := &v1.Service{Spec: v1.ServiceSpec{Selector: selector, Ports: []v1.ServicePort{services.WithDefaults(target.Port)}}}
	undeclared, doubted := workload.CheckTarget(alone, 0, pods)
	switch {
	case doubted && (undeclared.Certain || reason == serving.HealthChecksFailing):
		return undeclared.Message
	case reason == serving.HealthChecksFailing:
		return checkProbe
	case len(pods) == 0:
		return fmt.Sprintf("the selector %s matches no running pod%s%s", labels.Set(selector), clauseSeparator, whatComesNear(selector, all))
	}
	return whyUnready(pods)
}

// finishGateway adds the remarks, drops the conditions that only repeat a problem, and puts all into a Gateway's words.
func (s *Service) finishGateway(standIn *v1.Service, remarks problem.List) {
	for _, remark := range remarks {
		s.Problems = append(s.Problems, preview.ProblemOf(remark))
	}
	s.Problems = lists.Without(s.Problems, func(reported preview.Problem) bool {
		return slices.ContainsFunc(s.Problems, func(p preview.Problem) bool { return p.Field+": "+p.Message == reported.Message })
	})
	for i, p := range s.Problems {
		s.Problems[i] = p.WordedFor(standIn)
	}
	slices.SortStableFunc(s.Problems, func(a, b preview.Problem) int { return cmp.Compare(gravityOf(a.Severity), gravityOf(b.Severity)) })
	s.Healthy = s.Healthy && !s.failing()
}
