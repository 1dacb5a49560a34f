package manifest

import (
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestApplyDropsOnlyWhatAnEarlierManifestSet(t *testing.T) {
	const owned = `{"f:metadata":{"f:annotations":{"f:dropped":{}}},"f:spec":{"f:type":{},"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:port":{},"f:protocol":{}}}}}`
	managedBy := func(manager string, operation metav1.ManagedFieldsOperationType) func(*v1.Service) {
		return func(s *v1.Service) {
			s.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, Operation: operation, APIVersion: "v1", FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(owned)}}
		}
	}
	for name, c := range map[string]struct {
		history func(*v1.Service)
		want    []string
	}{
		"kubectl apply": {func(s *v1.Service) {
			s.Annotations[v1.LastAppliedConfigAnnotation] = `{"metadata":{"annotations":{"dropped":"1"}}}`
		}, []string{"added", "by-hand"}},
		"server-side apply": {managedBy("flux", metav1.ManagedFieldsOperationApply), []string{"added", "by-hand"}},
		"Helm":              {managedBy("helm", metav1.ManagedFieldsOperationUpdate), []string{"added", "by-hand"}},
		"kubectl create":    {managedBy("kubectl-create", metav1.ManagedFieldsOperationUpdate), []string{"added", "by-hand", "dropped"}},
	} {
		t.Run(name, func(t *testing.T) {
			live := &v1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "live", Finalizers: []string{"f"}, Annotations: map[string]string{"dropped": "1", "by-hand": "1"}},
				Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80, Protocol: v1.ProtocolTCP, NodePort: 30080}}},
				Status:     v1.ServiceStatus{LoadBalancer: v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{IP: "203.0.113.9"}}}},
			}
			c.history(live)
			set, err := Load([]string{"-"}, strings.NewReader("{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {added: x}}, spec: {type: LoadBalancer, ports: [{port: 80}]}}"), "default")
			if err != nil {
				t.Fatal(err)
			}
			got, err := set.Services[0].Apply(live)
			if err != nil {
				t.Fatal(err)
			}
			delete(got.Annotations, v1.LastAppliedConfigAnnotation)
			if keys := slices.Sorted(maps.Keys(got.Annotations)); !slices.Equal(keys, c.want) {
				t.Errorf("annotations = %v, want %v", keys, c.want)
			}
			if got.UID != "live" || len(got.Finalizers) != 1 || got.Spec.Ports[0].NodePort != 30080 || len(got.Status.LoadBalancer.Ingress) != 1 {
				t.Errorf("what the cluster had set is lost: %v", got.Service)
			}
		})
	}
}
