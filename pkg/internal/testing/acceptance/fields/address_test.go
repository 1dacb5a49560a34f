package fields

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// holderOf is what an elastic IP is bound to.
func holderOf(r *rig.Rig, eip sim.EIP) string {
	r.T.Helper()
	for _, found := range r.Cloud.EIPs() {
		if found.ID == eip.ID {
			return found.InstanceID
		}
	}
	r.T.Fatalf("the elastic IP %s is gone", eip.Address)
	return ""
}

func TestElasticIPOutlivesTheService(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		for range 2 {
			web := r.AwaitReady(r.CreateWeb(address(eip.Address)))
			r.Equal("the address", ingressOf(r, web).IP, eip.Address)
			r.Equal("its holder", holderOf(r, eip), web.Labels["service.k8s.alibaba/loadbalancer-id"])

			rival := r.Create(rig.Service(r.Kind, "rival", address(eip.Address)))
			r.ExpectFalse(rival, rig.Ready, "AddressUnavailable", "is bound to")
			r.Equal("the rival's status", rival.Status.LoadBalancer, v1.LoadBalancerStatus{})
			r.Delete(rival)

			r.Cloud.ResetCalls()
			r.Start()
			r.Equal("writes after a restart", r.Cloud.Count(sim.Match{Writes: true}), 0)
			deleteAll(r, r.AwaitReady(web))
			r.Equal("its holder", holderOf(r, eip), "")
		}
	})
}

func TestNoOtherAddressIsHandedOut(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := r.CreateWeb(address("203.0.113.250"))
		r.ExpectFalse(web, rig.Ready, "AddressUnavailable", "203.0.113.250")
		r.ExpectFalse(r.Update(web, address("web.example.com")), rig.Ready, "AddressUnavailable", "not an IP address")
		r.Cloud.Deny("vpc:DescribeEipAddresses")
		eip := r.Cloud.AddEIP(sim.EIP{})
		r.ExpectFalse(r.Update(web, address(eip.Address)), rig.Ready, "PermissionDenied")
		r.Equal("created", len(r.Cloud.Leftovers()), 0)

		r.Cloud.Deny("vpc:AssociateEipAddress", "nlb:CreateLoadBalancer")
		r.Audit()
		r.Equal("the status", r.Get(web).Status.LoadBalancer, v1.LoadBalancerStatus{})
		r.Cloud.Deny()
		r.Equal("the address", ingressOf(r, r.AwaitReady(web)).IP, eip.Address)
	})
}

func TestPublicInstanceKeepsItsAddress(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb())
		r.ExpectFalse(r.Update(web, address(r.Cloud.AddEIP(sim.EIP{}).Address)), rig.Ready, "AddressUnavailable")
		r.Equal("the address", ingressOf(r, web), web.Status.LoadBalancer.Ingress[0])
	})
}

func TestElasticIPOfACLBChanges(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		first, second := r.Cloud.AddEIP(sim.EIP{}), r.Cloud.AddEIP(sim.EIP{})
		web := r.AwaitReady(r.CreateWeb(address(first.Address)))
		r.ExpectFalse(r.Update(web, address("203.0.113.250")), rig.Ready, "AddressUnavailable")
		r.Equal("after a mistake", holderOf(r, first), r.CLB(web).ID)
		r.AwaitReady(r.Update(web, address(second.Address)))
		r.Equal("after a change", []string{ingressOf(r, web).IP, holderOf(r, first)}, []string{second.Address, ""})
		r.AwaitReady(r.Update(web, address("")))
		r.Equal("after the removal", []string{ingressOf(r, web).IP, holderOf(r, second)}, []string{r.CLB(web).Address, ""})
	})
}

func TestElasticIPThatSomeoneElseBoundStays(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		web := r.AwaitReady(r.CreateWeb(rig.Annotate("address-type", "intranet")))
		r.Console("vpc", "AssociateEipAddress", "AllocationId", eip.ID, "InstanceId", r.CLB(web).ID, "InstanceType", "SlbInstance")
		r.CatchUp()
		r.Equal("the address", ingressOf(r, r.Update(web, address(eip.Address), rig.Annotate("scheduler", "wrr"))).IP, eip.Address)
		r.AwaitReady(r.Update(web, address("")))
		r.Equal("its holder", holderOf(r, eip), r.CLB(web).ID)
	})
}

