package fields

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// inherit stops the controller, and gives a Service fields that nothing has acted on, and the marks of the official controller alone.
func (b bench) inherit(s *v1.Service, ignored rig.Edit) {
	b.t.Helper()
	b.Stop()
	b.Update(s, ignored)
	b.Update(s, rig.Unannotate("alicloud-ccm.io/applied"), func(s *v1.Service) {
		s.Labels[applied.HashLabel], s.Status.Conditions = applied.Hash(s), nil
		if ingress := &s.Status.LoadBalancer.Ingress[0]; ingress.IP != "" {
			*ingress = v1.LoadBalancerIngress{IP: ingress.IP, IPMode: new(v1.LoadBalancerIPModeVIP)}
		} else {
			ingress.Ports = nil
		}
	})
	b.Cloud.ResetCalls()
}

const adoption = "alicloud-ccm.io/adoption"

type heldField struct {
	name string
	// made is what the balancer was built from, ignored what the official controller passed over, and edit a change of that.
	made, ignored, edit rig.Edit
	started             func(*v1.Service) bool
}

func heldFields(b bench) []heldField {
	nothing := func(*v1.Service) {}
	restricted := func(*v1.Service) bool { return len(openTo(b.Cloud.Snapshot(), stranger)) == 0 }
	// Source ranges are held only where the Service asks for that.
	const conservative = "conservative"
	fields := []heldField{
		{"spec.sessionAffinity", nothing, affinity(600), affinity(700), func(*v1.Service) bool { return b.sticky() }},
		{"spec.healthCheckNodePort", nothing, rig.Local, func(s *v1.Service) { s.Spec.HealthCheckNodePort++ },
			func(s *v1.Service) bool { return b.check() == "http:"+number(s.Spec.HealthCheckNodePort) }},
		{v1.AnnotationLoadBalancerSourceRangesKey, nothing, rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, office, adoption, conservative),
			rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, partner), restricted},
		{"tag alicloud-ccm.io/preserve", nothing, rig.Annotate("preserve-lb-on-delete", "true"), rig.Annotate("preserve-lb-on-delete", "yes"), func(s *v1.Service) bool {
			if b.kind == clb {
				return b.CLB(s).Tags["alicloud-ccm.io/preserve"] == "true"
			}
			return b.NLB(s).Tags["alicloud-ccm.io/preserve"] == "true"
		}},
	}
	if b.kind == nlb {
		return fields
	}
	first, second := b.Cloud.AddEIP(sim.EIP{}), b.Cloud.AddEIP(sim.EIP{})
	return append(fields,
		heldField{"spec.loadBalancerSourceRanges", rig.Annotate(adoption, conservative), rig.SourceRanges(office), rig.SourceRanges(partner), restricted},
		heldField{"spec.loadBalancerIP", rig.Annotate("address-type", "intranet"), address(first.Address), address(second.Address),
			func(s *v1.Service) bool { return b.ingress(s).IP == s.Spec.LoadBalancerIP }},
		heldField{"ipMode", rig.Annotate("protocol-port", "http:80"), nothing, rig.Annotate(ipMode, "Proxy"),
			func(s *v1.Service) bool { return *b.ingress(s).IPMode == v1.LoadBalancerIPModeProxy }},
	)
}

func TestAdoptedServiceStartsNothingUnasked(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"edit", "annotation", "annotation at once", "flag"} {
		t.Run(way, func(t *testing.T) {
			runBoth(t, func(b bench) {
				for _, field := range heldFields(b) {
					b.adopt(field, way)
				}
			})
		})
	}
}

func (b bench) adopt(field heldField, way string) {
	web := b.ready(b.web(field.made))
	b.inherit(web, field.ignored)
	status := b.Get(web).Status.LoadBalancer
	b.Options.Configure = nil
	b.Start()
	b.Audit()
	b.Expect(web, service.FullyManaged, metav1.ConditionFalse, "Adopted", field.name)
	b.equal(field.name+": the status", b.ready(web).Status.LoadBalancer, status)
	b.equal(field.name+": writes", b.Cloud.Count(sim.Match{Writes: true, Where: func(c sim.Call) bool {
		return c.Params["VServerGroupId"]+c.Params["Servers.1.ServerId"] == "" || c.Params["ListenerPort"] != "" // Backends do sync.
	}}), 0)
	if way != "annotation at once" {
		b.Update(web, rig.Annotate("healthy-threshold", "4"))
	}
	b.equal(field.name+" has started", field.started(b.ready(web)), false)

	switch way {
	case "edit":
		b.Update(web, field.edit)
	case "flag":
		b.Options.Configure = func(o *loadbalancer.Options) { o.CompleteAdoption = true }
		b.Start()
		b.Update(web, rig.Unannotate(adoption))
	default:
		b.Update(web, rig.Annotate(adoption, "complete"))
	}
	web = b.ready(web)
	b.equal(field.name+" has started", field.started(web), true)
	b.equal(field.name+": ports in the status", len(b.ingress(web).Ports), 1)
	if held := meta.FindStatusCondition(web.Status.Conditions, service.FullyManaged); way != "edit" && held != nil {
		b.t.Errorf("%s: still held: %s", field.name, held.Message)
	}
	b.deleteAll(b.Update(web, rig.Unannotate("preserve-lb-on-delete")))
}

func TestAdoptedNLBKeepsItsRestriction(t *testing.T) {
	run(t, nlb, func(b bench) {
		b.keepOut(stranger)
		web := b.ready(b.web(rig.SourceRanges(office)))
		b.CatchUp()
		b.inherit(web, func(*v1.Service) {})
		b.Start()
		b.equal("writes", b.Cloud.Count(sim.Match{Writes: true}), 0)
		b.ready(b.Update(web, rig.SourceRanges(partner)))
		b.expectOpen("203.0.113.7", 80)
		b.deleteAll(web)
	})
}
