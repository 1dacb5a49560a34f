// Package reclaim finds the balancers that restored Services wait for, and annotates the Services to take them back.
package reclaim

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
)

// State says what can be done about a match, or has been.
type State string

// The states.
const (
	// Reclaimable needs only the annotation, which an Annotated Service has.
	Reclaimable State = "reclaimable"
	Annotated   State = "annotated"
	// Refused is a reclaim that the controller would not carry out as things stand.
	Refused State = "refused"
	// Unknown is a Service that could not be looked at or annotated.
	Unknown State = "unknown"
)

// Match is a balancer that a Service waits for. Its JSON form is a promise to users.
type Match struct {
	Namespace      string       `json:"namespace"`
	Name           string       `json:"name"`
	Kind           alibaba.Kind `json:"kind,omitempty"`
	LoadBalancerID string       `json:"loadBalancerID,omitempty"`
	Address        string       `json:"address,omitempty"`
	// Value is the item of the annotation that takes it.
	Value string `json:"value,omitempty"`
	State State  `json:"state"`
	// Message is why it is refused or unknown.
	Message string `json:"message,omitempty"`

	// service is the version that was looked at.
	service *v1.Service
}

// Find lists the balancers that a Service waits for. It writes nothing.
func Find(ctx context.Context, reconciler *reconcile.Reconciler, service *v1.Service) []Match {
	unknown := func(err error) []Match {
		return []Match{{Namespace: service.Namespace, Name: service.Name, State: Unknown, Message: err.Error()}}
	}
	report, err := reconciler.Preview(ctx, service)
	if err != nil {
		return unknown(err)
	}
	var matches []Match
	for _, b := range report {
		if offer := b.Desired.Seeking.Offer; offer != nil {
			matches = append(matches, Match{Namespace: service.Namespace, Name: service.Name, Kind: b.Kind, LoadBalancerID: offer.ID,
				Address: offer.Address, Value: offer.Value, State: Reclaimable, Message: offer.Refusal, service: service})
		}
	}
	if len(matches) == 0 {
		return nil
	}
	// Some obstacles show only in the plan of the reclaim itself.
	annotated := service.DeepCopy()
	metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, annotation.Of(annotation.Reclaim), valueWith(service, matches))
	if report, err = reconciler.Preview(ctx, annotated); err != nil {
		return unknown(err)
	}
	for i := range matches {
		matches[i].judge(report)
	}
	return matches
}

func (m *Match) judge(withAnnotation reconcile.Report) {
	for _, b := range withAnnotation {
		switch {
		case b.Kind != m.Kind || m.Message != "":
		case b.Desired.Paused:
			m.Message = "the Service has " + annotation.Of(annotation.Paused)
		case !b.Result.Plan.Admitted:
			m.Message = b.Problems.Errors().String()
		}
	}
	switch {
	case m.Message != "":
		m.State = Refused
	case slices.Contains(itemsOf(m.service), m.Value):
		m.State = Annotated
	}
}

func itemsOf(service *v1.Service) []string {
	items := setting.Items(annotation.Word(service.Annotations, annotation.Of(annotation.Reclaim)))
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// valueWith is the annotation that takes the matches. What the Service says of another kind stays.
func valueWith(service *v1.Service, matches []Match) string {
	items := lists.Only(itemsOf(service), func(item string) bool { return alibaba.KindOfID(item) != "" })
	for _, m := range matches {
		if m.Value != "" {
			items = append(lists.Without(items, func(item string) bool { return alibaba.KindOfID(item) == m.Kind }), m.Value)
		}
	}
	return setting.Set(items)
}

// Annotate gives the reclaimable matches their annotation, and notes each outcome in the list.
func Annotate(ctx context.Context, client kubernetes.Interface, matches []Match, done func()) {
	for i := range matches {
		if matches[i].State != Reclaimable {
			continue
		}
		service := matches[i].service
		isDue := func(m Match) bool { return m.service == service && m.State == Reclaimable }
		err := patch(ctx, client, service, valueWith(service, lists.Only(matches, isDue)))
		for j := range matches {
			if !isDue(matches[j]) {
				continue
			}
			matches[j].State = Annotated
			if err != nil {
				matches[j].State, matches[j].Message = Unknown, err.Error()
			}
			done()
		}
	}
}

// patch names the UID, so that it fails for another Service of that name.
func patch(ctx context.Context, client kubernetes.Interface, service *v1.Service, value string) error {
	var change struct {
		Metadata struct {
			UID         types.UID         `json:"uid"`
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	change.Metadata.UID = service.UID
	change.Metadata.Annotations = map[string]string{annotation.Of(annotation.Reclaim): value}
	data, _ := json.Marshal(change) // Strings always encode.
	_, err := client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, data, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("annotate the Service: %w", err)
	}
	return nil
}
