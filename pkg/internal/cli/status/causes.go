package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/workload"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

// inquiry adds to the controller's verdicts what only the pods can tell.
type inquiry struct {
	serving.Facts
	// pods reads those of the Service's namespace.
	pods func() ([]*v1.Pod, error)
}

// causes says why ports do not serve, or may not. Ports with the same cause share a problem.
func (q inquiry) causes(verdict serving.Verdict) []preview.Problem {
	var problems []preview.Problem
	ports := map[preview.Problem][]string{}
	for i, port := range verdict {
		cause, found := q.cause(i, port)
		if !found {
			continue
		}
		if ports[cause] == nil {
			problems = append(problems, cause)
		}
		ports[cause] = append(ports[cause], port.Port.String())
	}
	for i, cause := range problems {
		problems[i].Field = "port " + lists.Some(ports[cause])
	}
	return problems
}

func (q inquiry) cause(index int, port serving.Port) (preview.Problem, bool) {
	switch port.Status() {
	case metav1.ConditionTrue:
		return q.doubt(index, port)
	case metav1.ConditionUnknown:
		return preview.Problem{Severity: preview.Warning, Reason: port.Reason, Message: port.Cause}, true
	}
	message := strings.TrimSuffix(port.Cause+clauseSeparator+q.detail(index, port), clauseSeparator)
	return preview.Problem{Severity: preview.Error, Reason: port.Reason, Message: message}, true
}

// doubt warns of an undeclared target port that no check has tried. A container may serve a port without declaring it, so this is no error.
func (q inquiry) doubt(index int, port serving.Port) (preview.Problem, bool) {
	if port.Redirects || q.checksTarget(index, port) {
		return preview.Problem{}, false
	}
	pods, _ := q.pods() // Without them there is nothing to doubt.
	target, undeclared := workload.CheckTarget(q.Service, index, workload.Selected(q.Service, pods))
	message := target.Message + "; no health check tries that port, so try it yourself"
	return preview.Problem{Severity: preview.Warning, Reason: serving.TargetPortUndeclared, Message: message}, undeclared
}

// detail is empty if there is nothing to add to the verdict's cause.
func (q inquiry) detail(index int, port serving.Port) string {
	switch port.Reason {
	case serving.NoListener:
		if !q.Desired.OwnsListeners {
			return fmt.Sprintf("point one of the instance's listeners at it, or set %s to true", annotation.ForceOverrideListeners)
		}
		return ""
	case serving.AllWeightsZero:
		if q.Desired.Values[annotation.Weight] == "0" {
			return fmt.Sprintf("the annotation %s is 0, so raise it here or in another Service of the group", annotation.Weight)
		}
		return ""
	case serving.NoBackends:
		return ""
	}
	if len(q.Service.Spec.Selector) == 0 && port.Reason != serving.HealthChecksFailing {
		return ""
	}
	all, err := q.pods()
	if err != nil {
		return err.Error()
	}
	pods := workload.Selected(q.Service, all)
	switch {
	case port.Reason == serving.HealthChecksFailing:
		return q.whyChecksFail(index, port, pods)
	case port.Reason == serving.TargetPortUndeclared:
		return "they declare " + cmp.Or(workload.Declared(pods), "no port")
	case len(pods) == 0:
		return whatComesNear(q.Service.Spec.Selector, all)
	}
	return whyUnready(pods)
}

func whatComesNear(selector map[string]string, pods []*v1.Pod) string {
	if len(pods) == 0 {
		return "the namespace has no running pod at all"
	}
	near := workload.Near(selector, workload.Of(pods))
	if len(near) == 0 {
		return "no pod's labels come near it, so check that the workload exists and has replicas"
	}
	return "nearest to it: " + lists.Some(near)
}

// whyUnready has Kubernetes' reasons and none of its messages, which may quote a pod's environment.
func whyUnready(pods []*v1.Pod) string {
	var states []string
	for _, pod := range pods {
		if !podinfo.IsTrue(pod, v1.PodReady) {
			states = append(states, pod.Name+" ("+stateOf(pod)+")")
		}
	}
	if len(states) == 0 {
		return "the selected pods are ready, so check that kube-controller-manager keeps the EndpointSlices up to date"
	}
	return "the selected pods are not ready: " + lists.Some(states)
}

func stateOf(pod *v1.Pod) string {
	if podinfo.Status(pod, v1.PodScheduled) == v1.ConditionFalse {
		return "not scheduled"
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "" {
			return waiting.Reason
		}
	}
	switch {
	case pod.Status.Phase != v1.PodRunning:
		return "pending"
	case podinfo.ContainersReady(pod):
		return "waits for a readiness gate"
	}
	return "a container is not ready"
}

// probedPort is the port that all backends are probed on, and 0 where each is probed on its own.
func (q inquiry) probedPort(listener model.Listener) int32 {
	settings := q.Observed.Group(listener.GroupID).Settings.With(listener.Settings)
	port, _ := settings.Int(setting.HealthCheckPort)
	return int32(max(port, 0)) // Ports fit.
}

// checksTarget reports whether a health check takes the way of the traffic, and so ends at the target port.
func (q inquiry) checksTarget(index int, port serving.Port) bool {
	own := q.Service.Spec.Ports[index].NodePort
	if q.Desired.Mode == endpoints.PodMode {
		own = q.Service.Spec.Ports[index].TargetPort.IntVal
	}
	return slices.ContainsFunc(port.Checked, func(l model.Listener) bool { return slices.Contains([]int32{0, own}, q.probedPort(l)) })
}

// checkProbe is the advice where checks fail for no reason that can be seen.
const checkProbe = "check that the pods answer such a probe, and that no security group or network policy keeps it out"

func (q inquiry) whyChecksFail(index int, port serving.Port, pods []*v1.Pod) string {
	if len(port.Checked) == 0 || q.checksTarget(index, port) {
		if target, undeclared := workload.CheckTarget(q.Service, index, pods); undeclared {
			return "the likely cause is its target port: " + target.Message
		}
		return checkProbe
	}
	probed := q.probedPort(port.Checked[0])
	if q.Desired.Mode != endpoints.PodMode {
		return cmp.Or(q.whyNotOnNodes(probed, pods), checkProbe)
	}
	if len(pods) == 0 || workload.Declare(pods, intstr.FromInt32(probed), v1.ProtocolTCP) {
		return checkProbe
	}
	return fmt.Sprintf("no selected pod declares the probed port %d, so correct or remove %s; they declare %s",
		probed, setting.HealthCheckPort, cmp.Or(workload.Declared(pods), "no port"))
}

// whyNotOnNodes explains a probe of a port that the nodes are not known to have. It is empty for one that they have.
func (q inquiry) whyNotOnNodes(probed int32, pods []*v1.Pod) string {
	spec := q.Service.Spec
	if probed == spec.HealthCheckNodePort {
		return "kube-proxy answers there, so check that it runs, and that no security group keeps the probe out"
	}
	if slices.ContainsFunc(spec.Ports, func(p v1.ServicePort) bool { return p.NodePort == probed }) || workload.OnHost(pods, probed) {
		return ""
	}
	text := fmt.Sprintf("the backends are nodes, so port %d is probed on the node and not in the pod; remove %s",
		probed, setting.HealthCheckPort)
	for _, p := range spec.Ports {
		if p.NodePort != 0 && (p.Port == probed || p.TargetPort.IntVal == probed) {
			return fmt.Sprintf("%s, or set it to that port's node port, %d", text, p.NodePort)
		}
	}
	return text + ", or set it to a node port"
}
