package selftest_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/selftest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// furnish gives the account balancers of its own, with all that goes with them. Some look much like those of a run.
func (a *account) furnish(run string) {
	owner := "accmctlselftest" + run
	for name, tags := range map[string][2]string{
		"shop-frontend": {"c1234", "a0123456789abcdef0123456789abcde"},
		"cluster-tag":   {selftest.ClusterID, "a0123456789abcdef0123456789abcde"},
		"owner-tag":     {"c1234", "accmctlselftest0123456789clb"},
		"longer-tag":    {selftest.ClusterID, owner + "clb2"},
		owner + "ask":   {"c1234", "none"},
	} {
		tagged := func(params map[string]string) map[string]string {
			params["Tag.1.Key"], params["Tag.1.Value"] = "ack.aliyun.com", tags[0]
			params["Tag.2.Key"], params["Tag.2.Value"] = "kubernetes.do.not.delete", tags[1]
			return params
		}
		a.console("slb", "CreateLoadBalancer", tagged(map[string]string{"LoadBalancerName": name}))
		a.console("slb", "CreateAccessControlList", tagged(map[string]string{"AclName": "k8s-clb-" + name}))
		a.console("nlb", "CreateLoadBalancer",
			tagged(map[string]string{"LoadBalancerName": name, "AddressType": "Intranet", "VpcId": sim.VPCID,
				"ZoneMappings.1.ZoneId": sim.ZoneH, "ZoneMappings.1.VSwitchId": sim.VSwitchH,
				"ZoneMappings.2.ZoneId": sim.ZoneI, "ZoneMappings.2.VSwitchId": sim.VSwitchI}))
		a.console("nlb", "CreateServerGroup", tagged(map[string]string{"ServerGroupName": name, "VpcId": sim.VPCID}))
		labels := map[string]string{"ack.aliyun.com": tags[0], "kubernetes.do.not.delete": tags[1]}
		a.AddSecurityGroup(sim.SecurityGroup{Name: "k8s-nlb-" + name, Tags: labels})
		a.AddCertificate(sim.Certificate{Name: "k8s-" + name + "-0123", Domains: []string{"shop.example.org"}, Tags: labels})
		a.AddCertificate(sim.Certificate{Product: sim.ProductCAS, Name: "k8s-" + name + "-0123", Domains: []string{"shop.example.org"}})
	}
}

func TestARunIsPrivateMarkedAndTouchesNothingElse(t *testing.T) {
	t.Parallel()
	for name, answers := range profiles() {
		t.Run(name, func(t *testing.T) {
			if name == "harsh" {
				rig.SkipIfShort(t)
			}
			t.Parallel()
			inAccount(t, sim.Options{Answers: answers}, func(t *testing.T, a *account) {
				p := a.start()
				a.furnish(p.RunID)
				before, seen := a.Snapshot(), map[string]bool{}
				theirs, _ := json.Marshal(before)
				made := func(sort, id, mark string, private bool) {
					if !bytes.Contains(theirs, []byte(id)) {
						seen[sort] = true
						if !strings.Contains(mark, p.RunID) || !private {
							t.Errorf("the %s %s is marked %q, and private is %v", sort, id, mark, private)
						}
					}
				}
				const owner = "kubernetes.do.not.delete"
				a.OnChange(func(s sim.Snapshot) {
					for _, b := range s.CLBs {
						open := slices.ContainsFunc(b.Listeners, func(l sim.Listener) bool {
							return len(b.Group(l.GroupID).Backends) > 0 && l.Attributes["AclStatus"] != "on"
						})
						made("CLB", b.ID, b.Tags["alicloud-ccm.io/selftest"], b.AddressType == "intranet" && !open)
					}
					for _, b := range s.NLBs {
						open := len(b.SecurityGroupIDs) == 0 &&
							slices.ContainsFunc(b.Groups, func(g sim.ServerGroup) bool { return len(g.Backends) > 0 })
						made("NLB", b.ID, b.Tags["alicloud-ccm.io/selftest"], b.AddressType == "Intranet" && !open)
					}
					for _, g := range s.NLBGroups {
						made("group", g.ID, g.Tags[owner], true)
					}
					for _, acl := range s.ACLs {
						made("ACL", acl.ID, acl.Tags[owner], true)
					}
					for _, g := range s.SecurityGroups {
						made("security group", g.ID, g.Tags[owner], true)
					}
					for _, c := range s.Certificates {
						made(c.Product+" certificate", c.ID, c.Name, true)
					}
				})
				o := a.run(p)
				o.expect(nil)
				if len(seen) != 7 {
					t.Errorf("the run made only %v", seen)
				}
				if diff := cmp.Diff(before, a.Snapshot()); diff != "" {
					t.Errorf("the account has changed (-before +after):\n%s", diff)
				}
				for _, call := range a.Calls(sim.Match{Writes: true}) {
					if call.Product == sim.ProductVPC || call.Product == sim.ProductECS && !strings.Contains(call.Action, "SecurityGroup") {
						t.Errorf("the run called %s", call)
					}
				}
			})
		})
	}
}

