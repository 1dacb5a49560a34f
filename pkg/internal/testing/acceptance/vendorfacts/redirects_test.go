package vendorfacts

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	admittedRange  = "203.0.113.0/24"
	admittedClient = "203.0.113.7"
	otherClient    = "198.51.100.7"
)

// withRedirect serves a redirect from port 80 to 443, on a cloud that can change it and on one that cannot.
func withRedirect(t *testing.T, test func(*settingsScene)) {
	t.Helper()
	t.Parallel()
	for _, frozen := range []bool{false, true} {
		inSettingsScene(t, fmt.Sprint("frozen ", frozen), alibaba.CLB, func(s *settingsScene) {
			s.Cloud.Configure(func(o *sim.Options) { o.Answers.FrozenRedirects = frozen })
			certificate := s.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductSLB, Name: "shop"})
			s.serve(rig.Ports(rig.TCP(80), rig.TCP(443)), rig.Annotate("protocol-port", "http:80,https:443", "forward-port", "80:443", "cert-id", certificate.ID))
			s.Cloud.ResetCalls()
			test(s)
		})
	}
}

// expectRedirect fails unless port 80 redirects, and admits just these of the two clients.
func (s *settingsScene) expectRedirect(clients ...string) {
	s.t.Helper()
	listener := s.listener(80)
	s.equal("the redirect", "running to 443", listener.Status+" to "+listener.Attributes["ForwardPort"])
	var admitted []string
	for _, client := range []string{admittedClient, otherClient} {
		if rig.Admits(s.Cloud.Snapshot(), listener, client) {
			admitted = append(admitted, client)
		}
	}
	s.equal("who is admitted", clients, admitted)
}

func TestSourceRangesComeAndGoOnARedirect(t *testing.T) {
	withRedirect(t, func(s *settingsScene) {
		s.edit(rig.SourceRanges(admittedRange))
		s.expectRedirect(admittedClient)
		s.Expect(s.web, "LoadBalancerReady", metav1.ConditionTrue, "")
		s.expectSteady()

		s.edit(rig.SourceRanges("198.51.100.0/24"))
		s.expectRedirect(otherClient)
		s.equal("the writes of other ranges", map[string]int{"AddAccessControlListEntry": 1, "RemoveAccessControlListEntry": 1}, s.writes())

		s.edit(rig.SourceRanges())
		s.expectRedirect(admittedClient, otherClient)
		s.equal("the access lists", 0, len(s.Cloud.Snapshot().ACLs))
		s.expectSteady()
	})
}

func TestSourceRangesReachARedirectDespiteAMistake(t *testing.T) {
	withRedirect(t, func(s *settingsScene) {
		s.Update(s.web, rig.SourceRanges(admittedRange), rig.Annotate("protocol-port", "htp:80,https:443"))
		s.OutlastLag()
		s.Expect(s.web, "LoadBalancerReady", metav1.ConditionFalse, "InvalidAnnotation")
		s.expectRedirect(admittedClient)
	})
}

func TestSourceRangesReachARedirectAtTheTakeover(t *testing.T) {
	withRedirect(t, func(s *settingsScene) {
		s.takeOver(func() { s.Update(s.web, rig.SourceRanges(admittedRange)) })
		s.expectRedirect(admittedClient)
		s.expectSteady()
	})
}

func TestAStoppedRedirectIsRestrictedAndStaysStoppedAtTheTakeover(t *testing.T) {
	withRedirect(t, func(s *settingsScene) {
		s.takeOver(func() {
			s.Update(s.web, rig.SourceRanges(admittedRange))
			s.Console(sim.ProductSLB, "StopLoadBalancerListener", "LoadBalancerId", s.CLB(s.web).ID, "ListenerPort", "80")
		})
		s.equal("the listener", "stopped on", s.listener(80).Status+" "+s.attribute(80, "AclStatus"))
	})
}

func TestARedirectStaysWhileItsAccessListCannotBeHad(t *testing.T) {
	withRedirect(t, func(s *settingsScene) {
		s.Update(s.web, rig.Annotate("acl-status", "on", "acl-type", "white", "acl-id", "acl-missing"))
		s.OutlastLag()
		s.Expect(s.web, "LoadBalancerReady", metav1.ConditionFalse, "", "acl-missing")
		s.equal("the deletions", 0, s.writes()["DeleteLoadBalancerListener"])
	})
}

func TestARedirectComesBackRestrictedAfterARefusal(t *testing.T) {
	withRedirect(t, func(s *settingsScene) {
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancerHTTPListener"}, Code: "InvalidParameter", Times: 1})
		s.edit(rig.SourceRanges(admittedRange))
		s.expectRedirect(admittedClient)
		s.expectSteady()
	})
}

func TestARedirectStaysWhileTheCloudRefusesToAttachItsAccessList(t *testing.T) {
	withRedirect(t, func(s *settingsScene) {
		for _, action := range []string{"SetLoadBalancerHTTPSListenerAttribute", "CreateLoadBalancerHTTPListener"} {
			s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: action}, Code: "InvalidParameter"})
		}
		s.Update(s.web, rig.SourceRanges(admittedRange))
		s.OutlastLag()
		s.Expect(s.web, "LoadBalancerReady", metav1.ConditionFalse, "", "InvalidParameter")
		s.equal("the deletions", 0, s.writes()["DeleteLoadBalancerListener"])

		s.Cloud.ClearFaults()
		s.Converge()
		s.expectRedirect(admittedClient)
	})
}
