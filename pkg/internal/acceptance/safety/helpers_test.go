package safety

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	clb = annotation.CLB
	nlb = annotation.NLB

	ready        = "LoadBalancerReady"
	effective    = "LoadBalancerSettingsEffective"
	synced       = "LoadBalancerBackendsSynced"
	inSync       = "LoadBalancerInSync"
	fullyManaged = "LoadBalancerFullyManaged"

	record      = "alicloud-ccm.io/applied"
	driftPolicy = "alicloud-ccm.io/drift-policy"
	tlsSecret   = "alicloud-ccm.io/tls-secret"
	backendType = "service.beta.kubernetes.io/backend-type"
	preserve    = "preserve-lb-on-delete"
	idLabel     = "service.k8s.alibaba/loadbalancer-id"
	hashLabel   = "service.beta.kubernetes.io/hash"
)

// Two networks, a client in each, and a client in neither.
const (
	office   = "198.51.100.0/24"
	employee = "198.51.100.7"
	partner  = "203.0.113.0/24"
	customer = "203.0.113.7"
	stranger = "192.0.2.200"
)

// bench is a rig on a simulated clock, for Services of one kind.
type bench struct {
	*rig.Rig
	t    *testing.T
	kind annotation.Kind
}

func twoNodes() rig.Options { return rig.Options{Nodes: 2, TLSSecrets: true} }

func runWith(t *testing.T, kind annotation.Kind, options rig.Options, test func(bench)) {
	t.Helper()
	t.Parallel()
	rig.Bubble(t, options, func(t *testing.T, r *rig.Rig) { test(bench{r, t, kind}) })
}

func runBothWith(t *testing.T, options rig.Options, test func(bench)) {
	t.Helper()
	t.Parallel()
	for _, kind := range []annotation.Kind{clb, nlb} {
		t.Run(string(kind), func(t *testing.T) { runWith(t, kind, options, test) })
	}
}

func run(t *testing.T, kind annotation.Kind, test func(bench)) {
	t.Helper()
	runWith(t, kind, twoNodes(), test)
}

func runBoth(t *testing.T, test func(bench)) {
	t.Helper()
	runBothWith(t, twoNodes(), test)
}

