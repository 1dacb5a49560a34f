package annotations

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestAllMistakesAreReportedAndTheBalancerKeepsServing(t *testing.T) {
	runBoth(t, func(r *subject) {
		r.create(rig.ENI, r.with("scheduler", "wlc", "proxy-protocol", "on"))
		status := r.Web.Status.LoadBalancer
		r.annotate("scheduler", "fastest", "healthy-threshold", "11", "proxy-protocol", "maybe",
			"conection-drain", "on", "xforwardedfor-proto", "on", "name", "renamed")
		bad := []string{
			prefix + `scheduler: "fastest" is not valid; use `, "sch, tch or qch",
			prefix + `healthy-threshold: "11" is not valid; use a whole number from 2 to 10`,
			prefix + `proxy-protocol: "maybe" is not valid; use on or off`,
		}
		r.expectRefusal("InvalidAnnotation", bad...)
		r.expectEvent(v1.EventTypeWarning, "SyncLoadBalancerFailed", append(bad, r.BalancerID(r.Web))...)
		r.ExpectFalse(r.Web, rig.SettingsEffective, "InvalidAnnotation",
			append(bad, "did you mean "+prefix+"connection-drain?", "xforwardedfor-proto: ", "for TCP and UDP use proxy-protocol")...)
		if conditions := fmt.Sprint(r.Web.Status.Conditions); strings.Contains(conditions, "was removed") {
			r.T.Errorf("a bad value is taken for a removal: %s", conditions)
		}
		// The name has no mistake in it, and nothing else may change.
		r.expectWrites(r.Pick("SetLoadBalancerName", "UpdateLoadBalancerAttribute"))
		r.expectQuietAudit()
		r.Equal("the failure events", len(r.Events(r.Web, "SyncLoadBalancerFailed")), 1)
		r.Equal("the status", r.Get(r.Web).Status.LoadBalancer, status)

		r.SetEndpoints(r.Web, r.Pod("node-2", "10.1.0.2"))
		r.Equal("the backends", r.members(r.firstGroup()), "10.1.0.2")

		r.update(r.with("scheduler", "wlc", "healthy-threshold", "10", "proxy-protocol", "on"),
			rig.Unannotate("conection-drain", "xforwardedfor-proto"))
		r.expectWell()
	})
}

func TestBadValueOfAnyKeyHarmsNothing(t *testing.T) {
	runBoth(t, func(r *subject) {
		secure := r.Pick("https:80", "tcpssl:80")
		r.create(rig.ENI, r.with("protocol-port", secure, "cert-id", "{cert1}"))
		good := r.Web.Annotations
		for _, c := range cells(r.Kind) {
			if c.key == "preserve-lb-on-delete" || c.key == "type" { // Any text is a value of the one, and the other is not read.
				continue
			}
			r.update(func(web *v1.Service) { web.Annotations = good }, func(web *v1.Service) { *web = *web.DeepCopy() },
				r.with(c.key, "not http://valid"))
			if c.key == "alicloud-ccm.io/paused" { // An unreadable value errs on the side of pausing.
				r.ExpectFalse(r.Web, rig.InSync, "Paused", "use on or off")
			} else {
				r.ExpectFalse(r.Web, rig.SettingsEffective, "InvalidAnnotation", c.key+": ", "use ")
				// A value that would do nothing here is no reason to call the balancer not ready.
				idle := strings.Contains(fmt.Sprint(r.Web.Status.Conditions), "it would do nothing here")
				r.Equal("whether it is ready despite "+c.key, meta.IsStatusConditionTrue(r.Web.Status.Conditions, rig.Ready), idle)
			}
			r.expectWrites()
		}
		r.Equal("the listeners and backends", r.ports()+" "+r.members(r.firstGroup()), secure+" 10.1.0.1")
	})
}

func TestTypoYieldsNoPublicBalancer(t *testing.T) {
	runBoth(t, func(r *subject) {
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
			r.create(func(web *v1.Service) { web.Annotations = map[string]string{key: value} })
			r.expectRefusal("", key)
			r.expectWrites()
			r.Equal("whether the Service is gone", r.Delete(r.Web) == nil, true)
		}
		r.create(r.with("adress-type", "intranet"))
		r.update(rig.Unannotate("adress-type"), r.with("address-type", "intranet"))
		r.expectWell()
	})
}

