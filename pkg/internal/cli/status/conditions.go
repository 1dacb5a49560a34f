package status

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

// clauseSeparator stands between the problems in a condition's message, and between a problem and its remedy.
const clauseSeparator = "; "

var requestID = regexp.MustCompile(` ?\(request id [^)]*\)`)

// reported passes on the controller's conditions that are not True. Only they tell of the writes that failed.
// One cause can turn several conditions False, so each gives only what a graver one has not said.
func reported(service *v1.Service) []preview.Problem {
	conditions := slices.Clone(service.Status.Conditions)
	slices.SortStableFunc(conditions, func(a, b metav1.Condition) int {
		return cmp.Compare(gravityOf(severityOf(a)), gravityOf(severityOf(b)))
	})
	problems := []preview.Problem{}
	for _, condition := range conditions {
		// Whether the Service serves is judged afresh, as the condition may lag. The phase of a move is no problem.
		passedOn := strings.HasPrefix(condition.Type, "LoadBalancer") && condition.Type != serving.Condition &&
			condition.Type != applied.MovedCondition
		if condition.Status == metav1.ConditionTrue || !passedOn {
			continue
		}
		news := unsaid(condition.Message, problems)
		if news != "" || condition.Message == "" {
			reason := problem.Reason(condition.Reason)
			problems = append(problems, preview.Problem{Severity: severityOf(condition), Reason: reason, Message: news})
		}
	}
	return problems
}

// gravityOf is least for the gravest.
func gravityOf(severity preview.Severity) int {
	return slices.Index([]preview.Severity{preview.Error, preview.Warning, preview.Info}, severity)
}

func severityOf(condition metav1.Condition) preview.Severity {
	switch condition.Type {
	case applied.ReadyCondition:
		return preview.Error
	case applied.FullyManagedCondition:
		return preview.Info
	}
	return preview.Warning
}

// unsaid returns a message without the opening clauses that the problems have too.
// A condition lists its gravest problems first, and those are the ones that it shares with others.
func unsaid(message string, problems []preview.Problem) string {
	clauses := strings.Split(message, clauseSeparator)
	for len(clauses) > 0 && said(clauses[0], problems) {
		clauses = clauses[1:]
	}
	return strings.Join(clauses, clauseSeparator)
}

// said reports whether one of the problems has the text. Each attempt at a cloud call has another request id, so those do not count.
func said(text string, problems []preview.Problem) bool {
	text = requestID.ReplaceAllString(text, "")
	return slices.ContainsFunc(problems, func(p preview.Problem) bool {
		return strings.Contains(requestID.ReplaceAllString(p.Message, ""), text)
	})
}

// UnreportedError is the Service's Error, or "" if the controller has met the same one and a problem shows it.
func (s Service) UnreportedError() string {
	if said(s.Error, s.Problems) {
		return ""
	}
	return s.Error
}