// eachCase runs a subtest for each entry of a table.
func eachCase[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Helper()
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

// pick chooses by the kind.
func pick[T any](b bench, forCLB, forNLB T) T {
	if b.kind == clb {
		return forCLB
	}
	return forNLB
}

// wait lets the simulated clock run, and then the controller finish what it is doing.
func (b bench) wait(duration time.Duration) {
	b.t.Helper()
	time.Sleep(duration)
	b.Settle()
}

// rest outlasts lagging reads and the first retries. It starts no audit, which would hide what an edit left undone.
func (b bench) rest() {
	b.t.Helper()
	b.wait(time.Minute)
}

// create makes a Service and rests, so each Service is older than the next by whole seconds.
func (b bench) create(name string, edits ...rig.Edit) *v1.Service {
	b.t.Helper()
	service := b.Create(rig.Service(b.kind, name, edits...))
	b.rest()
	return b.Get(service)
}

// serve is create for a Service that must become ready.
func (b bench) serve(name string, edits ...rig.Edit) *v1.Service {
	b.t.Helper()
	service := b.create(name, edits...)
	b.expectTrue(service, ready)
	return service
}

func (b bench) apply(service *v1.Service, edits ...rig.Edit) {
	b.t.Helper()
	b.Update(service, edits...)
	b.rest()
}

func (b bench) audit() {
	b.t.Helper()
	b.Audit()
	b.rest()
}

func (b bench) restart() {
	b.t.Helper()
	b.Start()
	b.rest()
}

// remove deletes a Service, which must then go.
func (b bench) remove(service *v1.Service) {
	b.t.Helper()
	b.Delete(service)
	b.rest()
	held := b.Get(service)
	if held != nil {
		b.t.Fatalf("%s is still there: %+v", service.Name, held.Status.Conditions)
	}
}

// removeAll deletes Services, after which nothing that the controller made may be left.
func (b bench) removeAll(services ...*v1.Service) {
	b.t.Helper()
	for _, service := range services {
		b.remove(service)
	}
	b.expectNothingLeft()
}

// inherit stops the controller, and leaves a Service as the official one would after edits that it ignores.
func (b bench) inherit(service *v1.Service, ignored ...rig.Edit) {
	b.t.Helper()
	b.Stop()
	b.Update(service, ignored...)
	b.Update(service, leftByOfficial)
}

// leftByOfficial takes off a Service all that the official controller does not write.
func leftByOfficial(s *v1.Service) {
	delete(s.Annotations, record)
	s.Labels[hashLabel] = applied.Hash(s)
	s.Status.Conditions = nil
	s.Status.LoadBalancer.Ingress[0].Ports = nil
}

// Edits.

func tcpPorts(numbers ...int32) rig.Edit {
	var ports []v1.ServicePort
	for _, number := range numbers {
		ports = append(ports, rig.TCP(number))
	}
	return rig.Ports(ports...)
}

// reuse puts a Service and its listeners on an existing instance.
func reuse(id string) rig.Edit { return rig.Annotate("id", id, "force-override-listeners", "true") }

func nodePort(number int32) rig.Edit {
	return func(s *v1.Service) { s.Spec.Ports[0].NodePort = number }
}

func clusterIP(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP }

// endsTLS makes a port an HTTPS or TCPSSL one.
func (b bench) endsTLS(port int) rig.Edit {
	return rig.Annotate("protocol-port", fmt.Sprintf("%s:%d", pick(b, "https", "tcpssl"), port))
}

// certificate uploads one by hand, and names it.
func (b bench) certificate() rig.Edit {
	uploaded := b.Cloud.AddCertificate(sim.Certificate{Product: pick(b, sim.ProductSLB, sim.ProductCAS)})
	return rig.Annotate("cert-id", uploaded.ID)
}

// Objects of the cluster.

// issue puts a new certificate into the Secret web-tls, and returns it.
func (b bench) issue() string {
	b.t.Helper()
	chain, key, err := sim.SelfSigned(time.Now().AddDate(0, 3, 0), "example.com")
	b.Must(err)
	secret := &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "web-tls"},
		Type:       v1.SecretTypeTLS,
		Data:       map[string][]byte{v1.TLSCertKey: []byte(chain), v1.TLSPrivateKeyKey: []byte(key)},
	}
	secrets := b.Client.CoreV1().Secrets("default")
	_, err = secrets.Update(b.t.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(b.t.Context(), secret, metav1.CreateOptions{})
	}
	b.Must(err)
	b.rest()
	return chain
}

// unready is an endpoint whose pod is starting, or has stopped being ready.
func unready(endpoint discoveryv1.Endpoint) discoveryv1.Endpoint {
	endpoint.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false), Terminating: new(false)}
	return endpoint
}

func (b bench) deleteNode(name string) {
	b.t.Helper()
	b.Must(b.Client.CoreV1().Nodes().Delete(b.t.Context(), name, metav1.DeleteOptions{}))
	b.Settle()
}

// What a person does at the console.

func (b bench) console(action string, pairs ...string) sim.Reply {
	b.t.Helper()
	return b.Console(pick(b, sim.ProductSLB, sim.ProductNLB), action, pairs...)
}

// makeInstance makes a private instance.
func (b bench) makeInstance(more ...string) string {
	b.t.Helper()
	if b.kind == clb {
		params := append(more, "AddressType", "intranet", "VSwitchId", sim.VSwitchH)
		return b.console("CreateLoadBalancer", params...).Text("LoadBalancerId")
	}
	params := append(more, "AddressType", "Intranet", "VpcId", sim.VPCID,
		"ZoneMappings.1.ZoneId", sim.ZoneH, "ZoneMappings.1.VSwitchId", sim.VSwitchH,
		"ZoneMappings.2.ZoneId", sim.ZoneI, "ZoneMappings.2.VSwitchId", sim.VSwitchI)
	return b.console("CreateLoadBalancer", params...).Text("LoadbalancerId")
}

