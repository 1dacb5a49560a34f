package lb

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// This file shares an instance's quota of backends among a Service's groups, so that no port goes without.
// No call tells the quota. So the documented one is filled evenly, and then one more call shows whether it was raised.

// room is what is known of the quota.
type room struct {
	// limit is 0 for the documented quota.
	limit int
	// certain is set if the cloud has refused more since the last audit.
	certain bool
	// probing allows one call's worth of backends more than the limit.
	probing bool
}

// maxShareRounds is enough to fill the documented quota, probe, fill a raised one, and even out the shares.
const maxShareRounds = 5

// claim is what one group wants of the quota.
type claim struct {
	registered, absent []*Backend
}

func countMembers(observed *Observed) (count int) {
	for _, group := range observed.Groups {
		count += len(group.Members)
	}
	return count
}

func countAttached(observed *Observed) (count int) {
	for _, group := range observed.Groups {
		if len(observed.ListenersOf(group.ID)) > 0 {
			count += len(group.Members)
		}
	}
	return count
}

// limitOf is the number of members to plan for.
func (e *Engine) limitOf(state *serviceState) int {
	limit := cmp.Or(state.room.limit, e.traits.BackendQuota)
	switch {
	case !state.room.certain && countMembers(state.observed) > limit:
		return math.MaxInt
	case state.room.probing:
		return limit + e.traits.BatchSize
	}
	return limit
}

// ration marks the backends for which the quota has no room as spare, and counts them.
func (e *Engine) ration(state *serviceState, d *Desired) (spare int) {
	limit, used, wanted := e.limitOf(state), countMembers(state.observed), 0
	for _, group := range d.Groups {
		wanted += len(group.Backends)
		for i := range group.Backends {
			group.Backends[i].spare = false
		}
	}
	if wanted+used <= limit {
		return 0
	}
	claims, foreign := e.claims(state, d)
	demands, total := make([]int, len(claims)), 0
	for i, c := range claims {
		demands[i] = len(c.registered) + len(c.absent)
		total += demands[i]
	}
	if total <= limit-foreign {
		return 0
	}
	// What cannot be divided goes to those who have it already, so that the shares are stable.
	order := make([]int, len(claims))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return len(claims[b].registered) - len(claims[a].registered) })
	shares := divide(limit-foreign, demands, order)

	free, needs := limit-used, make([]int, len(claims))
	for i := range claims {
		c, share := &claims[i], max(1, shares[i])
		// Nothing that serves gives way until the cloud has shown that it must.
		if state.room.certain && len(c.registered) > share {
			spread(c.registered, nil, d.Groups[i].Name)
			spare += markSpare(c.registered[share:])
			free += len(c.registered) - share
			c.registered = c.registered[:share]
		}
		needs[i] = max(0, min(len(c.absent), share-len(c.registered)))
	}
	for i, granted := range divide(free, needs, order) {
		c := claims[i]
		if len(c.registered) == 0 && shares[i] > 0 {
			granted = max(granted, min(1, len(c.absent)))
		}
		spread(c.absent, c.registered, d.Groups[i].Name)
		spare += markSpare(c.absent[granted:])
		for j := range d.Groups[i].Backends {
			backend := &d.Groups[i].Backends[j]
			backend.spare = backend.spare || backend.Starting && !backend.Ending
		}
	}
	return spare
}

// claims sorts the backends that should get traffic, and counts the members of others.
func (e *Engine) claims(state *serviceState, d *Desired) (claims []claim, foreign int) {
	for _, group := range state.observed.Groups {
		foreign += len(without(group.Members, func(m Member) bool { return e.traits.Mine(d.Owner, m.Description) }))
	}
	claims = make([]claim, len(d.Groups))
	for i, wanted := range d.Groups {
		group := cmp.Or(e.traits.MatchGroup(d.Owner, wanted, state.observed), &Group{Settings: wanted.Settings})
		registered := map[Target]bool{}
		for _, member := range group.Members {
			registered[member.place()] = true
		}
		for j := range wanted.Backends {
			backend := &wanted.Backends[j]
			target := backend.Target(group.ByAddress())
			_, refused := state.refused[target]
			switch {
			case backend.Draining:
			case registered[target.place()]:
				claims[i].registered = append(claims[i].registered, backend)
			case target.ID != "" && !refused:
				claims[i].absent = append(claims[i].absent, backend)
			}
		}
	}
	return claims, foreign
}

// divide hands out units one by one, in an order, to those who still want some.
func divide(units int, demands, order []int) []int {
	shares := make([]int, len(demands))
	for len(order) > 0 && units > 0 {
		order = without(order, func(i int) bool { return shares[i] >= demands[i] })
		for _, i := range order[:min(len(order), units)] {
			shares[i]++
			units--
		}
	}
	return shares
}

