package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// siteName is the host name of the tests' certificates and TLS routes.
const siteName = "site.test"

// start gives a parallel test a world with the Service "web", and returns that Service's pod.
func start(t *testing.T) (*world.World, corev1.Pod) {
	t.Helper()
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 1, GatewayAPI: true, Cloud: sim.Options{Answers: sim.ProfileOfTest(t)}})
	return w, deploy(w, "web")
}

// deploy runs one pod behind a Service.
func deploy(w *world.World, name string) corev1.Pod {
	w.CreateService(world.Backend(name))
	return w.Deploy(world.Workload{Name: name})[0]
}

// route describes a route to the Service "web" of its own namespace.
func route(kind gatewayv1.Kind, name string, parents []gatewayv1.ParentReference) world.Route {
	route := world.Route{Kind: kind, Name: name, Parents: parents, Backends: world.To("web")}
	if kind == world.TLSRoute {
		route.Hostnames = []gatewayv1.Hostname{siteName}
	}
	return route
}

func createNamespace(w *world.World, name string, labels map[string]string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := w.Client.CoreV1().Namespaces().Create(w.Context(), namespace, metav1.CreateOptions{})
	w.Must(err)
}

// createCertificate makes a Secret for siteName, and returns the settings of a client that trusts it alone.
func createCertificate(w *world.World, namespace, name string) *tls.Config {
	certificate, key, err := sim.SelfSigned(time.Now().AddDate(1, 0, 0), siteName)
	w.Must(err)
	createSecret(w, namespace, name, certificate, key)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	return &tls.Config{ServerName: siteName, RootCAs: roots}
}

func createSecret(w *world.World, namespace, name, certificate, key string) {
	_, err := w.Client.CoreV1().Secrets(namespace).Create(w.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Type:       corev1.SecretTypeTLS,
		StringData: map[string]string{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
	}, metav1.CreateOptions{})
	w.Must(err)
}

// is and isNot expect a condition that is True or False, with a reason, or any if it is empty.
func is(kind, reason string) world.Condition {
	return world.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason}
}

func isNot(kind, reason string) world.Condition {
	return world.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason}
}

// listenerStatus is what a test expects in the status of a listener.
type listenerStatus struct {
	name       gatewayv1.SectionName
	kinds      []gatewayv1.Kind
	routes     int32
	conditions []world.Condition
}

// working expects a listener with nothing wrong.
func working(name gatewayv1.SectionName, kind gatewayv1.Kind, routes int32) listenerStatus {
	conditions := []world.Condition{is("Accepted", "Accepted"), is("ResolvedRefs", "ResolvedRefs"), is("Programmed", "Programmed")}
	return listenerStatus{name, []gatewayv1.Kind{kind}, routes, conditions}
}

// unresolved expects a TLS listener that stays closed for want of its certificate.
func unresolved(name gatewayv1.SectionName, reason string, routes int32) listenerStatus {
	conditions := []world.Condition{isNot("ResolvedRefs", reason), isNot("Programmed", "")}
	return listenerStatus{name, []gatewayv1.Kind{world.TLSRoute}, routes, conditions}
}

func (want listenerStatus) check(got gatewayv1.ListenerStatus, generation int64) (err error) {
	var kinds []gatewayv1.Kind
	for _, supported := range got.SupportedKinds {
		kinds = append(kinds, supported.Kind)
	}
	if got.Name != want.name || !slices.Equal(kinds, want.kinds) || got.AttachedRoutes != want.routes {
		return fmt.Errorf("got %s for %v with %d routes, want %s for %v with %d",
			got.Name, kinds, got.AttachedRoutes, want.name, want.kinds, want.routes)
	}
	for _, condition := range want.conditions {
		err = errors.Join(err, condition.Check(got.Conditions, generation))
	}
	return err
}

// waitListeners waits until a Gateway's status has exactly these listeners, and every condition is about its present generation.
func waitListeners(w *world.World, gateway *gatewayv1.Gateway, want ...listenerStatus) {
	w.WaitGateway(gateway, "the status of its listeners", func(fresh *gatewayv1.Gateway) error {
		if len(fresh.Status.Listeners) != len(want) {
			return fmt.Errorf("it has %d listeners, not %d", len(fresh.Status.Listeners), len(want))
		}
		conditions := fresh.Status.Conditions
		for i, got := range fresh.Status.Listeners {
			if err := want[i].check(got, fresh.Generation); err != nil {
				return fmt.Errorf("listener %s: %w", got.Name, err)
			}
			conditions = slices.Concat(conditions, got.Conditions)
		}
		for _, condition := range conditions {
			if condition.ObservedGeneration != fresh.Generation {
				return fmt.Errorf("%s is about generation %d, not %d", condition.Type, condition.ObservedGeneration, fresh.Generation)
			}
		}
		return nil
	})
}

// waitPorts waits until a Gateway's NLB has listeners on exactly these ports, given in order.
func waitPorts(w *world.World, gateway *gatewayv1.Gateway, want ...int) {
	w.Eventually(fmt.Sprintf("the NLB of %s to listen on %v", gateway.Name, want), func() error {
		var ports []int
		for _, listener := range w.NLBOfGateway(gateway).Listeners {
			ports = append(ports, listener.Port)
		}
		if slices.Sort(ports); !slices.Equal(ports, want) {
			return fmt.Errorf("it listens on %v", ports)
		}
		return nil
	})
}

func waitCloudEmpty(w *world.World) {
	w.Eventually("the cloud to be empty", func() error {
		if left := w.Leftovers(); len(left) > 0 {
			return fmt.Errorf("it has %v", left)
		}
		return nil
	})
}
