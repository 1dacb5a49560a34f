package backends

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// This file shares an instance's quota of backends among its groups, so that no port goes without.
// No call tells the quota. So the documented one is filled evenly, and then one more call shows whether it was raised.

// quota is what is known of it.
type quota struct {
	// limit is 0 for the documented quota.
	limit int
	// certain is set if the cloud has refused more since the last full sync.
	certain bool
}

// QuotaIsCertain reports whether the cloud has shown where the quota lies.
func (m *Memory) QuotaIsCertain() bool { return m.quota.certain }

// RecheckQuota allows for a quota that has been raised.
func (m *Memory) RecheckQuota() { m.quota.certain = false }

// IgnoreQuota is for a preview, which cannot probe the quota.
func (m *Memory) IgnoreQuota() { m.quota.limit = math.MaxInt }

// limit is the number of members to plan for. A probe may have one call's worth more.
func (m *Memory) limit(used int, probe bool) int {
	limit := cmp.Or(m.quota.limit, m.traits.BackendQuota)
	switch {
	case !m.quota.certain && used > limit:
		return math.MaxInt
	case probe:
		return limit + m.traits.BatchSize
	}
	return limit
}

// LearnQuota takes a refusal for the instance's quota if nothing else is likely, and reports whether it does.
// A server has a quota of its own, with no code to tell it apart.
func (m *Memory) LearnQuota(d *model.Balancer, observed *model.Observed, refused op.Op, probe bool) bool {
	var group model.Group
	var added int
	switch o := refused.(type) {
	case *op.CreateGroup:
		group, added = o.Group, len(o.Members)
	case *op.WriteMembers:
		if o.Does == op.VerbAddMembers {
			group, added = o.Group, len(o.Members)
		}
	}
	used, documented := observed.CountMembers(), m.traits.BackendQuota
	starved := func(g model.Group) bool {
		return len(g.Members) == 0 && m.traits.IsGroupName(d.Owner, g.Name, group.Name)
	}
	// The members of a standalone group count from when a listener leads to it.
	attaches := refused.Verb() == op.VerbCreateListener && m.traits.StandaloneGroups
	switch {
	case added > 0 && probe:
		m.quota = quota{limit: used, certain: true}
	case added > 0 && used+added > documented:
		m.quota = quota{limit: max(used, documented), certain: true}
	case added > 0 && len(d.Sets) > 1 && used >= len(d.Sets) && slices.ContainsFunc(observed.Groups, starved):
		m.quota = quota{limit: used, certain: true}
	case attaches && used > documented && countAttached(observed) <= documented && m.quota.limit == 0:
		m.quota = quota{limit: documented, certain: true}
	default:
		return false
	}
	return true
}

func countAttached(observed *model.Observed) (count int) {
	for _, group := range observed.Groups {
		if len(observed.ListenersOf(group.ID)) > 0 {
			count += len(group.Members)
		}
	}
	return count
}

// claim is what one group wants of the quota.
type claim struct {
	registered, absent []*model.Backend
	// relieved backends are idle, but still have their weight. The other idle ones get only the room that nobody else wants.
	relieved, idleRegistered, idleAbsent []*model.Backend
	// dropped counts the members that are no backends any more, and stay until they have handed their traffic over.
	dropped int
}

// demand is how much of the quota the group needs for its traffic.
func (c claim) demand() int { return max(len(c.registered)+len(c.absent), len(c.relieved)+c.dropped) }

