package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

// Snapshot reads a namespace, or all for "", into a view that no longer changes.
func Snapshot(ctx context.Context, client kubernetes.Interface, namespace string, extras kubeview.Extras) (*kubeview.View, error) {
	// An informer would retry a refusal for ever.
	one := metav1.ListOptions{Limit: 1}
	_, err := client.CoreV1().Services(namespace).List(ctx, one)
	if err == nil {
		_, nodesErr := client.CoreV1().Nodes().List(ctx, one)
		_, slicesErr := client.DiscoveryV1().EndpointSlices(namespace).List(ctx, one)
		err = errors.Join(nodesErr, slicesErr)
	}
	if err == nil && extras.Namespaces {
		_, err = client.CoreV1().Namespaces().List(ctx, one)
	}
	if err != nil {
		return nil, fmt.Errorf("read the cluster: %w", err)
	}
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(namespace))
	view, err := kubeview.New(client, factory, extras)
	if err != nil {
		return nil, err
	}
	view.Namespace = namespace
	// The informers would log their own end as an error.
	ctx, cancel := context.WithCancel(klog.NewContext(ctx, klog.Logger{}))
	defer factory.Shutdown()
	defer cancel()
	factory.StartWithContext(ctx)
	if !view.Wait(ctx) {
		return nil, fmt.Errorf("read the cluster: %w", ctx.Err())
	}
	return view, nil
}

// AssumeEndpoints gives a snapshot the EndpointSlices that Kubernetes would make for a new or edited Service, from today's pods.
func AssumeEndpoints(ctx context.Context, view *kubeview.View, service, live *v1.Service) error {
	samePort := func(a, b v1.ServicePort) bool {
		return a.Name == b.Name && a.Protocol == b.Protocol && a.TargetPort == b.TargetPort
	}
	spec := service.Spec
	sameEndpoints := live != nil && maps.Equal(spec.Selector, live.Spec.Selector) &&
		slices.EqualFunc(spec.Ports, live.Spec.Ports, samePort) && spec.PublishNotReadyAddresses == live.Spec.PublishNotReadyAddresses
	balanced := spec.Type == v1.ServiceTypeLoadBalancer || len(view.GatewaysNaming(cache.MetaObjectToName(service))) > 0
	if sameEndpoints || len(spec.Selector) == 0 || !balanced && spec.ClusterIP != v1.ClusterIPNone {
		return nil
	}
	// The view's pods lack their addresses and ports.
	selected := metav1.ListOptions{LabelSelector: labels.Set(spec.Selector).String()}
	pods, err := view.Client.CoreV1().Pods(service.Namespace).List(ctx, selected)
	if err != nil {
		return fmt.Errorf("read the pods of %s/%s: %w", service.Namespace, service.Name, err)
	}
	store := view.Slices.GetStore()
	for _, slice := range view.SlicesOf(service) {
		err = errors.Join(err, store.Delete(slice))
	}
	for i := range pods.Items {
		for _, slice := range slicesOf(service, &pods.Items[i]) {
			err = errors.Join(err, store.Add(slice))
		}
	}
	return err
}

// slicesOf makes a slice for each address of a pod.
func slicesOf(service *v1.Service, pod *v1.Pod) []*discoveryv1.EndpointSlice {
	if pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed {
		return nil
	}
	var ports []discoveryv1.EndpointPort
	for _, port := range service.Spec.Ports {
		if number := targetPort(port, pod); number != 0 {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &number})
		}
	}
	terminating := pod.DeletionTimestamp != nil
	serving := podinfo.IsTrue(pod, v1.PodReady)
	ready := service.Spec.PublishNotReadyAddresses || serving && !terminating
	conditions := discoveryv1.EndpointConditions{Ready: &ready, Serving: &serving, Terminating: &terminating}

	var hostname *string
	if pod.Spec.Hostname != "" && pod.Spec.Subdomain == service.Name {
		hostname = &pod.Spec.Hostname
	}

	var made []*discoveryv1.EndpointSlice
	for i, ip := range pod.Status.PodIPs {
		family := v1.IPv4Protocol
		if addr, err := netip.ParseAddr(ip.IP); err == nil && addr.Is6() {
			family = v1.IPv6Protocol
		}
		if families := service.Spec.IPFamilies; slices.Contains(families, family) || len(families) == 0 && i == 0 {
			made = append(made, &discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name + ":" + pod.Name + ":" + strconv.Itoa(i),
					Labels: map[string]string{discoveryv1.LabelServiceName: service.Name}},
				AddressType: discoveryv1.AddressType(family), Ports: ports,
				Endpoints: []discoveryv1.Endpoint{{Addresses: []string{ip.IP}, Conditions: conditions, NodeName: &pod.Spec.NodeName,
					Hostname:  hostname,
					TargetRef: &v1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}}},
			})
		}
	}
	return made
}

// targetPort is 0 if the pod has no port of the name.
func targetPort(port v1.ServicePort, pod *v1.Pod) int32 {
	if port.TargetPort.Type == intstr.Int {
		return port.TargetPort.IntVal
	}
	return podinfo.Port(pod, port.TargetPort.StrVal, port.Protocol)
}
