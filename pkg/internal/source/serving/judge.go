package serving

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Facts are what is known of a Service without its health checks.
type Facts struct {
	Service  *v1.Service
	Slices   []*discoveryv1.EndpointSlice
	Desired  *services.State
	Observed *model.Observed
	Traits   model.Traits
}

// Health is what a driver has read of some listeners.
type Health = map[model.Port]model.ListenerHealth

// Judge gives the verdict on each port. With a nil health, the ports that health checks decide are HealthPending.
func Judge(f Facts, health Health) Verdict {
	verdict := make(Verdict, len(f.Service.Spec.Ports))
	for i, port := range f.Service.Spec.Ports {
		verdict[i] = f.judge(port, health)
	}
	return verdict
}

func (f Facts) judge(port v1.ServicePort, health Health) Port {
	verdict := Port{Port: services.PortOf(port.Protocol, port.Port)}
	i := slices.IndexFunc(f.Desired.Listeners, func(l model.WantedListener) bool { return l.Serves == verdict.Port })
	switch {
	case f.Observed.Instance == nil:
		return verdict.because(NoListener, "there is no load balancer")
	case f.Observed.Instance.Inactive:
		return verdict.because(NoListener, "the instance %s is inactive; start it in the console", f.Observed.Instance.ID)
	case f.Observed.Instance.Locked:
		return verdict.because(HealthUnknown, "the cloud has locked the instance %s; check the account's bills", f.Observed.Instance.ID)
	case i < 0:
		return verdict.because(NoListener, "it cannot have a listener as it is")
	}
	wanted := f.Desired.Listeners[i]
	if !f.Desired.OwnsListeners {
		return f.throughUsersListeners(port, f.Desired.Sets[wanted.Set], verdict, health)
	}

	// While a change of protocol waits, the old listener serves.
	j := slices.IndexFunc(f.Observed.Listeners, func(l model.Listener) bool { return l.Overlaps(wanted.Port) })
	if j < 0 {
		return verdict.because(NoListener, "it has no listener")
	}
	listener := f.Observed.Listeners[j]
	group := f.Observed.Group(listener.GroupID)
	switch {
	case listener.Stopped:
		return verdict.because(NoListener, "its listener is stopped")
	case listener.RedirectTo != 0 && (!f.Desired.Reused() || f.Desired.Owner.OwnsListener(listener) || wanted.RedirectTo != 0):
		return f.throughRedirect(listener, verdict)
	case group == nil || !f.feeds(*group):
		return verdict.because(NoListener, "the listener on that port forwards to no server group of this Service")
	}
	return f.throughGroup(port, f.Desired.Sets[wanted.Set], []model.Path{{Listener: listener, Group: group}}, verdict, health)
}

// feeds reports whether a group is one that the Service's backends are put into.
func (f Facts) feeds(group model.Group) bool {
	d := f.Desired
	return d.Owner.OwnsGroup(group) || slices.Contains(d.SharedGroups(), group.ID) || slices.ContainsFunc(group.Members, d.Owner.OwnsMember)
}

// throughRedirect leaves the backends to the verdict on the port that clients are sent to.
func (f Facts) throughRedirect(listener model.Listener, verdict Port) Port {
	verdict.Redirects = true
	isTarget := func(l model.Listener) bool {
		return l.Number == listener.RedirectTo && l.Protocol.EndsTLS() && !l.Stopped
	}
	if !slices.ContainsFunc(f.Observed.Listeners, isTarget) {
		return verdict.because(NoListener, "it redirects to %d, where no listener runs", listener.RedirectTo)
	}
	return verdict.because(Serving, "")
}

// throughUsersListeners judges a port of a reused instance, which any listener may serve that the user points at its group.
func (f Facts) throughUsersListeners(port v1.ServicePort, set model.BackendSet, verdict Port, health Health) Port {
	group := f.Traits.GroupOf(f.Desired.Owner, set, f.Observed)
	if group == nil {
		return verdict.because(NoListener, "it has no server group for a listener to forward to")
	}
	var paths []model.Path
	for _, listener := range f.Observed.ListenersOf(group.ID) {
		if !listener.Stopped && listener.RedirectTo == 0 {
			paths = append(paths, model.Path{Listener: listener, Group: group})
		}
	}
	switch {
	case len(paths) > 0:
	case group.UsedElsewhere:
		// A forwarding rule or another instance leads to the group, and we cannot read its checks.
		paths = []model.Path{{Group: group}}
	default:
		verdict.Total = len(group.Members)
		return verdict.because(NoListener, "no running listener forwards to its server group %s", group.ID)
	}
	return f.throughGroup(port, set, paths, verdict, health)
}

