package node

import (
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/instances"
)

const (
	// maxSuspects is how many nodes are asked about at once: a whole cluster, so that the brake sees them together.
	maxSuspects  = 5000
	firstRecheck = time.Second
	// haltedRecheck keeps a long monitor period from delaying the brake's release.
	haltedRecheck = 20 * time.Second
)

// suspects decides when the lifecycle controller asks the cloud about nodes
// that are not ready: at once when one changes, then less and less often. All
// are asked about together, because they then share their calls.
type suspects struct {
	list    func() []*v1.Node
	longest time.Duration
	// halted reports whether the brake keeps some node.
	halted func() bool

	// Written only between the controller's passes.
	known   map[string]*v1.Node
	backoff wait.Backoff
	next    time.Time
}

// isSuspect reports whether a node's instance may have stopped or gone.
func isSuspect(node *v1.Node) bool {
	ready := nodeinfo.Condition(node, v1.NodeReady)
	if ready == v1.ConditionTrue && !nodeinfo.HasTaint(node, cloudapi.TaintNodeShutdown) {
		return false
	}
	// A node is not ready while it starts, which says nothing about its instance.
	starting := nodeinfo.IsUninitialized(node) && ready != v1.ConditionUnknown
	_, managed := nodeinfo.ManagedInstance(node)
	return managed && !starting && node.DeletionTimestamp == nil
}

// due returns the nodes of the controller's next pass.
func (s *suspects) due() ([]*v1.Node, error) {
	due := s.list()
	current := map[string]*v1.Node{}
	changed := false
	for _, node := range due {
		current[node.Name] = node
		changed = changed || differs(s.known[node.Name], node)
	}
	s.known = current

	switch {
	case changed:
		s.backOffFrom(firstRecheck)
	case time.Now().Before(s.next):
		return nil, nil
	}
	if s.halted() {
		s.backOffFrom(min(s.backoff.Duration, haltedRecheck))
	}
	s.next = time.Now().Add(s.backoff.Step())
	return due, nil
}

func (s *suspects) backOffFrom(delay time.Duration) {
	s.backoff = wait.Backoff{Duration: delay, Factor: 2, Cap: s.longest, Steps: math.MaxInt}
}

func differs(before, now *v1.Node) bool {
	return before == nil || before.UID != now.UID ||
		nodeinfo.Condition(before, v1.NodeReady) != nodeinfo.Condition(now, v1.NodeReady) ||
		before.Annotations[instances.AnnotationAllowDeletion] != now.Annotations[instances.AnnotationAllowDeletion]
}
