package reliability

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const latency = 100 * time.Millisecond

// slow is an account in which calls take time and every action has a tight budget, so that queues form.
func slow() rig.Options {
	return rig.Options{Nodes: 1, Rate: openapi.Rate{Calls: 1, Window: time.Second}, Cloud: sim.Options{Latency: latency, LiftQuotas: true}}
}

func manyPorts(count int32) rig.Edit {
	var ports []v1.ServicePort
	for i := range count {
		ports = append(ports, rig.TCP(80+i))
	}
	return rig.Ports(ports...)
}

// watched is a Service whose pods go one by one.
type watched struct {
	*rig.Rig
	service *v1.Service
	slice   *v1.Service
	pods    []discoveryv1.Endpoint
}

func watch(r *rig.Rig, pods int) *watched {
	w := &watched{Rig: r, slice: newService(r, manyPorts(20))}
	for i := range pods {
		w.pods = append(w.pods, r.Pod("node-1", fmt.Sprint("10.1.0.", i+1)))
	}
	r.SetEndpoints(w.slice, w.pods...)
	w.service = established(r, rig.ENI)
	return w
}

func mentions(call sim.Call, text string) bool {
	return strings.Contains(fmt.Sprint(call.Params), text)
}

// removePod returns the calls that were sent between a pod's end and its removal, and how long that took.
func (w *watched) removePod() (ahead []sim.Call, took time.Duration) {
	gone, since := w.pods[0].Addresses[0], time.Now()
	w.pods = w.pods[1:]
	w.Hurry(func() { w.SetEndpoints(w.slice, w.pods...) })
	removal := sim.Match{Action: w.RemoveAction(), Where: func(call sim.Call) bool {
		return call.Code == "" && (mentions(call, gone+`"`) || mentions(call, gone+" "))
	}}
	w.Eventually("the removal of "+gone, func() bool { return w.Cloud.Count(removal) > 0 })
	sent := w.Cloud.Calls(removal)[0].Time
	return w.Cloud.Calls(sim.Match{Where: func(call sim.Call) bool {
		return call.Time.After(since) && call.Time.Before(sent)
	}}), sent.Sub(since)
}

// expectFirst removes a pod while other work is waiting.
func (w *watched) expectFirst(within time.Duration) {
	w.T.Helper()
	if w.Metric("ccm_cloud_budget_waiting_calls") < 3 {
		w.T.Fatal("no work is waiting for budget")
	}
	ahead, took := w.removePod()
	if slices.ContainsFunc(ahead, func(call sim.Call) bool { return call.Action == w.RemoveAction() }) || took > within {
		w.T.Errorf("the removal took %s, and came after %v", took, ahead)
	}
}

func createFleet(r *rig.Rig, size int) (fleet []*v1.Service) {
	r.Hurry(func() {
		for i := range size {
			fleet = append(fleet, r.Create(rig.Service(r.Kind, fmt.Sprint("other-", i))))
		}
	})
	return fleet
}

func expectReady(r *rig.Rig, fleet []*v1.Service) {
	r.Converge()
	for _, service := range fleet {
		r.Expect(service, rig.Ready, metav1.ConditionTrue, "Ready")
	}
}

func TestPodRemovalGoesFirst(t *testing.T) {
	rig.RunBoth(t, slow(), func(r *rig.Rig) {
		w := watch(r, 6)
		r.AddNode("node-2")
		fleet := createFleet(r, 30)
		time.Sleep(8*time.Second + latency/2)
		r.T.Log("during a burst of creations")
		w.expectFirst(0)
		expectReady(r, fleet)

		r.T.Log("during an audit")
		r.Hurry(r.Audit)
		time.Sleep(2*time.Second + latency/2)
		w.expectFirst(latency)
		r.Converge()

		r.T.Log("while the removal of a node uses the same action")
		r.Must(r.Client.CoreV1().Nodes().Delete(r.T.Context(), "node-2", metav1.DeleteOptions{}))
		time.Sleep(2*time.Second + latency/2)
		w.expectFirst(time.Second)
		r.Converge()

		// It needs up to five reads, and waits for one turn of each.
		r.T.Log("a second after a restart")
		r.CatchUp()
		r.Launch()
		time.Sleep(2*time.Second + latency/2)
		w.expectFirst(5 * time.Second)
		if idle, _ := r.Controller.Idle(); idle {
			r.T.Error("the removal was not ahead of the check of the other Services")
		}
		expectReady(r, fleet)
	})
}

// oneWrite is how long a write lasts if each call takes a second. On an NLB a short wait and a look at its job follow.
// A job that the list leaves out is then asked for by its id.
func oneWrite(r *rig.Rig) time.Duration {
	switch {
	case r.Kind == rig.CLB:
		return time.Second
	case sim.ProfileOfTest(r.T).UnlistedJobs:
		return 3500 * time.Millisecond
	}
	return 2500 * time.Millisecond
}

