package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const gatewaysAvailable = "ccm_gateway_api_available"

// gatewayRequests lists the requests for the Gateway API's group since a time, those for its discovery included.
func gatewayRequests(w *world.World, since time.Time) []cluster.Request {
	requests, err := w.Cluster.Requests()
	w.Must(err)
	return slices.DeleteFunc(requests, func(r cluster.Request) bool {
		return r.Time.Before(since) || !strings.Contains(r.URI, gatewayv1.GroupName)
	})
}

func TestGatewayAPIStartsWhenItAppearsAndOnlyWithTheFlag(t *testing.T) {
	t.Parallel()
	const kinds = "gatewayclasses, gateways, referencegrants, tcproutes, udproutes, tlsroutes"
	began := time.Now()
	w := worlds.New(t, world.Options{Nodes: 1, Controller: world.ControllerOptions{Flags: append(endlessLease(), world.GatewayFlag)}})
	pods := w.Deploy(world.Workload{Name: "web"})
	servesAService := func(name string) {
		t.Helper()
		service := w.CreateService(world.NLB(name, world.ENI, world.Selects("web")))
		w.WaitServedBy(w.Target(w.WaitReady(service), 80), pods...)
	}
	waitsForPermissions := func(lacksCRDs bool) {
		t.Helper()
		w.Eventually("the log to name what is missing", func() error {
			log := w.Controller.Log()
			last := log[max(0, strings.LastIndex(log, "No Gateway is served")):]
			if strings.Contains(last, "does not serve "+kinds) != lacksCRDs || !strings.Contains(last, "may not list "+kinds) {
				return errors.New("its last word on that is: " + last)
			}
			return nil
		})
		if series := w.Controller.Metrics().Select(gatewaysAvailable); len(series) != 1 || series[0].Value != 0 {
			t.Errorf("%s is %v, want 0", gatewaysAvailable, series)
		}
		w.Must(w.Controller.Probe("/readyz"))
	}

	servesAService("without-crds")
	waitsForPermissions(true)

	w.InstallGatewayAPI()
	w.CreateService(world.Backend("web"))
	gateway := w.CreateGateway(world.Gateway("edge", world.Listener("TCP", 80)))
	w.ApplyRoute(world.Route{Kind: world.TCPRoute, Name: "web", Parents: world.Parents(gateway), Backends: world.To("web")})
	servesAService("without-permissions")
	waitsForPermissions(false)

	w.GrantGatewayAccess()
	target := w.GatewayTarget(w.WaitProgrammed(gateway), 80)
	w.WaitServedBy(target, pods...)
	w.Controller.WaitMetric(1, gatewaysAvailable)
	if len(gatewayRequests(w, began)) == 0 {
		t.Fatal("the audit log shows no request for the Gateway API, so it cannot show that there is none without the flag")
	}

	w.Controller.Stop()
	w.Cloud.ResetCalls()
	began = time.Now()
	w.CreateGateway(world.Gateway("unserved", world.Listener("TCP", 80)))
	w.StartController(world.ControllerOptions{Flags: []string{"--drift-period=1s"}})
	servesAService("without-flag")
	w.Controller.WaitMetric(6, "ccm_audits_total")
	if requests := gatewayRequests(w, began); len(requests) > 0 {
		t.Errorf("without the flag it asked for %+v", requests)
	}
	if series := w.Controller.Metrics().Select(gatewaysAvailable); len(series) > 0 {
		t.Errorf("without the flag it has %v", series)
	}
	if created := w.Cloud.Count(sim.Match{Action: "CreateLoadBalancer"}); created != 1 {
		t.Errorf("without the flag it created %d balancers, want only the Service's", created)
	}
	w.WaitServedBy(target, pods...)
}
