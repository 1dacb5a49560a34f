package readiness

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// balancer is a balancer as its last sync left it. A later sync replaces it, and never changes it.
type balancer struct {
	// owner is its Service, or the stand-in of its Gateway. It leads to the pods of service, in a mode that is empty if it does not.
	owner, service *v1.Service
	mode           endpoints.Mode
	desired        *services.State
	// serial numbers the sync that desired comes from.
	serial int64
	backends.States
	// trouble is what went wrong in that sync, if anything.
	trouble string
}

func newBalancer(owner *v1.Service, desired *services.State) *balancer {
	return &balancer{owner: owner, service: owner, mode: desired.Mode, desired: desired}
}

// closedPorts lists the ports that should lead to the group of a backend set, and do not.
func (b *balancer) closedPorts(index int, group *model.Group) []string {
	d := b.desired
	// A listener that was pointed elsewhere by hand stays so where drift is only reported.
	keepsDrift := d.ReportDrift || d.Record.Adopted
	var closed []string
	for _, wanted := range d.Listeners {
		if !d.OwnsListeners || wanted.Set != index || wanted.RedirectTo != 0 {
			continue
		}
		listener := b.Observed.Listener(wanted.Port)
		leadsToGroup := listener != nil && (listener.GroupID == group.ID || keepsDrift)
		if !leadsToGroup || listener.Stopped {
			closed = append(closed, wanted.Port.String())
		}
	}
	return closed
}

// troubleOf names only reasons and error codes. With a request id, every retry would rewrite every waiting pod.
func troubleOf(report *reconcile.Balancer) string {
	if report.Desired.Paused {
		return "the Service is paused"
	}
	var causes []string
	for _, p := range report.Problems.With(problem.Blocks, problem.Waits, problem.Fails, problem.Degrades) {
		if p.Reason != problem.NoBackends && p.Reason != problem.WeightNotMet {
			causes = append(causes, string(p.Reason))
		}
	}
	causes = lists.Union(causes)
	if report.Err != nil {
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

// unserved is the verdict for a pod that must wait. It adds what went wrong in the last sync, which may be the cause.
func (b *balancer) unserved(reason, format string, args ...any) verdict {
	message := fmt.Sprintf(format, args...)
	if b.trouble != "" {
		message += "; " + b.trouble
	}
	return verdict{reason: reason, message: message}
}

// registration says whether a pod or node is in every group that wants it, and which health checks it must then pass.
func (b *balancer) registration(key string) (verdict, []check) {
	if b.Observed == nil || b.Observed.Instance == nil {
		return b.unserved(reasonNotRegistered, "The load balancer is not ready"), nil
	}
	var checks []check
	wanted := false
	for i, set := range b.Sets() {
		for _, backend := range set.BackendsOf(key) {
			if backend.Draining {
				continue
			}
			wanted = true
			if set.Group == nil {
				return b.unserved(reasonNotRegistered, "The server group %s does not exist", set.Name), nil
			}
			if set.Excluded {
				continue
			}
			member, registered := set.MemberOf(backend)
			awaitsWeight := member.Weight == 0 && backend.Weight > 0 && !set.KeepWeights
			closed := b.closedPorts(i, set.Group)
			switch {
			case !registered && set.HasNoInterface(backend):
				return b.unserved(reasonInvalid, "No network interface of the VPC has the address %s", backend.IP), nil
			case !registered && set.Idles(backend):
				continue // It is to get no traffic, and the group may have no room for it.
			case !registered || awaitsWeight:
				return b.unserved(reasonNotRegistered, "Not in the server group %s yet", set.Group.ID), nil
			case len(closed) > 0:
				return b.unserved(reasonNoListener, "No listener serves %s", strings.Join(closed, ", ")), nil
			}
			for _, path := range set.Paths {
				if path.Checks() && path.Reaches(member) {
					checks = append(checks, check{
						listener: path.Listener, target: member.Target, takes: path.CheckTime(), mayNeverPass: set.ChecksInVain,
					})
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
	if b.Observed == nil {
		return true
	}
	for _, set := range b.Sets() {
		for _, address := range addresses {
			for _, member := range set.MembersAt(address) {
				reached := member.Weight > 0 || slices.ContainsFunc(set.Paths, func(p model.Path) bool { return p.Reaches(member) })
				// What someone else has registered is not ours to take out.
				if reached && set.Manages(b.desired.Owner, member) {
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
	if d.ModeUnknown || b.Observed == nil || d.Mode == endpoints.RoutedMode {
		return d.ModeUnknown
	}
	return slices.ContainsFunc(b.Observed.Groups, func(old model.Group) bool {
		wanted := slices.ContainsFunc(b.Sets(), func(set backends.State) bool { return set.Group != nil && set.Group.ID == old.ID })
		hasNodes := slices.ContainsFunc(old.Members, func(m model.Member) bool { return m.Type != model.InterfaceMember })
		onlyPods := len(old.Members) > 0 && !hasNodes
		return !wanted && onlyPods && d.Owner.OwnsGroup(old) && len(b.Observed.ListenersOf(old.ID)) > 0
	})
}
