package fields

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// holder is what an elastic IP is bound to.
func (b bench) holder(eip sim.EIP) string {
	b.t.Helper()
	for _, found := range b.Cloud.EIPs() {
		if found.ID == eip.ID {
			return found.InstanceID
		}
	}
	b.t.Fatalf("the elastic IP %s is gone", eip.Address)
	return ""
}

func TestElasticIPOutlivesTheService(t *testing.T) {
	runBoth(t, func(b bench) {
		eip := b.Cloud.AddEIP(sim.EIP{})
		for range 2 {
			web := b.ready(b.web(address(eip.Address)))
			b.equal("the address", b.ingress(web).IP, eip.Address)
			b.equal("its holder", b.holder(eip), web.Labels["service.k8s.alibaba/loadbalancer-id"])

			rival := b.Create(rig.Service(b.kind, "rival", address(eip.Address)))
			b.refused(rival, "AddressUnavailable", "is bound to")
			b.equal("the rival's status", rival.Status.LoadBalancer, v1.LoadBalancerStatus{})
			b.Delete(rival)

			b.Cloud.ResetCalls()
			b.Start()
			b.equal("writes after a restart", b.Cloud.Count(sim.Match{Writes: true}), 0)
			b.deleteAll(b.ready(web))
			b.equal("its holder", b.holder(eip), "")
		}
	})
}

func TestNoOtherAddressIsHandedOut(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.web(address("203.0.113.250"))
		b.refused(web, "AddressUnavailable", "203.0.113.250")
		b.refused(b.Update(web, address("web.example.com")), "AddressUnavailable", "not an IP address")
		b.Cloud.Deny("vpc:DescribeEipAddresses")
		eip := b.Cloud.AddEIP(sim.EIP{})
		b.refused(b.Update(web, address(eip.Address)), "PermissionDenied")
		b.equal("created", len(b.Cloud.Leftovers()), 0)

		b.Cloud.Deny("vpc:AssociateEipAddress", "nlb:CreateLoadBalancer")
		b.Audit()
		b.equal("the status", b.Get(web).Status.LoadBalancer, v1.LoadBalancerStatus{})
		b.Cloud.Deny()
		b.equal("the address", b.ingress(b.ready(web)).IP, eip.Address)
	})
}

func TestPublicInstanceKeepsItsAddress(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.ready(b.web())
		b.refused(b.Update(web, address(b.Cloud.AddEIP(sim.EIP{}).Address)), "AddressUnavailable")
		b.equal("the address", b.ingress(web), web.Status.LoadBalancer.Ingress[0])
	})
}

func TestElasticIPOfACLBChanges(t *testing.T) {
	run(t, clb, func(b bench) {
		first, second := b.Cloud.AddEIP(sim.EIP{}), b.Cloud.AddEIP(sim.EIP{})
		web := b.ready(b.web(address(first.Address)))
		b.refused(b.Update(web, address("203.0.113.250")), "AddressUnavailable")
		b.equal("after a mistake", b.holder(first), b.CLB(web).ID)
		b.ready(b.Update(web, address(second.Address)))
		b.equal("after a change", []string{b.ingress(web).IP, b.holder(first)}, []string{second.Address, ""})
		b.ready(b.Update(web, address("")))
		b.equal("after the removal", []string{b.ingress(web).IP, b.holder(second)}, []string{b.CLB(web).Address, ""})
	})
}

func TestElasticIPThatSomeoneElseBoundStays(t *testing.T) {
	run(t, clb, func(b bench) {
		eip := b.Cloud.AddEIP(sim.EIP{})
		web := b.ready(b.web(rig.Annotate("address-type", "intranet")))
		b.Console("vpc", "AssociateEipAddress", "AllocationId", eip.ID, "InstanceId", b.CLB(web).ID, "InstanceType", "SlbInstance")
		b.CatchUp()
		b.equal("the address", b.ingress(b.Update(web, address(eip.Address), rig.Annotate("scheduler", "wrr"))).IP, eip.Address)
		b.ready(b.Update(web, address("")))
		b.equal("its holder", b.holder(eip), b.CLB(web).ID)
	})
}

