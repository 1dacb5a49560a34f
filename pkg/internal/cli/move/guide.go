// Package move tells how a Service can move to the other kind of balancer, and what that would change. It writes nothing.
package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Guide is what there is to know before a move, or during it. The JSON form of these types is a promise to users.
type Guide struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	From      alibaba.Kind `json:"from"`
	To        alibaba.Kind `json:"to"`
	// LoadBalancerID and Address are those of the balancer that the Service would leave.
	LoadBalancerID string  `json:"loadBalancerID,omitempty"`
	Address        string  `json:"address,omitempty"`
	Verdict        Verdict `json:"verdict"`
	// Move is what the controller has last said of a move that was asked for.
	Move *preview.Move `json:"move,omitempty"`

	// Carried is the same on both balancers, and Lost stays behind.
	Carried []Note `json:"carried"`
	Lost    []Note `json:"lost"`
	// Dormant settings do nothing today, and would on the new balancer. Different ones have another value there.
	Dormant   []Note `json:"dormant"`
	Different []Note `json:"different"`

	// Obstacles would refuse the move if nothing but move-to were added. Problems are what remains with all the Annotations.
	Obstacles []preview.Problem `json:"obstacles"`
	Problems  []preview.Problem `json:"problems"`

	// Annotations start the move, and Cleanup follows its end.
	Annotations []Annotation `json:"annotations"`
	Cleanup     []Annotation `json:"cleanup"`
	Steps       []Step       `json:"steps"`
}

// Verdict sums a guide up.
type Verdict string

// The verdicts.
const (
	// Ready means that the annotations start the move as they are, and Incomplete that the user must fill in some ids first.
	Ready      Verdict = "ready"
	Incomplete Verdict = "incomplete"
	Refused    Verdict = "refused"
	Moving     Verdict = "moving"
	// Arrived means that the Service has only the kind that was asked for.
	Arrived Verdict = "arrived"
)

// Note is one thing that a move keeps or changes.
type Note struct {
	// Subject is the key of an annotation, a field, or a word such as "address".
	Subject string `json:"subject"`
	// Ports is empty if the note is about the whole balancer.
	Ports []string `json:"ports,omitempty"`
	Text  string   `json:"text"`
}

// Annotation is one to set or to remove.
type Annotation struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Remove bool   `json:"remove,omitempty"`
	// Placeholder is set if the value has a part in angle brackets, which the user must replace.
	Placeholder bool `json:"placeholder,omitempty"`
}

// Step is something for the user to do.
type Step struct {
	Text string `json:"text"`
	// Command is quoted for a POSIX shell.
	Command string `json:"command,omitempty"`
}

// Adviser writes guides.
type Adviser struct {
	Reconciler *reconcile.Reconciler
	// Flags make kubectl and ccmctl talk to the same cluster.
	Flags []string
}

// Advise takes a Service that is ours.
func (a Adviser) Advise(ctx context.Context, service *v1.Service, to alibaba.Kind) (Guide, error) {
	service = applied.Restored(service)
	g := Guide{Namespace: service.Namespace, Name: service.Name, From: a.Reconciler.Select(service).Serving(), To: to,
		LoadBalancerID: applied.InstanceOf(service), Address: preview.AddressOf(applied.Old.View(service)), Move: preview.MoveOf(service),
		Carried: []Note{}, Lost: []Note{}, Dormant: []Note{}, Different: []Note{}, Obstacles: []preview.Problem{},
		Problems: []preview.Problem{}, Annotations: []Annotation{}, Cleanup: []Annotation{}, Steps: []Step{}}
	steps := stepper{flags: a.Flags, guide: &g}
	switch pinned := services.PinnedKind(annotated(service, start(service, to))); {
	case g.From == "":
		return g, errors.New("the Service is giving up its balancer, so there is nothing to move")
	case applied.NewKind(service) != "":
		g.Verdict = Moving
		g.From = applied.NewKind(service).Other()
		if to != g.From {
			g.Cleanup = cleanup(service, a.Reconciler.Desired(to, service))
		}
		steps.underWay(service)
	case g.From == to:
		g.Verdict = Arrived
		if annotation.MoveTarget(service.Annotations) == to && service.Spec.LoadBalancerClass == nil {
			g.Cleanup = cleanup(service, a.Reconciler.Desired(to, service))
			steps.tidy(service)
		}
	case len(pinned) > 0:
		g.refuse(pinned[0].Message)
	case g.Address == "":
		g.refuse(fmt.Sprintf("the Service has no address yet, so there is nothing to move; wait for one, or set %s: %s",
			annotation.KindKey, to.Word()))
	default:
		if err := a.rehearse(ctx, &g, service); err != nil {
			return g, err
		}
		steps.fromStart(service)
	}
	return g, nil
}

func (g *Guide) refuse(cause string) {
	g.Verdict = Refused
	g.Problems = append(g.Problems, preview.Problem{Severity: preview.Error, Reason: problem.MoveRefused, Message: cause})
}

// rehearse asks the controller's own code twice: with move-to alone, and with all that is proposed.
func (a Adviser) rehearse(ctx context.Context, g *Guide, service *v1.Service) error {
	g.Annotations = start(service, g.To)
	bare := annotated(service, g.Annotations)
	report, err := a.Reconciler.Preview(ctx, bare)
	if err != nil {
		return err
	}
	if len(report) < 2 {
		g.refuse("the Service asks for another kind or controller than the one that serves it; undo that edit first")
		return nil
	}
	g.Obstacles = lists.Only(preview.Describe(manifest.Stored{Service: bare}, report[1]).Problems, isError)

	observed, err := a.Reconciler.Inspect(ctx, report[0])
	if err != nil {
		return err
	}
	c := settle(bare, services.Succession{Old: report[0].Desired, Observed: observed}, g.To, a.Reconciler)
	g.Annotations = append(g.Annotations, c.annotations()...)
	g.Carried, g.Lost, g.Dormant, g.Different = c.carried, c.lost, c.dormant, c.different
	g.Cleanup = cleanup(c.service, c.New)
	if report, err = a.Reconciler.Preview(ctx, c.service); err != nil {
		return err
	}
	g.Problems = lists.Without(preview.Describe(manifest.Stored{Service: c.service}, report[1]).Problems, func(p preview.Problem) bool {
		staysBehind := slices.Contains(g.Cleanup, Annotation{Key: p.Field, Remove: true})
		// The cloud knows no stand-in, and what stays behind has a note already.
		return strings.Contains(p.Message, standIn) || staysBehind && !isError(p)
	})
	if c.Old.Paused {
		g.refuse(fmt.Sprintf("the Service is paused; remove %s first", annotation.Paused))
	}
	switch {
	case slices.ContainsFunc(g.Problems, isError):
		g.Verdict = Refused
	case slices.ContainsFunc(g.Annotations, func(a Annotation) bool { return a.Placeholder }):
		g.Verdict = Incomplete
	}
	g.Verdict = cmp.Or(g.Verdict, Ready)
	return nil
}

func isError(p preview.Problem) bool { return p.Severity == preview.Error }
