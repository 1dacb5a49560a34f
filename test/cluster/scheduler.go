package cluster

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// placement is a workload on a node. With no owner it stands for the whole node.
type placement struct {
	node  string
	owner types.UID
}

// placements counts pods from the moment that a node is chosen, since the informer hears of a binding too late.
type placements struct {
	byPod  map[types.UID]placement
	counts map[placement]int
}

// set records a pod's node; none forgets the pod.
func (p placements) set(pod *corev1.Pod, node string) {
	count := func(at placement, change int) {
		p.counts[at] += change
		p.counts[placement{node: at.node}] += change
	}
	if old, ok := p.byPod[pod.UID]; ok {
		count(old, -1)
		delete(p.byPod, pod.UID)
	}
	if node != "" {
		p.byPod[pod.UID] = placement{node, ownerOf(pod)}
		count(p.byPod[pod.UID], 1)
	}
}

func ownerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return pod.UID
}

func (k *Kubelet) podChanged(pod *corev1.Pod, deleted bool) {
	k.mu.Lock()
	if deleted || pod.DeletionTimestamp != nil {
		k.placed.set(pod, "")
	} else if pod.Spec.NodeName != "" {
		k.placed.set(pod, pod.Spec.NodeName)
	}
	k.mu.Unlock()
	k.podQueue.Add(keyOf(pod))
}

// schedule binds a pod to the node with the fewest pods of its workload, then the fewest pods, then the first name.
func (k *Kubelet) schedule(ctx context.Context, pod *corev1.Pod) error {
	nodes, err := k.nodes.List(labels.SelectorFromSet(pod.Spec.NodeSelector))
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !fits(pod, node) })
	if len(nodes) == 0 {
		return nil // any change of a node brings the pod back here
	}
	k.mu.Lock()
	k.placed.set(pod, "")
	owner, counts := ownerOf(pod), k.placed.counts
	best := slices.MinFunc(nodes, func(a, b *corev1.Node) int {
		return cmp.Or(
			counts[placement{a.Name, owner}]-counts[placement{b.Name, owner}],
			counts[placement{node: a.Name}]-counts[placement{node: b.Name}],
			cmp.Compare(a.Name, b.Name))
	})
	k.placed.set(pod, best.Name)
	k.mu.Unlock()
	return k.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: best.Name},
	}, metav1.CreateOptions{})
}

func fits(pod *corev1.Pod, node *corev1.Node) bool {
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	repelled := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == "" || t.Key == taint.Key) && (t.Effect == "" || t.Effect == taint.Effect) &&
				(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
		})
	})
	return ready && !repelled && !node.Spec.Unschedulable
}
