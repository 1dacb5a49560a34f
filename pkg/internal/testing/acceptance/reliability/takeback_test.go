package reliability

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// growing is the life of a Service that gains a port, a certificate and source ranges in one edit.
func growing(secret *v1.Secret) life {
	return life{"growing", func(t *testing.T, c console) (*v1.Service, []stage) {
		_, err := c.Client.CoreV1().Secrets(secret.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
		c.Must(err)
		service := newService(c, rig.Ports(rig.TCP(80)))
		c.SetEndpoints(service, c.Pod("node-1", "10.1.0.1"))
		return service, []stage{{"edit", func() {
			c.Update(service, rig.Ports(rig.TCP(80), rig.TCP(443)), rig.SourceRanges("203.0.113.0/24"),
				rig.Annotate("protocol-port", c.pick("https:443", "tcpssl:443"), "alicloud-ccm.io/tls-secret", secret.Name))
		}}}
	}}
}

// The sync that follows the second edit finds nothing to remove, as reads do not show it yet. No audit runs here.
func TestAnEditThatIsTakenBackLeavesNothingUnseenBehind(t *testing.T) {
	const edit = 1
	l := growing(tlsSecrets(t)[0])
	for _, kind := range kinds() {
		points, _, _ := cleanRun(t, kind, l)
		for _, p := range points {
			creates := strings.HasPrefix(p.action, "Create") || strings.HasPrefix(p.action, "Upload")
			for _, w := range ways() {
				if p.stage == edit && creates && w.fault.Invisible > 0 && !w.audits {
					t.Run(fmt.Sprintf("%s %s %s", kind, p.action, w.name), func(t *testing.T) {
						play(t, kind, l, func(s *story) { s.takeBack(p, w) })
					})
				}
			}
		}
	}
}

func (s *story) takeBack(p point, w way) {
	s.stages[0].act()
	s.suffer(p, w, func() {
		s.Update(s.service, rig.Ports(rig.TCP(80)), rig.SourceRanges(), rig.Unannotate("protocol-port", "alicloud-ccm.io/tls-secret"))
	})
	s.Expect(s.service, ready, metav1.ConditionTrue, "Ready")
	cloud := s.Cloud.Snapshot()
	listeners, groups, firewalls := len(s.balancerOf(s.service).Listeners), len(rig.Groups(cloud)), len(cloud.ACLs)+len(cloud.SecurityGroups)
	if listeners != 1 || groups != 1 || firewalls != 0 || len(cloud.Certificates) != 0 {
		s.t.Errorf("there are %d listeners, %d groups, %d firewalls and %d certificates, want 1, 1, 0 and 0, after %v",
			listeners, groups, firewalls, len(cloud.Certificates), writes(s.Rig))
	}
}
