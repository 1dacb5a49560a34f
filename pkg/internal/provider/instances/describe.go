package instances

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	cloudprovider "k8s.io/cloud-provider"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

const (
	labelChargeType   = "node.alibabacloud.com/instance-charge-type"
	labelSpotStrategy = "node.alibabacloud.com/spot-strategy"
	labelNodePool     = "node.alibabacloud.com/nodepool-id"
	tagNodePool       = "ack.alibabacloud.com/nodepool-id"
)

// describe says what a node should show of its instance.
func describe(node *v1.Node, instance ecs.Instance, alwaysIPv6 bool) (*cloudprovider.InstanceMetadata, error) {
	addresses, err := addressesOf(node, instance, alwaysIPv6)
	if err != nil {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID:    nodeinfo.ProviderID{Region: instance.Region, InstanceID: instance.ID}.String(),
		InstanceType:  instance.Type,
		Zone:          instance.Zone,
		Region:        instance.Region,
		NodeAddresses: addresses,
		AdditionalLabels: usable(map[string]string{
			labelChargeType:   instance.ChargeType,
			labelSpotStrategy: instance.SpotStrategy,
			labelNodePool:     instance.Tags[tagNodePool],
		}),
	}, nil
}

// labelsOf returns every label that the metadata stands for.
func labelsOf(metadata *cloudprovider.InstanceMetadata) map[string]string {
	all := usable(map[string]string{
		v1.LabelInstanceTypeStable: metadata.InstanceType, v1.LabelInstanceType: metadata.InstanceType,
		v1.LabelTopologyZone: metadata.Zone, v1.LabelFailureDomainBetaZone: metadata.Zone,
		v1.LabelTopologyRegion: metadata.Region, v1.LabelFailureDomainBetaRegion: metadata.Region,
	})
	maps.Copy(all, metadata.AdditionalLabels)
	return all
}

// usable drops empty values, and those that would make the API server refuse
// the whole node: a tag can hold any text.
func usable(labels map[string]string) map[string]string {
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" || len(validation.IsValidLabelValue(value)) > 0 })
	return labels
}

// addressesOf lists external addresses, internal ones, then the node's own
// host name. Those that the kubelet was given with --node-ip move to the front.
func addressesOf(node *v1.Node, instance ecs.Instance, alwaysIPv6 bool) ([]v1.NodeAddress, error) {
	provided, err := providedAddresses(node)
	if err != nil {
		return nil, err
	}
	var all []v1.NodeAddress
	add := func(kind v1.NodeAddressType, addresses []netip.Addr) {
		for _, address := range addresses {
			all = append(all, v1.NodeAddress{Type: kind, Address: address.String()})
		}
	}
	add(v1.NodeExternalIP, instance.Public)
	add(v1.NodeInternalIP, instance.Private)
	if alwaysIPv6 || slices.ContainsFunc(provided, netip.Addr.Is6) ||
		slices.ContainsFunc(nodeinfo.PodCIDRs(node), func(p netip.Prefix) bool { return p.Addr().Is6() }) {
		add(v1.NodeInternalIP, instance.IPv6)
	}

	var first []v1.NodeAddress
	for _, address := range provided {
		at := slices.IndexFunc(all, func(a v1.NodeAddress) bool { return a.Address == address.String() })
		if at < 0 {
			return nil, fmt.Errorf("the kubelet's --node-ip %s is not an address of instance %s, which has %v",
				address, instance.ID, slices.Concat(instance.Public, instance.Private, instance.IPv6))
		}
		first = append(first, all[at])
		all = slices.Delete(all, at, at+1)
	}
	for _, address := range node.Status.Addresses {
		if address.Type == v1.NodeHostName {
			all = append(all, address)
		}
	}
	return append(first, all...), nil
}

// providedAddresses reads the kubelet's --node-ip: one address, or one of each family.
func providedAddresses(node *v1.Node) ([]netip.Addr, error) {
	text := node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr]
	if text == "" {
		return nil, nil
	}
	var addresses []netip.Addr
	for item := range strings.SplitSeq(text, ",") {
		address, err := netip.ParseAddr(strings.TrimSpace(item))
		if err != nil || slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Is4() == address.Is4() }) {
			return nil, fmt.Errorf("annotation %s is %q, but must be one IP address, or one of each family",
				cloudapi.AnnotationAlphaProvidedIPAddr, text)
		}
		addresses = append(addresses, address)
	}
	// 0.0.0.0 and :: only state a preference of family.
	return slices.DeleteFunc(addresses, netip.Addr.IsUnspecified), nil
}