// throughGroup judges a port by the members of the one group that its paths lead to. The best path counts.
func (f Facts) throughGroup(port v1.ServicePort, set model.BackendSet, paths []model.Path, verdict Port, health Health) Port {
	group := paths[0].Group
	verdict.Total = len(group.Members)
	inCluster := f.byEndpoints(port, verdict)
	weighted := lists.Only(group.Members, func(m model.Member) bool { return m.Weight > 0 })
	// A node may pass its checks with no pod behind it.
	usable := lists.Without(weighted, func(m model.Member) bool { return inCluster.Reason != Serving && f.isOurNode(set, m) })

	var failing []string
	var pending, cutShort bool
	for _, path := range paths {
		checks := path.Listener.Number != 0 && path.Checks()
		if checks && len(usable) > 0 {
			verdict.Checked = append(verdict.Checked, path.Listener)
		}
		reply := health[path.Listener.Port]
		if !checks || reply.ChecksOff {
			verdict.Healthy = max(verdict.Healthy, len(lists.Without(usable, f.isGone(set))))
			continue
		}
		count := reply.Count(usable)
		verdict.Healthy = max(verdict.Healthy, count[model.Healthy])
		pending = pending || count[model.Unchecked] > 0
		cutShort = cutShort || count[model.Unchecked] > 0 && reply.CutShort
		if count[model.Unhealthy] > 0 {
			failing = append(failing, path.Probe())
		}
	}

	// Pods behind a readiness gate are wanted, although no endpoint is ready.
	noPods := inCluster.Reason != Serving && (f.Desired.Mode != endpoints.PodMode || !set.Serves())
	asksForZero := set.Serves() && !slices.ContainsFunc(set.Backends, func(b model.Backend) bool { return b.Weight > 0 })
	switch {
	case verdict.Healthy > 0:
		return verdict.because(Serving, "")
	case cutShort:
		return verdict.because(HealthUnknown, "so many backends are not healthy that the cloud does not list them all")
	case pending:
		return verdict.because(HealthPending, "the health checks have passed no backend yet")
	case noPods:
		return verdict.because(inCluster.Reason, "%s", inCluster.Cause)
	case len(failing) > 0:
		return verdict.because(HealthChecksFailing, "every backend fails the health check (%s)", strings.Join(lists.Union(failing), ", "))
	case len(weighted) == 0 && (asksForZero || len(group.Members) > 0):
		return verdict.because(AllWeightsZero, "every backend of the server group %s has the weight 0", group.ID)
	}
	return verdict.because(NoBackends, "the server group %s has none of the Service's backends", group.ID)
}

func (f Facts) isOurNode(set model.BackendSet, member model.Member) bool {
	isNode := member.Type == model.InstanceMember || member.Type == model.AddressMember && f.Desired.Mode != endpoints.PodMode
	return isNode && set.Manages(f.Desired.Owner, member)
}

// isGone stands in for a health check. It finds our members that are left behind, as while the Service is paused.
func (f Facts) isGone(set model.BackendSet) func(model.Member) bool {
	ports := map[string][]int32{}
	for _, backend := range slices.Concat(set.Backends, set.Stranded) {
		ports[backend.InstanceID] = append(ports[backend.InstanceID], backend.Port)
		ports[backend.IP] = append(ports[backend.IP], backend.Port)
	}
	return func(member model.Member) bool {
		wanted, isBackend := ports[cmp.Or(member.IP, member.ID)]
		switch {
		case !f.Desired.Owner.OwnsMember(member):
			return false
		case isBackend:
			// A pod may still listen on its old port, but nothing does on a node port that was given up.
			return !slices.Contains(wanted, member.Port) && f.Desired.Within(set).IsFreed(member.Target)
		}
		return set.FollowsPods || !f.Desired.Within(set).IsLive(member.Target)
	}
}
