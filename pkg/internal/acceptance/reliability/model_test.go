package reliability

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

var (
	firstSeed = flag.Uint64("model.seed", 1, "the first seed of the model test")
	seeds     = flag.Uint64("model.seeds", 2, "how many seeds the model test runs")
	steps     = flag.Int("model.steps", 150, "steps for each seed")
)

const (
	slots     = 4
	nodeCount = 4
	// warmUp is the number of steps after which caches and metrics have their size.
	warmUp = 1000
)

type pod struct {
	ip, node    string
	terminating bool
}

// app is a Service with its pods: what the user has asked for.
type app struct {
	console
	name        string
	slot        int
	reused      bool
	ports       []int
	mode        string
	ranges      []string
	tag, policy string
	pods        []pod

	// These hold what happened since the last rest, when writes that were on their way may still follow an older wish.
	droppedPorts map[int]bool
	// wasReady has the addresses and the nodes of pods that were ready, and lostPod the nodes that lost one.
	wasReady, lostPod            map[string]bool
	wasEmpty, tampered, deleting bool
	// restricted is set from when the source ranges must be in force.
	restricted bool
}

// addition is something that a person has put on a balancer.
type addition struct {
	console
	// owner is the Service whose instance or group it is in, if any.
	owner           *app
	instance, group string
	// port is 0 for a backend in a Service's group.
	port int
	// looks is how it must stay.
	looks string
}

// model plays users, people at the console and bad luck, and knows what the cloud should hold.
type model struct {
	*rig.Rig
	t        *testing.T
	random   *rand.Rand
	restarts bool
	trace    []string
	serial   int

	machines map[string]sim.Instance
	stranger sim.Instance
	reused   map[annotation.Kind]string
	// needsAudit is set by what only an audit is promised to mend, and unseen by a write that reads do not show at once.
	needsAudit, unseen bool

	// mu guards what the invariants read. It is never held during a call to the cloud.
	mu        sync.Mutex
	apps      [slots]*app
	nodes     map[string]*v1.Node
	lostNodes map[string]bool
	additions []*addition
	previous  sim.Snapshot
	states    int
}

func newModel(t *testing.T, r *rig.Rig, seed uint64, restarts bool) *model {
	m := &model{Rig: r, t: t, random: rand.New(rand.NewPCG(seed, 0)), restarts: restarts, // It must be repeatable.
		machines: map[string]sim.Instance{}, reused: map[annotation.Kind]string{}, nodes: map[string]*v1.Node{}, lostNodes: map[string]bool{}}
	m.stranger = r.Cloud.AddInstance(sim.Instance{})
	for i := range nodeCount {
		name := fmt.Sprint("node-", i)
		m.machines[name] = r.AddNode(name, func(node *v1.Node) { m.nodes[name] = node })
	}
	for _, kind := range kinds() {
		c := console{Rig: r, kind: kind}
		m.reused[kind] = c.createInstance()
		m.protect(&addition{console: c, instance: m.reused[kind], port: 22, group: c.addForeignPort(m.reused[kind], 22, m.stranger)})
	}
	r.Cloud.OnChange(m.checkInvariants)
	return m
}

func (m *model) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
}

