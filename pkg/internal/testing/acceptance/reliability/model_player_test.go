package reliability

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// player is what the models share: chance, bad luck and a history.
type player struct {
	*rig.Rig
	random   *rand.Rand
	tally    *tally
	restarts bool
	trace    []string
	// needsAudit is set by what only an audit is promised to mend, and unseen by a write that reads do not show at once.
	needsAudit, unseen bool

	// mu guards what the invariants and the faults read. It is never held during a call to the cloud.
	mu sync.Mutex
	// spared keeps the controller alive until the next rest.
	spared bool
}

func newPlayer(r *rig.Rig, seed uint64, counts *tally) *player {
	return &player{Rig: r, tally: counts,
		random: rand.New(rand.NewPCG(seed, 0)), // It must be repeatable.
		// A restart would hide a leak, so every fourth seed has none.
		restarts: seed%4 != 0}
}

func (m *player) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
}

func (m *player) note(format string, args ...any) {
	m.trace = append(m.trace, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (m *player) roll(n int) int { return m.random.IntN(n) }

func oneOf[T any](m interface{ roll(n int) int }, items ...T) T { return items[m.roll(len(items))] }

func (m *player) oneIn(n int) bool { return m.random.IntN(n) == 0 }

// pause ends a step.
func (m *player) pause() {
	time.Sleep(oneOf(m, 0, 30*time.Millisecond, 200*time.Millisecond, time.Second, 3*time.Second, 8*time.Second))
	// A controller that is down may miss several steps.
	if !m.oneIn(3) {
		m.revive()
	}
	m.stopIfFailed()
}

// endFaults begins a rest, and lets the controller finish.
func (m *player) endFaults() {
	m.note("rest")
	m.Cloud.ClearFaults()
	m.Cloud.SetOutage(false)
	m.RefusePatches(false)
	// A call that is already on its way may still kill the controller.
	for m.Converge(); m.Crashed(); m.Converge() {
		m.revive()
	}
}

// forgetFaults ends a rest.
func (m *player) forgetFaults() {
	m.change(func() { m.spared = false })
	m.needsAudit = false
	m.unseen = false
	m.trace = nil
}

func (m *player) stopIfFailed() {
	if !m.T.Failed() {
		return
	}
	for _, call := range m.CloudWrites() {
		m.trace = append(m.trace, fmt.Sprint(call.Time.Format("15:04:05.000    "), call, " ",
			call.Params["ListenerPort"], call.Params["ServerGroupId"],
			call.Params["VServerGroupId"], call.Params["Rr"], call.Params["Value"]))
	}
	slices.SortStableFunc(m.trace, func(a, b string) int { return strings.Compare(a[:12], b[:12]) })
	m.T.Fatalf("since the last rest:\n%s", strings.Join(m.trace, "\n"))
}
