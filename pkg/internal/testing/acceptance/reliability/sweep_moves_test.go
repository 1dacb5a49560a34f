package reliability

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

var moveStride = flag.Uint("moves.stride", 16, "the sweep of moves has a kill at every write, and one in so many of its other trials")

// patchAction stands for a write of the Service among the points of a move.
const patchAction = "PatchService"

// trip plays a journey on one rig.
type trip struct {
	*story
	witness *witness
	deleted bool
}

func travel(t *testing.T, kind rig.Kind, j journey, test func(*trip)) {
	rig.Bubble(t, rig.Options{Nodes: 2, TLSSecrets: true, NoController: true}, func(t *testing.T, r *rig.Rig) {
		r.Kind = kind
		tr := &trip{story: &story{Rig: r}}
		tr.service = newService(r, append(j.begin(tr), classless, rig.Annotate(kindKey, kind.Word()))...)
		for _, l := range j.legs {
			tr.stages = append(tr.stages, stage{l.name, func() { l.act(tr) }})
		}
		tr.watch()
		r.SetEndpoints(tr.service, r.Pod("node-1", "10.1.0.1"))
		r.Start()
		r.AwaitReady(r.Create(tr.service))
		test(tr)
	})
}

// watch checks what must hold at every moment.
func (t *trip) watch() {
	t.witness = newWitness(t.Rig, func(c claim, holds bool, format string, args ...any) {
		if !holds && !t.T.Failed() {
			t.T.Errorf("broken, %s: %s", c, fmt.Sprintf(format, args...))
		}
	})
	t.witness.follow(t.service.Name)
	t.InterceptPatches(func(patch rig.Patch) error {
		return t.pass(patchAction, func() error {
			_, err := patch()
			return err
		})
	})
	t.Never("there were two instances of a kind", func(s sim.Snapshot) bool { return len(s.CLBs) > 1 || len(s.NLBs) > 1 })
	if len(t.service.Spec.LoadBalancerSourceRanges) > 0 {
		t.NeverOpen(outsider, int(t.service.Spec.Ports[0].Port))
	}
	t.Never("a private balancer had a public one beside it", func(s sim.Snapshot) bool {
		both := rig.Balancers(s)
		return len(both) == 2 && both[0].Public != both[1].Public
	})
}

// edit also drops the annotation that chose the first kind, which would be wrong after the move.
func (t *trip) edit(edits ...rig.Edit) {
	t.Update(t.service, append(edits, rig.Unannotate(kindKey))...)
}

func (t *trip) oldID() string { return t.BalancerID(t.service) }

func (t *trip) retire(id string) { t.edit(t.witness.retire(t.service.Name, id)) }

func (t *trip) undo() { t.edit(rig.Unannotate(rig.MoveTo)) }

func (t *trip) delete() {
	t.witness.dismiss(t.service.Name)
	t.deleted = true
	t.Delete(t.service)
}

func (t *trip) phase() string {
	if condition := t.Condition(t.service, rig.Moved); condition != nil {
		return condition.Reason
	}
	return ""
}

// arrive waits for a phase, and then until nothing is left to do.
func (t *trip) arrive(phase string) {
	t.T.Helper()
	if !t.deleted {
		t.AwaitPhase(t.service, phase)
	}
	t.rest()
}

// outcome describes the cloud, and the Service with the balancer that it publishes.
func (t *trip) outcome() []string {
	lines := portrait(t.Cloud.Snapshot())
	service := t.Get(t.service)
	if service == nil {
		return lines
	}
	for _, b := range rig.Balancers(t.Cloud.Snapshot()) {
		lines = append(lines, fmt.Sprintf("the %s: published %t, old %t, new %t", b.Kind, b.Address == t.Published(service),
			b.ID == service.Labels[rig.BalancerLabel], b.ID == service.Labels[rig.NewBalancerLabel]))
	}
	for _, condition := range service.Status.Conditions {
		if condition.Type == rig.Ready || condition.Type == rig.NewReady {
			lines = append(lines, condition.Type+" "+condition.Reason)
		}
	}
	return slices.Concat(lines, service.Finalizers)
}

// expectOneOf wants the outcome that a clean run had at some time.
func (t *trip) expectOneOf(wanted ...[]string) {
	t.T.Helper()
	got := t.outcome()
	if !slices.ContainsFunc(wanted, func(want []string) bool { return difference(want, got) == "" }) {
		t.T.Errorf("the outcome differs from the clean run's:\n%s", difference(wanted[0], got))
	}
	if t.T.Failed() {
		t.T.Fatalf("writes: %v\nthe Service: %+v", t.CloudWrites(), cmp.Or(t.Get(t.service), &v1.Service{}).Status)
	}
}

