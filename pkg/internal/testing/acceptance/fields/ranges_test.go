package fields

import (
	"fmt"
	"net/netip"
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

func covers(source, client string) bool {
	return netip.MustParsePrefix(source).Contains(netip.MustParseAddr(client))
}

// openTo lists the running ports that let a client in, by the vendor's rules: an empty
// allow list admits everyone, and so do security groups in which no rule matches.
func openTo(snapshot sim.Snapshot, client string) (ports []int) {
	for _, l := range listeners(snapshot) {
		admits := true
		for _, acl := range snapshot.ACLs {
			if l.Attributes["AclStatus"] == "on" && l.Attributes["AclType"] == "white" && l.Attributes["AclId"] == acl.ID && len(acl.Entries) > 0 {
				admits = slices.ContainsFunc(acl.Entries, func(e sim.ACLEntry) bool { return covers(e.CIDR, client) })
			}
		}
		best := 101
		for _, group := range snapshot.SecurityGroups {
			if !slices.ContainsFunc(snapshot.NLBs, func(n sim.NLB) bool { return n.ID == l.LoadBalancerID && slices.Contains(n.SecurityGroupIDs, group.ID) }) {
				continue
			}
			for _, rule := range group.Rules {
				if covers(rule.Source, client) && rule.Priority < best {
					best, admits = rule.Priority, rule.Policy == "Accept"
				}
			}
		}
		if admits && !strings.EqualFold(l.Status, "stopped") {
			ports = append(ports, l.Port)
		}
	}
	slices.Sort(ports)
	return ports
}

// keepOut fails the test if any state of the cloud lets a client in.
func (b bench) keepOut(client string) (stop func()) {
	return b.Cloud.OnChange(func(snapshot sim.Snapshot) {
		if ports := openTo(snapshot, client); len(ports) > 0 {
			b.t.Errorf("the ports %v were open to %s", ports, client)
		}
	})
}

func (b bench) expectOpen(client string, ports ...int) {
	b.t.Helper()
	b.equal("the ports open to "+client, openTo(b.Cloud.Snapshot(), client), ports)
}

// changeRanges takes a Service through every kind of change.
func (b bench) changeRanges() {
	b.t.Helper()
	stop := b.keepOut(stranger)
	web := b.ready(b.web(rig.SourceRanges(office, partner)))
	b.expectOpen("198.51.100.7", 80)
	b.expectOpen("203.0.113.7", 80)

	unwatch := b.Cloud.OnChange(func(snapshot sim.Snapshot) {
		if !slices.Contains(openTo(snapshot, "198.51.100.7"), 80) {
			b.t.Error("a client that stays allowed was shut out")
		}
	})
	b.ready(b.Update(web, rig.SourceRanges(office, branch), rig.Ports(rig.TCP(80), rig.UDP(53))))
	b.expectOpen("203.0.113.7")
	b.expectOpen("192.0.2.7", 53, 80)
	b.ready(b.Update(web, rig.SourceRanges(" 198.51.100.9/28")))
	b.expectOpen("198.51.100.77")
	unwatch()

	certificate := b.Cloud.AddCertificate(sim.Certificate{Product: pick(b, sim.ProductSLB, sim.ProductCAS)})
	b.ready(b.Update(web, rig.SourceRanges(partner), rig.Annotate("protocol-port", pick(b, "https:80", "tcpssl:80"), "cert-id", certificate.ID)))
	b.expectOpen("203.0.113.7", 53, 80)
	b.expectOpen("198.51.100.7")
	b.deleteAll(web)
	stop()
}

func TestRangesHoldThroughEveryChange(t *testing.T) { runBoth(t, bench.changeRanges) }

func TestRangesHoldWhenAWriteFails(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]sim.Fault{"refused": {Code: "InternalError"}, "reply lost": {LoseReply: true}} {
		t.Run(name, func(t *testing.T) {
			runBoth(t, func(b bench) {
				// The first tries of each distinct write fail, which outlasts the client's own retries.
				tries := map[string]int{}
				fault := fault
				fault.Match = sim.Match{Writes: true, Where: func(c sim.Call) bool {
					guards := strings.Contains(c.Action, "AccessControl") || strings.Contains(c.Action, "SecurityGroup")
					tries[c.Action]++
					return guards && tries[c.Action]%7 != 0
				}}
				injection := b.Cloud.Inject(fault)
				if b.changeRanges(); injection.Hits() < 6 {
					b.t.Errorf("only %d calls failed", injection.Hits())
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
		kind := nlb
		if strings.HasPrefix(permission, "slb") {
			kind = clb
		}
		t.Run(permission, func(t *testing.T) {
			run(t, kind, func(b bench) {
				b.keepOut(stranger)
				b.Cloud.Deny(permission)
				web := b.web(rig.SourceRanges(office))
				b.refused(web, "PermissionDenied", permission)
				b.equal("the address", len(web.Status.LoadBalancer.Ingress), 0)
				b.Cloud.Deny()
				b.ready(web)
				b.expectOpen("198.51.100.7", 80)
				b.deleteAll(web)
			})
		})
	}
}

func TestRangesComeAndGo(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.ready(b.web())
		b.ready(b.Update(web, rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, office+", "+partner)))
		b.expectOpen(stranger)
		b.expectOpen("203.0.113.7", 80)
		b.ready(b.Update(web, rig.SourceRanges("0.0.0.0/0")))
		b.expectOpen(stranger, 80)
		b.ready(b.Update(web, rig.SourceRanges(office)))
		b.expectOpen("203.0.113.7")

		b.Cloud.Deny("slb:DescribeAccessControlLists", "ecs:DescribeSecurityGroups")
		b.refused(b.Update(web, rig.SourceRanges(), rig.Unannotate(v1.AnnotationLoadBalancerSourceRangesKey)), "PermissionDenied")
		b.Cloud.Deny()
		b.ready(web)
		b.expectOpen(stranger, 80)
		b.equal("firewalls", len(b.Cloud.ACLs())+len(b.Cloud.SecurityGroups()), 0)
	})
}

func TestRemovedPortClosesBeforeAccessWidens(t *testing.T) {
	t.Parallel()
	for name, ranges := range map[string][]string{"lifted": nil, "widened": {office, "192.0.2.0/24"}, "replaced": {"192.0.2.0/24"}} {
		t.Run(name, func(t *testing.T) {
			runBoth(t, func(b bench) {
				web := b.ready(b.web(rig.SourceRanges(office), rig.Ports(rig.TCP(80), rig.TCP(22))))
				b.Cloud.OnChange(func(snapshot sim.Snapshot) {
					if slices.Contains(openTo(snapshot, stranger), 22) {
						b.t.Error("the removed port was open to a new client")
					}
				})
				b.Cloud.Deny("slb:DeleteLoadBalancerListener", "nlb:DeleteListener")
				b.refused(b.Update(web, rig.SourceRanges(ranges...), rig.Ports(rig.TCP(80))), "PermissionDenied")
				b.Cloud.Deny()
				b.ready(web)
				b.expectOpen(stranger, 80)
			})
		})
	}
}

func TestAccessNarrowsThoughARemovedPortCannotClose(t *testing.T) {
	t.Parallel()
	for name, before := range map[string][]string{"from everyone": nil, "from a wider range": {"192.0.2.0/24"}} {
		t.Run(name, func(t *testing.T) {
			runBoth(t, func(b bench) {
				web := b.ready(b.web(rig.SourceRanges(before...), rig.Ports(rig.TCP(80), rig.TCP(22))))
				b.Cloud.Deny("slb:DeleteLoadBalancerListener", "nlb:DeleteListener")
				b.refused(b.Update(web, rig.SourceRanges(branch), rig.Ports(rig.TCP(80))), "PermissionDenied")
				b.equal("port 80 admits a client that is no longer allowed", slices.Contains(openTo(b.Cloud.Snapshot(), stranger), 80), false)
			})
		})
	}
}

// Port 443 can close only after the redirect to it, whose replacement waits for the ranges.
func TestRangesWidenWhileARedirectIsUndone(t *testing.T) {
	run(t, clb, func(b bench) {
		certificate := b.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductSLB})
		web := b.ready(b.web(rig.SourceRanges(office), rig.Ports(rig.TCP(80), rig.TCP(443)),
			rig.Annotate("protocol-port", "http:80,https:443", "cert-id", certificate.ID, "forward-port", "80:443")))
		b.ready(b.Update(web, rig.SourceRanges(office, partner), rig.Ports(rig.TCP(80)),
			rig.Annotate("protocol-port", "http:80"), rig.Unannotate("cert-id", "forward-port")))
		b.expectOpen("203.0.113.7", 80)
	})
}

