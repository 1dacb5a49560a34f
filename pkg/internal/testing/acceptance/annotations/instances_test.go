package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestDefaults(t *testing.T) {
	t.Parallel()
	forKinds(t, func(t *testing.T, s *scene) {
		s.create()
		s.wantWell()
		if s.kind == nlb {
			lb := s.NLB(s.web)
			equal(t, "the NLB", []any{"Internet", "ipv4", twoZones, "rg-cluster", true, "ConsoleProtection", "managed.by.ack"},
				[]any{lb.AddressType, lb.IPVersion, zonesOf(lb), lb.ResourceGroupID, lb.DeleteProtection, lb.ModificationProtection, lb.ModificationProtectionReason})
			return
		}
		lb := s.CLB(s.web)
		equal(t, "the CLB", []any{"internet", "ipv4", "PayByCLCU", "paybytraffic", "rg-cluster", true, "ConsoleProtection", "managed.by.ack", "wrr", "-1"},
			[]any{lb.AddressType, lb.IPVersion, lb.InstanceChargeType, lb.InternetChargeType, lb.ResourceGroupID, lb.DeleteProtection, lb.ModificationProtection,
				lb.ModificationProtectionReason, lb.Listeners[0].Attributes["Scheduler"], lb.Listeners[0].Attributes["Bandwidth"]})

		// Defaults are for the creation only.
		s.console("SetLoadBalancerDeleteProtection", "LoadBalancerId", lb.ID, "DeleteProtection", "off")
		s.console("SetLoadBalancerTCPListenerAttribute", "LoadBalancerId", lb.ID, "ListenerPort", "80", "Scheduler", "wlc")
		s.wantQuietAudit()
	}, func(o *loadbalancer.Options) { o.Settings.ResourceGroupID = "rg-cluster" })
}

func TestBilling(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		billing := func() string {
			lb := s.CLB(s.web)
			return fmt.Sprint(lb.InstanceChargeType, " ", lb.Spec, " ", lb.InternetChargeType, " ", lb.Bandwidth)
		}
		s.create(s.sellSpecs)
		s.annotate("spec", "slb.s2.small", "bandwidth", "10")
		s.wantWarning("NoEffect", "spec: does nothing without instance-charge-type: PayBySpec", "bandwidth: does nothing without charge-type: paybybandwidth")
		s.wantWrites()

		s.annotate("instance-charge-type", "paybyspec", "charge-type", "PayByBandwidth")
		s.wantWell()
		equal(t, "the billing", "PayBySpec slb.s2.small paybybandwidth 10", billing())
		s.update(s.with("instance-charge-type", "PayByCLCU", "charge-type", "paybytraffic"), rig.Unannotate("spec", "bandwidth"))
		s.wantWell()
		s.Cloud.StartBillingDay()
		equal(t, "the billing", "PayByCLCU slb.lcu.elastic paybytraffic 5120", billing())
		s.annotate("instance-charge-type", "PayBySpec")
		equal(t, "the billing", "PayBySpec slb.s1.small paybytraffic 5120", billing())

		s.Delete(s.web)
		s.create(s.with("address-type", "intranet", "charge-type", "paybybandwidth", "bandwidth", "10"))
		s.wantWarning("NoEffect", "charge-type: does nothing without address-type: internet")
	})
}

func TestDefaultVSwitch(t *testing.T) {
	t.Parallel()
	inScene(t, clb, func(t *testing.T, s *scene) {
		private := s.with("address-type", "intranet")
		s.create(private)
		if lb := s.CLB(s.web); lb.VPCID != sim.VPCID || lb.VSwitchID != sim.VSwitchH && lb.VSwitchID != sim.VSwitchI {
			t.Fatalf("the instance is in %s of %s", lb.VSwitchID, lb.VPCID)
		}
		s.Delete(s.web)

		s.Cloud.ResetCalls()
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Times: 1, Code: "VSwitchAvailableIpNotExist"})
		s.create(private)
		s.wantReady()
		attempts := s.Cloud.Calls(sim.Match{Action: "CreateLoadBalancer"})
		equal(t, "the attempts", 2, len(attempts))
		equal(t, "the full vSwitch and the one in use", sorted(sim.VSwitchH, sim.VSwitchI), sorted(attempts[0].Params["VSwitchId"], s.CLB(s.web).VSwitchID))
		s.Delete(s.web)

		s.Options.Configure = func(o *loadbalancer.Options) { o.Settings.VSwitchIDs = nil }
		s.Start()
		s.create(private)
		s.wantFailure("InvalidAnnotation", "vswitch-id", "vswitchid in the cloud config")
	})
}

func TestPrivateSettingsNeverYieldAPublicBalancer(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create(s.with("vswitch-id", sim.VSwitchH))
		s.wantRefusal("InvalidAnnotation", "vswitch-id: needs address-type: intranet")
		s.update(rig.Unannotate("vswitch-id"), s.with("address-type", "intranet", "ip", "10.2.3.4"))
		s.wantRefusal("InvalidAnnotation", "ip: needs vswitch-id")
		equal(t, "the instances", 0, s.instances())
	})
}

