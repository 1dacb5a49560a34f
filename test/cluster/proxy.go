package cluster

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// syncService programs the node ports of one Service, as kube-proxy would on every node.
func (k *Kubelet) syncService(_ context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return err
	}
	service, err := k.services.Services(name.Namespace).Get(name.Name)
	if apierrors.IsNotFound(err) {
		k.Network.RemoveService(key)
		return nil
	} else if err != nil {
		return err
	}
	objects, err := k.slices.ByIndex(byService, key)
	if err != nil {
		return err
	}
	programmed := network.Service{
		Local:           service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		HealthCheckPort: int(service.Spec.HealthCheckNodePort),
	}
	for _, port := range service.Spec.Ports {
		var endpoints []network.Endpoint
		for _, object := range objects {
			endpoints = append(endpoints, endpointsOf(object.(*discoveryv1.EndpointSlice), port.Name)...)
		}
		slices.SortFunc(endpoints, func(a, b network.Endpoint) int { return a.Address.Compare(b.Address) })
		programmed.Ports = append(programmed.Ports, network.NodePort{
			Protocol:  network.Protocol(port.Protocol),
			Port:      int(port.NodePort),
			Endpoints: slices.Compact(endpoints),
		})
	}
	k.Network.SetService(key, programmed)
	return nil
}

func endpointsOf(slice *discoveryv1.EndpointSlice, portName string) []network.Endpoint {
	i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == portName })
	if i < 0 || slice.Ports[i].Port == nil {
		return nil
	}
	var endpoints []network.Endpoint
	for _, e := range slice.Endpoints {
		if ip, err := netip.ParseAddr(e.Addresses[0]); err == nil {
			endpoints = append(endpoints, network.Endpoint{
				Address:     netip.AddrPortFrom(ip, uint16(*slice.Ports[i].Port)),
				Node:        ptr.Deref(e.NodeName, ""),
				Ready:       ptr.Deref(e.Conditions.Ready, true),
				Serving:     ptr.Deref(e.Conditions.Serving, true),
				Terminating: ptr.Deref(e.Conditions.Terminating, false),
			})
		}
	}
	return endpoints
}
