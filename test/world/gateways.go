package world

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// Gateway builds a Gateway of GatewayClass, named "name" or "namespace/name". Its zones come from the cloud config.
func Gateway(name string, listeners ...gatewayv1.Listener) *gatewayv1.Gateway {
	namespace, name := splitName(name)
	return &gatewayv1.Gateway{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       gatewayv1.GatewaySpec{GatewayClassName: GatewayClass, Listeners: listeners},
	}
}

// Listener is a listener named as "tcp-80", for routes of the Gateway's own namespace. One for TLS passes it through.
func Listener(protocol gatewayv1.ProtocolType, port int) gatewayv1.Listener {
	listener := gatewayv1.Listener{
		Name:     gatewayv1.SectionName(fmt.Sprintf("%s-%d", strings.ToLower(string(protocol)), port)),
		Protocol: protocol, Port: gatewayv1.PortNumber(port),
	}
	if protocol == gatewayv1.TLSProtocolType {
		listener.TLS = &gatewayv1.ListenerTLSConfig{Mode: new(gatewayv1.TLSModePassthrough)}
	}
	return listener
}

// TerminatingListener is a TLS listener that ends TLS with a Secret, named "name" or "namespace/name".
func TerminatingListener(port int, secret string) gatewayv1.Listener {
	namespace, name := splitReference(secret)
	listener := Listener(gatewayv1.TLSProtocolType, port)
	listener.TLS = &gatewayv1.ListenerTLSConfig{
		Mode:            new(gatewayv1.TLSModeTerminate),
		CertificateRefs: []gatewayv1.SecretObjectReference{{Namespace: namespace, Name: name}},
	}
	return listener
}

// splitReference reads "name" or "namespace/name". The former is in the namespace of the object that refers to it.
func splitReference(full string) (*gatewayv1.Namespace, gatewayv1.ObjectName) {
	if namespace, name, ok := strings.Cut(full, "/"); ok {
		return new(gatewayv1.Namespace(namespace)), gatewayv1.ObjectName(name)
	}
	return nil, gatewayv1.ObjectName(full)
}

// Backend builds a ClusterIP Service with TCP and UDP port 80 that selects the Workload of the same name.
func Backend(name string, options ...ServiceOption) *corev1.Service {
	clusterIP := func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeClusterIP }
	return CLB(name, append([]ServiceOption{clusterIP, Ports(TCP(80), UDP(80))}, options...)...)
}

// CreateGateway creates a Gateway, and does not wait.
func (w *World) CreateGateway(gateway *gatewayv1.Gateway) *gatewayv1.Gateway {
	w.t.Helper()
	created, err := w.Gateways.Gateways(gateway.Namespace).Create(w.Context(), gateway, metav1.CreateOptions{})
	w.Must(err)
	return created
}

// GetGateway reads a Gateway afresh. Like the other methods, it takes only the namespace and name from its argument.
func (w *World) GetGateway(gateway *gatewayv1.Gateway) *gatewayv1.Gateway {
	w.t.Helper()
	fresh, err := w.Gateways.Gateways(gateway.Namespace).Get(w.Context(), gateway.Name, metav1.GetOptions{})
	w.Must(err)
	return fresh
}

// UpdateGateway changes a Gateway, and does not wait.
func (w *World) UpdateGateway(gateway *gatewayv1.Gateway, edit func(*gatewayv1.Gateway)) (updated *gatewayv1.Gateway) {
	w.t.Helper()
	w.Must(retry.RetryOnConflict(patience(), func() (err error) {
		fresh := w.GetGateway(gateway)
		edit(fresh)
		updated, err = w.Gateways.Gateways(gateway.Namespace).Update(w.Context(), fresh, metav1.UpdateOptions{})
		return err
	}))
	return updated
}

// DeleteGateway deletes a Gateway, and waits until it is gone.
func (w *World) DeleteGateway(gateway *gatewayv1.Gateway) {
	w.t.Helper()
	gateways := w.Gateways.Gateways(gateway.Namespace)
	w.Must(gateways.Delete(w.Context(), gateway.Name, metav1.DeleteOptions{}))
	w.waitGone("Gateway "+gateway.Name, func() error {
		_, err := gateways.Get(w.Context(), gateway.Name, metav1.GetOptions{})
		return err
	})
}

