package rig

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/retry"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// PodPort is the target port of the ports that TCP and UDP make.
const PodPort = 8080

// Edit changes a Service.
type Edit = func(*v1.Service)

// Service builds a LoadBalancer Service in the namespace default, with TCP port 80.
func Service(kind alibaba.Kind, name string, edits ...Edit) *v1.Service {
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Selector: map[string]string{"app": name}, Ports: []v1.ServicePort{TCP(80)}}}
	if kind == alibaba.NLB {
		service.Spec.LoadBalancerClass = new("alibabacloud.com/nlb")
	}
	for _, edit := range edits {
		edit(service)
	}
	return service
}

// TCP is a Service port named tcp-PORT.
func TCP(port int32) v1.ServicePort { return servicePort(v1.ProtocolTCP, port) }

// UDP is a Service port named udp-PORT.
func UDP(port int32) v1.ServicePort { return servicePort(v1.ProtocolUDP, port) }

func servicePort(protocol v1.Protocol, port int32) v1.ServicePort {
	return v1.ServicePort{Name: fmt.Sprintf("%s-%d", strings.ToLower(string(protocol)), port), Protocol: protocol, Port: port, TargetPort: intstr.FromInt32(PodPort)}
}

// Ports replaces the ports. Those that keep their name keep their node port.
func Ports(ports ...v1.ServicePort) Edit {
	return func(s *v1.Service) {
		next := slices.Clone(ports)
		for i := range next {
			if j := slices.IndexFunc(s.Spec.Ports, func(p v1.ServicePort) bool { return p.Name == next[i].Name }); j >= 0 && next[i].NodePort == 0 {
				next[i].NodePort = s.Spec.Ports[j].NodePort
			}
		}
		s.Spec.Ports = next
	}
}

// Annotate sets annotations from pairs of key and value. A key without a slash gets the usual prefix.
func Annotate(pairs ...string) Edit {
	return func(s *v1.Service) {
		for pair := range slices.Chunk(pairs, 2) {
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, annotation.Of(setting.Key(pair[0])), pair[1])
		}
	}
}

// Unannotate removes annotations, named as for Annotate.
func Unannotate(keys ...string) Edit {
	return func(s *v1.Service) {
		for _, key := range keys {
			delete(s.Annotations, annotation.Of(setting.Key(key)))
		}
	}
}

// ENI makes pods the backends.
func ENI(s *v1.Service) { Annotate(string(annotation.BackendType), "eni")(s) }

// Local sets the external traffic policy Local.
func Local(s *v1.Service) { s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyLocal }

// SourceRanges sets spec.loadBalancerSourceRanges.
func SourceRanges(ranges ...string) Edit {
	return func(s *v1.Service) { s.Spec.LoadBalancerSourceRanges = ranges }
}

// Create creates a Service, and returns it as the controller has left it.
func (r *Rig) Create(service *v1.Service) *v1.Service {
	r.t.Helper()
	_, err := r.Client.CoreV1().Services(service.Namespace).Create(r.t.Context(), service, metav1.CreateOptions{})
	r.Must(err)
	r.Settle()
	return r.Get(service)
}

// Update changes a Service, and returns it as the controller has left it.
func (r *Rig) Update(service *v1.Service, edits ...Edit) *v1.Service {
	r.t.Helper()
	r.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		changed := r.Get(service)
		for _, edit := range edits {
			edit(changed)
		}
		_, err := r.Client.CoreV1().Services(service.Namespace).Update(r.t.Context(), changed, metav1.UpdateOptions{})
		return err
	}))
	r.Settle()
	return r.Get(service)
}

// Delete deletes a Service, and returns it if a finalizer still holds it.
func (r *Rig) Delete(service *v1.Service) *v1.Service {
	r.t.Helper()
	r.Must(r.Client.CoreV1().Services(service.Namespace).Delete(r.t.Context(), service.Name, metav1.DeleteOptions{}))
	r.Settle()
	return r.Get(service)
}

// Get reads a Service afresh. It is nil if the Service is gone.
func (r *Rig) Get(service *v1.Service) *v1.Service {
	r.t.Helper()
	found, err := r.Client.CoreV1().Services(service.Namespace).Get(r.t.Context(), service.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	r.Must(err)
	return found
}

// Expect fails the test unless a Service now has a condition with a status, a reason (any, if empty) and all the texts.
// On a cloud whose reads lag, the condition may come that much later.
func (r *Rig) Expect(service *v1.Service, conditionType string, status metav1.ConditionStatus, reason string, texts ...string) {
	r.t.Helper()
	holds := func() bool {
		c := meta.FindStatusCondition(r.Get(service).Status.Conditions, conditionType)
		return c != nil && c.Status == status && (reason == "" || c.Reason == reason) &&
			!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(c.Message, text) })
	}
	if !holds() {
		r.CatchUp()
	}
	if !holds() {
		r.t.Fatalf("%s: want %s=%s %s %q, got %+v", service.Name, conditionType, status, reason, texts, r.Get(service).Status.Conditions)
	}
}

