package node

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
)

// view is the shared node informer, with a lister of its own.
type view struct {
	coreinformers.NodeInformer
	list func() ([]*v1.Node, error)
	get  func(name string) (*v1.Node, error)
}

// listView lists what list returns, for a controller that polls.
func listView(nodes coreinformers.NodeInformer, list func() ([]*v1.Node, error)) view {
	return view{NodeInformer: nodes, list: list, get: nodes.Lister().Get}
}

// filteredView shows each node as show returns it, and hides it if that is nil.
func filteredView(nodes coreinformers.NodeInformer, show func(*v1.Node) *v1.Node) view {
	all := nodes.Lister()
	return view{
		NodeInformer: nodes,
		list: func() ([]*v1.Node, error) {
			listed, err := all.List(labels.Everything())
			for i, node := range listed {
				listed[i] = show(node)
			}
			return slices.DeleteFunc(listed, func(node *v1.Node) bool { return node == nil }), err
		},
		get: func(name string) (*v1.Node, error) {
			node, err := all.Get(name)
			if err != nil {
				return nil, err
			}
			node = show(node)
			if node == nil {
				return nil, apierrors.NewNotFound(v1.Resource("nodes"), name)
			}
			return node, nil
		},
	}
}

func (v view) Lister() corelisters.NodeLister { return v }

func (v view) Get(name string) (*v1.Node, error) { return v.get(name) }

func (v view) List(selector labels.Selector) ([]*v1.Node, error) {
	nodes, err := v.list()
	return slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool { return !selector.Matches(labels.Set(node.Labels)) }), err
}

// resyncing shows every node to its handlers again once a period. That caps
// the stock node controller's backoff, which grows to a quarter of an hour.
type resyncing struct {
	coreinformers.NodeInformer
	period time.Duration
}

func (r resyncing) Informer() cache.SharedIndexInformer {
	return resyncingInformer{r.NodeInformer.Informer(), r.period}
}

type resyncingInformer struct {
	cache.SharedIndexInformer
	period time.Duration
}

func (r resyncingInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return r.AddEventHandlerWithResyncPeriod(handler, r.period)
}

// subset returns what lists the nodes that match. An index keeps them, so that a poll need not go over all nodes.
func subset(nodes coreinformers.NodeInformer, name string, matches func(*v1.Node) bool) (func() []*v1.Node, error) {
	keys := func(node *v1.Node) []string {
		if matches(node) {
			return []string{name}
		}
		return nil
	}
	informer := nodes.Informer()
	if err := informer.AddIndexers(cache.Indexers{name: kubeview.Index(keys)}); err != nil {
		return nil, fmt.Errorf("indexing the %s nodes: %w", name, err)
	}
	return func() []*v1.Node { return kubeview.Indexed[v1.Node](informer, name, name) }, nil
}
