package codes

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestRefusalIsExplainedAndTriedAgain(t *testing.T) {
	for _, c := range []struct {
		kind                 alibaba.Kind
		action, code, reason string
	}{
		{alibaba.CLB, "DescribeLoadBalancers", "LocationServiceTimeout", "CloudError"},
		{alibaba.CLB, "CreateLoadBalancer", "AllocateVpcInstanceFailed", "CloudError"},
		{alibaba.CLB, "CreateLoadBalancer", "SDK.ServerUnreachable", "CloudError"},
		{alibaba.CLB, "CreateLoadBalancer", "PRICE.INQUIRY_FAILED", "CloudError"},
		{alibaba.CLB, "CreateLoadBalancer", unheardOf, "CloudError"},
		{alibaba.NLB, "CreateListener", unheardOf, "CloudError"},
		{alibaba.CLB, "CreateLoadBalancer", "InsufficientBalance", "AccountBlocked"},
		{alibaba.CLB, "CreateLoadBalancer", "OperationFailed.UnpaidBillsExist", "AccountBlocked"},
		{alibaba.NLB, "CreateLoadBalancer", "OperationFailed.UnpaidBill", "AccountBlocked"},
		{alibaba.NLB, "CreateLoadBalancer", "OperationDenied.ServiceLinkedRoleNotExist", "PermissionDenied"},
		{alibaba.CLB, "CreateLoadBalancerTCPListener", "IllegalParam.HealthCheck", "CloudRefused"},
		{alibaba.NLB, "CreateListener", "IllegalParam.IdleTimeout", "CloudRefused"},
	} {
		run(t, c.action+" "+c.code, c.kind, 1, func(b bench) {
			fault := b.Cloud.Inject(sim.Fault{Code: c.code, Match: sim.Match{Action: c.action}})
			web := b.create()
			b.rest()
			b.Expect(web, service.Ready, metav1.ConditionFalse, c.reason, c.code)
			message := meta.FindStatusCondition(b.Get(web).Status.Conditions, service.Ready).Message
			if strings.Contains(message, "correct the Service") != (c.reason == "CloudRefused") {
				b.t.Errorf("the message is %q", message)
			}

			fault.Remove()
			b.rest()
			b.Expect(web, service.Ready, metav1.ConditionTrue, "")
			b.expectNodes(b.backends(web), node(1))
		})
	}
}

func TestRetriesOfARefusalSlowDownToFiveMinutes(t *testing.T) {
	for _, code := range []string{unheardOf, "InvalidParameter", "InsufficientBalance", "LocationServiceTimeout", "InternalError"} {
		run(t, code, alibaba.CLB, 0, func(b bench) {
			creation := sim.Match{Action: "CreateVServerGroup"}
			b.Cloud.Inject(sim.Fault{Code: code, Match: creation})
			b.create()
			b.wait(time.Hour)
			calls := b.Cloud.Calls(creation)
			if len(calls) < 2 {
				b.t.Fatal("the creation was not tried again")
			}
			gap := calls[len(calls)-1].Time.Sub(calls[len(calls)-2].Time)
			if gap < 5*time.Minute || gap > 6*time.Minute+10*time.Second {
				b.t.Errorf("the last of %d attempts came after %v", len(calls), gap)
			}
		})
	}
}

func TestPassingFaultWithStatus400NeedsNoSecondSync(t *testing.T) {
	for action, code := range map[string]string{
		"AddServersToServerGroup": "TagInvokeError",
		"CreateLoadBalancer":      "OperationFailed.CreateOrderError",
		"ListServerGroups":        "OperationFailed.GetXipFailed",
	} {
		run(t, code, alibaba.NLB, 1, func(b bench) {
			fault := b.Cloud.Inject(sim.Fault{Code: code, Times: 1, Match: sim.Match{Action: action}})
			web := b.serve()
			if failures := b.Events(web, "SyncLoadBalancerFailed"); fault.Hits() != 1 || len(failures) > 0 {
				b.t.Errorf("%d faults led to the events %v", fault.Hits(), failures)
			}
		})
	}
}

// refusalsOfAValue are ways in which the cloud might refuse what no schema has a code for.
var refusalsOfAValue = []string{"InvalidParameter", unheardOf, "SizeLimitExceeded.Name", "ResourceNotFound.Feature"}

