package applied

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// A replace of a Service drops our annotation, labels and finalizer, but keeps the status. So the status has a copy.
const (
	// CopyCondition is always True. Its reason is the kind of balancer, and its message the copy.
	CopyCondition = annotation.OwnPrefix + "Applied"

	// maxCopy is the longest message that the API server takes in a condition.
	maxCopy = 32 << 10
)

// Notes are what format 1 of the record has no field for.
type Notes struct {
	// Asked stands for what the Service itself asked for when that was last applied, apart from Secrets, nodes and pods.
	Asked string `json:"asked,omitempty"`
	// Retired says that Asked and the hash count draining which only the first release implied, and which was not applied.
	Retired bool `json:"retired,omitempty"`
	// Preserve says that the balancer is to outlive the Service.
	Preserve bool `json:"preserve,omitempty"`
	// Protections are those that this Service put on a reused instance, and so may take off again.
	Protections setting.Settings `json:"protections,omitempty"`
	// Displaced listeners are deleted to make way for others. They come back if those cannot be made.
	Displaced []Listener `json:"displaced,omitempty"`
	// Reset lists the settings that left the record at ResetAt, in Unix seconds.
	Reset   []setting.Key `json:"reset,omitempty"`
	ResetAt int64         `json:"resetAt,omitempty"`
	// ConfiguredAt is when an edit or a creation was last written to the cloud, in Unix seconds.
	// It tells the next leader how far to trust its first reads.
	ConfiguredAt int64 `json:"configuredAt,omitempty"`
	// ReleasedAt is when a move had released the balancer of the other kind, in Unix seconds.
	ReleasedAt int64 `json:"releasedAt,omitempty"`
	// Rebuilt says that the record was lost with its copy, and has only what the cloud showed.
	Rebuilt bool `json:"rebuilt,omitempty"`
	// FormerAddress is a spec.loadBalancerIP that was meant for the balancer which this one has replaced in a move.
	FormerAddress string `json:"formerAddress,omitempty"`
	// Unclaimed says that the instance is only the one that a restored Service had, and not its own.
	Unclaimed bool `json:"unclaimed,omitempty"`
	// Formers are the default names of earlier Services of this name, whose resources on a reused instance are being taken over.
	Formers []string `json:"formers,omitempty"`
	// Particular has the annotations that reach only the new balancer of a move. It keeps them if the Service goes back.
	Particular map[string]string `json:"particular,omitempty"`
	// Policy is what the operator's policies have settled.
	Policy PolicyNotes `json:"policy,omitzero"`

	// Found is set if the notes were read from a copy. Otherwise they are unknown, not empty.
	Found bool `json:"-"`
}

// RecentResets lists the settings that were reset so recently that a read may still show their old values.
func (n Notes) RecentResets() []setting.Key {
	if time.Since(time.Unix(n.ResetAt, 0)) > time.Minute {
		return nil
	}
	return n.Reset
}

// Listener is enough of a listener to create it again.
type Listener struct {
	Protocol    setting.Protocol `json:"protocol"`
	Port        int32            `json:"port"`
	End         int32            `json:"end,omitempty"`
	Description string           `json:"description,omitempty"`
	Group       string           `json:"group,omitempty"`
	RedirectTo  int32            `json:"redirectTo,omitempty"`
	Settings    setting.Settings `json:"settings,omitempty"`
}

type statusCopy struct {
	// Own takes the place of Record under our own marks. An earlier release must not read that copy:
	// it would take the class for another controller's, and delete the balancer.
	Own    Record `json:"own,omitzero"`
	Record Record `json:"record,omitzero"`
	// HashLabel is empty while the user has deleted that label.
	HashLabel string `json:"hashLabel,omitempty"`
	Notes     Notes  `json:"notes,omitzero"`

	kind alibaba.Kind
}

