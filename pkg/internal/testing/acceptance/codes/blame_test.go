package codes

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestRefusalIsExplainedAndTriedAgain(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind                 rig.Kind
		action, code, reason string
	}{
		{rig.CLB, "DescribeLoadBalancers", "LocationServiceTimeout", "CloudError"},
		{rig.CLB, "CreateLoadBalancer", "AllocateVpcInstanceFailed", "CloudError"},
		{rig.CLB, "CreateLoadBalancer", "SDK.ServerUnreachable", "CloudError"},
		{rig.CLB, "CreateLoadBalancer", "PRICE.INQUIRY_FAILED", "CloudError"},
		{rig.CLB, "CreateLoadBalancer", unheardOf, "CloudError"},
		{rig.NLB, "CreateListener", unheardOf, "CloudError"},
		{rig.CLB, "CreateLoadBalancer", "InsufficientBalance", "AccountBlocked"},
		{rig.CLB, "CreateLoadBalancer", "OperationFailed.UnpaidBillsExist", "AccountBlocked"},
		{rig.NLB, "CreateLoadBalancer", "OperationFailed.UnpaidBill", "AccountBlocked"},
		{rig.NLB, "CreateLoadBalancer", "OperationDenied.ServiceLinkedRoleNotExist", "PermissionDenied"},
		{rig.CLB, "CreateLoadBalancerTCPListener", "IllegalParam.HealthCheck", "CloudRefused"},
		{rig.NLB, "CreateListener", "IllegalParam.IdleTimeout", "CloudRefused"},
	} {
		rig.Case(t, c.action+" "+c.code, c.kind, patient(), func(r *rig.Rig) {
			addNodes(r, 1)
			fault := r.Cloud.Inject(sim.Fault{Code: c.code, Match: sim.Match{Action: c.action}})
			web := r.CreateWeb()
			r.Rest()
			r.ExpectFalse(web, rig.Ready, c.reason, c.code)
			message := r.Condition(web, rig.Ready).Message
			if strings.Contains(message, "correct the Service") != (c.reason == "CloudRefused") {
				r.T.Errorf("the message is %q", message)
			}

			fault.Remove()
			r.Rest()
			r.ExpectTrue(web, rig.Ready)
			expectNodes(r, backendsOf(r, web), node(1))
		})
	}
}

func TestRetriesOfARefusalSlowDownToFiveMinutes(t *testing.T) {
	t.Parallel()
	for _, code := range []string{unheardOf, "InvalidParameter", "InsufficientBalance", "LocationServiceTimeout", "InternalError"} {
		rig.Case(t, code, rig.CLB, patient(), func(r *rig.Rig) {
			creation := sim.Match{Action: "CreateVServerGroup"}
			r.Cloud.Inject(sim.Fault{Code: code, Match: creation})
			r.CreateWeb()
			r.Wait(time.Hour)
			calls := r.Cloud.Calls(creation)
			if len(calls) < 2 {
				r.T.Fatal("the creation was not tried again")
			}
			gap := calls[len(calls)-1].Time.Sub(calls[len(calls)-2].Time)
			if gap < 5*time.Minute || gap > 6*time.Minute+10*time.Second {
				r.T.Errorf("the last of %d attempts came after %v", len(calls), gap)
			}
		})
	}
}

func TestPassingFaultWithStatus400NeedsNoSecondSync(t *testing.T) {
	t.Parallel()
	for action, code := range map[string]string{
		"AddServersToServerGroup": "TagInvokeError",
		"CreateLoadBalancer":      "OperationFailed.CreateOrderError",
		"ListServerGroups":        "OperationFailed.GetXipFailed",
	} {
		rig.Case(t, code, rig.NLB, patient(), func(r *rig.Rig) {
			addNodes(r, 1)
			fault := r.Cloud.Inject(sim.Fault{Code: code, Times: 1, Match: sim.Match{Action: action}})
			web := r.Serve("web")
			if failures := r.Events(web, "SyncLoadBalancerFailed"); fault.Hits() != 1 || len(failures) > 0 {
				r.T.Errorf("%d faults led to the events %v", fault.Hits(), failures)
			}
		})
	}
}

// refusalsOfAValue are ways in which the cloud might refuse what no schema has a code for.
var refusalsOfAValue = []string{"InvalidParameter", unheardOf, "SizeLimitExceeded.Name", "ResourceNotFound.Feature"}

