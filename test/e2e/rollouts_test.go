package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	rolledPods   = 10
	rollouts     = 3
	preStopSleep = 20 * time.Second
)

// checks is the pace of a balancer's health checks. A new backend passes after interval times threshold seconds.
type checks struct{ interval, threshold string }

var (
	nodeChecks = checks{interval: "1", threshold: "2"}
	// A new pod takes longer to pass podChecks than to turn ready, which is the gap that a gate closes.
	podChecks = checks{interval: "1", threshold: "5"}
	// slowestChecks take 500 s, which is longer than the test waits for anything.
	slowestChecks = checks{interval: "50", threshold: "10"}
)

func (c checks) annotate(service *corev1.Service) {
	world.Annotate("health-check-interval", c.interval)(service)
	world.Annotate("healthy-threshold", c.threshold)(service)
}

// applyToNLBs changes the checks of Services, and waits until the cloud has them.
func (c checks) applyToNLBs(w *world.World, services ...*corev1.Service) {
	for _, service := range services {
		w.UpdateService(service, c.annotate)
	}
	for _, service := range services {
		w.Eventually("the new checks of "+service.Name, func() error {
			settings := w.NLBOf(service).Groups[0].Attributes
			if found := (checks{settings["HealthCheckInterval"], settings["HealthyThreshold"]}); found != c {
				return fmt.Errorf("they are %+v", found)
			}
			return nil
		})
	}
}

// unhurriedWorld adds a cloud that takes as long as a real one might, and has the profile that SIM_PROFILE names.
func unhurriedWorld(t *testing.T, options world.Options) world.Options {
	t.Helper()
	options.Cloud = sim.Options{Latency: 200 * time.Millisecond, JobTime: time.Second, Answers: sim.ProfileOfTest(t)}
	options.HealthTimeScale = 1
	// A machine that stalls past the lease would end the controller, and nothing here would start it again.
	options.Controller.Flags = endlessLease()
	return options
}

// trial is a workload under traffic through each of its Services.
type trial struct {
	title, workload string
	// loses is set for a control.
	loses    bool
	services []*corev1.Service
	loads    world.Loads
}

// newTrial creates a Service for each of the paths, such as "clb-eni".
func newTrial(w *world.World, title, workload string, loses bool, paths []string, options ...world.ServiceOption) *trial {
	t := &trial{title: title, workload: workload, loses: loses}
	for _, path := range paths {
		kind, mode, _ := strings.Cut(path, "-")
		build := map[string]func(string, ...world.ServiceOption) *corev1.Service{"clb": world.CLB, "nlb": world.NLB}[kind]
		modes := map[string][]world.ServiceOption{"eni": {world.ENI, podChecks.annotate}, "local": {world.Local}}
		common := []world.ServiceOption{world.Selects(workload), nodeChecks.annotate}
		t.services = append(t.services, w.CreateService(build(workload+"-"+path, slices.Concat(common, modes[mode], options)...)))
	}
	return t
}

func (t *trial) gates() (names []string) {
	for _, service := range t.services {
		names = append(names, service.Name)
	}
	return names
}

func (t *trial) service(path string) *corev1.Service {
	return t.services[slices.Index(t.gates(), t.workload+"-"+path)]
}

func (t *trial) awaitAnswers(w *world.World) {
	for _, service := range t.services {
		target := w.Target(service, 80)
		w.Eventually("a round of answers through "+service.Name, func() error {
			_, err := target.Count(w.Context(), rolledPods)
			return err
		})
	}
}

func (t *trial) startTraffic(w *world.World) { t.loads = w.StartLoads(80, t.services...) }

func (t *trial) awaitLostRequest(w *world.World) {
	for i, load := range t.loads {
		w.Eventually("a lost request through "+t.services[i].Name, func() error {
			if tally := load.Tally(); tally.RequestsLost == 0 {
				return fmt.Errorf("all %d were answered", tally.Requests)
			}
			return nil
		})
	}
}

