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
	"k8s.io/client-go/util/retry"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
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

// allowForwarding turns off the source/destination check, which drops the packets of routed pods.
func (i *Instances) allowForwarding(ctx context.Context, node *v1.Node, instance ecs.Instance) error {
	if i.options.KeepSourceDestCheck || instance.PrimaryInterfaceID == "" {
		return nil
	}
	on, _, err := get(ctx, i.checks, primaryInterface{instance.Region, instance.PrimaryInterfaceID})
	if on {
		err = i.options.ECS.DisableSourceDestCheck(ctx, instance.Region, instance.PrimaryInterfaceID)
	}
	switch {
	case err == nil:
		return nil
	case openapi.IsPermission(err):
		// Many existing roles lack this permission, and it must not keep every new node out of the cluster.
		i.options.Recorder.Eventf(node, v1.EventTypeWarning, reasonSourceDestCheck,
			"The source/destination check of %s is left as it is; while it is on, it can drop pod traffic: %v", instance.PrimaryInterfaceID, err)
		return nil
	}
	return fmt.Errorf("turning off the source/destination check of %s: %w", instance.PrimaryInterfaceID, err)
}

// patchMeta holds the preconditions of a patch, and any labels.
type patchMeta struct {
	UID             types.UID         `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
}

// patchAddress is an address, or the directive that makes a list replace the old one.
type patchAddress struct {
	*v1.NodeAddress
	Directive string `json:"$patch,omitempty"`
}

type patchStatus struct {
	Addresses  []patchAddress     `json:"addresses,omitempty"`
	Conditions []v1.NodeCondition `json:"conditions,omitempty"`
}

type nodePatch struct {
	Metadata patchMeta   `json:"metadata"`
	Status   patchStatus `json:"status,omitzero"`
}

func (i *Instances) patch(ctx context.Context, name string, patch nodePatch, subresource ...string) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = i.options.Client.Patch(ctx, name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, subresource...)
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
	if err := i.patch(ctx, node.Name, nodePatch{Metadata: patchMeta{UID: node.UID, Labels: changed}}); err != nil {
		return fmt.Errorf("writing the node's labels: %w", err)
	}
	return nil
}

// writeStatus writes the addresses and NetworkUnavailable in one request.
func (i *Instances) writeStatus(ctx context.Context, node *v1.Node, addresses []v1.NodeAddress) error {
	read := func() (*v1.Node, error) { return i.options.Nodes.Get(node.Name) }
	var outdated string
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := read()
		read = func() (*v1.Node, error) { return i.options.Client.Get(ctx, node.Name, metav1.GetOptions{}) }
		if err != nil {
			return err
		}
		if current.UID != node.UID {
			return errReplaced
		}
		status := i.statusChange(current, addresses)
		if status.Addresses == nil && status.Conditions == nil {
			return nil
		}
		// Without the version, a stale copy could undo the condition of a node that has just got its route.
		outdated = current.ResourceVersion
		return i.patch(ctx, node.Name, nodePatch{Metadata: patchMeta{ResourceVersion: outdated}, Status: status}, "status")
	})
	if err != nil {
		return fmt.Errorf("writing the node's addresses and conditions: %w", err)
	}
	// The stock controller writes next, from the cache. Waiting saves it a
	// conflict, which it would survive; so running out of time is no error.
	_ = wait.PollUntilContextTimeout(ctx, cachePoll, cacheTimeout, true, func(context.Context) (bool, error) {
		cached, err := i.options.Nodes.Get(node.Name)
		return err == nil && (outdated == "" || cached.ResourceVersion != outdated && slices.Equal(cached.Status.Addresses, addresses)), err
	})
	return nil
}

func (i *Instances) statusChange(node *v1.Node, addresses []v1.NodeAddress) patchStatus {
	var status patchStatus
	if !slices.Equal(node.Status.Addresses, addresses) {
		for _, address := range addresses {
			status.Addresses = append(status.Addresses, patchAddress{NodeAddress: &address})
		}
		status.Addresses = append(status.Addresses, patchAddress{Directive: "replace"})
	}
	if i.options.CloudRoutes && !nodeinfo.IsExcluded(node) && nodeinfo.Condition(node, v1.NodeNetworkUnavailable) == "" {
		now := metav1.Now()
		status.Conditions = []v1.NodeCondition{{
			Type: v1.NodeNetworkUnavailable, Status: v1.ConditionTrue, Reason: "NoRouteCreated", Message: "Node created without a route",
			LastHeartbeatTime: now, LastTransitionTime: now,
		}}
	}
	return status
}
