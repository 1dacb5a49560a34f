package annotations

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestAllMistakesAreReportedAndTheBalancerKeepsServing(t *testing.T) {
	t.Parallel()
	forKinds(t, func(t *testing.T, s *scene) {
		s.create(rig.ENI, s.with("scheduler", "wlc", "proxy-protocol", "on"))
		status := s.web.Status.LoadBalancer
		s.annotate("scheduler", "fastest", "healthy-threshold", "11", "proxy-protocol", "maybe", "conection-drain", "on", "xforwardedfor-proto", "on", "name", "renamed")
		bad := []string{
			prefix + `scheduler: "fastest" is not valid; use `, "sch, tch or qch",
			prefix + `healthy-threshold: "11" is not valid; use a whole number from 2 to 10`,
			prefix + `proxy-protocol: "maybe" is not valid; use on or off`,
		}
		s.wantRefusal("InvalidAnnotation", bad...)
		s.wantEvent(v1.EventTypeWarning, "SyncLoadBalancerFailed", append(bad, s.instanceID())...)
		s.Expect(s.web, service.SettingsEffective, metav1.ConditionFalse, "InvalidAnnotation",
			append(bad, "did you mean "+prefix+"connection-drain?", "xforwardedfor-proto: ", "for TCP and UDP use proxy-protocol")...)
		if conditions := fmt.Sprint(s.web.Status.Conditions); strings.Contains(conditions, "was removed") {
			t.Errorf("a bad value is taken for a removal: %s", conditions)
		}
		// The name has no mistake in it, and nothing else may change.
		s.wantWrites(s.pick("SetLoadBalancerName", "UpdateLoadBalancerAttribute"))
		s.wantQuietAudit()
		equal(t, "the failure events", 1, len(s.Events(s.web, "SyncLoadBalancerFailed")))
		equal(t, "the status", status, s.Get(s.web).Status.LoadBalancer)

		s.SetEndpoints(s.web, s.Pod("node-2", "10.1.0.2"))
		equal(t, "the backends", "10.1.0.2", s.members(s.firstGroup()))

		s.update(s.with("scheduler", "wlc", "healthy-threshold", "10", "proxy-protocol", "on"), rig.Unannotate("conection-drain", "xforwardedfor-proto"))
		s.wantWell()
	})
}

func TestBadValueOfAnyKeyHarmsNothing(t *testing.T) {
	t.Parallel()
	forKinds(t, func(t *testing.T, s *scene) {
		secure := s.pick("https:80", "tcpssl:80")
		s.create(rig.ENI, s.with("protocol-port", secure, "cert-id", "{cert1}"))
		good := s.web.Annotations
		for _, c := range cells(s.kind) {
			if c.key == "preserve-lb-on-delete" || c.key == "type" { // Any text is a value of the one, and the other is not read.
				continue
			}
			s.update(func(web *v1.Service) { web.Annotations = good }, func(web *v1.Service) { *web = *web.DeepCopy() }, s.with(c.key, "not http://valid"))
			if c.key == "alicloud-ccm.io/paused" { // An unreadable value errs on the side of pausing.
				s.Expect(s.web, service.InSync, metav1.ConditionFalse, "Paused", "use on or off")
			} else {
				s.Expect(s.web, service.SettingsEffective, metav1.ConditionFalse, "InvalidAnnotation", c.key+": ", "use ")
				// A value that would do nothing here is no reason to call the balancer not ready.
				idle := strings.Contains(fmt.Sprint(s.web.Status.Conditions), "it would do nothing here")
				equal(t, "whether it is ready despite "+c.key, idle, meta.IsStatusConditionTrue(s.web.Status.Conditions, service.Ready))
			}
			s.wantWrites()
		}
		equal(t, "the listeners and backends", secure+" 10.1.0.1", s.ports()+" "+s.members(s.firstGroup()))
	})
}

