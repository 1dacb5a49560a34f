package reliability

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// A life is the story of one Service. It prepares the account, and returns the Service with the changes that follow its creation.
type life struct {
	name  string
	begin func(*rig.Rig) (*v1.Service, []stage)
}

// A stage is one thing that a user does.
type stage struct {
	name string
	act  func()
}

func newService(r *rig.Rig, edits ...rig.Edit) *v1.Service {
	service := rig.Service(r.Kind, "web", edits...)
	service.UID = "00000000-1111-2222-3333-444444444444"
	return service
}

// keyPairs makes two, once for all runs, that are valid by a bubble's clock.
func keyPairs(t *testing.T) (first, second rig.KeyPair) {
	rig.Bubble(t, rig.Options{NoController: true}, func(_ *testing.T, r *rig.Rig) {
		const year = 366 * 24 * time.Hour
		first, second = r.NewKeyPair("first.example.com", year), r.NewKeyPair("second.example.com", year)
	})
	return first, second
}

func lives(firstPair, secondPair rig.KeyPair) []life {
	return []life{
		{"own", func(r *rig.Rig) (*v1.Service, []stage) {
			r.SetSecret("default", "first", firstPair)
			r.SetSecret("default", "second", secondPair)
			service := newService(r, rig.TCPPorts(80, 443), rig.SourceRanges("203.0.113.0/24"), rig.Annotate(
				"protocol-port", r.Pick("https:443", "tcpssl:443"), rig.TLSSecret, "first", "additional-resource-tags", "team=a,old=yes"))
			r.SetEndpoints(service, r.Pod("node-1", "10.1.0.1"), r.Pod("node-2", "10.1.0.2"))
			return service, []stage{{"change", func() {
				r.Update(service, rig.ENI, rig.SourceRanges("198.51.100.0/24"),
					rig.Annotate(rig.TLSSecret, "second", "additional-resource-tags", "team=b", "name", "renamed"))
			}}}
		}},
		{"reused", func(r *rig.Rig) (*v1.Service, []stage) {
			instance := makeUsersBalancer(r.Admin)
			addForeignPort(r.Admin, instance, 22, r.Cloud.AddInstance(sim.Instance{}))
			service := newService(r, rig.ENI, rig.Annotate("id", instance, "force-override-listeners", "true", "scheduler", "wrr"))
			both := newService(r, rig.TCPPorts(80, 81))
			first, second := r.Pod("node-1", "10.1.0.1"), r.Pod("node-2", "10.1.0.2")
			r.SetEndpoints(both, first, second)
			return service, []stage{
				{"port", func() { r.Update(service, rig.TCPPorts(81)) }},
				{"pods", func() { r.SetEndpoints(both, rig.Terminating(second), r.Pod("node-1", "10.1.0.3")) }},
			}
		}},
		{"shared group", func(r *rig.Rig) (*v1.Service, []stage) {
			instance := makeUsersBalancer(r.Admin)
			service := newService(r, rig.ENI, rig.Annotate("id", instance,
				"vgroup-port", addForeignPort(r.Admin, instance, 22, r.Cloud.AddInstance(sim.Instance{}))+":80"))
			r.SetEndpoints(service, r.Pod("node-1", "10.1.0.1"))
			return service, []stage{{"pods", func() { r.SetEndpoints(service, r.Pod("node-2", "10.1.0.2")) }}}
		}},
	}
}
