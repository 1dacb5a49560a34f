package backends

import (
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// This file follows the withdrawal of members: how long it takes, and what has had to give way to it.

// party is one of the two that compete for a group's writes.
type party int

const (
	additions party = iota + 1
	leavingPods
)

// Leaving takes the members that are now on their way out. Those that are new to it were first seen so at a time.
func (m *Memory) Leaving(slots []model.Slot, seen time.Time) {
	leaving := make(map[model.Slot]time.Time, len(slots))
	for _, slot := range slots {
		since, known := m.leaving[slot]
		if !known {
			since = seen
		}
		leaving[slot] = since
	}
	m.leaving = leaving
}

// LeavingSince is when the member that has waited longest began to leave. It is zero if none is leaving.
func (m *Memory) LeavingSince() (oldest time.Time) {
	for _, since := range m.leaving {
		if oldest.IsZero() || since.Before(oldest) {
			oldest = since
		}
	}
	return oldest
}

// Written follows a write of members that has succeeded. It returns how long each that it has withdrawn had been leaving.
func (m *Memory) Written(step *plan.Step) (took []time.Duration) {
	delete(m.gaveWay, step.Lane())
	if step.Overtakes {
		m.gaveWay[step.Lane()] = additions
	}
	for _, member := range step.Members() {
		slot := member.In(step.Lane())
		since, leaving := m.leaving[slot]
		if leaving && (step.Is(op.VerbRemoveMembers) || member.Weight == 0) {
			delete(m.leaving, slot)
			took = append(took, time.Since(since))
		}
	}
	return took
}

// Tried follows an addition that has had its chance, whatever came of it.
func (m *Memory) Tried(groupID string, err error) {
	delete(m.gaveWay, groupID)
	// A group that is busy would have taken no other write either.
	if openapi.IsRetryable(err) && openapi.Outage(err) == "" {
		return
	}
	for slot := range m.leaving {
		if slot.GroupID == groupID {
			m.gaveWay[groupID] = leavingPods
		}
	}
}

// MarkTurns tells the planner who has had to give way in each group.
func (m *Memory) MarkTurns(d *model.Balancer, observed *model.Observed) {
	if len(m.gaveWay) == 0 {
		return
	}
	for i := range d.Sets {
		if group := m.traits.GroupOf(d.Owner, d.Sets[i], observed); group != nil {
			d.Sets[i].Overtaken = m.gaveWay[group.ID] == additions
			d.Sets[i].Delayed = m.gaveWay[group.ID] == leavingPods
		}
	}
}
