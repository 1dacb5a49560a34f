package plan_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

var (
	kinds    = []alibaba.Kind{alibaba.CLB, alibaba.NLB}
	products = services.Products(0)
	policy   = services.Policy{ClusterID: "c1"}
)

// world is one Service with its cluster and its cloud. It implements services.Cluster.
// Node 1 is the instance i-1, and pod 1 has the address 10.0.0.1 and runs on node 1.
type world struct {
	services.Product
	service *v1.Service
	record  applied.Record
	// Terminating pods still serve. Nodes that are down are not ready.
	nodes, down, pods, terminating []int
	// secret is the fingerprint in the Service's TLS Secret, which is broken without one.
	secret     string
	neighbours []*v1.Service
	// amendments change the model, for what no Service can state.
	amendments []func(*model.Balancer)
	cloud      *cloud
}

// newWorld has an empty cloud, and a Service with the TCP port 80 and two pods on two nodes.
func newWorld(kind alibaba.Kind) *world {
	w := &world{Product: products[kind], nodes: []int{1, 2}, pods: []int{1, 2}, secret: "first"}
	w.service = w.newService("web")
	w.record = applied.Record{Version: applied.Version, UID: w.service.UID}
	w.cloud = &cloud{Observed: &model.Observed{}, traits: w.Traits}
	w.do(ports(80))
	return w
}

func (w *world) newService(name string) *v1.Service {
	service := &v1.Service{}
	service.ObjectMeta = metav1.ObjectMeta{Namespace: "shop", Name: name, UID: "0123456789abcdef0123456789abcdef"}
	service.CreationTimestamp = metav1.Unix(1000, 0)
	service.Annotations = map[string]string{}
	service.Spec = v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Selector: map[string]string{"app": name}}
	if w.Kind == alibaba.NLB {
		service.Spec.LoadBalancerClass = new(services.NLBClass)
	}
	return service
}

func (w *world) Nodes() []*v1.Node {
	var nodes []*v1.Node
	for _, number := range w.nodes {
		ready := v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionTrue}
		if slices.Contains(w.down, number) {
			ready.Status = v1.ConditionFalse
		}
		node := &v1.Node{}
		node.Name = instanceOf(number)
		node.Spec.ProviderID = "cn-hangzhou." + node.Name
		node.Status.Conditions = []v1.NodeCondition{ready}
		nodes = append(nodes, node)
	}
	return nodes
}

func (w *world) NodesAt(id string) []*v1.Node {
	return lists.Only(w.Nodes(), func(node *v1.Node) bool { return node.Name == id })
}

func (w *world) Node(name string) *v1.Node {
	if nodes := w.NodesAt(name); len(nodes) > 0 {
		return nodes[0]
	}
	return nil
}

func (*world) Pod(_, _ string) *v1.Pod           { return nil }
func (*world) HasVirtualNodes() bool             { return false }
func (*world) Sees(string) bool                  { return true }
func (w *world) ServicesOn(string) []*v1.Service { return slices.Clone(w.neighbours) }

func (w *world) KeyPair(_, _ string) (*model.KeyPair, error) {
	if w.secret == "" {
		return nil, errors.New("the Secret has no key")
	}
	return &model.KeyPair{Fingerprint: w.secret}, nil
}

func instanceOf(node int) string { return "i-" + strconv.Itoa(node) }
func addressOf(pod int) string   { return "10.0.0." + strconv.Itoa(pod) }

// balancer is what the Service asks for, after an edit by its user.
func (w *world) balancer() *model.Balancer {
	slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4}
	for _, pod := range w.pods {
		endpoint := discoveryv1.Endpoint{Addresses: []string{addressOf(pod)}, NodeName: new(instanceOf(pod))}
		endpoint.Conditions.Terminating = new(slices.Contains(w.terminating, pod))
		slice.Endpoints = append(slice.Endpoints, endpoint)
	}
	w.service.Annotations[annotation.Record] = w.record.String()
	balancer := &policy.Build(w.Product, w.service, []*discoveryv1.EndpointSlice{slice}, w).Balancer
	balancer.Edited = true
	for _, set := range balancer.Sets {
		for i, backend := range set.Backends {
			if backend.InstanceID == "" {
				set.Backends[i].InterfaceID = "eni-" + backend.IP
			}
		}
	}
	for _, amend := range w.amendments {
		amend(balancer)
	}
	return balancer
}

func (w *world) plan() *plan.Plan     { return plan.New(w.Traits, w.balancer(), w.cloud.Clone()) }
func (w *world) deletion() *plan.Plan { return plan.Deletion(w.Traits, w.balancer(), w.cloud.Clone()) }

// sync applies one plan, and leaves on the Service what the controller would.
func (w *world) sync(t *testing.T) {
	t.Helper()
	balancer := w.balancer()
	planned := plan.New(w.Traits, balancer, w.cloud.Clone())
	if mistakes := slices.Concat(balancer.Problems, planned.Problems).Errors(); len(mistakes) > 0 {
		t.Fatalf("%s cannot be served: %s", w, mistakes)
	}
	w.cloud.run(planned.Steps, nil, nil)

	w.record.Instance = w.cloud.Instance.ID
	w.record.Reused = balancer.Reused()
	w.record.Hash = balancer.Revision
	w.record.Settings = lists.Union(balancer.Keys(), planned.Lingering)
	w.record.Tags = slices.Sorted(maps.Keys(balancer.Tags))
	w.record.SharedGroups = balancer.SharedGroups()
	w.record.Firewall = len(w.cloud.Firewalls) > 0
	w.record.Certificates = len(w.cloud.Certificates) > 0
	ingress := v1.LoadBalancerIngress{IP: w.cloud.Instance.Address}
	for _, port := range w.service.Spec.Ports {
		ingress.Ports = append(ingress.Ports, v1.PortStatus{Port: port.Port, Protocol: port.Protocol})
	}
	w.service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{ingress}
}

