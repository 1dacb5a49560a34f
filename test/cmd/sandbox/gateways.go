package main

import (
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func gatewayInstructions(w *world.World) string {
	if !w.Cluster.AtLeast(world.GatewayKubernetes) {
		return ""
	}
	return `
Try a Gateway (run this in the source tree; see docs/gateway-api.md). Its command appears below too:

  kubectl apply -f manifests/examples/gateway-api/tcp.yaml
  kubectl get gateways
`
}

// announceGatewayCRDs says that the CRDs are about to be installed. If the cluster is too old, it says that, and returns false.
func announceGatewayCRDs(w *world.World, n *narrator) bool {
	if !w.Cluster.AtLeast(world.GatewayKubernetes) {
		n.step("Leaving out the Gateway API, whose CRDs need Kubernetes %s", world.GatewayKubernetes)
		return false
	}
	n.step("Installing the Gateway API's CRDs")
	return true
}

// installGateways installs the CRDs, the class and the permissions, and returns the controller's flags for them.
func installGateways(w *world.World, n *narrator) []string {
	if !announceGatewayCRDs(w, n) {
		return nil
	}
	w.InstallGatewayAPI()
	w.GrantGatewayAccess()
	return []string{world.GatewayFlag}
}

// gatewayDoors is empty in a cluster without the CRDs.
func gatewayDoors(w *world.World) (doors []door, err error) {
	gateways, err := w.Gateways.Gateways("").List(w.Context(), metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, gateway := range gateways.Items {
		for _, address := range gateway.Status.Addresses {
			for _, listener := range gateway.Spec.Listeners {
				doors = append(doors, doorOf(&gateway, address.Value, listener))
			}
		}
	}
	return doors, nil
}

// doorOf calls a listener that passes TLS through by plain HTTP, as the sandbox's pods speak that.
func doorOf(gateway *gatewayv1.Gateway, host string, listener gatewayv1.Listener) door {
	owner := "Gateway " + gateway.Namespace + "/" + gateway.Name
	d := door{owner: owner, host: host, port: int(listener.Port), protocol: corev1.ProtocolTCP}
	if listener.Protocol == gatewayv1.UDPProtocolType {
		d.protocol = corev1.ProtocolUDP
	}
	d.endsTLS = listener.TLS != nil && ptr.Deref(listener.TLS.Mode, gatewayv1.TLSModeTerminate) == gatewayv1.TLSModeTerminate
	return d
}