func TestOldSpellings(t *testing.T) {
	run(t, rig.CLB, func(r *subject) {
		r.create(r.with(legacyPrefix+"AddressType", "intranet", "HealthyThreshold", "4", "slb-network-type", "vpc",
			legacyPrefix+"Region", "cn-beijing"))
		r.expectWarning("", "AddressType: this spelling is from an old version; rename it to "+prefix+"address-type",
			"slb-network-type: this annotation has no effect", "Region: this")
		r.Equal("the address type", r.CLB(r.Web).AddressType, "intranet")
		threshold := func() string { return r.BalancerOf(r.Web).Listeners[0].Attributes["HealthyThreshold"] }
		r.Equal("the threshold in camel case", threshold(), "4")
		r.annotate(legacyPrefix+"healthy-threshold", "5")
		r.Equal("the threshold under the legacy prefix", threshold(), "5")
		r.annotate("healthy-threshold", "")
		r.Equal("the threshold with an empty current key", threshold(), "3")
		r.expectWarning("", legacyPrefix+"healthy-threshold: is overruled by "+prefix+"healthy-threshold")
	})
}

func TestMisspeltKeyIsNotARemoval(t *testing.T) {
	run(t, rig.CLB, func(r *subject) {
		r.create(r.with("established-timeout", "60", "additional-resource-tags", "team=shop"))
		r.update(rig.Unannotate("established-timeout", "additional-resource-tags"), r.with("establised-timeout", "60"))
		r.expectWrites()
		r.expectWarning("", "did you mean "+prefix+"established-timeout?", "it is reset once the Service has no unknown annotation")
		r.expectEvent(v1.EventTypeWarning, "UnknownAnnotation", "establised-timeout")

		r.update(rig.Unannotate("establised-timeout"))
		r.expectWell()
		r.Equal("the timeout and the tag", r.BalancerOf(r.Web).Listeners[0].Attributes["EstablishedTimeout"]+r.tags()["team"], "900")
	})
}

func TestKeyOfTheOtherKindSaysSo(t *testing.T) {
	runBoth(t, func(r *subject) {
		own := map[string]bool{}
		for _, c := range cells(r.Kind) {
			own[c.key] = true
		}
		r.create()
		for _, c := range append(cells(rig.CLB), cells(rig.NLB)...) {
			if own[c.key] {
				continue
			}
			r.update(rig.Annotate(c.key, c.first.typed))
			r.expectWrites()
			r.ExpectFalse(r.Web, rig.SettingsEffective, "NoEffect", c.key+": does nothing on this kind of balancer")
			if c.key == "acl-status" { // Ignoring it would open the ports to everyone.
				r.expectRefusal("NoEffect", "spec.loadBalancerSourceRanges")
			}
			r.update(rig.Unannotate(c.key))
		}
		r.expectWell()
	})
}

func TestRestrictionOfTheOtherKindOpensNoPort(t *testing.T) {
	runBoth(t, func(r *subject) {
		if r.Kind == rig.CLB {
			r.create(r.with("security-group-ids", "{sg1}"))
		} else {
			r.create(r.with("acl-status", "on", "acl-type", "white", "acl-id", "acl-office"))
		}
		r.expectRefusal("NoEffect", "spec.loadBalancerSourceRanges")
		r.Equal("the instances", r.instances(), 0)
	})
}

func TestKeyOfAnotherProtocolNamesTheRightOne(t *testing.T) {
	run(t, rig.CLB, func(r *subject) {
		r.create(r.with("xforwardedfor-proto", "on", "sticky-session", "on", "health-check-flag", "on",
			"health-check-uri", "/ok", "forward-port", "80:443"))
		const hint = `xforwardedfor-proto: "on" does nothing on TCP listeners; for TCP and UDP use proxy-protocol`
		r.expectWarning("NoEffect", hint, "for TCP use spec.sessionAffinity or persistence-timeout",
			"for TCP and UDP use health-check-switch",
			"health-check-uri: does nothing without health-check-type: http", "forward-port: names no port that protocol-port makes http")
		r.expectEvent(v1.EventTypeWarning, "NoEffect", hint)
	})
}

