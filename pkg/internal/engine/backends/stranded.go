package backends

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// outage is the history of a member whose node is not ready.
type outage struct {
	// since is when that was first seen, and recovered when the node was first seen ready again.
	since, recovered time.Time
}

// TimeStranded marks the stranded backends that have had their time, and returns the wait until the next one has.
// With keepAll it marks none.
//
// A node that is not ready often goes on serving: its kubelet may only have lost the API server. Kubernetes then
// calls its pods not ready too, and they stay so for a moment after the node is back.
func (m *Memory) TimeStranded(d *model.Balancer, observed *model.Observed, keepAll bool) (wait time.Duration) {
	now, outages := time.Now(), map[model.Target]outage{}
	for i := range d.Sets {
		wanted := &d.Sets[i]
		if len(wanted.Stranded) == 0 {
			continue
		}
		group := m.traits.GroupOf(d.Owner, *wanted, observed)
		if group == nil {
			group = &model.Group{}
		}
		registered := map[model.Target]bool{}
		for _, member := range group.Members {
			registered[member.Place()] = true
		}
		var kept []model.Backend
		for _, backend := range wanted.Stranded {
			place := backend.Target(group.ByAddress()).Place()
			known, remembered := m.outages[place]
			switch {
			case backend.NodeReady && !remembered:
				continue
			case backend.NodeReady && known.recovered.IsZero():
				known.recovered = now
			case !backend.NodeReady && (!remembered || !known.recovered.IsZero()):
				known = outage{since: now}
			}
			left := slices.MaxFunc([]time.Time{known.since, known.recovered}, time.Time.Compare).Add(m.timing.Grace).Sub(now)
			if backend.NodeReady && left <= 0 {
				continue
			}
			if registered[place] {
				outages[place] = known
			}
			if registered[place] && left > 0 {
				wait = Sooner(wait, left)
			}
			backend.Overdue = left <= 0 && !keepAll
			kept = append(kept, backend)
		}
		wanted.Stranded = kept
	}
	m.outages = outages
	return wait
}