func TestLongNameIsShortenedWhateverTheCode(t *testing.T) {
	t.Parallel()
	for _, code := range refusalsOfAValue {
		rig.CaseBoth(t, code, patient(), func(r *rig.Rig) {
			addNodes(r, 2)
			r.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Where: func(call sim.Call) bool {
				return len(call.Params["VServerGroupName"]) > 80 || len(call.Params["ServerGroupName"]) > 128
			}}})
			web := r.Serve("web", func(s *v1.Service) { s.Name, s.Namespace = strings.Repeat("s", 63), strings.Repeat("n", 40) })
			expectNodes(r, backendsOf(r, web), node(1), node(2))
		})
	}
}

func TestPreferredDualStackFallsBackWhateverTheCode(t *testing.T) {
	t.Parallel()
	for _, code := range refusalsOfAValue {
		rig.Case(t, code, rig.NLB, patient(), func(r *rig.Rig) {
			addNodes(r, 1)
			refuseWhere(r, code, func(value string) bool { return value == "DualStack" })
			web := r.Serve("web", rig.DualStack(v1.IPFamilyPolicyPreferDualStack))
			expectNodes(r, backendsOf(r, web), node(1))
			r.Equal("creations", r.Calls("CreateLoadBalancer"), 2)
		})
	}
}

// After a restart the same code could mean that the last leader's token has made an instance, but not for ever.
func TestRefusedCreationBlamesTheServiceAgainAfterARestart(t *testing.T) {
	rig.Run(t, rig.NLB, patient(), func(r *rig.Rig) {
		addNodes(r, 1)
		r.Cloud.Inject(sim.Fault{Code: "InvalidParameter", Match: sim.Match{Action: "CreateLoadBalancer"}})
		web := r.CreateWeb()
		r.ExpectFalse(web, rig.Ready, "CloudRefused", "InvalidParameter")
		r.Stop()
		r.Start()
		r.Wait(time.Minute)
		r.ExpectFalse(web, rig.Ready, "CloudError", "an earlier attempt")
		r.Wait(15 * time.Minute)
		r.ExpectFalse(web, rig.Ready, "CloudRefused", "InvalidParameter")
	})
}

func TestPassingFaultOrDebtDoesNotCostTheSecondFamily(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"OperationFailed.CreateOrderError", "OperationFailed.UnpaidBill"} {
		rig.Case(t, code, rig.NLB, patient(), func(r *rig.Rig) {
			addNodes(r, 1)
			r.Cloud.Inject(sim.Fault{Code: code, Times: 1, Match: sim.Match{Action: "CreateLoadBalancer"}})
			web := r.Serve("web", rig.DualStack(v1.IPFamilyPolicyPreferDualStack))
			if family := r.NLB(r.Get(web)).IPVersion; family != "DualStack" {
				r.T.Errorf("the NLB is %s", family)
			}
		})
	}
}

func TestDisplacedListenerComesBackWhateverTheCode(t *testing.T) {
	t.Parallel()
	for _, code := range []string{unheardOf, "InvalidParameter", "InsufficientBalance", "LocationServiceTimeout"} {
		rig.Case(t, code, rig.CLB, patient(), func(r *rig.Rig) {
			addNodes(r, 1)
			web := r.Serve("web")
			fault := r.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Action: "CreateLoadBalancerHTTPListener"}})
			r.Update(web, rig.Annotate("protocol-port", "http:80"))
			r.Wait(30 * time.Minute)
			expectNodes(r, backendsOf(r, web), node(1))
			// Each attempt interrupts the port, so they are held apart by 10 seconds, a minute, 6 and 36 minutes.
			r.Equal("creations", r.Calls("CreateLoadBalancerHTTPListener"), 4)

			fault.Remove()
			r.Wait(30 * time.Minute)
			r.ExpectTrue(web, rig.Ready)
			if protocol := r.BalancerOf(web).Listeners[0].Protocol; protocol != "http" {
				r.T.Errorf("the listener is %s", protocol)
			}
		})
	}
}

func TestAbsenceOfAnotherResourceDoesNotEndADeletion(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 1)
		web := r.Serve("web")
		r.Cloud.Inject(sim.Fault{Code: "ResourceNotFound.VSwitch", Times: 1, Match: sim.Match{Action: "DeleteLoadBalancer"}})
		r.Delete(web)
		r.Rest()
		if left := len(r.Cloud.CLBs()) + len(r.Cloud.NLBs()); left > 0 || r.Get(web) != nil {
			r.T.Errorf("%d balancers are left, and the Service is %v", left, r.Get(web))
		}
	})
}
