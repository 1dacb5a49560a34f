package move

import (
	"fmt"
	"io"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
)

// Print writes the guide for people.
func (g Guide) Print(out io.Writer, paint terminal.Palette) {
	name := paint.Bold(terminal.Plain(g.Namespace + "/" + g.Name))
	balancer := strings.TrimSpace(string(g.From) + " " + g.LoadBalancerID)
	fmt.Fprintf(out, "%s (%s): %s\n", name, terminal.Plain(balancer), g.summary())
	if g.Move != nil {
		fmt.Fprintln(out, g.Move.Text())
	}
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(out, "\n%s\n  %s\n", paint.Bold(title), strings.Join(lines, "\n  "))
		}
	}
	section("Carries over", noteLines(g.Carried))
	section("Does not carry over", noteLines(g.Lost))
	section("Does nothing today, and would on the "+string(g.To), noteLines(g.Dormant))
	section("Differs", noteLines(g.Different))
	if g.Verdict != Refused {
		section("With move-to alone it would be refused; the command below sees to that", problemLines(g.Obstacles, paint))
	}
	section("Problems", problemLines(g.Problems, paint))
	var steps []string
	for i, step := range g.Steps {
		steps = append(steps, fmt.Sprintf("%d. %s", i+1, terminal.Plain(step.Text)))
		for line := range strings.Lines(step.Command) {
			steps = append(steps, "     "+terminal.Plain(strings.TrimSuffix(line, "\n")))
		}
	}
	section("Steps", steps)
}

func (g Guide) summary() string {
	switch g.Verdict {
	case Ready:
		return "can move to the kind " + string(g.To)
	case Incomplete:
		return "can move to the kind " + string(g.To) + " once you supply some ids"
	case Refused:
		return "a move to the kind " + string(g.To) + " would be refused"
	case Moving:
		return "is moving"
	}
	return "has that kind already"
}

func noteLines(notes []Note) []string {
	lines := make([]string, len(notes))
	for i, note := range notes {
		subject := note.Subject
		if len(note.Ports) > 0 {
			subject += " (" + strings.Join(note.Ports, ", ") + ")"
		}
		lines[i] = terminal.Plain(subject + ": " + note.Text)
	}
	return lines
}

func problemLines(problems []preview.Problem, paint terminal.Palette) []string {
	lines := make([]string, len(problems))
	for i, p := range problems {
		lines[i] = p.Text(paint)
	}
	return lines
}
