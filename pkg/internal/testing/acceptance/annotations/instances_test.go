package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestDefaults(t *testing.T) {
	runBoth(t, func(r *subject) {
		r.create()
		r.expectWell()
		if r.Kind == rig.NLB {
			lb := r.NLB(r.Web)
			r.Equal("the NLB",
				[]any{lb.AddressType, lb.IPVersion, zonesOf(lb), lb.ResourceGroupID, lb.DeleteProtection,
					lb.ModificationProtection, lb.ModificationProtectionReason},
				[]any{"Internet", "ipv4", twoZones, "rg-cluster", true, "ConsoleProtection", "managed.by.ack"})
			return
		}
		lb := r.CLB(r.Web)
		r.Equal("the CLB",
			[]any{lb.AddressType, lb.IPVersion, lb.InstanceChargeType, lb.InternetChargeType, lb.ResourceGroupID,
				lb.DeleteProtection, lb.ModificationProtection,
				lb.ModificationProtectionReason, lb.Listeners[0].Attributes["Scheduler"],
				lb.Listeners[0].Attributes["Bandwidth"]}, []any{"internet", "ipv4", "PayByCLCU",
				"paybytraffic", "rg-cluster", true, "ConsoleProtection", "managed.by.ack", "wrr", "-1"})

		// Defaults are for the creation only.
		r.console("SetLoadBalancerDeleteProtection", "LoadBalancerId", lb.ID, "DeleteProtection", "off")
		r.console("SetLoadBalancerTCPListenerAttribute", "LoadBalancerId", lb.ID, "ListenerPort", "80", "Scheduler", "wlc")
		r.expectQuietAudit()
	}, func(o *rig.ProviderOptions) { o.Settings.ResourceGroupID = "rg-cluster" })
}

func TestBilling(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		billing := func() string {
			lb := r.CLB(r.Web)
			return fmt.Sprint(lb.InstanceChargeType, " ", lb.Spec, " ", lb.InternetChargeType, " ", lb.Bandwidth)
		}
		r.create(r.sellSpecs)
		r.annotate("spec", "slb.s2.small", "bandwidth", "10")
		r.expectWarning("NoEffect", "spec: does nothing without instance-charge-type: PayBySpec",
			"bandwidth: does nothing without charge-type: paybybandwidth")
		r.expectWrites()

		r.annotate("instance-charge-type", "paybyspec", "charge-type", "PayByBandwidth")
		r.expectWell()
		r.Equal("the billing", billing(), "PayBySpec slb.s2.small paybybandwidth 10")
		r.update(r.with("instance-charge-type", "PayByCLCU", "charge-type", "paybytraffic"), rig.Unannotate("spec", "bandwidth"))
		r.expectWell()
		r.Cloud.StartBillingDay()
		r.Equal("the billing", billing(), "PayByCLCU slb.lcu.elastic paybytraffic 5120")
		r.annotate("instance-charge-type", "PayBySpec")
		r.Equal("the billing", billing(), "PayBySpec slb.s1.small paybytraffic 5120")

		r.Delete(r.Web)
		r.create(r.with("address-type", "intranet", "charge-type", "paybybandwidth", "bandwidth", "10"))
		r.expectWarning("NoEffect", "charge-type: does nothing without address-type: internet")
	})
}

func TestDefaultVSwitch(t *testing.T) {
	run(t, rig.CLB, func(r *subject) {
		private := r.with("address-type", "intranet")
		r.create(private)
		if lb := r.CLB(r.Web); lb.VPCID != sim.VPCID || lb.VSwitchID != sim.VSwitchH && lb.VSwitchID != sim.VSwitchI {
			r.T.Fatalf("the instance is in %s of %s", lb.VSwitchID, lb.VPCID)
		}
		r.Delete(r.Web)

		r.Cloud.ResetCalls()
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Times: 1, Code: "VSwitchAvailableIpNotExist"})
		r.create(private)
		r.expectReady()
		attempts := r.Cloud.Calls(sim.Match{Action: "CreateLoadBalancer"})
		r.Equal("the attempts", len(attempts), 2)
		r.Equal("the full vSwitch and the one in use", sorted(attempts[0].Params["VSwitchId"], r.CLB(r.Web).VSwitchID),
			sorted(sim.VSwitchH, sim.VSwitchI))
		r.Delete(r.Web)

		r.Options.Configure = func(o *rig.ProviderOptions) { o.Settings.VSwitchIDs = nil }
		r.Start()
		r.create(private)
		r.expectFailure("InvalidAnnotation", "vswitch-id", "vswitchid in the cloud config")
	})
}

func TestPrivateSettingsNeverYieldAPublicBalancer(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create(r.with("vswitch-id", sim.VSwitchH))
		r.expectRefusal("InvalidAnnotation", "vswitch-id: needs address-type: intranet")
		r.update(rig.Unannotate("vswitch-id"), r.with("address-type", "intranet", "ip", "10.2.3.4"))
		r.expectRefusal("InvalidAnnotation", "ip: needs vswitch-id")
		r.Equal("the instances", r.instances(), 0)
	})
}