func readCopy(service *v1.Service) (statusCopy, bool) {
	condition := meta.FindStatusCondition(service.Status.Conditions, CopyCondition)
	if condition == nil {
		return statusCopy{}, false
	}
	kept := statusCopy{kind: alibaba.Kind(condition.Reason)}
	err := json.Unmarshal([]byte(condition.Message), &kept)
	if kept.Own.Version != 0 {
		kept.Record = kept.Own
	}
	return kept, err == nil && kept.Record.UID == service.UID && kept.Record.Version == Version
}

// marksOfCopy looks only at the first key of the copy, as nearly every read of a Service asks.
func marksOfCopy(service *v1.Service) (marks Marks, copied bool) {
	condition := meta.FindStatusCondition(service.Status.Conditions, CopyCondition)
	if condition != nil && strings.HasPrefix(condition.Message, `{"own":`) {
		return Own, true
	}
	return Official, condition != nil && strings.HasPrefix(condition.Message, `{"record":`)
}

// merged reconciles the copy with an annotation that differs from it. Mostly the annotation is older, and came back
// with a saved manifest. But after a rollback, the first release changes only the annotation. So the result keeps
// whatever either of them may have to undo, and only the holds that both have.
func (c statusCopy) merged(annotated Record, service *v1.Service) Record {
	record := c.Record
	record.Notes = c.Notes
	record.Notes.Found = true
	if record.String() == annotated.String() {
		return record
	}
	record.Settings = lists.Union(record.Settings, annotated.Settings)
	record.Tags = lists.Union(record.Tags, annotated.Tags)
	record.SharedGroups = lists.Union(record.SharedGroups, annotated.SharedGroups)
	record.Firewall = record.Firewall || annotated.Firewall
	record.Certificates = record.Certificates || annotated.Certificates
	record.ElasticIP = cmp.Or(record.ElasticIP, annotated.ElasticIP)
	record.Adopted = record.Adopted && annotated.Adopted
	maps.DeleteFunc(record.Held, func(field, digest string) bool { return annotated.Held[field] != digest })
	if _, instance := readyInstance(service); instance != "" && instance == annotated.Instance {
		record.Instance = instance
		record.Reused = annotated.Reused
		record.Creating = ""
	}
	return record
}

// bare leaves out what merged takes from the annotation.
func (p Part) bare() Part {
	p.Settings, p.Tags, p.SharedGroups, p.ElasticIP = nil, nil, nil, ""
	return p
}

// HasCopy reports whether the status has a copy of the record. Earlier releases made none.
func HasCopy(service *v1.Service) bool {
	_, copied := readCopy(service)
	return copied
}

// Store puts a record on a Service, and a copy of it and of the hash label into the status.
func Store(service *v1.Service, kind alibaba.Kind, record Record) {
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, annotation.Record, record.String())
	kept := statusCopy{Record: record, HashLabel: LabelledHash(service), Notes: record.Notes}
	if MarksOf(service) == Own {
		kept.Own = record
		kept.Record = Record{}
	}
	text, _ := json.Marshal(kept) // Plain data always encodes.
	for len(text) > maxCopy && len(kept.Notes.Displaced) > 0 {
		kept.Notes.Displaced = kept.Notes.Displaced[:len(kept.Notes.Displaced)/2]
		text, _ = json.Marshal(kept)
	}
	if len(text) > maxCopy {
		// The annotation has these too. Whoever fills it must not get rid of the copy, and of what policies have settled.
		kept.Own.Part, kept.Record.Part = kept.Own.bare(), kept.Record.bare()
		kept.Notes.Reset, kept.Notes.Particular = nil, nil
		text, _ = json.Marshal(kept)
	}
	if len(text) > maxCopy {
		meta.RemoveStatusCondition(&service.Status.Conditions, CopyCondition)
		return
	}
	meta.SetStatusCondition(&service.Status.Conditions, metav1.Condition{
		Type: CopyCondition, Status: metav1.ConditionTrue, Reason: string(kind), Message: string(text),
		ObservedGeneration: service.Generation,
	})
}
