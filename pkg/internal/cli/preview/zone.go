package preview

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// Zone is what would happen in the private zone. The JSON form of these types is a promise to users.
type Zone struct {
	ID string `json:"id"`
	// Name is empty if it may not be read.
	Name     string         `json:"name,omitempty"`
	Changes  []RecordChange `json:"changes"`
	Problems []ZoneProblem  `json:"problems"`
	// Error is why the records could not be read.
	Error string `json:"error,omitempty"`
}

// RecordChange is one write. An addition has nothing found, and a deletion nothing wanted.
type RecordChange struct {
	Operation dnsnames.Verb `json:"operation"`
	// Name is relative to the zone.
	Name string `json:"name"`
	// Owner is the namespace and name of the Service or Gateway that the name leads to, if there is one.
	Owner  string  `json:"owner,omitempty"`
	Found  *Record `json:"found,omitempty"`
	Wanted *Record `json:"wanted,omitempty"`
}

// Record is what a name has.
type Record struct {
	Type  pvtz.Type `json:"type"`
	Value string    `json:"value"`
	TTL   int       `json:"ttl"`
}

// ZoneProblem is that of a Service or Gateway, or without an owner that of the zone.
type ZoneProblem struct {
	Owner string `json:"owner,omitempty"`
	Problem
}

// addressPending is the reason of an owner whose records no plan can show yet.
const addressPending problem.Reason = "Pending"

// Zone shows what concerns the chosen owners, the namespaces that are shown whole, and what was assumed.
// A name that tells no namespace is asked about as "".
func (s *Survey) Zone(chosen []manifest.Stored, whole func(namespace string) bool) *Zone {
	z := &Zone{ID: s.book.Settings.PrivateZone.ID, Name: s.Name, Changes: []RecordChange{}, Problems: []ZoneProblem{}}
	switch {
	case s.Problem == nil:
	case s.Problem.Effect == problem.Fails:
		z.Error = s.Problem.Error()
	default:
		z.Problems = append(z.Problems, ZoneProblem{Problem: ProblemOf(*s.Problem)})
	}
	named := map[string]bool{}
	for _, owner := range chosen {
		named[nameOf(owner.Service)] = true
	}
	shows := func(owner *v1.Service) bool { return owner != nil && (named[nameOf(owner)] || whole(owner.Namespace)) }
	for _, plan := range s.Plans() {
		for _, finding := range plan.Findings {
			if shows(finding.Owner) {
				z.note(finding.Owner, ProblemOf(finding.Problem))
			}
		}
		absent, _ := dnsnames.ServiceAt(plan.Stem)
		if s.assumed[plan.Stem] || shows(plan.Owner) || plan.Owner == nil && whole(absent.Namespace) {
			z.addChanges(plan)
		}
		if s.assumed[plan.Stem] && plan.AwaitsAddress {
			z.note(plan.Owner, Problem{Severity: Info, Reason: addressPending,
				Message: dnsnames.FullName(plan.Stem, s.Name) + " follows once the balancer has an address"})
		}
	}
	return z
}

func nameOf(owner *v1.Service) string {
	if owner == nil {
		return ""
	}
	return cache.MetaObjectToName(owner).String()
}

func (z *Zone) note(owner *v1.Service, p Problem) {
	z.Problems = append(z.Problems, ZoneProblem{Owner: nameOf(owner), Problem: p})
}

func (z *Zone) addChanges(plan dnsnames.Plan) {
	for _, change := range plan.Changes {
		wanted := recordOf(change.New)
		if wanted != nil && (wanted.Value == standInIPv4 || wanted.Value == standInIPv6) {
			wanted.Value = "<cluster-ip>"
		}
		z.Changes = append(z.Changes, RecordChange{
			Operation: change.Verb, Name: change.Name(), Owner: nameOf(plan.Owner), Found: recordOf(change.Old), Wanted: wanted,
		})
	}
}

func recordOf(record pvtz.Record) *Record {
	if record.Type == "" {
		return nil
	}
	return &Record{Type: record.Type, Value: record.Value, TTL: record.TTL}
}

// NeedsAttention reports whether a record would change, or a problem is an error.
func (z *Zone) NeedsAttention() bool {
	return len(z.Changes) > 0 || slices.ContainsFunc(z.Problems, func(p ZoneProblem) bool { return p.Severity == Error })
}

// Print writes the changes for people.
func (z *Zone) Print(out io.Writer, paint terminal.Palette) {
	summary := "no record to change"
	if len(z.Changes) > 0 {
		summary = terminal.Count(len(z.Changes), "record") + " to change"
	}
	if z.Error != "" {
		summary = string(Unknown)
	}
	fmt.Fprintf(out, "%s %s\n", paint.Bold(terminal.Plain(strings.TrimSpace("Private zone "+cmp.Or(z.Name, z.ID))+":")), summary)
	if z.Error != "" {
		fmt.Fprintf(out, "  %s: %s\n", paint.Red(string(Error)), terminal.Plain(z.Error))
	}
	for _, change := range z.Changes {
		fmt.Fprintln(out, "  "+change.text(paint))
	}
	for _, p := range z.Problems {
		fmt.Fprintln(out, "  "+strings.TrimPrefix(terminal.Plain(p.Owner)+": "+p.Text(paint), ": "))
	}
}

func (c RecordChange) text(paint terminal.Palette) string {
	line := func(sign string, record *Record, more string) string {
		return sign + " " + terminal.Plain(fmt.Sprintf("%s %s %s%s", c.Name, record.Type, record.Value, more))
	}
	switch c.Operation {
	case dnsnames.Add:
		return line(paint.Green("+"), c.Wanted, "")
	case dnsnames.Replace:
		return line(paint.Yellow("~"), c.Found, fmt.Sprintf(" -> %s %s", c.Wanted.Type, c.Wanted.Value))
	case dnsnames.SetTTL:
		return line(paint.Yellow("~"), c.Found, fmt.Sprintf(" (TTL %d -> %d)", c.Found.TTL, c.Wanted.TTL))
	}
	return line(paint.Red("-"), c.Found, "")
}