// verdict fails if a control lost nothing, or another trial anything.
func (t *trial) verdict(tally world.Tally) error {
	if !t.loses {
		return tally.Lossless()
	}
	if tally.FirstLoss == nil {
		return errors.New("nothing was lost, so the other trials prove nothing")
	}
	return tally.Sent()
}

// rolledOut waits until a Deployment has only available pods of its newest version, apart from those that are terminating.
func rolledOut(w *world.World, name string, pods int32) {
	w.Eventually("the rollout of "+name, func() error {
		d, err := w.Client.AppsV1().Deployments("default").Get(w.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		s := d.Status
		if s.ObservedGeneration != d.Generation || s.Replicas != pods || s.UpdatedReplicas != pods || s.AvailableReplicas != pods {
			return fmt.Errorf("its status is %+v", s)
		}
		return nil
	})
}

func awaitOldPodsGone(w *world.World, name string, staying int) {
	w.Eventually("the old pods to go", func() error {
		if pods := w.Pods(name); len(pods) != staying {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		return nil
	})
}

// The workloads share one controller and one cloud, and are rolled side by side.
func TestRolloutsLoseNoRequest(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, unhurriedWorld(t, world.Options{Nodes: 8, Timeout: 5 * time.Minute}))
	all := []string{"clb-eni", "clb-local", "clb-cluster", "nlb-eni", "nlb-local", "nlb-cluster"}
	// A control's balancers remove a pod that leaves at once.
	noDraining := []world.ServiceOption{world.Annotate("connection-drain", "off"), world.Annotate("ignore-weight-update", "on")}
	rolling := newTrial(w, "rolling update", "web", false, all)
	control := newTrial(w, "control: no gates, no draining", "control", true, []string{"clb-eni"}, noDraining...)
	// This shows a loss even on an NLB that uses all its backends while none is healthy.
	sleepless := newTrial(w, "control: no sleep either", "sleepless", true, []string{"nlb-eni"}, noDraining...)
	inPlace := newTrial(w, "in-place update", "clones", false, all, world.Annotate("alicloud-ccm.io/drain-time", fmt.Sprint(inPlaceDrain.Seconds())))
	unhooked := newTrial(w, "in-place control: no hooks, gates or draining", "unhooked", true, []string{"nlb-eni"}, noDraining...)
	deployments := []*trial{rolling, control, sleepless}

	strategy := func(d *appsv1.Deployment) {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("50%")), MaxUnavailable: new(intstr.FromInt32(0))}
	}
	w.Deploy(world.Workload{Name: rolling.workload, Replicas: rolledPods, Edit: strategy, PreStop: preStopSleep, Gates: rolling.gates()})
	w.Deploy(world.Workload{Name: control.workload, Replicas: rolledPods, Edit: strategy, PreStop: preStopSleep})
	w.Deploy(world.Workload{Name: sleepless.workload, Replicas: rolledPods, Edit: strategy})
	// Only an NLB that refuses connections while no backend is healthy must lose requests for want of gates alone.
	var gateless *trial
	if w.Cloud.Answers().FailClosed {
		gateless = newTrial(w, "control: no gates", "gateless", true, []string{"nlb-eni"})
		w.Deploy(world.Workload{Name: gateless.workload, Replicas: rolledPods, Edit: strategy, PreStop: preStopSleep})
		deployments = append(deployments, gateless)
	}
	trials := append(slices.Clone(deployments), inPlace, unhooked)
	spare, staying := w.Nodes()[0], w.Nodes()[1:]
	standIns := []*kruiseStandIn{
		newKruiseStandIn(w, world.Workload{Name: inPlace.workload, Replicas: rolledPods, Gates: inPlace.gates()}, true, staying),
		newKruiseStandIn(w, world.Workload{Name: unhooked.workload, Replicas: rolledPods}, false, staying),
	}
	for _, standIn := range standIns {
		w.Must(standIn.update(w.Context(), "app:1"))
	}
	for _, trial := range trials {
		w.WaitPodsReady(w.Pods(trial.workload)...)
		trial.awaitAnswers(w)
	}

	for _, trial := range trials {
		trial.startTraffic(w)
	}
	var updates errgroup.Group
	for i, trial := range []*trial{inPlace, unhooked} {
		updates.Go(func() error {
			defer trial.loads.Halt()
			for round := range rollouts {
				if err := standIns[i].update(w.Context(), fmt.Sprintf("app:%d", round+2)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for round := range rollouts {
		begin := func() { setImage(w, deployments, fmt.Sprintf("app:%d", round+2)) }
		if round == 0 && gateless != nil {
			beginUnderSlowestChecks(w, rolling, gateless, begin)
		} else {
			begin()
		}
		for _, trial := range deployments {
			rolledOut(w, trial.workload, rolledPods)
		}
		// Under the Local policy, kube-proxy may fall back on an old pod that has stopped accepting. See docs/rollouts.md.
		awaitOldPodsGone(w, rolling.workload, rolledPods)
	}
	for _, trial := range deployments {
		trial.loads.Halt()
	}

	scaleDown := &trial{title: "node removed by the autoscaler", workload: rolling.workload, services: rolling.services}
	scaleDown.startTraffic(w)
	removeAsAutoscaler(w, spare, rolling.workload)
	rolledOut(w, rolling.workload, rolledPods)
	scaleDown.awaitAnswers(w)
	scaleDown.loads.Halt()
	if err := updates.Wait(); err != nil {
		t.Error(err)
	}
	t.Logf("the machine stalled the world for %s", w.Clock.Stalled().Round(time.Second))
	judgeTrials(t, append(trials, scaleDown))
}

func setImage(w *world.World, trials []*trial, image string) {
	for _, trial := range trials {
		w.UpdateDeployment(trial.workload, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
	}
}

// beginUnderSlowestChecks begins a rollout, and lets no new pod pass either NLB's checks until the control has lost a request.
// The control loses once all its old pods drain while no new one has passed. With quick checks that is a race, which
// the checks can win on a busy machine. The protected trial has the same checks for the same time, and only its gates
// keep its old pods in.
func beginUnderSlowestChecks(w *world.World, protected, control *trial, begin func()) {
	services := []*corev1.Service{protected.service("nlb-eni"), control.service("nlb-eni")}
	slowestChecks.applyToNLBs(w, services...)
	begin()
	control.awaitLostRequest(w)
	podChecks.applyToNLBs(w, services...)
}

// removeAsAutoscaler marks a node, evicts a workload's pods from it, and releases its instance once they have gone.
func removeAsAutoscaler(w *world.World, node world.Node, workload string) {
	w.UpdateNode(node.Name, func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule})
	})
	hosted := func() []corev1.Pod {
		return slices.DeleteFunc(w.Pods(workload), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node.Name })
	}
	if len(hosted()) == 0 {
		w.Must(fmt.Errorf("the node %s has no pod to evict", node.Name))
	}
	for _, pod := range hosted() {
		w.DeletePod(pod)
	}
	w.Eventually("the node to be empty", func() error {
		if pods := hosted(); len(pods) > 0 {
			return fmt.Errorf("it has %v", world.PodNames(pods))
		}
		return nil
	})
	w.ReleaseNode(node)
}

func judgeTrials(t *testing.T, trials []*trial) {
	t.Helper()
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "TRIAL\tPATH\tREQUESTS\tLOST\tLONG-LIVED\tLOST")
	for _, trial := range trials {
		for i, tally := range trial.loads.Stop() {
			path := strings.TrimPrefix(trial.services[i].Name, trial.workload+"-")
			_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\n", trial.title, path, tally.Requests, tally.RequestsLost, tally.Streams, tally.StreamsLost)
			if err := trial.verdict(tally); err != nil {
				t.Errorf("%s, %s: %v", trial.title, path, err)
			}
		}
	}
	_ = table.Flush()
	t.Logf("requests sent and lost:\n%s", &text)
}
