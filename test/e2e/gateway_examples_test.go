package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// The controller is a companion, which has the narrower role and RAM policy.
func TestGatewayAPIExampleOfTwoTeamsWithACompanion(t *testing.T) {
	t.Parallel()
	const host = "shop.example.com"
	w := worlds.New(t, world.Options{GatewayAPI: true, NoController: true})
	// A companion leaves the nodes to the cluster's own controller.
	w.StartController(world.ControllerOptions{Flags: []string{"--controllers=node,route", world.GatewayFlag + "=false"}})
	w.AddNodes(2)
	w.Controller.Stop()
	w.StartController(world.ControllerOptions{Companion: true})

	example, err := os.ReadFile(w.ProjectFile("manifests/examples/gateway-api/shared.yaml"))
	w.Must(err)
	w.Apply(string(example))
	gateway := world.Gateway("edge/shared")
	chat := w.GatewayTarget(gateway, 9000)
	w.WaitServedBy(chat, w.WaitRunning("chat/chat", 2)...)
	// The clients trust both certificates from the start, and check the name.
	roots, start := x509.NewCertPool(), time.Now().Truncate(time.Second)
	issue := func(months int) (expiry time.Time, store func()) {
		expiry = start.AddDate(0, months, 0)
		chain, key, err := sim.SelfSigned(expiry, host)
		w.Must(err)
		roots.AppendCertsFromPEM([]byte(chain))
		return expiry, func() {
			secret := applycore.Secret("shop-tls", "shop").WithType(corev1.SecretTypeTLS).
				WithData(map[string][]byte{corev1.TLSCertKey: []byte(chain), corev1.TLSPrivateKeyKey: []byte(key)})
			_, err := w.Client.CoreV1().Secrets("shop").Apply(w.Context(), secret, metav1.ApplyOptions{FieldManager: "issuer"})
			w.Must(err)
		}
	}
	first, storeFirst := issue(1)
	renewed, renew := issue(3)
	shop := w.GatewayTarget(gateway, 8443).TLS(&tls.Config{RootCAs: roots, ServerName: host})
	awaitExpiry := func(want time.Time) {
		t.Helper()
		w.Eventually("a handshake with the certificate", func() error {
			if expiry, err := servedExpiry(w.Context(), shop); err != nil || !expiry.Equal(want) {
				return fmt.Errorf("it expires on %s: %w", expiry, err)
			}
			return nil
		})
	}
	if listeners := w.NLBOfGateway(gateway).Listeners; len(listeners) != 1 {
		t.Errorf("only the chat's port may be open before the shop has a certificate, but the listeners are %+v", listeners)
	}

	storeFirst()
	awaitExpiry(first)
	w.WaitProgrammed(gateway)
	w.WaitPodsReady(slices.Concat(w.WaitRunning("shop/shop", 3), w.WaitRunning("shop/shop-canary", 1), w.Pods("chat/chat"))...)
	awaitShare(w, shop, "shop/shop-canary", 10)
	for _, route := range []world.Route{{Kind: world.TLSRoute, Name: "shop/shop"}, {Kind: world.TCPRoute, Name: "chat/chat"}} {
		for _, condition := range []string{"Accepted", "ResolvedRefs"} {
			w.WaitRouteCondition(route, world.Condition{Type: condition, Status: metav1.ConditionTrue})
		}
	}

	stop := keepTrying(w.Context(), func() error {
		_, err := servedExpiry(w.Context(), shop)
		return err
	})
	renew()
	awaitExpiry(renewed)
	w.Eventually("the deletion of the old upload", func() error {
		if uploads := len(w.Cloud.Certificates()); uploads != 1 {
			return fmt.Errorf("there are %d", uploads)
		}
		return nil
	})
	if attempts, err := stop(); err != nil {
		t.Errorf("of %d handshakes: %v", attempts, err)
	}
	w.Controller.WaitMetric(float64(renewed.Unix()), "ccm_certificate_expiry_timestamp_seconds", "namespace=edge", "service=gateway/shared")

	if w.DeleteGateway(gateway); len(w.Leftovers()) > 0 {
		t.Errorf("the cloud still holds %v", w.Leftovers())
	}
	requests, err := w.Cluster.Requests()
	w.Must(err)
	for _, request := range requests {
		if request.Code == http.StatusForbidden {
			t.Errorf("the shipped role does not allow %+v", request)
		}
	}
}
