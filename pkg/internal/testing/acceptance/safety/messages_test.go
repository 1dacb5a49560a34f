package safety

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// told is all that a Service's events and conditions say.
func told(r *rig.Rig, service *v1.Service) string {
	var lines []string
	for _, event := range r.Events(service, "") {
		lines = append(lines, event.Message)
	}
	for _, condition := range r.Get(service).Status.Conditions {
		if condition.Type != recordCopy {
			lines = append(lines, condition.Message)
		}
	}
	return strings.Join(lines, "\n")
}

func expectMentions(r *rig.Rig, text, part string, times int) {
	r.T.Helper()
	found := strings.Count(text, part)
	if found != times {
		r.T.Fatalf("want %q %d times, found it %d times in:\n%s", part, times, found, text)
	}
}

func TestDeletionEventSaysDeleted(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		r.RemoveAll(web)
		events := r.Events(web, "CleanLoadBalancer")
		r.Equal("the events", len(events), 1)
		message := strings.ToLower(events[0].Message)
		expectMentions(r, message, "released", 0)
		expectMentions(r, message, "deleted", 1)
		expectMentions(r, message, web.Labels[rig.BalancerLabel], 1)
	})
}

func TestQuotaIsExplainedOnce(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		r.Cloud.SetQuota(rig.Pick(r.Kind, sim.QuotaCLBListeners, sim.QuotaNLBListeners), 2)
		web := r.Deploy("web", manyPorts(12))
		r.ExpectFalse(web, rig.Ready, "QuotaExceeded")
		message := meta.FindStatusCondition(web.Status.Conditions, rig.Ready).Message
		expectMentions(r, message, "The quota of 2", 1)
	})
}

func TestMissingSecretIsNotToldToNameASecret(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Deploy("web", r.EndTLS(80), rig.Annotate(rig.TLSSecret, "web-tls"))
		r.ExpectFalse(web, rig.Ready, "InvalidCertificate", "no Secret web-tls")
		expectMentions(r, told(r, web), "or "+rig.TLSSecret, 0)
		expectMentions(r, told(r, web), "set "+rig.TLSSecret, 0)
	})
}

func TestHealthCheckPortSuggestsTheConnectPort(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.Annotate("health-check-port", "8080"))
		r.ExpectFalse(web, rig.SettingsEffective, "UnknownAnnotation", "health-check-connect-port")
		expectMentions(r, told(r, web), "health-check-uri", 0)
	})
}

func class(name string) rig.Edit {
	return func(s *v1.Service) { s.Spec.LoadBalancerClass = &name }
}

func TestNearMissOfTheClassGetsAnEvent(t *testing.T) {
	rig.Each(t, map[string]string{"capitals": "alibabacloud.com/NLB", "a slip": "alibabacloud.com/nbl"}, func(t *testing.T, name string) {
		rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
			web := r.Deploy("web", class(name))
			r.AuditAndRest()
			events := r.Events(web, "")
			r.Equal("the events", len(events), 1)
			r.Equal("its type", events[0].Type, v1.EventTypeWarning)
			expectMentions(r, events[0].Message, "alibabacloud.com/nlb", 1)
			r.Equal("the finalizers", r.Get(web).Finalizers, []string{})
			r.ExpectNothingLeft()
		})
	})
}

func TestAnotherControllersClassGetsNoEvent(t *testing.T) {
	rig.Each(t, map[string]string{"the vendor's ALB": "alibabacloud.com/alb", "a stranger's": "example.com/nlb"},
		func(t *testing.T, name string) {
			rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
				r.Equal("what is said", told(r, r.Deploy("web", class(name))), "")
			})
		})
}

func TestPrivateIPv6AddressOfAPublicNLBGetsAHint(t *testing.T) {
	const key = "ipv6-address-type"
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		both := rig.DualStack(v1.IPFamilyPolicyRequireDualStack)
		web := r.Serve("web", both)
		r.Equal("the IPv6 address", r.NLB(web).IPv6AddressType, "Intranet")
		r.Equal("there is a hint", strings.Contains(told(r, web), key), true)

		stated := r.Serve("stated", both, rig.TCPPorts(81), rig.Annotate(key, "intranet"))
		expectMentions(r, told(r, stated), key, 0)
		private := r.Serve("private", both, rig.TCPPorts(82), rig.Annotate("address-type", "intranet"))
		expectMentions(r, told(r, private), key, 0)
	})
}

func TestAccessListWhosePagesNeverEndIsGivenUp(t *testing.T) {
	// The cloud recovers after so many pages, or a controller without a bound would keep the test from ending.
	const endless = 2000
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		// These fill more than one page.
		var ranges []string
		for i := range 60 {
			ranges = append(ranges, fmt.Sprintf("198.51.100.%d/32", i))
		}
		web := r.Serve("web", rig.SourceRanges(ranges...))
		r.NeverOpen(stranger, 80)
		r.NeverShut(employee, 80)

		reads := startWithStaleReads(r, "DescribeAccessControlListAttribute", func(call int) bool { return call < endless })
		if reads.count() < 2 || reads.count() >= endless {
			r.T.Fatalf("one sync asked for %d pages of a list that has two", reads.count())
		}

		r.Restart()
		r.ExpectAllTrue(web)
	})
}
