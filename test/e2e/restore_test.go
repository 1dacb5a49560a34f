package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	allowedClient = "127.1.0.1"
	otherClient   = "127.2.0.1"
	// busyNamespace has the steady traffic. The other has the same sorts of Service.
	busyNamespace = "default"
)

// backedUp is a Service that is to be lost and restored.
type backedUp struct {
	*corev1.Service
	toPods, secure, restricted, reused bool
	// dropsNodePort is set if the backup leaves the node port out, as some tools do by default.
	dropsNodePort bool

	balancer world.Balancer
	target   world.Target
	pods     []corev1.Pod
}

func (b *backedUp) build(kind, name, reusable string) *corev1.Service {
	service := balancerKinds()[kind](name, world.Selects("web"), world.Ports(world.TCP(443)))
	if b.toPods {
		world.ENI(service)
		service.Spec.AllocateLoadBalancerNodePorts = new(false)
	}
	if b.secure {
		world.Annotate("protocol-port", map[string]string{"clb": "https:443", "nlb": "tcpssl:443"}[kind])(service)
		world.Annotate("alicloud-ccm.io/tls-secret", "web-tls")(service)
	}
	if b.restricted {
		service.Spec.LoadBalancerSourceRanges = []string{"127.1.0.0/16"}
	}
	if b.reused {
		world.Annotate("id", reusable)(service)
		world.Annotate("force-override-listeners", "true")(service)
	}
	return service
}

// serveTwenty creates five sorts of Service of each kind in each of two namespaces. The last is on a reused NLB.
func serveTwenty(w *world.World, reusable string) (all []*backedUp) {
	chain, key, err := sim.SelfSigned(time.Now().AddDate(0, 1, 0), "example.com")
	w.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(chain))
	w.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")

	for _, namespace := range []string{"shop", busyNamespace} {
		secret := applycore.Secret("web-tls", namespace).WithType(corev1.SecretTypeTLS).
			WithData(map[string][]byte{corev1.TLSCertKey: []byte(chain), corev1.TLSPrivateKeyKey: []byte(key)})
		_, err := w.Client.CoreV1().Secrets(namespace).Apply(w.Context(), secret, metav1.ApplyOptions{FieldManager: "issuer"})
		w.Must(err)
		pods := w.Deploy(world.Workload{Name: namespace + "/web", Replicas: 2})
		w.WaitPodsReady(pods...)
		for _, kind := range []string{"clb", "nlb"} {
			for i, b := range []backedUp{
				{},
				{restricted: true, dropsNodePort: true},
				{toPods: true},
				{toPods: true, restricted: true},
				{toPods: true, restricted: true, secure: true, reused: namespace == busyNamespace && kind == "nlb"},
			} {
				b.pods = pods
				b.Service = w.CreateService(b.build(kind, fmt.Sprintf("%s/%s-%d", namespace, kind, i), reusable))
				all = append(all, &b)
			}
		}
	}
	for _, b := range all {
		b.balancer = w.BalancerOf(w.WaitReady(b.Service))
		b.target = w.Target(b.Service, 443).From(allowedClient)
		if b.secure {
			b.target = b.target.TLS(&tls.Config{RootCAs: roots, ServerName: "example.com"})
		}
		w.WaitServedBy(b.target, b.pods...)
	}
	return all
}

// export gives a manifest with all of a Service's metadata, and without what the API server assigns.
func (b *backedUp) export(o operator) string {
	var live corev1.Service
	o.Must(json.Unmarshal([]byte(o.run(o.Cluster.Kubectl, 0, "get", "service", b.Name, "-n", b.Namespace, "-o", "json")), &live))
	saved := corev1.Service{TypeMeta: live.TypeMeta, Spec: live.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: live.Namespace, Name: live.Name, Labels: live.Labels, Annotations: live.Annotations, Finalizers: live.Finalizers,
	}}
	saved.Spec.ClusterIP, saved.Spec.ClusterIPs = "", nil
	if b.dropsNodePort {
		saved.Spec.Ports[0].NodePort = 0
	}
	text, err := json.Marshal(saved)
	o.Must(err)
	return string(text) + "\n"
}

