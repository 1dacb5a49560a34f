package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const movedPods = 4

// journey is the Service web on its way between the kinds, with traffic on each address that it has.
type journey struct {
	operator
	service *corev1.Service
	pods    []corev1.Pod
	// stated are the annotations of the user's manifest that steer the move.
	stated map[string]string
	loads  []addressLoad
}

type addressLoad struct {
	world.Balancer
	*world.Load
}

// startJourney serves gated pods through a CLB, and starts the traffic.
func startJourney(t *testing.T, options world.Options) (*journey, world.Balancer) {
	t.Helper()
	w := worlds.New(t, options)
	j := &journey{operator: newOperator(t, w), stated: map[string]string{}}
	strategy := func(d *appsv1.Deployment) {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromString("50%")), MaxUnavailable: new(intstr.FromInt32(0)),
		}
	}
	j.pods = w.Deploy(world.Workload{Name: "web", Replicas: movedPods, Edit: strategy, PreStop: preStopSleep, Gates: []string{"web"}})
	j.service = w.CreateService(j.manifest())
	w.WaitPodsReady(j.pods...)
	first := w.BalancerOf(w.WaitReady(j.service))
	w.WaitServedBy(w.TargetAt(first.Address, 80), j.pods...)
	j.call(first)
	return j, first
}

func (j *journey) manifest() *corev1.Service {
	service := world.CLB("web", world.ENI, podChecks.annotate)
	for key, value := range j.stated {
		world.Annotate(key, value)(service)
	}
	return service
}

// annotate changes one annotation with kubectl. An empty value removes it.
func (j *journey) annotate(key, value string) {
	j.t.Helper()
	change := key + "=" + value
	j.stated[key] = value
	if value == "" {
		change = key + "-"
		delete(j.stated, key)
	}
	j.kubectl("annotate", "--overwrite", "service/web", change)
}

// replace sends the manifest anew, which drops all marks of both balancers. They must come back.
func (j *journey) replace() {
	j.t.Helper()
	before := j.GetService(j.service)
	j.Must(submit(j.World, "replace", j.manifest(), true))
	j.WaitService(j.service, "its finalizers and labels", func(s *corev1.Service) error {
		sorted := func(texts []string) []string { return slices.Sorted(slices.Values(texts)) }
		if !slices.Equal(sorted(s.Finalizers), sorted(before.Finalizers)) || len(s.Labels) != len(before.Labels) {
			return fmt.Errorf("it has %v and %v, and had %v and %v", s.Finalizers, s.Labels, before.Finalizers, before.Labels)
		}
		return nil
	})
}

// call starts steady traffic to a balancer, and does not wait for it to answer.
func (j *journey) call(balancer world.Balancer) {
	j.loads = append(j.loads, addressLoad{balancer, j.StartLoad(j.TargetAt(balancer.Address, 80))})
}

// hangUp ends the traffic to a balancer, as a change of DNS does.
func (j *journey) hangUp(balancer world.Balancer) {
	j.t.Helper()
	for _, load := range j.loads {
		if load.Balancer == balancer {
			j.WaitSteady(world.Loads{load.Load})
			load.Stop()
		}
	}
}

// followSwitch calls the new address from the moment that the status has it.
func (j *journey) followSwitch() world.Balancer {
	j.t.Helper()
	j.WaitPhase(j.service, "Switched")
	fresh := j.NewBalancerOf(j.service)
	j.call(fresh)
	j.expectPublished(fresh)
	return fresh
}

func (j *journey) expectPublished(balancer world.Balancer) {
	j.t.Helper()
	if address := world.Address(j.GetService(j.service)); address != balancer.Address {
		j.t.Fatalf("the status has the address %q, want that of %v", address, balancer)
	}
}

// expectAdvice runs ccmctl move.
func (j *journey) expectAdvice(kind string, texts ...string) {
	j.t.Helper()
	printed := j.ccmctl(0, "move", "web", "--to", kind)
	for _, text := range texts {
		if !strings.Contains(printed, text) {
			j.t.Errorf("ccmctl move did not print %q:\n%s", text, printed)
		}
	}
}

// beginRollout does not wait for any pod.
func (j *journey) beginRollout() {
	j.UpdateDeployment("web", func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers[0].Image = fmt.Sprintf("app:%d", d.Generation+1)
	})
}

// awaitRollout waits until the newest pods are ready, and all others are terminating or gone.
func (j *journey) awaitRollout() {
	j.t.Helper()
	rolledOut(j.World, "web", movedPods)
	j.pods = j.WaitRunning("web", movedPods)
}

func (j *journey) expectServed(balancers ...world.Balancer) {
	j.t.Helper()
	for _, balancer := range balancers {
		j.WaitServedBy(j.TargetAt(balancer.Address, 80), j.pods...)
	}
}