func TestPodRemovalWaitsBehindOneWriteOfItsOwnService(t *testing.T) {
	options := slow()
	options.Rate = openapi.Rate{}
	rig.RunBoth(t, options, func(r *rig.Rig) {
		w := watch(r, 12)
		instance, group := r.BalancerOf(w.service).ID, r.BalancerOf(w.service).GroupBehind(80).ID
		r.Cloud.Configure(func(o *sim.Options) { o.Latency = time.Second })
		r.Hurry(func() { r.Update(w.service, manyPorts(20), rig.Annotate("scheduler", "rr")) })
		for i := range 8 {
			count := len(r.CloudWrites())
			idle := false
			r.Eventually("the configuration to go on", func() bool {
				idle, _ = r.Controller.Idle()
				return idle || len(r.CloudWrites()) > count+1
			})
			if idle {
				if i < 2 {
					r.T.Fatal("the configuration was applied before two pods could go")
				}
				break
			}
			ahead, took := w.removePod()
			ahead = slices.DeleteFunc(ahead, func(call sim.Call) bool {
				// An NLB's listeners are written beside its groups. The time shows that the removal did not wait for them.
				beside := r.Kind == rig.NLB && call.Action == "CreateListener"
				return !call.Write || beside || !mentions(call, instance) && !mentions(call, group)
			})
			if len(ahead) > 0 || took > oneWrite(r) {
				r.T.Errorf("besides the write on the wire, removal %d waited for %v, and took %s", i, ahead, took)
			}
		}
		expectReady(r, []*v1.Service{w.service})
		if b := r.BalancerOf(w.service); len(b.Listeners) != 20 || len(b.GroupBehind(99).Backends) != len(w.pods) {
			r.T.Errorf("there are %d listeners, and the backends %v", len(b.Listeners), b.GroupBehind(99).Backends)
		}
	})
}

func TestNothingStarvesUnderConstantChurn(t *testing.T) {
	rig.RunBoth(t, slow(), func(r *rig.Rig) {
		w, fleet := watch(r, 2), createFleet(r, 1)
		expectReady(r, fleet)
		time.Sleep(time.Minute)
		r.StopListener(r.BalancerOf(fleet[0]).Listener(80))
		r.Hurry(func() {
			r.Update(w.service, manyPorts(3))
			r.Audit()
			done := func() bool {
				return rig.Runs(r.BalancerOf(w.service).Listener(82)) && rig.Runs(r.BalancerOf(fleet[0]).Listener(80))
			}
			for i := 0; !done(); i++ {
				if i == 600 {
					r.T.Fatal("two minutes of churn kept an edit or an audit from its end")
				}
				r.SetEndpoints(w.slice, w.pods[0], r.Pod("node-1", fmt.Sprint("10.1.1.", i%50+1)))
				time.Sleep(200 * time.Millisecond)
			}
		})
	})
}

// Another cluster uses up most of the account's rates.
func TestThrottlingSlowsAllButPodsGoFirst(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2, DocumentedRates: true, Cloud: sim.Options{Latency: latency, LiftQuotas: true}}, func(r *rig.Rig) {
		w, fleet := watch(r, 2), createFleet(r, 30)
		expectReady(r, fleet)
		r.Cloud.Configure(func(o *sim.Options) { o.RateLimits = 0.05 })
		r.Cloud.ResetCalls()
		r.Must(r.Client.CoreV1().Nodes().Delete(r.T.Context(), "node-2", metav1.DeleteOptions{}))
		time.Sleep(3 * time.Second)
		w.removePod()
		before := r.Cloud.Count(sim.Match{Action: r.RemoveAction(), Where: func(call sim.Call) bool { return call.Code == "" }})
		if r.Metric("ccm_cloud_throttled_total") == 0 || before > len(fleet)*2/3 {
			r.T.Errorf("%v calls were throttled, and the pod's removal was number %d", r.Metric("ccm_cloud_throttled_total"), before)
		}
		expectReady(r, fleet)
		for _, service := range fleet {
			if backends := r.BalancerOf(service).GroupBehind(80).Backends; len(backends) != 1 {
				r.T.Errorf("%s has the backends %v", service.Name, backends)
			}
		}
	})
}

func TestLargeCreationsTakeTurnsAndHoldUpNoSmallOne(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1, Cloud: sim.Options{LiftQuotas: true}}, func(r *rig.Rig) {
		pods := r.PodsOn(slices.Repeat([]string{"node-1"}, 200)...)
		slow := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Delay: 10 * time.Second})
		var fleet []*v1.Service
		r.Hurry(func() {
			// Two of these fill the room.
			for i := range 3 {
				fleet = append(fleet, r.CreateWithPods(fmt.Sprint("large-", i), pods, rig.ENI, manyPorts(40)))
			}
			fleet = append(fleet, r.CreateWithPods("small", pods[:3], rig.ENI))
		})
		time.Sleep(5 * time.Second)
		r.Equal("the creations under way", slow.Hits(), 3)
		expectReady(r, fleet)
	})
}