func TestTwentyServicesAreRestoredWithTheirAddresses(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true, Timeout: 3 * time.Minute, Cloud: sim.Options{Answers: sim.ProfileOfTest(t)}})
	o := newOperator(t, w)
	w.Apply(secretReader)
	w.StartController(world.ControllerOptions{Flags: append(endlessLease(), "--enable-tls-secrets")})
	w.WaitRouted(w.AddNodes(2)...)
	reply, err := w.Cloud.Console(sim.ProductNLB, "CreateLoadBalancer", map[string]string{"AddressType": "Internet", "VpcId": sim.VPCID,
		"ZoneMappings.1.ZoneId": sim.ZoneH, "ZoneMappings.1.VSwitchId": sim.VSwitchH,
		"ZoneMappings.2.ZoneId": sim.ZoneI, "ZoneMappings.2.VSwitchId": sim.VSwitchI})
	w.Must(err)
	all := serveTwenty(w, reply.Text("LoadbalancerId"))
	owners, guest := all[:len(all)-1], all[len(all)-1]
	balancers, resources := w.Balancers(), len(w.Leftovers())

	// A balancer reaches pods without their Service, but a node port only while a Service has it.
	var loads world.Loads
	callWhere := func(chosen func(*backedUp) bool) {
		for _, b := range all {
			if !chosen(b) {
				continue
			}
			w.WaitServedBy(b.target, b.pods...)
			if b.Namespace == busyNamespace {
				loads = append(loads, w.StartLoad(b.target))
			}
		}
	}
	callWhere(func(b *backedUp) bool { return b.toPods })
	stopKnocking := keepTrying(w.Context(), func() error {
		for _, b := range all {
			if !b.restricted || b.Namespace != busyNamespace {
				continue
			}
			if _, err := b.target.From(otherClient).Ask(w.Context()); err == nil {
				return fmt.Errorf("%s/%s let in a client from outside its ranges", b.Namespace, b.Name)
			}
		}
		return nil
	})

	// Those that keep their node port come first, or another could be given it.
	var keeping, dropping strings.Builder
	for _, b := range owners {
		if b.dropsNodePort {
			dropping.WriteString(b.export(o))
		} else {
			keeping.WriteString(b.export(o))
		}
	}
	guestBackup := guest.export(o)
	w.Controller.Stop()
	for _, b := range all {
		w.UpdateService(b.Service, func(s *corev1.Service) { s.Finalizers = nil })
		w.DeleteService(b.Service)
	}
	w.Cloud.ResetCalls()
	w.Controller.Restart()

	o.kubectl("create", "-f", w.WriteFile("backup.json", keeping.String()+dropping.String()))
	for _, b := range owners {
		w.WaitCondition(b.Service, world.ReadyCondition, metav1.ConditionFalse, "Restored", "alicloud-ccm.io/reclaim="+b.balancer.ID)
	}
	callWhere(func(b *backedUp) bool { return !b.toPods && !b.dropsNodePort })
	if listed := o.ccmctl(1, "reclaim", "-A", "--enable-tls-secrets"); !strings.Contains(listed, "would reclaim 19 balancers") {
		t.Fatalf("ccmctl reclaim printed:\n%s", listed)
	}
	if writes := w.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		t.Fatalf("before anyone had chosen, the controller wrote %v", writes)
	}

	// The Service on a reused instance has no choice to make.
	o.kubectl("create", "-f", w.WriteFile("guest.json", guestBackup))
	o.ccmctl(0, "reclaim", "-A", "--yes", "--enable-tls-secrets")
	for _, b := range all {
		restored := w.WaitService(b.Service, "every condition to be True", allConditionsTrue)
		if restored.UID == b.UID || world.Address(restored) != b.balancer.Address {
			t.Errorf("%s/%s has the UID %s and the address %q; it had %s and %s",
				b.Namespace, b.Name, restored.UID, world.Address(restored), b.UID, b.balancer.Address)
		}
	}
	callWhere(func(b *backedUp) bool { return b.dropsNodePort })
	w.Eventually("what the lost Services had to be replaced", func() error {
		if now := w.Leftovers(); len(now) != resources {
			return fmt.Errorf("the cloud had %d resources, and now has %d: %v", resources, len(now), now)
		}
		return nil
	})
	w.WaitSteady(loads)
	for _, b := range all {
		w.WaitServedBy(b.target, b.pods...)
	}

	var requests, streams int
	for _, tally := range loads.Stop() {
		requests, streams = requests+tally.Requests, streams+tally.Streams
		w.Must(tally.Lossless())
	}
	t.Logf("%d requests and %d long-lived connections to %d addresses, and none lost", requests, streams, len(loads))
	if _, err := stopKnocking(); err != nil {
		t.Error(err)
	}
	if now := w.Balancers(); !slices.Equal(now, balancers) {
		t.Errorf("the balancers were %v, and are %v", balancers, now)
	}
	for _, call := range w.Cloud.Calls(sim.Match{Writes: true}) {
		ends := strings.HasPrefix(call.Action, "Delete") || strings.HasPrefix(call.Action, "Stop")
		if ends && strings.Contains(call.Action, "Listener") {
			t.Errorf("a port was closed: %s %v", call, call.Params)
		}
	}

	var services []*corev1.Service
	for _, b := range all {
		services = append(services, b.Service)
	}
	w.DeleteService(services...)
	reused, _ := w.Cloud.NLB(guest.balancer.ID)
	if left := w.Leftovers(); len(left) > 0 || reused.ID == "" || len(reused.Listeners)+len(reused.SecurityGroupIDs) > 0 {
		t.Errorf("want the reused NLB alone, and bare; it is %+v, beside %v", reused, left)
	}
	expectNothingRefused(t, w)
}
