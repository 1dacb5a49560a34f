package ecs

import (
	"context"
	"net/netip"
	"slices"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"
	"github.com/alibabacloud-go/tea/dara"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
)

const interfaceInUse = "InUse"

type rawInterface = sdk.DescribeNetworkInterfacesResponseBodyNetworkInterfaceSetsNetworkInterfaceSet

// InterfacesByAddress returns the ID of the attached network interface that
// holds each address in the VPC. An address without one is left out.
func (c *Client) InterfacesByAddress(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]string, error) {
	var v4, v6 []*string
	wanted := make(map[netip.Addr]bool, len(addresses))
	for _, address := range addresses {
		switch {
		case wanted[address]:
		case address.Is4():
			v4 = append(v4, new(address.String()))
		case address.Is6():
			v6 = append(v6, new(address.String()))
		}
		wanted[address] = true
	}
	// Filters combine with AND, so each family needs calls of its own.
	var requests []*sdk.DescribeNetworkInterfacesRequest
	for chunk := range slices.Chunk(v4, MaxBatch) {
		requests = append(requests, &sdk.DescribeNetworkInterfacesRequest{PrivateIpAddress: chunk})
	}
	for chunk := range slices.Chunk(v6, MaxBatch) {
		requests = append(requests, &sdk.DescribeNetworkInterfacesRequest{Ipv6Address: chunk})
	}

	ids := make(map[netip.Addr]string, len(addresses))
	for _, request := range requests {
		request.VpcId, request.Status = &c.vpcID, new(interfaceInUse)
		found, err := c.listInterfaces(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, eni := range found {
			for _, address := range addressesOf(eni) {
				if wanted[address] {
					ids[address] = value(eni.NetworkInterfaceId)
				}
			}
		}
	}
	return ids, nil
}

func addressesOf(eni rawInterface) []netip.Addr {
	addresses := appendAddresses(nil, eni.PrivateIpAddress)
	for _, set := range value(eni.PrivateIpSets).PrivateIpSet {
		addresses = appendAddresses(addresses, value(set).PrivateIpAddress)
	}
	for _, set := range value(eni.Ipv6Sets).Ipv6Set {
		addresses = appendAddresses(addresses, value(set).Ipv6Address)
	}
	return addresses
}

// SourceDestChecks reports, for each of the interfaces that exists, whether its source/destination check is on.
func (c *Client) SourceDestChecks(ctx context.Context, region string, ids []string) (map[string]bool, error) {
	checks := make(map[string]bool, len(ids))
	for chunk := range slices.Chunk(ids, MaxBatch) {
		found, err := c.listInterfaces(ctx, &sdk.DescribeNetworkInterfacesRequest{RegionId: &region, NetworkInterfaceId: dara.StringSlice(chunk)})
		if err != nil {
			return nil, err
		}
		for _, eni := range found {
			checks[value(eni.NetworkInterfaceId)] = value(eni.SourceDestCheck)
		}
	}
	return checks, nil
}

// DisableSourceDestCheck lets an interface carry traffic for addresses that are not its own.
func (c *Client) DisableSourceDestCheck(ctx context.Context, region, id string) error {
	_, err := do(ctx, c, openapi.Call{Action: modifyInterface, Resource: id, Idempotent: true}, (*sdk.Client).ModifyNetworkInterfaceAttributeWithContext,
		&sdk.ModifyNetworkInterfaceAttributeRequest{RegionId: &region, NetworkInterfaceId: &id, SourceDestCheck: new(false)})
	return err
}

func (c *Client) listInterfaces(ctx context.Context, request *sdk.DescribeNetworkInterfacesRequest) ([]rawInterface, error) {
	if request.RegionId == nil {
		request.RegionId = new(c.Region())
	}
	request.MaxResults = new(int32(500))
	var interfaces []rawInterface
	for {
		response, err := do(ctx, c, openapi.Call{Action: describeInterfaces}, (*sdk.Client).DescribeNetworkInterfacesWithContext, request)
		if err != nil {
			return nil, err
		}
		body := value(response.Body)
		if body.NetworkInterfaceSets == nil {
			return nil, errIncomplete(describeInterfaces)
		}
		for _, raw := range body.NetworkInterfaceSets.NetworkInterfaceSet {
			interfaces = append(interfaces, value(raw))
		}
		if request.NextToken = optional(value(body.NextToken)); request.NextToken == nil {
			return interfaces, nil
		}
	}
}