func TestPublicBanStopsOnlyNewPublicAddresses(t *testing.T) {
	t.Parallel()
	bothKindsBothWays(t, func(r *subject) {
		r.create()
		r.Options.Configure = func(o *rig.ProviderOptions) { o.Settings.DisablePublicSLB = true }
		r.CatchUp()
		r.Start()
		r.annotate("scheduler", "wlc")
		r.expectWell()
		r.Equal("whether the Service is gone", r.Delete(r.Web) == nil, true)

		r.Cloud.ResetCalls()
		r.create()
		r.expectRefusal("ForbiddenByOperator", "disablePublicSLB")
		r.expectEvent(v1.EventTypeWarning, "SyncLoadBalancerFailed", "disablePublicSLB")
		r.expectWrites()
		r.annotate("address-type", "intranet")
		r.expectWell()
	})
}

func TestElasticIPsInTheStatus(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create(r.with("address-type", "intranet", "external-ip-type", "eip"))
		r.expectWarning("AddressUnavailable", "no elastic IP is bound")
		r.expectEvent(v1.EventTypeWarning, "FailedSetEIPAddress")
		r.Equal("the status", published(r), "the instance's address")

		r.bindEIP(r.BalancerID(r.Web))
		r.expectQuietAudit()
		r.expectWell()
		r.Equal("the status", published(r), "an elastic IP")

		fault := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DescribeEipAddresses"}, Code: "Forbidden.RAM"})
		r.annotate("scheduler", "wrr")
		r.expectEvent(v1.EventTypeWarning, "FailedSetEIPAddress", "could not be read")
		r.Equal("the status while the lookup fails", published(r), "an elastic IP")
		fault.Remove()
		r.Converge()
		r.expectWell()

		r.annotate("hostname", "shop.example.com")
		r.Equal("the status", published(r), "shop.example.com")
	})
}

func TestTagsOfOthersSurvive(t *testing.T) {
	t.Parallel()
	bothKindsBothWays(t, func(r *subject) {
		r.create(r.with("additional-resource-tags", " a=1, b= ,c,=x,a=2=3,"))
		r.tag("cost", "center")
		want := func(tags map[string]string) {
			r.T.Helper()
			r.expectWell()
			got := r.tags()
			maps.Copy(tags, map[string]string{"cost": "center", "ack.aliyun.com": rig.ClusterID,
				"kubernetes.do.not.delete": ("a" + strings.ReplaceAll(string(r.Web.UID), "-", ""))[:32]})
			r.Equal("the tags", got, tags)
		}
		want(map[string]string{"a": "2=3", "b": "", "c": ""})
		r.annotate("additional-resource-tags", "b=1,d=4")
		want(map[string]string{"b": "1", "d": "4"})
		r.annotate("additional-resource-tags", "kubernetes.do.not.delete=mine")
		r.expectRefusal("InvalidAnnotation", "is reserved")
		r.expectWrites()
		r.update(rig.Unannotate("additional-resource-tags"))
		want(map[string]string{})
	})
}

func TestSecurityGroupsChangeWithoutAnOpening(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.NLB, func(r *subject) {
		stop := r.Cloud.OnChange(func(now sim.Snapshot) {
			if slices.ContainsFunc(now.NLBs, func(lb sim.NLB) bool { return len(lb.Listeners) > 0 && len(lb.SecurityGroupIDs) == 0 }) {
				r.T.Error("the instance listens outside any security group")
			}
		})
		r.create(r.with("security-group-ids", "{sg1},{sg2},{sg3},{sg4}"))
		// The quota is four, so these changes cannot simply join first.
		for _, groups := range []string{"{sg1},{sg2},{sg3},{sg5}", "{sg6},{sg7},{sg8},{sg9}", "{sg1}"} {
			r.annotate("security-group-ids", groups)
			r.expectWell()
			r.Equal("the groups", sorted(r.NLB(r.Web).SecurityGroupIDs...), sorted(strings.Split(r.expand(groups), ",")...))
		}
		r.annotate("security-group-ids", "sg-missing")
		r.expectFailure("CloudRefused", "sg-missing", "request id")
		r.annotate("security-group-ids", "{sg2},{sg3},{sg4},{sg5},{sg6}")
		r.ExpectFalse(r.Web, rig.Ready, "QuotaExceeded", "Quota Center")
		r.annotate("security-group-ids", "{sg1}")
		r.Converge()
		stop()

		r.annotate("security-group-ids", "")
		r.expectWell()
		r.Equal("the groups", sorted(r.NLB(r.Web).SecurityGroupIDs...), "")
	})
}

func TestNLBTurnsPublicWithChosenAddressesAndPackage(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.NLB, func(r *subject) {
		r.create(r.with("address-type", "intranet", "zone-maps", zoneH+":10.2.3.4,"+zoneI))
		r.annotate("address-type", "internet", "zone-maps", zoneH+":10.2.3.4:{eip1},"+zoneI, "bandwidth-package-id", "{package1}")
		r.expectWell()
		lb := r.NLB(r.Web)
		r.Equal("the instance", []string{lb.Zones[0].PrivateIP, lb.Zones[0].EIPID, lb.BandwidthPackageID},
			r.expandAll([]string{"10.2.3.4", "{eip1}", "{package1}"}))

		r.annotate("bandwidth-package-id", "")
		r.expectWrites("DetachCommonBandwidthPackageFromLoadBalancer")
		r.expectWell()
	})
}