func TestRangesReachAPortThatCannotBeUpdated(t *testing.T) {
	run(t, clb, func(b bench) {
		web := b.ready(b.web())
		b.refused(b.Update(web, rig.Annotate("protocol-port", "https:80")), "InvalidCertificate")
		b.Update(web, rig.SourceRanges(office))
		b.expectOpen(stranger)
		b.expectOpen("198.51.100.7", 80)
	})
}

func TestLongListIsReplacedWithinTheQuota(t *testing.T) {
	runBoth(t, func(b bench) {
		b.Cloud.SetQuota(sim.QuotaSecurityGroupRules, 300)
		list := func(network string) (sources []string) {
			for i := range 200 {
				sources = append(sources, fmt.Sprintf("%s.%d/32", network, i))
			}
			return sources
		}
		b.keepOut(stranger)
		web := b.ready(b.web(rig.SourceRanges(list("198.51.100")...)))
		b.ready(b.Update(web, rig.SourceRanges(list("203.0.113")...)))
		b.expectOpen("203.0.113.199", 80)
		b.expectOpen("198.51.100.0")
		b.expectOpen("198.51.100.199")
	})
}

func TestRangesOfBothFamilies(t *testing.T) {
	runBoth(t, func(b bench) {
		b.keepOut("2001:db8:2::1")
		web := b.web(rig.SourceRanges("2001:db8:1::/48"))
		b.refused(web, "SourceRangesNotEnforceable", "address family")
		b.ready(b.Update(web, rig.SourceRanges(office, "2001:db8:1::/48"), rig.Annotate("ip-version", pick(b, "ipv6", "DualStack"))))
		b.expectOpen("2001:db8:1::1", 80)
		b.expectOpen(stranger)
		b.deleteAll(web)
	})
}

