package reliability

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	// lag is just within what the controller assumes of the cloud's reads.
	lag = 39 * time.Second
	// pastRetries is how often the client sends a call that gets no clear answer.
	pastRetries = 4
)

// A point is one write of a clean run. Writes overlap, so it is counted within its action. One to the cluster has no product.
type point struct {
	stage           int
	product, action string
	nth             int
}

// A way is how a write goes wrong.
type way struct {
	name  string
	fault sim.Fault
	// repeats also fails the client's repetitions of the call. kills ends the controller before it sees the answer.
	repeats, kills bool
	// audits has an audit follow at once. Otherwise the controller must recover without one.
	audits bool
}

func ways() []way {
	return []way{
		{name: "refused", fault: sim.Fault{Code: "OperationDenied"}},
		{name: "reply lost", fault: sim.Fault{LoseReply: true}},
		{name: "all replies lost, unseen", fault: sim.Fault{LoseReply: true, Invisible: lag}, repeats: true},
		{name: "reply hollow", fault: sim.Fault{Hollow: true}},
		{name: "job fails", fault: sim.Fault{FailJob: true}},
		{name: "killed", fault: sim.Fault{LoseReply: true}, kills: true},
		{name: "unseen", fault: sim.Fault{Invisible: lag}, audits: true},
		{name: "killed, unseen", fault: sim.Fault{LoseReply: true, Invisible: lag}, kills: true},
	}
}

func (w way) appliesTo(p point) bool {
	return !w.fault.FailJob || p.product == sim.ProductNLB && !strings.Contains(p.action, "agResources") &&
		!strings.Contains(p.action, "Protection")
}

func (w way) isPlainKill() bool { return w.kills && w.fault.LoseReply && w.fault.Invisible == 0 }

// story plays a life on one rig.
type story struct {
	*rig.Rig
	service *v1.Service
	stages  []stage
	// onPatch, if set, gets the writes that are given to pass.
	onPatch atomic.Pointer[interceptor]
}

func play(t *testing.T, kind rig.Kind, l life, test func(*story)) {
	rig.Bubble(t, rig.Options{Nodes: 2, TLSSecrets: true, NoController: true}, func(t *testing.T, r *rig.Rig) {
		r.Kind = kind
		s := &story{Rig: r}
		service, changes := l.begin(r)
		s.service = service
		s.stages = slices.Concat([]stage{{"create", func() { r.Create(service) }}}, changes,
			[]stage{{"delete", func() { r.Delete(service) }}})
		r.Cloud.OnChange(func(snapshot sim.Snapshot) {
			if name := duplicate(snapshot); name != "" {
				t.Errorf("there are two of %s", name)
			}
		})
		r.Start()
		test(s)
	})
}

// duplicate names something that exists twice. The account has only one Service.
func duplicate(s sim.Snapshot) string {
	names := slices.Concat(slices.Repeat([]string{"the instance"}, len(s.CLBs)+len(s.NLBs)),
		slices.Repeat([]string{"the firewall"}, len(s.ACLs)+len(s.SecurityGroups)))
	for _, group := range rig.Groups(s) {
		names = append(names, group.Name)
	}
	for _, certificate := range s.Certificates {
		names = append(names, certificate.Name)
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return name
		}
	}
	return ""
}

// rest waits until the controller and the cloud have nothing left to do.
func (s *story) rest() {
	s.Converge()
	s.Eventually("the cloud's jobs", s.Cloud.Idle)
}

// suffer carries out a stage in which one write goes wrong. The user may do something else at that moment.
func (s *story) suffer(p point, w way, meanwhile func()) {
	if p.isPatch() {
		s.sufferPatch(p, w, meanwhile)
		return
	}
	var first map[string]string
	seen := 0
	fault := w.fault
	fault.Times, fault.Match = 1, sim.Match{Product: p.product, Action: p.action, Where: func(call sim.Call) bool {
		seen++
		if seen == p.nth {
			first = call.Params
		}
		return maps.Equal(first, call.Params)
	}}
	if w.repeats {
		fault.Times = pastRetries
	}
	struck := make(chan struct{}, pastRetries)
	fault.After = func(sim.Call) {
		if w.kills {
			s.Crash()
		}
		struck <- struct{}{}
	}
	injection := s.Cloud.Inject(fault)
	defer injection.Remove()

	s.Hurry(s.stages[p.stage].act)
	select {
	case <-struck:
	case <-time.After(time.Hour):
		s.T.Fatalf("the write %+v was never made", p)
	}
	if meanwhile != nil {
		s.Hurry(meanwhile)
	}
	if w.kills {
		s.Start()
	}
	if w.audits && meanwhile == nil {
		s.Settle()
		s.AuditAtOnce()
	}
	s.rest()
}