// WaitGateway waits until check accepts a Gateway, and returns it.
func (w *World) WaitGateway(gateway *gatewayv1.Gateway, what string, check func(*gatewayv1.Gateway) error) (fresh *gatewayv1.Gateway) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("Gateway %s: %s", gateway.Name, what), func() error {
		fresh = w.GetGateway(gateway)
		return check(fresh)
	})
	return fresh
}

// WaitGatewayCondition waits for a condition about the Gateway's present generation, and returns the Gateway.
func (w *World) WaitGatewayCondition(gateway *gatewayv1.Gateway, want Condition) *gatewayv1.Gateway {
	w.t.Helper()
	return w.WaitGateway(gateway, want.String(), func(fresh *gatewayv1.Gateway) error {
		return want.Check(fresh.Status.Conditions, fresh.Generation)
	})
}

// WaitProgrammed waits until the present generation of a Gateway is Programmed, and returns the Gateway.
func (w *World) WaitProgrammed(gateway *gatewayv1.Gateway) *gatewayv1.Gateway {
	w.t.Helper()
	return w.WaitGatewayCondition(gateway, Condition{Type: string(gatewayv1.GatewayConditionProgrammed), Status: metav1.ConditionTrue})
}

// GatewayTarget waits for a Gateway's first address, and returns one of its ports, to be called by HTTP over TCP.
func (w *World) GatewayTarget(gateway *gatewayv1.Gateway, port int) Target {
	w.t.Helper()
	return w.TargetAt(w.waitGatewayAddresses(gateway)[0].Value, port)
}

// NLBOfGateway waits for a Gateway's addresses, and returns the NLB whose name is among them.
func (w *World) NLBOfGateway(gateway *gatewayv1.Gateway) sim.NLB {
	w.t.Helper()
	addresses := w.waitGatewayAddresses(gateway)
	for _, nlb := range w.Cloud.NLBs() {
		if slices.ContainsFunc(addresses, func(a gatewayv1.GatewayStatusAddress) bool { return a.Value == nlb.DNSName }) {
			return nlb
		}
	}
	w.t.Fatalf("no NLB has an address of Gateway %s: %v", gateway.Name, addresses)
	return sim.NLB{}
}

func (w *World) waitGatewayAddresses(gateway *gatewayv1.Gateway) []gatewayv1.GatewayStatusAddress {
	w.t.Helper()
	return w.WaitGateway(gateway, "an address", func(fresh *gatewayv1.Gateway) error {
		if len(fresh.Status.Addresses) == 0 {
			return errors.New("its status has none")
		}
		return nil
	}).Status.Addresses
}

// Condition is what a test expects of a condition of a class, Gateway, listener or route.
type Condition struct {
	Type   string
	Status metav1.ConditionStatus
	// Reason and Says, a part of the message, may be empty.
	Reason, Says string
}

func (c Condition) String() string {
	return fmt.Sprintf("%s=%s %s %q", c.Type, c.Status, c.Reason, c.Says)
}

// Check fails unless the conditions have this one, about the given generation.
func (c Condition) Check(conditions []metav1.Condition, generation int64) error {
	found := meta.FindStatusCondition(conditions, c.Type)
	switch {
	case found == nil:
		return fmt.Errorf("there is no condition %s among %v", c.Type, conditions)
	case found.ObservedGeneration != generation:
		return fmt.Errorf("%s is about generation %d, not %d", c.Type, found.ObservedGeneration, generation)
	case found.Status != c.Status, c.Reason != "" && found.Reason != c.Reason, !strings.Contains(found.Message, c.Says):
		return fmt.Errorf("want %s, got %s %s %q", c, found.Status, found.Reason, found.Message)
	}
	return nil
}

// describeGateways is empty in a cluster without Gateway API.
func (w *World) describeGateways(ctx context.Context) (lines []string) {
	gateways, err := w.Gateways.Gateways("").List(ctx, metav1.ListOptions{})
	if ignoreNotFound(err) != nil {
		return []string{err.Error()}
	}
	for _, g := range gateways.Items {
		lines = append(lines, fmt.Sprintf("%s/%s: generation %d, %d addresses, deleting %t, finalizers %v",
			g.Namespace, g.Name, g.Generation, len(g.Status.Addresses), g.DeletionTimestamp != nil, g.Finalizers))
		lines = append(lines, describeConditions("  ", g.Status.Conditions)...)
		for _, l := range g.Status.Listeners {
			lines = append(lines, describeConditions(fmt.Sprintf("  %s (%d routes): ", l.Name, l.AttachedRoutes), l.Conditions)...)
		}
	}
	return lines
}