// makePort opens a TCP port that leads round robin to a machine called "legacy", and returns its group.
func (b bench) makePort(instance string, port int, description string) string {
	b.t.Helper()
	var group string
	listener := []string{"LoadBalancerId", instance, "ListenerPort", strconv.Itoa(port)}
	if b.kind == clb {
		group = b.console("CreateVServerGroup", "LoadBalancerId", instance, "VServerGroupName", "by-hand").Text("VServerGroupId")
		b.console("CreateLoadBalancerTCPListener",
			append(listener, "Bandwidth", "-1", "Scheduler", "rr", "VServerGroupId", group, "Description", description)...)
		b.console("StartLoadBalancerListener", listener...)
	} else {
		group = b.console("CreateServerGroup", "VpcId", sim.VPCID, "ServerGroupName", "by-hand", "Scheduler", "Rr").Text("ServerGroupId")
		b.console("CreateListener",
			append(listener, "ListenerProtocol", "TCP", "ServerGroupId", group, "ListenerDescription", description)...)
	}
	b.addLegacyBackend(group)
	return group
}

func (b bench) addLegacyBackend(group string) {
	b.t.Helper()
	machine := b.Cloud.AddInstance(sim.Instance{Name: "legacy"})
	if b.kind == clb {
		backends := fmt.Sprintf(`[{"ServerId":%q,"Port":"22","Description":"by-hand"}]`, machine.ID)
		b.console("AddVServerGroupBackendServers", "VServerGroupId", group, "BackendServers", backends)
		return
	}
	b.console("AddServersToServerGroup", "ServerGroupId", group,
		"Servers.1.ServerId", machine.ID, "Servers.1.ServerType", "Ecs", "Servers.1.Port", "22", "Servers.1.Description", "by-hand")
}

// onListener makes a call about the listener of a port.
func (b bench) onListener(action string, port int, pairs ...string) {
	b.t.Helper()
	listener := b.listener(port)
	if b.kind == clb {
		b.console(action, append(pairs, "LoadBalancerId", listener.LoadBalancerID, "ListenerPort", strconv.Itoa(port))...)
		return
	}
	b.console(action, append(pairs, "ListenerId", listener.ID)...)
}

func (b bench) editListener(port int, pairs ...string) {
	b.t.Helper()
	protocol := strings.ToUpper(b.listener(port).Protocol)
	b.onListener(pick(b, "SetLoadBalancer"+protocol+"ListenerAttribute", "UpdateListenerAttribute"), port, pairs...)
}

func (b bench) deleteListenerAction() string {
	return pick(b, "DeleteLoadBalancerListener", "DeleteListener")
}

// timeout is a harmless setting of TCP listeners, as an annotation and as the cloud calls it. Its default is 900.
func (b bench) timeout() (key, attribute string) {
	return pick(b, "established-timeout", "idle-timeout"), pick(b, "EstablishedTimeout", "IdleTimeout")
}

func (b bench) proxyAttribute() string {
	return pick(b, "ProxyProtocolV2Enabled", "ProxyProtocolEnabled")
}

// What the cloud holds. The tests give each port number to one instance only.

// balancer is what the two kinds have in common.
type balancer struct {
	ID, Name, Address string
	Public            bool
	Tags              map[string]string
	Listeners         []sim.Listener
	SecurityGroups    []string
}

func balancers(s sim.Snapshot) []balancer {
	var all []balancer
	for _, i := range s.CLBs {
		all = append(all, balancer{i.ID, i.Name, i.Address, i.AddressType == "internet", i.Tags, i.Listeners, nil})
	}
	for _, i := range s.NLBs {
		public := i.AddressType == "Internet" || i.IPv6AddressType == "Internet"
		all = append(all, balancer{i.ID, i.Name, i.DNSName, public, i.Tags, i.Listeners, i.SecurityGroupIDs})
	}
	return all
}

func balancerIn(s sim.Snapshot, id string) balancer {
	return rig.Find(balancers(s), func(i balancer) bool { return i.ID == id })
}