func TestTypoYieldsNoPublicBalancer(t *testing.T) {
	t.Parallel()
	forKinds(t, func(t *testing.T, s *scene) {
		for key, value := range map[string]string{
			prefix + "adress-type":       "intranet",
			prefix + "address_type":      "intranet",
			legacyPrefix + "addresstype": "Intranet",
			prefix + "address-type":      "intranat",
			prefix + "scheme":            "internal",
			prefix + "type":              "intranet",
			prefix + "internal":          "true",
			prefix + "slb-network-type":  "intranet",

			"service.beta.kubernetes.io/alibaba-cloud-load-balancer-address-type": "intranet",
			"service.beta.kubernetes.io/albaba-cloud-loadbalancer-address-type":   "intranet",
			"service.beta.kubernetes.io/alibaba-cloud-slb-address-type":           "intranet",
			"service.kubernetes.io/alibabacloud-loadbalancer-adress-type":         "intranet",
			"sevice.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type":   "intranet",
			"alibaba-cloud-loadbalancer-address-type":                             "intranet",
			"service.beta.kubernetes.io/address-type":                             "intranet",
			"alicloud-ccm.io/address-type":                                        "intranet",
		} {
			s.create(func(web *v1.Service) { web.Annotations = map[string]string{key: value} })
			s.wantRefusal("", key)
			s.wantWrites()
			equal(t, "whether the Service is gone", true, s.Delete(s.web) == nil)
		}
		s.create(s.with("adress-type", "intranet"))
		s.update(rig.Unannotate("adress-type"), s.with("address-type", "intranet"))
		s.wantWell()
	})
}

func TestOldSpellings(t *testing.T) {
	t.Parallel()
	inScene(t, clb, func(t *testing.T, s *scene) {
		s.create(s.with(legacyPrefix+"AddressType", "intranet", "HealthyThreshold", "4", "slb-network-type", "vpc", legacyPrefix+"Region", "cn-beijing"))
		s.wantWarning("", "AddressType: this spelling is from an old version; rename it to "+prefix+"address-type", "slb-network-type: this annotation has no effect", "Region: this")
		equal(t, "the address type", "intranet", s.CLB(s.web).AddressType)
		threshold := func() string { return s.listeners()[0].Attributes["HealthyThreshold"] }
		equal(t, "the threshold in camel case", "4", threshold())
		s.annotate(legacyPrefix+"healthy-threshold", "5")
		equal(t, "the threshold under the legacy prefix", "5", threshold())
		s.annotate("healthy-threshold", "")
		equal(t, "the threshold with an empty current key", "3", threshold())
		s.wantWarning("", legacyPrefix+"healthy-threshold: is overruled by "+prefix+"healthy-threshold")
	})
}

func TestMisspeltKeyIsNotARemoval(t *testing.T) {
	t.Parallel()
	inScene(t, clb, func(t *testing.T, s *scene) {
		s.create(s.with("established-timeout", "60", "additional-resource-tags", "team=shop"))
		s.update(rig.Unannotate("established-timeout", "additional-resource-tags"), s.with("establised-timeout", "60"))
		s.wantWrites()
		s.wantWarning("", "did you mean "+prefix+"established-timeout?", "it is reset once the Service has no unknown annotation")
		s.wantEvent(v1.EventTypeWarning, "UnknownAnnotation", "establised-timeout")

		s.update(rig.Unannotate("establised-timeout"))
		s.wantWell()
		equal(t, "the timeout and the tag", "900", s.listeners()[0].Attributes["EstablishedTimeout"]+s.tags()["team"])
	})
}

func TestKeyOfTheOtherKindSaysSo(t *testing.T) {
	t.Parallel()
	forKinds(t, func(t *testing.T, s *scene) {
		own := map[string]bool{}
		for _, c := range cells(s.kind) {
			own[c.key] = true
		}
		s.create()
		for _, c := range append(cells(clb), cells(nlb)...) {
			if own[c.key] {
				continue
			}
			s.update(rig.Annotate(c.key, c.first.typed))
			s.wantWrites()
			s.Expect(s.web, service.SettingsEffective, metav1.ConditionFalse, "NoEffect", c.key+": does nothing on this kind of balancer")
			if c.key == "acl-status" { // Ignoring it would open the ports to everyone.
				s.wantRefusal("NoEffect", "spec.loadBalancerSourceRanges")
			}
			s.update(rig.Unannotate(c.key))
		}
		s.wantWell()
	})
}

