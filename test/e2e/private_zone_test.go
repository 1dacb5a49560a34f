package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// officialZoneRole has the three actions that the official controller uses, and nothing of any other product.
const officialZoneRole = `{"Version": "1", "Statement": [{
	"Effect": "Allow", "Resource": "*", "Action": ["pvtz:DescribeZoneRecords", "pvtz:AddZoneRecord", "pvtz:DeleteZoneRecord"]
}]}`

// addOfficialRecords gives a Service with one address the records that the official controller is known to write.
func addOfficialRecords(w *world.World, service *corev1.Service, address string) {
	name := service.Name + "." + service.Namespace + ".svc"
	octets := strings.Split(address, ".")
	slices.Reverse(octets)
	records := []sim.ZoneRecord{{Name: name, Type: "A", Value: address}, {Name: strings.Join(octets, "."), Type: "PTR", Value: name}}
	for _, port := range service.Spec.Ports {
		records = append(records, sim.ZoneRecord{
			Name: fmt.Sprintf("_%s._%s.%s", port.Name, strings.ToLower(string(port.Protocol)), name),
			Type: "SRV", Value: fmt.Sprintf("0 100 %d %s", port.TargetPort.IntVal, name),
		})
	}
	for _, record := range records {
		record.Remark, record.TTL = "record.managed.by.ack.ccm", 300
		w.Cloud.AddZoneRecord(record)
	}
}

func TestPrivateZoneAloneTakesOverWithoutAWrite(t *testing.T) {
	t.Parallel()
	w := zoneWorld(t, world.Options{NoController: true})
	w.Must(w.Cloud.SetPolicy([]byte(officialZoneRole)))
	api := w.GetService(world.Backend("kubernetes"))
	internal := w.CreateService(world.Backend("internal"))
	// Another controller has given this one its balancer.
	public := w.CreateService(world.CLB("public"))
	public.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.7"}}
	public, err := w.Client.CoreV1().Services(public.Namespace).UpdateStatus(w.Context(), public, metav1.UpdateOptions{})
	w.Must(err)
	addOfficialRecords(w, api, api.Spec.ClusterIP)
	addOfficialRecords(w, internal, internal.Spec.ClusterIP)
	addOfficialRecords(w, public, "192.0.2.7")
	official := len(w.Cloud.ZoneRecords(sim.PrivateZoneID))
	w.Cloud.AddZoneRecord(sim.ZoneRecord{Name: "printer", Type: "A", Value: "192.0.2.9"})
	w.Cloud.AddZoneRecord(sim.ZoneRecord{Name: "web.elsewhere.svc", Type: "A", Value: "192.0.2.10", Remark: "record.managed.by.ack.ccm"})

	w.StartController(world.WithPrivateZone(world.ControllerOptions{Flags: append(endlessLease(), "--controllers=pvtz")}))
	w.Controller.WaitMetric(float64(official), zoneRecords)
	w.Settle(time.Second)
	if writes := w.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		t.Errorf("the takeover wrote %v", writes)
	}
	w.WaitResolves(world.PrivateName(internal), internal.Spec.ClusterIP)
	w.WaitResolves(world.PrivateName(public), "192.0.2.7")

	// The three actions are enough to follow the Services from then on.
	fresh := w.CreateService(world.Backend("fresh"))
	w.WaitResolves(world.PrivateName(fresh), fresh.Spec.ClusterIP)
	public.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: world.InZone("printer")}}
	_, err = w.Client.CoreV1().Services(public.Namespace).UpdateStatus(w.Context(), public, metav1.UpdateOptions{})
	w.Must(err)
	w.WaitResolves(world.PrivateName(public), "192.0.2.9")
	w.DeleteService(internal)
	awaitNoRecords(w, "internal.default.svc")
	w.WaitResolves(world.InZone("web.elsewhere.svc"), "192.0.2.10")

	awaitNoZoneProblem(w)
	awaitReadyz(w)
	for _, service := range []*corev1.Service{api, public, fresh} {
		if warnings := w.Warnings(service); len(warnings) > 0 {
			t.Errorf("%s has the warnings %v", service.Name, warnings)
		}
	}
	// Every start reads the VPC to try its credential, and goes on if the role does not allow that.
	isOther := func(c sim.Call) bool { return c.Product != sim.ProductPVTZ && c.Action != "DescribeVpcAttribute" }
	if others := w.Cloud.Calls(sim.Match{Where: isOther}); len(others) > 0 {
		t.Errorf("pvtz alone called %v", others)
	}
}

