package readiness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/desired"
)

// balancer is a Service's balancer as its last sync left it. It never changes.
type balancer struct {
	service *v1.Service
	traits  lb.Traits
	desired *desired.State
	// observed is nil until the cloud has been read.
	observed *lb.Observed
	// trouble is what went wrong in the sync, if anything, and lookedUp says that the search for interfaces did not.
	trouble  string
	lookedUp bool
	// groups is worked out on demand, as most Services have no pod that asks.
	groups func() []group
}

// group joins a wanted group to the one that exists.
type group struct {
	// found is nil if there is none yet.
	found *lb.Group
	// backends are keyed by the UID of a pod or the name of a node, and members by the address of a pod or the id of an instance.
	backends map[string][]lb.Backend
	members  map[string][]lb.Member
	paths    []lb.Path
	// closed lists the ports that should lead to the group, and do not.
	closed []string
	// checksInVain is set if the health check tries a port that the Service does not list, so that perhaps no member can pass it.
	checksInVain bool
}

func newBalancer(service *v1.Service, traits lb.Traits, report *loadbalancer.Report, last *balancer) *balancer {
	b := &balancer{service: service, traits: traits, desired: report.Desired, trouble: troubleOf(report)}
	var ids []string
	if result := report.Result; result != nil {
		b.observed, b.lookedUp, ids = result.Observed, result.LookupErr == nil, result.Plan.GroupIDs
	} else if last.serves(service, traits.Kind) {
		b.observed = last.observed
	}
	b.groups = sync.OnceValue(func() []group {
		groups := make([]group, len(b.desired.Groups))
		for i, wanted := range b.desired.Groups {
			found := traits.MatchGroup(b.desired.Owner, wanted, b.observed)
			if i < len(ids) && b.observed.Group(ids[i]) != nil {
				found = b.observed.Group(ids[i])
			}
			groups[i] = b.join(i, found)
		}
		return groups
	})
	return b
}

func (b *balancer) serves(service *v1.Service, kind alibaba.Kind) bool {
	return b != nil && b.service.UID == service.UID && b.traits.Kind == kind
}

// troubleOf keeps to reasons and codes. A request id would have every waiting pod written again at each retry.
func troubleOf(report *loadbalancer.Report) string {
	if report.Desired.Paused {
		return "the Service is paused"
	}
	var causes []string
	for _, p := range report.Problems.With(problem.Blocks, problem.Waits, problem.Fails, problem.Degrades) {
		if p.Reason != problem.NoBackends && p.Reason != problem.WeightNotMet {
			causes = append(causes, string(p.Reason))
		}
	}
	if causes = lb.Union(causes); report.Err != nil {
		causes = append(causes, codeOf(report.Err))
	}
	if len(causes) == 0 {
		return ""
	}
	return "the Service's conditions say more: " + strings.Join(causes, ", ")
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*openapi.Error](err); ok && refusal.Code != "" {
		return refusal.Code
	}
	return "no answer"
}

func (b *balancer) join(index int, found *lb.Group) group {
	d := b.desired
	g := group{found: found, backends: map[string][]lb.Backend{}, members: map[string][]lb.Member{}}
	for _, backend := range d.Groups[index].Backends {
		key := backend.UID
		if backend.InstanceID != "" {
			key = backend.Name
		}
		g.backends[key] = append(g.backends[key], backend)
	}
	if found == nil {
		return g
	}
	g.checksInVain = d.ChecksInVain(d.Groups[index], found.Settings)
	for _, member := range found.Members {
		g.members[addressOf(member.Target)] = append(g.members[addressOf(member.Target)], member)
	}
	for _, listener := range b.observed.ListenersOf(found.ID) {
		if !listener.Stopped && listener.RedirectTo == 0 {
			g.paths = append(g.paths, lb.Path{Listener: listener, Group: found})
		}
	}
	// A listener that was pointed elsewhere by hand stays so where drift is only reported.
	keepsDrift := d.ReportDrift || d.Record.Adopted
	for _, wanted := range d.Listeners {
		if !d.OwnsListeners || wanted.Group != index || wanted.RedirectTo != 0 {
			continue
		}
		if listener := b.observed.Listener(wanted.Port); listener == nil || listener.Stopped || listener.GroupID != found.ID && !keepsDrift {
			g.closed = append(g.closed, wanted.Port.String())
		}
	}
	return g
}

