package readiness

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

var (
	port80    = model.Port{Protocol: setting.TCP, Number: 80}
	podTarget = model.Target{Type: model.InterfaceMember, ID: "eni-1", IP: "10.0.0.1", Port: 8080}
)

// expectVerdict checks that the message has that of want somewhere in it, and that all else is equal.
func expectVerdict(t *testing.T, name string, got, want verdict) {
	t.Helper()
	if strings.Contains(got.message, want.message) {
		got.message = want.message
	}
	if got != want {
		t.Errorf("%s: got %+v, want %+v", name, got, want)
	}
}

func listing(state model.HealthState) model.ListenerHealth {
	member := model.NewMemberHealth(podTarget.ID, podTarget.IP, podTarget.Port, state, "timeout")
	return model.ListenerHealth{Members: []model.MemberHealth{member}}
}

func TestJudge(t *testing.T) {
	type reads = []model.ListenerHealth
	healthy, unhealthy, unchecked := listing(model.Healthy), listing(model.Unhealthy), listing(model.Unchecked)
	silence := model.ListenerHealth{OmitsHealthy: true}
	otherPort := listing(model.Healthy)
	otherPort.Members[0].Port++
	denied := &openapi.Error{Action: "slb:DescribeHealthStatus", Code: "Forbidden.RAM", Status: 403}

	passes := registered("healthy on every port")
	pending := verdict{reason: reasonUnchecked, message: "80/TCP has not passed yet"}
	fails := verdict{reason: reasonUnhealthy, message: "80/TCP fails: timeout"}
	unknown := func(message string) verdict { return verdict{reason: reasonHealthUnknown, message: message} }
	const takes = 10 * time.Second
	for name, row := range map[string]struct {
		// The probe judges each read in turn, and the last verdict counts.
		reads               reads
		err                 error
		shown, mayNeverPass bool
		waited              time.Duration
		want                verdict
	}{
		"healthy":                 {reads: reads{healthy}, want: passes},
		"unhealthy":               {reads: reads{unhealthy}, waited: time.Hour, want: fails},
		"unchecked":               {reads: reads{unchecked}, want: pending},
		"healthy on another port": {reads: reads{otherPort}, want: pending},
		"checks are off":          {reads: reads{{ChecksOff: true}}, want: registered(messageNoChecks)},

		"silence alone":                 {reads: reads{silence}, waited: time.Hour, want: pending},
		"silence after being listed":    {reads: reads{unchecked, silence}, want: passes},
		"silence once the group has it": {reads: reads{silence}, shown: true, want: passes},
		"absence from a list of all":    {reads: reads{unchecked, {}}, shown: true, want: pending},
		"absence from a list cut short": {reads: reads{{CutShort: true}}, want: unknown("list them all")},

		"a check that may be in vain is waited for": {reads: reads{unhealthy}, mayNeverPass: true, waited: extraPatience, want: fails},
		"but not for ever": {
			reads: reads{unhealthy}, mayNeverPass: true, waited: takes + extraPatience + time.Second,
			want: registered("no longer waited for")},

		"a failed read": {reads: reads{{}}, err: errors.New("lost"), want: unknown("no answer")},
		"a denied read": {reads: reads{{}}, err: denied, want: registered("permission slb:DescribeHealthStatus")},
	} {
		awaited := check{listener: model.Listener{Port: port80}, target: podTarget, takes: takes, mayNeverPass: row.mayNeverPass}
		p := &probe{check: awaited, since: time.Now().Add(-row.waited), shown: row.shown}
		var got verdict
		for _, read := range row.reads {
			got = p.judge(map[model.Port]model.ListenerHealth{port80: read}, row.err)
		}
		expectVerdict(t, name, got, row.want)
	}
}

// lastSync is what a sync has left: one pod, which is wanted in one group behind one listener, and is there.
type lastSync struct {
	desired  *services.State
	observed *model.Observed
	trouble  string
	// These point into the two above.
	set      *model.BackendSet
	group    *model.Group
	listener *model.Listener
	// noInterface says that a lookup has not found the pod's address.
	noInterface bool
}

func newLastSync() *lastSync {
	owner := services.Owner(alibaba.CLB, "default", "web", "c1", "a1")
	name := services.Name(alibaba.CLB, owner, "8080", setting.TCP)
	backend := model.Backend{Name: "web-1", UID: "uid-1", IP: podTarget.IP, Port: podTarget.Port, Weight: 100}
	desired := &services.State{Balancer: model.Balancer{Owner: owner, OwnsListeners: true}}
	desired.Listeners = []model.WantedListener{{Port: port80}}
	desired.Sets = []model.BackendSet{{Name: name, Backends: []model.Backend{backend}}}
	observed := &model.Observed{
		Instance:  &model.Instance{ID: "lb-1"},
		Groups:    []model.Group{{ID: "g-1", Name: name, Members: []model.Member{{Target: podTarget, Weight: 100}}}},
		Listeners: []model.Listener{{Port: port80, GroupID: "g-1", Settings: setting.Settings{setting.Scheduler: "wrr"}}},
	}
	return &lastSync{
		desired: desired, observed: observed,
		set: &desired.Sets[0], group: &observed.Groups[0], listener: &observed.Listeners[0],
	}
}

