package gateway

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestBadCertificateClosesOnlyItsListener(t *testing.T) {
	w, pod := start(t)
	trusting := createCertificate(w, "default", "site")
	createSecret(w, "default", "garbled", "no certificate", "no key")
	otherGroup, otherKind := world.TerminatingListener(446, "site"), world.TerminatingListener(447, "site")
	otherGroup.TLS.CertificateRefs[0].Group = new(gatewayv1.Group("vault.test"))
	otherKind.TLS.CertificateRefs[0].Kind = new(gatewayv1.Kind("ConfigMap"))
	gateway := w.CreateGateway(world.Gateway("edge",
		world.TerminatingListener(443, "site"), world.TerminatingListener(444, "late"), world.TerminatingListener(445, "garbled"),
		otherGroup, otherKind))
	w.ApplyRoute(route(world.TLSRoute, "web", world.Parents(gateway)))

	invalid := func(name gatewayv1.SectionName) listenerStatus { return unresolved(name, "InvalidCertificateRef", 1) }
	good := func(name gatewayv1.SectionName) listenerStatus { return working(name, world.TLSRoute, 1) }
	waitListeners(w, gateway, good("tls-443"), invalid("tls-444"), invalid("tls-445"), invalid("tls-446"), invalid("tls-447"))
	w.WaitServedBy(w.GatewayTarget(gateway, 443).TLS(trusting), pod)
	waitPorts(w, gateway, 443)

	trusting = createCertificate(w, "default", "late")
	waitListeners(w, gateway, good("tls-443"), good("tls-444"), invalid("tls-445"), invalid("tls-446"), invalid("tls-447"))
	w.WaitServedBy(w.GatewayTarget(gateway, 444).TLS(trusting), pod)
}

func TestSecretOfAnotherNamespaceNeedsAGrant(t *testing.T) {
	w, pod := start(t)
	createNamespace(w, "vault", nil)
	trustingFirst, trustingSecond := createCertificate(w, "vault", "first"), createCertificate(w, "vault", "second")
	gateway := w.CreateGateway(world.Gateway("edge",
		world.TerminatingListener(443, "vault/first"), world.TerminatingListener(444, "vault/second")))
	w.ApplyRoute(route(world.TLSRoute, "web", world.Parents(gateway)))
	forbidden := func(name gatewayv1.SectionName) listenerStatus { return unresolved(name, "RefNotPermitted", 1) }
	good := func(name gatewayv1.SectionName) listenerStatus { return working(name, world.TLSRoute, 1) }
	waitListeners(w, gateway, forbidden("tls-443"), forbidden("tls-444"))
	if uploaded := w.Cloud.Certificates(); len(uploaded) > 0 {
		t.Errorf("without a grant, %s was uploaded", uploaded[0].Name)
	}

	// Each of these would allow both Secrets, but for one field.
	for i, spoil := range []func(*gatewayv1.ReferenceGrant){
		func(g *gatewayv1.ReferenceGrant) { g.Namespace = "default" },
		func(g *gatewayv1.ReferenceGrant) { g.Spec.From[0].Group = "other.test" },
		func(g *gatewayv1.ReferenceGrant) { g.Spec.From[0].Kind = world.TLSRoute },
		func(g *gatewayv1.ReferenceGrant) { g.Spec.From[0].Namespace = "other" },
		func(g *gatewayv1.ReferenceGrant) { g.Spec.To[0].Group = "other.test" },
		func(g *gatewayv1.ReferenceGrant) { g.Spec.To[0].Kind = "Service" },
		func(g *gatewayv1.ReferenceGrant) { g.Spec.To[0].Name = new(gatewayv1.ObjectName("third")) },
	} {
		grantSecrets(w, fmt.Sprint("spoilt-", i), spoil)
	}
	// Grants arrive in order, so a status that shows this one has seen those too.
	grantSecrets(w, "one", func(g *gatewayv1.ReferenceGrant) { g.Spec.To[0].Name = new(gatewayv1.ObjectName("first")) })
	waitListeners(w, gateway, good("tls-443"), forbidden("tls-444"))
	w.WaitServedBy(w.GatewayTarget(gateway, 443).TLS(trustingFirst), pod)
	waitPorts(w, gateway, 443)

	grantSecrets(w, "all", func(*gatewayv1.ReferenceGrant) {})
	waitListeners(w, gateway, good("tls-443"), good("tls-444"))
	second := w.GatewayTarget(gateway, 444).TLS(trustingSecond)
	w.WaitServedBy(second, pod)

	w.Must(w.Gateways.ReferenceGrants("vault").Delete(w.Context(), "all", metav1.DeleteOptions{}))
	waitListeners(w, gateway, good("tls-443"), forbidden("tls-444"))
	w.WaitRefused(second)
}

// grantSecrets lets the Gateways of the default namespace use every Secret in "vault", unless edit says otherwise.
func grantSecrets(w *world.World, name string, edit func(*gatewayv1.ReferenceGrant)) {
	grant := &gatewayv1.ReferenceGrant{
		ObjectMeta: metav1.ObjectMeta{Namespace: "vault", Name: name},
		Spec: gatewayv1.ReferenceGrantSpec{
			From: []gatewayv1.ReferenceGrantFrom{{Group: gatewayv1.GroupName, Kind: "Gateway", Namespace: "default"}},
			To:   []gatewayv1.ReferenceGrantTo{{Kind: "Secret"}},
		},
	}
	edit(grant)
	_, err := w.Gateways.ReferenceGrants(grant.Namespace).Create(w.Context(), grant, metav1.CreateOptions{})
	w.Must(err)
}