func TestPublicBanStopsOnlyNewPublicAddresses(t *testing.T) {
	t.Parallel()
	forKindsBothWays(t, func(t *testing.T, s *scene) {
		s.create()
		s.Options.Configure = func(o *loadbalancer.Options) { o.Settings.DisablePublicSLB = true }
		s.CatchUp()
		s.Start()
		s.annotate("scheduler", "wlc")
		s.wantWell()
		equal(t, "whether the Service is gone", true, s.Delete(s.web) == nil)

		s.Cloud.ResetCalls()
		s.create()
		s.wantRefusal("ForbiddenByOperator", "disablePublicSLB")
		s.wantEvent(v1.EventTypeWarning, "SyncLoadBalancerFailed", "disablePublicSLB")
		s.wantWrites()
		s.annotate("address-type", "intranet")
		s.wantWell()
	})
}

func TestElasticIPsInTheStatus(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create(s.with("address-type", "intranet", "external-ip-type", "eip"))
		s.wantWarning("AddressUnavailable", "no elastic IP is bound")
		s.wantEvent(v1.EventTypeWarning, "FailedSetEIPAddress")
		equal(t, "the status", "the instance's address", published(s))

		s.bindEIP(s.instanceID())
		s.wantQuietAudit()
		s.wantWell()
		equal(t, "the status", "an elastic IP", published(s))

		fault := s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DescribeEipAddresses"}, Code: "Forbidden.RAM"})
		s.annotate("scheduler", "wrr")
		s.wantEvent(v1.EventTypeWarning, "FailedSetEIPAddress", "could not be read")
		equal(t, "the status while the lookup fails", "an elastic IP", published(s))
		fault.Remove()
		s.Converge()
		s.wantWell()

		s.annotate("hostname", "shop.example.com")
		equal(t, "the status", "shop.example.com", published(s))
	})
}

func TestTagsOfOthersSurvive(t *testing.T) {
	t.Parallel()
	forKindsBothWays(t, func(t *testing.T, s *scene) {
		s.create(s.with("additional-resource-tags", " a=1, b= ,c,=x,a=2=3,"))
		s.tag("cost", "center")
		want := func(tags map[string]string) {
			t.Helper()
			s.wantWell()
			got := s.tags()
			maps.Copy(tags, map[string]string{"cost": "center", "ack.aliyun.com": rig.ClusterID, "kubernetes.do.not.delete": ("a" + strings.ReplaceAll(string(s.web.UID), "-", ""))[:32]})
			equal(t, "the tags", tags, got)
		}
		want(map[string]string{"a": "2=3", "b": "", "c": ""})
		s.annotate("additional-resource-tags", "b=1,d=4")
		want(map[string]string{"b": "1", "d": "4"})
		s.annotate("additional-resource-tags", "kubernetes.do.not.delete=mine")
		s.wantRefusal("InvalidAnnotation", "is reserved")
		s.wantWrites()
		s.update(rig.Unannotate("additional-resource-tags"))
		want(map[string]string{})
	})
}

func TestSecurityGroupsChangeWithoutAnOpening(t *testing.T) {
	t.Parallel()
	bothWays(t, nlb, func(t *testing.T, s *scene) {
		stop := s.Cloud.OnChange(func(now sim.Snapshot) {
			if slices.ContainsFunc(now.NLBs, func(lb sim.NLB) bool { return len(lb.Listeners) > 0 && len(lb.SecurityGroupIDs) == 0 }) {
				t.Error("the instance listens outside any security group")
			}
		})
		s.create(s.with("security-group-ids", "{sg1},{sg2},{sg3},{sg4}"))
		// The quota is four, so these changes cannot simply join first.
		for _, groups := range []string{"{sg1},{sg2},{sg3},{sg5}", "{sg6},{sg7},{sg8},{sg9}", "{sg1}"} {
			s.annotate("security-group-ids", groups)
			s.wantWell()
			equal(t, "the groups", sorted(strings.Split(s.expand(groups), ",")...), sorted(s.NLB(s.web).SecurityGroupIDs...))
		}
		s.annotate("security-group-ids", "sg-missing")
		s.wantFailure("CloudRefused", "sg-missing", "request id")
		s.annotate("security-group-ids", "{sg2},{sg3},{sg4},{sg5},{sg6}")
		s.Expect(s.web, service.Ready, metav1.ConditionFalse, "QuotaExceeded", "Quota Center")
		s.annotate("security-group-ids", "{sg1}")
		s.Converge()
		stop()

		s.annotate("security-group-ids", "")
		s.wantWell()
		equal(t, "the groups", "", sorted(s.NLB(s.web).SecurityGroupIDs...))
	})
}

