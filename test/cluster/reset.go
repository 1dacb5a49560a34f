package cluster

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
)

// resettable lists what Reset removes: admission first, since it could refuse the rest, and owners before their objects.
const resettable = `
mutatingwebhookconfigurations.v1.admissionregistration.k8s.io validatingwebhookconfigurations.v1.admissionregistration.k8s.io
validatingadmissionpolicybindings.v1.admissionregistration.k8s.io validatingadmissionpolicies.v1.admissionregistration.k8s.io
customresourcedefinitions.v1.apiextensions.k8s.io
deployments.v1.apps statefulsets.v1.apps daemonsets.v1.apps replicasets.v1.apps controllerrevisions.v1.apps
poddisruptionbudgets.v1.policy services.v1. pods.v1. endpoints.v1. endpointslices.v1.discovery.k8s.io nodes.v1.
leases.v1.coordination.k8s.io secrets.v1. configmaps.v1. serviceaccounts.v1.
rolebindings.v1.rbac.authorization.k8s.io roles.v1.rbac.authorization.k8s.io
clusterrolebindings.v1.rbac.authorization.k8s.io clusterroles.v1.rbac.authorization.k8s.io
events.v1. namespaces.v1.`

// inventory holds the objects of a fresh control plane.
type inventory = sets.Set[types.UID]

// eachObject visits the objects of the resettable kinds, but for those that the API server keeps for itself.
func (c *ControlPlane) eachObject(ctx context.Context, visit func(schema.GroupVersionResource, *metav1.PartialObjectMetadata) error) error {
	for name := range strings.FieldsSeq(resettable) {
		resource, _ := schema.ParseResourceArg(name)
		list, err := c.metadata.Resource(*resource).List(ctx, metav1.ListOptions{
			LabelSelector: "!kubernetes.io/bootstrapping,!apiserver.kubernetes.io/identity,component!=apiserver",
		})
		if apierrors.IsNotFound(err) && strings.HasPrefix(name, "validatingadmissionpolic") && !c.AtLeast("1.30") {
			continue
		}
		if err != nil {
			return fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		for i := range list.Items {
			object := &list.Items[i]
			if len(object.ManagedFields) > 0 && object.ManagedFields[0].Manager == "kube-apiserver" && resource.Resource == "configmaps" {
				continue
			}
			if err := visit(*resource, object); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return fmt.Errorf("%s %s: %w", resource.Resource, object.Name, err)
			}
		}
	}
	return nil
}

func (c *ControlPlane) takeInventory(ctx context.Context) error {
	// The system namespaces appear a moment after the API server is ready.
	err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		namespaces, err := c.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		return err == nil && len(namespaces.Items) >= 4, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the system namespaces: %w", err)
	}
	c.builtIn = inventory{}
	return c.eachObject(ctx, func(_ schema.GroupVersionResource, object *metav1.PartialObjectMetadata) error {
		c.builtIn.Insert(object.UID)
		return nil
	})
}

// Reset removes what tests have created, finalizers or not. Stop the Kubelet and every controller first.
func (c *ControlPlane) Reset(ctx context.Context) error {
	c.tunnel.target.Store(nil)
	if err := c.Err(); err != nil {
		return err
	}
	// kube-controller-manager may recreate something from its cache, so go on until a pass finds nothing.
	for found := true; found; {
		found = false
		err := c.eachObject(ctx, func(resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) error {
			if c.builtIn.Has(object.UID) {
				return c.restore(ctx, resource, object)
			}
			found = true
			return c.forceDelete(ctx, resource, object)
		})
		if err != nil {
			return fmt.Errorf("reset the control plane: %w", err)
		}
	}
	return os.Truncate(c.path(auditFile), 0)
}

// restore takes a test's labels and annotations off a system namespace.
func (c *ControlPlane) restore(ctx context.Context, resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) error {
	if resource.Resource != "namespaces" || len(object.Labels)+len(object.Annotations) <= 1 {
		return nil
	}
	_, err := c.metadata.Resource(resource).Patch(ctx, object.Name, types.MergePatchType,
		[]byte(`{"metadata":{"labels":null,"annotations":null}}`), metav1.PatchOptions{})
	return err
}

func (c *ControlPlane) forceDelete(ctx context.Context, resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) error {
	client := c.metadata.Resource(resource).Namespace(object.Namespace)
	var err error
	if resource.Resource == "customresourcedefinitions" {
		err = c.freeCustomObjects(ctx, resource, object.Name)
	} else {
		err = c.dropFinalizers(ctx, resource, object)
	}
	if err != nil {
		return err
	}
	err = client.Delete(ctx, object.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		PropagationPolicy:  new(metav1.DeletePropagationBackground),
	})
	if err != nil || resource.Resource != "namespaces" {
		return err
	}
	// The namespace is empty by now, and its controller would take seconds to agree.
	namespace, err := c.Client.CoreV1().Namespaces().Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	namespace.Spec = corev1.NamespaceSpec{}
	_, err = c.Client.CoreV1().Namespaces().Finalize(ctx, namespace, metav1.UpdateOptions{})
	return err
}

func (c *ControlPlane) dropFinalizers(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error {
	if len(object.GetFinalizers()) == 0 {
		return nil
	}
	_, err := c.metadata.Resource(resource).Namespace(object.GetNamespace()).Patch(ctx, object.GetName(), types.MergePatchType,
		[]byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	return err
}

// freeCustomObjects drops the finalizers of a definition's objects. The API server then removes them with the definition.
func (c *ControlPlane) freeCustomObjects(ctx context.Context, definitions schema.GroupVersionResource, name string) error {
	definition, err := c.Dynamic.Resource(definitions).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	versions, _, err := unstructured.NestedStringSlice(definition.Object, "status", "storedVersions")
	if err != nil || len(versions) == 0 {
		return err
	}
	resource := schema.ParseGroupResource(name).WithVersion(versions[0])
	list, err := c.metadata.Resource(resource).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil // the kind is not served
	}
	if err != nil {
		return err
	}
	for i := range list.Items {
		if err := c.dropFinalizers(ctx, resource, &list.Items[i]); err != nil {
			return err
		}
	}
	return nil
}
