package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
)

// DryRun asks the API server what "kubectl apply" would make of the object. It writes nothing.
func (o *GatewayObject) DryRun(ctx context.Context, client gatewayview.Client) (Object, error) {
	switch namespace := o.GetNamespace(); o.Kind {
	case classKind:
		return dryApply[*gatewayv1.GatewayClass](ctx, o, client.GatewayClasses())
	case standin.Kind:
		return dryApply[*gatewayv1.Gateway](ctx, o, client.Gateways(namespace))
	case grantKind:
		return dryApply[*gatewayv1.ReferenceGrant](ctx, o, client.ReferenceGrants(namespace))
	case gatewayview.TCPRoute:
		return dryApply[*gatewayv1.TCPRoute](ctx, o, client.TCPRoutes(namespace))
	case gatewayview.UDPRoute:
		return dryApply[*gatewayv1.UDPRoute](ctx, o, client.UDPRoutes(namespace))
	case gatewayview.TLSRoute:
		return dryApply[*gatewayv1.TLSRoute](ctx, o, client.TLSRoutes(namespace))
	}
	return nil, fmt.Errorf("an NLB serves no %s", o.Kind)
}

// resource is the client of one kind.
type resource[T Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Patch(ctx context.Context, name string, form types.PatchType, data []byte, options metav1.PatchOptions, below ...string) (T, error)
}

func dryApply[T Object](ctx context.Context, o *GatewayObject, client resource[T]) (Object, error) {
	live, err := client.Get(ctx, o.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return dryCreate(ctx, o, client)
	}
	if err != nil {
		return nil, fmt.Errorf("read the %s: %w", o, err)
	}
	patch, err := o.patchFor(live)
	if err != nil {
		return nil, fmt.Errorf("compare the manifest with the live %s: %w", o.Kind, err)
	}
	patched, err := client.Patch(ctx, o.GetName(), types.MergePatchType, patch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return nil, refusal(err, "patch the "+o.String())
	}
	return patched, nil
}

func dryCreate[T Object](ctx context.Context, o *GatewayObject, client resource[T]) (Object, error) {
	fresh, _ := o.AsWritten().(T)
	fresh.SetUID("")
	fresh.SetResourceVersion("")
	fresh.SetCreationTimestamp(metav1.Time{})
	if gateway, ok := any(fresh).(*gatewayv1.Gateway); ok {
		gateway.Status = gatewayv1.GatewayStatus{}
	}
	created, err := client.Create(ctx, fresh, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case apierrors.IsNotFound(err):
		created = fresh // The namespace does not exist yet, and the same files may create it.
	case err != nil:
		return nil, refusal(err, "create the "+o.String())
	}
	created.SetUID(standInUID)
	return created, nil
}

// patchFor returns the patch that kubectl would send. For a custom resource, that replaces each list whole.
func (o *GatewayObject) patchFor(live Object) ([]byte, error) {
	written := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(o.fields)}
	written.SetAPIVersion(standin.APIVersion) // The versions that are served have the same fields.
	written.SetResourceVersion("")
	// Dropping the manifest's last label must not drop the controller's.
	if written.GetLabels() == nil {
		written.SetLabels(map[string]string{})
	}
	modified, modifiedErr := withRecord(written, o.GetNamespace())
	original, originalErr := lastAppliedTo(live)
	current, currentErr := json.Marshal(live)
	if err := errors.Join(modifiedErr, originalErr, currentErr); err != nil {
		return nil, err
	}
	return jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, current)
}

// lastAppliedTo is lastApplied for a custom resource. Only its keys count, as they say what a new manifest drops.
func lastAppliedTo(live Object) ([]byte, error) {
	if recorded := live.GetAnnotations()[v1.LastAppliedConfigAnnotation]; recorded != "" {
		return []byte(recorded), nil
	}
	for _, entry := range live.GetManagedFields() {
		if !appliesManifests(entry) || entry.FieldsV1 == nil {
			continue
		}
		var owned fieldSet
		if err := json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned); err != nil {
			return nil, err
		}
		if keys := owned.keys(); len(keys["spec"]) > 0 {
			return json.Marshal(keys)
		}
	}
	return nil, nil
}

// fieldSet is a tree of keys. In managed fields, "f:" starts the name of a field, and the other keys stand for items of lists.
type fieldSet map[string]fieldSet

func (f fieldSet) keys() fieldSet {
	keys := fieldSet{}
	for key, below := range f {
		if name, isField := strings.CutPrefix(key, "f:"); isField {
			keys[name] = below.keys()
		}
	}
	return keys
}
