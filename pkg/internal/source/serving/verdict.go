// Package serving judges whether the ports of a Service can carry traffic. It does no I/O.
package serving

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Condition is True only if every port of a Service has a running listener with a backend that can take traffic.
const Condition = applied.ServingCondition

// The reasons of the condition. docs/troubleshooting.md has an entry for each.
const (
	// Serving is the reason of True.
	Serving problem.Reason = "Serving"

	// These are the reasons of False.
	NoListener           problem.Reason = "NoListener"
	TargetPortUndeclared problem.Reason = "TargetPortUndeclared"
	NoEndpoints          problem.Reason = "NoEndpoints"
	NoReadyEndpoints     problem.Reason = "NoReadyEndpoints"
	AllWeightsZero       problem.Reason = "AllWeightsZero"
	NoBackends           problem.Reason = problem.NoBackends
	HealthChecksFailing  problem.Reason = "HealthChecksFailing"

	// These are the reasons of Unknown.
	HealthPending problem.Reason = services.HealthPending
	HealthUnknown problem.Reason = "HealthUnknown"
)

// Port is the verdict on one port of a Service.
type Port struct {
	// Port is as the Service lists it.
	Port model.Port
	// Redirects is set if the listener answers by itself, and so has no backends.
	Redirects bool
	// Total counts the members behind the port, and Healthy those that are known to be able to take traffic.
	Healthy, Total int
	Reason         problem.Reason
	// Cause says why the port does not serve. It has no counts and no names of backends, so it changes only with the cause.
	Cause string
	// Checked lists the listeners whose health checks decide. It is empty where the verdict is certain without them.
	Checked []model.Listener
}

// Status is what the port alone would make of the condition.
func (p Port) Status() metav1.ConditionStatus {
	switch p.Reason {
	case Serving:
		return metav1.ConditionTrue
	case HealthPending, HealthUnknown:
		return metav1.ConditionUnknown
	}
	return metav1.ConditionFalse
}

func (p Port) because(reason problem.Reason, format string, args ...any) Port {
	p.Reason = reason
	p.Cause = fmt.Sprintf(format, args...)
	return p
}

// Verdict has the ports of a Service, in its order.
type Verdict []Port

// Checked lists the listeners whose health must be read, each once.
func (v Verdict) Checked() []model.Listener {
	var listeners []model.Listener
	seen := map[model.Port]bool{}
	for _, port := range v {
		for _, listener := range port.Checked {
			if !seen[listener.Port] {
				seen[listener.Port] = true
				listeners = append(listeners, listener)
			}
		}
	}
	return listeners
}

// Condition is False if a port is dead, and else Unknown if one is in doubt. Its message names those ports, by cause.
func (v Verdict) Condition() metav1.Condition {
	for _, status := range []metav1.ConditionStatus{metav1.ConditionFalse, metav1.ConditionUnknown} {
		ports := lists.Only(v, func(p Port) bool { return p.Status() == status })
		if len(ports) > 0 {
			return metav1.Condition{Type: Condition, Status: status, Reason: string(ports[0].Reason), Message: byCause(ports)}
		}
	}
	return metav1.Condition{Type: Condition, Status: metav1.ConditionTrue, Reason: string(Serving)}
}

func byCause(ports []Port) string {
	var causes []string
	names := map[string][]string{}
	for _, port := range ports {
		if !slices.Contains(causes, port.Cause) {
			causes = append(causes, port.Cause)
		}
		names[port.Cause] = append(names[port.Cause], port.Port.String())
	}
	for i, cause := range causes {
		causes[i] = "port " + lists.Some(names[cause]) + ": " + cause
	}
	return strings.Join(causes, "; ")
}
