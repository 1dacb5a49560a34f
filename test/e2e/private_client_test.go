package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// nameClient looks a name up for each of its requests, and retries nothing.
type nameClient struct {
	t     *testing.T
	w     *world.World
	name  string
	watch *sim.NameWatch
	stop  func()

	mu sync.Mutex
	// served counts by address.
	served           map[string]int
	requests, misses int
	firstLoss        error
}

func startNameClient(t *testing.T, w *world.World, name string) *nameClient {
	t.Helper()
	c := &nameClient{t: t, w: w, name: name, watch: w.Cloud.WatchName(name, "A"), served: map[string]int{}}
	asking, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(world.RequestPause / 2); asking.Err() == nil; <-tick {
			c.request()
		}
	})
	c.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(c.stop)
	c.awaitRequests()
	return c
}

func (c *nameClient) request() {
	addresses, err := c.w.LookUp(c.name)
	for _, address := range addresses {
		_, failure := c.w.TargetAt(address, 80).Ask(c.w.Context())
		err = errors.Join(err, failure)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	switch {
	case err != nil && c.firstLoss == nil:
		c.firstLoss = fmt.Errorf("at %s: %w", time.Now().Format("15:04:05.000"), err)
	case err == nil && len(addresses) == 0:
		c.misses++
	case err == nil:
		for _, address := range addresses {
			c.served[address]++
		}
	}
}

// awaitRequests waits for a request that begins from now on, so that none to an earlier address is under way.
func (c *nameClient) awaitRequests() {
	count := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.requests
	}
	enough := count() + 2
	c.w.Eventually("requests to "+c.name, func() error {
		if count() < enough {
			return errors.New("none has ended")
		}
		return nil
	})
}

// finish judges a client that has seen one move.
func (c *nameClient) finish(old string, fresh []string) {
	c.t.Helper()
	c.awaitRequests()
	c.stop()
	c.t.Logf("%s: %d lookups, %d without an answer; requests served: %v", c.name, c.requests, c.misses, c.served)
	if c.firstLoss != nil {
		c.t.Errorf("a request to %s was lost %v", c.name, c.firstLoss)
	}
	if want := slices.Sorted(slices.Values(append(fresh, old))); !slices.Equal(slices.Sorted(maps.Keys(c.served)), want) {
		c.t.Errorf("requests to %s were served by %v, want %v", c.name, c.served, want)
	}
	// A zone that changes no record's type forces one gap, between the A record and the CNAME.
	gaps := 0
	if c.w.Cloud.Answers().Records.FixedTypes {
		gaps = 1
	}
	if c.watch.Gaps() != gaps || gaps == 0 && c.misses > 0 {
		c.t.Errorf("%s missed %d lookups, and went through %+v; want %d gaps", c.name, c.misses, c.watch.States(), gaps)
	}
}
