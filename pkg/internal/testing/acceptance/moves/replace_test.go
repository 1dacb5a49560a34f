package moves

import (
	"maps"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// phases bring a Service to each phase that lasts.
func phases() map[string]func(*move) {
	return map[string]func(*move){
		"Held":     func(m *move) { m.reach("Held", m.hold()) },
		"Switched": func(m *move) { m.reach("Switched") },
		"Returned": func(m *move) {
			m.reach("Switched")
			m.edit(rig.Unannotate(rig.MoveTo))
			m.await("Returned")
		},
		"Finished": func(m *move) {
			m.reach("Switched")
			m.finish()
		},
	}
}

func inEachPhase(t *testing.T, test func(m *move, phase string)) {
	for phase, reach := range phases() {
		rig.CaseBoth(t, phase, cluster(), func(r *rig.Rig) {
			m := serve(r, rig.SourceRanges(insider+"/32"))
			r.NeverOpen(outsider, 80)
			reach(m)
			r.Rest()
			test(m, phase)
		})
	}
}

func TestReplaceChangesNothing(t *testing.T) {
	inEachPhase(t, func(m *move, phase string) {
		before := m.Get(m.web)
		m.ExpectNoWrite(func() {
			m.Replace(m.web)
			m.Rest()
		})
		after := m.Get(m.web)
		m.await(phase)
		m.Equal("the labels", after.Labels, before.Labels)
		m.Equal("the annotations", after.Annotations, before.Annotations)
		m.Equal("the finalizers", after.Finalizers, before.Finalizers)
		m.Equal("the address", after.Status.LoadBalancer, before.Status.LoadBalancer)
	})
}

func TestNothingOutlivesTheService(t *testing.T) {
	ends := map[string]func(*move){
		"deleted": func(m *move) { m.Remove(m.web) },
		"replaced and deleted at once": func(m *move) {
			m.Hurry(func() {
				m.Replace(m.web)
				m.Delete(m.web)
			})
			m.Rest()
		},
		"made a ClusterIP Service": func(m *move) {
			m.Replace(m.web, func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP })
			m.Rest()
			web := m.Get(m.web)
			m.Equal("what is left on the Service", len(web.Finalizers)+len(web.Labels)+len(web.Status.Conditions), 0)
		},
	}
	rig.Each(t, ends, func(t *testing.T, end func(*move)) {
		inEachPhase(t, func(m *move, _ string) {
			end(m)
			m.ExpectNothingLeft()
		})
	})
}

// savedManifest brings back the marks that a Service had earlier, beside what it asks for now.
func savedManifest(saved *v1.Service) rig.Edit {
	return func(s *v1.Service) {
		s.Labels, s.Finalizers = maps.Clone(saved.Labels), saved.Finalizers
		for _, record := range []string{rig.RecordAnnotation, "alicloud-ccm.io/new-applied"} {
			delete(s.Annotations, record)
			if text, had := saved.Annotations[record]; had {
				s.Annotations[record] = text
			}
		}
	}
}

func TestSavedManifestBringsNoRetiredBalancerBack(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.SourceRanges(insider+"/32"))
		before := r.Get(m.web)
		m.reach("Switched")
		during := r.Get(m.web)
		m.finish()
		for _, saved := range []*v1.Service{before, during} {
			r.ExpectNoWrite(func() { r.Apply(m.web, savedManifest(saved)) })
			m.expectOnly(m.fresh)
		}
		r.Stop()
		r.Update(m.web, savedManifest(before))
		r.Delete(m.web)
		r.Restart()
		r.ExpectNothingLeft()
	})
}

func TestLostStatusDeletesNoBalancer(t *testing.T) {
	inEachPhase(t, func(m *move, phase string) {
		published := m.Published(m.web)
		balancers := rig.Balancers(m.Cloud.Snapshot())
		m.Apply(m.web, func(s *v1.Service) { s.Status = v1.ServiceStatus{} })
		m.await(phase)
		m.Equal("the published address", m.Published(m.web), published)
		m.expectBalancers(balancers...)
		m.RemoveAll(m.web)
	})
}
