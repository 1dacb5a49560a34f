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
func (b bench) told(service *v1.Service) string {
	var lines []string
	for _, event := range b.Events(service, "") {
		lines = append(lines, event.Message)
	}
	for _, condition := range b.Get(service).Status.Conditions {
		if condition.Type != recordCopy {
			lines = append(lines, condition.Message)
		}
	}
	return strings.Join(lines, "\n")
}

func (b bench) expectMentions(text, part string, times int) {
	b.t.Helper()
	found := strings.Count(text, part)
	if found != times {
		b.t.Fatalf("want %q %d times, found it %d times in:\n%s", part, times, found, text)
	}
}

func TestDeletionEventSaysDeleted(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web")
		b.removeAll(web)
		events := b.Events(web, "CleanLoadBalancer")
		b.equal("the events", len(events), 1)
		message := strings.ToLower(events[0].Message)
		b.expectMentions(message, "released", 0)
		b.expectMentions(message, "deleted", 1)
		b.expectMentions(message, web.Labels[idLabel], 1)
	})
}

func TestQuotaIsExplainedOnce(t *testing.T) {
	runBoth(t, func(b bench) {
		b.Cloud.SetQuota(pick(b, sim.QuotaCLBListeners, sim.QuotaNLBListeners), 2)
		web := b.create("web", manyPorts(12))
		b.expectFalse(web, ready, "QuotaExceeded")
		message := meta.FindStatusCondition(web.Status.Conditions, ready).Message
		b.expectMentions(message, "The quota of 2", 1)
	})
}

func TestMissingSecretIsNotToldToNameASecret(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.create("web", b.endsTLS(80), rig.Annotate(tlsSecret, "web-tls"))
		b.expectFalse(web, ready, "InvalidCertificate", "no Secret web-tls")
		b.expectMentions(b.told(web), "or "+tlsSecret, 0)
		b.expectMentions(b.told(web), "set "+tlsSecret, 0)
	})
}

func TestHealthCheckPortSuggestsTheConnectPort(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", rig.Annotate("health-check-port", "8080"))
		b.expectFalse(web, effective, "UnknownAnnotation", "health-check-connect-port")
		b.expectMentions(b.told(web), "health-check-uri", 0)
	})
}

func class(name string) rig.Edit {
	return func(s *v1.Service) { s.Spec.LoadBalancerClass = &name }
}

func TestNearMissOfTheClassGetsAnEvent(t *testing.T) {
	eachCase(t, map[string]string{"capitals": "alibabacloud.com/NLB", "a slip": "alibabacloud.com/nbl"}, func(t *testing.T, name string) {
		run(t, nlb, func(b bench) {
			web := b.create("web", class(name))
			b.audit()
			events := b.Events(web, "")
			b.equal("the events", len(events), 1)
			b.equal("its type", events[0].Type, v1.EventTypeWarning)
			b.expectMentions(events[0].Message, "alibabacloud.com/nlb", 1)
			b.equal("the finalizers", b.Get(web).Finalizers, []string{})
			b.expectNothingLeft()
		})
	})
}

func TestAnotherControllersClassGetsNoEvent(t *testing.T) {
	eachCase(t, map[string]string{"the vendor's ALB": "alibabacloud.com/alb", "a stranger's": "example.com/nlb"}, func(t *testing.T, name string) {
		run(t, nlb, func(b bench) {
			b.equal("what is said", b.told(b.create("web", class(name))), "")
		})
	})
}

func TestPrivateIPv6AddressOfAPublicNLBGetsAHint(t *testing.T) {
	const key = "ipv6-address-type"
	run(t, nlb, func(b bench) {
		both := dualStack(v1.IPFamilyPolicyRequireDualStack)
		web := b.serve("web", both)
		b.equal("the IPv6 address", b.NLB(web).IPv6AddressType, "Intranet")
		b.equal("there is a hint", strings.Contains(b.told(web), key), true)

		stated := b.serve("stated", both, tcpPorts(81), rig.Annotate(key, "intranet"))
		b.expectMentions(b.told(stated), key, 0)
		private := b.serve("private", both, tcpPorts(82), rig.Annotate("address-type", "intranet"))
		b.expectMentions(b.told(private), key, 0)
	})
}

func TestAccessListWhosePagesNeverEndIsGivenUp(t *testing.T) {
	// The cloud recovers after so many pages, or a controller without a bound would keep the test from ending.
	const endless = 2000
	run(t, clb, func(b bench) {
		// These fill more than one page.
		var ranges []string
		for i := range 60 {
			ranges = append(ranges, fmt.Sprintf("198.51.100.%d/32", i))
		}
		web := b.serve("web", rig.SourceRanges(ranges...))
		b.neverOpen(stranger, 80)
		b.neverShut(employee, 80)

		reads := b.startWithStaleReads("DescribeAccessControlListAttribute", func(call int) bool { return call < endless })
		if reads.count() < 2 || reads.count() >= endless {
			b.t.Fatalf("one sync asked for %d pages of a list that has two", reads.count())
		}

		b.restart()
		b.expectAllTrue(web)
	})
}
