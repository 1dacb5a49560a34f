package safety

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// Two networks, a client in each, and a client in neither.
const (
	office   = "198.51.100.0/24"
	employee = "198.51.100.7"
	partner  = "203.0.113.0/24"
	customer = "203.0.113.7"
	stranger = "192.0.2.200"
)

func twoNodes() rig.Options { return rig.Options{Nodes: 2, TLSSecrets: true} }

// issue puts a new certificate into the Secret web-tls, rests, and returns the certificate.
func issue(r *rig.Rig) (chain string) {
	r.T.Helper()
	r.Hurry(func() { chain = r.IssueSecret(91 * 24 * time.Hour).Chain })
	r.Rest()
	return chain
}

func nodePort(number int32) rig.Edit {
	return func(s *v1.Service) { s.Spec.Ports[0].NodePort = number }
}

func clusterIP(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP }

// withCertificate uploads one by hand, and names it.
func withCertificate(r *rig.Rig) rig.Edit {
	return rig.Annotate("cert-id", r.MakeCertificate().ID)
}

// makePort opens a TCP port that leads round robin to a machine called "legacy", and returns its group.
func makePort(r *rig.Rig, instance string, port int, description string) string {
	r.T.Helper()
	group := r.MakeGroup(instance, "by-hand", "Scheduler", "Rr")
	r.MakeListener(instance, port, group, description, "Scheduler", "rr")
	addLegacyBackend(r, group)
	return group
}

func addLegacyBackend(r *rig.Rig, group string) {
	r.T.Helper()
	machine := r.Cloud.AddInstance(sim.Instance{Name: "legacy"})
	r.OnBackend(r.AddAction(), group, sim.Backend{ServerID: machine.ID, Port: 22, Weight: 100, Description: "by-hand"})
}

// timeoutSetting is a harmless setting of TCP listeners, as an annotation and as the cloud calls it. Its default is 900.
func timeoutSetting(r *rig.Rig) (key, attribute string) {
	return r.Pick("established-timeout", "idle-timeout"), r.Pick("EstablishedTimeout", "IdleTimeout")
}
