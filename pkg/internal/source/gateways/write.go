package gateways

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
)

// Write implements kubeview.Gateways. Status and metadata take a request each. The status goes first,
// because its copy of the record wins over the annotation, and brings back marks that are missing.
func (s *Source) Write(ctx context.Context, old, changed *v1.Service) (*v1.Service, error) {
	name := standin.GatewayOf(changed)
	client := s.Client.Gateways(name.Namespace)
	var gateway *gatewayv1.Gateway
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		if gateway, err = client.Get(ctx, name.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		if gateway.UID != changed.UID {
			return apierrors.NewNotFound(gatewayv1.Resource("gateways"), name.Name)
		}
		if gateway, err = s.WriteStatus(ctx, gateway, changed.Status); err != nil {
			return err
		}
		marked := withMarks(gateway.ObjectMeta, old, changed)
		if !equality.Semantic.DeepEqual(marked, gateway.ObjectMeta) {
			gateway, err = client.Patch(ctx, name.Name, types.MergePatchType, MarksPatch(gateway.ObjectMeta, marked), metav1.PatchOptions{})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("write the Gateway: %w", err)
	}
	gateway.ManagedFields = nil
	return StandIn(gateway, s.Objects.Class(gateway.Spec.GatewayClassName)), nil
}

// WriteStatus gives this very version of a Gateway the status that goes with one of its stand-in, unless it has that.
func (s *Source) WriteStatus(ctx context.Context, gateway *gatewayv1.Gateway, standIn v1.ServiceStatus) (*gatewayv1.Gateway, error) {
	status := s.Status(gateway, standIn)
	if equality.Semantic.DeepEqual(status, gateway.Status) {
		return gateway, nil
	}
	changed := *gateway
	changed.Status = status
	return s.Client.Gateways(gateway.Namespace).UpdateStatus(ctx, &changed, metav1.UpdateOptions{})
}

// MarksPatch is the merge patch from one version's labels, annotations and finalizers to others. It applies to that version only.
func MarksPatch(old, changed metav1.ObjectMeta) []byte {
	difference := func(old, changed map[string]string) map[string]*string {
		values := map[string]*string{}
		for key := range old {
			if _, kept := changed[key]; !kept {
				values[key] = nil
			}
		}
		for key, value := range changed {
			if before, had := old[key]; !had || before != value {
				values[key] = &value
			}
		}
		return values
	}
	var patch struct {
		Metadata struct {
			Version     string             `json:"resourceVersion"`
			Labels      map[string]*string `json:"labels,omitempty"`
			Annotations map[string]*string `json:"annotations,omitempty"`
			Finalizers  []string           `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.Version = old.ResourceVersion
	patch.Metadata.Labels = difference(old.Labels, changed.Labels)
	patch.Metadata.Annotations = difference(old.Annotations, changed.Annotations)
	patch.Metadata.Finalizers = changed.Finalizers
	text, _ := json.Marshal(patch) // Strings always encode.
	return text
}
