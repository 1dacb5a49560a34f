package reliability

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	slots     = 4
	nodeCount = 4
	// grace is how long a node that is merely not ready stays a backend.
	grace = 30 * time.Second
)

var without = flag.String("model.without", "", "kinds of step to leave out, to narrow down a failure: "+
	"replace,down,protocols,removals,preserve,unready,sharing,interrupts,moves")

// plays reports whether a kind of step is switched on.
func plays(kind string) bool { return !slices.Contains(strings.Split(*without, ","), kind) }

// model plays users, people at the console and bad luck, and knows what the cloud should hold.
type model struct {
	*player
	moves   bool
	witness *witness
	serial  int

	stranger sim.Instance
	// shared holds the user's instance of each kind, on which several Services have ports.
	shared       map[rig.Kind]string
	certificates map[rig.Kind]string

	// The player's lock guards these.
	apps      [slots]*app
	nodes     []*machine
	additions []*addition
	previous  sim.Snapshot
}

func newModel(r *rig.Rig, seed uint64, counts *tally) *model {
	m := &model{player: newPlayer(r, seed, counts), shared: map[rig.Kind]string{}, certificates: map[rig.Kind]string{}}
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
	m.pause()
}

// rest ends all faults, lets the controller finish, and checks the outcome.
func (m *model) rest() {
	m.endFaults()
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
	})
	m.forgetFaults()
	m.withdrawAdditions()
	for _, a := range deleted {
		m.clearAway(a)
	}
	m.Forget()
}

// clear deletes all Services.
func (m *model) clear() {
	for _, a := range m.live() {
		m.Hurry(func() { m.delete(a) })
	}
	m.rest()
}

func modelOptions() rig.Options {
	return rig.Options{DriftPeriod: 10 * time.Minute, Cloud: sim.Options{Latency: 50 * time.Millisecond}}
}

// TestModel is short by default. "make soak" gives it enough steps to find slow leaks too.
func TestModel(t *testing.T) {
	campaign{options: modelOptions(), claims: claimsBetween(0, firstGatewayClaim), seeds: 7, steps: 600, short: testing.Short(),
		begin: func(r *rig.Rig, seed uint64, counts *tally) playable { return newModel(r, seed, counts) }}.play(t)
}
