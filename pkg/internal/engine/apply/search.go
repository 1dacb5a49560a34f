package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// This file finds the members for whose sake the cloud refuses a whole call, so that the others are written.
// Few codes say that a member is the cause. For the rest, the proof is that the cloud takes the same call with another one.

// ErrLeftOut marks the failure of a step for some members, in a group that has others.
var ErrLeftOut = errors.New("the cloud refuses")

const (
	// maxProbes is how many members are tried alone before a refusal is taken to concern the whole call.
	maxProbes = 3
	// maxStreak ends a search that has met so many refused members in a row. The next one begins with the others.
	maxStreak = 16
)

// search is the attempt to write those members of a refused step that the cloud takes.
type search struct {
	task     *task
	write    *op.WriteMembers
	accepted []model.Member
	// streak counts the members that were refused alone since a call went through.
	streak int
	// err is the latest refusal, or the failure that ended the search.
	err error
	// unsure is set once a call has failed that may have been applied in part.
	unsure bool
}

// writeMembers writes as many members as the cloud takes. They are chosen once the call has its turn.
func (t *task) writeMembers(ctx context.Context, write *op.WriteMembers) error {
	ctx, release, err := t.awaitTurn(ctx, write)
	if err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	defer release()
	if refill := t.Host.Refill(t.planned); refill != nil {
		t.step = refill
		write = write.For(refill.Members())
	}
	s := &search{task: t, write: write, accepted: []model.Member{}}
	t.refused = map[model.Target]error{}
	room := t.Traits.BackendQuota - t.Host.Observed().CountMembers()
	// The documented quota explains the refusal of a call that takes the instance past it.
	crossesQuota := write.Does == op.VerbAddMembers && room >= 0 && len(write.Members) > room
	switch {
	case s.try(ctx, write.Members):
	case crossesQuota && openapi.IsQuota(s.err):
		s.squeezeIn(ctx)
	case len(t.step.Optional) > 0 && s.mayBeMember():
		// Those are gone, which the cloud may have noticed.
		s.write = write.For(lists.Without(write.Members, isAmong(t.step.Optional)))
		if !s.try(ctx, s.write.Members) {
			s.run(ctx)
		}
	default:
		s.run(ctx)
	}
	if len(s.accepted) == len(write.Members) {
		return nil
	}
	t.taken = s.accepted
	return s.verdict()
}

func isAmong(members []model.Member) func(model.Member) bool {
	return func(m model.Member) bool {
		return slices.ContainsFunc(members, func(other model.Member) bool { return other.Target == m.Target })
	}
}

// present lists the members that the group has now.
func (s *search) present() []model.Member {
	if group := s.task.Host.Observed().Group(s.write.Group.ID); group != nil {
		return group.Members
	}
	return nil
}

// squeezeIn gets a few members into an empty group, so that some traffic flows.
func (s *search) squeezeIn(ctx context.Context) {
	if len(s.present()) > 0 {
		return
	}
	for members := s.write.Members; len(members) > 1 && openapi.IsQuota(s.err); {
		members = members[:(len(members)+1)/2]
		if s.try(ctx, members) {
			return
		}
	}
}

// run follows the refusal of the whole step.
func (s *search) run(ctx context.Context) {
	if s.certain() {
		s.halve(ctx, s.write.Members)
		return
	}
	if len(s.write.Members) == 1 {
		return
	}
	others, suspected := s.split()
	if len(others) > 0 {
		if len(suspected) == 0 || !s.try(ctx, others) {
			s.probe(ctx, others)
		}
		if s.streak >= maxProbes {
			return
		}
	}
	// The suspects take turns, one refusal a search.
	for _, member := range suspected {
		if !s.try(ctx, []model.Member{member}) {
			return
		}
	}
}

// probe tries members of a refused call alone. Only if the cloud takes one is the rest worth a search.
func (s *search) probe(ctx context.Context, members []model.Member) {
	if len(members) == 1 {
		return
	}
	rest := slices.Clone(members)
	for turn := range min(maxProbes, len(members)) {
		// Neighbours tend to share their fate, so the probes are spread out.
		i := turn * len(rest) / maxProbes
		member := rest[i]
		rest = slices.Delete(rest, i, i+1)
		if !s.try(ctx, []model.Member{member}) {
			continue
		}
		if len(rest) > 0 && !s.try(ctx, rest) {
			s.halve(ctx, rest)
		}
		return
	}
}

// halve splits a refused call until only the members at fault are left out.
func (s *search) halve(ctx context.Context, members []model.Member) {
	if len(members) == 1 {
		return
	}
	for half := range slices.Chunk(members, (len(members)+1)/2) {
		if !s.goesOn() {
			return
		}
		if !s.try(ctx, half) {
			s.halve(ctx, half)
		}
	}
}

// certain reports that the latest refusal names a server that cannot be added.
func (s *search) certain() bool {
	return s.write.Does == op.VerbAddMembers && openapi.IsBadServer(s.err)
}

// mayBeMember reports that a member may be the cause of the latest failure. A failed job gives no cause at all.
func (s *search) mayBeMember() bool {
	return openapi.IsAboutRequest(s.err) || errors.Is(s.err, driver.ErrJobFailed)
}

func (s *search) goesOn() bool { return s.err == nil || s.mayBeMember() && s.streak < maxStreak }

// try makes the call for some members, unless the search is over, and reports whether it went through.
func (s *search) try(ctx context.Context, members []model.Member) bool {
	if !s.goesOn() {
		return false
	}
	err := s.task.send(ctx, s.write.For(members))
	if err == nil {
		s.accepted = append(s.accepted, members...)
		s.streak = 0
		s.task.Memory.acquit(s.write.Group.ID, members)
		return true
	}
	s.err = err
	s.unsure = s.unsure || driver.MayHaveApplied(err)
	switch {
	case len(members) > 1 || !s.mayBeMember():
	case s.certain():
		s.task.refused[members[0].Target] = err
	default:
		s.task.Memory.accuse(s.write.Group.ID, members[0])
		s.streak++
	}
	return false
}

func (s *search) split() (others, suspected []model.Member) {
	return s.task.Memory.split(s.write.Group.ID, s.write.Members)
}

// verdict is the failure of a step that the cloud did not take whole. It names the members that are left out,
// if the cloud has refused each alone and the group does not consist of them.
func (s *search) verdict() error {
	if len(s.accepted)+len(s.task.refused) == len(s.write.Members) {
		return nil // The engine reports those that are refused, and skips them for a while.
	}
	if s.unsure && !driver.MayHaveApplied(s.err) {
		return fmt.Errorf("%w; before that, %w", s.err, driver.ErrUnsettled)
	}
	others, suspected := s.split()
	explained := s.mayBeMember() && len(others) == len(s.accepted)+len(s.task.refused)
	serves := len(s.accepted) > 0 || len(lists.Without(s.present(), isAmong(suspected))) > 0
	if !explained || !serves {
		return s.err
	}
	names := make([]string, len(suspected))
	for i, member := range suspected {
		names[i] = member.String()
	}
	return fmt.Errorf("%w %s: %w", ErrLeftOut, lists.Some(names), s.err)
}
