//go:build reference

package reference

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestRecordingsAreAdopted(t *testing.T) {
	w := worlds.New(t, world.Options{NoController: true})
	all := restore(t, w)
	for _, r := range all {
		expectHash(t, w, r.service)
		expectServed(w, r.service, r.pods...)
	}

	before := w.Cloud.Snapshot()
	w.StartController(world.ControllerOptions{})
	for _, r := range all {
		adopted := w.WaitReady(r.service)
		w.WaitCondition(adopted, "LoadBalancerInSync", metav1.ConditionTrue, "InSync")
		w.WaitCondition(adopted, "LoadBalancerBackendsSynced", metav1.ConditionTrue, "")
		w.WaitCondition(adopted, "LoadBalancerSettingsEffective", metav1.ConditionTrue, "")
		expectHash(t, w, adopted)
		r.service.Labels[hashLabel] = adopted.Labels[hashLabel]
		if diff := cmp.Diff([]any{r.service.Status.LoadBalancer, r.service.Labels, r.service.Finalizers},
			[]any{adopted.Status.LoadBalancer, adopted.Labels, adopted.Finalizers}); diff != "" {
			t.Errorf("%s changed (-official +ours):\n%s", adopted.Name, diff)
		}
	}
	w.WaitRouted(w.Nodes()...)
	w.Settle(time.Second)
	if writes := w.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		t.Errorf("the takeover wrote %v\n%s", writes, cmp.Diff(before, w.Cloud.Snapshot()))
	}

	for i := range all {
		movePod(w, &all[i])
	}
	var services []*corev1.Service
	for _, r := range all {
		expectServed(w, r.service, r.pods...)
		expectHash(t, w, w.GetService(r.service))
		services = append(services, r.service)
	}
	for _, write := range w.Cloud.Calls(sim.Match{Writes: true}) {
		if !strings.Contains(write.Action, "Servers") && write.Action != "SetVServerGroupAttribute" {
			t.Errorf("a pod change brought about %s", write)
		}
	}

	w.DeleteService(services...)
	if left := w.Leftovers(); len(left) > 0 {
		t.Errorf("the cloud still holds %v", left)
	}
	theirs := w.Cloud.CLBs()
	if len(theirs) != 1 || len(theirs[0].Listeners) != 1 || theirs[0].Listeners[0].Port != 2222 || len(theirs[0].Groups) != 1 || theirs[0].Groups[0].Name != "ssh" {
		t.Errorf("want only the user's CLB, with its listener 2222 and its group, got %+v", theirs)
	}
}

const hashLabel = "service.beta.kubernetes.io/hash"

// expectHash follows the official recipe for Services without empty values. The recorded labels show that it is right.
func expectHash(t *testing.T, w *world.World, s *corev1.Service) {
	t.Helper()
	fields := []any{s.Spec.Ports, s.Spec.Type, s.Spec.ExternalTrafficPolicy}
	if s.Spec.LoadBalancerClass != nil {
		fields = append(fields, s.Spec.LoadBalancerClass)
	}
	if len(s.Annotations) > 0 {
		fields = append(fields, s.Annotations)
	}
	if len(s.Spec.LoadBalancerSourceRanges) > 0 {
		fields = append(fields, s.Spec.LoadBalancerSourceRanges)
	}
	text, err := yaml.Marshal(fields)
	w.Must(err)
	if want := fmt.Sprintf("%x", sha256.Sum224(text)); s.Labels[hashLabel] != want {
		t.Errorf("%s has the hash %s, want %s", s.Name, s.Labels[hashLabel], want)
	}
}

// movePod replaces the first pod by one on the node that has none.
func movePod(w *world.World, r *recorded) {
	old, moved := r.pods[0], r.pods[0].DeepCopy()
	for _, node := range w.Nodes() {
		if !slices.ContainsFunc(r.pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name }) {
			moved.Spec.NodeName = node.Name
		}
	}
	moved.Name, moved.Annotations = old.Name+"-moved", nil
	r.pods[0] = createPod(w, moved)
	w.DeletePod(old)
}

func expectServed(w *world.World, service *corev1.Service, pods ...corev1.Pod) {
	w.Eventually("the endpoints of "+service.Name, func() error {
		list, err := w.Client.DiscoveryV1().EndpointSlices(service.Namespace).List(w.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
		var ready []string
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					ready = append(ready, endpoint.TargetRef.Name)
				}
			}
		}
		if slices.Sort(ready); err == nil && !slices.Equal(ready, world.PodNames(pods)) {
			err = fmt.Errorf("ready are %v", ready)
		}
		return err
	})
	target := w.Target(service, 443)
	if _, secure := service.Annotations[world.AnnotationPrefix+"cert-id"]; secure {
		target = target.TLS(&tls.Config{InsecureSkipVerify: true}) // The simulator makes up the certificate.
	}
	if len(service.Spec.LoadBalancerSourceRanges) == 0 {
		w.WaitServedBy(target, pods...)
		return
	}
	// No client here is within the recorded ranges, so the group has to speak for the traffic.
	w.WaitRefused(target)
	w.Eventually("the nodes behind "+service.Name, func() error {
		backends := w.NLBOf(service).Groups[0].Backends
		for _, node := range w.Nodes() {
			hosts := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
			if hosts != slices.ContainsFunc(backends, func(b sim.Backend) bool { return b.ServerID == node.Instance.ID }) {
				return fmt.Errorf("%s has pods: %v, but the backends are %v", node.Name, hosts, backends)
			}
		}
		return nil
	})
}
