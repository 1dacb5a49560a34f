package workload

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// This file has the needs that docs/rollouts.md explains.

// The reasons of advice.
const (
	MissingReadinessGate problem.Reason = "MissingReadinessGate"
	MissingPreStopSleep  problem.Reason = "MissingPreStopSleep"
	ShortGracePeriod     problem.Reason = "ShortGracePeriod"
)

// InjectionLabel, with the value "enabled", asks the webhook for the gates of a namespace's pods.
const InjectionLabel = "k8s.alibabacloud.com/pod-readiness-gate-inject"

// AsksForGates reports whether a namespace with these labels has the gates of its pods injected.
func AsksForGates(namespaceLabels map[string]string) bool {
	return namespaceLabels[InjectionLabel] == "enabled"
}

// Front is a Service of ours, as a workload behind it sees it.
type Front struct {
	Service *v1.Service
	// Mode is PodMode also for a pod on a virtual node.
	Mode endpoints.Mode
	// GateInjected is set if new pods get the Service's gate at admission.
	GateInjected bool
	// Routed has the ports that the routes of Gateways name. It is nil for a Service with a balancer of its own, whose ports all count.
	Routed []v1.ServicePort
}

// Join adds a further route to the Service.
func (f *Front) Join(mode endpoints.Mode, port v1.ServicePort) {
	if f.Routed != nil {
		f.Routed = append(f.Routed, port)
	}
	if mode == endpoints.PodMode { // It asks most of a workload.
		f.Mode = mode
	}
}

// Uses reports whether a balancer leads to a port of the Service.
func (f Front) Uses(port v1.ServicePort) bool {
	return f.Routed == nil || slices.ContainsFunc(f.Routed, func(routed v1.ServicePort) bool {
		return routed.Port == port.Port && routed.Name == port.Name
	})
}

// sleep is how many seconds a pod should go on serving once it is told to stop.
func (f Front) sleep() int64 {
	switch f.Mode {
	case endpoints.PodMode:
		return 15
	case endpoints.LocalMode:
		return 10
	}
	return 5 // The nodes stay in the balancer, so only kube-proxy has to hear of it.
}

// Advice is something that a workload lacks for a rollout without loss.
type Advice struct {
	Reason problem.Reason
	// Field is the path of what is missing or wrong.
	Field, Message string
	// Remedy says where the Lines, which are YAML, go.
	Remedy string
	Lines  []string
}

// Advise lists what a workload lacks for those of its namespace's Services that select it.
func Advise(w Workload, fronts []Front) []Advice {
	fronts = lists.Only(fronts, func(f Front) bool { return podinfo.Selects(f.Service, w.Pod) })
	if len(fronts) == 0 || w.Kind == "Job" {
		return nil
	}
	return slices.Concat(w.adviseGates(fronts), w.adviseStop(fronts))
}

func (w Workload) adviseGates(fronts []Front) []Advice {
	var names, items []string
	for _, f := range fronts {
		needed := f.Mode == endpoints.PodMode && !f.GateInjected && !w.Pod.Spec.HostNetwork
		if needed && !podinfo.HasGate(w.Pod, f.Service.Name) {
			names = append(names, f.Service.Name)
			items = append(items, "  - conditionType: "+string(podinfo.Gate(f.Service.Name)))
		}
	}
	if len(names) == 0 {
		return nil
	}
	remedy := "add to " + w.SpecPath()
	if len(w.Pod.Spec.ReadinessGates) > 0 {
		remedy += ", beside the gates that it has"
	}
	return []Advice{{
		Reason: MissingReadinessGate, Field: w.SpecPath() + ".readinessGates",
		Message: fmt.Sprintf("%s lacks the readiness gate of the Service %s, so old pods may go before new ones get traffic",
			w, lists.Some(names)),
		Remedy: remedy, Lines: append([]string{"readinessGates:"}, lists.Union(items)...),
	}}
}

