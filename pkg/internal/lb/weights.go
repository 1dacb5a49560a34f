package lb

import (
	"cmp"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// UsesWeights reports whether a scheduler sends nothing to a backend of weight 0.
func UsesWeights(scheduler string) bool { return scheduler == "wrr" || scheduler == "wlc" }

// schedulers lists those that choose among the members of an existing group.
func (t Traits) schedulers(group Group, observed *Observed) []string {
	if t.Get(setting.Scheduler).Scope == setting.Group {
		return []string{group.Settings[setting.Scheduler]}
	}
	var schedulers []string
	for _, listener := range observed.ListenersOf(group.ID) {
		schedulers = append(schedulers, listener.Settings[setting.Scheduler])
	}
	return schedulers
}

func ignoresWeights(scheduler string) bool { return !UsesWeights(scheduler) }

// usesWeights reports whether everything that forwards to a group is known to honour weights.
func (p *planner) usesWeights(group Group) bool {
	schedulers := p.schedulers(group, p.observed)
	// A forwarding rule has a scheduler of its own.
	hidden := group.UsedElsewhere && !p.StandaloneGroups
	return len(schedulers) > 0 && !hidden && !slices.ContainsFunc(schedulers, ignoresWeights)
}

// Excludes reports whether the wanted backends stay out of a group, as its scheduler would send them traffic despite their weight of 0.
func (t Traits) Excludes(wanted WantedGroup, group Group, observed *Observed) bool {
	return wanted.ZeroLeaves && slices.ContainsFunc(t.schedulers(group, observed), ignoresWeights)
}

// explainWeights warns of weights that the scheduler will ignore. The group is nil if it does not exist yet.
func (p *planner) explainWeights(index int, group *Group) {
	d, wanted := p.desired, p.desired.Groups[index]
	if wanted.WeighedBy == "" {
		return
	}
	var schedulers []string
	if group != nil {
		schedulers = p.schedulers(*group, p.observed)
	}
	asked := wanted.Settings[setting.Scheduler]
	for _, listener := range d.Listeners {
		if listener.Group == index {
			asked = cmp.Or(asked, listener.Settings[setting.Scheduler])
		}
	}
	advice := "set " + string(setting.Scheduler) + ": wrr"
	ours := wanted.SharedID == "" && (d.OwnsListeners || p.StandaloneGroups)
	switch {
	case asked != "" && wanted.FollowsPods && wanted.SharedID == "":
		return // The user has chosen the scheduler, and has stated no weight.
	case asked != "":
		schedulers = []string{asked}
	case ours && slices.Contains(d.Record.Settings, setting.Scheduler) && !d.SuspendResets:
		return // It is being reset.
	case !ours:
		advice = "change it to wrr in the console"
	}
	if i := slices.IndexFunc(schedulers, ignoresWeights); i >= 0 && schedulers[i] != "" {
		p.plan.Problems.Add(problem.Warns, problem.NoEffect, wanted.WeighedBy, "gives backends different weights, but the scheduler %s ignores weights; %s", schedulers[i], advice)
	}
}