// route is what a clean run of a journey has shown.
type route struct {
	journey
	points []point
	// reached has the outcome of each leg, and left what the Service's deletion leaves.
	reached [][]string
	left    []string
	// single has the outcomes with one balancer, which are all that the removal of move-to may end in.
	single [][]string
}

func survey(t *testing.T, kind rig.Kind, j journey) route {
	found := route{journey: j}
	travel(t, kind, j, func(t *trip) {
		found.single = append(found.single, t.outcome())
		for i, l := range j.legs {
			points := t.pointsOf(i, func() { t.arrive(l.phase) })
			found.reached = append(found.reached, t.outcome())
			if l.phase == "Finished" || l.phase == "" && !t.deleted {
				found.single = append(found.single, t.outcome())
			}
			if i >= j.swept {
				found.points = append(found.points, points...)
			}
		}
		if !t.deleted {
			t.delete()
			t.rest()
		}
		t.ExpectGone(t.service)
		found.left = t.outcome()
		if j.name != "preserved" {
			t.ExpectNothingLeft()
		}
	})
	return found
}

// A turn is what the user does at the moment of a fault. After a kill, the controller is down meanwhile.
type turn string

const (
	noTurn      turn = "nothing"
	turnDelete  turn = "deleted"
	turnReplace turn = "replaced"
	turnBack    turn = "taken back"
)

type moveTrial struct {
	point
	way  way
	turn turn
}

func (r route) trials() (all []moveTrial) {
	for _, p := range r.points {
		turns := []turn{noTurn, turnDelete, turnReplace, turnBack}
		if r.legs[p.stage].name == "delete" {
			turns = turns[:1]
		}
		for _, w := range p.ways() {
			for _, turn := range turns {
				if w.appliesTo(p) {
					all = append(all, moveTrial{p, w, turn})
				}
			}
		}
	}
	return all
}

func (tr moveTrial) run(t *trip, r route) {
	for _, l := range r.legs[:tr.stage] {
		l.act(t)
		t.arrive(l.phase)
	}
	turns := map[turn]func(){turnDelete: t.delete, turnReplace: func() { t.Replace(t.service) }, turnBack: t.undo}
	t.suffer(tr.point, tr.way, turns[tr.turn])
	switch tr.turn {
	case noTurn, turnReplace:
		t.arrive(r.legs[tr.stage].phase)
		t.expectOneOf(r.reached[tr.stage])
	case turnBack:
		t.endReturn()
		t.expectOneOf(r.single...)
	}
	if !t.deleted {
		t.delete()
		t.rest()
	}
	t.expectOneOf(r.left)
}

// endReturn retires the new balancer of a move that was taken back, if that waits for it.
func (t *trip) endReturn() {
	t.Eventually("the way back", func() bool { return t.phase() == "" || t.phase() == "Returned" })
	if t.phase() == "Returned" {
		id := t.NewBalancer(t.service).ID
		t.Equal("whether the balancer that waits was published", t.witness.wasPublished(t.service.Name, id), true)
		t.retire(id)
	}
	t.arrive("")
}

func TestEveryWriteMayFailInEveryWayDuringAMove(t *testing.T) {
	t.Parallel()
	var writes, swept atomic.Int64
	t.Cleanup(func() { t.Logf("swept %d fault points of %d writes", swept.Load(), writes.Load()) })
	pair, _ := keyPairs(t)
	for _, j := range journeys(pair) {
		for _, kind := range rig.Kinds() {
			t.Run(string(kind)+" "+j.name, func(t *testing.T) {
				t.Parallel()
				r := survey(t, kind, j)
				writes.Add(int64(len(r.points)))
				for _, tr := range r.trials() {
					name := fmt.Sprintf("%s %s %d %s then %s", j.legs[tr.stage].name, tr.product+tr.action, tr.nth, tr.way.name, tr.turn)
					if !isSampled(t.Name()+name, tr.way.isPlainKill() && tr.turn == noTurn, *moveStride) {
						continue
					}
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						swept.Add(1)
						travel(t, kind, j, func(t *trip) { tr.run(t, r) })
					})
				}
			})
		}
	}
}