// String describes the Service and its cluster, for a test that fails.
func (w *world) String() string {
	spec := w.service.Spec
	var words []string
	for _, port := range spec.Ports {
		words = append(words, fmt.Sprintf("%d/%s>%d>%d", port.Port, port.Protocol, port.NodePort, port.TargetPort.IntVal))
	}
	for _, key := range slices.Sorted(maps.Keys(w.service.Annotations)) {
		if key != annotation.Record {
			words = append(words, strings.TrimPrefix(key, annotation.Of(""))+"="+w.service.Annotations[key])
		}
	}
	return fmt.Sprintf("%s %v %s ranges %v nodes %v pods %v terminating %v",
		w.Kind, words, spec.ExternalTrafficPolicy, spec.LoadBalancerSourceRanges, w.nodes, w.pods, w.terminating)
}

// edit is a change of the Service, the cluster or the cloud.
type edit func(*world)

func (w *world) do(edits ...edit) {
	for _, change := range edits {
		if change != nil {
			change(w)
		}
	}
}

func all(edits ...edit) edit { return func(w *world) { w.do(edits...) } }

// ports gives the Service TCP ports. The port 80 has the node port 30080 and the target port 8080.
func ports(numbers ...int32) edit {
	return func(w *world) {
		w.service.Spec.Ports = nil
		for _, number := range numbers {
			port := v1.ServicePort{Protocol: v1.ProtocolTCP, Port: number, NodePort: 30000 + number}
			port.TargetPort = intstr.FromInt32(8000 + number)
			w.service.Spec.Ports = append(w.service.Spec.Ports, port)
		}
	}
}

// annotate sets an annotation, or removes it if the value is empty.
func annotate(key setting.Key, value string) edit {
	return func(w *world) {
		w.service.Annotations[annotation.Of(key)] = value
		if value == "" {
			delete(w.service.Annotations, annotation.Of(key))
		}
	}
}

func nodes(numbers ...int) edit       { return func(w *world) { w.nodes = numbers } }
func down(numbers ...int) edit        { return func(w *world) { w.down = numbers } }
func pods(numbers ...int) edit        { return func(w *world) { w.pods = numbers } }
func terminating(numbers ...int) edit { return func(w *world) { w.terminating = numbers } }
func secret(fingerprint string) edit  { return func(w *world) { w.secret = fingerprint } }
func nodePort(number int32) edit      { return func(w *world) { w.service.Spec.Ports[0].NodePort = number } }

func ranges(texts ...string) edit {
	return func(w *world) { w.service.Spec.LoadBalancerSourceRanges = texts }
}

func amend(change func(*model.Balancer)) edit {
	return func(w *world) { w.amendments = append(w.amendments, change) }
}

func podBackends(w *world) { w.do(annotate(annotation.BackendType, "eni")) }

func local(w *world) {
	w.service.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyLocal
	w.service.Spec.HealthCheckNodePort = 32000
}

// tls ends TLS on the port 443, with the certificate of the Secret.
func tls(w *world) {
	w.do(annotate(annotation.ProtocolPort, strings.ToLower(string(w.TLSProtocol))+":443"))
	w.do(annotate(annotation.TLSSecret, "web-tls"))
}

// redirect sends the clients of the port 80 to HTTPS.
func redirect(w *world) {
	w.do(tls, annotate(annotation.ProtocolPort, "http:80,https:443"), annotate(setting.ForwardPort, "80:443"))
}

// The user's instance has a listener of theirs, with a group and a backend.
var (
	usersListener = model.Listener{Port: tcp(9000), Description: "by hand", GroupID: "theirs"}
	usersMember   = model.Member{Target: model.Target{Type: model.InstanceMember, ID: "i-theirs", Port: 90}, Weight: 100, Description: "db"}
)

func tcp(number int32) model.Port { return model.Port{Protocol: setting.TCP, Number: number} }

// reuse names the user's instance, and lets the Service manage listeners on it.
func reuse(w *world) {
	id := map[alibaba.Kind]string{alibaba.CLB: "lb-theirs", alibaba.NLB: "nlb-theirs"}[w.Kind]
	w.cloud.Instance = w.cloud.newInstance(id, nil, nil)
	w.cloud.Listeners = []model.Listener{usersListener}
	group := model.Group{ID: usersListener.GroupID, Name: "theirs", Members: []model.Member{usersMember}}
	group.Settings = w.Defaults(setting.Group, setting.TCP)
	w.cloud.Groups = []model.Group{group}
	w.do(annotate(annotation.ID, id), annotate(annotation.ForceOverrideListeners, "true"))
}

// share puts the backends of the port 80 into the user's group.
func share(w *world) {
	id := map[alibaba.Kind]string{alibaba.CLB: "rsp-theirs", alibaba.NLB: "sgp-theirs"}[w.Kind]
	w.do(reuse, annotate(annotation.ForceOverrideListeners, ""), annotate(annotation.VGroupPort, id+":80"))
	w.cloud.Groups[0].ID = id
	w.cloud.Listeners[0].GroupID = id
}

// foreignMember adds the user's backend to the group of the last listener.
func foreignMember(w *world) {
	group := w.cloud.Group(w.cloud.Listeners[len(w.cloud.Listeners)-1].GroupID)
	group.Members = append(slices.Clone(group.Members), usersMember)
}

func (*world) Routing(*v1.Service) standin.Routing { return standin.Routing{} }
