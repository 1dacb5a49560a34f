package applied

import (
	"encoding/json"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

const (
	// MovedCondition tells the user how far a move has got.
	MovedCondition = "LoadBalancerMoved"
	// moveCondition is always True. Its message is the Move.
	moveCondition = annotation.OwnPrefix + "Move"
)

// Move is what is stored of a move beside the marks of its two balancers. It is kept only in the status, which a replace leaves
// alone and the Service's owner cannot write. Its zero value is safe to assume if that is lost.
type Move struct {
	UID types.UID `json:"uid"`
	// Since is when the new balancer was begun, in Unix seconds.
	Since int64 `json:"since,omitempty"`
	// Old and New are the addresses of the two balancers. Switched says that the Service's status has the latter.
	Old      v1.LoadBalancerStatus `json:"old,omitzero"`
	New      v1.LoadBalancerStatus `json:"new,omitzero"`
	Switched bool                  `json:"switched,omitempty"`
	// Unpublished is set while it is certain that the status has never had the new address.
	Unpublished bool `json:"unpublished,omitempty"`
	// Premature is a retire annotation that has named the published balancer, which clients were still being sent to.
	Premature string `json:"premature,omitempty"`
	// Retired is the balancer that is being released. It is stored before that begins, and no edit takes it back.
	// Only the loss of the other balancer does.
	Retired alibaba.Kind `json:"retired,omitempty"`
}

// ReadMove returns the move that a Service is in.
func ReadMove(service *v1.Service) (move Move, moving bool) {
	condition := meta.FindStatusCondition(service.Status.Conditions, moveCondition)
	if condition == nil {
		return Move{}, false
	}
	if json.Unmarshal([]byte(condition.Message), &move) != nil || move.UID != service.UID {
		return Move{}, false
	}
	return move, true
}

// StoreMove puts a move into the status of a Service.
func StoreMove(service *v1.Service, move Move) {
	move.UID = service.UID
	text, _ := json.Marshal(move) // Plain data always encodes.
	if len(text) > maxCopy {
		move.Old, move.New = withoutPorts(move.Old), withoutPorts(move.New)
		text, _ = json.Marshal(move)
	}
	meta.SetStatusCondition(&service.Status.Conditions, metav1.Condition{Type: moveCondition, Status: metav1.ConditionTrue,
		Reason: "Moving", Message: string(text), ObservedGeneration: service.Generation})
}

func withoutPorts(status v1.LoadBalancerStatus) v1.LoadBalancerStatus {
	status.Ingress = slices.Clone(status.Ingress)
	for i := range status.Ingress {
		status.Ingress[i].Ports = nil
	}
	return status
}

// isOfMove reports whether a condition is one that only a move brings.
func isOfMove(condition metav1.Condition) bool {
	return condition.Type == MovedCondition || condition.Type == moveCondition || isOfNew(condition)
}

// WithoutNew returns a copy of a Service with no trace of a new balancer or of its move.
func WithoutNew(service *v1.Service) *v1.Service {
	service = service.DeepCopy()
	forgetMove(service)
	service.Finalizers = slices.DeleteFunc(service.Finalizers, isNewFinalizer)
	return service
}

// forgetMove leaves the finalizer.
func forgetMove(service *v1.Service) {
	delete(service.Annotations, annotation.NewRecord)
	for _, label := range newLabels() {
		delete(service.Labels, label)
	}
	service.Status.Conditions = slices.DeleteFunc(service.Status.Conditions, isOfMove)
}

// Promoted returns a copy of a Service whose old balancer is gone, with the new one in its place.
func Promoted(service *v1.Service) *v1.Service {
	view := New.View(service).DeepCopy()
	promoted := WithoutNew(service)
	promoted.Annotations = view.Annotations
	promoted.Labels = view.Labels
	promoted.Finalizers = append(slices.DeleteFunc(promoted.Finalizers, isOfficialFinalizer), view.Finalizers...)
	promoted.Status.LoadBalancer = view.Status.LoadBalancer
	promoted.Status.Conditions = append(slices.DeleteFunc(promoted.Status.Conditions, IsOurs), view.Status.Conditions...)
	return promoted
}

// HasNLBName reports whether the published host name is one that the cloud gives an NLB.
func HasNLBName(service *v1.Service) bool {
	ingress := service.Status.LoadBalancer.Ingress
	return len(ingress) > 0 && strings.HasPrefix(ingress[0].Hostname, "nlb-") && strings.Contains(ingress[0].Hostname, ".nlb.aliyuncs")
}
