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
		// A new pod takes longer to pass the balancer's checks than to turn ready, which is the gap that a gate closes.
		modes := map[string][]world.ServiceOption{"eni": {world.ENI, world.Annotate("healthy-threshold", "5")}, "local": {world.Local}}
		common := []world.ServiceOption{world.Selects(workload), world.Annotate("health-check-interval", "1"), world.Annotate("healthy-threshold", "2")}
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
func rolledOut(w *world.World, name string) {
	w.Eventually("the rollout of "+name, func() error {
		d, err := w.Client.AppsV1().Deployments("default").Get(w.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if s := d.Status; s.ObservedGeneration != d.Generation || s.Replicas != rolledPods || s.UpdatedReplicas != rolledPods || s.AvailableReplicas != rolledPods {
			return fmt.Errorf("its status is %+v", s)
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
	// No NLB here: it uses all its backends while none is healthy, so the sleep alone protects it.
	control := newTrial(w, "control: no gates, no draining", "control", true, []string{"clb-eni"}, noDraining...)
	sleepless := newTrial(w, "control: no sleep either", "sleepless", true, []string{"nlb-eni"}, noDraining...)
	inPlace := newTrial(w, "in-place update", "clones", false, all, world.Annotate("alicloud-ccm.io/drain-time", fmt.Sprint(inPlaceDrain.Seconds())))
	unhooked := newTrial(w, "in-place control: no hooks, gates or draining", "unhooked", true, []string{"nlb-eni"}, noDraining...)
	deployments, trials := []*trial{rolling, control, sleepless}, []*trial{rolling, control, sleepless, inPlace, unhooked}

	strategy := func(d *appsv1.Deployment) {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("50%")), MaxUnavailable: new(intstr.FromInt32(0))}
	}
	w.Deploy(world.Workload{Name: rolling.workload, Replicas: rolledPods, Edit: strategy, PreStop: preStopSleep, Gates: rolling.gates()})
	w.Deploy(world.Workload{Name: control.workload, Replicas: rolledPods, Edit: strategy, PreStop: preStopSleep})
	w.Deploy(world.Workload{Name: sleepless.workload, Replicas: rolledPods, Edit: strategy})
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
		for _, trial := range deployments {
			w.UpdateDeployment(trial.workload, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = fmt.Sprintf("app:%d", round+2) })
		}
		for _, trial := range deployments {
			rolledOut(w, trial.workload)
		}
		// Under the Local policy, kube-proxy may fall back on an old pod that has stopped accepting. See docs/rollouts.md.
		w.Eventually("the old pods to go", func() error {
			if pods := w.Pods(rolling.workload); len(pods) != rolledPods {
				return fmt.Errorf("there are %d pods", len(pods))
			}
			return nil
		})
	}
	for _, trial := range deployments {
		trial.loads.Halt()
	}

	scaleDown := &trial{title: "node removed by the autoscaler", workload: rolling.workload, services: rolling.services}
	scaleDown.startTraffic(w)
	removeAsAutoscaler(w, spare, rolling.workload)
	rolledOut(w, rolling.workload)
	scaleDown.awaitAnswers(w)
	scaleDown.loads.Halt()
	if err := updates.Wait(); err != nil {
		t.Error(err)
	}
	t.Logf("the machine stalled the world for %s", w.Clock.Stalled().Round(time.Second))
	judgeTrials(t, append(trials, scaleDown))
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
