package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// PrecheckEvent is the name of the Event, in kube-system, that carries a dry run's result.
const PrecheckEvent = "CloudControllerManagerPrecheckResult"

const (
	maxPrecheckItems = 20
	maxItemMessage   = 500
)

// Precheck is the message of that Event. Its form is the official controller's.
type Precheck struct {
	State, Reason string
	CheckResults  []CheckResult
}

// CheckResult counts all Services, and describes the first few.
type CheckResult struct {
	Name                                            string
	PassCount, FailedCount, WarnCount, UnknownCount int
	Items                                           map[string]CheckItem `json:"instanceResults"`
}

// CheckItem is the result for one Service.
type CheckItem struct {
	Name                                                       string
	ID                                                         string `json:"Id"`
	MessageLevel, MessageCode, AffectCode, AdviseCode, Message string
}

// Precheck sums the plan up, with the worst Services first.
func (p Plan) Precheck() Precheck {
	result := CheckResult{Name: "ccmSLB", Items: map[string]CheckItem{}}
	levels := []string{"error", "unknown", "warn", "normal"}
	counts := []*int{&result.FailedCount, &result.UnknownCount, &result.WarnCount, &result.PassCount}
	var items []CheckItem
	for _, service := range p.joined() {
		item := service.checkItem()
		items = append(items, item)
		*counts[slices.Index(levels, item.MessageLevel)]++
	}
	slices.SortStableFunc(items, func(a, b CheckItem) int {
		return cmp.Compare(slices.Index(levels, a.MessageLevel), slices.Index(levels, b.MessageLevel))
	})
	for _, item := range items[:min(len(items), maxPrecheckItems)] {
		result.Items[item.Name] = item
	}
	return Precheck{State: "Success", CheckResults: []CheckResult{result}}
}

// joined has each Service once. In the plan, a Service that changes its kind has an entry for each balancer.
func (p Plan) joined() []Service {
	var all []Service
	for _, s := range p.Services {
		if len(all) == 0 || all[len(all)-1].Namespace != s.Namespace || all[len(all)-1].Name != s.Name {
			all = append(all, s)
			continue
		}
		first := &all[len(all)-1]
		first.Steps = slices.Concat(first.Steps, s.Steps)
		first.Drift = slices.Concat(first.Drift, s.Drift)
		first.Problems = slices.Concat(first.Problems, s.Problems)
	}
	return all
}

// summary is a step with the values that it replaces. Those of a new resource would crowd out the other steps.
func (s Step) summary() string {
	var replaced []string
	for _, change := range s.Changes {
		if change.Found != "" && change.Wanted != "" {
			replaced = append(replaced, change.String())
		}
	}
	if len(replaced) == 0 {
		return s.String()
	}
	return s.String() + " (" + strings.Join(replaced, ", ") + ")"
}

// checkItem takes any change of configuration for an error, since an upgrade should make none. Backends change all the time.
func (s Service) checkItem() CheckItem {
	item := CheckItem{Name: s.Namespace + "/" + s.Name, ID: s.LoadBalancerID, MessageLevel: "normal"}
	var texts []string
	note := func(level, code, text string) {
		texts = append(texts, text)
		if item.MessageLevel != "error" && item.MessageLevel != level {
			item.MessageLevel, item.MessageCode = level, code
		}
	}
	for _, p := range s.Problems {
		if p.Severity == Error {
			note("error", string(p.Reason), strings.TrimPrefix(p.Field+": "+p.Message, ": "))
		}
	}
	for _, step := range s.Steps {
		if step.Operation.OnMembers() {
			note("warn", messageCode(step.Operation), step.summary())
		} else {
			note("error", messageCode(step.Operation), step.summary())
		}
	}
	for _, change := range s.Drift {
		note("warn", "DriftDetected", "drift in "+model.Change(change).String())
	}
	if s.Error != "" {
		note("unknown", "ReadFailed", s.Error)
	}
	if item.Message = strings.Join(texts, "; "); len(item.Message) > maxItemMessage {
		item.Message = strings.ToValidUTF8(item.Message[:maxItemMessage], "") + "..."
	}
	return item
}

// messageCode turns "create instance" into CreateSLB, and "add backends" into AddBackends.
func messageCode(verb op.Verb) string {
	var code strings.Builder
	for word := range strings.FieldsSeq(strings.Replace(string(verb), "instance", "SLB", 1)) {
		code.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return code.String()
}

// Publish writes the Event, or replaces that of an earlier run.
func (p Precheck) Publish(ctx context.Context, client kubernetes.Interface) error {
	message, err := json.Marshal(p)
	if err != nil {
		return err
	}
	now := metav1.Now()
	events := client.CoreV1().Events(metav1.NamespaceSystem)
	event := &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: PrecheckEvent},
		InvolvedObject: v1.ObjectReference{Kind: "Pod", Namespace: metav1.NamespaceSystem, Name: "ccm-precheck-pod"},
		Type:           v1.EventTypeNormal, Reason: "Success", Message: string(message), FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	_, err = events.Create(ctx, event, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		// The controller's role may patch Events, but not read them.
		patch, _ := json.Marshal(event) // An Event always encodes.
		_, err = events.Patch(ctx, PrecheckEvent, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the Event %s/%s: %w", metav1.NamespaceSystem, PrecheckEvent, err)
	}
	return nil
}