func TestCloudRefusalHasCodeAndRequestID(t *testing.T) {
	runBoth(t, func(r *subject) {
		r.create(r.with("address-type", "intranet", r.Pick("vswitch-id", "zone-maps"),
			r.Pick("vsw-missing", zoneH+",cn-hangzhou-i:vsw-missing")))
		texts := []string{r.Pick("InvalidVSwitchId.NotFound", "ResourceNotFound.VSwitch"), "(request id ", "correct the Service"}
		r.expectFailure("CloudRefused", texts...)
		r.expectEvent(v1.EventTypeWarning, "SyncLoadBalancerFailed", texts...)
		r.expectWrites("CreateLoadBalancer")

		r.annotate(r.Pick("vswitch-id", "zone-maps"), r.Pick(sim.VSwitchH, twoZones))
		r.Converge()
		r.expectWell()
		r.Equal("the instances", r.instances(), 1)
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
			run(t, rig.CLB, func(r *subject) {
				if c.kind == "NLB" {
					r.Kind = rig.NLB
					r.create(r.with("protocol-port", "tcpssl:80", "cert-id", "{cert1}"))
				} else {
					r.create(r.with("acl-status", "on", "acl-type", "white", "acl-id", "{acl1}"))
				}
				r.annotate(c.key, c.value)
				r.expectFailure("CloudRefused", c.key+": ", "request id", c.value[strings.LastIndex(c.value, ":")+1:])
			})
		})
	}
}

func TestLimitsAreStated(t *testing.T) {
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
	run(t, rig.NLB, func(r *subject) {
		for text, edit := range map[string]rig.Edit{
			"there are 2001 ports; the limit is 2000":         rig.Ports(ports...),
			"the list has 2001 items; the limit is 2000":      r.with("protocol-port", list("tcp:%d", 2001)),
			"the value has 131073 bytes; the limit is 131072": r.with("name", strings.Repeat("a", 131073)),
			"the list has 11 items; the limit is 10":          r.with("zone-maps", list("zone-%d:vsw-a", 11)),
			"there are 19 tags; the limit is 18":              r.with("additional-resource-tags", list("tag%d=a", 19)),
		} {
			r.create(edit)
			r.expectRefusal("", text)
			r.expectWrites()
			r.Delete(r.Web)
		}
	})
}

func TestOfficialEventReasons(t *testing.T) {
	runBoth(t, func(r *subject) {
		r.create(rig.ENI)
		r.expectEvent(v1.EventTypeNormal, "EnsuredLoadBalancer", r.BalancerID(r.Web))
		r.annotate("preserve-lb-on-delete", "false")
		r.expectEvent(v1.EventTypeNormal, "AnnotationChanged")
		r.expectEvent(v1.EventTypeWarning, "PreservedOnDelete")
		r.expectWarning("NoEffect", "any value preserves the balancer")
		r.update(rig.Unannotate("preserve-lb-on-delete"))

		r.update(func(web *v1.Service) { web.Spec.Ports[0].Port = 81 })
		r.expectEvent(v1.EventTypeNormal, "ServiceSpecChanged")
		r.SetEndpoints(r.Web)
		r.expectEvent(v1.EventTypeWarning, "UnAvailableLoadBalancer")

		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteLoadBalancer"}, Times: 1, Code: "OperationDenied.Simulated"})
		r.Delete(r.Web)
		r.Converge()
		r.expectEvent(v1.EventTypeNormal, "DeleteTimestampChanged")
		r.expectEvent(v1.EventTypeWarning, "CleanLoadBalancerFailed", "OperationDenied.Simulated", "request id")
		r.expectEvent(v1.EventTypeNormal, "CleanLoadBalancer")

		r.create()
		r.update(func(web *v1.Service) { web.Spec.Type = v1.ServiceTypeNodePort })
		r.expectEvent(v1.EventTypeNormal, "TypeChanged")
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
			run(t, rig.CLB, func(r *subject) {
				failed := false
				r.Stop()
				r.Client.PrependReactor("patch", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
					patch, ok := action.(clienttesting.PatchAction)
					if failed || !ok || !strings.Contains(string(patch.GetPatch()), c.patchHas) {
						return false, nil, nil
					}
					failed = true
					return true, nil, fmt.Errorf("a webhook refuses %s", c.patchHas)
				})
				r.Start()
				r.create()
				r.Converge()
				r.expectWell()
				r.Equal("the instances", r.instances(), 1)
				r.update(func(web *v1.Service) { web.Spec.Type = v1.ServiceTypeClusterIP })
				r.Converge()
				r.expectEvent(v1.EventTypeWarning, c.reason, "a webhook refuses")
				r.Equal("the instances after the release", r.instances(), 0)
			})
		})
	}
}
