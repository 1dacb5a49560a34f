package gateways_test

import (
	"testing"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

const year = 365 * 24 * time.Hour

func issue(r *rig.Rig, namespace, name string) string {
	r.T.Helper()
	pair := r.NewKeyPair(name+".example.com", year)
	r.SetSecret(namespace, name, pair)
	return pair.Chain
}

func uploads(r *rig.Rig) int { return len(r.Cloud.Certificates()) }

func TestEachListenerHasItsOwnCertificates(t *testing.T) {
	run(t, func(r *rig.Rig) {
		shop, chat := issue(r, "default", "shop"), issue(r, "default", "chat")
		g := r.Open(rig.Gateway("edge", rig.Listen(tls, 443, "shop"), rig.Listen(tls, 444, "chat", "shop"), rig.Listen(tls, 445, "shop")))
		r.Equal("the certificates", []string{r.Presented(443), r.Presented(444), r.Presented(445)}, []string{shop, chat, shop})
		r.Equal("the uploads, one of them a further certificate", uploads(r), 3)

		r.Rest()
		shop = issue(r, "default", "shop")
		r.Rest()
		r.Equal("the renewed ones", []string{r.Presented(443), r.Presented(444), r.Presented(445)}, []string{shop, chat, shop})
		r.Equal("the uploads after that", uploads(r), 3)
		r.ExpectNoWrite(r.Audit)

		// A new listener must not open with another's certificate.
		edit(r, g, func(g *gatewayv1.Gateway) {
			g.Spec.Listeners = append(g.Spec.Listeners[:1], rig.Listen(tls, 446, "late"))
		})
		r.ExpectOpen(insider, 443)
		r.ExpectCondition(listenerOf(r, g, "tls-446").Conditions, "ResolvedRefs", false, "InvalidCertificateRef", "no Secret late")
		r.ExpectCondition(listenerOf(r, g, "tls-446").Conditions, "Programmed", false, "Invalid")
		r.ExpectCondition(listenerOf(r, g, "tls-443").Conditions, "Programmed", true, "")
		late := issue(r, "default", "late")
		r.Rest()
		r.Equal("the late certificate", r.Presented(446), late)
		r.Equal("the uploads at the end", uploads(r), 2)
	})
}

func TestABrokenSecretLeavesTheCertificateInUse(t *testing.T) {
	run(t, func(r *rig.Rig) {
		shop := issue(r, "default", "shop")
		issue(r, "default", "chat")
		g := r.Open(rig.Gateway("edge", rig.Listen(tls, 443, "shop"), rig.Listen(tls, 444, "chat")))
		r.SetSecret("default", "shop", rig.KeyPair{Chain: "garbage", Key: "garbage"})
		chat := issue(r, "default", "chat")
		r.Rest()
		r.Equal("the certificates", []string{r.Presented(443), r.Presented(444)}, []string{shop, chat})
		r.ExpectCondition(conditionsOf(r, g), "Programmed", false, "Invalid", "listener tls-443", "in use stays")
	})
}

func TestTheEndOfAGrantClosesThePortAndDeletesTheUpload(t *testing.T) {
	for name, settings := range map[string][]string{
		"plain": nil, "drift is only reported": {rig.DriftPolicy, "report"}, "another mistake blocks": {prefix + "id", "nlb-1"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig.Rig) {
				issue(r, "shop", "tls")
				grant := rig.Put(r, rig.Grant("shop/edge", "Gateway", "default", "Secret"))
				g := r.Open(rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(tls, 443, "shop/tls")))
				edit(r, g, rig.Infrastructure(settings...))

				r.Drop(grant)
				r.Rest()
				r.ExpectOpen(insider, 80)
				r.ExpectCondition(listenerOf(r, g, "tls-443").Conditions, "ResolvedRefs", false, "RefNotPermitted")

				edit(r, g, rig.Infrastructure())
				r.Equal("the uploads", uploads(r), 0)
				rig.Put(r, grant)
				r.AwaitProgrammed(g)
				r.ExpectOpen(insider, 80, 443)
			})
		})
	}
}

func TestAListenerTakesACertificateByItsID(t *testing.T) {
	run(t, func(r *rig.Rig) {
		certificate := r.MakeCertificate()
		listener := rig.Listen(tls, 443)
		listener.TLS = &gatewayv1.ListenerTLSConfig{Options: map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{
			"alicloud-ccm.io/cert-id": gatewayv1.AnnotationValue(certificate.ID), "example.com/other": "ignored"}}
		g := r.Open(rig.Gateway("edge", listener))
		r.Equal("the certificate", r.Presented(443), certificate.CertPEM)
		r.ExpectCondition(conditionsOf(r, g), rig.SettingsEffective, true, "")
	})
}

func TestClientCertificatesInTheSpecAreNeverIgnored(t *testing.T) {
	run(t, func(r *rig.Rig) {
		issue(r, "default", "shop")
		g := rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(tls, 443, "shop"))
		g.Spec.TLS = &gatewayv1.GatewayTLSConfig{Frontend: &gatewayv1.FrontendTLSConfig{
			Default: gatewayv1.TLSConfig{Validation: &gatewayv1.FrontendTLSValidation{}}}}
		r.Open(g)
		r.ExpectOpen(insider, 80)
		r.ExpectCondition(listenerOf(r, g, "tls-443").Conditions, "Accepted", false, "UnsupportedValue", "port.443.cacert-id")
	})
}
