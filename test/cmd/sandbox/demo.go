package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// These describe example.yaml.
const (
	workload    = "web"
	replicas    = 3
	servicePort = 8000
)

func demo(w *world.World, n *narrator) {
	n.show(describeNodes(w)...)

	n.step("Applying a Deployment of %d pods and two Services: web-clb (to nodes) and web-nlb (to pods)", replicas)
	w.Apply(example)
	services := []*corev1.Service{world.CLB("web-clb"), world.NLB("web-nlb")}
	pods := w.WaitRunning(workload, replicas)
	w.WaitPodsReady(pods...)
	for _, service := range services {
		w.WaitReady(service)
	}
	n.show(describeCloud(w.Cloud.Snapshot())...)

	n.step("Sending real requests through both")
	n.show(sendRequests(w, services, pods)...)

	n.step("Scaling to %d pods", replicas+2)
	w.Cloud.ResetCalls()
	lines := sendRequests(w, services, w.Scale(workload, replicas+2))
	n.show(append(lines, "", fmt.Sprintf("Cloud calls for that: %d reads, %d writes",
		w.Cloud.Count(sim.Match{Reads: true}), w.Cloud.Count(sim.Match{Writes: true})))...)

	n.step("Rolling out a new version under steady traffic")
	n.show(rollOut(w, services)...)

	n.step("Moving web-clb to an NLB, under steady traffic on both addresses")
	n.show(move(w, services[0])...)

	n.step("Deleting the Services, and the nodes with their instances")
	w.DeleteService(services...)
	for _, node := range w.Nodes() {
		// As an autoscaler does. The controller would not delete a cluster's last Node by itself.
		w.Must(w.Client.CoreV1().Nodes().Delete(w.Context(), node.Name, metav1.DeleteOptions{}))
		w.ReleaseNode(node)
	}
	w.Eventually("the cloud to be empty", func() error {
		if left := w.Cloud.Leftovers(); len(left) > 0 {
			return fmt.Errorf("it still holds %v", left)
		}
		return nil
	})
	n.show(describeCloud(w.Cloud.Snapshot())...)

	n.step("Reading the controller's metrics")
	n.show(describeMetrics(w)...)

	if code := w.Controller.Stop(); code != 0 {
		w.Must(fmt.Errorf("the controller exited with code %d", code))
	}
	n.step(`Done. "make sandbox" leaves all this running, for kubectl and curl.`)
}

func describeNodes(w *world.World) []string {
	lines := []string{"NODE\tPROVIDER ID\tZONE\tADDRESS\tPOD CIDR"}
	for _, registered := range w.Nodes() {
		node := w.GetNode(registered.Name)
		lines = append(lines, strings.Join([]string{
			node.Name, node.Spec.ProviderID, node.Labels[corev1.LabelTopologyZone], node.Status.Addresses[0].Address, node.Spec.PodCIDR,
		}, "\t"))
	}
	return lines
}

// sendRequests fails unless every pod answers through every Service.
func sendRequests(w *world.World, services []*corev1.Service, pods []corev1.Pod) []string {
	lines := []string{"POD\tNODE"}
	for _, pod := range pods {
		lines = append(lines, pod.Name+"\t"+pod.Spec.NodeName)
	}
	for _, service := range services {
		counts := w.WaitServedBy(w.Target(service, servicePort), pods...)
		lines[0] += "\tANSWERS VIA " + service.Name
		for i, pod := range pods {
			lines[i+1] += fmt.Sprintf("\t%d", counts[pod.Name])
		}
	}
	return lines
}

// rollOut replaces every pod, and fails if that costs a request.
func rollOut(w *world.World, services []*corev1.Service) []string {
	loads := w.StartLoads(servicePort, services...)
	pods := w.Roll(workload)
	lines := []string{"SERVICE\t" + tallyColumns}
	for i, tally := range loads.Stop() {
		lines = append(lines, losslessRow(w, services[i].Name, tally))
	}
	for _, condition := range pods[0].Status.Conditions {
		if strings.HasPrefix(string(condition.Type), world.GatePrefix) {
			lines = append(lines, "", fmt.Sprintf("The gate of %s: %s", pods[0].Name, condition.Message))
		}
	}
	return lines
}

// move takes a Service from its CLB to an NLB, and fails if that costs a request.
func move(w *world.World, service *corev1.Service) (lines []string) {
	annotate := func(key, value, phase string) {
		w.UpdateService(service, world.Annotate(key, value))
		lines = append(lines, fmt.Sprintf("kubectl annotate service %s %s=%s", service.Name, key, value),
			fmt.Sprintf("  %s: %s", phase, w.WaitPhase(service, phase).Message))
	}
	clb := w.BalancerOf(service)
	toCLB := w.StartLoad(w.TargetAt(clb.Address, servicePort))
	annotate(world.MoveTo, "nlb", "Switched")
	nlb := w.NewBalancerOf(service)
	toNLB := w.StartLoad(w.Target(service, servicePort))
	w.WaitSteady(world.Loads{toCLB, toNLB})

	// The clients have followed DNS by now.
	old := toCLB.Stop()
	annotate(world.Retire, clb.ID, "Finished")
	return append(lines, "", "BALANCER\t"+tallyColumns, losslessRow(w, clb.ID, old), losslessRow(w, nlb.ID, toNLB.Stop()))
}

const tallyColumns = "REQUESTS\tLOST\tLONG-LIVED CONNECTIONS\tCUT"

// losslessRow fails if any of the traffic was lost.
func losslessRow(w *world.World, name string, tally world.Tally) string {
	w.Must(tally.Lossless())
	return fmt.Sprintf("%s\t%d\t%d\t%d\t%d", name, tally.Requests, tally.RequestsLost, tally.Streams, tally.StreamsLost)
}

// describeMetrics totals each ccm_* series over its labels.
func describeMetrics(w *world.World) (lines []string) {
	totals := map[string]float64{}
	for _, sample := range w.Controller.Metrics() {
		name := string(sample.Metric["__name__"])
		if strings.HasPrefix(name, "ccm_") && !strings.HasSuffix(name, "_bucket") && !strings.HasSuffix(name, "_sum") && sample.Value != 0 {
			totals[name] += float64(sample.Value)
		}
	}
	if len(totals) == 0 {
		w.Must(errors.New("the controller serves no ccm_* metrics"))
	}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		lines = append(lines, fmt.Sprintf("%s\t%.6g", name, totals[name]))
	}
	return lines
}
