package backends

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// This file decides when a member that the cloud would not take is tried again.

// longestRefusalWait is counted in rechecks. At the default that is five minutes.
const longestRefusalWait = 30

// refusal is the history of a member that the cloud would not take.
type refusal struct {
	// since is when that began, and pod the UID of the pod that the member then stood for, if any.
	since time.Time
	pod   string
	// err is the cloud's answer. It is nil once the member is being tried again, which is due at until.
	err   error
	until time.Time
}

// Refused sets the time of each member's next try. The waits double, but only once a lagging read cannot be the cause.
func (m *Memory) Refused(d *model.Balancer, refused map[model.Target]error) {
	if len(refused) == 0 {
		return
	}
	now, pods := time.Now(), podsByAddress(d)
	m.interfaces = slices.Clone(m.interfaces)
	for target, err := range refused {
		r, known := m.refusals[target]
		if !known {
			r = refusal{since: now, pod: pods[target.IP]}
		}
		wait := max(now.Sub(r.since)-m.timing.Lag, m.timing.Recheck)
		r.err = err
		r.until = now.Add(min(wait, longestRefusalWait*m.timing.Recheck))
		m.refusals[target] = r
		for at, known := range m.interfaces {
			if known.pod.IP == target.IP {
				m.interfaces[at].mayHaveMoved = true
			}
		}
	}
}

// podsByAddress returns the UIDs of the pods that should get traffic.
func podsByAddress(d *model.Balancer) map[string]string {
	pods := map[string]string{}
	for _, group := range d.Sets {
		for _, backend := range group.Backends {
			if backend.InstanceID == "" && !backend.Draining {
				pods[backend.IP] = backend.UID
			}
		}
	}
	return pods
}

// SkipRefused takes refused members out of a plan until their next try, so that each sync does not search for them again.
func (m *Memory) SkipRefused(d *model.Balancer, p *plan.Plan) *plan.Plan {
	if len(m.refusals) == 0 {
		return p
	}
	var additions []*op.WriteMembers
	wanted := map[model.Target]bool{}
	for _, step := range p.Steps {
		if write, ok := step.Op.(*op.WriteMembers); ok && write.Does == op.VerbAddMembers {
			additions = append(additions, write)
			for _, member := range write.Members {
				wanted[member.Target] = true
			}
		}
	}
	pods := podsByAddress(d)
	for target, r := range m.refusals {
		if !wanted[target] || r.pod != pods[target.IP] {
			delete(m.refusals, target)
		} else if !time.Now().Before(r.until) {
			r.err = nil
			m.refusals[target] = r
		}
	}
	for _, write := range additions {
		write.Members = lists.Without(write.Members, func(member model.Member) bool { return m.isRefused(member.Target) })
	}
	return p.Without(func(step *plan.Step) bool {
		write, ok := step.Op.(*op.WriteMembers)
		return ok && len(write.Members) == 0
	})
}

func (m *Memory) isRefused(target model.Target) bool { return m.refusals[target].err != nil }

// Refusals explains the members that are being skipped, and returns the wait until the first is due.
func (m *Memory) Refusals(network driver.Network) (problems problem.List, wait time.Duration) {
	byName := map[string]error{}
	var inPrefix []string
	for target, r := range m.refusals {
		if r.err == nil {
			continue
		}
		byName[target.String()] = r.err
		wait = Sooner(wait, max(time.Until(r.until), time.Millisecond))
		if address, err := netip.ParseAddr(target.IP); err == nil && target.Type == model.InterfaceMember && network.InPrefix(address) {
			inPrefix = append(inPrefix, target.IP)
		}
	}
	if names := slices.Sorted(maps.Keys(byName)); len(names) > 0 {
		problems.Add(problem.Degrades, problem.BackendSkipped, "", "the cloud does not take %s: %v", lists.Some(names), byName[names[0]])
	}
	// The vendor does not say whether a balancer takes such an address with its interface.
	if len(inPrefix) > 0 {
		fromPrefix := problem.New(problem.Degrades, problem.BackendSkipped, "",
			"the refused addresses %s are from a prefix of their network interface, as in Terway's prefix mode", lists.Some(inPrefix))
		problems.Append(fromPrefix.With(problem.RegisterByAddress))
	}
	return problems, wait
}
