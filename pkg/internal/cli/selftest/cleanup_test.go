package selftest_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/selftest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// write is the nth call of an action.
type write struct {
	action openapi.Action
	nth    int
}

// atWrites has a function make each write of the process.
func (p *process) atWrites(do func(write, func() (*http.Response, error)) (*http.Response, error)) {
	var mu sync.Mutex
	counts := map[openapi.Action]int{}
	p.around = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		action := actionOf(request)
		if action.IsRead() {
			return send()
		}
		mu.Lock()
		counts[action]++
		w := write{action, counts[action]}
		mu.Unlock()
		return do(w, send)
	}
}

// writesOfARun lists them, but for those that only repeat a write which found the balancer busy, as their number varies.
func writesOfARun(t *testing.T, answers sim.Answers) (writes []write) {
	inAccount(t, sim.Options{Answers: answers}, func(_ *testing.T, a *account) {
		p := a.start()
		var mu sync.Mutex
		counts := map[openapi.Action]int{}
		p.atWrites(func(w write, send func() (*http.Response, error)) (*http.Response, error) {
			response, err := send()
			mu.Lock()
			defer mu.Unlock()
			if err == nil && response.StatusCode == http.StatusOK {
				counts[w.action]++
			}
			return response, err
		})
		a.run(p).expect(nil)
		for _, action := range slices.Sorted(maps.Keys(counts)) {
			for n := range counts[action] {
				writes = append(writes, write{action, n + 1})
			}
		}
	})
	return writes
}

func TestKilledAtAnyWriteItLeavesNothingAfterTheCleanup(t *testing.T) {
	t.Parallel()
	answers := sim.ProfileOfTest(t)
	writes := writesOfARun(t, answers)
	t.Logf("%d writes", len(writes))
	for i := 0; i < len(writes); i += stride() {
		fatal := writes[i]
		t.Run(fmt.Sprintf("%s %d", fatal.action.Name(), fatal.nth), func(t *testing.T) {
			t.Parallel()
			inAccount(t, sim.Options{Answers: answers}, func(t *testing.T, a *account) {
				p := a.start()
				p.atWrites(func(w write, send func() (*http.Response, error)) (*http.Response, error) {
					if w != fatal {
						return send()
					}
					// The write still arrives. To be killed before that is to be killed at the one before.
					p.kill()
					_, _ = send() // The reply is lost.
					return nil, errKilled
				})
				a.run(p)
				if !p.dead.Load() {
					t.Fatal("the run did not make that write")
				}
				// Every other time, the user has lost the run's id.
				a.expectClean(*a.cleanUp([]string{p.RunID, ""}[i%2]))
			})
		})
	}
}

func TestInterruptedAtAnyCreationItCleansUpByItself(t *testing.T) {
	t.Parallel()
	creations := slices.DeleteFunc(writesOfARun(t, sim.Harsh()), func(w write) bool {
		name := w.action.Name()
		return w.nth > 1 || !strings.HasPrefix(name, "Create") && !strings.HasPrefix(name, "Upload")
	})
	for i := 0; i < len(creations); i += stride() {
		last := creations[i]
		for _, lost := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/lost=%v", last.action.Name(), lost), func(t *testing.T) {
				t.Parallel()
				inAccount(t, sim.Options{Answers: sim.Harsh()}, func(t *testing.T, a *account) {
					p := a.start()
					p.atWrites(func(w write, send func() (*http.Response, error)) (*http.Response, error) {
						response, err := send()
						if w == last {
							p.cancel()
							if lost {
								return nil, errKilled
							}
						}
						return response, err
					})
					o := a.run(p)
					if !o.Interrupted || o.Count(selftest.Failed) > 0 {
						t.Errorf("the result is %+v", o.Result)
					}
					a.expectClean(o.Cleanup)
				})
			})
		}
	}
}

func TestARunRemovesWhatNoListEverShows(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(_ *testing.T, a *account) {
		p := a.start()
		a.Inject(sim.Fault{Match: sim.Match{Action: "UploadUserCertificate"}, Invisible: time.Hour, After: func(sim.Call) { p.cancel() }})
		a.Inject(sim.Fault{Match: sim.Match{Product: "slb", Action: "CreateLoadBalancer"}, Invisible: time.Hour})
		a.expectClean(a.run(p).Cleanup)
	})
}

func TestARunRemovesABalancerWhoseCreationFailedHalfway(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{Answers: sim.Answers{ReadLag: 30 * time.Second}}, func(_ *testing.T, a *account) {
		p := a.start()
		p.atWrites(func(w write, send func() (*http.Response, error)) (*http.Response, error) {
			response, err := send()
			if err == nil && w.action.Name() == "CreateLoadBalancer" {
				p.cancel()
				response.StatusCode, response.Body = http.StatusBadRequest, io.NopCloser(strings.NewReader(`{"Code": "TagInvokeError"}`))
			}
			return response, err
		})
		a.expectClean(a.run(p).Cleanup)
	})
}

