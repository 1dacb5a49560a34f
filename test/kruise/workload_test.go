//go:build kruise

package kruise

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	name       = "web"
	stateLabel = "lifecycle.apps.kruise.io/state"
	marker     = "alicloud-ccm.io/load-balancer"
	draining   = "alicloud-ccm.io/draining"
	drainTime  = "alicloud-ccm.io/drain-time"

	hook = `{labelsHandler: {` + marker + `: "true"}}`
	// hooks are those of docs/rollouts.md.
	hooks        = `{preNormal: ` + hook + `, inPlaceUpdate: ` + hook + `, preDelete: ` + hook + `}`
	markingHook  = `{labelsHandler: {` + marker + `: "true"}, markPodNotReady: true}`
	markingHooks = `{preNormal: ` + hook + `, inPlaceUpdate: ` + markingHook + `, preDelete: ` + markingHook + `}`

	cloneSet = `
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata: {name: web}
spec:
  updateStrategy: {type: InPlaceIfPossible, maxUnavailable: 2}`

	statefulSet = `
apiVersion: apps.kruise.io/v1beta1
kind: StatefulSet
metadata: {name: web}
spec:
  podManagementPolicy: Parallel
  updateStrategy: {rollingUpdate: {podUpdatePolicy: InPlaceIfPossible, maxUnavailable: 2}}`

	orderedStatefulSet = `
apiVersion: apps.kruise.io/v1beta1
kind: StatefulSet
metadata: {name: web}
spec:
  updateStrategy: {rollingUpdate: {podUpdatePolicy: InPlaceIfPossible}}`
)

// workload is one of OpenKruise, whose pods are the backends of a CLB and an NLB. Change its fields, and then apply it.
type workload struct {
	// head is the start of its manifest, and lifecycle its hooks, if any.
	head, lifecycle string
	replicas        int
	image, cpu      string
	// preStop is zero unless a test needs it, so that the hooks alone protect the traffic.
	preStop time.Duration
	// viaNodes adds Services whose backends are nodes, under either traffic policy.
	viaNodes bool

	t        *testing.T
	w        *world.World
	services []*corev1.Service
}

// start creates the workload and its Services, and waits until all pods serve.
func (l workload) start(t *testing.T, w *world.World) *workload {
	t.Helper()
	l.t, l.w, l.image, l.cpu = t, w, "app:1", "100m"
	l.expose("eni", world.ENI)
	if l.viaNodes {
		l.expose("local", world.Local)
		l.expose("cluster")
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("OpenKruise's workload:", l.manifest())
		}
	})
	l.apply()
	l.awaitServedBy(l.awaitFullStrength())
	return &l
}

// expose creates a CLB and an NLB.
func (l *workload) expose(mode string, options ...world.ServiceOption) {
	options = append(options, world.Selects(name), world.Annotate(drainTime, "5"),
		world.Annotate("health-check-interval", "1"), world.Annotate("healthy-threshold", "3"))
	l.services = append(l.services, l.w.CreateService(world.CLB("clb-"+mode, options...)), l.w.CreateService(world.NLB("nlb-"+mode, options...)))
}

func (l *workload) manifest() string {
	var gates []string
	for _, service := range l.services {
		gates = append(gates, service.Name)
	}
	template := world.Workload{Name: name, Gates: gates, PreStop: l.preStop}.Deployment().Spec.Template
	template.Spec.ReadinessGates = append(template.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: "InPlaceUpdateReady"})
	template.Spec.Containers[0].Image = l.image
	template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(l.cpu)}
	text, err := json.Marshal(template)
	l.w.Must(err)
	manifest := fmt.Sprintf("%s\n  replicas: %d\n  selector: {matchLabels: {app: %s}}\n  template: %s\n", l.head, l.replicas, name, text)
	if l.lifecycle != "" {
		manifest += "  lifecycle: " + l.lifecycle
	}
	return manifest
}

func (l *workload) apply() {
	l.t.Helper()
	objects, err := cluster.Decode(l.manifest())
	l.w.Must(err)
	// The API server may take a moment to learn where the webhooks are.
	l.w.Eventually("OpenKruise to accept the workload", func() error { return l.w.Cluster.Apply(l.w.Context(), objects...) })
}

func (l *workload) setImage(image string) {
	l.t.Helper()
	l.image = image
	l.apply()
}

func (l *workload) scale(replicas int) {
	l.t.Helper()
	l.replicas = replicas
	l.apply()
}

