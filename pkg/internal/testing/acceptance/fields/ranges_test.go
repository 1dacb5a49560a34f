package fields

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	office, partner, branch = "198.51.100.0/24", "203.0.113.0/24", "192.0.2.0/25"
	stranger                = "192.0.2.200"
)

// changeRanges takes a Service through every kind of change.
func changeRanges(r *rig.Rig) {
	r.T.Helper()
	stop := keepOut(r, stranger)
	web := r.AwaitReady(r.CreateWeb(rig.SourceRanges(office, partner)))
	r.ExpectOpen("198.51.100.7", 80)
	r.ExpectOpen("203.0.113.7", 80)

	unwatch := r.NeverShut("198.51.100.7", 80)
	r.AwaitReady(r.Update(web, rig.SourceRanges(office, branch), rig.Ports(rig.TCP(80), rig.UDP(53))))
	r.ExpectOpen("203.0.113.7")
	r.ExpectOpen("192.0.2.7", 53, 80)
	r.AwaitReady(r.Update(web, rig.SourceRanges(" 198.51.100.9/28")))
	r.ExpectOpen("198.51.100.77")
	unwatch()

	certificate := r.MakeCertificate()
	r.AwaitReady(r.Update(web, rig.SourceRanges(partner),
		rig.Annotate("protocol-port", r.Pick("https:80", "tcpssl:80"), "cert-id", certificate.ID)))
	r.ExpectOpen("203.0.113.7", 53, 80)
	r.ExpectOpen("198.51.100.7")
	deleteAll(r, web)
	stop()
}

func TestRangesHoldThroughEveryChange(t *testing.T) { rig.RunBoth(t, oneNode(), changeRanges) }

func TestRangesHoldWhenAWriteFails(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]sim.Fault{"refused": {Code: "InternalError"}, "reply lost": {LoseReply: true}} {
		t.Run(name, func(t *testing.T) {
			rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
				// The first tries of each distinct write fail, which outlasts the client's own retries.
				tries := map[string]int{}
				fault := fault
				fault.Match = sim.Match{Writes: true, Where: func(c sim.Call) bool {
					guards := strings.Contains(c.Action, "AccessControl") || strings.Contains(c.Action, "SecurityGroup")
					tries[c.Action]++
					return guards && tries[c.Action]%7 != 0
				}}
				injection := r.Cloud.Inject(fault)
				changeRanges(r)
				if injection.Hits() < 6 {
					r.T.Errorf("only %d calls failed", injection.Hits())
				}
			})
		})
	}
}

func TestPortStaysClosedWithoutAPermission(t *testing.T) {
	t.Parallel()
	for _, permission := range []string{
		"slb:DescribeAccessControlLists", "slb:CreateAccessControlList", "slb:AddAccessControlListEntry",
		"ecs:DescribeSecurityGroups", "ecs:CreateSecurityGroup", "ecs:AuthorizeSecurityGroup", "nlb:LoadBalancerJoinSecurityGroup",
	} {
		kind := rig.NLB
		if strings.HasPrefix(permission, "slb") {
			kind = rig.CLB
		}
		t.Run(permission, func(t *testing.T) {
			rig.Run(t, kind, oneNode(), func(r *rig.Rig) {
				keepOut(r, stranger)
				r.Cloud.Deny(permission)
				web := r.CreateWeb(rig.SourceRanges(office))
				r.ExpectFalse(web, rig.Ready, "PermissionDenied", permission)
				r.Equal("the address", len(web.Status.LoadBalancer.Ingress), 0)
				r.Cloud.Deny()
				r.AwaitReady(web)
				r.ExpectOpen("198.51.100.7", 80)
				deleteAll(r, web)
			})
		})
	}
}

func TestRangesComeAndGo(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb())
		r.AwaitReady(r.Update(web, rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, office+", "+partner)))
		r.ExpectOpen(stranger)
		r.ExpectOpen("203.0.113.7", 80)
		r.AwaitReady(r.Update(web, rig.SourceRanges("0.0.0.0/0")))
		r.ExpectOpen(stranger, 80)
		r.AwaitReady(r.Update(web, rig.SourceRanges(office)))
		r.ExpectOpen("203.0.113.7")

		r.Cloud.Deny("slb:DescribeAccessControlLists", "ecs:DescribeSecurityGroups")
		r.ExpectFalse(r.Update(web, rig.SourceRanges(), rig.Unannotate(v1.AnnotationLoadBalancerSourceRangesKey)), rig.Ready,
			"PermissionDenied")
		r.Cloud.Deny()
		r.AwaitReady(web)
		r.ExpectOpen(stranger, 80)
		r.Equal("firewalls", len(r.Cloud.ACLs())+len(r.Cloud.SecurityGroups()), 0)
	})
}

func TestRemovedPortClosesBeforeAccessWidens(t *testing.T) {
	t.Parallel()
	for name, ranges := range map[string][]string{"lifted": nil, "widened": {office, "192.0.2.0/24"}, "replaced": {"192.0.2.0/24"}} {
		t.Run(name, func(t *testing.T) {
			rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
				web := r.AwaitReady(r.CreateWeb(rig.SourceRanges(office), rig.TCPPorts(80, 22)))
				r.Cloud.OnChange(func(snapshot sim.Snapshot) {
					if slices.Contains(rig.OpenTo(snapshot, stranger), 22) {
						r.T.Error("the removed port was open to a new client")
					}
				})
				r.Cloud.Deny("slb:DeleteLoadBalancerListener", "nlb:DeleteListener")
				r.ExpectFalse(r.Update(web, rig.SourceRanges(ranges...), rig.TCPPorts(80)), rig.Ready, "PermissionDenied")
				r.Cloud.Deny()
				r.AwaitReady(web)
				r.ExpectOpen(stranger, 80)
			})
		})
	}
}