// adviseStop judges the time between the order to stop a pod and its end.
func (w Workload) adviseStop(fronts []Front) []Advice {
	wanted := map[string]int64{} // by the container's path
	containers := containersOf(w.Pod)
	for _, f := range fronts {
		for _, c := range servers(containers, f.Service) {
			wanted[c.path] = max(wanted[c.path], f.sleep())
		}
	}
	var advice []Advice
	var longest int64
	for _, c := range containers {
		seconds, known := c.sleep()
		switch {
		case wanted[c.path] == 0:
			continue
		case !known:
			seconds = wanted[c.path]
		case seconds == 0 && !w.Hooked:
			seconds = wanted[c.path]
			advice = append(advice, w.addSleep(c, seconds))
		}
		longest = max(longest, seconds)
	}
	grace := ptr.Deref(w.Pod.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds)
	if longest > 0 && grace <= longest {
		advice = append(advice, Advice{
			Reason: ShortGracePeriod, Field: w.SpecPath() + ".terminationGracePeriodSeconds",
			Message: fmt.Sprintf("%s kills its pods after %d s, which leaves open requests no time after a preStop sleep of %d s",
				w, grace, longest),
			Remedy: "set in " + w.SpecPath(),
			Lines:  []string{fmt.Sprintf("terminationGracePeriodSeconds: %d", longest+v1.DefaultTerminationGracePeriodSeconds)},
		})
	}
	return advice
}

func (w Workload) addSleep(c container, seconds int64) Advice {
	remedy := "add to that container"
	if c.Lifecycle != nil {
		remedy = "merge into that container's lifecycle"
	}
	return Advice{
		Reason: MissingPreStopSleep, Field: w.SpecPath() + "." + c.path + ".lifecycle.preStop",
		Message: fmt.Sprintf("%s has no preStop sleep in the container %s, so it stops while it still gets traffic", w, c.Name),
		Remedy:  remedy, Lines: []string{"lifecycle:", "  preStop:", fmt.Sprintf("    sleep: {seconds: %d}", seconds)},
	}
}

// servers picks the containers that a Service leads to.
// If none declares its ports, one that has a hook is taken to be it, or else the first.
func servers(containers []container, service *v1.Service) []container {
	declaring := lists.Only(containers, func(c container) bool {
		return slices.ContainsFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return c.serves(p.TargetPort, p.Protocol) })
	})
	if len(declaring) > 0 {
		// A native sidecar is stopped only after the other containers, so their sleep covers it.
		waiting := lists.Only(containers, func(c container) bool { return !c.isSidecar() && c.preStop() != nil })
		if len(waiting) > 0 && slices.ContainsFunc(declaring, container.isSidecar) {
			return append(lists.Without(declaring, container.isSidecar), waiting[0])
		}
		return declaring
	}
	likely := append(lists.Only(containers, func(c container) bool { return c.preStop() != nil }), containers...)
	return likely[:min(1, len(likely))]
}

func (c container) isSidecar() bool { return strings.HasPrefix(c.path, "init") }

func (c container) preStop() *v1.LifecycleHandler {
	if c.Lifecycle == nil {
		return nil
	}
	return c.Lifecycle.PreStop
}

// sleepCommand matches "sleep 15" and "sleep 15s" in a command line or a script.
var sleepCommand = regexp.MustCompile(`(?:^|[\s/;&'"])sleep\s+(\d{1,6})s?(?:$|[\s;&'"])`)

// sleep is how long a container's preStop hook waits. That is not known of a program or request of the user's, which may well wait.
func (c container) sleep() (seconds int64, known bool) {
	hook := c.preStop()
	switch {
	case hook == nil:
		return 0, true
	case hook.Sleep != nil:
		return hook.Sleep.Seconds, true
	case hook.Exec != nil:
		if match := sleepCommand.FindStringSubmatch(strings.Join(hook.Exec.Command, " ")); match != nil {
			seconds, _ = strconv.ParseInt(match[1], 10, 64) // It has only digits.
			return seconds, true
		}
	}
	return 0, false
}
