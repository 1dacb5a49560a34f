package reliability

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	defaultSeeds = 7
	defaultSteps = 600
	shortSteps   = 120

	slots     = 4
	nodeCount = 4
	// grace is how long a node that is merely not ready stays a backend.
	grace = 30 * time.Second
)

var (
	firstSeed = flag.Uint64("model.seed", 1, "the first seed of the model test")
	seeds     = flag.Uint64("model.seeds", defaultSeeds, "how many seeds the model test runs")
	steps     = flag.Int("model.steps", defaultSteps, "steps for each seed")
	tallyFile = flag.String("model.tally", "", "where the process of one seed leaves its tally")
	without   = flag.String("model.without", "", "kinds of step to leave out, to narrow down a failure: "+
		"replace,down,protocols,removals,preserve,unready,sharing,interrupts,moves")
)

// plays reports whether a kind of step is switched on.
func plays(kind string) bool { return !slices.Contains(strings.Split(*without, ","), kind) }

// model plays users, people at the console and bad luck, and knows what the cloud should hold.
type model struct {
	*rig.Rig
	random   *rand.Rand
	tally    *tally
	restarts bool
	moves    bool
	witness  *witness
	trace    []string
	serial   int

	stranger sim.Instance
	// shared holds the user's instance of each kind, on which several Services have ports.
	shared       map[rig.Kind]string
	certificates map[rig.Kind]string
	// needsAudit is set by what only an audit is promised to mend, and unseen by a write that reads do not show at once.
	needsAudit, unseen bool

	// mu guards what the invariants and the faults read. It is never held during a call to the cloud.
	mu        sync.Mutex
	apps      [slots]*app
	nodes     []*machine
	additions []*addition
	previous  sim.Snapshot
	// spared keeps the controller alive until the next rest.
	spared bool
}

