package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/instances"
)

var errChanged = errors.New("the node has changed since its instance was looked up")

// limits are what one stock controller may do to nodes.
type limits struct {
	// deletable holds the only nodes that can be deleted.
	deletable *suspects
	// keepsStatus, if set, names the nodes whose status is not to be written.
	keepsStatus func(name string) bool
}

// guard returns the client of a stock controller.
func guard(options Options, limits limits) kubernetes.Interface {
	core := options.Client.CoreV1()
	return guardedClient{options.Client, guardedCore{core, guardedNodes{core.Nodes(), limits, options}}}
}

type guardedClient struct {
	kubernetes.Interface
	core guardedCore
}

func (c guardedClient) CoreV1() typedcore.CoreV1Interface { return c.core }

type guardedCore struct {
	typedcore.CoreV1Interface
	nodes guardedNodes
}

func (c guardedCore) Nodes() typedcore.NodeInterface { return c.nodes }

func (c guardedCore) Events(namespace string) typedcore.EventInterface {
	return mutedEvents{c.CoreV1Interface.Events(namespace)}
}

// mutedEvents drops the stock controllers' events. Ours say the same, under
// the reasons that existing alerts match.
type mutedEvents struct{ typedcore.EventInterface }

func (mutedEvents) CreateWithEventNamespace(event *v1.Event) (*v1.Event, error) { return event, nil }

func (mutedEvents) PatchWithEventNamespace(event *v1.Event, _ []byte) (*v1.Event, error) {
	return event, nil
}

type guardedNodes struct {
	typedcore.NodeInterface
	limits
	options Options
}

// PatchStatus is how the stock route controller writes NetworkUnavailable.
func (n guardedNodes) PatchStatus(ctx context.Context, name string, data []byte) (*v1.Node, error) {
	if n.keepsStatus != nil && n.keepsStatus(name) {
		return n.options.Nodes.Lister().Get(name)
	}
	return n.NodeInterface.PatchStatus(ctx, name, data)
}

// Update is how the stock controller initialises a node. It becomes a patch of
// the three fields concerned: existing roles may lack the verb update, and a
// cached node is not whole.
func (n guardedNodes) Update(ctx context.Context, node *v1.Node, _ metav1.UpdateOptions) (*v1.Node, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion"`
			Labels          map[string]string `json:"labels,omitempty"`
		} `json:"metadata"`
		Spec struct {
			ProviderID string     `json:"providerID,omitempty"`
			Taints     []v1.Taint `json:"taints"`
		} `json:"spec"`
	}
	cache := n.options.Nodes.Lister()
	cached, err := cache.Get(node.Name)
	if err != nil {
		return nil, err
	}
	patch.Metadata.ResourceVersion = node.ResourceVersion
	patch.Metadata.Labels = maps.Clone(node.Labels)
	maps.DeleteFunc(patch.Metadata.Labels, func(key, value string) bool { return cached.Labels[key] == value })
	patch.Spec.ProviderID = node.Spec.ProviderID
	patch.Spec.Taints = node.Spec.Taints
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding the patch of node %s: %w", node.Name, err)
	}
	start := time.Now()
	patched, err := n.Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
	switch {
	case err == nil:
		n.options.Metrics.NodeLatency.WithLabelValues(metrics.VerbRemoveTaint).Observe(metrics.Milliseconds(time.Since(start)))
		// The node is queued again by now, and would be looked up twice if the cache still showed the taint.
		instances.AwaitCache(ctx, cache, node, func(cached *v1.Node) bool { return !nodeinfo.IsUninitialized(cached) })
	case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil:
		n.options.Recorder.Eventf(node, v1.EventTypeWarning, "SyncNodeFailed", "Cannot remove the node's taint: %v", err)
	}
	return patched, err
}

// Delete deletes only the very node that was judged, and only if a fresh read shows it still silent and still ours.
func (n guardedNodes) Delete(ctx context.Context, name string, _ metav1.DeleteOptions) error {
	if n.deletable == nil || n.deletable.known[name] == nil {
		return errChanged
	}
	judged := n.deletable.known[name]
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		fresh, err := n.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		_, managed := nodeinfo.ManagedInstance(fresh)
		if !managed || fresh.UID != judged.UID || nodeinfo.Condition(fresh, v1.NodeReady) != v1.ConditionUnknown {
			return errChanged
		}
		return n.NodeInterface.Delete(ctx, name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &fresh.UID, ResourceVersion: &fresh.ResourceVersion},
		})
	})
	switch {
	case err == nil:
		n.options.Recorder.Eventf(judged, v1.EventTypeNormal, "DeletedNode",
			"Deleted the node, because instance %s no longer exists", judged.Spec.ProviderID)
	case apierrors.IsNotFound(err):
		return nil
	case !errors.Is(err, errChanged) && ctx.Err() == nil:
		n.options.Recorder.Eventf(judged, v1.EventTypeWarning, "DeleteNodeFailed", "Cannot delete the node: %v", err)
	}
	return err
}
