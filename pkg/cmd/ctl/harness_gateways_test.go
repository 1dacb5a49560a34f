package ctl

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	fakegateway "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1/fake"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

var (
	noCRD     error = apierrors.NewNotFound(gatewayv1.Resource("gateways"), "")
	forbidden error = apierrors.NewForbidden(gatewayv1.Resource("gateways"), "", errors.New("no role grants it"))
)

func withGateways(t *testing.T, test func(*session)) {
	t.Helper()
	rig.Run(t, rig.NLB, rig.Options{Nodes: 2, Gateways: true}, func(r *rig.Rig) { test(sessionOn(r)) })
}

// gatewayClient is the operator's. It answers dry runs, and refuses any other write. A rig without Gateways has no CRDs.
func (s *session) gatewayClient() gatewayview.Client {
	client := &fakegateway.FakeGatewayV1{Fake: &clienttesting.Fake{}}
	client.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		object, err := s.answerForGateways(action)
		return true, object, err
	})
	return client
}

func (s *session) answerForGateways(action clienttesting.Action) (runtime.Object, error) {
	create, _ := action.(clienttesting.CreateActionImpl)
	patch, _ := action.(clienttesting.PatchActionImpl)
	switch {
	case s.GatewayClient == nil:
		return nil, noCRD
	case s.gatewayError != nil && (s.gatewayErrorOn == "" || s.gatewayErrorOn == action.GetResource().Resource):
		return nil, s.gatewayError
	case action.GetVerb() == "get" || action.GetVerb() == "list":
		return s.GatewayClient.Invokes(action, nil)
	case len(create.CreateOptions.DryRun) > 0:
		return create.Object, nil
	case len(patch.PatchOptions.DryRun) == 0:
		s.t.Errorf("ccmctl wrote: %v", action)
		return nil, forbidden
	}
	live, err := s.GatewayClient.Invokes(clienttesting.NewGetAction(patch.Resource, patch.Namespace, patch.Name), nil)
	s.Must(err)
	encoded, err := json.Marshal(live)
	s.Must(err)
	encoded, err = jsonpatch.MergePatch(encoded, patch.Patch)
	s.Must(err)
	patched, _ := reflect.New(reflect.TypeOf(live).Elem()).Interface().(runtime.Object)
	return patched, json.Unmarshal(encoded, patched)
}