func TestReusedInstanceIsNotMadePublic(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		r.ExpectFalse(r.CreateWeb(address(eip.Address), rig.Annotate("id", r.MakePrivateBalancer())), rig.Ready, "AddressUnavailable")
		r.Equal("its holder", holderOf(r, eip), "")
	})
}

func TestPrivateAddress(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		const ip = "10.0.9.9"
		place := rig.Pick(r.Kind, rig.Annotate("vswitch-id", sim.VSwitchH),
			rig.Annotate("address-type", "intranet", "zone-maps", sim.ZoneH+":"+sim.VSwitchH+":"+ip+","+sim.ZoneI+":"+sim.VSwitchI))
		web := r.CreateWeb(address(ip))
		r.ExpectFalse(web, rig.Ready, "AddressUnavailable", r.Pick("vswitch-id", "zone-maps"))
		r.AwaitReady(r.Update(web, place))
		if r.Kind == rig.CLB {
			r.Equal("the address", ingressOf(r, web).IP, ip)
		} else {
			r.Equal("the address", r.NLB(web).Zones[0].PrivateIP, ip)
		}
		rival := r.Create(rig.Service(r.Kind, "rival", address(ip), place))
		r.ExpectFalse(rival, rig.Ready, "")
		r.Equal("the rival's status", rival.Status.LoadBalancer, v1.LoadBalancerStatus{})
		r.ExpectFalse(r.Update(web, address("10.0.9.10")), rig.Ready, "", "10.0.9.10")
	})
}

func TestIPFamiliesChooseTheVersionOfANewInstance(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		version := func(s *v1.Service) string {
			if r.Kind == rig.CLB {
				return r.CLB(s).IPVersion
			}
			return r.NLB(s).IPVersion
		}
		six := r.AwaitReady(r.Create(rig.Service(r.Kind, "six", families(v1.IPv6Protocol))))
		r.Equal("IPv6", version(six), r.Pick("ipv6", "DualStack"))
		both := r.AwaitReady(r.Create(rig.Service(r.Kind, "both", families(v1.IPv4Protocol, v1.IPv6Protocol))))
		r.Equal("both", version(both), r.Pick("ipv4", "DualStack"))
		if r.Kind == rig.CLB {
			r.ExpectFalse(both, rig.SettingsEffective, "NoEffect", "spec.ipFamilies")
		} else {
			r.ExpectFalse(both, rig.SettingsEffective, "NoEffect", "the IPv6 address of this public balancer is private")
			r.ExpectTrue(r.Update(both, rig.Annotate("ipv6-address-type", "intranet")), rig.SettingsEffective)
		}
		asked := r.AwaitReady(r.Create(rig.Service(r.Kind, "asked", families(v1.IPv6Protocol), rig.Annotate("ip-version", "ipv4"))))
		r.Equal("annotated", version(asked), "ipv4")

		web := r.AwaitReady(r.CreateWeb(families(v1.IPv4Protocol)))
		r.AwaitReady(r.Update(web, families(v1.IPv4Protocol, v1.IPv6Protocol)))
		r.Equal("widened later", version(web), "ipv4")
		r.ExpectFalse(web, rig.SettingsEffective, "NoEffect", "spec.ipFamilies")
	})
}

func TestElasticIPIsBoundOnlyOnceThePortsAreRestricted(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		web := r.AwaitReady(r.CreateWeb(rig.Annotate("address-type", "intranet")))
		r.Cloud.Deny("slb:SetLoadBalancerTCPListenerAttribute")
		r.Update(web, address(eip.Address), rig.SourceRanges("203.0.113.0/24"))
		r.Equal("its holder while the port is open to all", holderOf(r, eip), "")
		r.Cloud.Deny()
		r.Converge()
		r.Equal("its holder", holderOf(r, eip), r.CLB(web).ID)
	})
}

func TestElasticIPIsUnboundDespiteAFailedLookup(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		web := r.AwaitReady(r.CreateWeb(address(eip.Address)))
		r.Cloud.Deny("vpc:DescribeEipAddresses")
		r.ExpectFalse(r.Update(web, address("")), rig.Ready, "PermissionDenied")
		r.Cloud.Deny()
		r.Converge()
		r.Equal("its holder", holderOf(r, eip), "")
	})
}