// expectOnly waits until the Service looks as if it had never had another balancer.
func (j *journey) expectOnly(balancer world.Balancer) {
	j.t.Helper()
	j.WaitService(j.service, "no trace of a second balancer", func(s *corev1.Service) error {
		marks := fmt.Sprint(s.Finalizers, s.Labels, s.Annotations)
		if len(s.Finalizers) != 1 || strings.Contains(marks, "alicloud-ccm.io/new-") {
			return fmt.Errorf("its marks are %s", marks)
		}
		return allConditionsTrue(s)
	})
	j.expectPublished(balancer)
	if all := j.Balancers(); !slices.Equal(all, []world.Balancer{balancer}) || j.BalancerOf(j.service) != balancer {
		j.t.Fatalf("the cloud has %v, and the Service's label names %v; want only %v", all, j.BalancerOf(j.service), balancer)
	}
}

// end judges the traffic, and deletes the Service.
func (j *journey) end() {
	j.t.Helper()
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "BALANCER\tREQUESTS\tLOST\tLONG-LIVED\tLOST")
	for _, load := range j.loads {
		j.hangUp(load.Balancer)
		tally := load.Tally()
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", load.ID, tally.Requests, tally.RequestsLost, tally.Streams, tally.StreamsLost)
		if err := tally.Lossless(); err != nil {
			j.t.Errorf("%s: %v", load.ID, err)
		}
	}
	_ = table.Flush()
	j.t.Logf("requests sent and lost:\n%s", &text)

	j.DeleteService(j.service)
	if left := j.Leftovers(); len(left) > 0 {
		j.t.Errorf("the deletion left %v", left)
	}
	expectNothingRefused(j.t, j.World)
}

// expectNothingRefused fails if the controller lacked a permission, or sent the API server something invalid.
func expectNothingRefused(t *testing.T, w *world.World) {
	t.Helper()
	requests, err := w.Cluster.Requests()
	w.Must(err)
	requests = slices.DeleteFunc(requests, func(r cluster.Request) bool { return r.User != w.Controller.User })
	if len(requests) == 0 {
		t.Error("the audit log has no request of the controller")
	}
	for _, r := range requests {
		// An old API server calls a watch that streams its first list invalid, and the client then lists.
		invalid := r.IsWrite() && (r.Code == http.StatusBadRequest || r.Code == http.StatusUnprocessableEntity)
		if invalid || r.Code == http.StatusForbidden {
			t.Errorf("the API server refused %+v", r)
		}
	}
	for _, call := range w.Cloud.Calls(sim.Match{Where: func(c sim.Call) bool { return c.Status == http.StatusForbidden }}) {
		t.Errorf("the cloud refused %s", call)
	}
}

func TestMoveAndMoveBackDuringRolloutsLoseNoRequest(t *testing.T) {
	t.Parallel()
	j, old := startJourney(t, unhurriedWorld(t, world.Options{Nodes: 2, Timeout: 5 * time.Minute}))
	for _, kind := range []string{"nlb", "clb"} {
		j.expectAdvice(kind, "can move to the kind "+strings.ToUpper(kind), world.MoveTo+"="+kind, world.Retire+"="+old.ID)
		j.beginRollout()
		j.annotate(world.MoveTo, kind)
		fresh := j.followSwitch()
		// However far the rollout has got by now, this one replaces every pod while both addresses are called.
		j.beginRollout()
		j.replace()
		j.awaitRollout()
		j.expectServed(old, fresh)

		j.expectAdvice(kind, "is moving", "Switched", fresh.Address, world.Retire+"="+old.ID)
		j.hangUp(old)
		j.annotate(world.Retire, old.ID)
		j.WaitPhase(j.service, "Finished", fresh.ID)
		j.expectOnly(fresh)
		old = fresh
	}
	awaitOldPodsGone(j.World, "web", movedPods)
	j.end()
}

func TestMoveSurvivesKillsAndGoesBackWithoutLoss(t *testing.T) {
	t.Parallel()
	options := unhurriedWorld(t, world.Options{Nodes: 2, Timeout: 5 * time.Minute})
	// A controller that was killed would still hold the lease.
	options.Controller.Flags = []string{"--leader-elect=false"}
	j, clb := startJourney(t, options)

	j.annotate(world.Publish, clb.ID)
	killAt(j.World, sim.Match{Product: sim.ProductNLB, Action: "CreateLoadBalancer"}, func() { j.annotate(world.MoveTo, "nlb") })
	j.WaitPhase(j.service, "Held", clb.ID, clb.Address)
	j.replace()
	j.expectPublished(clb)

	j.annotate(world.Publish, "")
	nlb := j.followSwitch()
	j.Controller.Restart()
	j.Controller.WaitMetric(1, "ccm_service_move_start_timestamp_seconds", "service=web", "phase=Switched")
	j.expectPublished(nlb)

	j.annotate(world.MoveTo, "")
	j.WaitPhase(j.service, "Returned", world.Retire+"="+nlb.ID)
	j.expectPublished(clb)
	j.pods = j.Scale("web", movedPods+1)
	j.expectServed(clb, nlb)

	j.hangUp(nlb)
	killAt(j.World, sim.Match{Product: sim.ProductNLB, Action: "DeleteLoadBalancer"}, func() { j.annotate(world.Retire, nlb.ID) })
	j.expectOnly(clb)
	j.end()
}
