package clusterid

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

// The record is a Lease, because existing roles let the controller create no other object that lasts.
// It is not that of the election, which people delete to force a new leader.
const (
	leaseNamespace = metav1.NamespaceSystem
	leaseName      = "alicloud-ccm-cluster-id"
	idAnnotation   = "alicloud-ccm.io/cluster-id"

	recordSource = "the Lease " + leaseNamespace + "/" + leaseName
)

func readRecord(ctx context.Context, client kubernetes.Interface) (mark, error) {
	lease, err := client.CoordinationV1().Leases(leaseNamespace).Get(ctx, leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return mark{}, nil
	}
	if err != nil {
		return mark{}, fmt.Errorf("read %s: %w", recordSource, err)
	}
	return mark{id: lease.Annotations[idAnnotation], source: recordSource}, nil
}

func writeRecord(ctx context.Context, client kubernetes.Interface, id string) error {
	leases := client.CoordinationV1().Leases(leaseNamespace)
	lease, err := leases.Get(ctx, leaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaseName, Annotations: map[string]string{idAnnotation: id}}}
		_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return CheckRecord(ctx, client, id) // Another replica was quicker.
		}
	case err == nil && lease.Annotations[idAnnotation] != "":
		return CheckRecord(ctx, client, id)
	case err == nil:
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, idAnnotation, id)
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if apierrors.IsForbidden(err) {
		klog.FromContext(ctx).Error(err, "Cannot record the cluster id, so each start compares it with the cloud")
		return nil
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", recordSource, err)
	}
	return nil
}
