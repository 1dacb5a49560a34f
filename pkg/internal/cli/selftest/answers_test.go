package selftest_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/selftest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// truth is what a run must make of a simulator's switches.
func truth(a sim.Answers) map[string]selftest.Verdict {
	is := func(so bool) selftest.Verdict {
		if so {
			return selftest.Yes
		}
		return selftest.No
	}
	return map[string]selftest.Verdict{
		"clb-long-names": is(a.LongNames), "clb-long-descriptions": is(a.LongNames), "nlb-long-names": is(a.LongNames),
		"drain-holds-job":        is(a.DrainHoldsJob),
		"health-list-cut":        is(a.HealthListLimit > 0),
		"unlisted-jobs":          is(a.UnlistedJobs),
		"unknown-job-fails-list": is(a.UnknownJobFailsList),
		"clb-omits-empty-lists":  is(a.OmitsEmptyLists), "nlb-omits-empty-lists": is(a.OmitsEmptyLists),
		"hollow-replies": is(a.HollowEvery > 0),
		"clb-read-lag":   is(a.ReadLag > 0), "nlb-read-lag": is(a.ReadLag > 0),
		"parallel-clb-writes": is(a.ParallelCLBWrites),
		"frozen-redirects":    is(a.FrozenRedirects),
		"clb-any-tag-matches": is(a.AnyTagMatches), "nlb-any-tag-matches": is(a.AnyTagMatches),
		"hidden-trunk-members":   is(a.HiddenTrunkMembers),
		"proxy-header-on-probes": selftest.NotAnswerable, "fail-closed": selftest.NotAnswerable,
		"zero-weight-stops-rr": selftest.NotAnswerable,
	}
}

// switches leaves out those of PrivateZone, which the selftest never calls.
func switches() []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(reflect.TypeFor[sim.Answers]()), func(field reflect.StructField) bool {
		return field.Type == reflect.TypeFor[sim.RecordAnswers]()
	})
}

// flips returns each profile, and that of the test with each switch turned the other way.
func flips(t *testing.T) map[string]sim.Answers {
	all := profiles()
	fields := switches()
	for i := 0; i < len(fields); i += stride() {
		field, flipped := fields[i], sim.ProfileOfTest(t)
		switch value := reflect.ValueOf(&flipped).Elem().FieldByIndex(field.Index); {
		case !value.IsZero():
			value.SetZero()
		case value.Kind() == reflect.Bool:
			value.SetBool(true)
		default:
			value.Set(reflect.ValueOf(sim.Harsh()).FieldByIndex(field.Index))
		}
		all["flipped "+field.Name] = flipped
	}
	return all
}

func TestEveryCheckPassesAndEachSwitchIsReported(t *testing.T) {
	t.Parallel()
	const known = 15
	if n := len(switches()); n != known {
		t.Errorf("the simulator has %d switches, and the selftest asks about %d", n, known)
	}
	for name, answers := range flips(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inAccount(t, sim.Options{Answers: answers, RateLimits: 1}, func(t *testing.T, a *account) {
				o := a.run(a.start())
				o.expect(nil)
				want := truth(answers)
				for id, verdict := range want {
					o.expectAnswer(id, string(verdict)+": ")
				}
				if len(o.Answers) != len(want) {
					t.Errorf("there are %d answers, want %d", len(o.Answers), len(want))
				}
				a.expectClean(o.Cleanup)
			})
		})
	}
}

func TestTheFiguresAreTheClouds(t *testing.T) {
	t.Parallel()
	answers := sim.Answers{ReadLag: 12 * time.Second, HealthListLimit: 20}
	inAccount(t, sim.Options{Answers: answers, Latency: 80 * time.Millisecond, JobTime: 4 * time.Second}, func(t *testing.T, a *account) {
		o := a.run(a.start())
		o.expectAnswer("health-list-cut", "yes: it names 20 of 40 servers")
		for _, id := range []string{"clb-read-lag", "nlb-read-lag"} {
			var least, most int
			_, err := fmt.Sscanf(o.answer(id), "yes: by %d to %d s", &least, &most)
			if err != nil || least > 12 || most < 11 || most-least > 4 {
				t.Errorf("%s is %q, with reads 12 s behind", id, o.answer(id))
			}
		}
		var calls, jobs int
		for _, timing := range o.Calls {
			calls += timing.Count
			if timing.MedianSeconds != 0.08 || timing.MaxSeconds != 0.08 {
				t.Errorf("calls that take 80 ms are timed as %+v", timing)
			}
		}
		for _, timing := range o.Jobs {
			jobs += timing.Count
			if timing.MedianSeconds < 3.9 || timing.MaxSeconds > 7 {
				t.Errorf("jobs that take 4 s are timed as %+v", timing)
			}
		}
		started := a.Count(sim.Match{Product: sim.ProductNLB, Writes: true, Where: func(c sim.Call) bool {
			return c.Code == "" && c.Action != "CreateLoadBalancer" && c.Action != "UpdateLoadBalancerProtection"
		}})
		if calls != a.Count() || jobs != started {
			t.Errorf("%d calls and %d jobs are counted, want %d and %d", calls, jobs, a.Count(), started)
		}
	})
}

func TestWhatARunCannotSettleIsNotGuessed(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		options sim.Options
		prepare func(*account, *process)
		want    map[string]string
	}{
		"calls that take no time": {options: sim.Options{Latency: time.Nanosecond, Answers: sim.Answers{ParallelCLBWrites: true}},
			want: map[string]string{"parallel-clb-writes": "the writes ended too soon"}},
		"jobs that outlast the drain timeout anyway": {options: sim.Options{JobTime: 35 * time.Second},
			want: map[string]string{"drain-holds-job": "jobs or calls take too long"}},
		"a VPC without a trunk": {prepare: func(a *account, p *process) {
			a.ReleaseInstance(a.instance.ID)
			p.InstanceID = ""
		}, want: map[string]string{"hidden-trunk-members": "no trunk", "drain-holds-job": "it needs an ECS instance",
			"health-list-cut": "it needs an ECS instance", "clb-long-descriptions": "it needs an ECS instance"}},
		"missing permissions": {prepare: func(a *account, _ *process) {
			a.Deny("ecs:DescribeNetworkInterfaces", "nlb:GetJobStatus", "slb:SetLoadBalancerHTTPListenerAttribute")
		}, want: map[string]string{"hidden-trunk-members": "ecs:DescribeNetworkInterfaces", "drain-holds-job": "nlb:GetJobStatus",
			"frozen-redirects": "slb:SetLoadBalancerHTTPListenerAttribute"}},
		"a refusal that is not about the question": {prepare: func(a *account, _ *process) {
			asks := func(c sim.Call) bool { return strings.Contains(c.Params["VServerGroupName"], "/ask/") }
			a.Inject(sim.Fault{Match: sim.Match{Action: "CreateVServerGroup", Where: asks}, Code: "InvalidParameter"})
		}, want: map[string]string{"clb-long-names": "the plain form of the call fails too",
			"parallel-clb-writes": "slb:CreateVServerGroup"}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.SampleIfShort(t, 4)
			t.Parallel()
			inAccount(t, test.options, func(t *testing.T, a *account) {
				p := a.start()
				if test.prepare != nil {
					test.prepare(a, p)
				}
				o := a.run(p)
				for id, reason := range test.want {
					o.expectAnswer(id, "skipped: "+reason)
				}
				a.expectClean(o.Cleanup)
			})
		})
	}
}