func awaitReadyz(w *world.World) {
	w.Eventually("/readyz", func() error { return w.Controller.Probe("/readyz") })
}

func TestTroubleWithThePrivateZoneStopsNothingElse(t *testing.T) {
	t.Parallel()
	w := zoneWorld(t, world.Options{NoController: true})
	const wrongID = "00000000000000000000000000000bad"
	closedPort := w.FreeAddress()
	var services []*corev1.Service
	for _, trouble := range []struct {
		service, reason, says string
		options               world.ControllerOptions
		denied                []string
	}{
		{service: "wrong-id", reason: "PrivateZoneNotFound", says: wrongID,
			options: world.ControllerOptions{Config: map[string]any{"privateZoneId": wrongID}}},
		{service: "unreachable", reason: "PrivateZoneFailed", says: closedPort,
			options: world.ControllerOptions{Env: []string{"PVTZ_ENDPOINT=http://" + closedPort}}},
		{service: "forbidden", reason: "PrivateZoneForbidden", says: "pvtz:AddZoneRecord", denied: []string{"pvtz:AddZoneRecord"}},
	} {
		if w.Controller != nil {
			w.Controller.Stop()
		}
		if trouble.denied != nil {
			w.Cloud.Deny(trouble.denied...)
		}
		trouble.options.Flags = endlessLease()
		w.StartController(world.WithPrivateZone(trouble.options))
		if len(services) == 0 {
			w.AddNodes(1)
			w.Deploy(world.Workload{Name: "web"})
		}
		awaitReadyz(w)

		service := w.CreateService(world.CLB(trouble.service, world.ENI, world.Selects("web")))
		services = append(services, service)
		w.WaitAnswer(w.Target(w.WaitReady(service), 80))
		if event := w.WaitEvent(service, trouble.reason, trouble.says); event.Type != corev1.EventTypeWarning {
			t.Errorf("%s: the event is %+v, want a warning", trouble.service, event)
		}
		w.Controller.WaitMetric(1, zoneProblems, "reason="+trouble.reason)
		if metrics := w.Controller.Metrics(); metrics.Sum(zoneProblems) != metrics.Sum(zoneProblems, "reason="+trouble.reason) {
			t.Errorf("%s: the problems are %v, want only %s", trouble.service, metrics.Select(zoneProblems), trouble.reason)
		}
		w.Consistently("/readyz to stay good", time.Second, func() error { return w.Controller.Probe("/readyz") })
		if records := w.Cloud.ZoneRecords(sim.PrivateZoneID); len(records) > 0 {
			t.Errorf("%s: the zone has %v", trouble.service, records)
		}
	}

	// A permission that is granted takes effect without a restart.
	w.Cloud.Deny()
	for _, service := range services {
		w.WaitResolves(world.PrivateName(service), w.WaitAddress(service))
	}
	awaitNoZoneProblem(w)
}

func TestANewLeaderLooksAgainAtAZoneThatWasChanging(t *testing.T) {
	t.Parallel()
	w := zoneWorld(t, world.Options{Controller: world.ControllerOptions{Flags: []string{"--controllers=pvtz"}}})
	w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "AddZoneRecord"}, Times: 6, Invisible: 30 * time.Second})
	stays, goes := w.CreateService(world.Backend("stays")), w.CreateService(world.Backend("goes"))
	w.WaitResolves(world.PrivateName(stays), stays.Spec.ClusterIP)
	w.WaitResolves(world.PrivateName(goes), goes.Spec.ClusterIP)
	w.Controller.Stop()
	w.DeleteService(goes)
	w.Controller.Restart()
	awaitNoRecords(w, "goes.default.svc")
	w.WaitResolves(world.PrivateName(stays), stays.Spec.ClusterIP)
}
