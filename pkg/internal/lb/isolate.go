package lb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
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
	x        *execution
	step     Step
	accepted []Member
	// absent counts the members that the engine now skips for a while, as their servers cannot be added.
	absent int
	// streak counts the members that were refused alone since a call went through.
	streak int
	// err is the latest refusal, or the failure that ended the search.
	err error
	// unsure is set once a call has failed that may have been applied in part.
	unsure bool
}

// writeMembers carries out a step on members, for as many of them as the cloud takes.
func (x *execution) writeMembers(ctx context.Context, planned *Step, step Step) error {
	s := &search{x: x, step: step}
	overQuota := x.crossesQuota(step)
	switch {
	case s.try(ctx, step.Members):
	case overQuota && openapi.IsQuota(s.err):
		s.squeezeIn(ctx)
	default:
		s.run(ctx)
	}
	if len(s.accepted) == len(step.Members) {
		return nil
	}
	x.mu.Lock()
	x.taken[planned] = s.accepted
	x.mu.Unlock()
	return s.verdict()
}

// splitByOutcome makes two results of a step that the cloud took in part, so that each is true of all its members.
func (x *execution) splitByOutcome(results []StepResult) (split []StepResult) {
	for _, result := range results {
		taken, partial := x.taken[result.Step]
		if !partial {
			split = append(split, result)
			continue
		}
		done, rest := *result.Step, *result.Step
		done.Members, rest.Members = taken, without(result.Members, isAmong(taken))
		if len(taken) > 0 {
			split = append(split, StepResult{Step: &done})
		}
		if result.Err != nil {
			split = append(split, StepResult{Step: &rest, Err: result.Err})
		}
	}
	return split
}

func isAmong(members []Member) func(Member) bool {
	return func(m Member) bool {
		return slices.ContainsFunc(members, func(other Member) bool { return other.Target == m.Target })
	}
}

// crossesQuota reports that a step takes the instance past its documented quota, which then explains a refusal.
func (x *execution) crossesQuota(step Step) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	room := x.traits.BackendQuota - countMembers(x.observed)
	return step.Op == AddMembers && room >= 0 && len(step.Members) > room
}

// squeezeIn gets a few members into an empty group, so that some traffic flows.
func (s *search) squeezeIn(ctx context.Context) {
	if s.x.hasMember(s.step.Group.ID, func(Member) bool { return true }) {
		return
	}
	for members := s.step.Members; len(members) > 1 && openapi.IsQuota(s.err); {
		members = members[:(len(members)+1)/2]
		if s.try(ctx, members) {
			return
		}
	}
}

// run follows the refusal of the whole step.
func (s *search) run(ctx context.Context) {
	if s.certain() {
		s.halve(ctx, s.step.Members)
		return
	}
	if len(s.step.Members) == 1 {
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
		if !s.try(ctx, []Member{member}) {
			return
		}
	}
}

// probe tries members of a refused call alone. Only if the cloud takes one is the rest worth a search.
func (s *search) probe(ctx context.Context, members []Member) {
	if len(members) == 1 {
		return
	}
	rest := slices.Clone(members)
	for turn := range min(maxProbes, len(members)) {
		// Neighbours tend to share their fate, so the probes are spread out.
		i := turn * len(rest) / maxProbes
		member := rest[i]
		rest = slices.Delete(rest, i, i+1)
		if !s.try(ctx, []Member{member}) {
			continue
		}
		if len(rest) > 0 && !s.try(ctx, rest) {
			s.halve(ctx, rest)
		}
		return
	}
}

// halve splits a refused call until only the members at fault are left out.
func (s *search) halve(ctx context.Context, members []Member) {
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
func (s *search) certain() bool { return s.step.Op == AddMembers && openapi.IsBadServer(s.err) }

// mayBeMember reports that a member may be the cause of the latest failure. A failed job gives no cause at all.
func (s *search) mayBeMember() bool {
	return openapi.IsAboutRequest(s.err) || errors.Is(s.err, ErrJobFailed)
}

func (s *search) goesOn() bool { return s.err == nil || s.mayBeMember() && s.streak < maxStreak }

// try makes the step's call for some members, unless the search is over, and reports whether it went through.
func (s *search) try(ctx context.Context, members []Member) bool {
	if !s.goesOn() {
		return false
	}
	part := s.step
	part.Members = members
	err := s.x.send(ctx, part)

	s.x.mu.Lock()
	defer s.x.mu.Unlock()
	if err == nil {
		s.accepted, s.streak = append(s.accepted, members...), 0
		s.x.suspects.clear(part.Group.ID, members)
		return true
	}
	s.err, s.unsure = err, s.unsure || mayHaveApplied(err)
	switch {
	case len(members) > 1 || !s.mayBeMember():
	case s.certain():
		s.x.refused[members[0].Target] = err
		s.absent++
	default:
		s.x.suspects.accuse(part.Group.ID, members[0])
		s.streak++
	}
	return false
}

func (s *search) split() (others, suspected []Member) {
	s.x.mu.Lock()
	defer s.x.mu.Unlock()
	return s.x.suspects.split(s.step.Group.ID, s.step.Members)
}

// verdict is the failure of a step that the cloud did not take whole. It names the members that are left out,
// if the cloud has refused each alone and the group does not consist of them.
func (s *search) verdict() error {
	if len(s.accepted)+s.absent == len(s.step.Members) {
		return nil // The engine reports those that are absent.
	}
	if s.unsure && !mayHaveApplied(s.err) {
		return fmt.Errorf("%w; before that, %w", s.err, ErrUnsettled)
	}
	others, suspected := s.split()
	isSuspect := isAmong(suspected)
	explained := s.mayBeMember() && len(others) == len(s.accepted)+s.absent
	serves := len(s.accepted) > 0 || s.x.hasMember(s.step.Group.ID, func(m Member) bool { return !isSuspect(m) })
	if !explained || !serves {
		return s.err
	}
	names := make([]string, len(suspected))
	for i, member := range suspected {
		names[i] = member.String()
	}
	return fmt.Errorf("%w %s: %w", ErrLeftOut, Some(names), s.err)
}
