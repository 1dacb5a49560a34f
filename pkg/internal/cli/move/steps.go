package move

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// stepper adds to a guide what the user is to do.
type stepper struct {
	flags []string
	guide *Guide
}

func (s stepper) add(command, format string, args ...any) {
	s.guide.Steps = append(s.guide.Steps, Step{Text: fmt.Sprintf(format, args...), Command: command})
}

var needsNoQuotes = regexp.MustCompile(`^[A-Za-z0-9_./:,=@%+-]+$`)

func quoted(word string) string {
	if needsNoQuotes.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func (s stepper) command(words ...string) string {
	words = slices.Concat(words, []string{s.guide.Name, "-n", s.guide.Namespace}, s.flags)
	for i, word := range words {
		words[i] = quoted(word)
	}
	return strings.Join(words, " ")
}

// continuation puts each annotation on a line of its own.
const continuation = " \\\n  "

func (s stepper) annotate(annotations ...Annotation) string {
	command := s.command("kubectl", "annotate", "--overwrite", "service")
	for _, a := range annotations {
		if a.Remove {
			command += continuation + quoted(a.Key+"-")
		} else {
			command += continuation + quoted(a.Key+"="+a.Value)
		}
	}
	return command
}

func (s stepper) fromStart(service *v1.Service) {
	g := s.guide
	switch g.Verdict {
	case Refused:
		s.add("", "Correct the errors, and look again. %s states a value for the %s alone.",
			annotation.OfKind(g.To, annotation.Subject{Key: "KEY"}), g.To)
		return
	case Incomplete:
		s.add(s.annotate(g.Annotations...), "Replace what is in angle brackets, and start the move. Both balancers are billed until its end.")
	default:
		s.add(s.annotate(g.Annotations...), "Start the move. Both balancers are billed until its end.")
	}
	s.add(s.command("ccmctl", "status"), "The status gets the new address once every port serves there. "+
		"To test the %s before that, add %s=%s to the first step, and remove it to switch.", g.To, annotation.Publish, g.LoadBalancerID)
	s.finish(service)
}

func (s stepper) finish(service *v1.Service) {
	g := s.guide
	s.add(s.annotate(set(annotation.Retire, g.LoadBalancerID)),
		"Point DNS at the new address. Once no client calls %s, retire the %s, which is deleted unless it is reused or preserved. "+
			"Until then, removing %s goes back.", g.Address, g.From, annotation.MoveTo)
	s.tidy(service)
}

func (s stepper) tidy(service *v1.Service) {
	field := ""
	if service.Spec.LoadBalancerIP != "" {
		field = " Remove spec.loadBalancerIP too."
	}
	s.add(s.annotate(s.guide.Cleanup...), "Once the phase is %s, remove what only the move and the %s needed, in your manifest as well.%s",
		services.MoveFinished, s.guide.To.Other(), field)
}

// underWay serves a Service with two balancers. The guide's target may be either of them.
func (s stepper) underWay(service *v1.Service) {
	g := s.guide
	move, _ := applied.ReadMove(service)
	next := applied.NewKind(service)
	asked := annotation.MoveTarget(service.Annotations) == next
	switch {
	case move.Retired == g.To:
		s.add("", "The %s is being retired, which cannot be taken back. Look again once it is gone.", g.To)
	case move.Retired != "" && g.To == next:
		s.tidy(service)
	case move.Retired != "":
	case g.To == next:
		if !asked {
			s.add(s.annotate(start(service, next)...), "Take up the move again.")
		} else if g.Move != nil && g.Move.Phase == services.MoveHeld {
			s.add(s.annotate(removal(annotation.Publish)), "Test the %s at %s, and then switch.", next, g.Move.NewAddress)
		}
		s.finish(service)
	default:
		if asked {
			s.add(s.annotate(removal(annotation.MoveTo), removal(annotation.Publish), removal(annotation.Retire)), "Go back to the %s.", g.To)
		}
		if id := applied.InstanceOf(applied.New.View(service)); !move.Unpublished && id != "" {
			s.add(s.annotate(set(annotation.Retire, id)), "Once no client calls the %s, retire it.", next)
		}
	}
}