func (b bench) balancer(id string) balancer { return balancerIn(b.Cloud.Snapshot(), id) }

func listeners(s sim.Snapshot) []sim.Listener {
	var all []sim.Listener
	for _, instance := range balancers(s) {
		all = append(all, instance.Listeners...)
	}
	return all
}

func listenerOn(s sim.Snapshot, port int) sim.Listener {
	return rig.Find(listeners(s), func(l sim.Listener) bool { return l.Port == port })
}

func groupBehind(s sim.Snapshot, port int) sim.ServerGroup {
	id := listenerOn(s, port).GroupID
	return rig.Find(rig.Groups(s), func(g sim.ServerGroup) bool { return g.ID == id })
}

func (b bench) listener(port int) sim.Listener {
	b.t.Helper()
	listener := listenerOn(b.Cloud.Snapshot(), port)
	if listener.ID == "" {
		b.t.Fatalf("nothing listens on port %d", port)
	}
	return listener
}

func (b bench) group(port int) sim.ServerGroup {
	b.t.Helper()
	return groupBehind(b.Cloud.Snapshot(), b.listener(port).Port)
}

// attribute reads a setting of a port in lower case, from its listener or else from its group.
func (b bench) attribute(port int, name string) string {
	b.t.Helper()
	return strings.ToLower(cmp.Or(b.listener(port).Attributes[name], b.group(port).Attributes[name]))
}

// weights maps the backends of a port, by a machine's name or a pod's address, to their weights.
func (b bench) weights(port int) map[string]int {
	b.t.Helper()
	weights := map[string]int{}
	for _, backend := range b.group(port).Backends {
		machine, _ := b.Cloud.Instance(backend.ServerID)
		weights[cmp.Or(machine.Name, backend.IP)] = backend.Weight
	}
	return weights
}

// served is the certificate that a port presents.
func (b bench) served(port int) string {
	b.t.Helper()
	id := b.listener(port).Attributes[pick(b, "ServerCertificateId", "CertificateIds")]
	return rig.Find(b.Cloud.Certificates(), func(c sim.Certificate) bool { return c.ID == id }).CertPEM
}

func runs(listener sim.Listener) bool {
	return listener.ID != "" && !strings.EqualFold(listener.Status, "stopped")
}

// Who gets in, by the vendor's rules.

func covers(source, client string) bool {
	if !strings.Contains(source, "/") {
		return source == client
	}
	return netip.MustParsePrefix(source).Contains(netip.MustParseAddr(client))
}

// listsAdmit applies the access lists of a CLB listener. An empty allow list admits everyone.
func listsAdmit(s sim.Snapshot, listener sim.Listener, client string) bool {
	if listener.Attributes["AclStatus"] != "on" {
		return true
	}
	var entries []sim.ACLEntry
	for _, acl := range s.ACLs {
		if slices.Contains(strings.Split(listener.Attributes["AclId"], ","), acl.ID) {
			entries = append(entries, acl.Entries...)
		}
	}
	listed := slices.ContainsFunc(entries, func(e sim.ACLEntry) bool { return covers(e.CIDR, client) })
	if listener.Attributes["AclType"] == "black" {
		return !listed
	}
	return listed || len(entries) == 0
}

func concerns(rule sim.SecurityRule, listener sim.Listener) bool {
	if rule.Protocol == "ALL" {
		return true
	}
	first, last, _ := strings.Cut(rule.PortRange, "/")
	// The cloud has checked that both are numbers.
	from, _ := strconv.Atoi(first)
	to, _ := strconv.Atoi(last)
	return rule.Protocol == strings.TrimSuffix(listener.Protocol, "SSL") && from <= listener.Port && listener.Port <= to
}