func TestRangesOnAReusedInstance(t *testing.T) {
	runBoth(t, func(b bench) {
		b.keepOut(stranger)
		web := b.web(rig.SourceRanges(office), rig.Annotate("id", b.existing()))
		if b.kind == clb {
			b.refused(web, "SourceRangesNotEnforceable")
		}
		b.ready(b.Update(web, rig.Annotate("force-override-listeners", "true")))
		b.expectOpen("198.51.100.7", 80)
		b.deleteAll(web)
	})
}

func TestRangesAndACLAnnotationsTakeTurns(t *testing.T) {
	run(t, clb, func(b bench) {
		id := b.Console("slb", "CreateAccessControlList", "AclName", "partners").Text("AclId")
		b.Console("slb", "AddAccessControlListEntry", "AclId", id, "AclEntrys", `[{"entry":"`+partner+`"}]`)
		own := rig.Annotate("acl-status", "on", "acl-type", "white", "acl-id", id)
		b.keepOut(stranger)
		web := b.ready(b.web(own))
		b.refused(b.Update(web, rig.SourceRanges(office)), "SourceRangesNotEnforceable", "acl-status")
		b.ready(b.Update(web, rig.Unannotate("acl-status", "acl-type", "acl-id")))
		b.expectOpen("198.51.100.7", 80)
		b.ready(b.Update(web, rig.SourceRanges(), own))
		b.expectOpen("203.0.113.7", 80)
		b.equal("lists", len(b.Cloud.ACLs()), 1)
	})
}

func TestAuditRestoresTheRestriction(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.ready(b.web(rig.SourceRanges(office)))
		if b.kind == clb {
			b.Console("slb", "SetLoadBalancerTCPListenerAttribute", "LoadBalancerId", b.CLB(web).ID, "ListenerPort", "80", "AclStatus", "off")
		} else {
			b.Console("nlb", "LoadBalancerLeaveSecurityGroup", "LoadBalancerId", b.NLB(web).ID, "SecurityGroupIds.1", b.NLB(web).SecurityGroupIDs[0])
		}
		b.expectOpen(stranger, 80)
		b.Audit()
		b.expectOpen(stranger)
	})
}
