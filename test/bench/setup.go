package main

import (
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// wariness outlasts the time in which a new leader of ours doubts its reads, and reads again. A row that started
// sooner would measure a handover.
const wariness = 45 * time.Second

// unlimited lifts the rates to which our controller holds itself.
func unlimited() world.ControllerOptions {
	rates := map[string]string{}
	for _, product := range []string{sim.ProductSLB, sim.ProductNLB, sim.ProductVPC, sim.ProductECS, sim.ProductPVTZ} {
		rates[product+":*"] = "10000/s"
	}
	return world.ControllerOptions{
		Flags: []string{
			"--kube-api-qps=2000", "--kube-api-burst=2000",
			// At these rates the API server of a busy machine can take longer to renew the lease than the default allows.
			"--leader-elect-lease-duration=150s", "--leader-elect-renew-deadline=120s",
		},
		Config: map[string]any{"apiRates": rates},
	}
}

// setPace gives the cloud the times and rates of a profile.
func (t *trial) setPace(profile sim.Options) {
	t.Cloud.Configure(func(o *sim.Options) {
		o.Latency, o.RateLimits = profile.Latency, profile.RateLimits
		o.JobTime, o.ProvisionTime = profile.JobTime, profile.ProvisionTime
	})
}

// startBuilder starts our controller on a fast cloud, whoever the contender is. A set-up would take hours otherwise.
func (t *trial) startBuilder() {
	t.setPace(sim.Options{})
	t.LaunchController(unlimited())
}

// build puts a cluster in place, and leaves the builder running.
func (t *trial) build(s size) []*app {
	apps := t.populate(s)
	t.startBuilder()
	t.await(t.routed(t.machines), t.initialized(t.machines), t.converged(apps...))
	return apps
}

// takeOver replaces the builder by the contender at its defaults, and lets that come to rest on the scenario's profile.
func (t *trial) takeOver() {
	t.awaitQuiet(500 * time.Millisecond)
	t.Controller.Stop()
	t.Cloud.ResetCalls()
	// Ours learns how long jobs take, so it must not see the fast cloud. The official controller syncs every Service first.
	if t.contender == ours {
		t.setPace(t.scenario.cloud)
	}
	t.start()
	t.await(t.firstCall())
	t.turn.giveWay()
	if t.contender == ours {
		t.sleepUntil(time.Now().Add(wariness))
	}
	t.settle()
	t.setPace(t.scenario.cloud)
}

// prepare gives the contender a cluster that is in place.
func (t *trial) prepare(s size) []*app {
	apps := t.build(s)
	t.takeOver()
	t.await(t.converged(apps...))
	return apps
}
