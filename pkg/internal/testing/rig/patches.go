package rig

import (
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
)

// Patch carries out one of the controller's writes of a Service, and returns the result.
type Patch func() (*v1.Service, error)

// InterceptPatches hands each of the controller's writes of a Service to a test, which may carry it out or not.
// The error is what the controller is told. The test must neither wait nor use the rig's client meanwhile.
func (r *Rig) InterceptPatches(intercept func(Patch) error) {
	chain := slices.Clone(r.Client.ReactionChain)
	r.Client.PrependReactor("patch", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
		var written *v1.Service
		err := intercept(func() (*v1.Service, error) {
			object, err := react(chain, action)
			written, _ = object.(*v1.Service)
			return written, err
		})
		if err != nil {
			return true, nil, err
		}
		return true, written, nil
	})
}

// InterceptGatewayWrites is InterceptPatches for the Gateway API. A write is named like "gateways" or "tcproutes/status".
func (r *Rig) InterceptGatewayWrites(intercept func(name string, write func() error) error) {
	chain := slices.Clone(r.GatewayClient.ReactionChain)
	reaction := func(action clienttesting.Action) (bool, runtime.Object, error) {
		var written runtime.Object
		err := intercept(path.Join(action.GetResource().Resource, action.GetSubresource()), func() (err error) {
			written, err = react(chain, action)
			return err
		})
		if err != nil {
			return true, nil, err
		}
		return true, written, nil
	}
	r.GatewayClient.PrependReactor("patch", "*", reaction)
	r.GatewayClient.PrependReactor("update", "*", reaction)
}

// Overtake edits a Service while a patch is on its way. It is for the function that intercepts that patch.
func (r *Rig) Overtake(service *v1.Service, edits ...Edit) {
	resource := v1.SchemeGroupVersion.WithResource("services")
	stored, err := r.store.Get(resource, service.Namespace, service.Name)
	if edited, found := stored.(*v1.Service); found {
		applyEdits(edited, edits)
		err = r.store.Update(resource, edited, service.Namespace)
	}
	if err != nil {
		r.T.Error(err)
	}
}

func react(chain []clienttesting.Reactor, action clienttesting.Action) (runtime.Object, error) {
	for _, reactor := range chain {
		if !reactor.Handles(action) {
			continue
		}
		handled, object, err := reactor.React(action)
		if handled {
			return object, err
		}
	}
	return nil, errUnreachable
}
