package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	privateNames = "alicloud-ccm.io/private-dns-names"
	zoneRecords  = "ccm_private_zone_records"
	zoneProblems = "ccm_private_zone_problems"
)

// zoneWorld gives the options pvtz, and the cloud the answers of the test's profile.
func zoneWorld(t *testing.T, options world.Options) *world.World {
	t.Helper()
	options.Cloud.Answers, options.Timeout = sim.ProfileOfTest(t), 3*time.Minute
	options.Controller.Flags = append(options.Controller.Flags, endlessLease()...)
	options.Controller = world.WithPrivateZone(options.Controller)
	return worlds.New(t, options)
}

func headless(s *corev1.Service) {
	s.Spec.Type, s.Spec.ClusterIP = corev1.ServiceTypeClusterIP, corev1.ClusterIPNone
}

func TestPrivateNamesLastThroughTheLifeOfAService(t *testing.T) {
	t.Parallel()
	w := zoneWorld(t, world.Options{Nodes: 2})
	// The API server's own Service has an address and a port, whose records stay to the end.
	w.Controller.WaitMetric(2, zoneRecords)
	lasting := w.Leftovers()
	if len(lasting) != 2 {
		t.Fatalf("the check for leaks sees %v, want the two records of the Service kubernetes", lasting)
	}

	pods := w.Deploy(world.Workload{Name: "web", Replicas: 2})
	web := w.CreateService(world.CLB("web", world.ENI, world.Annotate(privateNames, "shop")))
	names := []string{world.PrivateName(web), world.InZone("shop")}
	clb := w.BalancerOf(w.WaitReady(web))
	for _, name := range names {
		expectServedAt(w, name, pods, clb.Address)
	}
	w.WaitEvent(web, "PrivateNamePublished", world.InZone("shop"))
	awaitSRV(w, "_tcp-80._tcp."+names[0], names[0]+":80")
	clients := []*nameClient{startNameClient(t, w, names[0]), startNameClient(t, w, names[1])}

	w.UpdateService(web, world.Annotate(world.MoveTo, "nlb"))
	w.WaitPhase(web, "Switched")
	nlb := w.NewBalancerOf(web)
	for _, client := range clients {
		expectServedAt(w, client.name, pods, w.Cloud.Resolve(nlb.Address)...)
		client.awaitRequests()
	}
	w.UpdateService(web, world.Annotate(world.Retire, clb.ID))
	w.WaitPhase(web, "Finished", nlb.ID)

	db := checkHeadlessService(t, w)
	expectQuietRestart(t, w)

	w.Controller.Stop()
	w.DeleteService(db)
	w.Controller.Restart()
	awaitNoRecords(w, "db.default.svc")
	w.WaitResolves(world.PrivateName(db))

	for _, client := range clients {
		client.finish(clb.Address, w.Cloud.Resolve(nlb.Address))
	}
	if warnings := zoneWarnings(w, web); len(warnings) > 0 {
		t.Errorf("the Service has the warnings %v", warnings)
	}
	w.DeleteService(web)
	for _, name := range names {
		w.WaitResolves(name)
	}
	awaitLeftovers(w, lasting)
	expectNothingRefused(t, w)
}

// checkHeadlessService follows the pods of a StatefulSet, and leaves its Service with one.
func checkHeadlessService(t *testing.T, w *world.World) *corev1.Service {
	t.Helper()
	service := w.CreateService(world.CLB("db", headless))
	spec := world.Workload{Name: "db", Replicas: 2}.Deployment().Spec
	sets := w.Client.AppsV1().StatefulSets(service.Namespace)
	_, err := sets.Create(w.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec:       appsv1.StatefulSetSpec{ServiceName: "db", Replicas: spec.Replicas, Selector: spec.Selector, Template: spec.Template},
	}, metav1.CreateOptions{})
	w.Must(err)
	pods, name := w.WaitRunning("db", 2), world.PrivateName(service)
	first, second := pods[0].Status.PodIP, pods[1].Status.PodIP
	w.WaitResolves(name, first, second)
	w.WaitResolves("db-0."+name, first)
	w.WaitResolves("db-1."+name, second)
	awaitSRV(w, "_tcp-80._tcp."+name, "db-0."+name+":8080", "db-1."+name+":8080")

	w.Settle(time.Second)
	w.Cloud.ResetCalls()
	_, err = sets.Patch(w.Context(), "db", types.MergePatchType, []byte(`{"spec": {"replicas": 1}}`), metav1.PatchOptions{})
	w.Must(err)
	w.WaitResolves(name, first)
	w.WaitResolves("db-1." + name)
	awaitSRV(w, "_tcp-80._tcp."+name, "db-0."+name+":8080")
	w.Settle(time.Second)
	if calls := w.Cloud.CountByAction(sim.Match{Product: sim.ProductPVTZ}); !maps.Equal(calls, map[string]int{"pvtz DeleteZoneRecord": 3}) {
		t.Errorf("a pod's leaving cost %v, want only the deletion of its three records", calls)
	}
	return service
}

