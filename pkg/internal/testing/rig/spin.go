package rig

import (
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
)

// maxSyncsPerSecond is above what the changes of any test call for.
const maxSyncsPerSecond = 100

// spinCheck fails a test in which the controller syncs a Service over and over.
// That makes no cloud call and takes no time on a simulated clock, so nothing else would show it.
type spinCheck struct {
	t testing.TB
	// next may be nil.
	next service.Observer

	mu sync.Mutex
	// syncs counts those of each Service within second.
	second time.Time
	syncs  map[cache.ObjectName]int
	failed bool
}

// Synced implements service.Observer.
func (c *spinCheck) Synced(s *v1.Service, b *reconcile.Balancer) {
	c.count(cache.MetaObjectToName(s))
	if c.next != nil {
		c.next.Synced(s, b)
	}
}

// Gone implements service.Observer.
func (c *spinCheck) Gone(name cache.ObjectName) {
	if c.next != nil {
		c.next.Gone(name)
	}
}

func (c *spinCheck) count(name cache.ObjectName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now().Truncate(time.Second)
	if !now.Equal(c.second) {
		c.second = now
		c.syncs = map[cache.ObjectName]int{}
	}
	c.syncs[name]++
	if c.syncs[name] > maxSyncsPerSecond && !c.failed {
		c.failed = true
		c.t.Errorf("%s was synced over %d times in the second at %s", name, maxSyncsPerSecond, now.UTC().Format(time.TimeOnly))
	}
}
