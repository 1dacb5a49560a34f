package backends

import (
	"cmp"
	"sync"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// States is how far the backend sets of a balancer had got at one moment. Readiness gates follow it.
type States struct {
	// Observed is nil until the cloud has been read.
	Observed *model.Observed
	// Sets has one state for each backend set. It is worked out on demand, as most balancers have no pod that asks.
	Sets func() []State
}

// State joins a backend set to its group in the cloud.
type State struct {
	model.BackendSet
	// Group is nil if there is none yet.
	Group *model.Group
	// Paths are the running listeners that forward to the group.
	Paths []model.Path
	// Excluded is set if the backends are meant to stay out of the group.
	Excluded bool
	// ChecksInVain is set if the health check tries a port that the owner does not list, so that perhaps no member can pass it.
	ChecksInVain bool

	interfaces interfaces
	// backends are keyed by the UID of a pod or the name of a node, and members by the address of a pod or the id of an instance.
	backends map[string][]model.Backend
	members  map[string][]model.Member
}

// States returns those of a balancer's sets. groupIDs may name the group that the last plan chose for each.
func (m *Memory) States(d *model.Balancer, observed *model.Observed, groupIDs []string) States {
	traits, known := m.traits, m.interfaces
	return States{Observed: observed, Sets: sync.OnceValue(func() []State {
		states := make([]State, len(d.Sets))
		for i, set := range known.locate(d).Sets {
			group := traits.GroupOf(d.Owner, set, observed)
			if i < len(groupIDs) {
				group = cmp.Or(observed.Group(groupIDs[i]), group)
			}
			states[i] = State{BackendSet: set, Group: group, interfaces: known}
			states[i].join(traits, d, observed)
		}
		return states
	})}
}

func (s *State) join(traits model.Traits, d *model.Balancer, observed *model.Observed) {
	s.backends = map[string][]model.Backend{}
	for _, backend := range s.Backends {
		key := backend.UID
		if backend.InstanceID != "" {
			key = backend.Name
		}
		s.backends[key] = append(s.backends[key], backend)
	}
	if s.Group == nil {
		return
	}
	s.Excluded = traits.Excludes(s.BackendSet, *s.Group, observed)
	s.ChecksInVain = d.ChecksInVain(s.BackendSet, s.Group.Settings)
	s.members = map[string][]model.Member{}
	for _, member := range s.Group.Members {
		address := cmp.Or(member.IP, member.ID)
		s.members[address] = append(s.members[address], member)
	}
	for _, listener := range observed.ListenersOf(s.Group.ID) {
		if !listener.Stopped && listener.RedirectTo == 0 {
			s.Paths = append(s.Paths, model.Path{Listener: listener, Group: s.Group})
		}
	}
}

// BackendsOf lists the backends of a pod, by its UID, or of a node, by its name.
func (s State) BackendsOf(key string) []model.Backend { return s.backends[key] }

// MembersAt lists the members with the address of a pod or the id of an instance.
func (s State) MembersAt(address string) []model.Member { return s.members[address] }

// MemberOf finds a backend in the group. A pod whose interface could not be looked up keeps the entry that it has.
func (s State) MemberOf(backend model.Backend) (model.Member, bool) {
	target := backend.Target(s.Group.ByAddress())
	for _, member := range s.members[cmp.Or(target.IP, target.ID)] {
		if member.Port == target.Port && (member.ID == target.ID || target.ID == "") {
			return member, true
		}
	}
	return model.Member{}, false
}

// HasNoInterface reports whether a lookup has shown that no network interface has a pod's address.
func (s State) HasNoInterface(backend model.Backend) bool {
	known, lookedUp := s.interfaces.of(podOf(backend))
	return lookedUp && known.id == ""
}
