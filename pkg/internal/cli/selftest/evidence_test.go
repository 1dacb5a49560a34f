package selftest_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/selftest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// editing has the cloud answer with other texts. For each action's name, it takes pairs of an old text and a new one.
func (p *process) editing(edits map[string][]string) {
	p.around = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if pairs := edits[actionOf(request).Name()]; err == nil && pairs != nil {
			body, _ := io.ReadAll(response.Body)
			response.Body = io.NopCloser(strings.NewReader(strings.NewReplacer(pairs...).Replace(string(body))))
		}
		return response, err
	}
}

func TestACheckDoesNotPassOnRepliesThatShowNothing(t *testing.T) {
	t.Parallel()
	const silent = "failed: says nothing of the backend"
	for name, test := range map[string]struct {
		edits map[string][]string
		want  map[string]string
	}{
		"health of another listener": {
			map[string][]string{"DescribeHealthStatus": {`"tcp"`, `"other"`}, "GetListenerHealthStatus": {`"sgp-`, `"other-`}},
			map[string]string{"CLB add backend": silent, "NLB add backend": silent}},
		"health of another server": {
			map[string][]string{"DescribeHealthStatus": {`"i-`, `"other-`},
				"GetListenerHealthStatus": {`"NonNormalServers":[]`, `"NonNormalServers":[{"ServerId":"i-other"}]`}},
			map[string]string{"CLB add backend": silent, "NLB add backend": silent}},
		"a search that misses what was made": {
			map[string][]string{"DescribeServerCertificates": {`"ack.aliyun.com"`, `"other"`}},
			map[string]string{"CLB delete": "failed: search does not find the certificate"}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.SampleIfShort(t, 4)
			t.Parallel()
			inAccount(t, sim.Options{}, func(_ *testing.T, a *account) {
				p := a.start()
				p.editing(test.edits)
				o := a.run(p)
				o.expect(test.want)
				a.expectClean(o.Cleanup)
			})
		})
	}
}

func TestAnAnswerRestsOnWhatRepliesShow(t *testing.T) {
	t.Parallel()
	cut := []string{`xxxx"`, `"`}
	for name, test := range map[string]struct {
		answers sim.Answers
		prepare func(*account, *process)
		want    map[string]string
	}{
		"long texts are cut short": {sim.Answers{LongNames: true}, func(_ *account, p *process) {
			p.editing(map[string][]string{"DescribeVServerGroups": cut, "DescribeVServerGroupAttribute": cut, "ListServerGroups": cut})
		}, map[string]string{"clb-long-names": "no: it took 96 characters, but", "clb-long-descriptions": "no: it took 96 characters, but",
			"nlb-long-names": "no: it took 144 characters, but"}},
		"a filter on members finds another type": {sim.Answers{}, rewriting("DescribeNetworkInterfaces", `"Member"`, `"Secondary"`),
			map[string]string{"hidden-trunk-members": "skipped: no trunk"}},
		"a new job is not found": {sim.Answers{}, func(a *account, _ *process) {
			a.Inject(sim.Fault{Match: sim.Match{Action: "ListAsynJobs"}, Times: 1, Code: "ResourceNotFound.JobId"})
		}, map[string]string{"unlisted-jobs": "yes: a list of the run's own jobs was refused"}},
		"the removal's reply comes late": {sim.Answers{DrainHoldsJob: true}, func(a *account, _ *process) {
			asks := func(c sim.Call) bool { return c.Params["Servers.1.Port"] == "61900" }
			a.Inject(sim.Fault{Match: sim.Match{Action: "RemoveServersFromServerGroup", Where: asks}, Times: 1, LoseReply: true,
				After: func(sim.Call) { time.Sleep(15 * time.Second) }})
		}, map[string]string{"drain-holds-job": "skipped: jobs or calls take too long"}},
		"a write never shows": {sim.Answers{}, func(a *account, _ *process) {
			var edited bool
			drifts := func(c sim.Call) bool {
				edited = edited || c.Params["Scheduler"] == "rr"
				return edited && c.Params["Scheduler"] == "wrr"
			}
			a.Inject(sim.Fault{Match: sim.Match{Action: "SetLoadBalancerTCPListenerAttribute", Where: drifts}, Invisible: 3 * time.Minute})
		}, map[string]string{"clb-read-lag": "skipped: reads showed the old value"}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.SampleIfShort(t, 4)
			t.Parallel()
			inAccount(t, sim.Options{Answers: test.answers}, func(_ *testing.T, a *account) {
				p := a.start()
				test.prepare(a, p)
				o := a.run(p)
				for id, answer := range test.want {
					o.expectAnswer(id, answer)
				}
			})
		})
	}
}

func TestTheInstanceIsRegisteredOnlyBehindRangesAndNoLongerThanNeeded(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
		a.Deny("slb:CreateAccessControlList")
		a.Inject(sim.Fault{Match: sim.Match{Action: "DeleteServerGroup"}, Before: func(sim.Call) {
			for _, group := range a.Snapshot().NLBGroups {
				if strings.Contains(group.Name, ".ask.") && len(group.Backends) > 0 {
					t.Errorf("%s still has %d backends", group.Name, len(group.Backends))
				}
			}
		}})
		o := a.run(a.start())
		o.expectAnswer("clb-long-descriptions", "skipped: without source ranges")
		o.expectAnswer("health-list-cut", "no: ")
	})
}

func TestARefusalIsNotForgivenForWhatNoListHasShown(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
		p := a.start()
		a.Inject(sim.Fault{Match: sim.Match{Action: "UploadUserCertificate"}, Invisible: time.Hour, After: func(sim.Call) { p.cancel() }})
		a.Inject(sim.Fault{Match: sim.Match{Action: "DeleteUserCertificate"}, Code: "Unheard.Of"})
		cleanup := a.run(p).Cleanup
		left := slices.DeleteFunc(cleanup.Resources, func(r selftest.Resource) bool { return r.Deleted })
		if cleanup.Complete || len(left) != 1 || left[0].Type != "NLB certificate" {
			t.Errorf("the clean-up is complete: %v, and leaves %+v", cleanup.Complete, left)
		}
	})
}

func TestARefusedDeletionIsTriedAgainWhenTheResourceIsListedAgain(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
		a.abandon(a.start())
		a.Inject(sim.Fault{Match: sim.Match{Action: "DeleteUserCertificate"}, Times: 2, Code: "Unheard.Of"})
		// The first search shows the certificate, and the next two do not. Each makes two calls.
		p, lists := a.start(), 0
		p.around = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			response, err := send()
			if actionOf(request).Name() == "ListUserCertificateOrder" {
				lists++
				if lists > 2 && lists <= 6 {
					response.Body = io.NopCloser(strings.NewReader(`{"RequestId": "1", "TotalCount": 0, "CertificateOrderList": []}`))
				}
			}
			return response, err
		}
		cleanup, err := selftest.CleanUp(t.Context(), p.API, "", p.Progress)
		a.must(err)
		a.expectClean(*cleanup)
	})
}
