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
	console
	service *v1.Service
	slice   *v1.Service
	pods    []discoveryv1.Endpoint
}

func watch(c console, pods int) *watched {
	w := &watched{console: c, slice: newService(c, manyPorts(20))}
	for i := range pods {
		w.pods = append(w.pods, c.Pod("node-1", fmt.Sprint("10.1.0.", i+1)))
	}
	c.SetEndpoints(w.slice, w.pods...)
	w.service = c.established(rig.ENI)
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
	removal := sim.Match{Action: w.removeAction(), Where: func(call sim.Call) bool {
		return call.Code == "" && (mentions(call, gone+`"`) || mentions(call, gone+" "))
	}}
	w.Eventually("the removal of "+gone, func() bool { return w.Cloud.Count(removal) > 0 })
	sent := w.Cloud.Calls(removal)[0].Time
	return w.Cloud.Calls(sim.Match{Where: func(call sim.Call) bool { return call.Time.After(since) && call.Time.Before(sent) }}), sent.Sub(since)
}

// expectFirst removes a pod while other work is waiting.
func (w *watched) expectFirst(t *testing.T, within time.Duration) {
	t.Helper()
	if w.sum("ccm_cloud_budget_waiting_calls") < 3 {
		t.Fatal("no work is waiting for budget")
	}
	ahead, took := w.removePod()
	if slices.ContainsFunc(ahead, func(call sim.Call) bool { return call.Action == w.removeAction() }) || took > within {
		t.Errorf("the removal took %s, and came after %v", took, ahead)
	}
}

func (c console) createFleet(size int) (fleet []*v1.Service) {
	c.Hurry(func() {
		for i := range size {
			fleet = append(fleet, c.Create(rig.Service(c.kind, fmt.Sprint("other-", i))))
		}
	})
	return fleet
}

func (c console) expectReady(fleet []*v1.Service) {
	c.Converge()
	for _, service := range fleet {
		c.Expect(service, ready, metav1.ConditionTrue, "Ready")
	}
}

func TestPodRemovalGoesFirst(t *testing.T) {
	eachKind(t, slow(), func(t *testing.T, c console) {
		w := watch(c, 6)
		c.AddNode("node-2")
		fleet := c.createFleet(30)
		time.Sleep(8*time.Second + latency/2)
		t.Log("during a burst of creations")
		w.expectFirst(t, 0)
		c.expectReady(fleet)

		t.Log("during an audit")
		c.Hurry(c.Audit)
		time.Sleep(2*time.Second + latency/2)
		w.expectFirst(t, latency)
		c.Converge()

		t.Log("while the removal of a node uses the same action")
		c.Must(c.Client.CoreV1().Nodes().Delete(t.Context(), "node-2", metav1.DeleteOptions{}))
		time.Sleep(2*time.Second + latency/2)
		w.expectFirst(t, time.Second)
		c.Converge()

		// It needs up to five reads, and waits for one turn of each.
		t.Log("a second after a restart")
		c.CatchUp()
		c.Launch()
		time.Sleep(2*time.Second + latency/2)
		w.expectFirst(t, 5*time.Second)
		if idle, _ := c.Controller.Idle(); idle {
			t.Error("the removal was not ahead of the check of the other Services")
		}
		c.expectReady(fleet)
	})
}

func TestPodRemovalWaitsBehindOneWriteOfItsOwnService(t *testing.T) {
	options := slow()
	options.Rate = openapi.Rate{}
	eachKind(t, options, func(t *testing.T, c console) {
		w := watch(c, 12)
		instance, group := c.balancerOf(w.service).ID, c.balancerOf(w.service).groupOf(80).ID
		c.Cloud.Configure(func(o *sim.Options) { o.Latency = time.Second })
		c.Hurry(func() { c.Update(w.service, manyPorts(20), rig.Annotate("scheduler", "rr")) })
		for i := range 8 {
			count := len(writes(c.Rig))
			idle := false
			c.Eventually("the configuration to go on", func() bool {
				idle, _ = c.Controller.Idle()
				return idle || len(writes(c.Rig)) > count+1
			})
			if idle {
				if i < 2 {
					t.Fatal("the configuration was applied before two pods could go")
				}
				break
			}
			ahead, _ := w.removePod()
			ahead = slices.DeleteFunc(ahead, func(call sim.Call) bool { return !call.Write || !mentions(call, instance) && !mentions(call, group) })
			if len(ahead) > 0 {
				t.Errorf("besides the write on the wire, removal %d waited for %v", i, ahead)
			}
		}
		c.expectReady([]*v1.Service{w.service})
		if b := c.balancerOf(w.service); len(b.Listeners) != 20 || len(b.groupOf(99).Backends) != len(w.pods) {
			t.Errorf("there are %d listeners, and the backends %v", len(b.Listeners), b.groupOf(99).Backends)
		}
	})
}

func TestNothingStarvesUnderConstantChurn(t *testing.T) {
	eachKind(t, slow(), func(t *testing.T, c console) {
		w, fleet := watch(c, 2), c.createFleet(1)
		c.expectReady(fleet)
		time.Sleep(time.Minute)
		c.stopListener(c.balancerOf(fleet[0]).listener(80))
		c.Hurry(func() {
			c.Update(w.service, manyPorts(3))
			c.Audit()
			done := func() bool {
				return serves(c.balancerOf(w.service).listener(82)) && serves(c.balancerOf(fleet[0]).listener(80))
			}
			for i := 0; !done(); i++ {
				if i == 600 {
					t.Fatal("two minutes of churn kept an edit or an audit from its end")
				}
				c.SetEndpoints(w.slice, w.pods[0], c.Pod("node-1", fmt.Sprint("10.1.1.", i%50+1)))
				time.Sleep(200 * time.Millisecond)
			}
		})
	})
}

// Another cluster uses up most of the account's rates.
func TestThrottlingSlowsAllButPodsGoFirst(t *testing.T) {
	eachKind(t, rig.Options{Nodes: 2, DocumentedRates: true, Cloud: sim.Options{Latency: latency, LiftQuotas: true}}, func(t *testing.T, c console) {
		w, fleet := watch(c, 2), c.createFleet(30)
		c.expectReady(fleet)
		c.Cloud.Configure(func(o *sim.Options) { o.RateLimits = 0.05 })
		c.Cloud.ResetCalls()
		c.Must(c.Client.CoreV1().Nodes().Delete(t.Context(), "node-2", metav1.DeleteOptions{}))
		time.Sleep(3 * time.Second)
		w.removePod()
		before := c.Cloud.Count(sim.Match{Action: c.removeAction(), Where: func(call sim.Call) bool { return call.Code == "" }})
		if c.sum("ccm_cloud_throttled_total") == 0 || before > len(fleet)*2/3 {
			t.Errorf("%v calls were throttled, and the pod's removal was number %d", c.sum("ccm_cloud_throttled_total"), before)
		}
		c.expectReady(fleet)
		for _, service := range fleet {
			if backends := c.balancerOf(service).groupOf(80).Backends; len(backends) != 1 {
				t.Errorf("%s has the backends %v", service.Name, backends)
			}
		}
	})
}
