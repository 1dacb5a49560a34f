package ctl

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/orphans"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

const confirmed = "--confirm=" + rig.ClusterID

// openRestricted opens a Gateway that has an NLB, a security group, and a server group with the pods of the Service web.
func (s *session) openRestricted(name string) *gatewayv1.Gateway {
	g := rig.Gateway(name, rig.Listen(gatewayv1.TCPProtocolType, 80))
	rig.Infrastructure("service.beta.kubernetes.io/load-balancer-source-ranges", "203.0.113.0/24")(g)
	rig.Put(s.Rig, rig.TCPRoute(name, rig.On(g, 80), rig.To("web", 1)))
	return s.Open(g)
}

// abandonGateway removes one behind the controller's back.
func (s *session) abandonGateway(g *gatewayv1.Gateway) {
	s.Rest()
	s.Stop()
	s.Drop(rig.ChangeMetadata(s.Rig, g, func(g *gatewayv1.Gateway) { g.Finalizers = nil }))
	s.Cloud.ResetCalls()
}

func TestOrphansOfAGatewayThatIsGoneAreFound(t *testing.T) {
	withGateways(t, func(s *session) {
		s.Backend("web", nil)
		s.openRestricted("live")
		stripped := s.openRestricted("stripped")
		s.Rest()
		before := s.Cloud.Snapshot()
		s.abandonGateway(s.openRestricted("gone.example"))
		// Its UID alone must keep its NLB off the list.
		rig.Change(s.Rig, stripped, func(g *gatewayv1.Gateway) {
			g.Finalizers, g.Labels, g.Annotations, g.Status = nil, nil, nil, gatewayv1.GatewayStatus{}
			g.Spec.GatewayClassName = "another"
		})

		var found []string
		for _, o := range decode[struct{ Orphans []orphans.Orphan }](s.run(exitFindings, "orphans", "-o", "json")).Orphans {
			found = append(found, o.Type+" "+o.Gateway+o.Service+o.KeptBecause)
		}
		s.Equal("the orphans", found,
			[]string{"NLB instance default/gone.example", "NLB server group default/gone.example", "NLB security group default/gone.example"})
		s.run(exitClean, "orphans", "--delete", confirmed).says("default/gateway/gone.example deleted")
		time.Sleep(time.Minute)
		s.Equal("the cloud", s.Cloud.Snapshot(), before)
	})
}

func TestOrphansLeaveOutGatewaysThatCannotBeListed(t *testing.T) {
	withGateways(t, func(s *session) {
		s.gatewayError = forbidden
		s.Equal("the noise", s.run(exitClean, "orphans").stderr, "")

		s.Backend("web", nil)
		s.abandonGateway(s.openRestricted("gone"))
		s.run(exitClean, "orphans", "--delete", confirmed).says("No orphans.", "3 resources of Gateways", "may not list")
		s.gatewayError = apierrors.NewInternalError(errors.New("etcd is down"))
		s.run(exitFailure, "orphans", "--delete", confirmed).says("list the Gateways", "etcd is down")
		s.expectNoWrites()

		s.gatewayError = noCRD
		s.run(exitFindings, "orphans").says("default/gateway/gone orphaned")
	})
}

func TestOrphansOfAGatewayStayIfTheLastCheckCannotListGateways(t *testing.T) {
	withGateways(t, func(s *session) {
		s.Backend("web", nil)
		s.abandonGateway(s.openRestricted("gone"))
		lists := 0
		s.GatewayClient.PrependReactor("list", "gateways", func(clienttesting.Action) (bool, runtime.Object, error) {
			lists++
			return lists > 2, nil, forbidden // Both searches succeed.
		})
		s.run(exitFailure, "orphans", "--delete", confirmed).says("not deleted: it has changed")
		s.expectNoWrites()
	})
}

func TestOrphansLeaveWhatARestoredGatewayNames(t *testing.T) {
	withGateways(t, func(s *session) {
		s.Backend("web", nil)
		g := s.openRestricted("restored")
		s.abandonGateway(g)
		g.UID, g.ResourceVersion, g.Status = "", "", gatewayv1.GatewayStatus{}
		rig.Put(s.Rig, g)
		s.run(exitClean, "orphans").says("No orphans.")
	})
}
