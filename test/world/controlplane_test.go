package world

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

func TestAdmissionWebhookByURL(t *testing.T) {
	w := worlds.New(t, Options{NoController: true})
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op":"add","path":"/metadata/labels","value":{"seen":"yes"}}]`),
		}
		_ = json.NewEncoder(out).Encode(review)
	}))
	defer webhook.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	w.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: label}
webhooks:
- name: label.example.com
  clientConfig: {url: %q, caBundle: %s}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [services]}]
  sideEffects: None
  admissionReviewVersions: [v1]
`, webhook.URL, base64.StdEncoding.EncodeToString(ca)))
	w.Eventually("the webhook's label", func() error {
		service, err := w.Client.CoreV1().Services("default").Create(t.Context(), CLB("web"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && service.Labels["seen"] != "yes" {
			return fmt.Errorf("the labels are %v", service.Labels)
		}
		return err
	})
}

func TestPodsServeThroughAnOutageOfTheAPIServer(t *testing.T) {
	w, _ := twoNodes(t)
	pod := w.Deploy(Workload{Name: "web"})[0]
	w.Cluster.StopAPIServer()
	if _, err := w.Client.Discovery().ServerVersion(); err == nil {
		t.Error("the API server still answers")
	}
	w.WaitServedBy(direct(w, pod), pod)
	w.Must(w.Cluster.StartAPIServer(t.Context()))
	w.Scale("web", 2)
}

func TestResetRemovesGatewaysThatHaveFinalizers(t *testing.T) {
	w := worlds.New(t, Options{NoController: true, GatewayAPI: true})
	gateway := Gateway("edge", Listener("TCP", 80), Listener("UDP", 80), Listener("TLS", 443), TerminatingListener(8443, "site"))
	gateway.Finalizers = []string{"example.com/held"}
	w.CreateGateway(gateway)
	w.ApplyRoute(Route{Kind: TCPRoute, Name: "web", Parents: Parents(gateway), Backends: To("web")})
	hosts := []gatewayv1.Hostname{"a.test"}
	w.ApplyRoute(Route{Kind: TLSRoute, Name: "web", Parents: Parents(gateway), Hostnames: hosts, Backends: To("web")})

	w.Kubelet.Stop()
	ctx, cancel := w.limited()
	defer cancel()
	w.Must(w.Cluster.Reset(ctx))
	w.Eventually("the kind to go", func() error {
		if _, err := w.Gateways.Gateways("").List(ctx, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("a list of Gateways gives the error %w", err)
		}
		return nil
	})
}
