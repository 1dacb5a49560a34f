package ecs

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
)

const interfaceInUse = "InUse"

// networkInterface is the part of an answer that is needed. Each interface comes with all its addresses, and the
// generated client, which decodes by way of generic maps, would take megabytes for one page of them.
type networkInterface struct {
	ID              string `json:"NetworkInterfaceId"`
	SourceDestCheck bool
	Primary         string `json:"PrivateIpAddress"`
	IPv4            struct {
		Set []struct {
			Address string `json:"PrivateIpAddress"`
		} `json:"PrivateIpSet"`
	} `json:"PrivateIpSets"`
	IPv6 struct {
		Set []struct {
			Address string `json:"Ipv6Address"`
		} `json:"Ipv6Set"`
	} `json:"Ipv6Sets"`
}

func (n networkInterface) addresses() []string {
	addresses := []string{n.Primary}
	for _, item := range n.IPv4.Set {
		addresses = append(addresses, item.Address)
	}
	for _, item := range n.IPv6.Set {
		addresses = append(addresses, item.Address)
	}
	return addresses
}

// InterfacesByAddress returns the ID of the attached network interface that
// holds each address in the VPC. An address without one is left out.
func (c *Client) InterfacesByAddress(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]string, error) {
	var v4, v6 []string
	wanted := make(map[netip.Addr]bool, len(addresses))
	for _, address := range addresses {
		switch {
		case wanted[address]:
		case address.Is4():
			v4 = append(v4, address.String())
		case address.Is6():
			v6 = append(v6, address.String())
		}
		wanted[address] = true
	}
	ids := make(map[netip.Addr]string, len(addresses))
	note := func(eni networkInterface) {
		for _, text := range eni.addresses() {
			if address, err := netip.ParseAddr(text); err == nil && wanted[address] {
				ids[address] = eni.ID
			}
		}
	}
	// Filters combine with AND, so each family needs calls of its own.
	filter := openapi.Params{"VpcId": c.vpcID, "Status": interfaceInUse}
	if err := c.eachInterface(ctx, filter, "PrivateIpAddress", v4, note); err != nil {
		return nil, err
	}
	if err := c.eachInterface(ctx, filter, "Ipv6Address", v6, note); err != nil {
		return nil, err
	}
	return ids, nil
}

// SourceDestChecks reports, for each of the interfaces that exists, whether its source/destination check is on.
func (c *Client) SourceDestChecks(ctx context.Context, region string, ids []string) (map[string]bool, error) {
	checks := make(map[string]bool, len(ids))
	err := c.eachInterface(ctx, openapi.Params{"RegionId": region}, "NetworkInterfaceId", ids, func(eni networkInterface) { checks[eni.ID] = eni.SourceDestCheck })
	if err != nil {
		return nil, err
	}
	return checks, nil
}

// DisableSourceDestCheck lets an interface carry traffic for addresses that are not its own.
func (c *Client) DisableSourceDestCheck(ctx context.Context, region, id string) error {
	_, err := do(ctx, c, openapi.Call{Action: modifyInterface, Resource: id, Idempotent: true}, (*sdk.Client).ModifyNetworkInterfaceAttributeWithContext,
		&sdk.ModifyNetworkInterfaceAttributeRequest{RegionId: &region, NetworkInterfaceId: &id, SourceDestCheck: new(false)})
	return err
}

// eachInterface visits the interfaces that pass a filter and match one of the values of a list parameter.
func (c *Client) eachInterface(ctx context.Context, filter openapi.Params, list string, values []string, visit func(networkInterface)) error {
	for chunk := range slices.Chunk(values, MaxBatch) {
		params := maps.Clone(filter)
		params["MaxResults"] = "500"
		for i, item := range chunk {
			params[list+"."+strconv.Itoa(i+1)] = item
		}
		err := openapi.EachPage(describeInterfaces, func(token string) (string, error) {
			if token != "" {
				params["NextToken"] = token
			}
			var page struct {
				NextToken            string
				NetworkInterfaceSets *struct{ NetworkInterfaceSet []networkInterface }
			}
			if err := c.gate.RPC(ctx, openapi.Call{Action: describeInterfaces}, params, &page); err != nil {
				return "", err
			}
			if page.NetworkInterfaceSets == nil {
				return "", openapi.Incomplete(describeInterfaces)
			}
			for _, eni := range page.NetworkInterfaceSets.NetworkInterfaceSet {
				visit(eni)
			}
			return page.NextToken, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
