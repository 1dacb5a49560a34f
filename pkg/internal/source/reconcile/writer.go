package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Writer stores on a Service what one sync has to say: the record, the labels, the finalizer and the address.
// These are the marks. Writers of one Service must take turns, and each must start from the last one's Latest.
type Writer struct {
	Client kubernetes.Interface
	// Gateways stores what is written to a stand-in.
	Gateways kubeview.Gateways
	// Service is what the sync acts on, with all its marks. Latest is as stored, with our writes and whatever others wrote before them.
	Service, Latest *v1.Service
	// Contested is set while someone keeps taking the marks off. Only their copy in the status is written then.
	Contested bool

	// seen has the shared groups of the records as this sync last read or wrote them. The ids of the two kinds differ.
	seen []string
}

// NewWriter starts a sync of a Service as it is stored.
func NewWriter(client kubernetes.Interface, stored *v1.Service) *Writer {
	w := &Writer{Client: client, Service: applied.Restored(stored), Latest: stored}
	record, _, _ := applied.Read(w.Service)
	w.seen = record.SharedGroups
	if applied.NewKind(w.Service) != "" {
		record, _, _ = applied.Read(applied.New.View(w.Service))
		w.seen = lists.Union(w.seen, record.SharedGroups)
	}
	return w
}

// Marked returns a copy of the latest Service with all its marks.
func (w *Writer) Marked() *v1.Service {
	marked := applied.Restored(w.Latest).DeepCopy()
	if marked.DeletionTimestamp != nil {
		marked.Finalizers = w.Latest.Finalizers // The API server takes no new one.
	}
	return marked
}

// Viewed is Marked for one balancer. Save stores it.
func (w *Writer) Viewed(side applied.Side) *v1.Service { return side.View(w.Marked()) }

// Save stores a changed view of the Service, together with the steps of a move that it makes due.
func (w *Writer) Save(ctx context.Context, side applied.Side, view *v1.Service) error {
	return w.advance(ctx, side.Merge(w.Marked(), view))
}

// ErrOvertaken says that a moving Service has changed since Latest was read. Latest is now newer, and the write can be made again.
var ErrOvertaken = errors.New("the Service has changed meanwhile")

// advance writes a moving Service only over the version that it was judged by: some steps cannot be taken back,
// and the names of the marks change their meaning at the end.
func (w *Writer) advance(ctx context.Context, changed *v1.Service) error {
	if applied.NewKind(w.Service) != "" && applied.NewKind(w.Marked()) == "" {
		return engine.ErrOutdated
	}
	if changed.DeletionTimestamp == nil && changed.Spec.Type == v1.ServiceTypeLoadBalancer && !standin.Is(changed) {
		services.Advance(changed)
	}
	if applied.NewKind(w.Latest) == "" && applied.NewKind(changed) == "" {
		return w.Patch(ctx, changed, "status")
	}
	err := w.patch(ctx, changed, w.Latest.ResourceVersion, "status")
	if !apierrors.IsConflict(err) {
		return err
	}
	fresh, readErr := w.Client.CoreV1().Services(changed.Namespace).Get(ctx, changed.Name, metav1.GetOptions{})
	if readErr != nil || fresh.UID != changed.UID {
		return err
	}
	fresh.ManagedFields = nil
	w.Latest = fresh
	return ErrOvertaken
}

// Claim implements Store.
func (w *Writer) Claim(ctx context.Context, b *Balancer) error {
	changed, record := w.Viewed(b.Side), b.Record
	addFinalizer(changed, b.Kind)
	// A full sync may be running, and its record is the one that counts.
	if stored, found, _ := applied.Read(changed); found && stored.Instance != "" && b.Phase == services.Following {
		stored.SharedGroups = lists.Union(stored.SharedGroups, b.Desired.SharedGroups())
		record = stored
	}
	w.setRecord(changed, b, record, false)
	merged := b.Side.Merge(w.Marked(), changed)
	if move, moving := applied.ReadMove(merged); moving && b.Side == applied.New && b.inherited {
		move.Unpublished = false
		applied.StoreMove(merged, move)
	}
	return w.advance(ctx, merged)
}

// Outcome returns a balancer's view of the latest Service, with what a sync has made of it.
func (w *Writer) Outcome(b *Balancer) *v1.Service {
	changed := w.Viewed(b.Side)
	if b.Retired {
		return changed
	}
	if b.Status != nil && !sameStatus(*b.Status, changed.Status.LoadBalancer) {
		changed.Status.LoadBalancer = *b.Status
	}
	if b.Phase == services.Following || b.Result == nil || b.Record.Instance == "" && !b.Desired.TakingOver {
		// The wish to preserve the balancer, and what policies settle, count even while the cloud cannot be read.
		// But after an edit, it is for a later sync to say.
		stored, found, _ := applied.Read(changed)
		if found && applied.HasCopy(changed) && !applied.Edited(w.Service, w.Latest) {
			if b.Phase != services.Paused {
				stored.Notes.Preserve = b.Desired.Preserve
			}
			stored.Notes.Policy = b.Desired.Governed.Remember
			applied.Store(changed, b.Kind, stored)
		}
		return changed
	}
	marks := applied.MarksOf(changed)
	w.setRecord(changed, b, b.Record, b.Complete)
	if b.Record.Instance != "" {
		metav1.SetMetaDataLabel(&changed.ObjectMeta, marks.InstanceLabel(), b.Record.Instance)
		if changed.DeletionTimestamp == nil {
			addFinalizer(changed, b.Kind)
		}
	}
	if observed := b.Result.Observed; b.Kind == alibaba.NLB && observed.FirewallErr == nil {
		delete(changed.Labels, marks.SecurityGroupLabel())
		if len(observed.Firewalls) > 0 {
			metav1.SetMetaDataLabel(&changed.ObjectMeta, marks.SecurityGroupLabel(), observed.Firewalls[0].ID)
		}
	}
	return changed
}

