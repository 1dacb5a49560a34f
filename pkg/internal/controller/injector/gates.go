package injector

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
)

const byVirtual = "virtual"

// missingGates lists the gates of the Services through which a pod is, or may become, a direct backend of one of our balancers.
// If only the Gateways could not be read, it returns the other gates with the error.
func (i *Injector) missingGates(ctx context.Context, pod *v1.Pod) (gates []v1.PodReadinessGate, err error) {
	_, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	own := pod.Namespace == i.options.Account.Namespace && pod.Spec.ServiceAccountName == i.options.Account.Name
	if pod.Spec.HostNetwork || mirror || own || len(pod.Labels) == 0 {
		return nil, nil
	}
	selecting, err := i.selecting(ctx, pod)
	if err != nil || len(selecting) == 0 {
		return nil, err
	}
	// A policy may choose the kind of balancer, and of its backends.
	policy, err := reconcile.WithFreshNamespace(ctx, i.options.Client, i.options.Policy, pod.Namespace)
	if err != nil {
		return nil, err
	}
	var ungated []*v1.Service
	for _, service := range selecting {
		product, ours := i.options.Kinds[policy.Select(service).Serving()]
		direct := false
		if ours {
			// The mode depends on the Service alone.
			if direct, err = i.mayBeDirect(ctx, pod, policy.BuildAlone(product, service).Mode); err != nil {
				return nil, err
			}
		}
		// A companion never writes the gate of another controller's Service, and that one knows no Gateways.
		othersGate := policy.Companion && !ours && service.Spec.Type == v1.ServiceTypeLoadBalancer
		if direct {
			gates = append(gates, v1.PodReadinessGate{ConditionType: podinfo.Gate(service.Name)})
		} else if !othersGate {
			ungated = append(ungated, service)
		}
	}
	if i.options.Gateways == nil || len(ungated) == 0 {
		return gates, nil
	}
	routed, err := i.routed(ctx, pod, ungated)
	for _, name := range routed {
		gates = append(gates, v1.PodReadinessGate{ConditionType: podinfo.Gate(name)})
	}
	return gates, err
}

// selecting lists the Services that select a pod, and whose gates it lacks.
// It is a consistent read, so it holds every Service that was created before the pod.
func (i *Injector) selecting(ctx context.Context, pod *v1.Pod) (selecting []*v1.Service, err error) {
	var options metav1.ListOptions
	if i.options.Gateways == nil { // A route may lead to a Service of any type.
		options.FieldSelector = "spec.type=" + string(v1.ServiceTypeLoadBalancer)
	}
	client := i.options.Client.CoreV1().Services(pod.Namespace)
	list, err := client.List(ctx, options)
	if apierrors.IsBadRequest(err) { // Older API servers do not know the selector.
		list, err = client.List(ctx, metav1.ListOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("list the Services: %w", err)
	}
	for _, service := range list.Items {
		selector := service.Spec.Selector
		selected := len(selector) > 0 && labels.SelectorFromValidatedSet(selector).Matches(labels.Set(pod.Labels))
		if selected && !podinfo.HasGate(pod, service.Name) {
			selecting = append(selecting, &service)
		}
	}
	return selecting, nil
}

// mayBeDirect reports whether a balancer in some mode may have the pod itself as a backend.
func (i *Injector) mayBeDirect(ctx context.Context, pod *v1.Pod, mode endpoints.Mode) (bool, error) {
	if mode == endpoints.PodMode {
		return true, nil
	}
	return i.mayRunVirtually(ctx, pod)
}

// mayRunVirtually reports whether a pod is on a virtual node, or could be put on one. There it is a direct backend in every mode.
func (i *Injector) mayRunVirtually(ctx context.Context, pod *v1.Pod) (bool, error) {
	if !cache.WaitForCacheSync(ctx.Done(), i.nodes.HasSynced) {
		return false, errors.New("the nodes could not be listed yet")
	}
	virtual, err := i.nodes.GetIndexer().IndexKeys(byVirtual, byVirtual)
	return len(virtual) > 0 && (pod.Spec.NodeName == "" || slices.Contains(virtual, pod.Spec.NodeName)), err
}

// newNodeInformer indexes the virtual nodes, and keeps only what marks them as virtual.
// A selector cannot pick them, because a taint alone can mark a node as virtual.
func newNodeInformer(client kubernetes.Interface) (cache.SharedIndexInformer, error) {
	informer := coreinformers.NewNodeInformer(client, 0, cache.Indexers{byVirtual: func(object any) ([]string, error) {
		if node, ok := object.(*v1.Node); ok && nodeinfo.IsVirtual(node) {
			return []string{byVirtual}, nil
		}
		return nil, nil
	}})
	return informer, informer.SetTransform(func(object any) (any, error) {
		node, ok := object.(*v1.Node)
		if !ok {
			return object, nil
		}
		slim := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion}}
		if nodeinfo.IsVirtual(node) {
			slim.Labels = node.Labels
			slim.Spec.Taints = node.Spec.Taints
		}
		return slim, nil
	})
}
