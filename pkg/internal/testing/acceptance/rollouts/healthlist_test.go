package rollouts

import (
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestPodThatAShortenedHealthListOmitsIsNotHealthy(t *testing.T) {
	onStage(t, alibaba.NLB, func(s *stage) {
		s.Cloud.Configure(func(o *sim.Options) { o.Answers.HealthListLimit = 2 })
		s.serve(rig.ENI)
		first, second := s.startIll("node-1", "10.1.0.1"), s.startIll("node-1", "10.1.0.2")
		omitted := s.startIll("node-1", "10.1.0.3")
		s.await(omitted, gate, no, "ServerHealthUnknown", "does not list them all")
		s.keeps("the gate is shut", func() bool { return !s.isOpen(omitted) })

		s.Cloud.SetHealth(first, true)
		s.Cloud.SetHealth(second, true)
		s.admit(first)
		s.await(omitted, gate, no, "ServerUnhealthy")
	})
}

func TestPodThatALaggingHealthListOmitsIsNotHealthy(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI)
		s.OutlastLag()
		s.Cloud.Configure(func(o *sim.Options) { o.Answers.ReadLag = 20 * time.Second })
		pod := s.startIll("node-1", "10.1.0.1")
		s.keeps("the gate is shut", func() bool { return !s.isOpen(pod) })
		s.await(pod, gate, no, "ServerUnhealthy")
	})
}
