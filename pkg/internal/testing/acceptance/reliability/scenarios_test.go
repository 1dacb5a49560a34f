package reliability

import (
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// A life is the story of one Service. It prepares the account, and returns the Service with the changes that follow its creation.
type life struct {
	name  string
	begin func(*testing.T, console) (*v1.Service, []stage)
}

// A stage is one thing that a user does.
type stage struct {
	name string
	act  func()
}

func newService(c console, edits ...rig.Edit) *v1.Service {
	service := rig.Service(c.kind, "web", edits...)
	service.UID = "00000000-1111-2222-3333-444444444444"
	return service
}

// tlsSecrets makes two Secrets, once for all runs, that are valid by a bubble's clock.
func tlsSecrets(t *testing.T) (secrets []*v1.Secret) {
	synctest.Test(t, func(t *testing.T) {
		for _, name := range []string{"first", "second"} {
			chain, key, err := sim.SelfSigned(time.Now().AddDate(1, 0, 0), name+".example.com")
			if err != nil {
				t.Fatal(err)
			}
			secrets = append(secrets, &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Type: v1.SecretTypeTLS,
				Data: map[string][]byte{v1.TLSCertKey: []byte(chain), v1.TLSPrivateKeyKey: []byte(key)}})
		}
	})
	return secrets
}

func lives(secrets []*v1.Secret) []life {
	return []life{
		{"own", func(t *testing.T, c console) (*v1.Service, []stage) {
			for _, secret := range secrets {
				_, err := c.Client.CoreV1().Secrets(secret.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
				c.Must(err)
			}
			service := newService(c, rig.Ports(rig.TCP(80), rig.TCP(443)), rig.SourceRanges("203.0.113.0/24"), rig.Annotate(
				"protocol-port", c.pick("https:443", "tcpssl:443"), "alicloud-ccm.io/tls-secret", "first", "additional-resource-tags", "team=a,old=yes"))
			c.SetEndpoints(service, c.Pod("node-1", "10.1.0.1"), c.Pod("node-2", "10.1.0.2"))
			return service, []stage{{"change", func() {
				c.Update(service, rig.ENI, rig.SourceRanges("198.51.100.0/24"),
					rig.Annotate("alicloud-ccm.io/tls-secret", "second", "additional-resource-tags", "team=b", "name", "renamed"))
			}}}
		}},
		{"reused", func(_ *testing.T, c console) (*v1.Service, []stage) {
			instance := c.createInstance()
			c.addForeignPort(instance, 22, c.Cloud.AddInstance(sim.Instance{}))
			service := newService(c, rig.ENI, rig.Annotate("id", instance, "force-override-listeners", "true", "scheduler", "wrr"))
			both := newService(c, rig.Ports(rig.TCP(80), rig.TCP(81)))
			first, second := c.Pod("node-1", "10.1.0.1"), c.Pod("node-2", "10.1.0.2")
			c.SetEndpoints(both, first, second)
			return service, []stage{
				{"port", func() { c.Update(service, rig.Ports(rig.TCP(81))) }},
				{"pods", func() { c.SetEndpoints(both, rig.Terminating(second), c.Pod("node-1", "10.1.0.3")) }},
			}
		}},
		{"shared group", func(_ *testing.T, c console) (*v1.Service, []stage) {
			instance := c.createInstance()
			service := newService(c, rig.ENI, rig.Annotate("id", instance, "vgroup-port", c.addForeignPort(instance, 22, c.Cloud.AddInstance(sim.Instance{}))+":80"))
			c.SetEndpoints(service, c.Pod("node-1", "10.1.0.1"))
			return service, []stage{{"pods", func() { c.SetEndpoints(service, c.Pod("node-2", "10.1.0.2")) }}}
		}},
	}
}