func (m *model) note(format string, args ...any) {
	m.trace = append(m.trace, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func oneOf[T any](m *model, items ...T) T { return items[m.random.IntN(len(items))] }

func (m *model) live() []*app {
	return slices.DeleteFunc(slices.Clone(m.apps[:]), func(a *app) bool { return a == nil || a.deleting })
}

// rest ends all faults, lets the controller finish, and checks the outcome.
func (m *model) rest() {
	m.note("rest")
	m.Cloud.ClearFaults()
	m.Cloud.SetOutage(false)
	m.RefusePatches(false)
	// A call that is already on its way may still kill the controller.
	for m.Converge(); m.Crashed(); m.Converge() {
		m.revive()
	}
	time.Sleep(lag + time.Second)
	if m.needsAudit {
		m.Audit()
	}
	m.Converge()
	m.checkConverged()
	before := len(writes(m.Rig))
	if m.Audit(); len(writes(m.Rig)) > before {
		m.t.Errorf("a further sync wrote %v", writes(m.Rig)[before:])
	}
	m.stopIfFailed()

	m.change(func() {
		for slot, a := range m.apps {
			if a != nil && a.deleting {
				m.apps[slot] = nil
			} else if a != nil {
				a.forgetThePast()
			}
		}
		clear(m.lostNodes)
	})
	m.needsAudit, m.unseen, m.trace = false, false, nil
	m.withdrawAdditions()
	m.Forget()
}

func (a *app) forgetThePast() {
	a.droppedPorts, a.wasReady, a.lostPod = map[int]bool{}, map[string]bool{}, map[string]bool{}
	a.wasEmpty, a.tampered, a.restricted = false, false, len(a.ranges) > 0
	a.notePods()
}

func (a *app) readyPods() []pod {
	return slices.DeleteFunc(slices.Clone(a.pods), func(p pod) bool { return p.terminating })
}

func (a *app) notePods() {
	for _, p := range a.readyPods() {
		a.wasReady[p.ip], a.wasReady[p.node] = true, true
	}
	a.wasEmpty = a.wasEmpty || len(a.readyPods()) == 0
}

// revive replaces a controller that was killed.
func (m *model) revive() {
	if m.Crashed() {
		m.note("start")
		// A new leader cannot know of a write that reads do not show yet.
		m.needsAudit = m.needsAudit || m.unseen
		m.Launch()
	}
}

func (m *model) stopIfFailed() {
	if !m.t.Failed() {
		return
	}
	for _, call := range writes(m.Rig) {
		m.trace = append(m.trace, fmt.Sprint(call.Time.Format("15:04:05.000    "), call, " ", call.Params["ListenerPort"], call.Params["ServerGroupId"], call.Params["VServerGroupId"]))
	}
	slices.SortStableFunc(m.trace, func(a, b string) int { return strings.Compare(a[:12], b[:12]) })
	m.t.Fatalf("since the last rest:\n%s", strings.Join(m.trace, "\n"))
}

// empty deletes every Service, and measures what the process then holds.
func (m *model) empty() (goroutines int, heap uint64) {
	for _, a := range m.live() {
		m.Hurry(func() { m.delete(a) })
	}
	m.rest()
	if left := m.Cloud.Leftovers(); len(left) > 0 {
		m.t.Fatalf("leaked: %v", left)
	}
	time.Sleep(time.Minute)
	runtime.GC()
	runtime.GC() // The second run empties the pools.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return runtime.NumGoroutine(), memory.HeapAlloc
}

// TestModel is short by default. "make soak" gives it enough steps to judge memory too.
func TestModel(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			options := rig.Options{DriftPeriod: 10 * time.Minute, Cloud: sim.Options{Latency: 50 * time.Millisecond}}
			rig.Bubble(t, options, func(t *testing.T, r *rig.Rig) {
				// A restart would hide a leak, so every fourth seed has none.
				m := newModel(t, r, seed, seed%4 != 0)
				var warmGoroutines int
				var warmHeap uint64
				for step := 1; step <= *steps; step++ {
					m.step()
					if step%warmUp != 0 && step != *steps {
						continue
					}
					goroutines, heap := m.empty()
					t.Logf("step %d: %d cloud states checked, %d goroutines, %d KiB of heap", step, m.states, goroutines, heap>>10)
					if step <= warmUp {
						warmGoroutines, warmHeap = goroutines, heap
					} else if goroutines > warmGoroutines || heap > warmHeap+512<<10 {
						t.Errorf("step %d: up from %d goroutines and %d KiB", step, warmGoroutines, warmHeap>>10)
					}
				}
			})
		})
	}
}
