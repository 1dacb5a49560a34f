package vendorfacts

import (
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestGracefulShutdownIsKnown(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, rig.Annotate("graceful-shutdown", "true", "health-check-connect-timeout", "9"))
		r.ExpectTrue(r.Web, rig.SettingsEffective)
		a, b := numberedPod(r, 1), numberedPod(r, 2)
		place(r, time.Minute, a, b)
		r.Equal("the weights", place(r, 10*time.Second, rig.Terminating(a), b), map[string]int{"10.1.0.1": 0, "10.1.0.2": 100})

		editWeb(r, rig.Unannotate("health-check-connect-timeout"))
		r.Equal("a removed setting", r.Attribute(80, "HealthCheckConnectTimeout"), "5")
	})
}

func TestAnyOtherGracefulShutdownIsOnlyWarnedOf(t *testing.T) {
	t.Parallel()
	for value, reason := range map[string]string{"false": "NoEffect", "maybe": "InvalidAnnotation"} {
		rig.CaseBoth(t, value, gated(), func(r *rig.Rig) {
			serveWeb(r, rig.ENI, rig.Annotate("graceful-shutdown", value))
			r.ExpectFalse(r.Web, rig.SettingsEffective, reason, "graceful-shutdown")
		})
	}
}

// The first release hashed graceful-shutdown like any unknown key.
func TestAnUpgradeDoesNotTakeGracefulShutdownForAnEdit(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Annotate("not-known-yet", "true", rig.DriftPolicy, "report", "health-check-connect-timeout", "9"))
		upgradeFrom(r, func() {
			r.Update(r.Web, rig.Unannotate("not-known-yet"), rig.Annotate("graceful-shutdown", "true"))
			if r.Kind == rig.CLB {
				r.EditListener(r.Listener(80), "HealthCheckConnectTimeout", "7")
			} else {
				setGroup(r, 80, "HealthCheckConfig.HealthCheckConnectTimeout", "7")
			}
		})
		r.Equal("the writes of the upgrade", r.WriteCounts(), map[string]int{})
		r.ExpectFalse(r.Web, rig.InSync, "DriftDetected")
	})
}
