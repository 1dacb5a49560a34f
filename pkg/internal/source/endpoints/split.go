package endpoints

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// A listener has one group, and only its members have weights. So this file divides the weight of each Service among its backends.

// maxWeight is the cloud's limit for one member.
const maxWeight = 100

// Share is one Service's part of a backend set.
type Share struct {
	*Chooser
	Port   v1.ServicePort
	Weight int

	// Split fills in the rest.

	// HasPods says that the Service could answer. Carries says that its backends have got some weight.
	HasPods, Carries bool
	part             model.BackendSet
	supply           supply
}

// supply is what a Service has to answer with. Its weight goes to the others while one of those has better.
type supply int

const (
	noPods supply = iota
	endingPods
	stayingPods
)

func (c *Chooser) supplyOf(port v1.ServicePort) (best supply) {
	serving, _ := c.endpoints(port)
	for _, e := range serving {
		switch {
		case e.lastResort:
			best = max(best, endingPods)
		case e.standing == ready || e.standing == gated && c.Mode == PodMode:
			return stayingPods
		}
	}
	return best
}

// Split gives a set the backends of several Services, with weights that divide the traffic as their shares say.
// Unless weighted is set, the scheduler ignores weights, and backends that are to get nothing must leave.
func Split(set *model.BackendSet, shares []*Share, weighted bool) {
	var best supply
	for _, share := range shares {
		share.part = model.BackendSet{Name: set.Name}
		share.Fill(&share.part, share.Port)
		share.supply = share.supplyOf(share.Port)
		if !share.part.Serves() {
			share.supply = noPods
		}
		share.HasPods = share.supply > noPods
		if share.Weight > 0 {
			best = max(best, share.supply)
		}
		set.BackendPort = cmp.Or(set.BackendPort, share.part.BackendPort)
		set.FollowsPods = set.FollowsPods || share.part.FollowsPods
	}
	var carrying, idle []*Share
	for _, share := range shares {
		if share.Weight > 0 && share.supply == best && share.part.Serves() {
			carrying = append(carrying, share)
		} else {
			idle = append(idle, share)
		}
	}
	if len(carrying) > 1 && weighted {
		divide(carrying)
	}
	for _, share := range idle {
		share.standBy(weighted)
	}
	for _, share := range shares {
		share.Carries = slices.ContainsFunc(share.part.Backends, func(b model.Backend) bool { return b.Weight > 0 })
		set.Backends = append(set.Backends, share.part.Backends...)
		set.Stranded = append(set.Stranded, share.part.Stranded...)
	}
	set.Backends = merged(set.Backends)
	set.Stranded = Distinct(set.Stranded)
	set.HandsOver = true
}

// standBy keeps the backends registered without traffic, so that a switch to them is one write.
func (s *Share) standBy(weighted bool) {
	for i := range s.part.Backends {
		backend := &s.part.Backends[i]
		backend.Weight = 0
		backend.Draining = backend.Draining || !weighted
	}
	if s.Weight == 0 {
		s.part.Stranded = nil
	}
}

// merged adds up the weights of a backend that several Services have, as a group takes it once.
// The heaviest come first, so that a change which needs several writes gives traffic before it takes any.
func merged(backends []model.Backend) []model.Backend {
	weights := map[model.Target]int{}
	for _, backend := range backends {
		weights[backend.Target(false)] += backend.Weight
	}
	rank := func(b model.Backend) int {
		if b.Draining {
			return -1
		}
		return weights[b.Target(false)]
	}
	slices.SortStableFunc(backends, func(a, b model.Backend) int { return rank(b) - rank(a) })
	backends = Distinct(backends)
	for i := range backends {
		backends[i].Weight = min(maxWeight, weights[backends[i].Target(false)])
	}
	return backends
}

// divide gives the busiest backend the highest weight, so that all weights together are at least 100.
// Each rounding error is carried over to the next backend. So no Service is off by more than 1, which is at most one point.
func divide(shares []*Share) {
	demands := make([][]float64, len(shares))
	totals := map[model.Target]float64{}
	var busiest float64
	for i, share := range shares {
		demands[i] = share.demands()
		for j, demand := range demands[i] {
			target := share.part.Backends[j].Target(false)
			totals[target] += demand
			busiest = max(busiest, totals[target])
		}
	}
	var exact float64
	given := 0
	for i, share := range shares {
		for j, demand := range demands[i] {
			exact += maxWeight * demand / busiest
			share.part.Backends[j].Weight = int(math.Round(exact)) - given
			given += share.part.Backends[j].Weight
		}
	}
	// A share that was rounded away gets the least weight, while that costs the others less than a point.
	spare := given / maxWeight
	for i, share := range shares {
		backends := share.part.Backends
		if spare > 0 && !slices.ContainsFunc(backends, func(b model.Backend) bool { return b.Weight > 0 }) {
			backends[slices.IndexFunc(demands[i], func(demand float64) bool { return demand > 0 })].Weight = 1
			spare--
		}
		// A pod behind its gate needs a weight to be checked. It gets its part once it can take it.
		for j := range backends {
			if backends[j].Gated && !backends[j].Draining {
				backends[j].Weight = max(1, backends[j].Weight)
			}
		}
	}
}

// demands returns the part of the share that each backend is to take.
func (s *Share) demands() []float64 {
	backends := s.part.Backends
	hasReady := slices.ContainsFunc(backends, func(b model.Backend) bool { return !b.Draining && !b.Gated })
	demands := make([]float64, len(backends))
	var sum float64
	for i, backend := range backends {
		if !backend.Draining && (!backend.Gated || !hasReady) {
			demands[i] = float64(backend.Weight)
			sum += demands[i]
		}
	}
	for i := range demands {
		demands[i] *= float64(s.Weight) / sum
	}
	return demands
}

// Together is Chooser.Backends for the Services of one balancer.
func Together(choosers []*Chooser) model.Backends {
	var each []model.Backends
	var all model.Backends
	for _, chooser := range choosers {
		backends := chooser.Backends()
		each = append(each, backends)
		if backends.ChangedAt.After(all.ChangedAt) {
			all.ChangedAt = backends.ChangedAt
		}
	}
	all.IsLive = func(target model.Target) bool {
		return slices.ContainsFunc(each, func(b model.Backends) bool { return b.IsLive(target) })
	}
	all.IsFreed = func(target model.Target) bool {
		return !slices.ContainsFunc(each, func(b model.Backends) bool { return !b.IsFreed(target) })
	}
	return all
}