func TestAccessNarrowsThoughARemovedPortCannotClose(t *testing.T) {
	t.Parallel()
	for name, before := range map[string][]string{"from everyone": nil, "from a wider range": {"192.0.2.0/24"}} {
		t.Run(name, func(t *testing.T) {
			rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
				web := r.AwaitReady(r.CreateWeb(rig.SourceRanges(before...), rig.TCPPorts(80, 22)))
				r.Cloud.Deny("slb:DeleteLoadBalancerListener", "nlb:DeleteListener")
				r.ExpectFalse(r.Update(web, rig.SourceRanges(branch), rig.TCPPorts(80)), rig.Ready, "PermissionDenied")
				r.Equal("port 80 admits a client that is no longer allowed",
					slices.Contains(rig.OpenTo(r.Cloud.Snapshot(), stranger), 80), false)
			})
		})
	}
}

// Port 443 can close only after the redirect to it, whose replacement waits for the ranges.
func TestRangesWidenWhileARedirectIsUndone(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		certificate := r.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductSLB})
		web := r.AwaitReady(r.CreateWeb(rig.SourceRanges(office), rig.TCPPorts(80, 443),
			rig.Annotate("protocol-port", "http:80,https:443", "cert-id", certificate.ID, "forward-port", "80:443")))
		r.AwaitReady(r.Update(web, rig.SourceRanges(office, partner), rig.TCPPorts(80),
			rig.Annotate("protocol-port", "http:80"), rig.Unannotate("cert-id", "forward-port")))
		r.ExpectOpen("203.0.113.7", 80)
	})
}

func TestRangesReachAPortThatCannotBeUpdated(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb())
		r.ExpectFalse(r.Update(web, rig.Annotate("protocol-port", "https:80")), rig.Ready, "InvalidCertificate")
		r.Update(web, rig.SourceRanges(office))
		r.ExpectOpen(stranger)
		r.ExpectOpen("198.51.100.7", 80)
	})
}

func TestLongListIsReplacedWithinTheQuota(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		r.Cloud.SetQuota(sim.QuotaSecurityGroupRules, 300)
		list := func(network string) (sources []string) {
			for i := range 200 {
				sources = append(sources, fmt.Sprintf("%s.%d/32", network, i))
			}
			return sources
		}
		keepOut(r, stranger)
		web := r.AwaitReady(r.CreateWeb(rig.SourceRanges(list("198.51.100")...)))
		r.AwaitReady(r.Update(web, rig.SourceRanges(list("203.0.113")...)))
		r.ExpectOpen("203.0.113.199", 80)
		r.ExpectOpen("198.51.100.0")
		r.ExpectOpen("198.51.100.199")
	})
}

func TestRangesOfBothFamilies(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		keepOut(r, "2001:db8:2::1")
		web := r.CreateWeb(rig.SourceRanges("2001:db8:1::/48"))
		r.ExpectFalse(web, rig.Ready, "SourceRangesNotEnforceable", "address family")
		r.AwaitReady(r.Update(web, rig.SourceRanges(office, "2001:db8:1::/48"), rig.Annotate("ip-version", r.Pick("ipv6", "DualStack"))))
		r.ExpectOpen("2001:db8:1::1", 80)
		r.ExpectOpen(stranger)
		deleteAll(r, web)
	})
}

func TestRangesOnAReusedInstance(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		keepOut(r, stranger)
		web := r.CreateWeb(rig.SourceRanges(office), rig.Annotate("id", r.MakePrivateBalancer()))
		if r.Kind == rig.CLB {
			r.ExpectFalse(web, rig.Ready, "SourceRangesNotEnforceable")
		}
		r.AwaitReady(r.Update(web, rig.Annotate("force-override-listeners", "true")))
		r.ExpectOpen("198.51.100.7", 80)
		deleteAll(r, web)
	})
}

func TestRangesAndACLAnnotationsTakeTurns(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		id := r.Console("slb", "CreateAccessControlList", "AclName", "partners").Text("AclId")
		r.Console("slb", "AddAccessControlListEntry", "AclId", id, "AclEntrys", `[{"entry":"`+partner+`"}]`)
		own := rig.Annotate("acl-status", "on", "acl-type", "white", "acl-id", id)
		keepOut(r, stranger)
		web := r.AwaitReady(r.CreateWeb(own))
		r.ExpectFalse(r.Update(web, rig.SourceRanges(office)), rig.Ready, "SourceRangesNotEnforceable", "acl-status")
		r.AwaitReady(r.Update(web, rig.Unannotate("acl-status", "acl-type", "acl-id")))
		r.ExpectOpen("198.51.100.7", 80)
		r.AwaitReady(r.Update(web, rig.SourceRanges(), own))
		r.ExpectOpen("203.0.113.7", 80)
		r.Equal("lists", len(r.Cloud.ACLs()), 1)
	})
}

func TestAuditRestoresTheRestriction(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb(rig.SourceRanges(office)))
		if r.Kind == rig.CLB {
			r.Console("slb", "SetLoadBalancerTCPListenerAttribute", "LoadBalancerId", r.CLB(web).ID,
				"ListenerPort", "80", "AclStatus", "off")
		} else {
			r.Console("nlb", "LoadBalancerLeaveSecurityGroup", "LoadBalancerId", r.NLB(web).ID,
				"SecurityGroupIds.1", r.NLB(web).SecurityGroupIDs[0])
		}
		r.ExpectOpen(stranger, 80)
		r.Audit()
		r.ExpectOpen(stranger)
	})
}
