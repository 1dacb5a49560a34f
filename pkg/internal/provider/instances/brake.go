package instances

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/batch"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

// AnnotationAllowDeletion, set to "true" on a Node, releases the brake for it.
const AnnotationAllowDeletion = "alicloud-ccm.io/allow-deletion"

const (
	// secondLook separates the two reads that prove an absence.
	secondLook = 500 * time.Millisecond

	// The brake engages when more than brakeMinimum nodes, and more than one
	// in brakeShare, lose their instances within brakeMemory.
	brakeMinimum = 2
	brakeShare   = 5
	brakeMemory  = 10 * time.Minute

	// brakeDelay is how long the brake keeps a node although the credential has proved sound.
	brakeDelay = 2 * time.Minute
	// readyGrace is how long a node may count as ready after its instance has gone. It must be shorter than brakeDelay.
	readyGrace = 90 * time.Second
)

// brake confirms that instances are gone, and keeps their nodes when so many
// vanish at once that a credential for the wrong account is the likelier cause.
// Such a credential cannot see the instances of the ready nodes either, so the brake lets go if this one does.
type brake struct {
	options Options
	surveys *batch.Batcher[types.UID, bool]
	gauge   prometheus.Gauge

	mu      sync.Mutex
	allowed map[types.UID]time.Time
	// kept has the nodes whose deletion the brake has halted.
	kept map[types.UID]bool
	// missingSince is when the surveys first missed each instance that the latest one missed.
	missingSince map[types.UID]time.Time
}

func newBrake(options Options) *brake {
	b := &brake{
		options: options,
		allowed: map[types.UID]time.Time{},
		kept:    map[types.UID]bool{},
		gauge: options.Metrics.NewGaugeVec("ccm_nodes_deletion_halted",
			"Nodes whose instances are gone, but that are kept because too many vanished at once.").WithLabelValues(),
	}
	b.surveys = batch.New(batch.Options{Window: secondLook}, b.survey)
	return b
}

// confirm reports whether a node, whose instance one read has missed, may be deleted.
func (b *brake) confirm(ctx context.Context, node *v1.Node) (bool, error) {
	deletable, _, err := b.surveys.Get(ctx, node.UID)
	return deletable, err
}

// survey judges the candidates by all nodes that are not ready and a sample of
// the rest, so that a mass loss shows before the first node is deleted.
func (b *brake) survey(ctx context.Context, candidates []types.UID) (map[types.UID]bool, error) {
	nodes, err := b.options.Nodes.List(labels.Everything())
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	// Each survey takes the same sample, or it could not tell for how long an instance has been missing.
	slices.SortFunc(nodes, func(a, b *v1.Node) int { return cmp.Compare(a.UID, b.UID) })
	var ids []string
	surveyed := map[*v1.Node]string{}
	fleet := map[types.UID]bool{}
	sampled := 0
	for _, node := range nodes {
		id, managed := nodeinfo.ManagedInstance(node)
		if !managed || id.Region != b.options.ECS.Region() {
			continue
		}
		fleet[node.UID] = true
		if nodeinfo.Condition(node, v1.NodeReady) == v1.ConditionTrue {
			sampled++
			if sampled > ecs.MaxBatch {
				continue
			}
		}
		surveyed[node] = id.InstanceID
		ids = append(ids, id.InstanceID)
	}
	absent, err := b.options.ECS.AbsentInstances(ctx, ids)
	if err != nil {
		return nil, err
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.allowed, func(_ types.UID, at time.Time) bool { return time.Since(at) > brakeMemory })
	missing := map[types.UID]*v1.Node{}
	lost := map[types.UID]bool{}
	for node, id := range surveyed {
		if absent[id] {
			missing[node.UID] = node
		}
		if absent[id] && !expectedToGo(node) {
			lost[node.UID] = true
		}
	}
	for uid := range b.allowed {
		lost[uid] = true
		fleet[uid] = true
	}
	noneVisible := len(surveyed) > 1 && len(missing) == len(surveyed)
	halted := noneVisible || len(lost) > max(brakeMinimum, len(fleet)/brakeShare)
	b.noteMissing(missing)
	sound := b.seesReadyNodes(surveyed)

	deletable := map[types.UID]bool{}
	for _, uid := range candidates {
		delete(b.kept, uid)
		released := sound && time.Since(b.missingSince[uid]) >= brakeDelay
		node := missing[uid]
		switch {
		case node == nil:
		case expectedToGo(node):
			deletable[uid] = true
		// A node that a person has released still counts as lost. Otherwise its release would free the others too.
		case !halted || released || node.Annotations[AnnotationAllowDeletion] == "true":
			deletable[uid] = true
			b.allowed[uid] = time.Now()
		default:
			b.kept[uid] = true
			b.options.Recorder.Eventf(node, v1.EventTypeWarning, reasonDeletionHalted,
				"Instance %s is gone, but the node is kept, because the instances of %d of %d nodes vanished at once. "+
					"It goes after %s if the instances of the ready nodes are visible. "+
					"Otherwise check the credential's account and resource group; if the loss is real, annotate the node with %s=true",
				surveyed[node], len(lost), len(fleet), brakeDelay, AnnotationAllowDeletion)
		}
	}
	return deletable, nil
}

func (b *brake) noteMissing(missing map[types.UID]*v1.Node) {
	since := make(map[types.UID]time.Time, len(missing))
	for uid := range missing {
		since[uid] = cmp.Or(b.missingSince[uid], time.Now())
	}
	b.missingSince = since
}

// seesReadyNodes reports whether some ready node's instance is visible, and no node has stayed ready without one.
func (b *brake) seesReadyNodes(surveyed map[*v1.Node]string) bool {
	seesSome := false
	for node := range surveyed {
		since, missing := b.missingSince[node.UID]
		switch {
		case nodeinfo.Condition(node, v1.NodeReady) != v1.ConditionTrue:
		case !missing:
			seesSome = true
		case time.Since(since) > readyGrace:
			return false
		}
	}
	return seesSome
}

func (b *brake) keepsSome() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.kept) > 0
}

// expectedToGo reports whether the node is being deleted, or the cluster autoscaler has announced its end.
func expectedToGo(node *v1.Node) bool {
	return node.DeletionTimestamp != nil || nodeinfo.HasTaint(node, "ToBeDeletedByClusterAutoscaler")
}

func (b *brake) forget(node *v1.Node) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.kept, node.UID)
	delete(b.missingSince, node.UID)
}

// updateGauge drops the kept nodes that have since recovered, or were deleted or excluded.
func (b *brake) updateGauge(nodes []*v1.Node) {
	b.mu.Lock()
	defer b.mu.Unlock()
	still := map[types.UID]bool{}
	for _, node := range nodes {
		if b.kept[node.UID] && !nodeinfo.IsExcluded(node) && nodeinfo.Condition(node, v1.NodeReady) == v1.ConditionUnknown {
			still[node.UID] = true
		}
	}
	b.kept = still
	b.gauge.Set(float64(len(still)))
}
