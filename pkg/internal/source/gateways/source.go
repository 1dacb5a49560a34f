package gateways

import (
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
)

// Source implements kubeview.Gateways. It has the stand-ins of the Gateways that it is told of.
type Source struct {
	Objects *gatewayview.Objects
	View    *kubeview.View
	Client  gatewayview.Client

	settled atomic.Bool
	mu      sync.RWMutex
	// entries go by the names of Gateways.
	entries map[cache.ObjectName]*entry
}

type entry struct {
	standIn *v1.Service
	targets *targetMemory
}

// NewSource returns a source without stand-ins, which is part of the view from now on.
func NewSource(objects *gatewayview.Objects, view *kubeview.View, client gatewayview.Client) *Source {
	s := &Source{Objects: objects, View: view, Client: client, entries: map[cache.ObjectName]*entry{}}
	view.Gateways = s
	return s
}

// Follow takes a version of a Gateway, which is nil once that is gone. It returns the stand-ins before and after, or nil for none.
func (s *Source) Follow(name cache.ObjectName, gateway *gatewayv1.Gateway) (old, current *v1.Service) {
	if gateway != nil {
		if class := s.Objects.Class(gateway.Spec.GatewayClassName); IsOurs(class) || isMarked(gateway) {
			current = StandIn(gateway, class)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	targets := &targetMemory{}
	if last := s.entries[name]; last != nil {
		old, targets = last.standIn, last.targets
	}
	delete(s.entries, name)
	if current != nil {
		s.entries[name] = &entry{current, targets}
	}
	return old, current
}

// Settle says whether the source has been told of all Gateways that are to be had.
func (s *Source) Settle(settled bool) { s.settled.Store(settled) }

// Settled implements kubeview.Gateways.
func (s *Source) Settled() bool { return s.settled.Load() }

func (s *Source) entry(gateway cache.ObjectName) entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if found := s.entries[gateway]; found != nil {
		return *found
	}
	return entry{targets: &targetMemory{}}
}

// StandIn implements kubeview.Gateways.
func (s *Source) StandIn(name cache.ObjectName) *v1.Service {
	return s.entry(standin.GatewayName(name)).standIn
}

// StandIns lists all of them.
func (s *Source) StandIns() (standIns []*v1.Service) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, e := range s.entries {
		standIns = append(standIns, e.standIn)
	}
	return standIns
}

// StandInsIn implements kubeview.Gateways.
func (s *Source) StandInsIn(namespace string) []*v1.Service {
	return slices.DeleteFunc(s.StandIns(), func(standIn *v1.Service) bool { return standIn.Namespace != namespace })
}

// Naming implements kubeview.Gateways.
func (s *Source) Naming(service cache.ObjectName) (standIns []*v1.Service) {
	for _, route := range s.Objects.RoutesTo(service) {
		for _, gateway := range route.Gateways() {
			if standIn := s.entry(gateway).standIn; standIn != nil && !slices.Contains(standIns, standIn) {
				standIns = append(standIns, standIn)
			}
		}
	}
	return standIns
}

// Routing implements kubeview.Gateways.
func (s *Source) Routing(standIn *v1.Service) standin.Routing {
	resolution := Resolve(standIn, s.Objects)
	routing := resolution.Routing(s.View)
	s.entry(standin.GatewayOf(standIn)).targets.addFormer(routing, resolution, s.View)
	return routing
}
