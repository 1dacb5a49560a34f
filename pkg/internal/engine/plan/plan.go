// Package plan works out the steps that bring the cloud from an observed state to a wanted one. It does no I/O.
package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Plan is the difference between a balancer and what the cloud holds.
type Plan struct {
	// Steps are in an order in which they can be carried out.
	Steps    []*Step
	Problems problem.List
	// Admitted is set unless the instance is lost, undecided, or may not be reused or reclaimed.
	Admitted bool
	// FailedPorts cannot be served, for a reason found while planning.
	FailedPorts map[model.Port]problem.Reason
	// Restricted lists the ports that lead to the owner only once its restrictions are in force.
	Restricted []model.Port
	// GroupIDs holds, for each backend set, the id of its existing group.
	GroupIDs []string
	// Leaving lists the pods, and the nodes of pods, that are on their way out and still get new connections.
	Leaving []model.Slot
	// Foreign lists what others added to our resources. It is reported and left.
	Foreign []model.Change
	// Lingering lists the settings that are no longer asked for, but still have a value of ours.
	Lingering []setting.Key
	// Unexplained is set while the cloud has settings that only the lost history could account for.
	Unexplained bool
	// Unfinished is set if there is more to plan once the steps are done.
	Unfinished bool

	input
	// closed is set if no port may open.
	closed bool
}

// input is all that a plan depends on.
type input struct {
	traits   model.Traits
	desired  *model.Balancer
	observed *model.Observed
}

// Only returns the plan without the steps that keep rejects, and without those that need them.
// A listener does not make way for one that is rejected.
func (p *Plan) Only(keep func(*Step) bool) *Plan {
	filtered := *p
	filtered.Steps = nil
	kept := map[*Step]bool{}
	lacks := func(need *Step) bool { return !kept[need] }
	for _, step := range p.Steps {
		if keep(step) && (step.successor == nil || keep(step.successor)) && !slices.ContainsFunc(step.Needs, lacks) {
			kept[step] = true
			filtered.Steps = append(filtered.Steps, step)
		}
	}
	return &filtered
}

// Without is Only with the opposite test.
func (p *Plan) Without(drop func(*Step) bool) *Plan {
	return p.Only(func(s *Step) bool { return !drop(s) })
}

// MembersOnly keeps the steps on the members of existing groups.
func (p *Plan) MembersOnly() *Plan {
	return p.Only(func(s *Step) bool { return s.Verb().OnMembers() || s.forMembers })
}

// Writes lists the steps that change the cloud.
func (p *Plan) Writes() []*Step {
	return lists.Only(p.Steps, func(s *Step) bool { return s.Verb().Writes() })
}

// Has reports whether any step passes a test.
func (p *Plan) Has(test func(*Step) bool) bool { return slices.ContainsFunc(p.Steps, test) }

// Find returns the first step that does a thing, or nil.
func (p *Plan) Find(verb op.Verb) *Step {
	return p.first(func(s *Step) bool { return s.Is(verb) })
}

// FirstOn returns the first step in a group's lane, or nil.
func (p *Plan) FirstOn(groupID string) *Step {
	return p.first(func(s *Step) bool { return s.Lane() == groupID })
}

// RefillFor returns the step to send in the turn that a step of an earlier plan is waiting for, or nil.
func (p *Plan) RefillFor(earlier *Step) *Step {
	return p.first(func(s *Step) bool { return s.refills(earlier) })
}

func (p *Plan) first(test func(*Step) bool) *Step {
	if i := slices.IndexFunc(p.Steps, test); i >= 0 {
		return p.Steps[i]
	}
	return nil
}

// Withdrawals keeps the withdrawals that wait for no other sort of step.
func (p *Plan) Withdrawals() *Plan {
	kept := map[*Step]bool{}
	return p.Only(func(s *Step) bool {
		waits := slices.ContainsFunc(s.After, func(earlier *Step) bool { return !kept[earlier] })
		kept[s] = s.forMembers || s.Withdraws && !waits
		return kept[s]
	})
}

// Configures reports whether the plan changes more than members.
func (p *Plan) Configures() bool { return p.Has(func(s *Step) bool { return s.Verb().Configures() }) }

// Replaces reports whether a step creates a listener for which another makes way.
func (p *Plan) Replaces(step *Step) bool {
	return step.Is(op.VerbCreateListener) && slices.ContainsFunc(step.Needs, func(need *Step) bool { return need.successor == step })
}

// Upholds reports whether the plan would make every change of members that a step of an earlier plan makes, and as readily.
func (p *Plan) Upholds(earlier *Step) bool {
	planned := map[model.Member]bool{}
	for _, step := range p.Steps {
		readily := (step.WhenFilled == nil || earlier.WhenFilled != nil) && (!step.Empties || earlier.Empties)
		if readily && step.Is(earlier.Verb()) && step.Lane() == earlier.Lane() {
			for _, member := range step.Members() {
				planned[member] = true
			}
		}
	}
	return !slices.ContainsFunc(earlier.Members(), func(m model.Member) bool { return !planned[m] })
}

// makes reports whether an id only stands for something that the plan creates.
func (p *Plan) makes(id string) bool {
	return p.Has(func(s *Step) bool { return s.Makes != "" && s.Makes == id })
}

// Drift lists the differences of a plan whose configuration was applied before.
func (p *Plan) Drift(withMembers bool) []model.Change {
	awaited := lists.Only(p.Steps, func(s *Step) bool { return s.awaited })
	var changes []model.Change
	for _, step := range p.Writes() {
		neverExisted := slices.ContainsFunc(awaited, func(s *Step) bool { return s.Listener().Overlaps(step.Listener().Port) })
		if neverExisted || step.Tidies || step.Verb().OnMembers() && !withMembers {
			continue
		}
		differences := step.Changes
		if step.Makes != "" {
			// Of something that is missing, only that fact counts, not each of its settings.
			differences = differences[:min(1, len(differences))]
		}
		for _, change := range differences {
			change.Resource = step.Resource
			changes = append(changes, change)
		}
	}
	return changes
}

// finish orders the steps, and leaves out those that are withheld.
func (p *Plan) finish() *Plan {
	p.Steps = sortSteps(p.Steps)
	return p.Without(func(s *Step) bool { return s.withheld })
}
