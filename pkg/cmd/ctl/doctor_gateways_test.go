package ctl

import (
	"slices"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestDoctorSaysWhatGatewaysLack(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.installCompanion("")
		s.Stop()
		denied := []string{"secrets", "tcproutes"}
		s.Client.PrependReactor("create", "subjectaccessreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
			review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
			review.Status.Allowed = !slices.Contains(denied, review.Spec.ResourceAttributes.Resource)
			return true, review, nil
		})
		s.run(exitClean, "doctor").lacks("Gateway")

		deployments := s.Client.AppsV1().Deployments("platform")
		installed, err := deployments.Get(t.Context(), needs.CompanionName, metav1.GetOptions{})
		s.Must(err)
		container := &installed.Spec.Template.Spec.Containers[0]
		container.Args = append(container.Args, "--enable-gateway-api")
		_, err = deployments.Update(t.Context(), installed, metav1.UpdateOptions{})
		s.Must(err)
		s.run(exitFindings, "doctor").says("does not serve gatewayclasses, gateways, referencegrants, tcproutes, udproutes, tlsroutes at",
			"may not list, watch tcproutes.gateway.networking.k8s.io; nor update tcproutes/status", "may not list, watch secrets")

		denied = nil
		served := &metav1.APIResourceList{GroupVersion: "gateway.networking.k8s.io/v1",
			APIResources: []metav1.APIResource{{Name: "gatewayclasses"}, {Name: "gateways"}, {Name: "referencegrants"}, {Name: "tlsroutes"}}}
		s.Client.Resources = []*metav1.APIResourceList{served}
		s.run(exitFindings, "doctor").says("does not serve tcproutes, udproutes at", "v1.6 or later").lacks("may not")

		served.APIResources = append(served.APIResources, metav1.APIResource{Name: "tcproutes"}, metav1.APIResource{Name: "udproutes"})
		s.run(exitClean, "doctor").says("the cluster has the CRDs, and platform/alicloud-ccm-companion may use them")
	})
}

func TestDoctorMissesTheGatewayClass(t *testing.T) {
	withGateways(t, func(s *session) {
		// The session's discovery lists no CRD, which is the finding in each run.
		const warning = "no GatewayClass has the controllerName alicloud-ccm.io/nlb"
		s.run(exitFindings, "doctor", "--enable-gateway-api").lacks(warning)
		s.Drop(rig.Class(rig.ClassName))
		s.run(exitFindings, "doctor", "--enable-gateway-api").says(warning, "helm upgrade")
		s.gatewayError = forbidden
		s.run(exitFindings, "doctor", "--enable-gateway-api").says("the GatewayClasses could not be read").lacks(warning)
	})
}

func TestDoctorLooksAtTheWorkloadsBehindGateways(t *testing.T) {
	withGateways(t, func(s *session) {
		s.CreatePod("pod-10-1-0-1", "node-1", "10.1.0.1", ofDeployment)
		s.Backend("web", s.PodsOn("node-1"), rig.TCPPorts(80, 81), func(service *v1.Service) {
			service.Spec.Ports[0].TargetPort, service.Spec.Ports[1].TargetPort = intstr.FromInt32(9090), intstr.FromInt32(9091)
		})
		g := rig.Gateway("edge", rig.Listen(gatewayv1.TCPProtocolType, 80))
		rig.Put(s.Rig, rig.TCPRoute("web", rig.On(g, 80), rig.To("web", 1)))
		s.Open(g)
		s.run(exitFindings, "doctor", "--enable-gateway-api").says("Deployment web lacks the readiness gate of the Service web",
			"sleep: {seconds: 15}", "port 80 leads to 9090/TCP").lacks("9091")
		s.run(exitFindings, "doctor", "--enable-gateway-api", "-n", "shop").says("nothing is missing in the 0 workloads")
		s.gatewayError = forbidden
		s.run(exitFindings, "doctor", "--enable-gateway-api").says("the backends of Gateways are left out")
	})
}
