package rig

import (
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
// There is no rig on the real clock, where the load of the machine would decide which timers fire during a test.
func Bubble(t *testing.T, options Options, test func(*testing.T, *Rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		// The clock stops with the test, so whatever still sleeps must wake before that.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		test(t, newRig(t, startCloud(t, options.Cloud), options))
	})
}

// Crash cuts the controller off from the cloud and the cluster at once, as a kill does. Unlike
// Stop, it may be called from a fault. Start replaces the controller.
func (r *Rig) Crash() {
	r.crashed.Store(true)
}

// Crashed reports whether Crash was called since the last start.
func (r *Rig) Crashed() bool { return r.crashed.Load() }

// RefusePatches makes the cluster refuse the controller's writes, or ends that. The rig's own helpers still work.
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