func (s *lastSync) balancer(traits model.Traits) *balancer {
	memory := backends.NewMemory(traits, backends.Timing{})
	if s.noInterface {
		pods, _ := memory.BeginLookup(&s.desired.Balancer, s.observed, true)
		memory.EndLookup(pods, backends.Found{})
	}
	return &balancer{desired: s.desired, trouble: s.trouble, States: memory.States(&s.desired.Balancer, s.observed, nil)}
}

func TestRegistration(t *testing.T) {
	type edits = []func(*lastSync)
	absent := func(s *lastSync) { s.group.Members = nil }
	weightless := func(s *lastSync) { s.group.Members[0].Weight = 0 }
	keepsWeights := func(s *lastSync) { s.set.KeepWeights = true }
	roundRobin := func(s *lastSync) { s.listener.Settings[setting.Scheduler] = "rr" }
	unwanted := func(s *lastSync) { s.set.Backends = nil }
	troubled := func(s *lastSync) { s.trouble = "the Service is paused" }
	pointsElsewhere := func(s *lastSync) { s.listener.GroupID = "g-2" }
	noListener := func(s *lastSync) { s.observed.Listeners = nil }
	secondListener := func(s *lastSync) {
		second := *s.listener
		second.Number++
		s.observed.Listeners = append(s.observed.Listeners, second)
	}
	secondSet := func(s *lastSync) {
		s.desired.Sets = append(s.desired.Sets, model.BackendSet{Name: "second", Backends: s.set.Backends})
	}

	open := verdict{open: true}
	waits := func(message string) verdict { return verdict{reason: reasonNotRegistered, message: message} }
	notYet := verdict{reason: reasonNotRegistered, message: "Not registered yet", fleeting: true}
	closed := verdict{reason: reasonNoListener, message: "No listener serves 80/TCP"}
	traits := services.Products(0)[alibaba.CLB].Traits
	for name, row := range map[string]struct {
		edits  edits
		want   verdict
		checks int
	}{
		"registered":            {nil, open, 1},
		"behind two listeners":  {edits{secondListener}, open, 2},
		"without health checks": {edits{func(s *lastSync) { s.listener.Settings[setting.HealthCheckSwitch] = setting.Off }}, open, 0},

		"no instance":               {edits{func(s *lastSync) { s.observed.Instance = nil }}, waits("not ready"), 0},
		"a second group is missing": {edits{secondSet}, waits("second does not exist"), 0},
		"not in the group":          {edits{absent}, waits("Not in the server group g-1"), 0},
		"there on another port":     {edits{func(s *lastSync) { s.group.Members[0].Port++ }}, waits("Not in the server group"), 0},
		"no interface has its address": {
			edits{absent, func(s *lastSync) { s.noInterface = true }}, verdict{reason: reasonInvalid, message: podTarget.IP}, 0},

		"unknown to the last sync": {edits{unwanted}, notYet, 0},
		"draining":                 {edits{func(s *lastSync) { s.set.Backends[0].Draining = true }}, notYet, 0},
		"the sync had trouble":     {edits{unwanted, troubled}, waits("; the Service is paused"), 0},

		"still without its weight":          {edits{weightless}, waits("Not in the server group"), 0},
		"its weight is someone else's":      {edits{weightless, keepsWeights}, open, 0},
		"the scheduler ignores that weight": {edits{weightless, keepsWeights, roundRobin}, open, 1},
		"meant to stay out of the group":    {edits{absent, roundRobin, func(s *lastSync) { s.set.ZeroLeaves = true }}, open, 0},

		"no listener":                    {edits{noListener}, closed, 0},
		"the listeners are the user's":   {edits{noListener, func(s *lastSync) { s.desired.OwnsListeners = false }}, open, 0},
		"a stopped listener":             {edits{func(s *lastSync) { s.listener.Stopped = true }}, closed, 0},
		"a listener of another group":    {edits{pointsElsewhere}, closed, 0},
		"which stays so, as it is drift": {edits{pointsElsewhere, func(s *lastSync) { s.desired.ReportDrift = true }}, open, 0},
	} {
		s := newLastSync()
		for _, edit := range row.edits {
			edit(s)
		}
		got, checks := s.balancer(traits).registration("uid-1")
		expectVerdict(t, name, got, row.want)
		if len(checks) != row.checks {
			t.Errorf("%s: got %d checks, want %d", name, len(checks), row.checks)
		}
	}
}
