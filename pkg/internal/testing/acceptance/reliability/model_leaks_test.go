package reliability

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// heapSlack is how much the heap may grow without a leak, as maps and metrics still do a little.
const heapSlack = 512 << 10

// footprint is what the process and the cloud hold while there is no Service.
type footprint struct {
	goroutines int
	heap       uint64
	// leftovers are the resources that the controller made.
	leftovers []string
	// cloud also shows what it left within the user's resources, such as backends, tags and settings.
	cloud []string
}

func (m *player) measure() footprint {
	time.Sleep(time.Minute)
	runtime.GC()
	runtime.GC() // The second run empties the pools.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	account := m.Cloud.Snapshot()
	return footprint{goroutines: runtime.NumGoroutine(), heap: memory.HeapAlloc, leftovers: m.Cloud.Leftovers(), cloud: portrait(account)}
}

func (f footprint) leaksSince(baseline footprint) []string {
	var leaks []string
	if len(f.leftovers) > 0 {
		leaks = append(leaks, fmt.Sprint("resources are left: ", f.leftovers))
	}
	if !slices.Equal(baseline.cloud, f.cloud) {
		leaks = append(leaks, "the account has changed:\n"+difference(baseline.cloud, f.cloud))
	}
	if f.goroutines > baseline.goroutines {
		leaks = append(leaks, fmt.Sprintf("goroutines are up from %d to %d", baseline.goroutines, f.goroutines))
	}
	if f.heap > baseline.heap+heapSlack {
		leaks = append(leaks, fmt.Sprintf("the heap is up from %d to %d KiB", baseline.heap>>10, f.heap>>10))
	}
	return leaks
}

// This test measures the whole process, so it does not run in parallel.
func TestTheLeakCheckSeesEachSortOfLeak(t *testing.T) {
	for _, kind := range rig.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			rig.Bubble(t, modelOptions(), func(_ *testing.T, r *rig.Rig) {
				r.Kind = kind
				leakInEachWay(r)
			})
		})
	}
}

func leakInEachWay(r *rig.Rig) {
	m := newModel(r, 1, &tally{})
	baseline := m.measure()
	expect := func(text string) {
		r.T.Helper()
		found := strings.Join(m.measure().leaksSince(baseline), "\n")
		if !strings.Contains(found, text) {
			r.T.Errorf("the leak check does not say %q, but %q", text, found)
		}
	}

	ballast := make([]byte, 4*heapSlack)
	expect("the heap is up")
	runtime.KeepAlive(ballast)

	go func() { <-r.T.Context().Done() }()
	expect("goroutines are up")

	// Nothing is created for a Service that only fills the user's group, so Leftovers alone would miss this.
	group := r.MakeGroup(m.shared[r.Kind], "shared")
	baseline = m.measure()
	r.Create(rig.Service(r.Kind, "joins", rig.Annotate("id", m.shared[r.Kind], "vgroup-port", group+":80")))
	expect("sim.Backend shared")

	r.Create(rig.Service(r.Kind, "listens", rig.Annotate("id", m.shared[r.Kind], "force-override-listeners", "true")))
	expect(string(r.Kind) + " listener ")
	expect(string(r.Kind) + " server group ")
}