func newModel(r *rig.Rig, seed uint64, counts *tally) *model {
	m := &model{Rig: r, tally: counts, random: rand.New(rand.NewPCG(seed, 0)), // It must be repeatable.
		shared: map[rig.Kind]string{}, certificates: map[rig.Kind]string{}}
	// A restart would hide a leak, so every fourth seed has none.
	m.restarts = seed%4 != 0
	// Moves would thin out the other edits, so only half of the seeds have them.
	m.moves = (seed-1)%8 >= 4 && plays("moves")
	m.stranger = r.Cloud.AddInstance(sim.Instance{})
	for i := range nodeCount {
		m.addMachine(fmt.Sprint("node-", i))
	}
	for _, kind := range rig.Kinds() {
		admin := r.AdminFor(kind)
		m.certificates[kind] = admin.MakeCertificate().ID
		m.shared[kind] = makeUsersBalancer(admin)
		group := addForeignPort(admin, m.shared[kind], 22, m.stranger)
		m.protect(&addition{Admin: admin, instance: m.shared[kind], port: 22, group: group})
	}
	r.Cloud.OnChange(m.checkInvariants)
	m.witness = newWitness(r, m.verify)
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

func (m *model) oneIn(n int) bool { return m.random.IntN(n) == 0 }

// known lists the apps, with those that were deleted since the last rest.
func (m *model) known() []*app {
	return slices.DeleteFunc(slices.Clone(m.apps[:]), func(a *app) bool { return a == nil })
}

func (m *model) live() []*app {
	return slices.DeleteFunc(m.known(), func(a *app) bool { return a.deleting })
}

// step does one thing at random, and seldom waits for the controller.
func (m *model) step() {
	slot := m.random.IntN(slots)
	a := m.apps[slot]
	switch roll := m.random.IntN(100); {
	case roll < 7:
		m.rest()
		m.addByHand()
	case roll < 20:
		m.misfortune()
	case roll < 24:
		m.Hurry(m.churnNode)
	case roll < 30:
		m.Hurry(m.flapNodes)
	case a == nil:
		m.Hurry(func() { m.create(slot) })
	case a.deleting:
		m.rest()
	case roll < 35:
		m.Hurry(func() { m.delete(a) })
	case roll < 39:
		m.tamper(a)
	case roll < 64:
		m.Hurry(func() { m.edit(a, m.chooseDelivery()) })
	case roll < 74:
		m.Hurry(func() { m.interruptEdit(a) })
	default:
		m.Hurry(func() { m.churnPod(a) })
	}
	time.Sleep(oneOf(m, 0, 30*time.Millisecond, 200*time.Millisecond, time.Second, 3*time.Second, 8*time.Second))
	// A controller that is down may miss several steps.
	if !m.oneIn(3) {
		m.revive()
	}
	m.stopIfFailed()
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
	if slices.ContainsFunc(m.nodes, (*machine).isUnready) {
		time.Sleep(grace)
	}
	if m.needsAudit {
		m.Audit()
	}
	m.Converge()
	m.awaitHealth()
	m.checkConverged()
	m.stopIfFailed()

	before := len(m.CloudWrites())
	m.Audit()
	further := m.CloudWrites()[before:]
	if len(m.live()) > 0 {
		m.verify(auditIsQuiet, len(further) == 0, "it wrote %v", further)
	}
	m.stopIfFailed()
	m.startAfresh()
}

// startAfresh forgets what happened before a rest, as no write is on its way any more.
func (m *model) startAfresh() {
	deleted := slices.DeleteFunc(m.known(), func(a *app) bool { return !a.deleting })
	m.change(func() {
		for _, a := range deleted {
			m.apps[a.slot] = nil
		}
		for _, node := range m.nodes {
			node.forgetThePast()
		}
		for _, a := range m.live() {
			a.served = true
			a.forgetThePast()
		}
		m.spared = false
	})
	m.needsAudit = false
	m.unseen = false
	m.trace = nil
	m.withdrawAdditions()
	for _, a := range deleted {
		m.clearAway(a)
	}
	m.Forget()
}

func (m *model) stopIfFailed() {
	if !m.T.Failed() {
		return
	}
	for _, call := range m.CloudWrites() {
		m.trace = append(m.trace, fmt.Sprint(call.Time.Format("15:04:05.000    "), call, " ",
			call.Params["ListenerPort"], call.Params["ServerGroupId"], call.Params["VServerGroupId"]))
	}
	slices.SortStableFunc(m.trace, func(a, b string) int { return strings.Compare(a[:12], b[:12]) })
	m.T.Fatalf("since the last rest:\n%s", strings.Join(m.trace, "\n"))
}

// run takes the steps, and looks for leaks at least four times on the way.
func (m *model) run(steps int) {
	interval := min(1000, max(1, steps/4))
	baseline := m.measure()
	for step := 1; step <= steps; step++ {
		m.step()
		if step%interval != 0 && step != steps {
			continue
		}
		for _, a := range m.live() {
			m.Hurry(func() { m.delete(a) })
		}
		m.rest()
		now := m.measure()
		m.T.Logf("step %d: %d goroutines, %d KiB of heap", step, now.goroutines, now.heap>>10)
		// Caches and metrics reach their size in the first stretch.
		if step == interval {
			baseline.heap = now.heap
		}
		leaks := now.leaksSince(baseline)
		m.verify(nothingLeaks, len(leaks) == 0, "at step %d: %s", step, strings.Join(leaks, "\n"))
		m.stopIfFailed()
	}
}

func modelOptions() rig.Options {
	return rig.Options{DriftPeriod: 10 * time.Minute, Cloud: sim.Options{Latency: 50 * time.Millisecond}}
}

// playSeed plays one seed. Its leak check measures the whole process, so nothing else may run meanwhile.
func playSeed(t *testing.T, seed uint64, counts *tally) {
	count := *steps
	if testing.Short() {
		count = min(count, shortSteps)
	}
	rig.Bubble(t, modelOptions(), func(_ *testing.T, r *rig.Rig) { newModel(r, seed, counts).run(count) })
	if *tallyFile != "" {
		counts.save(t, *tallyFile)
	}
}

// playSeedApart is playSeed in a process of its own, so that seeds can run side by side.
func playSeedApart(t *testing.T, seed uint64, counts *tally) {
	file := filepath.Join(t.TempDir(), "tally")
	args := []string{
		"-test.run=^TestModel$", "-test.v", "-model.seeds=1", "-model.tally=" + file, "-model.without=" + *without,
		fmt.Sprint("-model.seed=", seed), fmt.Sprint("-model.steps=", *steps),
	}
	deadline, limited := t.Deadline()
	if limited {
		// The seed gives up first, so that its stacks are shown.
		args = append(args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	output, err := exec.CommandContext(t.Context(), os.Args[0], args...).CombinedOutput()
	t.Log(strings.ReplaceAll("\n"+string(output), "\n", "\n| "))
	if err != nil {
		t.Fatalf("%v; to repeat it, run TestModel with -model.seed %d -model.seeds 1", err, seed)
	}
	counts.addSaved(t, file)
}

// TestModel is short by default. "make soak" gives it enough steps to find slow leaks too.
func TestModel(t *testing.T) {
	counts := &tally{}
	if *seeds == 1 || testing.Short() {
		t.Run(fmt.Sprint("seed ", *firstSeed), func(t *testing.T) { playSeed(t, *firstSeed, counts) })
		if *tallyFile == "" {
			t.Logf("how often each check and each case applied:\n%s", counts)
		}
		return
	}
	t.Parallel()
	var finished atomic.Int64
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			playSeedApart(t, seed, counts)
			finished.Add(1)
		})
	}
	t.Cleanup(func() {
		t.Logf("how often each check and each case applied:\n%s", counts)
		// A run that is cut down on purpose cannot reach everything.
		if finished.Load() < defaultSeeds || *steps < defaultSteps || *without != "" {
			return
		}
		for _, name := range counts.neverApplied() {
			t.Errorf("this never applied, so it proves nothing: %s", name)
		}
	})
}