func addressOf(target lb.Target) string {
	if target.IP != "" {
		return target.IP
	}
	return target.ID
}

// member finds a backend in the group. A pod whose interface could not be looked up keeps the entry that it has.
func (g group) member(backend lb.Backend) (lb.Member, bool) {
	target := backend.Target(g.found.ByAddress())
	for _, member := range g.members[addressOf(target)] {
		if member.Port == target.Port && (member.ID == target.ID || target.ID == "") {
			return member, true
		}
	}
	return lb.Member{}, false
}

// unserved explains a wait that the last sync may have a reason for.
func (b *balancer) unserved(reason, format string, args ...any) verdict {
	message := fmt.Sprintf(format, args...)
	if b.trouble != "" {
		message += "; " + b.trouble
	}
	return verdict{reason: reason, message: message}
}

// registration says whether a pod or node is in every group that wants it, and which health checks it must then pass.
func (b *balancer) registration(key string) (verdict, []check) {
	if b.observed == nil || b.observed.Instance == nil {
		return b.unserved(reasonNotRegistered, "The load balancer is not ready"), nil
	}
	var checks []check
	wanted := false
	for i, g := range b.groups() {
		for _, backend := range g.backends[key] {
			if backend.Draining {
				continue
			}
			wanted = true
			if g.found == nil {
				return b.unserved(reasonNotRegistered, "The server group %s does not exist", b.desired.Groups[i].Name), nil
			}
			if b.traits.Excludes(b.desired.Groups[i], *g.found, b.observed) {
				continue
			}
			member, registered := g.member(backend)
			switch {
			case !registered && b.lookedUp && backend.Target(g.found.ByAddress()).ID == "":
				return b.unserved(reasonInvalid, "No network interface of the VPC has the address %s", backend.IP), nil
			case !registered || member.Weight == 0 && backend.Weight > 0 && !b.desired.Groups[i].KeepWeights:
				return b.unserved(reasonNotRegistered, "Not in the server group %s yet", g.found.ID), nil
			case len(g.closed) > 0:
				return b.unserved(reasonNoListener, "No listener serves %s", strings.Join(g.closed, ", ")), nil
			}
			for _, path := range g.paths {
				if path.Checks() && path.Reaches(member) {
					checks = append(checks, check{listener: path.Listener, target: member.Target, takes: path.CheckTime(), mayBeVain: g.checksInVain})
				}
			}
		}
	}
	if !wanted {
		pending := b.unserved(reasonNotRegistered, "Not registered yet")
		pending.fleeting = b.trouble == ""
		return pending, nil
	}
	return verdict{open: true}, checks
}

// reaches reports whether the balancer may still send new connections to one of some addresses and instance ids.
func (b *balancer) reaches(addresses ...string) bool {
	if b.observed == nil {
		return true
	}
	for i, g := range b.groups() {
		for _, address := range addresses {
			for _, member := range g.members[address] {
				// What someone else has registered is not ours to take out.
				undescribed := b.desired.Groups[i].SharedID == "" && (member.Description == "" || member.Description == "-")
				if (undescribed || b.traits.Mine(b.desired.Owner, member.Description)) &&
					(member.Weight > 0 || slices.ContainsFunc(g.paths, func(p lb.Path) bool { return p.Reaches(member) })) {
					return true
				}
			}
		}
	}
	return false
}

// mayFeedPods reports whether the balancer's backends may be pods, although the Service seems to ask for nodes.
// That is so while backend-type cannot be read, and while a listener still leads to an earlier group of pods.
func (b *balancer) mayFeedPods() bool {
	d := b.desired
	if d.ModeUnknown || b.observed == nil {
		return d.ModeUnknown
	}
	return slices.ContainsFunc(b.observed.Groups, func(old lb.Group) bool {
		wanted := slices.ContainsFunc(b.groups(), func(g group) bool { return g.found != nil && g.found.ID == old.ID })
		onlyPods := len(old.Members) > 0 && !slices.ContainsFunc(old.Members, func(m lb.Member) bool { return m.Type != lb.InterfaceMember })
		return !wanted && onlyPods && b.traits.OwnsGroup(d.Owner, old) && len(b.observed.ListenersOf(old.ID)) > 0
	})
}

func selects(service *v1.Service, pod *v1.Pod) bool {
	return len(service.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}
