package rig

import (
	"cmp"
	"errors"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
)

var errUnreachable = errors.New("the connection is lost")

// Bubble runs a test on a rig whose clock is that of testing/synctest, and whose cloud needs no socket.
// Waiting is then free and exact, so the controller has its real delays, and a job takes a second.
func Bubble(t *testing.T, options Options, test func(*testing.T, *Rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		options.Cloud.InMemory = true
		options.Cloud.JobTime = cmp.Or(options.Cloud.JobTime, time.Second)
		// The clock stops with the test, so whatever still sleeps must wake before that.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		test(t, New(t, options))
	})
}

func (r *Rig) inBubble() bool { return r.Options.Cloud.InMemory }

// Crash cuts the controller of a Bubble off from the cloud and the cluster at once, as a kill does. Unlike
// Stop, it may be called from a fault. Start replaces the controller.
func (r *Rig) Crash() {
	r.crashed.Store(true)
}

// Crashed reports whether Crash was called since the last start.
func (r *Rig) Crashed() bool { return r.crashed.Load() }

// RefusePatches makes the cluster refuse the controller's writes in a Bubble, or ends that. The rig's own helpers still work.
func (r *Rig) RefusePatches(refuse bool) { r.refusing.Store(refuse) }

func (r *Rig) guardPatches() {
	r.Client.PrependReactor("patch", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return r.crashed.Load() || r.refusing.Load(), nil, errUnreachable
	})
}

// reuseWatchers gives a restarted controller the watchers of the last one. The fake client keeps
// every watcher and its buffer for good, which a test that measures memory would take for a leak.
func reuseWatchers(client *clienttesting.Fake, s *store) {
	type scope struct{ resource, namespace string }
	var mu sync.Mutex
	watchers := map[scope]*watch.RaceFreeFakeWatcher{}
	client.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		mu.Lock()
		defer mu.Unlock()
		key := scope{action.GetResource().Resource, action.GetNamespace()}
		if watcher := watchers[key]; watcher != nil && watcher.IsStopped() {
			watcher.Reset()
			return true, watcher, nil
		}
		watcher, err := s.Watch(action.GetResource(), action.GetNamespace())
		watchers[key], _ = watcher.(*watch.RaceFreeFakeWatcher)
		return true, watcher, err
	})
}

// memoryTransport leads to the cloud until a crash.
type memoryTransport struct{ rig *Rig }

func (m memoryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if m.rig.Crashed() {
		return nil, errUnreachable
	}
	return m.rig.Cloud.RoundTrip(request)
}

// Forget drops the rig's own records of calls, jobs, events and logs, for a test that measures memory.
func (r *Rig) Forget() {
	r.Cloud.ResetCalls()
	r.Cloud.ExpireJobs()
	r.Client.ClearActions()
	if r.GatewayClient != nil {
		r.GatewayClient.ClearActions()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = nil
	r.log.Reset()
}