// Ration marks the backends for which the quota has no room as spare, and counts them.
func (m *Memory) Ration(d *model.Balancer, observed *model.Observed, probe bool) (spare int) {
	used := observed.CountMembers()
	limit := m.limit(used, probe)
	wanted := 0
	for _, group := range d.Sets {
		wanted += len(group.Backends)
	}
	if wanted+used <= limit {
		return 0
	}
	claims, foreign := m.claims(d, observed)
	demands, total := make([]int, len(claims)), 0
	for i, c := range claims {
		demands[i] = c.demand()
		total += len(c.registered) + len(c.absent) + len(c.relieved) + c.dropped + len(c.idleRegistered) + len(c.idleAbsent)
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

	unclaimed := max(0, limit-foreign)
	for i := range claims {
		unclaimed -= shares[i]
	}
	spare, unclaimed = m.evictIdle(d, claims, shares, unclaimed)

	free, needs := limit-used+spare, make([]int, len(claims))
	for i := range claims {
		c, share := &claims[i], max(1, shares[i])
		// Nothing that serves gives way until the cloud has shown that it must.
		if m.quota.certain && len(c.registered) > share {
			spread(c.registered, nil, d.Sets[i].Name)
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
		spread(c.absent, c.registered, d.Sets[i].Name)
		spare += markSpare(c.absent[granted:])
		free -= granted
		for j := range d.Sets[i].Backends {
			backend := &d.Sets[i].Backends[j]
			backend.Spare = backend.Spare || backend.Starting && !backend.Ending
		}
	}
	return spare + admitIdle(claims, max(0, min(free, unclaimed)))
}

// claims sorts the backends that should be registered, and counts the members of others.
func (m *Memory) claims(d *model.Balancer, observed *model.Observed) (claims []claim, foreign int) {
	for _, group := range observed.Groups {
		foreign += len(lists.Without(group.Members, d.Owner.OwnsMember))
	}
	claims = make([]claim, len(d.Sets))
	for i, wanted := range d.Sets {
		group := cmp.Or(m.traits.GroupOf(d.Owner, wanted, observed), &model.Group{Settings: wanted.Settings})
		c, weights, listed := &claims[i], map[model.Target]int{}, map[model.Target]bool{}
		for _, member := range group.Members {
			weights[member.Place()] = member.Weight
		}
		for j := range wanted.Backends {
			backend := &wanted.Backends[j]
			target := backend.Target(group.ByAddress())
			weight, registered := weights[target.Place()]
			listed[target.Place()] = true
			switch idle := wanted.Idles(*backend); {
			case backend.Draining || !registered && (target.ID == "" || m.isRefused(target)):
			case idle && weight > 0:
				c.relieved = append(c.relieved, backend)
			case idle && registered:
				c.idleRegistered = append(c.idleRegistered, backend)
			case idle:
				c.idleAbsent = append(c.idleAbsent, backend)
			case registered:
				c.registered = append(c.registered, backend)
			default:
				c.absent = append(c.absent, backend)
			}
		}
		if wanted.HandsOver && wanted.AwaitsChecks {
			stays := func(member model.Member) bool {
				return !listed[member.Place()] && d.Owner.OwnsMember(member) && d.Within(wanted).IsLive(member.Target)
			}
			c.dropped = len(lists.Only(group.Members, stays))
		}
	}
	return claims, foreign
}

// divide hands out units one by one, in an order, to those who still want some.
func divide(units int, demands, order []int) []int {
	shares := make([]int, len(demands))
	for len(order) > 0 && units > 0 {
		order = lists.Without(order, func(i int) bool { return shares[i] >= demands[i] })
		for _, i := range order[:min(len(order), units)] {
			shares[i]++
			units--
		}
	}
	return shares
}

// spread orders backends so that any first few, with those that are chosen already, are spread over the zones.
// Each group prefers other nodes, which spreads the load. All prefer the same pods, as a gate waits for every group.
func spread(backends, chosen []*model.Backend, groupName string) {
	preference := func(b *model.Backend) uint32 {
		key := b.IP
		if b.InstanceID != "" {
			key = groupName + b.Name
		}
		sum := sha256.Sum256([]byte(key))
		return binary.BigEndian.Uint32(sum[:])
	}
	preferences := make(map[*model.Backend]uint32, len(backends))
	for _, backend := range backends {
		preferences[backend] = preference(backend)
	}
	slices.SortStableFunc(backends, func(a, b *model.Backend) int { return cmp.Compare(preferences[a], preferences[b]) })
	inZone, turns := map[string]int{}, make(map[*model.Backend]int, len(backends))
	for _, backend := range slices.Concat(chosen, backends) {
		turns[backend] = inZone[backend.Zone]
		inZone[backend.Zone]++
	}
	slices.SortStableFunc(backends, func(a, b *model.Backend) int { return turns[a] - turns[b] })
}

func markSpare(backends []*model.Backend) int {
	for _, backend := range backends {
		backend.Spare = true
	}
	return len(backends)
}
