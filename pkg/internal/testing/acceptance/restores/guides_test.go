package restores

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// These follow docs/restoring.md and docs/blue-green.md.

func TestBackupWithoutFinalizersTellsTheKind(t *testing.T) {
	for name, dropped := range map[string]rig.Edit{
		"by its label":  rig.Unannotate(rig.RecordAnnotation),
		"by its record": func(s *v1.Service) { s.Labels = nil },
	} {
		rig.CaseBoth(t, name, options(), func(r *rig.Rig) {
			defaultKind := func(kind rig.Kind) func(*rig.Settings) {
				return func(s *rig.Settings) { s.DefaultLoadBalancerKind = rig.Pick(kind, config.KindCLB, config.KindNLB) }
			}
			r.StartWith(defaultKind(r.Kind))
			saved, balancer := lost(r, func(s *v1.Service) { s.Spec.LoadBalancerClass = nil })
			r.StartWith(defaultKind(r.Kind.Other()))
			web := r.Restore(saved, dropped, func(s *v1.Service) { s.Finalizers = nil })
			r.ExpectFalse(web, rig.Ready, "Restored", balancer.ID)
		})
	}
}

func TestAddressFollowsToAnotherNameNamespaceAndClass(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		old := r.Serve("web", rig.Annotate(rig.Preserve, "true"))
		balancer := r.BalancerOf(old)
		next := r.Deploy("shop", in("sales"), rig.OwnClass(r.Kind), reclaim(balancer.ID))
		r.ExpectFalse(next, rig.Ready, "ReclaimRefused")
		r.Remove(old)
		r.Rest()
		r.AwaitReady(next)
		r.Equal("the address", r.Published(next), balancer.Address)
		r.RemoveAll(next)
	})
}

func TestTrafficShiftsBetweenClustersInASharedGroup(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		theirs := r.MakeBalancer()
		group := r.MakeGroup(theirs, "shared")
		r.MakeListener(theirs, 80, group, "theirs")
		weight := func(share string) rig.Edit {
			return rig.Annotate("id", theirs, "vgroup-port", group+":80", "weight", share)
		}
		blue, other := r.Serve("web", weight("100")), r.Neighbour()
		r.NeverDark(theirs, 80)
		green := other.Create(rig.Service(r.Kind, "web", weight("0")))
		other.Rest()
		other.Apply(green, weight("100"))
		r.Apply(blue, weight("0"))
		r.Remove(blue)
		backends := r.Group(group).Backends
		r.Equal("the backends", len(backends), 1)
		r.Equal("the machine", backends[0].ServerID, other.InstanceID("other-1"))
	})
}