// awaitFullStrength waits until there are exactly the wanted pods, all up to date and available.
func (l *workload) awaitFullStrength() (pods []corev1.Pod) {
	l.t.Helper()
	l.w.Eventually("the workload's full strength", func() error {
		pods = l.w.Pods(name)
		for _, pod := range pods {
			container := pod.Spec.Containers[0]
			current := container.Image == l.image && container.Resources.Requests.Cpu().String() == l.cpu
			available := pod.Labels[stateLabel] == "Normal" && cluster.PodConditionTrue(&pod, corev1.PodReady)
			if !current || !available || pod.DeletionTimestamp != nil || l.lifecycle != "" && pod.Labels[marker] != "true" {
				return fmt.Errorf("the pod %s is %s, with %s, %v and %v", pod.Name, pod.Status.Phase, container.Image, pod.Labels, pod.Status.Conditions)
			}
		}
		if len(pods) != l.replicas {
			return fmt.Errorf("there are %d pods, not %d", len(pods), l.replicas)
		}
		return nil
	})
	return pods
}

// awaitServedBy is for quiet balancers. Under load, its requests would keep missing their turn at some pod.
func (l *workload) awaitServedBy(pods []corev1.Pod) {
	l.t.Helper()
	for _, service := range l.services {
		l.w.WaitServedBy(l.w.Target(service, 80), pods...)
	}
}

// awaitDraining waits until so many pods are out of all balancers in one of OpenKruise's states, and still held.
func (l *workload) awaitDraining(state string, count int) (pods []corev1.Pod) {
	l.t.Helper()
	l.w.Eventually(fmt.Sprintf("%d pods to drain in %s", count, state), func() error {
		pods = slices.DeleteFunc(l.w.Pods(name), func(pod corev1.Pod) bool {
			return pod.Labels[stateLabel] != state || pod.Labels[marker] != "true" || !cluster.PodConditionTrue(&pod, draining)
		})
		if len(pods) != count {
			return fmt.Errorf("those are %v", world.PodNames(pods))
		}
		return nil
	})
	return pods
}

// setDrainTime lets a test hold pods for as long as it needs.
func (l *workload) setDrainTime(seconds string) {
	l.t.Helper()
	for _, service := range l.services {
		l.w.UpdateService(service, world.Annotate(drainTime, seconds))
	}
}

// traffic does something under load through all balancers, and returns what each carried.
func (l *workload) traffic(title string, do func()) []world.Tally {
	l.t.Helper()
	loads := l.w.StartLoads(80, l.services...)
	// Every pod is to have long-lived connections when the change begins.
	l.w.WaitSteady(loads)
	do()
	tallies := loads.Stop()
	for i, tally := range tallies {
		l.t.Logf("%s, %s: lost %d of %d requests and %d of %d long-lived connections",
			title, l.services[i].Name, tally.RequestsLost, tally.Requests, tally.StreamsLost, tally.Streams)
	}
	return tallies
}

// losesNothing makes a change under load, and returns the pods once the workload is back at full strength.
func (l *workload) losesNothing(title string, change func()) (pods []corev1.Pod) {
	l.t.Helper()
	tallies := l.traffic(title, func() {
		change()
		pods = l.awaitFullStrength()
	})
	for i, tally := range tallies {
		if err := tally.Lossless(); err != nil {
			l.t.Errorf("%s, %s: %v", title, l.services[i].Name, err)
		}
	}
	l.awaitServedBy(pods)
	return pods
}

// updateAndScaleIn opens the test of either kind: all pods are restarted in place, and four of them stay.
func (l *workload) updateAndScaleIn(first []corev1.Pod) {
	l.t.Helper()
	pods := l.losesNothing("in-place update", func() { l.setImage("app:2") })
	l.expectKept(first, pods, l.replicas, 1)

	pods = l.losesNothing("scale-in", func() { l.scale(4) })
	l.expectKept(first, pods, 4, 1)
}

// expectKept checks how many of the earlier pods are still there, and how often each has been restarted in all.
func (l *workload) expectKept(before, after []corev1.Pod, count int, restarts int32) {
	l.t.Helper()
	kept := 0
	for _, pod := range after {
		if !slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
			continue
		}
		kept++
		if got := pod.Status.ContainerStatuses[0].RestartCount; got != restarts {
			l.t.Errorf("the pod %s was restarted %d times, not %d", pod.Name, got, restarts)
		}
	}
	if kept != count {
		l.t.Errorf("%d pods were kept, not %d", kept, count)
	}
}

func (l *workload) awaitState(pod corev1.Pod, state string) {
	l.t.Helper()
	l.w.Eventually(pod.Name+" to be "+state, func() error {
		if got := l.w.GetPod(pod).Labels[stateLabel]; got != state {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
}
