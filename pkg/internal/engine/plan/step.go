package plan

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Step is an operation with its place in a plan.
type Step struct {
	op.Op
	// Resource and Changes describe the step to people. Disruptive steps interrupt traffic.
	Resource   string
	Changes    []model.Change
	Disruptive bool

	// Makes is the name by which later steps refer to what this one creates, until it has an id.
	Makes string
	// Needs must have succeeded before the step. After must only have ended.
	Needs, After []*Step
	// WhenFilled skips the step unless a group has got a member that serves.
	WhenFilled *Filling
	// Reopens is set on the steps that end the interruption of a port, which must not be interrupted themselves.
	Reopens bool
	// Empties is set if the step takes out the last member that gets traffic, and Shared if the group is not ours.
	Empties, Shared bool
	// Abandons is set on the removal of members that must wait until listeners have left their group.
	Abandons bool
	// Withdraws is set if the step ends the traffic to members that are on their way out, while one that stays gets traffic.
	Withdraws bool
	// ForPods is set if leaving pods wait for the step.
	ForPods bool
	// Overtakes is set on a withdrawal that goes before the members which are yet to get traffic.
	Overtakes bool
	// Yields is set on an addition that goes before leaving pods only if the cloud takes it at once.
	Yields bool
	// Tidies is set on the removal of a note that has done its work. That is no drift, and can wait for a read that is trusted.
	Tidies bool
	// Optional are those of its members that a withdrawal leaves out if the cloud refuses it. A later step removes them.
	Optional []model.Member

	// successor is the creation of the listener for which a deletion makes way.
	successor *Step
	// withheld steps are left out of the finished plan.
	withheld bool
	// awaited is set on the creation of a listener that is no drift, as it has never existed.
	awaited bool
	// forMembers is set on a change of a group that goes wherever changes of its members go.
	forMembers bool
	// chained is set on the steps that bring a group to its backend set, which run one after another.
	chained bool
	// anytime is set on those of them that would do no harm ahead of their place.
	anytime bool
}

// Filling is a group, with the members that should get its traffic.
type Filling struct {
	GroupID string
	Active  map[model.Target]bool
}

func (s *Step) String() string { return strings.TrimSpace(string(s.Verb()) + " " + s.Resource) }

// Is reports whether the step does a thing.
func (s *Step) Is(verb op.Verb) bool { return s.Verb() == verb }

// Listener is the one that the step is about, if any.
func (s *Step) Listener() model.Listener { return op.ListenerOf(s.Op) }

// Written returns the settings that the step sends, if any.
func (s *Step) Written() setting.Settings { return op.Written(s.Op) }

// Members returns those that the step adds, updates or removes, if any.
func (s *Step) Members() []model.Member {
	if write, ok := s.Op.(*op.WriteMembers); ok {
		return write.Members
	}
	return nil
}

// Lane is the group whose members the step changes, or that it deletes. It is empty for any other step.
func (s *Step) Lane() string {
	switch o := s.Op.(type) {
	case *op.WriteMembers:
		return o.Group.ID
	case *op.DeleteGroup:
		return o.ID
	case *op.UpdateGroup:
		if s.forMembers {
			return o.Group.ID
		}
	}
	return ""
}

// refills reports whether the step can be sent in the turn that an earlier plan's step has waited for.
func (s *Step) refills(earlier *Step) bool {
	ready := len(s.Needs) == 0 && (len(s.After) == 0 || s.anytime) && s.WhenFilled == nil && !s.Empties && !s.Shared
	alike := s.Lane() == earlier.Lane() && s.Is(earlier.Verb()) && s.Withdraws == earlier.Withdraws && s.ForPods == earlier.ForPods
	return s.chained && earlier.chained && ready && alike
}

// Outranks reports whether the step, or a withdrawal behind it, must not wait for another step's turn.
func (s *Step) Outranks(other *Step) bool {
	insists := other.Is(op.VerbAddMembers) && !other.Yields
	return other.chained && (s.Withdraws && !other.Withdraws || s.ForPods && !other.ForPods || s.Yields && insists)
}

// MakesWay reports whether the step deletes a listener so that another can take its port.
func (s *Step) MakesWay() bool { return s.successor != nil }

func (s *Step) changesAccess() bool { return len(s.Written().Access()) > 0 }

func (s *Step) need(steps ...*Step) *Step {
	s.Needs = appendSteps(s.Needs, steps...)
	return s
}

func (s *Step) follow(steps ...*Step) *Step {
	s.After = appendSteps(s.After, steps...)
	return s
}

// dependsOn reports whether a step is another, or cannot run before it.
func (s *Step) dependsOn(other *Step) bool {
	return s == other || slices.ContainsFunc(slices.Concat(s.Needs, s.After), func(earlier *Step) bool { return earlier.dependsOn(other) })
}

// appendSteps skips nil, which stands for a step that was not needed.
func appendSteps(list []*Step, steps ...*Step) []*Step {
	return append(list, lists.Missing(steps, []*Step{nil})...)
}

// sortSteps puts every step behind those that it waits for, and otherwise keeps the order.
func sortSteps(steps []*Step) []*Step {
	sorted := make([]*Step, 0, len(steps))
	seen := make(map[*Step]bool, len(steps))
	var visit func(*Step)
	visit = func(step *Step) {
		if seen[step] {
			return
		}
		seen[step] = true
		for _, earlier := range slices.Concat(step.Needs, step.After) {
			visit(earlier)
		}
		sorted = append(sorted, step)
	}
	for _, step := range steps {
		visit(step)
	}
	return sorted
}

// IsLike reports whether two steps, which may be of different plans, do the same sort of thing to one resource.
func (s *Step) IsLike(other *Step) bool { return s.Is(other.Verb()) && s.Resource == other.Resource }
