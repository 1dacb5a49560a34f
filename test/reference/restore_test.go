//go:build reference

package reference

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

var worlds world.Pool

func TestMain(m *testing.M) {
	os.Exit(worlds.Main(m))
}

// recorded is a Service as the official controller left it, and its pods.
type recorded struct {
	service *corev1.Service
	pods    []corev1.Pod
}

// restore puts every recording into a world.
func restore(t *testing.T, w *world.World) (all []recorded) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(os.Getenv("REFERENCE_DIR"), "takeover", "*.json"))
	w.Must(err)
	var withService []*takeover.Recording
	for _, path := range paths {
		recording, err := takeover.Load(path)
		w.Must(err)
		if recording.Kubernetes.Service == nil {
			restoreNodes(w, recording)
		} else {
			withService = append(withService, recording)
		}
	}
	if len(withService) == 0 || len(w.Nodes()) == 0 {
		t.Fatalf("$REFERENCE_DIR/takeover must hold recordings of nodes and Services, but has %v", paths)
	}
	for _, recording := range withService {
		all = append(all, restoreService(w, recording))
	}
	return all
}

func decode[T any](w *world.World, text json.RawMessage) *T {
	object := new(T)
	w.Must(json.Unmarshal(text, object))
	return object
}

func restoreNodes(w *world.World, recording *takeover.Recording) {
	objects, err := recording.Replay(w.Cloud, takeover.Options{})
	w.Must(err)
	for _, text := range objects.Nodes {
		node := decode[corev1.Node](w, text)
		instance, _ := w.Cloud.Instance(strings.TrimPrefix(node.Spec.ProviderID, sim.Region+"."))
		w.RegisterNode(world.NodeSpec{Name: node.Name, Instance: instance, Initialized: true, Labels: node.Labels,
			Edit: func(n *corev1.Node) { n.Spec, n.Status.Conditions = node.Spec, node.Status.Conditions }})
	}
}

func restoreService(w *world.World, recording *takeover.Recording) (r recorded) {
	service := decode[corev1.Service](w, recording.Kubernetes.Service)
	service.UID, service.ResourceVersion, service.Spec.ClusterIP, service.Spec.ClusterIPs = "", "", "", nil
	service = w.CreateService(service)
	objects, err := recording.Replay(w.Cloud, takeover.Options{ServiceUID: string(service.UID)})
	w.Must(err)
	service.Status = decode[corev1.Service](w, objects.Service).Status
	r.service, err = w.Client.CoreV1().Services(service.Namespace).UpdateStatus(w.Context(), service, metav1.UpdateOptions{})
	w.Must(err)
	for _, text := range objects.Pods {
		pod := decode[corev1.Pod](w, text)
		if strings.HasPrefix(pod.Status.PodIP, "10.") { // An address of the VPC, which may be a backend.
			pod.Annotations = map[string]string{world.PodIPAnnotation: pod.Status.PodIP}
		}
		r.pods = append(r.pods, createPod(w, pod))
	}
	return r
}

func createPod(w *world.World, pod *corev1.Pod) corev1.Pod {
	pod.UID, pod.ResourceVersion = "", ""
	created, err := w.Client.CoreV1().Pods(pod.Namespace).Create(w.Context(), pod, metav1.CreateOptions{})
	w.Must(err)
	return *created
}