func TestGatewayAPIHoldsAPrivateNameAgainstARival(t *testing.T) {
	t.Parallel()
	w := zoneWorld(t, world.Options{Nodes: 1, GatewayAPI: true})
	name := world.InZone("edge")
	pods := w.Deploy(world.Workload{Name: "web"})
	// The rival is the older object, and makes the younger claim.
	rival := w.CreateService(world.Backend("web"))
	gateway := world.Gateway("edge", world.Listener("TCP", 80))
	gateway.Annotations = map[string]string{privateNames: name}
	gateway = w.CreateGateway(gateway)
	w.ApplyRoute(world.Route{Kind: world.TCPRoute, Name: "web", Parents: world.Parents(gateway), Backends: world.To("web")})
	addresses := w.Cloud.Resolve(w.NLBOfGateway(w.WaitProgrammed(gateway)).DNSName)
	expectServedAt(w, name, pods, addresses...)
	w.WaitEvent(gateway, "PrivateNamePublished", name)

	watch := w.Cloud.WatchName(name, "A")
	w.UpdateService(rival, world.Annotate(privateNames, "edge, other"))
	w.WaitEvent(rival, "PrivateNameTaken", name, "the Gateway default/edge")
	w.WaitResolves(world.InZone("other"), rival.Spec.ClusterIP)
	expectQuietRestart(t, w)
	w.Controller.WaitMetric(1, zoneProblems, "reason=PrivateNameTaken")
	if states := watch.States(); len(states) != 1 {
		t.Errorf("the Gateway's name went through %+v", states)
	}

	w.DeleteGateway(gateway)
	w.WaitResolves(name, rival.Spec.ClusterIP)
	w.WaitEvent(rival, "PrivateNamePublished", name)
	awaitNoZoneProblem(w)
	expectNothingRefused(t, w)
}

// expectServedAt waits until a name has exactly these addresses, and each leads to the pods.
func expectServedAt(w *world.World, name string, pods []corev1.Pod, addresses ...string) {
	if len(addresses) == 0 {
		w.Must(fmt.Errorf("the balancer of %s has no address", name))
	}
	w.WaitResolves(name, addresses...)
	for _, address := range addresses {
		w.WaitServedBy(w.TargetAt(address, 80), pods...)
	}
}

// awaitSRV waits until DNS gives exactly these targets, each as host:port.
func awaitSRV(w *world.World, name string, want ...string) {
	w.Eventually(fmt.Sprintf("the SRV targets %v at %s", want, name), func() error {
		_, records, err := w.Cloud.Resolver().LookupSRV(w.Context(), "", "", name+".")
		var got []string
		for _, record := range records {
			got = append(got, fmt.Sprintf("%s:%d", strings.TrimSuffix(record.Target, "."), record.Port))
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return err
	})
}

// expectQuietRestart fails unless the next leader reads the zone once, and writes nothing.
func expectQuietRestart(t *testing.T, w *world.World) {
	t.Helper()
	w.Settle(time.Second)
	w.Controller.Stop()
	// A process cannot know of another's writes until reads show them.
	time.Sleep(w.Cloud.Answers().ReadLag)
	w.Cloud.ResetCalls()
	w.Controller.Restart().WaitMetric(float64(len(w.Cloud.ZoneRecords(sim.PrivateZoneID))), zoneRecords)
	w.Settle(time.Second)
	once := map[string]int{"pvtz DescribeZoneInfo": 1, "pvtz DescribeZoneRecords": 1}
	if calls := w.Cloud.CountByAction(sim.Match{Product: sim.ProductPVTZ}, sim.Whole()); !maps.Equal(calls, once) {
		t.Errorf("the restart cost %v, want %v", calls, once)
	}
	if writes := w.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		t.Errorf("the restart wrote %v", writes)
	}
}

// awaitNoRecords waits until no record has a Service's name in its own, or as its value.
func awaitNoRecords(w *world.World, name string) {
	w.Eventually("the records of "+name+" to go", func() error {
		for _, record := range w.Cloud.ZoneRecords(sim.PrivateZoneID) {
			if strings.Contains(record.String(), name) {
				return fmt.Errorf("there is %s", record)
			}
		}
		return nil
	})
}

func awaitLeftovers(w *world.World, want []string) {
	w.Eventually(fmt.Sprint("the cloud to hold only ", want), func() error {
		if left := w.Leftovers(); !slices.Equal(left, want) {
			return fmt.Errorf("it holds %v", left)
		}
		return nil
	})
}

func awaitNoZoneProblem(w *world.World) {
	w.Eventually("the problems of the zone to end", func() error {
		if series := w.Controller.Metrics().Select(zoneProblems); len(series) == 0 || series.Sum(zoneProblems) > 0 {
			return fmt.Errorf("the series are %v", series)
		}
		return nil
	})
}

func zoneWarnings(w *world.World, service *corev1.Service) []corev1.Event {
	return slices.DeleteFunc(w.Warnings(service), func(e corev1.Event) bool { return e.Source.Component != "pvtz-controller" })
}