func TestTheListedPermissionsAreEnoughAndAreTheControllers(t *testing.T) {
	t.Parallel()
	shipped, err := os.ReadFile("../../../../cloud-config/ram-policy.json")
	if err != nil {
		t.Fatal(err)
	}
	for _, permission := range selftest.Permissions() {
		if !bytes.Contains(shipped, []byte(`"`+permission+`"`)) {
			t.Errorf("the controller's policy lacks %s", permission)
		}
	}
	inAccount(t, sim.Options{Answers: sim.Harsh()}, func(t *testing.T, a *account) {
		actions, _ := json.Marshal(selftest.Permissions())
		a.must(a.SetPolicy([]byte(`{"Statement": [{"Effect": "Allow", "Resource": "*", "Action": ` + string(actions) + `}]}`)))
		a.run(a.start()).expect(nil)
		if denied := a.Calls(sim.Match{Where: func(c sim.Call) bool { return c.Status == http.StatusForbidden }}); len(denied) > 0 {
			t.Errorf("denied: %v", denied)
		}
	})
}

// rewriting has the cloud answer an action with one text in place of another.
func rewriting(action, old, changed string) func(*account, *process) {
	return func(_ *account, p *process) {
		p.around = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			response, err := send()
			if err == nil && actionOf(request).Name() == action {
				body, _ := io.ReadAll(response.Body)
				response.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), old, changed)))
			}
			return response, err
		}
	}
}

