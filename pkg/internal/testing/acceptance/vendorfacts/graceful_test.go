package vendorfacts

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestGracefulShutdownIsKnown(t *testing.T) {
	t.Parallel()
	inSettingsScenes(t, "", func(s *settingsScene) {
		s.serve(rig.ENI, rig.Annotate("graceful-shutdown", "true", "health-check-connect-timeout", "9"))
		s.Expect(s.web, "LoadBalancerSettingsEffective", metav1.ConditionTrue, "")
		a, b := s.numberedPod(1), s.numberedPod(2)
		s.place(time.Minute, a, b)
		s.equal("the weights", map[string]int{"10.1.0.1": 0, "10.1.0.2": 100}, s.place(10*time.Second, rig.Terminating(a), b))

		s.edit(rig.Unannotate("health-check-connect-timeout"))
		s.equal("a removed setting", "5", s.attribute(80, "HealthCheckConnectTimeout"))
	})
}

func TestAnyOtherGracefulShutdownIsOnlyWarnedOf(t *testing.T) {
	t.Parallel()
	for value, reason := range map[string]string{"false": "NoEffect", "maybe": "InvalidAnnotation"} {
		inSettingsScenes(t, value, func(s *settingsScene) {
			s.serve(rig.ENI, rig.Annotate("graceful-shutdown", value))
			s.Expect(s.web, "LoadBalancerSettingsEffective", metav1.ConditionFalse, reason, "graceful-shutdown")
		})
	}
}

// The first release hashed graceful-shutdown like any unknown key.
func TestAnUpgradeDoesNotTakeGracefulShutdownForAnEdit(t *testing.T) {
	t.Parallel()
	inSettingsScenes(t, "", func(s *settingsScene) {
		s.serve(rig.Annotate("not-known-yet", "true", string(annotation.DriftPolicy), "report", "health-check-connect-timeout", "9"))
		s.upgradeFrom(func() {
			s.Update(s.web, rig.Unannotate("not-known-yet"), rig.Annotate("graceful-shutdown", "true"))
			if s.kind == alibaba.CLB {
				s.setListener(80, "HealthCheckConnectTimeout", "7")
			} else {
				s.setGroup(80, "HealthCheckConfig.HealthCheckConnectTimeout", "7")
			}
		})
		s.equal("the writes of the upgrade", map[string]int{}, s.writes())
		s.Expect(s.web, "LoadBalancerInSync", metav1.ConditionFalse, "DriftDetected")
	})
}
