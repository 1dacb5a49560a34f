package vendorfacts

import (
	"fmt"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	admittedRange  = "203.0.113.0/24"
	admittedClient = "203.0.113.7"
	otherClient    = "198.51.100.7"
)

// withRedirect serves a redirect from port 80 to 443, on a cloud that can change it and on one that cannot.
func withRedirect(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	t.Parallel()
	for _, frozen := range []bool{false, true} {
		rig.Case(t, fmt.Sprint("frozen ", frozen), rig.CLB, gated(), func(r *rig.Rig) {
			r.Cloud.Configure(func(o *sim.Options) { o.Answers.FrozenRedirects = frozen })
			certificate := r.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductSLB, Name: "shop"})
			serveWeb(r, rig.TCPPorts(80, 443),
				rig.Annotate("protocol-port", "http:80,https:443", "forward-port", "80:443", "cert-id", certificate.ID))
			r.Cloud.ResetCalls()
			test(r)
		})
	}
}

// expectRedirect fails unless port 80 redirects, and admits just these of the two clients.
func expectRedirect(r *rig.Rig, clients ...string) {
	r.T.Helper()
	listener := r.Listener(80)
	r.Equal("the redirect", listener.Status+" to "+listener.Attributes["ForwardPort"], "running to 443")
	var admitted []string
	for _, client := range []string{admittedClient, otherClient} {
		if rig.Admits(r.Cloud.Snapshot(), listener, client) {
			admitted = append(admitted, client)
		}
	}
	r.Equal("who is admitted", admitted, clients)
}

func TestSourceRangesComeAndGoOnARedirect(t *testing.T) {
	withRedirect(t, func(r *rig.Rig) {
		editWeb(r, rig.SourceRanges(admittedRange))
		expectRedirect(r, admittedClient)
		r.ExpectTrue(r.Web, rig.Ready)
		expectSteady(r)

		editWeb(r, rig.SourceRanges("198.51.100.0/24"))
		expectRedirect(r, otherClient)
		r.Equal("the writes of other ranges", r.WriteCounts(),
			map[string]int{"AddAccessControlListEntry": 1, "RemoveAccessControlListEntry": 1})

		editWeb(r, rig.SourceRanges())
		expectRedirect(r, admittedClient, otherClient)
		r.Equal("the access lists", len(r.Cloud.Snapshot().ACLs), 0)
		expectSteady(r)
	})
}

func TestSourceRangesReachARedirectDespiteAMistake(t *testing.T) {
	withRedirect(t, func(r *rig.Rig) {
		r.Update(r.Web, rig.SourceRanges(admittedRange), rig.Annotate("protocol-port", "htp:80,https:443"))
		r.OutlastLag()
		r.ExpectFalse(r.Web, rig.Ready, "InvalidAnnotation")
		expectRedirect(r, admittedClient)
	})
}

func TestSourceRangesReachARedirectAtTheTakeover(t *testing.T) {
	withRedirect(t, func(r *rig.Rig) {
		takeOver(r, func() { r.Update(r.Web, rig.SourceRanges(admittedRange)) })
		expectRedirect(r, admittedClient)
		expectSteady(r)
	})
}

func TestAStoppedRedirectIsRestrictedAndStaysStoppedAtTheTakeover(t *testing.T) {
	withRedirect(t, func(r *rig.Rig) {
		takeOver(r, func() {
			r.Update(r.Web, rig.SourceRanges(admittedRange))
			r.StopListener(r.Listener(80))
		})
		r.Equal("the listener", r.Listener(80).Status+" "+r.Attribute(80, "AclStatus"), "stopped on")
	})
}

func TestARedirectStaysWhileItsAccessListCannotBeHad(t *testing.T) {
	withRedirect(t, func(r *rig.Rig) {
		r.Update(r.Web, rig.Annotate("acl-status", "on", "acl-type", "white", "acl-id", "acl-missing"))
		r.OutlastLag()
		r.ExpectFalse(r.Web, rig.Ready, "", "acl-missing")
		r.Equal("the deletions", r.WriteCounts()["DeleteLoadBalancerListener"], 0)
	})
}

func TestARedirectComesBackRestrictedAfterARefusal(t *testing.T) {
	withRedirect(t, func(r *rig.Rig) {
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancerHTTPListener"}, Code: "InvalidParameter", Times: 1})
		editWeb(r, rig.SourceRanges(admittedRange))
		expectRedirect(r, admittedClient)
		expectSteady(r)
	})
}

func TestARedirectStaysWhileTheCloudRefusesToAttachItsAccessList(t *testing.T) {
	withRedirect(t, func(r *rig.Rig) {
		for _, action := range []string{"SetLoadBalancerHTTPSListenerAttribute", "CreateLoadBalancerHTTPListener"} {
			r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: action}, Code: "InvalidParameter"})
		}
		r.Update(r.Web, rig.SourceRanges(admittedRange))
		r.OutlastLag()
		r.ExpectFalse(r.Web, rig.Ready, "", "InvalidParameter")
		r.Equal("the deletions", r.WriteCounts()["DeleteLoadBalancerListener"], 0)

		r.Cloud.ClearFaults()
		r.Converge()
		expectRedirect(r, admittedClient)
	})
}