func (s *story) expect(stage int, want []string) {
	s.T.Helper()
	if stage < len(s.stages)-1 {
		s.Expect(s.service, rig.Ready, metav1.ConditionTrue, "Ready")
		if service := s.Get(s.service); len(service.Status.LoadBalancer.Ingress) == 0 || s.BalancerOf(service).ID == "" {
			s.T.Errorf("the Service does not name its balancer: %v %v", service.Labels, service.Status.LoadBalancer)
		}
	} else if service := s.Get(s.service); service != nil {
		s.T.Errorf("the Service is still there: %+v", service.Status.Conditions)
	} else if left := s.Cloud.Leftovers(); len(left) > 0 {
		s.T.Errorf("leaked: %v", left)
	}
	if diff := difference(want, portrait(s.Cloud.Snapshot())); diff != "" {
		s.T.Errorf("the cloud differs from the clean run's:\n%s", diff)
	}
	if s.T.Failed() {
		s.T.Fatalf("writes: %v", s.CloudWrites())
	}
}

// cleanRun returns the writes of a life, and the state after each of its stages.
func cleanRun(t *testing.T, kind rig.Kind, l life) (points []point, names []string, states [][]string) {
	play(t, kind, l, func(s *story) {
		for i, stage := range s.stages {
			s.Cloud.ResetCalls()
			stage.act()
			s.rest()
			count := map[string]int{}
			for _, call := range s.CloudWrites() {
				count[call.Action]++
				if call.Code != "" {
					s.T.Errorf("the clean run has a failed call: %s", call)
				}
				points = append(points, point{i, call.Product, call.Action, count[call.Action]})
			}
			if len(count) == 0 {
				s.T.Errorf("the stage %s writes nothing", stage.name)
			}
			names, states = append(names, stage.name), append(states, portrait(s.Cloud.Snapshot()))
			s.expect(i, states[i])
		}
	})
	return points, names, states
}

// A trial is one fault point.
type trial struct {
	point
	way     way
	deleted bool
}

func trials(points []point, lastStage int) (all []trial) {
	for _, p := range points {
		for _, w := range p.ways() {
			if !w.appliesTo(p) {
				continue
			}
			all = append(all, trial{p, w, false})
			if p.stage < lastStage {
				all = append(all, trial{p, w, true})
			}
		}
	}
	return all
}

// run plays a life up to the trial's write, which goes wrong, and expects the state that the clean run reached.
func (tr trial) run(s *story, states [][]string) {
	for _, stage := range s.stages[:tr.stage] {
		stage.act()
	}
	reached := tr.stage
	var meanwhile func()
	if tr.deleted {
		reached = len(states) - 1
		meanwhile = s.stages[reached].act
	}
	s.suffer(tr.point, tr.way, meanwhile)
	s.expect(reached, states[reached])
}

// stride is how many trials each one that runs stands for.
func stride() int {
	if testing.Short() {
		return 31
	}
	return raceStride
}

// isSampled takes one in so many of the trials that are not preferred. It goes by the name, so that every run has the same ones.
func isSampled(name string, preferred bool, oneIn uint) bool {
	if preferred {
		oneIn = 1
	}
	return uint(crc32.ChecksumIEEE([]byte(name)))%(oneIn*uint(stride())) == 0
}

func TestEveryWriteMayFailInEveryWay(t *testing.T) {
	t.Parallel()
	var writes, swept atomic.Int64
	t.Cleanup(func() { t.Logf("swept %d fault points of %d writes", swept.Load(), writes.Load()) })
	for _, l := range lives(keyPairs(t)) {
		for _, kind := range rig.Kinds() {
			t.Run(string(kind)+" "+l.name, func(t *testing.T) {
				t.Parallel()
				points, names, states := cleanRun(t, kind, l)
				writes.Add(int64(len(points)))
				for some := range slices.Chunk(trials(points, len(states)-1), stride()) {
					tr := some[0]
					name := fmt.Sprintf("%s %s %d %s deleted=%t", names[tr.stage], tr.action, tr.nth, tr.way.name, tr.deleted)
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						swept.Add(1)
						play(t, kind, l, func(s *story) { tr.run(s, states) })
					})
				}
			})
		}
	}
}
