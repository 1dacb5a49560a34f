package gateways

import (
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// formerTime bounds how long a Service that a route has dropped can go on carrying its traffic.
const formerTime = 2 * time.Minute

// targetMemory knows where the ports of one Gateway have led. A new leader does not, and so moves their traffic at once.
type targetMemory struct {
	mu sync.Mutex
	// droppedAt is zero for the present targets.
	droppedAt map[link]time.Time
}

// link is a listener's way to a port of a Service.
type link struct {
	listener model.Port
	service  cache.ObjectName
	port     string
}

// addFormer notes the targets of a routing, and gives its ports those that they had until lately.
func (m *targetMemory) addFormer(routing standin.Routing, resolution *Resolution, backends Backends) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := map[link]time.Time{}
	for number, port := range routing.Ports {
		for _, target := range port.Targets {
			next[link{number, cache.MetaObjectToName(target.Service), target.Port.Name}] = time.Time{}
		}
	}
	for earlier, at := range m.droppedAt {
		if at.IsZero() {
			at = time.Now()
		}
		port, listens := routing.Ports[earlier.listener]
		service := backends.Service(earlier.service)
		if _, present := next[earlier]; present || !listens || service == nil || time.Since(at) > formerTime {
			continue
		}
		next[earlier] = at
		i := slices.IndexFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return p.Name == earlier.port })
		if i >= 0 && len(port.Targets) > 0 && resolution.mayFollow(earlier) {
			port.Former = append(port.Former, standin.Target{Service: service, Port: service.Spec.Ports[i], Slices: backends.SlicesOf(service)})
			routing.Ports[earlier.listener] = port
		}
	}
	m.droppedAt = next
}

// mayFollow reports whether the route that now has a link's listener could name its Service.
// Otherwise the traffic is not that Service's to carry, not even for a moment.
func (r *Resolution) mayFollow(earlier link) bool {
	return slices.ContainsFunc(r.Listeners, func(l *Listener) bool {
		return l.ServedPort() == earlier.listener && len(l.Routes) > 0 &&
			permits(r.objects, l.Routes[0].Kind, l.Routes[0].Namespace, "Service", earlier.service)
	})
}
