package rig

import (
	"context"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/scheme"
	fakegateway "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1/fake"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/gateway"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
)

// This file is the Gateway API of a rig with Options.Gateways. It has no schema, so objects get no defaults.

// GatewayObject is a class, a Gateway, a route or a grant.
type GatewayObject interface {
	runtime.Object
	metav1.Object
}

// startGatewayAPI makes the controller's client. The rig's own helpers write to the store, so that a crash does not stop them.
func (r *Rig) startGatewayAPI() {
	s := &store{ObjectTracker: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()), writes: map[string]int{}}
	r.gatewayStore = s
	r.GatewayClient = &fakegateway.FakeGatewayV1{Fake: &clienttesting.Fake{}}
	react := clienttesting.ObjectReaction(s)
	r.GatewayClient.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		writes := action.GetVerb() == "patch" || action.GetVerb() == "update"
		if writes && (r.crashed.Load() || r.refusing.Load()) {
			return true, nil, errUnreachable
		}
		handled, object, err := react(action)
		if written, ok := object.(GatewayObject); ok && err == nil && writes {
			err = s.finalize(action.GetResource(), written)
		}
		return handled, object, err
	})
	reuseWatchers(r.GatewayClient.Fake, s)
	r.Must(s.Create(gatewayResource(Class(ClassName)), Class(ClassName), ""))
}

// finalize ends the deletion of an object that has lost its last finalizer.
func (s *store) finalize(resource schema.GroupVersionResource, object metav1.Object) error {
	if object.GetDeletionTimestamp() == nil || len(object.GetFinalizers()) > 0 {
		return nil
	}
	return s.remove(resource, object.GetNamespace(), object.GetName())
}

func (r *Rig) newGateways(view *kubeview.View) *gateway.Controller {
	controller, err := gateway.New(gateway.Options{View: view, Metrics: r.Metrics,
		Clients: gatewayview.Clients{Core: r.Client, Gateway: r.GatewayClient}, Permitted: func(context.Context) error { return nil }})
	r.Must(err)
	return controller
}

func gatewayResource(object GatewayObject) schema.GroupVersionResource {
	kinds, _, _ := scheme.Scheme.ObjectKinds(object) // Each is in the scheme.
	plural := strings.ToLower(kinds[0].Kind) + "s"
	return schema.GroupVersion(gatewayv1.GroupVersion).WithResource(strings.Replace(plural, "classs", "classes", 1))
}

// Put creates an object of the Gateway API, and returns it as it is once the controller has dealt with it.
func Put[T GatewayObject](r *Rig, object T) T {
	r.T.Helper()
	object.SetGeneration(1)
	r.Must(r.gatewayStore.Create(gatewayResource(object), object, object.GetNamespace()))
	r.Settle()
	return Latest(r, object)
}

// Latest reads an object of the Gateway API afresh.
func Latest[T GatewayObject](r *Rig, object T) T {
	r.T.Helper()
	stored, err := r.gatewayStore.Get(gatewayResource(object), object.GetNamespace(), object.GetName())
	r.Must(err)
	latest, _ := stored.(T)
	return latest
}

// Change edits the spec of an object of the Gateway API, which makes a new generation.
func Change[T GatewayObject](r *Rig, object T, edit func(T)) T {
	r.T.Helper()
	return ChangeMetadata(r, object, func(latest T) {
		edit(latest)
		latest.SetGeneration(latest.GetGeneration() + 1)
	})
}

// ChangeMetadata is Change without a new generation.
func ChangeMetadata[T GatewayObject](r *Rig, object T, edit func(T)) T {
	r.T.Helper()
	for {
		latest := Latest(r, object)
		edit(latest)
		err := r.gatewayStore.Update(gatewayResource(object), latest, object.GetNamespace())
		if !apierrors.IsConflict(err) {
			r.Must(err)
			r.Must(r.gatewayStore.finalize(gatewayResource(object), latest))
			r.Settle()
			if r.Exists(object) {
				return Latest(r, object)
			}
			return latest
		}
	}
}

// Drop deletes an object of the Gateway API, which may then wait for its finalizers.
func (r *Rig) Drop(object GatewayObject) {
	r.T.Helper()
	r.Must(r.gatewayStore.Delete(gatewayResource(object), object.GetNamespace(), object.GetName()))
	r.Settle()
}

// Exists reports whether an object of the Gateway API is stored.
func (r *Rig) Exists(object GatewayObject) bool {
	_, err := r.gatewayStore.Get(gatewayResource(object), object.GetNamespace(), object.GetName())
	return err == nil
}

// GatewayWrites is Writes for a resource of the Gateway API.
func (r *Rig) GatewayWrites(resource string) int { return r.gatewayStore.written(resource) }

// Open creates a Gateway, and waits until it is programmed.
func (r *Rig) Open(g *gatewayv1.Gateway) *gatewayv1.Gateway {
	r.T.Helper()
	return r.AwaitProgrammed(Put(r, g))
}

// AwaitProgrammed waits until the last edit of a Gateway is in the cloud.
func (r *Rig) AwaitProgrammed(g *gatewayv1.Gateway) *gatewayv1.Gateway {
	r.T.Helper()
	r.Eventually("the Gateway "+g.Name+" to be programmed", func() bool {
		g = Latest(r, g)
		found := meta.FindStatusCondition(g.Status.Conditions, "Programmed")
		return found != nil && found.Status == metav1.ConditionTrue && found.ObservedGeneration == g.Generation
	})
	r.Settle()
	return Latest(r, g)
}

// ExpectCondition checks one of some conditions. An empty reason is not checked, and the message must have each text.
func (r *Rig) ExpectCondition(conditions []metav1.Condition, conditionType string, holds bool, reason string, texts ...string) {
	r.T.Helper()
	found := meta.FindStatusCondition(conditions, conditionType)
	if found == nil || (found.Status == metav1.ConditionTrue) != holds || reason != "" && found.Reason != reason ||
		!Mentions(found.Message, texts...) {
		r.T.Errorf("%s is %+v, want %t with the reason %q and the texts %q", conditionType, found, holds, reason, texts)
	}
}

// SetNamespace creates a namespace, or replaces its labels.
func (r *Rig) SetNamespace(name string, labels map[string]string) {
	r.T.Helper()
	namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := r.Client.CoreV1().Namespaces().Update(r.T.Context(), namespace, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = r.Client.CoreV1().Namespaces().Create(r.T.Context(), namespace, metav1.CreateOptions{})
	}
	r.Must(err)
	r.Settle()
}
