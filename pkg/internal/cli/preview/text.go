package preview

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/policy"
)

// Print writes the plan for people. A Service of which there is nothing to say is only counted.
func (p Plan) Print(out io.Writer, paint terminal.Palette) {
	for _, service := range p.Services {
		if service.Action != None || len(service.Problems)+len(service.Drift) > 0 {
			service.print(out, paint)
		}
	}
	var parts []string
	add := func(label string, test func(Service) bool) {
		if count := p.Count(test); count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, label))
		}
	}
	for _, action := range []Action{Create, Update, Delete, Release} {
		add("to "+string(action), func(s Service) bool { return s.Action == action })
	}
	add("unchanged", func(s Service) bool { return s.Action == None })
	add("unknown", func(s Service) bool { return s.Action == Unknown })
	add("with disruptive steps", Service.Disruptive)
	add("with errors", Service.Failing)
	add("against a policy", Service.Violating)
	fmt.Fprintf(out, "%s %s.\n", paint.Bold("Plan:"), cmp.Or(strings.Join(parts, ", "), "no Service has or asks for a CLB or NLB"))
	if p.PrivateZone != nil {
		p.PrivateZone.Print(out, paint)
	}
}

func (s Service) print(out io.Writer, paint terminal.Palette) {
	action := string(s.Action)
	if s.Action == None {
		action = "no change"
	}
	balancer := strings.TrimSpace(string(s.Role) + " " + string(s.Kind) + " " + s.LoadBalancerID)
	fmt.Fprintf(out, "%s (%s): %s\n", paint.Bold(terminal.Plain(s.Namespace+"/"+s.Name)), balancer, action)
	if s.Error != "" {
		fmt.Fprintf(out, "  %s: %s\n", paint.Red(string(Error)), terminal.Plain(s.Error))
	}
	for _, step := range s.Steps {
		line := sign(step.Operation, paint) + " " + terminal.Plain(step.String())
		if step.Disruptive {
			line += "  " + paint.Red("[disruptive]")
		}
		fmt.Fprintln(out, "  "+line)
		for _, change := range step.Changes {
			// A change that names the resource itself says no more than the step's line.
			if change.Found+change.Wanted != step.Resource || !strings.HasSuffix(string(step.Operation), change.Field) {
				fmt.Fprintln(out, "      "+terminal.Plain(change.String()))
			}
		}
	}
	for _, given := range s.Policy {
		source := policy.Value{Origin: given.Origin, Enforced: given.Enforced}.Source()
		fmt.Fprintf(out, "  policy: %s\n", terminal.Plain(given.Field+": "+given.Value+" ("+source+")"))
	}
	for _, change := range s.Drift {
		fmt.Fprintf(out, "  %s: %s\n", paint.Yellow("drift"), terminal.Plain(model.Change(change).String()))
	}
	for _, p := range s.Problems {
		fmt.Fprintln(out, "  "+p.Text(paint))
	}
	fmt.Fprintln(out)
}

func sign(op op.Verb, paint terminal.Palette) string {
	switch verb, _, _ := strings.Cut(string(op), " "); verb {
	case "create", "add", "upload", "bind":
		return paint.Green("+")
	case "delete", "remove", "unbind":
		return paint.Red("-")
	}
	return paint.Yellow("~")
}

func (s Step) String() string { return strings.TrimSpace(string(s.Operation) + " " + s.Resource) }

func (c Change) String() string {
	if c.Found == "" {
		return c.Field + ": " + cmp.Or(c.Wanted, "none")
	}
	return c.Field + ": " + c.Found + " -> " + cmp.Or(c.Wanted, "none")
}

// Text is the problem as one line.
func (p Problem) Text(paint terminal.Palette) string {
	severity := string(p.Severity)
	text := p.Message
	switch p.Severity {
	case Error:
		severity = paint.Red(severity)
	case Warning:
		severity = paint.Yellow(severity)
	}
	if p.Field != "" {
		text = p.Field + ": " + text
	}
	return fmt.Sprintf("%s: %s [%s]", severity, terminal.Plain(text), p.Reason)
}