func TestRestrictionOfTheOtherKindOpensNoPort(t *testing.T) {
	t.Parallel()
	forKinds(t, func(t *testing.T, s *scene) {
		if s.kind == clb {
			s.create(s.with("security-group-ids", "{sg1}"))
		} else {
			s.create(s.with("acl-status", "on", "acl-type", "white", "acl-id", "acl-office"))
		}
		s.wantRefusal("NoEffect", "spec.loadBalancerSourceRanges")
		equal(t, "the instances", 0, s.instances())
	})
}

func TestKeyOfAnotherProtocolNamesTheRightOne(t *testing.T) {
	t.Parallel()
	inScene(t, clb, func(_ *testing.T, s *scene) {
		s.create(s.with("xforwardedfor-proto", "on", "sticky-session", "on", "health-check-flag", "on", "health-check-uri", "/ok", "forward-port", "80:443"))
		const hint = `xforwardedfor-proto: "on" does nothing on TCP listeners; for TCP and UDP use proxy-protocol`
		s.wantWarning("NoEffect", hint, "for TCP use spec.sessionAffinity or persistence-timeout", "for TCP and UDP use health-check-switch",
			"health-check-uri: does nothing without health-check-type: http", "forward-port: names no port that protocol-port makes http")
		s.wantEvent(v1.EventTypeWarning, "NoEffect", hint)
	})
}

func TestCloudRefusalHasCodeAndRequestID(t *testing.T) {
	t.Parallel()
	forKinds(t, func(t *testing.T, s *scene) {
		s.create(s.with("address-type", "intranet", s.pick("vswitch-id", "zone-maps"), s.pick("vsw-missing", zoneH+",cn-hangzhou-i:vsw-missing")))
		texts := []string{s.pick("InvalidVSwitchId.NotFound", "ResourceNotFound.VSwitch"), "(request id ", "correct the Service"}
		s.wantFailure("CloudRefused", texts...)
		s.wantEvent(v1.EventTypeWarning, "SyncLoadBalancerFailed", texts...)
		s.wantWrites("CreateLoadBalancer")

		s.annotate(s.pick("vswitch-id", "zone-maps"), s.pick(sim.VSwitchH, twoZones))
		s.Converge()
		s.wantWell()
		equal(t, "the instances", 1, s.instances())
	})
}

func TestWrongIDIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ kind, key, value string }{
		{"CLB", "acl-id", "acl-missing"},
		{"NLB", "security-group-ids", "sg-missing"},
		{"NLB", "bandwidth-package-id", "cbwp-missing"},
		{"NLB", "additional-cert-ids", "7654321-cn-hangzhou"},
		{"NLB", "tls-cipher-policy", "tls-missing"},
		{"NLB", "zone-maps", twoZones + ",cn-hangzhou-j:vsw-missing"},
	} {
		t.Run(c.key, func(t *testing.T) {
			t.Parallel()
			inScene(t, clb, func(_ *testing.T, s *scene) {
				if c.kind == "NLB" {
					s.kind = nlb
					s.create(s.with("protocol-port", "tcpssl:80", "cert-id", "{cert1}"))
				} else {
					s.create(s.with("acl-status", "on", "acl-type", "white", "acl-id", "{acl1}"))
				}
				s.annotate(c.key, c.value)
				s.wantFailure("CloudRefused", c.key+": ", "request id", c.value[strings.LastIndex(c.value, ":")+1:])
			})
		})
	}
}