func TestReusedInstanceIsNotMadePublic(t *testing.T) {
	runBoth(t, func(b bench) {
		eip := b.Cloud.AddEIP(sim.EIP{})
		b.refused(b.web(address(eip.Address), rig.Annotate("id", b.existing())), "AddressUnavailable")
		b.equal("its holder", b.holder(eip), "")
	})
}

func TestPrivateAddress(t *testing.T) {
	runBoth(t, func(b bench) {
		const ip = "10.0.9.9"
		place := pick(b, rig.Annotate("vswitch-id", sim.VSwitchH),
			rig.Annotate("address-type", "intranet", "zone-maps", sim.ZoneH+":"+sim.VSwitchH+":"+ip+","+sim.ZoneI+":"+sim.VSwitchI))
		web := b.web(address(ip))
		b.refused(web, "AddressUnavailable", pick(b, "vswitch-id", "zone-maps"))
		if b.ready(b.Update(web, place)); b.kind == clb {
			b.equal("the address", b.ingress(web).IP, ip)
		} else {
			b.equal("the address", b.NLB(web).Zones[0].PrivateIP, ip)
		}
		rival := b.Create(rig.Service(b.kind, "rival", address(ip), place))
		b.refused(rival, "")
		b.equal("the rival's status", rival.Status.LoadBalancer, v1.LoadBalancerStatus{})
		b.refused(b.Update(web, address("10.0.9.10")), "", "10.0.9.10")
	})
}

func TestIPFamiliesChooseTheVersionOfANewInstance(t *testing.T) {
	runBoth(t, func(b bench) {
		version := func(s *v1.Service) string {
			if b.kind == clb {
				return b.CLB(s).IPVersion
			}
			return b.NLB(s).IPVersion
		}
		six := b.ready(b.Create(rig.Service(b.kind, "six", families(v1.IPv6Protocol))))
		b.equal("IPv6", version(six), pick(b, "ipv6", "DualStack"))
		both := b.ready(b.Create(rig.Service(b.kind, "both", families(v1.IPv4Protocol, v1.IPv6Protocol))))
		if b.equal("both", version(both), pick(b, "ipv4", "DualStack")); b.kind == clb {
			b.warned(both, "NoEffect", "spec.ipFamilies")
		} else {
			b.warned(both, "NoEffect", "the IPv6 address of this public balancer is private")
			b.unwarned(b.Update(both, rig.Annotate("ipv6-address-type", "intranet")))
		}
		asked := b.ready(b.Create(rig.Service(b.kind, "asked", families(v1.IPv6Protocol), rig.Annotate("ip-version", "ipv4"))))
		b.equal("annotated", version(asked), "ipv4")

		web := b.ready(b.web(families(v1.IPv4Protocol)))
		b.ready(b.Update(web, families(v1.IPv4Protocol, v1.IPv6Protocol)))
		b.equal("widened later", version(web), "ipv4")
		b.warned(web, "NoEffect", "spec.ipFamilies")
	})
}

func TestElasticIPIsBoundOnlyOnceThePortsAreRestricted(t *testing.T) {
	run(t, clb, func(b bench) {
		eip := b.Cloud.AddEIP(sim.EIP{})
		web := b.ready(b.web(rig.Annotate("address-type", "intranet")))
		b.Cloud.Deny("slb:SetLoadBalancerTCPListenerAttribute")
		b.Update(web, address(eip.Address), rig.SourceRanges("203.0.113.0/24"))
		b.equal("its holder while the port is open to all", b.holder(eip), "")
		b.Cloud.Deny()
		b.Converge()
		b.equal("its holder", b.holder(eip), b.CLB(web).ID)
	})
}

func TestElasticIPIsUnboundDespiteAFailedLookup(t *testing.T) {
	run(t, clb, func(b bench) {
		eip := b.Cloud.AddEIP(sim.EIP{})
		web := b.ready(b.web(address(eip.Address)))
		b.Cloud.Deny("vpc:DescribeEipAddresses")
		b.refused(b.Update(web, address("")), "PermissionDenied")
		b.Cloud.Deny()
		b.Converge()
		b.equal("its holder", b.holder(eip), "")
	})
}