const instanceLabel = "service.k8s.alibaba/loadbalancer-id"

// CLB returns the instance that a Service's label names.
func (r *Rig) CLB(service *v1.Service) sim.CLB {
	r.t.Helper()
	service = r.Get(service)
	instance, found := r.Cloud.CLB(service.Labels[instanceLabel])
	if !found {
		r.t.Fatalf("%s has no CLB: %+v", service.Name, service.Status.Conditions)
	}
	return instance
}

// NLB returns the instance that a Service's label names.
func (r *Rig) NLB(service *v1.Service) sim.NLB {
	r.t.Helper()
	service = r.Get(service)
	instance, found := r.Cloud.NLB(service.Labels[instanceLabel])
	if !found {
		r.t.Fatalf("%s has no NLB: %+v", service.Name, service.Status.Conditions)
	}
	return instance
}

// Groups lists the server groups of both kinds.
func Groups(s sim.Snapshot) []sim.ServerGroup {
	groups := slices.Clone(s.NLBGroups)
	for _, instance := range s.CLBs {
		groups = append(groups, instance.Groups...)
	}
	return groups
}

// Find returns the first item that matches, or the zero value.
func Find[T any](items []T, matches func(T) bool) (found T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return found
}

// Console edits the cloud from outside, with parameters as pairs of name and value.
func (r *Rig) Console(product, action string, pairs ...string) sim.Reply {
	r.t.Helper()
	params := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		params[pair[0]] = pair[1]
	}
	reply, err := r.Cloud.Console(product, action, params)
	r.Must(err)
	return reply
}

// AddNode starts an instance and registers it as a node that is initialised and ready.
func (r *Rig) AddNode(name string, edits ...func(*v1.Node)) sim.Instance {
	r.t.Helper()
	instance := r.Cloud.AddInstance(sim.Instance{Name: name})
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelTopologyZone: instance.Zone}},
		Spec: v1.NodeSpec{ProviderID: sim.Region + "." + instance.ID},
		Status: v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: instance.PrivateIP}}}}
	for _, edit := range edits {
		edit(node)
	}
	_, err := r.Client.CoreV1().Nodes().Create(r.t.Context(), node, metav1.CreateOptions{})
	r.Must(err)
	r.Settle()
	return instance
}

// Virtual makes a node a virtual one.
func Virtual(node *v1.Node) { node.Labels["type"], node.Spec.ProviderID = "virtual-kubelet", "" }

// UpdateNode changes a node, its status included.
func (r *Rig) UpdateNode(name string, edit func(*v1.Node)) {
	r.t.Helper()
	node, err := r.Client.CoreV1().Nodes().Get(r.t.Context(), name, metav1.GetOptions{})
	r.Must(err)
	edit(node)
	_, err = r.Client.CoreV1().Nodes().Update(r.t.Context(), node, metav1.UpdateOptions{})
	r.Must(err)
	r.Settle()
}

// InstanceID is the ECS instance of a node, or empty if it has none.
func (r *Rig) InstanceID(node string) string {
	found, err := r.Client.CoreV1().Nodes().Get(r.t.Context(), node, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	_, id, _ := strings.Cut(found.Spec.ProviderID, ".")
	return id
}

// Pod is a ready endpoint on a node. Its address is put on one of the node's interfaces.
func (r *Rig) Pod(node, address string) discoveryv1.Endpoint {
	r.Cloud.AddPodAddress(r.InstanceID(node), address)
	name := "pod-" + strings.NewReplacer(".", "-", ":", "-").Replace(address)
	return discoveryv1.Endpoint{Addresses: []string{address}, NodeName: &node,
		TargetRef:  &v1.ObjectReference{Kind: "Pod", Name: name, UID: types.UID(name + "-" + node)},
		Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)}}
}

// Terminating is an endpoint whose pod is being deleted, and still serves.
func Terminating(e discoveryv1.Endpoint) discoveryv1.Endpoint {
	e.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
	return e
}

// SetEndpoints gives a Service, which need not exist yet, one IPv4 slice with its ports at PodPort.
func (r *Rig) SetEndpoints(service *v1.Service, endpoints ...discoveryv1.Endpoint) {
	r.t.Helper()
	r.SetSlice(Slice(service, "main", endpoints...))
}

// Slice builds one of a Service's slices.
func Slice(service *v1.Service, suffix string, endpoints ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, Endpoints: endpoints,
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name + "-" + suffix, Labels: map[string]string{discoveryv1.LabelServiceName: service.Name}}}
	for _, port := range service.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: new(port.Name), Protocol: new(port.Protocol), Port: new(int32(PodPort))})
	}
	return slice
}

// SetSlice creates or replaces a slice.
func (r *Rig) SetSlice(slice *discoveryv1.EndpointSlice) {
	r.t.Helper()
	client := r.Client.DiscoveryV1().EndpointSlices(slice.Namespace)
	_, err := client.Update(r.t.Context(), slice, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = client.Create(r.t.Context(), slice, metav1.CreateOptions{})
	}
	r.Must(err)
	r.Settle()
}
