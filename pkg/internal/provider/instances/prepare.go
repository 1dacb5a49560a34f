package instances

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/retry"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

const (
	cachePoll    = 20 * time.Millisecond
	cacheTimeout = 10 * time.Second
)

var errReplaced = errors.New("the node was replaced by another of the same name")

// prepare does all that must be true before the stock controller removes a node's taint.
func (i *Instances) prepare(ctx context.Context, node *v1.Node, instance ecs.Instance, metadata *cloudprovider.InstanceMetadata) error {
	forwardingErr := i.allowForwarding(ctx, node, instance)

	// The stock controller writes the labels along with the taint, in one
	// request, but does not overwrite additional labels.
	overwrite := false
	for key, value := range metadata.AdditionalLabels {
		current, ok := node.Labels[key]
		overwrite = overwrite || ok && current != value
	}
	var labelErr error
	if overwrite || forwardingErr != nil {
		labelErr = i.writeLabels(ctx, node, metadata)
	}
	return errors.Join(forwardingErr, labelErr, i.writeStatus(ctx, node, metadata.NodeAddresses))
}

// refresh keeps an initialised node current, and makes up for what its initialisation was not allowed to do.
func (i *Instances) refresh(ctx context.Context, node *v1.Node, instance ecs.Instance, metadata *cloudprovider.InstanceMetadata) error {
	err := errors.Join(i.writeLabels(ctx, node, metadata), i.writeStatus(ctx, node, metadata.NodeAddresses))
	if checkPending(node) {
		err = errors.Join(err, i.allowForwarding(ctx, node, instance))
	}
	return err
}

// writeLabels overwrites the labels that differ, and never removes one.
func (i *Instances) writeLabels(ctx context.Context, node *v1.Node, metadata *cloudprovider.InstanceMetadata) error {
	changed := labelsOf(metadata)
	maps.DeleteFunc(changed, func(key, value string) bool { return node.Labels[key] == value })
	if len(changed) == 0 {
		return nil
	}
	body, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: node.UID, Labels: changed}})
	if err == nil {
		_, err = i.options.Client.Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the node's labels: %w", err)
	}
	return nil
}

// setField is one step of a JSON patch. A strategic merge patch will not do:
// it merges addresses by type, and reorders those that share one.
type setField struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func set(path string, value any) setField { return setField{Op: "add", Path: path, Value: value} }

// writeStatus writes the addresses, and a new node's NetworkUnavailable, in one request.
func (i *Instances) writeStatus(ctx context.Context, node *v1.Node, addresses []v1.NodeAddress) error {
	read := func() (*v1.Node, error) { return i.options.Nodes.Get(node.Name) }
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := read()
		read = func() (*v1.Node, error) { return i.options.Client.Get(ctx, node.Name, metav1.GetOptions{}) }
		if err != nil {
			return err
		}
		if current.UID != node.UID {
			return errReplaced
		}
		changes := i.statusChanges(current, addresses)
		if len(changes) == 0 {
			return nil
		}
		// Without the version, a stale copy could undo the condition of a node that has just got its route.
		body, err := json.Marshal(append(changes, set("/metadata/resourceVersion", current.ResourceVersion)))
		if err == nil {
			_, err = i.options.Client.Patch(ctx, node.Name, types.JSONPatchType, body, metav1.PatchOptions{}, "status")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("writing the node's status: %w", err)
	}
	// The stock controller writes next, from the cache. Waiting saves it a conflict.
	AwaitCache(ctx, i.options.Nodes, node, func(cached *v1.Node) bool { return len(i.statusChanges(cached, addresses)) == 0 })
	return nil
}

// AwaitCache gives a write some time to reach the node cache. That only saves work, so it cannot fail.
func AwaitCache(ctx context.Context, nodes corelisters.NodeLister, node *v1.Node, arrived func(*v1.Node) bool) {
	_ = wait.PollUntilContextTimeout(ctx, cachePoll, cacheTimeout, true, func(context.Context) (bool, error) {
		cached, err := nodes.Get(node.Name)
		return err == nil && (cached.UID != node.UID || arrived(cached)), err
	})
}

func (i *Instances) statusChanges(node *v1.Node, addresses []v1.NodeAddress) []setField {
	var changes []setField
	if len(addresses) > 0 && !slices.Equal(node.Status.Addresses, addresses) {
		changes = append(changes, set("/status/addresses", addresses))
	}
	awaitsRoute := i.options.CloudRoutes && nodeinfo.IsUninitialized(node) && !nodeinfo.IsExcluded(node)
	if !awaitsRoute || nodeinfo.Condition(node, v1.NodeNetworkUnavailable) != "" {
		return changes
	}
	now := metav1.Now()
	unrouted := v1.NodeCondition{
		Type: v1.NodeNetworkUnavailable, Status: v1.ConditionTrue, Reason: "NoRouteCreated", Message: "Node created without a route",
		LastHeartbeatTime: now, LastTransitionTime: now,
	}
	if len(node.Status.Conditions) == 0 {
		return append(changes, set("/status/conditions", []v1.NodeCondition{unrouted}))
	}
	return append(changes, set("/status/conditions/-", unrouted))
}
