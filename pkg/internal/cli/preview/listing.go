package preview

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
)

// Listing has Services and their EndpointSlices, for work that needs no nodes or pods. It implements gateways.Backends.
type Listing struct {
	Services []*v1.Service
	byName   map[cache.ObjectName]*v1.Service
	slices   map[cache.ObjectName][]*discoveryv1.EndpointSlice
}

// List reads a namespace, or all for "".
func List(ctx context.Context, client kubernetes.Interface, namespace string) (*Listing, error) {
	services, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the Services: %w", err)
	}
	slices, err := client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the EndpointSlices: %w", err)
	}
	l := &Listing{byName: map[cache.ObjectName]*v1.Service{}, slices: map[cache.ObjectName][]*discoveryv1.EndpointSlice{}}
	for i := range services.Items {
		service := &services.Items[i]
		l.Services = append(l.Services, service)
		l.byName[cache.MetaObjectToName(service)] = service
	}
	for i := range slices.Items {
		name := kubeview.ServiceOf(&slices.Items[i])
		l.slices[name] = append(l.slices[name], &slices.Items[i])
	}
	return l, nil
}

// Service is nil for one that does not exist.
func (l *Listing) Service(name cache.ObjectName) *v1.Service { return l.byName[name] }

// SlicesOf lists the EndpointSlices of a Service.
func (l *Listing) SlicesOf(service *v1.Service) []*discoveryv1.EndpointSlice {
	return l.slices[cache.MetaObjectToName(service)]
}