func TestLimitsAreStated(t *testing.T) {
	t.Parallel()
	list := func(format string, count int) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(format, i+1)
		}
		return strings.Join(items, ",")
	}
	var ports []v1.ServicePort
	for port := range int32(2001) {
		ports = append(ports, rig.TCP(port+1))
	}
	inScene(t, nlb, func(_ *testing.T, s *scene) {
		for text, edit := range map[string]rig.Edit{
			"there are 2001 ports; the limit is 2000":         rig.Ports(ports...),
			"the list has 2001 items; the limit is 2000":      s.with("protocol-port", list("tcp:%d", 2001)),
			"the value has 131073 bytes; the limit is 131072": s.with("name", strings.Repeat("a", 131073)),
			"the list has 11 items; the limit is 10":          s.with("zone-maps", list("zone-%d:vsw-a", 11)),
			"there are 19 tags; the limit is 18":              s.with("additional-resource-tags", list("tag%d=a", 19)),
		} {
			s.create(edit)
			s.wantRefusal("", text)
			s.wantWrites()
			s.Delete(s.web)
		}
	})
}

func TestOfficialEventReasons(t *testing.T) {
	t.Parallel()
	forKinds(t, func(_ *testing.T, s *scene) {
		s.create(rig.ENI)
		s.wantEvent(v1.EventTypeNormal, "EnsuredLoadBalancer", s.instanceID())
		s.annotate("preserve-lb-on-delete", "false")
		s.wantEvent(v1.EventTypeNormal, "AnnotationChanged")
		s.wantEvent(v1.EventTypeWarning, "PreservedOnDelete")
		s.wantWarning("NoEffect", "any value preserves the balancer")
		s.update(rig.Unannotate("preserve-lb-on-delete"))

		s.update(func(web *v1.Service) { web.Spec.Ports[0].Port = 81 })
		s.wantEvent(v1.EventTypeNormal, "ServiceSpecChanged")
		s.SetEndpoints(s.web)
		s.wantEvent(v1.EventTypeWarning, "UnAvailableLoadBalancer")

		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteLoadBalancer"}, Times: 1, Code: "OperationDenied.Simulated"})
		s.Delete(s.web)
		s.Converge()
		s.wantEvent(v1.EventTypeNormal, "DeleteTimestampChanged")
		s.wantEvent(v1.EventTypeWarning, "CleanLoadBalancerFailed", "OperationDenied.Simulated", "request id")
		s.wantEvent(v1.EventTypeNormal, "CleanLoadBalancer")

		s.create()
		s.update(func(web *v1.Service) { web.Spec.Type = v1.ServiceTypeNodePort })
		s.wantEvent(v1.EventTypeNormal, "TypeChanged")
	})
}

func TestFailedKubernetesWritesAreAnnounced(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ reason, patchHas string }{
		{"FailedAddFinalizer", "finalizers"},
		{"FailedAddHash", "service.beta.kubernetes.io/hash"},
		{"FailedUpdateStatus", "ingress"},
		{"FailedRemoveHash", `hash":null`},
		{"FailedRemoveFinalizer", "deleteFromPrimitiveList/finalizers"},
	} {
		t.Run(c.reason, func(t *testing.T) {
			t.Parallel()
			inScene(t, clb, func(t *testing.T, s *scene) {
				failed := false
				s.Stop()
				s.Client.PrependReactor("patch", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
					if patch, ok := action.(clienttesting.PatchAction); failed || !ok || !strings.Contains(string(patch.GetPatch()), c.patchHas) {
						return false, nil, nil
					}
					failed = true
					return true, nil, fmt.Errorf("a webhook refuses %s", c.patchHas)
				})
				s.Start()
				s.create()
				s.Converge()
				s.wantWell()
				equal(t, "the instances", 1, s.instances())
				s.update(func(web *v1.Service) { web.Spec.Type = v1.ServiceTypeClusterIP })
				s.Converge()
				s.wantEvent(v1.EventTypeWarning, c.reason, "a webhook refuses")
				equal(t, "the instances after the release", 0, s.instances())
			})
		})
	}
}
