package e2e

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// The names of tests that need the Gateway API's CRDs start with TestGatewayAPI, by which "make test-versions" leaves them out.

// withSetting sets an annotation in a Gateway's infrastructure. A key without a slash gets the usual prefix.
func withSetting(key, value string) func(*gatewayv1.Gateway) {
	if !strings.Contains(key, "/") {
		key = world.AnnotationPrefix + key
	}
	return func(gateway *gatewayv1.Gateway) {
		if gateway.Spec.Infrastructure == nil {
			none := map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{}
			gateway.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{Annotations: none}
		}
		gateway.Spec.Infrastructure.Annotations[gatewayv1.AnnotationKey(key)] = gatewayv1.AnnotationValue(value)
	}
}

// awaitShare waits until a workload answers so many percent of the requests: within two points, or exactly if that is all or none.
// A request that fails ends the test.
func awaitShare(w *world.World, target world.Target, workload string, percent int) {
	const requests = 300
	w.Eventually(fmt.Sprintf("%s to get %d%% of %s", workload, percent, target.Address), func() error {
		counts, err := target.Count(w.Context(), requests)
		w.Must(err)
		answered := 0
		for _, pod := range w.Pods(workload) {
			answered += counts[pod.Name]
		}
		tolerance := 2.0
		if percent%100 == 0 {
			tolerance = 0
		}
		if share := 100 * float64(answered) / requests; math.Abs(share-float64(percent)) > tolerance {
			return fmt.Errorf("it has %.1f%%: %v", share, counts)
		}
		return nil
	})
}

// One Gateway has a port whose weights shift, and two whose routes move to another Service in one edit.
func TestGatewayAPIShiftsLoseNoRequest(t *testing.T) {
	t.Parallel()
	const shifting, toGated, toReady = 80, 81, 82
	w := worlds.New(t, unhurriedWorld(t, world.Options{Nodes: 2, GatewayAPI: true, Timeout: 3 * time.Minute}))
	gateway := world.Gateway("edge", world.Listener("TCP", shifting), world.Listener("TCP", toGated), world.Listener("TCP", toReady))
	withSetting("health-check-interval", podChecks.interval)(gateway)
	withSetting("healthy-threshold", podChecks.threshold)(gateway)
	route := func(port int, backends ...gatewayv1.BackendRef) {
		parents := world.Parents(gateway, world.Listener("TCP", port).Name)
		w.ApplyRoute(world.Route{Kind: world.TCPRoute, Name: fmt.Sprint("port-", port), Parents: parents, Backends: backends})
	}
	weigh := func(green int) {
		route(shifting, world.Weighted("blue", int32(100-green)), world.Weighted("green", int32(green)))
	}
	weigh(0)
	route(toGated, world.To("old")...)
	route(toReady, world.To("old")...)
	w.CreateGateway(gateway)

	allAtOnce := func(d *appsv1.Deployment) {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromInt32(0))}
	}
	// Their sizes differ, so that equal weights for all pods would give none of the shares.
	rolled := map[string]int{"blue": 5, "green": 2}
	for name, replicas := range rolled {
		w.CreateService(world.Backend(name))
		w.Deploy(world.Workload{Name: name, Replicas: replicas, Gates: []string{name}, PreStop: preStopSleep, Edit: allAtOnce})
	}
	for name, gates := range map[string][]string{"old": {"old"}, "gated": {"gated"}, "ready": nil} {
		w.CreateService(world.Backend(name))
		w.Deploy(world.Workload{Name: name, Gates: gates})
	}
	w.WaitProgrammed(gateway)
	for _, name := range []string{"blue", "green", "old", "ready"} {
		w.WaitPodsReady(w.Pods(name)...)
	}
	ports := []int{shifting, toGated, toReady}
	var loads world.Loads
	for _, port := range ports {
		w.WaitAnswer(w.GatewayTarget(gateway, port))
		loads = append(loads, w.StartLoad(w.GatewayTarget(gateway, port)))
	}
	w.WaitSteady(loads)
	awaitShare(w, w.GatewayTarget(gateway, shifting), "blue", 100)

	route(toGated, world.To("gated")...)
	route(toReady, world.To("ready")...)
	for _, green := range []int{10, 50, 100} {
		for name := range rolled {
			w.UpdateDeployment(name, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = fmt.Sprint("app:", green) })
		}
		// The weights change while the new pods wait behind their gates.
		for name, replicas := range rolled {
			w.WaitRunning(name, 2*replicas)
		}
		weigh(green)
		for name, replicas := range rolled {
			rolledOut(w, name, int32(replicas))
		}
		awaitShare(w, w.GatewayTarget(gateway, shifting), "green", green)
	}
	awaitShare(w, w.GatewayTarget(gateway, toGated), "gated", 100)
	awaitShare(w, w.GatewayTarget(gateway, toReady), "ready", 100)
	for name, replicas := range rolled {
		awaitOldPodsGone(w, name, replicas)
	}

	for i, tally := range loads.Stop() {
		t.Logf("port %d: %+v", ports[i], tally)
		if err := tally.Lossless(); err != nil {
			t.Errorf("port %d: %v", ports[i], err)
		}
	}
}
