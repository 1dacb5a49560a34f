package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// DryRun asks the API server what "kubectl apply" would make of the live Service, which is nil if there is none. It writes nothing.
func (s *Service) DryRun(ctx context.Context, client corev1client.ServicesGetter, live *v1.Service) (Stored, error) {
	services := client.Services(s.Namespace)
	dryRun := []string{metav1.DryRunAll}
	if live == nil {
		fresh := &Service{Service: s.DeepCopy()}
		fresh.UID = ""
		fresh.ResourceVersion = ""
		fresh.Status = v1.ServiceStatus{}
		created, err := services.Create(ctx, fresh.Service, metav1.CreateOptions{DryRun: dryRun})
		if apierrors.IsNotFound(err) {
			// The namespace does not exist yet, and the same files may create it.
			return fresh.AsBackend(), nil
		}
		if err != nil {
			return Stored{}, refusal(err, "create Services")
		}
		return withStandIns(created, s.Service, nil), nil
	}
	patch, err := s.patchFor(live)
	if err != nil {
		return Stored{}, fmt.Errorf("compare the manifest with the live Service: %w", err)
	}
	patched, err := services.Patch(ctx, s.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	if err != nil {
		return Stored{}, refusal(err, "patch Services")
	}
	return withStandIns(patched, s.Service, live), nil
}

func refusal(err error, deed string) error {
	if cause, ok := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); ok {
		return fmt.Errorf("%s: the API server will refuse it: %s", cause.Field, cause.Message)
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("the dry run was refused: it writes nothing, but needs the permission to %s: %w", deed, err)
	}
	return fmt.Errorf("the dry run failed: %w", err)
}

// patchFor returns the patch that kubectl would send.
func (s *Service) patchFor(live *v1.Service) ([]byte, error) {
	modified, modifiedErr := withRecord(&unstructured.Unstructured{Object: runtime.DeepCopyJSON(s.fields)}, s.Namespace)
	original, originalErr := lastApplied(live)
	current, currentErr := json.Marshal(live)
	schema, schemaErr := strategicpatch.NewPatchMetaFromStruct(live)
	if err := errors.Join(modifiedErr, originalErr, currentErr, schemaErr); err != nil {
		return nil, err
	}
	return strategicpatch.CreateThreeWayMergePatch(original, modified, current, schema, true)
}

// withRecord returns a manifest with the copy of itself that kubectl keeps in an annotation. The official hash covers that copy.
func withRecord(object *unstructured.Unstructured, namespace string) ([]byte, error) {
	object.SetNamespace(namespace)
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	delete(annotations, v1.LastAppliedConfigAnnotation)
	object.SetAnnotations(annotations)
	record, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	annotations[v1.LastAppliedConfigAnnotation] = string(record)
	object.SetAnnotations(annotations)
	return object.MarshalJSON()
}

// lastApplied returns the fields that an earlier manifest set, and that go if the new one lacks them.
// Server-side apply and Helm leave no annotation, but are known from the managed fields.
func lastApplied(live *v1.Service) ([]byte, error) {
	if recorded := live.Annotations[v1.LastAppliedConfigAnnotation]; recorded != "" {
		return []byte(recorded), nil
	}
	for _, entry := range live.ManagedFields {
		if !appliesManifests(entry) {
			continue
		}
		entry.Operation = metav1.ManagedFieldsOperationApply
		owned := live.DeepCopy()
		owned.ManagedFields = []metav1.ManagedFieldsEntry{entry}
		extracted, err := applycore.ExtractService(owned, entry.Manager)
		if err != nil {
			return nil, err
		}
		if extracted.Spec != nil && len(extracted.Spec.Ports) > 0 {
			return json.Marshal(extracted)
		}
	}
	return nil, nil
}

func appliesManifests(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && (entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == "helm")
}
