package instances

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/batch"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

const (
	// gatherWindow is how long the first question of a batch waits for others.
	gatherWindow = 100 * time.Millisecond
	// unpacedCalls lets a few lone questions in a row be answered without delay.
	unpacedCalls = 3
)

// outcome lets one region's failure stay with the nodes of that region.
type outcome[V any] struct {
	value V
	err   error
}

type primaryInterface struct{ region, id string }

// pacedBatcher answers a lone question quickly, but spaces out the calls of a
// steady trickle; while one call waits, the next batch fills.
func pacedBatcher[K comparable, V any](options Options, call func(context.Context, []K) (map[K]V, error)) *batch.Batcher[K, V] {
	pace := rate.NewLimiter(rate.Every(options.Aggregation), unpacedCalls)
	return batch.New(batch.Options{MaxSize: options.BatchSize, Window: gatherWindow}, func(ctx context.Context, keys []K) (map[K]V, error) {
		if len(keys) < options.BatchSize {
			if err := pace.Wait(ctx); err != nil {
				return nil, fmt.Errorf("waiting to call ECS: %w", err)
			}
		}
		return call(ctx, keys)
	})
}

func get[K comparable, V any](ctx context.Context, batcher *batch.Batcher[K, outcome[V]], key K) (V, bool, error) {
	result, found, err := batcher.Get(ctx, key)
	if err == nil {
		err = result.err
	}
	return result.value, found && err == nil, err
}

// readByRegion makes one read for each region that the keys name.
func readByRegion[K comparable, V any](ctx context.Context, keys []K, split func(K) (region, id string),
	read func(ctx context.Context, region string, ids []string) (map[string]V, error),
) map[K]outcome[V] {
	regions := map[string]map[string]K{}
	for _, key := range keys {
		region, id := split(key)
		if regions[region] == nil {
			regions[region] = map[string]K{}
		}
		regions[region][id] = key
	}
	results := make(map[K]outcome[V], len(keys))
	for region, byID := range regions {
		found, err := read(ctx, region, slices.Sorted(maps.Keys(byID)))
		for id, key := range byID {
			if value, ok := found[id]; ok || err != nil {
				results[key] = outcome[V]{value, err}
			}
		}
	}
	return results
}

func (i *Instances) readByID(ctx context.Context, ids []nodeinfo.ProviderID) (map[nodeinfo.ProviderID]outcome[ecs.Instance], error) {
	split := func(id nodeinfo.ProviderID) (string, string) { return id.Region, id.InstanceID }
	return readByRegion(ctx, ids, split, i.options.ECS.Instances), nil
}

func (i *Instances) readChecks(ctx context.Context, interfaces []primaryInterface) (map[primaryInterface]outcome[bool], error) {
	split := func(eni primaryInterface) (string, string) { return eni.region, eni.id }
	return readByRegion(ctx, interfaces, split, i.options.ECS.SourceDestChecks), nil
}

// find returns a node's instance. The node's name counts only if it has neither a provider ID nor an address.
func (i *Instances) find(ctx context.Context, node *v1.Node) (ecs.Instance, error) {
	if node.Spec.ProviderID == "" {
		addresses := ownIPv4Addresses(node)
		if len(addresses) == 0 {
			return i.findByName(ctx, node)
		}
		return i.findByAddress(ctx, addresses)
	}
	id, err := nodeinfo.ParseProviderID(node.Spec.ProviderID)
	if err != nil {
		return ecs.Instance{}, err
	}
	instance, found, err := get(ctx, i.byID, id)
	if err == nil && !found {
		err = fmt.Errorf("%w: ECS does not list %s in region %s, or the credential lacks the RAM permission ecs:DescribeInstances for it",
			cloudprovider.InstanceNotFound, id.InstanceID, id.Region)
	}
	return instance, err
}

func (i *Instances) findByAddress(ctx context.Context, addresses []netip.Addr) (ecs.Instance, error) {
	matches := map[string]ecs.Instance{}
	for _, address := range addresses {
		found, _, err := i.byAddress.Get(ctx, address)
		if err != nil {
			return ecs.Instance{}, err
		}
		for _, instance := range found {
			matches[instance.ID] = instance
		}
	}
	ids := slices.Sorted(maps.Keys(matches))
	switch {
	case len(ids) == 1:
		return matches[ids[0]], nil
	case len(ids) > 1:
		return ecs.Instance{}, fmt.Errorf("the node has no provider ID, and its addresses %v match several instances, %v: "+
			"give the kubelet --provider-id", addresses, ids)
	case i.options.ClusterTag != "":
		return ecs.Instance{}, fmt.Errorf("the node has no provider ID, and no instance in the VPC with the tag %q has the address %v",
			i.options.ClusterTag, addresses)
	}
	return ecs.Instance{}, fmt.Errorf("the node has no provider ID, and no instance in the VPC has the address %v", addresses)
}

// ownIPv4Addresses are the addresses that a node claims by itself. A kubelet
// with an external cloud provider may report its address only in the annotation.
func ownIPv4Addresses(node *v1.Node) []netip.Addr {
	// A malformed annotation is reported once the instance is known.
	addresses, _ := providedAddresses(node)
	for _, reported := range node.Status.Addresses {
		address, err := netip.ParseAddr(reported.Address)
		if err == nil && reported.Type == v1.NodeInternalIP && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return slices.DeleteFunc(addresses, netip.Addr.Is6)
}
