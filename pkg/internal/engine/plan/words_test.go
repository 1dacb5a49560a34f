package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// row is one statement about the planner.
type row struct {
	name string
	// given is served before the edit when is made. With fresh, nothing is served first.
	given, when edit
	fresh       bool
	// pick makes the plan, if that is not the whole one.
	pick func(*world) *plan.Plan
	// want holds for both kinds, and clb and nlb each for one. A row with only one of those two is about that kind alone.
	// A line is the next step in words, or starts with "order: ", or is a problem, which starts with "problem: ".
	want, clb, nlb string
}

const (
	// nothing is a plan without steps and problems.
	nothing = "\n"

	orderMark   = "order: "
	problemMark = "problem: "
)

func check(t *testing.T, rows []row) {
	for _, r := range rows {
		if r.want+r.clb+r.nlb == "" {
			t.Errorf("%q expects nothing of either kind", r.name)
		}
		for _, kind := range kinds {
			want := cmp.Or(map[alibaba.Kind]string{alibaba.CLB: r.clb, alibaba.NLB: r.nlb}[kind], r.want)
			if want != "" {
				t.Run(fmt.Sprintf("%s/%s", r.name, kind), func(t *testing.T) { r.check(t, kind, want) })
			}
		}
	}
}

// edited returns a world in which one edit was served, and another has been made since.
func edited(t *testing.T, kind alibaba.Kind, given, when edit) *world {
	w := newWorld(kind)
	w.do(given)
	w.sync(t)
	w.do(when)
	return w
}

func (r row) check(t *testing.T, kind alibaba.Kind, text string) {
	w := newWorld(kind)
	if !r.fresh {
		w = edited(t, kind, r.given, nil)
	}
	w.do(r.when)
	planned := w.plan()
	if r.pick != nil {
		planned = r.pick(w)
	}
	var want, orders []string
	for line := range strings.Lines(strings.TrimSpace(text)) {
		line = strings.TrimSpace(line)
		if order, ok := strings.CutPrefix(line, orderMark); ok {
			orders = append(orders, order)
		} else {
			want = append(want, line)
		}
	}
	got := wordsOf(planned.Steps)
	for _, found := range planned.Problems {
		got = append(got, problemMark+problemWords(found))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
	for _, order := range orders {
		checkOrder(t, planned.Steps, order)
	}
}

// checkOrder checks a sentence such as "start listener needs create listener". Each side is the start of one step's words.
func checkOrder(t *testing.T, steps []*plan.Step, sentence string) {
	find := func(start string) *plan.Step {
		found := lists.Only(steps, func(step *plan.Step) bool { return strings.HasPrefix(words(step), start) })
		if len(found) != 1 {
			t.Fatalf("%d steps start with %q", len(found), start)
		}
		return found[0]
	}
	holds := false
	if later, earlier, ok := strings.Cut(sentence, " needs "); ok {
		holds = needs(find(later), find(earlier))
	} else if later, earlier, ok := strings.Cut(sentence, " follows "); ok {
		holds = follows(find(later), find(earlier))
	} else if step, ok := strings.CutSuffix(sentence, " waits for a filled group"); ok {
		holds = find(step).WhenFilled != nil
	}
	if !holds {
		t.Errorf("it is not so that %s", sentence)
	}
}

// needs reports whether a step is skipped when another fails.
func needs(step, other *plan.Step) bool {
	return slices.ContainsFunc(step.Needs, func(need *plan.Step) bool { return need == other || needs(need, other) })
}

// follows reports whether a step cannot start before another has ended.
func follows(step, other *plan.Step) bool {
	return slices.ContainsFunc(slices.Concat(step.Needs, step.After), func(s *plan.Step) bool { return s == other || follows(s, other) })
}

func wordsOf(steps []*plan.Step) []string {
	var lines []string
	for _, step := range steps {
		lines = append(lines, words(step))
	}
	return lines
}

// words describes a step without ids. A group goes by the port in its name.
func words(step *plan.Step) string {
	subject := step.Resource
	if fields := strings.FieldsFunc(subject, func(r rune) bool { return r == '/' || r == '.' }); len(fields) > 1 && fields[0] == "k8s" {
		subject = fields[1]
	}
	var details []string
	switch o := step.Op.(type) {
	case *op.CreateGroup:
		for _, member := range o.Members {
			details = append(details, member.String())
		}
	case *op.WriteMembers:
		for _, member := range o.Members {
			detail := member.String()
			if o.Does == op.VerbUpdateMembers {
				detail += fmt.Sprintf(" to weight %d", member.Weight)
			}
			details = append(details, detail)
		}
	case *op.WriteSources:
		subject = ""
		for _, rule := range o.Rules {
			details = append(details, rule.String())
		}
	case *op.UpdateListener, *op.UpdateGroup, *op.TagGroup:
		details = changeWords(step)
	case *op.UpdateInstance, *op.TagInstance:
		subject = ""
		details = changeWords(step)
	case *op.UploadCertificate, *op.DeleteCertificate:
		subject = subject[strings.LastIndex(subject, "-")+1:]
	case *op.CreateInstance, *op.AwaitInstance, *op.UnprotectInstance, *op.DeleteInstance, *op.DeleteFirewall:
		subject = ""
	}
	text := strings.TrimSpace(string(step.Verb()) + " " + subject)
	if len(details) > 0 {
		text += ": " + strings.Join(details, ", ")
	}
	return text
}

// changeWords leaves out a value that is empty, or is the id of a resource.
func changeWords(step *plan.Step) []string {
	var details []string
	for _, change := range step.Changes {
		if change.Wanted == "" || strings.HasPrefix(change.Wanted, "(new ") || strings.HasPrefix(change.Wanted, "id-") {
			details = append(details, change.Field)
		} else {
			details = append(details, change.Field+"="+change.Wanted)
		}
	}
	return details
}

var (
	effects  = map[problem.Effect]string{problem.Blocks: "blocks", problem.Waits: "waits", problem.Fails: "fails", problem.Warns: "warns"}
	remedies = map[problem.Remedy]string{
		problem.AllowRecreation:  "allow recreation",
		problem.RestoreReuse:     "restore reuse",
		problem.StateValue:       "state the value",
		problem.StateValues:      "state the values",
		problem.StateIfNeeded:    "state it if needed",
		problem.RemoveUnknown:    "remove the unknown",
		problem.StateAddressType: "state the address type",
		problem.StateCertificate: "state a certificate",
	}
)

func problemWords(found problem.Problem) string {
	text := fmt.Sprintf("%s %s", found.Reason, effects[found.Effect])
	if about := cmp.Or(string(found.Path), found.Field); about != "" {
		text += " at " + about
	}
	if found.Remedy != 0 {
		text += "; " + remedies[found.Remedy]
	}
	return text
}
