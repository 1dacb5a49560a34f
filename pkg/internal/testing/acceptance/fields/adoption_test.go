package fields

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

type heldField struct {
	name string
	// made is what the balancer was built from, ignored what the official controller passed over, and edit a change of that.
	made, ignored, edit rig.Edit
	started             func(*v1.Service) bool
}

func heldFields(r *rig.Rig) []heldField {
	nothing := func(*v1.Service) {}
	restricted := func(*v1.Service) bool { return len(rig.OpenTo(r.Cloud.Snapshot(), stranger)) == 0 }
	// Source ranges are held only where the Service asks for that.
	const conservative = "conservative"
	fields := []heldField{
		{"spec.sessionAffinity", nothing, affinity(600), affinity(700), func(*v1.Service) bool { return isSticky(r) }},
		{"spec.healthCheckNodePort", nothing, rig.Local, func(s *v1.Service) { s.Spec.HealthCheckNodePort++ },
			func(s *v1.Service) bool { return checkOf(r) == "http:"+number(s.Spec.HealthCheckNodePort) }},
		{v1.AnnotationLoadBalancerSourceRangesKey, nothing,
			rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, office, rig.Adoption, conservative),
			rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, partner), restricted},
		{"tag alicloud-ccm.io/preserve", nothing, rig.Annotate("preserve-lb-on-delete", "true"),
			rig.Annotate("preserve-lb-on-delete", "yes"), func(s *v1.Service) bool {
				return r.BalancerOf(s).Tags["alicloud-ccm.io/preserve"] == "true"
			}},
	}
	if r.Kind == rig.NLB {
		return fields
	}
	first, second := r.Cloud.AddEIP(sim.EIP{}), r.Cloud.AddEIP(sim.EIP{})
	return append(fields,
		heldField{"spec.loadBalancerSourceRanges", rig.Annotate(rig.Adoption, conservative),
			rig.SourceRanges(office), rig.SourceRanges(partner), restricted},
		heldField{"spec.loadBalancerIP", rig.Annotate("address-type", "intranet"), address(first.Address), address(second.Address),
			func(s *v1.Service) bool { return ingressOf(r, s).IP == s.Spec.LoadBalancerIP }},
		heldField{"ipMode", rig.Annotate("protocol-port", "http:80"), nothing, rig.Annotate(ipMode, "Proxy"),
			func(s *v1.Service) bool { return *ingressOf(r, s).IPMode == v1.LoadBalancerIPModeProxy }},
	)
}

func TestAdoptedServiceStartsNothingUnasked(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"edit", "annotation", "annotation at once", "flag"} {
		t.Run(way, func(t *testing.T) {
			rig.SampleIfShort(t, 2)
			rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
				for _, field := range heldFields(r) {
					adopt(r, field, way)
				}
			})
		})
	}
}

func adopt(r *rig.Rig, field heldField, way string) {
	web := r.AwaitReady(r.CreateWeb(field.made))
	inherit(r, web, field.ignored)
	status := r.Get(web).Status.LoadBalancer
	r.Options.Configure = nil
	r.Start()
	r.Audit()
	r.ExpectFalse(web, rig.FullyManaged, "Adopted", field.name)
	r.Equal(field.name+": the status", r.AwaitReady(web).Status.LoadBalancer, status)
	r.Equal(field.name+": writes", r.Cloud.Count(sim.Match{Writes: true, Where: func(c sim.Call) bool {
		return c.Params["VServerGroupId"]+c.Params["Servers.1.ServerId"] == "" || c.Params["ListenerPort"] != "" // Backends do sync.
	}}), 0)
	if way != "annotation at once" {
		r.Update(web, rig.Annotate("healthy-threshold", "4"))
	}
	r.Equal(field.name+" has started", field.started(r.AwaitReady(web)), false)

	switch way {
	case "edit":
		r.Update(web, field.edit)
	case "flag":
		r.Options.Configure = func(o *rig.ProviderOptions) { o.Defaults = rig.ClusterDefault("adoption", "complete") }
		r.Start()
		r.Update(web, rig.Unannotate(rig.Adoption))
	default:
		r.Update(web, rig.Annotate(rig.Adoption, "complete"))
	}
	web = r.AwaitReady(web)
	r.Equal(field.name+" has started", field.started(web), true)
	r.Equal(field.name+": ports in the status", len(ingressOf(r, web).Ports), 1)
	if held := meta.FindStatusCondition(web.Status.Conditions, rig.FullyManaged); way != "edit" && held != nil {
		r.T.Errorf("%s: still held: %s", field.name, held.Message)
	}
	deleteAll(r, r.Update(web, rig.Unannotate("preserve-lb-on-delete")))
}

func TestAdoptedNLBKeepsItsRestriction(t *testing.T) {
	rig.Run(t, rig.NLB, oneNode(), func(r *rig.Rig) {
		keepOut(r, stranger)
		web := r.AwaitReady(r.CreateWeb(rig.SourceRanges(office)))
		r.CatchUp()
		inherit(r, web, func(*v1.Service) {})
		r.Start()
		r.Equal("writes", r.Cloud.Count(sim.Match{Writes: true}), 0)
		r.AwaitReady(r.Update(web, rig.SourceRanges(partner)))
		r.ExpectOpen("203.0.113.7", 80)
		deleteAll(r, web)
	})
}
