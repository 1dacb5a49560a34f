package service

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/desired"
)

const writeTimeout = 30 * time.Second

// Claim implements loadbalancer.Reporter.
func (r *run) Claim(ctx context.Context, kind alibaba.Kind, record applied.Record) error {
	changed := r.marked()
	addFinalizer(changed, kind)
	r.setRecord(changed, kind, record, false)
	err := r.patch(ctx, changed, "status")
	if err != nil && ctx.Err() == nil {
		r.warn(kind, "FailedAddFinalizer", err.Error())
	}
	return err
}

func addFinalizer(service *v1.Service, kind alibaba.Kind) {
	if !slices.Contains(service.Finalizers, applied.Finalizer(kind)) {
		service.Finalizers = append(service.Finalizers, applied.Finalizer(kind))
	}
}

// setRecord writes the hash label with the record, since it covers that too. The label
// says that the Service's configuration is applied, so it is renewed only if that is so.
func (r *run) setRecord(changed *v1.Service, kind alibaba.Kind, record applied.Record, complete bool) {
	text := record.String()
	if complete || changed.Annotations[annotation.Record] != text && applied.HashMatches(r.service) {
		// An edit that arrived during the sync is not applied yet, so it must not be in the hash.
		synced := r.service.DeepCopy()
		metav1.SetMetaDataAnnotation(&synced.ObjectMeta, annotation.Record, text)
		metav1.SetMetaDataLabel(&changed.ObjectMeta, applied.HashLabel, applied.Hash(synced))
	}
	applied.Store(changed, kind, record)
}

// publish writes the outcome of a sync in one patch, and none if nothing has changed: each write of a Service reaches every node.
func (r *run) publish(ctx context.Context, report *loadbalancer.Report) error {
	before, changed := r.latest, r.marked()
	if record := report.Record; report.Mode != lb.Backends && report.Result != nil && (record.Instance != "" || report.Desired.TakingOver) {
		r.setRecord(changed, report.Kind, record, report.Complete)
		if record.Instance != "" {
			metav1.SetMetaDataLabel(&changed.ObjectMeta, applied.InstanceLabel, record.Instance)
			if changed.DeletionTimestamp == nil {
				addFinalizer(changed, report.Kind)
			}
		}
		if observed := report.Result.Observed; report.Kind == alibaba.NLB && observed.FirewallErr == nil {
			if delete(changed.Labels, applied.SecurityGroupLabel); len(observed.Firewalls) > 0 {
				metav1.SetMetaDataLabel(&changed.ObjectMeta, applied.SecurityGroupLabel, observed.Firewalls[0].ID)
			}
		}
	} else if stored, found, _ := applied.Read(changed); found && !report.Desired.Paused {
		// The wish to preserve the balancer counts even while the cloud cannot be read.
		stored.Notes.Preserve = report.Desired.Preserve
		if applied.HasCopy(changed) {
			applied.Store(changed, report.Kind, stored)
		}
	}
	if report.Status != nil && !sameStatus(*report.Status, changed.Status.LoadBalancer) {
		changed.Status.LoadBalancer = *report.Status
	}
	setConditions(changed, report, r.View.Denied(r.View.PodCache))
	if err := r.patch(ctx, changed, "status"); err != nil {
		if before.Labels[applied.HashLabel] != changed.Labels[applied.HashLabel] {
			r.warn(report.Kind, "FailedAddHash", err.Error())
		}
		r.warn(report.Kind, "FailedUpdateStatus", err.Error())
		return err
	}
	r.announce(before, changed, report)
	return nil
}

// sameStatus allows for an API server that is too old to keep ipMode.
func sameStatus(wanted, found v1.LoadBalancerStatus) bool {
	return slices.EqualFunc(wanted.Ingress, found.Ingress, func(w, f v1.LoadBalancerIngress) bool {
		if f.IPMode == nil {
			w.IPMode = nil
		}
		return equality.Semantic.DeepEqual(w, f)
	})
}

func (r *run) publishConditions(ctx context.Context, report *loadbalancer.Report) error {
	changed := r.latest.DeepCopy()
	setConditions(changed, report, nil)
	return r.patch(ctx, changed, "status")
}

// letGo removes labels, record and status, and the finalizers last.
func (r *run) letGo(ctx context.Context, kinds []alibaba.Kind) error {
	kind := append(slices.Clone(kinds), alibaba.CLB)[0]
	cleared := applied.Released(r.latest)
	cleared.Status.Conditions = slices.DeleteFunc(cleared.Status.Conditions, isOurs)
	// Under another class, the address is that controller's.
	if class := cleared.Spec.LoadBalancerClass; len(kinds) > 0 && (class == nil || *class == desired.NLBClass) {
		cleared.Status.LoadBalancer = v1.LoadBalancerStatus{}
	}
	if err := r.patch(ctx, cleared, "status"); err != nil && !apierrors.IsNotFound(err) {
		r.warn(kind, "FailedRemoveHash", err.Error())
		return err
	}
	if err := r.patch(ctx, applied.Released(r.latest, kinds...)); err != nil && !apierrors.IsNotFound(err) {
		r.warn(kind, "FailedRemoveFinalizer", err.Error())
		return err
	}
	return nil
}

// patch sends the difference between the latest Service and a changed copy, for that very Service only.
func (r *run) patch(ctx context.Context, changed *v1.Service, subresource ...string) error {
	if r.contested && applied.HasCopy(changed) {
		// Whoever takes the marks off would do so again. The copy in the status has them meanwhile.
		changed.ObjectMeta = r.latest.ObjectMeta
	}
	if equality.Semantic.DeepEqual(r.latest.ObjectMeta, changed.ObjectMeta) && equality.Semantic.DeepEqual(r.latest.Status, changed.Status) {
		return nil
	}
	data, err := patchBetween(r.latest, changed)
	if err != nil {
		return fmt.Errorf("prepare the patch of the Service: %w", err)
	}
	written, err := r.View.Client.CoreV1().Services(changed.Namespace).Patch(ctx, changed.Name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresource...)
	if err != nil {
		return fmt.Errorf("patch the Service: %w", err)
	}
	written.ManagedFields = nil
	r.latest = written
	r.remember(func(t *tracked) { t.written = written })
	return nil
}

func patchBetween(old, changed *v1.Service) ([]byte, error) {
	// An empty map would be left out, and the patch would then clear keys that others have added since.
	document := func(service *v1.Service, uid types.UID) ([]byte, error) {
		type metadata struct {
			UID         types.UID         `json:"uid,omitempty"`
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
			Finalizers  []string          `json:"finalizers"`
		}
		type status struct {
			LoadBalancer v1.LoadBalancerStatus `json:"loadBalancer"`
			Conditions   []metav1.Condition    `json:"conditions"`
		}
		return json.Marshal(struct {
			Metadata metadata `json:"metadata"`
			Status   status   `json:"status"`
		}{
			metadata{uid, orEmpty(service.Labels), orEmpty(service.Annotations), append([]string{}, service.Finalizers...)},
			status{service.Status.LoadBalancer, append([]metav1.Condition{}, service.Status.Conditions...)},
		})
	}
	// The UID is missing from the old document so that it lands in the patch, as a precondition.
	before, err := document(old, "")
	if err != nil {
		return nil, err
	}
	after, err := document(changed, changed.UID)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(before, after, v1.Service{})
}

func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}