// ignoring has the cloud confirm an action without carrying it out.
func ignoring(action string) func(*account, *process) {
	return func(_ *account, p *process) {
		p.around = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if actionOf(request).Name() != action {
				return send()
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"RequestId": "1"}`))}, nil
		}
	}
}

func TestAFailureIsNamedHoldsUpOnlyWhatNeedsItAndLeavesNothing(t *testing.T) {
	t.Parallel()
	deny := func(permissions ...string) func(*account, *process) {
		return func(a *account, _ *process) { a.Deny(permissions...) }
	}
	inject := func(fault sim.Fault) func(*account, *process) {
		return func(a *account, _ *process) { a.Inject(fault) }
	}
	const noBalancer, noInstance = "skipped: could not be created", "skipped: give --instance"
	for name, test := range map[string]struct {
		prepare func(*account, *process)
		want    map[string]string
	}{
		"no instance is given": {func(_ *account, p *process) { p.InstanceID = "" }, map[string]string{
			"CLB add backend": noInstance, "CLB remove backend": noInstance, "NLB add backend": noInstance,
			"NLB remove backend": noInstance}},
		"the quota of CLBs is used up": {func(a *account, _ *process) { a.SetQuota(sim.QuotaCLBs, 0) },
			map[string]string{"CLB create": "failed: slb:CreateLoadBalancer", "CLB": noBalancer}},
		"a balancer is made, but not its listener": {deny("nlb:CreateListener"),
			map[string]string{"NLB create": "failed: lacks the RAM permission nlb:CreateListener", "NLB": noBalancer}},
		"an NLB fails to come up": {inject(sim.Fault{Match: sim.Match{Product: "nlb", Action: "CreateLoadBalancer"}, FailJob: true}),
			map[string]string{"NLB create": "failed: failed to create", "NLB": noBalancer}},
		"what is made could not be found again": {deny("ecs:DescribeSecurityGroups"),
			map[string]string{"NLB create": "failed: nothing was made", "NLB": noBalancer}},
		"the certificate store is closed": {deny("yundun-cert:*"), map[string]string{"NLB certificate": "failed: yundun-cert:List"}},
		"a protocol is refused": {inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancerHTTPSListener"}, Code: "InvalidParameter"}),
			map[string]string{"CLB certificate": "failed: InvalidParameter"}},
		"source ranges fail": {deny("slb:CreateAccessControlList"),
			map[string]string{"CLB source ranges": "failed: slb:CreateAccessControlList",
				"CLB add backend": "skipped: clients could reach the instance", "CLB remove backend": "skipped: not added"}},
		"the backend is refused": {inject(sim.Fault{Match: sim.Match{Action: "AddServersToServerGroup"}, Code: "ResourceNotFound.Ecs"}),
			map[string]string{"NLB add backend": "failed: ResourceNotFound.Ecs", "NLB remove backend": "skipped: not added"}},
		"a setting comes back in another form": {rewriting("DescribeLoadBalancerListeners", `"rr"`, `"round"`),
			map[string]string{"CLB edit": "failed: scheduler: wanted rr, found round", "CLB drift": "skipped: needs the edit"}},
		"a write is confirmed, and has no effect": {ignoring("SetLoadBalancerTCPListenerAttribute"), map[string]string{
			"CLB source ranges": "failed: acl-status", "CLB add backend": "skipped: clients", "CLB remove backend": "skipped: not added",
			"CLB edit": "failed: scheduler", "CLB drift": "skipped: needs the edit"}},
		"a reply is lost": {inject(sim.Fault{Match: sim.Match{Action: "UploadServerCertificate"}, Times: 1, LoseReply: true}),
			map[string]string{"CLB certificate": "passed: at attempt 2, after: upload certificate"}},
		"the deletion fails for a while": {inject(sim.Fault{Match: sim.Match{Action: "DeleteAccessControlList"},
			Times: 1, Code: "Forbidden.RAM"}),
			map[string]string{"CLB delete": "failed: slb:DeleteAccessControlList"}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.SampleIfShort(t, 4)
			t.Parallel()
			inAccount(t, sim.Options{Answers: sim.ProfileOfTest(t)}, func(t *testing.T, a *account) {
				p := a.start()
				test.prepare(a, p)
				o := a.run(p)
				o.expect(test.want)
				a.expectClean(o.Cleanup)
			})
		})
	}
}

func TestWhatCannotBeRemovedIsListed(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{Answers: sim.ProfileOfTest(t)}, func(t *testing.T, a *account) {
		a.Deny("ecs:DeleteSecurityGroup")
		o := a.run(a.start())
		o.expect(map[string]string{"NLB delete": "failed: ecs:DeleteSecurityGroup"})
		left := slices.DeleteFunc(o.Cleanup.Resources, func(r selftest.Resource) bool { return r.Deleted })
		if o.Cleanup.Complete || len(left) != 1 || !slices.Equal(a.Leftovers(), []string{"security group " + left[0].ID}) {
			t.Errorf("the clean-up says %+v, and left %v", o.Cleanup, a.Leftovers())
		}
	})
}

func TestWrongOptionsAreRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*account, *process){
		"sees no VPC vpc-other":                    func(_ *account, p *process) { p.VPCID = "vpc-other" },
		"no vSwitch vsw-other, but it has vsw-":    func(_ *account, p *process) { p.VSwitchIDs[1] = "vsw-other" },
		"there is no instance i-other":             func(_ *account, p *process) { p.InstanceID = "i-other" },
		"is Stopped":                               func(a *account, _ *process) { a.StopInstance(a.instance.ID) },
		"the RAM permission ecs:DescribeInstances": func(a *account, _ *process) { a.Deny("ecs:DescribeInstances") },
		"is not in " + sim.VPCID: func(a *account, p *process) {
			other := a.AddVSwitch(sim.VSwitch{VPCID: a.AddVPC(sim.VPC{}).ID, CIDR: "192.168.0.0/24"})
			p.InstanceID = a.AddInstance(sim.Instance{VSwitchID: other.ID}).ID
		},
	} {
		inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
			p := a.start()
			spoil(a, p)
			if _, err := selftest.Prepare(t.Context(), p.Options); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("the error is %v, want %q", err, want)
			}
			if n := a.Count(sim.Match{Writes: true}); n != 0 {
				t.Errorf("%d writes were made", n)
			}
		})
	}
}

func TestARunThatKnowsAllThatItMadeDoesNotWaitToCleanUp(t *testing.T) {
	t.Parallel()
	inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
		p := a.start()
		var interrupted time.Time
		a.Inject(sim.Fault{Match: sim.Match{Action: "UploadServerCertificate"}, After: func(sim.Call) {
			interrupted = time.Now()
			p.cancel()
		}})
		o := a.run(p)
		if took := time.Since(interrupted); !o.Interrupted || o.Count(selftest.Failed) > 0 || took > 15*time.Second {
			t.Errorf("%s after the interrupt, the result is %+v", took, o.Result)
		}
		a.expectClean(o.Cleanup)
	})
}
