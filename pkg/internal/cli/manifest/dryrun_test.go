package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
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
			got, err := set.Services[0].DryRun(t.Context(), fake.NewSimpleClientset(live).CoreV1(), live)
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

// dryRun sends a manifest to an API server that gives one answer, and checks that the one request is a dry run.
func dryRun(t *testing.T, live, answer *v1.Service, refusal error) (Stored, error) {
	t.Helper()
	const text = `{apiVersion: v1, kind: Service, metadata: {name: web},
		spec: {type: LoadBalancer, ports: [{name: a, port: 80}, {name: b, port: 81, nodePort: 31000}]}}`
	set, err := Load([]string{"-"}, strings.NewReader(text), "shop")
	if err != nil {
		t.Fatal(err)
	}
	client := fake.NewSimpleClientset()
	client.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, answer, refusal })
	stored, err := set.Services[0].DryRun(t.Context(), client.CoreV1(), live)
	var options []string
	for _, action := range client.Actions() {
		switch action := action.(type) {
		case clienttesting.CreateActionImpl:
			options = append(options, action.CreateOptions.DryRun...)
		case clienttesting.PatchActionImpl:
			options = append(options, action.PatchOptions.DryRun...)
		}
	}
	if len(client.Actions()) != 1 || !slices.Equal(options, []string{metav1.DryRunAll}) {
		t.Errorf("want one dry run, got %v", client.Actions())
	}
	return stored, err
}

func TestDryRunNamesThePermissionThatItLacks(t *testing.T) {
	forbidden := apierrors.NewForbidden(v1.Resource("services"), "web", errors.New("no"))
	for verb, live := range map[string]*v1.Service{"create": nil, "patch": {}} {
		_, err := dryRun(t, live, nil, forbidden)
		if err == nil || !strings.Contains(err.Error(), "writes nothing, but needs the permission to "+verb+" Services") {
			t.Errorf("%s: got %v", verb, err)
		}
	}
}

func TestOnlyNodePortsThatTheDryRunChoseAreMasked(t *testing.T) {
	answer := &v1.Service{Spec: v1.ServiceSpec{Ports: []v1.ServicePort{{NodePort: 30000}, {NodePort: 31000}, {NodePort: 32000}}}}
	live := &v1.Service{Spec: v1.ServiceSpec{HealthCheckNodePort: 32000}}
	stored, err := dryRun(t, live, answer, nil)
	if err != nil {
		t.Fatal(err)
	}
	ports := stored.Spec.Ports
	got := stored.Mask(fmt.Sprint(ports[0].NodePort, ports[1].NodePort, ports[2].NodePort, 30000))
	if want := "<node-port> 31000 32000 30000"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAServiceInANewNamespaceIsTakenAsWritten(t *testing.T) {
	stored, err := dryRun(t, nil, nil, apierrors.NewNotFound(v1.Resource("namespaces"), "shop"))
	if err != nil || stored.Mask(fmt.Sprint(stored.Spec.Ports[0].NodePort)) != "<node-port>" {
		t.Errorf("got %v, %v", stored.Service, err)
	}
}