// spread orders backends so that any first few, with those that are chosen already, are spread over the zones.
// Each group prefers other nodes, which spreads the load. All prefer the same pods, as a gate waits for every group.
func spread(backends, chosen []*Backend, groupName string) {
	preference := func(b *Backend) uint32 {
		key := b.IP
		if b.InstanceID != "" {
			key = groupName + b.Name
		}
		sum := sha256.Sum256([]byte(key))
		return binary.BigEndian.Uint32(sum[:])
	}
	preferences := make(map[*Backend]uint32, len(backends))
	for _, backend := range backends {
		preferences[backend] = preference(backend)
	}
	slices.SortStableFunc(backends, func(a, b *Backend) int { return cmp.Compare(preferences[a], preferences[b]) })
	inZone, turns := map[string]int{}, make(map[*Backend]int, len(backends))
	for _, backend := range slices.Concat(chosen, backends) {
		turns[backend] = inZone[backend.Zone]
		inZone[backend.Zone]++
	}
	slices.SortStableFunc(backends, func(a, b *Backend) int { return turns[a] - turns[b] })
}

func markSpare(backends []*Backend) int {
	for _, backend := range backends {
		backend.spare = true
	}
	return len(backends)
}

// learnQuota takes a refusal for the instance's quota if nothing else is likely. A server has a quota of its own, with no code to tell it apart.
func (e *Engine) learnQuota(state *serviceState, d *Desired, steps []StepResult) bool {
	used, documented := countMembers(state.observed), e.traits.BackendQuota
	for _, step := range steps {
		if !openapi.IsQuota(step.Err) {
			continue
		}
		addsMembers := step.Op == AddMembers || step.Op == CreateGroup && len(step.Members) > 0
		starved := func(g Group) bool { return len(g.Members) == 0 && e.traits.isName(g.Name, step.Group.Name) }
		switch {
		case addsMembers && state.room.probing:
			state.room = room{limit: used, certain: true}
		case addsMembers && used+len(step.Members) > documented:
			state.room = room{limit: max(used, documented), certain: true}
		case addsMembers && len(d.Groups) > 1 && used >= len(d.Groups) && slices.ContainsFunc(state.observed.Groups, starved):
			state.room = room{limit: used, certain: true}
		case step.Op == CreateListener && e.traits.StandaloneGroups && used > documented && countAttached(state.observed) <= documented && state.room.limit == 0:
			// The members of a standalone group count from when a listener leads to it.
			state.room = room{limit: documented, certain: true}
		default:
			continue
		}
		return true
	}
	return false
}

// shareQuota goes on after a plan that the quota has cut short, until every group has its share.
func (e *Engine) shareQuota(ctx context.Context, state *serviceState, request Request, result *Result) {
	d, last := request.Desired, result.Steps
	spare := 0
	for round := 0; ; round++ {
		learnt := e.learnQuota(state, d, last)
		state.room.probing = false
		wasRationed := slices.ContainsFunc(d.Groups, func(g WantedGroup) bool {
			return slices.ContainsFunc(g.Backends, func(b Backend) bool { return b.spare })
		})
		spare = e.ration(state, d)
		failed := slices.ContainsFunc(last, func(s StepResult) bool { return s.Err != nil && s.Op.OnMembers() })
		if spare == 0 && !wasRationed || failed && !learnt || ctx.Err() != nil || round == maxShareRounds {
			break
		}
		if learnt {
			// That refusal has been dealt with, and what was skipped for it is planned again.
			result.Steps = without(result.Steps, func(s StepResult) bool { return s.Err != nil })
		}
		next := func() *Plan {
			plan := e.choose(state, request, &Result{})
			if learnt {
				return plan
			}
			return plan.MembersOnly()
		}
		plan := next()
		if len(plan.Steps) == 0 && spare > 0 && !state.room.certain {
			state.room.probing = true
			plan = next()
			plan.Steps = plan.Steps[:min(1, len(plan.Steps))]
		}
		last = e.execute(ctx, state, d, plan)
		result.Steps = append(result.Steps, last...)
		if len(last) == 0 {
			state.room.probing = false
			break
		}
	}
	if spare > 0 {
		result.Problems.Add(problem.Degrades, problem.QuotaExceeded, "", "the instance's quota of backends is full, so each port has an equal share of it and some backends are left out; "+
			"raise that quota in the Quota Center, or use less of it with externalTrafficPolicy: Local, backend-label, pod backends or fewer ports")
	}
}
