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
func growing(pair rig.KeyPair) life {
	return life{"growing", func(r *rig.Rig) (*v1.Service, []stage) {
		r.SetSecret("default", "first", pair)
		service := newService(r, rig.TCPPorts(80))
		r.SetEndpoints(service, r.Pod("node-1", "10.1.0.1"))
		return service, []stage{{"edit", func() {
			r.Update(service, rig.TCPPorts(80, 443), rig.SourceRanges("203.0.113.0/24"),
				rig.Annotate("protocol-port", r.Pick("https:443", "tcpssl:443"), rig.TLSSecret, "first"))
		}}}
	}}
}

// The sync that follows the second edit finds nothing to remove, as reads do not show it yet. No audit runs here.
func TestAnEditThatIsTakenBackLeavesNothingUnseenBehind(t *testing.T) {
	t.Parallel()
	const edit = 1
	pair, _ := keyPairs(t)
	l := growing(pair)
	for _, kind := range rig.Kinds() {
		points, _, _ := cleanRun(t, kind, l)
		for _, p := range points {
			creates := strings.HasPrefix(p.action, "Create") || strings.HasPrefix(p.action, "Upload")
			for _, w := range ways() {
				if p.stage == edit && creates && w.fault.Invisible > 0 && !w.audits {
					t.Run(fmt.Sprintf("%s %s %s", kind, p.action, w.name), func(t *testing.T) {
						t.Parallel()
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
		s.Update(s.service, rig.TCPPorts(80), rig.SourceRanges(), rig.Unannotate("protocol-port", rig.TLSSecret))
	})
	s.Expect(s.service, rig.Ready, metav1.ConditionTrue, "Ready")
	cloud := s.Cloud.Snapshot()
	listeners := len(s.BalancerOf(s.service).Listeners)
	groups := len(rig.Groups(cloud))
	firewalls := len(cloud.ACLs) + len(cloud.SecurityGroups)
	if listeners != 1 || groups != 1 || firewalls != 0 || len(cloud.Certificates) != 0 {
		s.T.Errorf("there are %d listeners, %d groups, %d firewalls and %d certificates, want 1, 1, 0 and 0, after %v",
			listeners, groups, firewalls, len(cloud.Certificates), s.CloudWrites())
	}
}
