package compat

import (
	"fmt"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// configure restarts the controller with other settings, once reads show its last writes.
func configure(r *rig.Rig, change func(*rig.Settings)) {
	r.OutlastLag()
	r.StartWith(change)
}

// officialName is the official name of a Service's TCP listener, group or backend.
func officialName(r *rig.Rig, service string, port any) string {
	return fmt.Sprintf(r.Pick("k8s/%v/%s/default/%s", "k8s.%v.TCP.%s.default.%s"), port, service, rig.ClusterID)
}

// refusedCalls leaves out, on a cloud whose reads lag, the reads of what they do not show yet.
func refusedCalls(r *rig.Rig) []sim.Call {
	lags := r.Cloud.Answers().ReadLag > 0
	return r.Cloud.Calls(sim.Match{Where: func(call sim.Call) bool {
		return call.Code != "" && (call.Write || !lags || !strings.Contains(call.Code, "NotFound"))
	}})
}
