package apply

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// suspectMemory outlasts many attempts at the longest backoff.
const suspectMemory = 24 * time.Hour

// Memory is what the cloud's refusals have taught about one balancer. It is safe for concurrent use.
type Memory struct {
	// shortens is set once the cloud has refused a name for its length.
	shortens atomic.Bool

	mu sync.Mutex
	// suspects holds when the cloud last refused a call that had one member only. The next search
	// begins with the other members, so that those which keep failing cannot stand in their way.
	suspects map[model.Slot]time.Time
}

func (m *Memory) accuse(groupID string, member model.Member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.suspects == nil {
		m.suspects = map[model.Slot]time.Time{}
	}
	maps.DeleteFunc(m.suspects, func(_ model.Slot, at time.Time) bool { return time.Since(at) > suspectMemory })
	m.suspects[member.In(groupID)] = time.Now()
}

func (m *Memory) acquit(groupID string, members []model.Member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, member := range members {
		delete(m.suspects, member.In(groupID))
	}
}

// split sets the suspects apart. The one that has waited longest comes first.
func (m *Memory) split(groupID string, members []model.Member) (others, suspects []model.Member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	refusedAt := func(member model.Member) time.Time { return m.suspects[member.In(groupID)] }
	unsuspected := func(member model.Member) bool { return refusedAt(member).IsZero() }
	suspects = lists.Without(members, unsuspected)
	slices.SortStableFunc(suspects, func(a, b model.Member) int { return refusedAt(a).Compare(refusedAt(b)) })
	return lists.Only(members, unsuspected), suspects
}