// abandon kills a run once it has made one of everything.
func (a *account) abandon(p *process) {
	a.Deny("slb:Delete*", "nlb:DeleteLoadBalancer")
	defer a.Deny()
	fault := a.Inject(sim.Fault{Match: sim.Match{Action: "UpdateLoadBalancerProtection"}, Before: func(sim.Call) { p.kill() }})
	defer fault.Remove()
	a.run(p)
}

func TestTheCleanupTakesOnlyWhatSelftestsMade(t *testing.T) {
	t.Parallel()
	for name, answers := range profiles() {
		t.Run(name, func(t *testing.T) {
			if name == "harsh" {
				rig.SkipIfShort(t)
			}
			t.Parallel()
			inAccount(t, sim.Options{Answers: answers}, func(t *testing.T, a *account) {
				first, second := a.start(), a.start()
				a.furnish(first.RunID)
				theirs := a.Snapshot()
				a.abandon(first)
				withFirst := a.Snapshot()
				a.abandon(second)

				cleanup := a.cleanUp(second.RunID)
				types := map[string]bool{}
				for _, resource := range cleanup.Resources {
					types[resource.Type] = true
					if resource.Run != second.RunID || !resource.Deleted {
						t.Errorf("the clean-up of %s lists %+v", second.RunID, resource)
					}
				}
				if diff := cmp.Diff(withFirst, a.Snapshot()); diff != "" || !cleanup.Complete || len(types) != 7 {
					t.Errorf("the clean-up of one run says %+v (-want +got):\n%s", cleanup, diff)
				}
				a.expectClean(*a.cleanUp(""))
				if diff := cmp.Diff(theirs, a.Snapshot()); diff != "" {
					t.Errorf("after the clean-up of all runs (-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestTheCleanupFindsABalancerThatNeverGotItsTags(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
		for _, name := range []string{"accmctlselftest0123456789clb", "accmctlselftest"} {
			a.console("slb", "CreateLoadBalancer", map[string]string{"LoadBalancerName": name})
		}
		a.console("slb", "CreateLoadBalancer", map[string]string{"LoadBalancerName": "accmctlselftest0123456789clb",
			"Tag.1.Key": "cost-centre", "Tag.1.Value": "from-a-policy"})
		cleanup := a.cleanUp("0123456789")
		if left := a.CLBs(); !cleanup.Complete || len(left) != 1 || left[0].Name != "accmctlselftest" {
			t.Errorf("the clean-up says %+v, and left %+v", cleanup, left)
		}
	})
}

func TestTheCleanupTakesWhatOnlyALaggingListShowsForGone(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(_ *testing.T, a *account) {
		a.abandon(a.start())
		a.Inject(sim.Fault{Match: sim.Match{Writes: true}, Invisible: 100 * time.Second})
		a.cleanUp("")
		a.expectClean(*a.cleanUp(""))
	})
}

func TestTheCleanupLeavesWhatTheUserHasPutToUse(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
		a.abandon(a.start())
		acl, own := a.ACLs()[0].ID, a.console("slb", "CreateLoadBalancer", nil).Text("LoadBalancerId")
		a.console("slb", "CreateLoadBalancerTCPListener",
			map[string]string{"LoadBalancerId": own, "ListenerPort": "22", "BackendServerPort": "22",
				"Bandwidth": "-1", "AclStatus": "on", "AclType": "white", "AclId": acl})
		a.ResetCalls()
		cleanup := a.cleanUp("")
		tried := a.Count(sim.Match{Action: "DeleteAccessControlList"})
		if cleanup.Complete || tried != 0 || !slices.Equal(a.Leftovers(), []string{"ACL " + acl}) {
			t.Errorf("after %d attempts the clean-up says %+v, and left %v", tried, cleanup, a.Leftovers())
		}
	})
}

func TestACleanupThatCannotSearchSaysSoAndDoesTheRest(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
		a.abandon(a.start())
		a.Deny("yundun-cert:List*")
		cleanup := a.cleanUp("")
		if cleanup.Complete || len(cleanup.Errors) != 1 || len(a.Leftovers()) != 1 ||
			!strings.Contains(cleanup.Errors[0], "NLB certificates") {
			t.Errorf("the clean-up says %+v, and left %v", cleanup, a.Leftovers())
		}
	})
}

func TestTheCleanupIsNotDeceivedByAnEmptyReply(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(_ *testing.T, a *account) {
		a.abandon(a.start())
		// This list has no count, so nothing gives such a reply away.
		p, until := a.start(), time.Now().Add(time.Minute+time.Second/2)
		p.around = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			response, err := send()
			if actionOf(request).Name() == "DescribeServerCertificates" && time.Now().Before(until) {
				response.Body = io.NopCloser(strings.NewReader(`{"RequestId": "1", "ServerCertificates": {}}`))
			}
			return response, err
		}
		cleanup, err := selftest.CleanUp(a.t.Context(), p.API, "", p.Progress)
		a.must(err)
		a.expectClean(*cleanup)
	})
}