// groupsAdmit applies the security groups of an NLB. The lowest priority number decides, and among equals a Drop.
// A client that no rule matches is admitted.
func groupsAdmit(s sim.Snapshot, listener sim.Listener, client string) bool {
	joined := balancerIn(s, listener.LoadBalancerID).SecurityGroups
	deciding := sim.SecurityRule{Priority: 101, Policy: "Accept"}
	for _, group := range s.SecurityGroups {
		if !slices.Contains(joined, group.ID) {
			continue
		}
		for _, rule := range group.Rules {
			wins := rule.Priority < deciding.Priority || rule.Priority == deciding.Priority && rule.Policy == "Drop"
			if wins && concerns(rule, listener) && covers(rule.Source, client) {
				deciding = rule
			}
		}
	}
	return deciding.Policy == "Accept"
}

func reaches(s sim.Snapshot, client string, listener sim.Listener) bool {
	return runs(listener) && listsAdmit(s, listener, client) && groupsAdmit(s, listener, client)
}

// openTo lists the ports that a client can reach.
func openTo(s sim.Snapshot, client string) []int {
	var ports []int
	for _, listener := range listeners(s) {
		if reaches(s, client, listener) {
			ports = append(ports, listener.Port)
		}
	}
	slices.Sort(ports)
	return ports
}

// Expectations.

func (b bench) equal(what string, got, want any) {
	b.t.Helper()
	diff := gocmp.Diff(want, got, cmpopts.EquateEmpty())
	if diff != "" {
		b.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (b bench) expectTrue(service *v1.Service, conditions ...string) {
	b.t.Helper()
	for _, condition := range conditions {
		b.Expect(service, condition, metav1.ConditionTrue, "")
	}
}

func (b bench) expectFalse(service *v1.Service, condition, reason string, texts ...string) {
	b.t.Helper()
	b.Expect(service, condition, metav1.ConditionFalse, reason, texts...)
}

func (b bench) expectAllTrue(service *v1.Service) {
	b.t.Helper()
	b.expectTrue(service, ready, effective, synced, inSync)
}

// expectOpen names all the ports that a client can reach.
func (b bench) expectOpen(client string, ports ...int) {
	b.t.Helper()
	b.equal("the ports open to "+client, openTo(b.Cloud.Snapshot(), client), ports)
}

// expectServing names all the backends of a port that have some weight.
func (b bench) expectServing(port int, want ...string) {
	b.t.Helper()
	var got []string
	for name, weight := range b.weights(port) {
		if weight > 0 {
			got = append(got, name)
		}
	}
	slices.Sort(got)
	b.equal(fmt.Sprintf("the backends that serve port %d", port), got, want)
}

func (b bench) expectNothingLeft() {
	b.t.Helper()
	b.equal("what is left in the cloud", b.Cloud.Leftovers(), []string{})
}

func (b bench) expectNoWrite(during string, act func()) {
	b.t.Helper()
	b.Cloud.ResetCalls()
	act()
	b.equal("the writes during "+during, b.Cloud.CountByAction(sim.Match{Writes: true}), map[string]int{})
}

// never fails the test if any later state of the cloud is bad, however short it is.
func (b bench) never(what string, bad func(sim.Snapshot) bool) (stop func()) {
	var once sync.Once
	stop = b.Cloud.OnChange(func(s sim.Snapshot) {
		if bad(s) {
			once.Do(func() { b.t.Errorf("at some moment, %s", what) })
		}
	})
	b.t.Cleanup(stop)
	return stop
}

func (b bench) neverOpen(client string, port int) (stop func()) {
	return b.never(fmt.Sprintf("port %d was open to %s", port, client), func(s sim.Snapshot) bool {
		return slices.Contains(openTo(s, client), port)
	})
}

func (b bench) neverShut(client string, port int) (stop func()) {
	return b.never(fmt.Sprintf("port %d was shut to %s", port, client), func(s sim.Snapshot) bool {
		return !slices.Contains(openTo(s, client), port)
	})
}

func (b bench) neverDark(port int) (stop func()) {
	return b.never(fmt.Sprintf("port %d had no listener or no backend of any weight", port), func(s sim.Snapshot) bool {
		weighted := slices.ContainsFunc(groupBehind(s, port).Backends, func(b sim.Backend) bool { return b.Weight > 0 })
		return !runs(listenerOn(s, port)) || !weighted
	})
}
