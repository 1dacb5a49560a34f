package selftest

import (
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// Result is how a run went. Its JSON form, and that of its parts, is a promise to users.
type Result struct {
	Run         string   `json:"run"`
	Region      string   `json:"region"`
	Interrupted bool     `json:"interrupted"`
	Seconds     float64  `json:"seconds"`
	Checks      []Check  `json:"checks"`
	Answers     []Answer `json:"answers"`
	Calls       []Timing `json:"calls"`
	Jobs        []Timing `json:"jobs"`
	Cleanup     Cleanup  `json:"cleanup"`
}

// Count is the number of checks with a status.
func (r *Result) Count(status Status) int {
	return len(lists.Only(r.Checks, func(c Check) bool { return c.Status == status }))
}

// Status is the outcome of a check.
type Status string

// The outcomes.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Check is one stage in the life of a balancer.
type Check struct {
	Kind    string  `json:"kind"`
	Name    string  `json:"name"`
	Status  Status  `json:"status"`
	Message string  `json:"message"`
	Seconds float64 `json:"seconds"`
}

// Verdict is what a run makes of a question.
type Verdict string

// The verdicts. A question is Unsettled if this run could not tell, and NotAnswerable if no run can.
const (
	Yes           Verdict = "yes"
	No            Verdict = "no"
	Unsettled     Verdict = "skipped"
	NotAnswerable Verdict = "not answerable"
)

// Answer is a question with its verdict. Message has the evidence, or why there is none.
type Answer struct {
	ID       string  `json:"id"`
	Question string  `json:"question"`
	Answer   Verdict `json:"answer"`
	Message  string  `json:"message"`
}

// Timing sums up how long some calls or jobs took.
type Timing struct {
	Name          string  `json:"name"`
	Count         int     `json:"count"`
	MedianSeconds float64 `json:"medianSeconds"`
	MaxSeconds    float64 `json:"maxSeconds"`
}

// Cleanup is what a search for the resources of selftests found.
type Cleanup struct {
	// Complete says that nothing is left.
	Complete  bool       `json:"complete"`
	Resources []Resource `json:"resources"`
	// Errors are those of searches. Where one failed, more may be left.
	Errors []string `json:"errors"`
}

// Resource is something that a selftest made. Error is why it was not deleted.
type Resource struct {
	Run     string `json:"run"`
	Type    string `json:"type"`
	ID      string `json:"id"`
	Deleted bool   `json:"deleted"`
	Error   string `json:"error,omitempty"`
}

func seconds(d time.Duration) float64 {
	return float64(d.Round(time.Millisecond).Milliseconds()) / 1000
}