func TestNLBTurnsPublicWithChosenAddressesAndPackage(t *testing.T) {
	t.Parallel()
	bothWays(t, nlb, func(t *testing.T, s *scene) {
		s.create(s.with("address-type", "intranet", "zone-maps", zoneH+":10.2.3.4,"+zoneI))
		s.annotate("address-type", "internet", "zone-maps", zoneH+":10.2.3.4:{eip1},"+zoneI, "bandwidth-package-id", "{package1}")
		s.wantWell()
		lb := s.NLB(s.web)
		equal(t, "the instance", s.expandAll([]string{"10.2.3.4", "{eip1}", "{package1}"}), []string{lb.Zones[0].PrivateIP, lb.Zones[0].EIPID, lb.BandwidthPackageID})

		s.annotate("bandwidth-package-id", "")
		s.wantWrites("DetachCommonBandwidthPackageFromLoadBalancer")
		s.wantWell()
	})
}

func TestDualStackGroups(t *testing.T) {
	t.Parallel()
	bothWays(t, nlb, func(t *testing.T, s *scene) {
		s.create(rig.ENI, s.with("ip-version", "dualstack", "ipv6-address-type", "intranet"))
		slice := rig.Slice(s.web, "ipv6", s.Pod("node-1", "fd00::1"))
		slice.AddressType = discoveryv1.AddressTypeIPv6
		s.SetSlice(slice)
		for _, step := range [][]string{{"ipv6", "DualStack NonAffinity fd00::1"}, {"DualStack", "DualStack Affinity 10.1.0.1,fd00::1"}} {
			s.annotate("backend-ip-version", step[0])
			s.wantWell()
			group := s.firstGroup()
			equal(t, "the group", step[1], group.Attributes["AddressIPVersion"]+" "+group.Attributes["IpVersionAffinityMode"]+" "+s.members(group))
			equal(t, "the number of groups", 1, len(s.Cloud.NLBGroups()))
		}
	}, func(o *loadbalancer.Options) { o.Settings.Features.IPv6DualStack = true })
}

func TestWhichServicesAreHandled(t *testing.T) {
	t.Parallel()
	class := func(name string) rig.Edit { return func(web *v1.Service) { web.Spec.LoadBalancerClass = &name } }
	for gate, column := range map[bool]int{false: 0, true: 1} {
		inScene(t, clb, func(t *testing.T, s *scene) {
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
				{"the class annotation", []rig.Edit{s.with("service.beta.kubernetes.io/class", "nlb")}, [2]string{}},
				{"an empty class annotation", []rig.Edit{s.with("service.beta.kubernetes.io/class", "")}, [2]string{"lb", "lb"}},
				{"an empty tunnel type", []rig.Edit{s.with("tunnel-type", "")}, [2]string{}},
				{"a tunnel type under the legacy prefix", []rig.Edit{s.with(legacyPrefix+"tunnel-type", "x")}, [2]string{"lb", "lb"}},
				{"type nlb", []rig.Edit{s.with("type", "nlb")}, [2]string{"lb", "nlb"}},
				{"type nlb and another class", []rig.Edit{s.with("type", "nlb"), class("example.com/lb")}, [2]string{"", "nlb"}},
				{"type nlb under the legacy prefix", []rig.Edit{s.with(legacyPrefix+"type", "nlb")}, [2]string{"lb", "lb"}},
				{"another type", []rig.Edit{s.with("type", "clb")}, [2]string{"lb", ""}},
			} {
				s.Cloud.ResetCalls()
				s.web = s.Create(rig.Service(clb, fmt.Sprint("web-", i), c.edits...))
				kind, _, _ := strings.Cut(s.instanceID(), "-")
				if kind != c.want[column] {
					t.Errorf("%s, gate %t: want the kind %q, got %q: %+v", c.what, gate, c.want[column], kind, s.web.Status.Conditions)
				}
				if touched := s.Cloud.Count() + len(s.web.Finalizers) + len(s.web.Status.Conditions) + len(s.Events(s.web, "")); c.want[column] == "" && touched > 0 {
					t.Errorf("%s, gate %t: the Service was not left alone: %+v", c.what, gate, s.web)
				}
				if other := map[string]string{"lb": sim.ProductNLB, "nlb": sim.ProductSLB}[kind]; other != "" && s.Cloud.Count(sim.Match{Product: other}) > 0 {
					t.Errorf("%s, gate %t: the other product was called", c.what, gate)
				}
			}
		}, func(o *loadbalancer.Options) { o.Settings.Features.LoadBalancerTypeAnnotation = gate })
	}
}

func TestLabelChangeCallsNothing(t *testing.T) {
	t.Parallel()
	forKinds(t, func(t *testing.T, s *scene) {
		s.create()
		events := len(s.Events(s.web, ""))
		s.update(func(web *v1.Service) { web.Labels["team"] = "shop" })
		equal(t, "the calls and new events", 0, s.Cloud.Count()+len(s.Events(s.web, ""))-events)
		s.annotate("example.com/note", "unrelated")
		s.wantWrites()
	})
}
