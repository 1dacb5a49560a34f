package ctl

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func (o output) saysOnce(text string) output {
	o.t.Helper()
	count := strings.Count(o.stdout+o.stderr, text)
	if count != 1 {
		o.t.Errorf("the output has %q %d times, want once:\n%s%s", text, count, o.stdout, o.stderr)
	}
	return o
}

func TestStatusSaysEachErrorOnce(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.Create(rig.Service(alibaba.CLB, "mistaken", rig.Annotate("scheduler", "fastest", "bandwidth", "10")))
		s.run(exitFindings, "status", "mistaken").saysOnce("fastest").saysOnce("does nothing without").saysOnce("error: ")

		lost := s.Create(rig.Service(alibaba.CLB, "lost", rig.Annotate("delete-protection", "off")))
		s.Console(sim.ProductSLB, "DeleteLoadBalancer", "LoadBalancerId", s.CLB(lost).ID)
		s.Start()
		s.Eventually("the controller to miss the balancer", func() bool {
			return meta.IsStatusConditionFalse(s.Get(lost).Status.Conditions, applied.ReadyCondition)
		})
		s.run(exitFindings, "status", "lost").saysOnce("is gone")

		unreadable := s.Create(rig.Service(alibaba.NLB, "unreadable"))
		s.Cloud.Deny("nlb:ListListeners")
		s.run(exitFailure, "status", "unreadable").saysOnce("RAM permission").says("1 Service could not be read")
		s.Update(unreadable, rig.Annotate("scheduler", "rr"))
		s.run(exitFailure, "status", "unreadable").saysOnce("RAM permission")
	})
}

func TestStatusIsNotHealthyWithoutAWayForTraffic(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		id := s.Console(sim.ProductSLB, "CreateLoadBalancer", "InstanceChargeType", "PayByCLCU").Text("LoadBalancerId")
		s.Create(rig.Service(alibaba.CLB, "unheard", rig.Annotate("id", id)))
		s.run(exitFindings, "status", "unheard")

		group := s.Console(sim.ProductSLB, "CreateVServerGroup", "LoadBalancerId", id).Text("VServerGroupId")
		s.Create(rig.Service(alibaba.CLB, "weightless",
			rig.Annotate("id", id, "force-override-listeners", "true", "scheduler", "wrr", "vgroup-port", group+":80", "weight", "0")))
		s.run(exitFindings, "status", "weightless").says("80/TCP running")
	})
}