func TestLongNameIsShortenedWhateverTheCode(t *testing.T) {
	for _, code := range refusalsOfAValue {
		runBoth(t, code, 2, func(b bench) {
			b.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Where: func(call sim.Call) bool {
				return len(call.Params["VServerGroupName"]) > 80 || len(call.Params["ServerGroupName"]) > 128
			}}})
			web := b.serve(func(s *v1.Service) { s.Name, s.Namespace = strings.Repeat("s", 63), strings.Repeat("n", 40) })
			b.expectNodes(b.backends(web), node(1), node(2))
		})
	}
}

func preferDualStack(s *v1.Service) {
	s.Spec.IPFamilyPolicy = new(v1.IPFamilyPolicyPreferDualStack)
	s.Spec.IPFamilies = []v1.IPFamily{v1.IPv4Protocol, v1.IPv6Protocol}
}

func TestPreferredDualStackFallsBackWhateverTheCode(t *testing.T) {
	for _, code := range refusalsOfAValue {
		run(t, code, alibaba.NLB, 1, func(b bench) {
			b.refuseWhere(code, func(value string) bool { return value == "DualStack" })
			web := b.serve(preferDualStack)
			b.expectNodes(b.backends(web), node(1))
			b.expectCalls("CreateLoadBalancer", 2)
		})
	}
}

// After a restart the same code could mean that the last leader's token has made an instance, but not for ever.
func TestRefusedCreationBlamesTheServiceAgainAfterARestart(t *testing.T) {
	run(t, "", alibaba.NLB, 1, func(b bench) {
		b.Cloud.Inject(sim.Fault{Code: "InvalidParameter", Match: sim.Match{Action: "CreateLoadBalancer"}})
		web := b.create()
		b.Expect(web, service.Ready, metav1.ConditionFalse, "CloudRefused", "InvalidParameter")
		b.Stop()
		b.Start()
		b.wait(time.Minute)
		b.Expect(web, service.Ready, metav1.ConditionFalse, "CloudError", "an earlier attempt")
		b.wait(15 * time.Minute)
		b.Expect(web, service.Ready, metav1.ConditionFalse, "CloudRefused", "InvalidParameter")
	})
}

func TestPassingFaultOrDebtDoesNotCostTheSecondFamily(t *testing.T) {
	for _, code := range []string{"OperationFailed.CreateOrderError", "OperationFailed.UnpaidBill"} {
		run(t, code, alibaba.NLB, 1, func(b bench) {
			b.Cloud.Inject(sim.Fault{Code: code, Times: 1, Match: sim.Match{Action: "CreateLoadBalancer"}})
			web := b.serve(preferDualStack)
			if family := b.NLB(b.Get(web)).IPVersion; family != "DualStack" {
				b.t.Errorf("the NLB is %s", family)
			}
		})
	}
}

func TestDisplacedListenerComesBackWhateverTheCode(t *testing.T) {
	for _, code := range []string{unheardOf, "InvalidParameter", "InsufficientBalance", "LocationServiceTimeout"} {
		run(t, code, alibaba.CLB, 1, func(b bench) {
			web := b.serve()
			fault := b.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Action: "CreateLoadBalancerHTTPListener"}})
			b.Update(web, rig.Annotate("protocol-port", "http:80"))
			b.wait(30 * time.Minute)
			b.expectNodes(b.backends(web), node(1))
			// Each attempt interrupts the port, so they are held apart by 10 seconds, a minute, 6 and 36 minutes.
			b.expectCalls("CreateLoadBalancerHTTPListener", 4)

			fault.Remove()
			b.wait(30 * time.Minute)
			b.Expect(web, service.Ready, metav1.ConditionTrue, "")
			if protocol := b.listeners(web)[0].Protocol; protocol != "http" {
				b.t.Errorf("the listener is %s", protocol)
			}
		})
	}
}

func TestAbsenceOfAnotherResourceDoesNotEndADeletion(t *testing.T) {
	runBoth(t, "", 1, func(b bench) {
		web := b.serve()
		b.Cloud.Inject(sim.Fault{Code: "ResourceNotFound.VSwitch", Times: 1, Match: sim.Match{Action: "DeleteLoadBalancer"}})
		b.Delete(web)
		b.rest()
		if left := len(b.Cloud.CLBs()) + len(b.Cloud.NLBs()); left > 0 || b.Get(web) != nil {
			b.t.Errorf("%d balancers are left, and the Service is %v", left, b.Get(web))
		}
	})
}