func TestDualStackGroups(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.NLB, func(r *subject) {
		r.create(rig.ENI, r.with("ip-version", "dualstack", "ipv6-address-type", "intranet"))
		slice := rig.Slice(r.Web, "ipv6", r.Pod("node-1", "fd00::1"))
		slice.AddressType = discoveryv1.AddressTypeIPv6
		r.SetSlice(slice)
		for _, step := range [][]string{{"ipv6", "DualStack NonAffinity fd00::1"}, {"DualStack", "DualStack Affinity 10.1.0.1,fd00::1"}} {
			r.annotate("backend-ip-version", step[0])
			r.expectWell()
			group := r.firstGroup()
			r.Equal("the group", group.Attributes["AddressIPVersion"]+" "+group.Attributes["IpVersionAffinityMode"]+" "+r.members(group),
				step[1])
			r.Equal("the number of groups", len(r.Cloud.NLBGroups()), 1)
		}
	}, func(o *rig.ProviderOptions) { o.Settings.Features.IPv6DualStack = true })
}

func TestWhichServicesAreHandled(t *testing.T) {
	t.Parallel()
	class := func(name string) rig.Edit { return func(web *v1.Service) { web.Spec.LoadBalancerClass = &name } }
	for gate, column := range map[bool]int{false: 0, true: 1} {
		options := rig.Options{Nodes: 2, TLSSecrets: true}
		options.Configure = func(o *rig.ProviderOptions) { o.Settings.Features.LoadBalancerTypeAnnotation = gate }
		rig.Bubble(t, options, func(_ *testing.T, r *rig.Rig) {
			for i, c := range []struct {
				what  string
				edits []rig.Edit
				// want is the kind of instance with the gate LoadBalancerTypeAnnotation off, and on.
				want [2]string
			}{
				{"no class", nil, [2]string{"lb", "lb"}},
				{"the NLB class", []rig.Edit{class("alibabacloud.com/nlb")}, [2]string{"nlb", "nlb"}},
				{"another class", []rig.Edit{class("example.com/lb")}, [2]string{}},
				{"NodePort", []rig.Edit{func(web *v1.Service) { web.Spec.Type = v1.ServiceTypeNodePort }}, [2]string{}},
				{"the class annotation", []rig.Edit{rig.Annotate("service.beta.kubernetes.io/class", "nlb")}, [2]string{}},
				{"an empty class annotation", []rig.Edit{rig.Annotate("service.beta.kubernetes.io/class", "")}, [2]string{"lb", "lb"}},
				{"an empty tunnel type", []rig.Edit{rig.Annotate("tunnel-type", "")}, [2]string{}},
				{"a tunnel type under the legacy prefix", []rig.Edit{rig.Annotate(legacyPrefix+"tunnel-type", "x")}, [2]string{"lb", "lb"}},
				{"type nlb", []rig.Edit{rig.Annotate("type", "nlb")}, [2]string{"lb", "nlb"}},
				{"type nlb and another class", []rig.Edit{rig.Annotate("type", "nlb"), class("example.com/lb")}, [2]string{"", "nlb"}},
				{"type nlb under the legacy prefix", []rig.Edit{rig.Annotate(legacyPrefix+"type", "nlb")}, [2]string{"lb", "lb"}},
				{"another type", []rig.Edit{rig.Annotate("type", "clb")}, [2]string{"lb", ""}},
			} {
				r.Cloud.ResetCalls()
				r.Web = r.Create(rig.Service(rig.CLB, fmt.Sprint("web-", i), c.edits...))
				kind, _, _ := strings.Cut(r.BalancerID(r.Web), "-")
				if kind != c.want[column] {
					r.T.Errorf("%s, gate %t: want the kind %q, got %q: %+v", c.what, gate, c.want[column], kind, r.Web.Status.Conditions)
				}
				touched := r.Cloud.Count() + len(r.Web.Finalizers) + len(r.Web.Status.Conditions) + len(r.Events(r.Web, ""))
				if c.want[column] == "" && touched > 0 {
					r.T.Errorf("%s, gate %t: the Service was not left alone: %+v", c.what, gate, r.Web)
				}
				other := map[string]string{"lb": sim.ProductNLB, "nlb": sim.ProductSLB}[kind]
				if other != "" && r.Cloud.Count(sim.Match{Product: other}) > 0 {
					r.T.Errorf("%s, gate %t: the other product was called", c.what, gate)
				}
			}
		})
	}
}

func TestLabelChangeCallsNothing(t *testing.T) {
	runBoth(t, func(r *subject) {
		r.create()
		events := len(r.Events(r.Web, ""))
		r.update(func(web *v1.Service) { web.Labels["team"] = "shop" })
		r.Equal("the calls and new events", r.Cloud.Count()+len(r.Events(r.Web, ""))-events, 0)
		r.annotate("example.com/note", "unrelated")
		r.expectWrites()
	})
}
