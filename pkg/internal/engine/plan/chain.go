package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// A group takes one write at a time, and each can last seconds. This file puts its writes in order.

// chain builds the steps on one group's members. Each takes its members out of the diff, and follows the one before.
type chain struct {
	planner *planner
	memberDiff
	wanted  model.BackendSet
	group   model.Group
	created *Step
	// forPods is set if pods are among those that leave.
	forPods bool

	steps, adds []*Step
	// idle members get no traffic any more, and only remain to be removed.
	idle []model.Member
}

// withdrawFirst is the order while a member that stays gets traffic: those that leave go before all else.
func (c *chain) withdrawFirst() {
	going := slices.Concat(c.dead, c.leaving)
	c.dead = lists.Only(going, c.carries)
	c.idle = lists.Without(going, c.carries)
	// Additions must not starve while few members bear the load. Nodes are in no hurry, and taking turns uses both actions' budgets.
	takeTurns := !c.forPods || 2*c.carriers < len(c.active)
	if takeTurns && c.wanted.Overtaken {
		c.addBatch()
	}
	for len(c.dead)+len(c.drain)+len(c.parked) > 0 {
		c.withdrawBatch()
		if takeTurns {
			c.addBatch()
		}
	}
	// Under steady change only the first steps of a plan are ever sent, so idle members could pile up behind additions.
	if len(c.idle) >= c.planner.traits.BatchSize || c.planner.lacksRoom(c.group, len(c.add)) {
		c.link(op.VerbRemoveMembers, take(&c.idle, len(c.idle)))
	}
	if len(c.adds) == 0 {
		c.addBatch()
	}
	c.link(op.VerbUpdateMembers, c.update)
	c.link(op.VerbRemoveMembers, c.idle)
	for _, step := range c.steps {
		step.anytime = true
	}
	c.finish()
}

// withdrawBatch adds one write that ends the traffic of some members. Other changes of its kind fill it up.
func (c *chain) withdrawBatch() {
	size := c.planner.traits.BatchSize
	var step *Step
	if len(c.drain)+len(c.parked) == 0 || len(c.dead) > 0 && !c.parkDead() {
		batch := take(&c.dead, size)
		step = c.link(op.VerbRemoveMembers, slices.Concat(batch, take(&c.idle, size-len(batch))))[0]
	} else {
		batch := take(&c.drain, size)
		parked := take(&c.parked, size-len(batch))
		step = c.link(op.VerbUpdateMembers, slices.Concat(batch, parked, take(&c.update, size-len(batch)-len(parked))))[0]
		if len(batch) > 0 {
			step.Optional = parked
		}
	}
	step.Withdraws = true
	step.ForPods = c.forPods
	for _, earlier := range c.adds {
		earlier.Yields = c.forPods
	}
	step.Overtakes = c.carriers < len(c.active)
}

// parkDead lets the members that are to be removed get the weight 0 along with those that drain, if one write holds them all.
func (c *chain) parkDead() bool {
	if len(c.drain)+len(c.parked)+len(c.dead) > c.planner.traits.BatchSize {
		return false
	}
	for _, member := range take(&c.dead, len(c.dead)) {
		c.parked = append(c.parked, atZero(member))
		c.idle = append(c.idle, member)
	}
	return true
}

// fillFirst is the order for a group in which nothing that stays gets traffic. Those that leave wait for one batch of additions.
func (c *chain) fillFirst() {
	c.addBatch()
	if c.serving || len(c.active) == 0 {
		c.mayEmpty(c.link(op.VerbRemoveMembers, slices.Concat(c.dead, c.leaving)))
	} else {
		c.link(op.VerbRemoveMembers, c.dead)
		c.whenFilled(c.link(op.VerbRemoveMembers, c.leaving))
	}
	updates := c.link(op.VerbUpdateMembers, slices.Concat(c.update, c.drain))
	if len(c.drain) > 0 || slices.ContainsFunc(c.update, c.relieves) {
		c.mayEmpty(c.whenFilled(updates))
	}
	c.link(op.VerbUpdateMembers, c.parked)
	for _, step := range c.steps {
		step.ForPods = c.forPods
	}
	c.finish()
}

// relieves reports whether an update takes the traffic of a member that is well.
func (c *chain) relieves(update model.Member) bool { return c.wanted.HandsOver && update.Weight == 0 }

// finish adds the rest, and then removes the members that could have gone on serving.
func (c *chain) finish() {
	for len(c.add) > 0 {
		c.addBatch()
	}
	c.mayEmpty(c.whenFilled(c.link(op.VerbRemoveMembers, c.unwanted)))
}

// addBatch adds one write of new members. Those that must give up their room in the quota go before it.
func (c *chain) addBatch() {
	c.planner.evictions = append(c.planner.evictions, c.link(op.VerbRemoveMembers, take(&c.evicted, len(c.evicted)))...)
	c.adds = append(c.adds, c.link(op.VerbAddMembers, take(&c.add, c.planner.traits.BatchSize))...)
}

// link adds the steps that write some members.
func (c *chain) link(verb op.Verb, members []model.Member) []*Step {
	steps := c.planner.memberSteps(verb, c.group, c.wanted.SharedID != "", members)
	for _, step := range steps {
		step.chained = true
		step.need(c.created).follow(c.steps[max(0, len(c.steps)-1):]...)
		c.steps = append(c.steps, step)
	}
	return steps
}

func (c *chain) mayEmpty(steps []*Step) []*Step {
	for _, step := range steps {
		step.Empties = len(c.active) == 0
	}
	return steps
}

func (c *chain) whenFilled(steps []*Step) []*Step {
	if c.serving || len(c.active) == 0 {
		return steps
	}
	for _, step := range steps {
		step.WhenFilled = &Filling{GroupID: c.group.ID, Active: c.active}
	}
	return steps
}

// take cuts up to count members off the front of a list.
func take(list *[]model.Member, count int) []model.Member {
	count = min(count, len(*list))
	taken := (*list)[:count:count]
	*list = (*list)[count:]
	return taken
}
