package admission_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestStartOfAMove(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		t, o := r.T.(*testing.T), options(config.Settings{})
		web := r.Get(r.Serve("web", rig.Annotate("protocol-port", "https:80", "cert-id", r.MakeCertificate().ID)))
		asked := edited(web, rig.Move(rig.NLB))
		protocol, certificate := rig.ForKind(rig.NLB, "protocol-port", "tcpssl:80"), rig.ForKind(rig.NLB, "cert-id", "other")
		complete := edited(asked, protocol, certificate)

		expect(t, o, web, asked, "refused", "alicloud-ccm.io/nlb.protocol-port")
		expect(t, o, web, edited(asked, protocol), "refused", "own store of certificates")
		expect(t, o, web, complete, "allowed")
		expect(t, o, web, edited(complete, rig.ForKind(rig.NLB, "address-type", "privat")), "refused", "alicloud-ccm.io/nlb.address-type")
		// What was admitted unchecked is corrected one at a time.
		expect(t, o, asked, edited(asked, protocol), "warned", "own store of certificates")
		expect(t, o, asked, web, "allowed")
		// A manifest whose move has ended makes a Service of the new kind.
		expect(t, o, nil, rig.Service(rig.CLB, "new", rig.Move(rig.NLB), rig.Annotate("protocol-port", "tcpssl:80", "cert-id", "any")), "allowed")

		delete(o.Kinds, rig.NLB)
		expect(t, o, web, complete, "refused", "turned off")
	})
}

func TestEndOfAMoveIsNeverRefused(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		t, o, to := r.T.(*testing.T), options(config.Settings{}), r.Kind.Other()
		classless := func(s *v1.Service) { s.Spec.LoadBalancerClass = nil }
		web := r.AwaitReady(r.CreateWithPods("web", r.PodsOn("node-1"), classless, rig.Annotate("alicloud-ccm.io/kind", r.Kind.Word())))
		old := r.BalancerID(web)
		r.Update(web, rig.Move(to))
		r.AwaitPhase(web, "Switched")
		web = r.Get(web)

		expect(t, o, web, edited(web, rig.TCPPorts(80, 81)), "allowed")
		for _, kind := range rig.Kinds() {
			mistake := rig.ForKind(kind, "address-type", "privat")
			expect(t, o, web, edited(web, mistake), "refused", "alicloud-ccm.io/"+kind.Word()+".address-type")
			for _, end := range []rig.Edit{rig.Unannotate(rig.MoveTo), rig.Move(r.Kind), rig.Annotate(rig.Publish, old), rig.Annotate(rig.Retire, old)} {
				expect(t, o, web, edited(web, end), "allowed")
				expect(t, o, web, edited(web, end, mistake), "warned", "privat")
			}
			broken := edited(web, mistake)
			expect(t, o, broken, edited(broken, rig.Unannotate(annotation.Record, annotation.NewRecord)), "allowed")
		}

		r.Update(web, rig.Annotate(rig.Retire, old))
		r.AwaitPhase(web, "Finished")
		web = r.Get(web)
		tidied := edited(web, rig.Unannotate(rig.MoveTo, rig.Retire))
		expect(t, o, web, edited(web, rig.TCPPorts(80, 81)), "allowed")
		expect(t, o, web, tidied, "refused", "asks for another kind")
		expect(t, o, web, edited(tidied, rig.Annotate("alicloud-ccm.io/kind", to.Word())), "allowed")
	})
}

func TestMoveFromAReusedInstanceTakesAPlace(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		t, limited := r.T.(*testing.T), under(r.T.(*testing.T), r.Client, "{maxBalancers: 1}")
		web := r.AwaitReady(r.CreateWithPods("web", r.PodsOn("node-1"), rig.Reuse(r.MakeBalancer())))
		expect(t, limited, nil, rig.Service(rig.CLB, "other"), "allowed")
		r.Update(web, rig.Move(rig.NLB))
		r.AwaitPhase(web, "Switched")
		expect(t, limited, nil, rig.Service(rig.CLB, "other"), "refused", "used up by web")
	})
}