// EndMove leaves the Service with one balancer, once the retired one is gone.
func (w *Writer) EndMove(ctx context.Context, retired *Balancer) error {
	// The deletion takes care of both, and the API server would take no new finalizer.
	if w.Latest.DeletionTimestamp != nil {
		return nil
	}
	changed := applied.WithoutNew(w.Marked())
	if retired.Side == applied.Old {
		changed = applied.Promoted(w.Marked())
	}
	if record, found, _ := applied.Read(changed); found && applied.HasCopy(changed) {
		record.Notes.ReleasedAt = time.Now().Unix() + 1 // Rounded up.
		applied.Store(changed, retired.Kind.Other(), record)
	}
	return w.advance(ctx, changed)
}

// setRecord writes the hash label with the record, since it covers that too. The label
// says that the Service's configuration is applied, so it is renewed only if that is so.
func (w *Writer) setRecord(changed *v1.Service, b *Balancer, record applied.Record, complete bool) {
	// A sync of members may have begun to use another shared group meanwhile.
	stored, _, _ := applied.Read(changed)
	late := lists.Missing(stored.SharedGroups, w.seen)
	w.seen = lists.Union(w.seen, record.SharedGroups)
	record.SharedGroups = lists.Union(record.SharedGroups, late)

	text := record.String()
	if complete || changed.Annotations[annotation.Record] != text && applied.HashMatches(b.Service) {
		// An edit that arrived during the sync is not applied yet, so it must not be in the hash.
		synced := b.Service.DeepCopy()
		metav1.SetMetaDataAnnotation(&synced.ObjectMeta, annotation.Record, text)
		metav1.SetMetaDataLabel(&changed.ObjectMeta, applied.MarksOf(changed).HashLabel(), applied.Hash(synced))
	}
	applied.Store(changed, b.Kind, record)
}

// Patch sends the difference between the latest Service and a changed copy, for that very Service only.
// It sends nothing if there is none: each write of a Service reaches every node.
func (w *Writer) Patch(ctx context.Context, changed *v1.Service, subresource ...string) error {
	return w.patch(ctx, changed, "", subresource...)
}

// patch is refused unless the stored Service has a version, if one is given.
func (w *Writer) patch(ctx context.Context, changed *v1.Service, version string, subresource ...string) error {
	if w.Contested && applied.HasCopy(changed) {
		changed.ObjectMeta = w.Latest.ObjectMeta
	}
	same := equality.Semantic.DeepEqual
	if same(w.Latest.ObjectMeta, changed.ObjectMeta) && same(w.Latest.Status, changed.Status) {
		return nil
	}
	if standin.Is(changed) {
		written, err := w.Gateways.Write(ctx, w.Latest, changed)
		w.Latest = cmp.Or(written, w.Latest)
		return err
	}
	data, err := patchBetween(w.Latest, changed, version)
	if err != nil {
		return fmt.Errorf("prepare the patch of the Service: %w", err)
	}
	inNamespace := w.Client.CoreV1().Services(changed.Namespace)
	written, err := inNamespace.Patch(ctx, changed.Name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresource...)
	if err != nil {
		return fmt.Errorf("patch the Service: %w", err)
	}
	written.ManagedFields = nil
	w.Latest = written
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

func patchBetween(old, changed *v1.Service, version string) ([]byte, error) {
	// An empty map would be left out, and the patch would then clear keys that others have added since.
	document := func(service *v1.Service, uid types.UID, version string) ([]byte, error) {
		type metadata struct {
			UID         types.UID         `json:"uid,omitempty"`
			Version     string            `json:"resourceVersion,omitempty"`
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
			metadata{uid, version, orEmpty(service.Labels), orEmpty(service.Annotations), append([]string{}, service.Finalizers...)},
			status{service.Status.LoadBalancer, append([]metav1.Condition{}, service.Status.Conditions...)},
		})
	}
	// The UID and the version are missing from the old document so that they land in the patch, as preconditions.
	before, err := document(old, "", "")
	if err != nil {
		return nil, err
	}
	after, err := document(changed, changed.UID, version)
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

func addFinalizer(service *v1.Service, kind alibaba.Kind) {
	finalizer := applied.MarksOf(service).Finalizer(kind)
	if !slices.Contains(service.Finalizers, finalizer) {
		service.Finalizers = append(service.Finalizers, finalizer)
	}
}
