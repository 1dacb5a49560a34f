// Package vpc reads a VPC's ranges and vSwitches, and manages its routes and elastic addresses.
package vpc

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/alibabacloud-go/tea/dara"
	sdk "github.com/alibabacloud-go/vpc-20160428/v6/client"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

const pageSize = 50

const (
	describeVPC       openapi.Action = "vpc:DescribeVpcAttribute"
	describeVSwitches openapi.Action = "vpc:DescribeVSwitches"
	describeEIPs      openapi.Action = "vpc:DescribeEipAddresses"
	associateEIP      openapi.Action = "vpc:AssociateEipAddress"
	unassociateEIP    openapi.Action = "vpc:UnassociateEipAddress"
	describeTables    openapi.Action = "vpc:DescribeRouteTableList"
	describeRoutes    openapi.Action = "vpc:DescribeRouteEntryList"
	createRoutes      openapi.Action = "vpc:CreateRouteEntries"
	deleteRoutes      openapi.Action = "vpc:DeleteRouteEntries"
	createRoute       openapi.Action = "vpc:CreateRouteEntry"
	deleteRoute       openapi.Action = "vpc:DeleteRouteEntry"
)

// Name is what the API calls VPC.
const Name = "vpc"

// Product describes the API to the client.
func Product() openapi.Product {
	return openapi.Product{
		Name:             Name,
		Version:          "2016-04-28",
		EndpointVariable: "VPC_ENDPOINT",
		Host:             openapi.RegionalHosts(Name, "cn-hangzhou-finance", "cn-north-2-gov-1"),
		Actions: []openapi.Action{
			describeVPC, describeVSwitches, describeEIPs, associateEIP, unassociateEIP,
			describeTables, describeRoutes, createRoutes, deleteRoutes, createRoute, deleteRoute,
		},
		ReadRate:  openapi.PerMinute(300),
		WriteRate: openapi.PerMinute(300),
		Details:   map[openapi.Action]openapi.Detail{describeVPC: {Result: "VpcId"}},
	}
}

// Client calls the API for one VPC. It keeps no cache and is safe for concurrent use.
type Client struct {
	api   *openapi.Client
	sdk   *sdk.Client
	vpcID string
}

// New returns a client. It makes no call.
func New(api *openapi.Client, vpcID string) (*Client, error) {
	if vpcID == "" {
		// An empty filter is no filter, so lists would cover every VPC.
		return nil, errors.New("the VPC client needs a VPC ID")
	}
	client, err := sdk.NewClient(api.SDKConfig(Name))
	if err != nil {
		return nil, fmt.Errorf("creating the VPC client: %w", err)
	}
	return &Client{api: api, sdk: client, vpcID: vpcID}, nil
}

// VSwitch is a subnet of the VPC.
type VSwitch struct {
	ID, Zone, RouteTableID string
	FreeAddresses          int
}

// VSwitches returns all vSwitches of the VPC.
func (c *Client) VSwitches(ctx context.Context) ([]VSwitch, error) {
	return pages(func(page int32) ([]VSwitch, *int32, error) {
		response, err := do(ctx, c, openapi.Call{Action: describeVSwitches}, (*sdk.Client).DescribeVSwitchesWithOptions,
			&sdk.DescribeVSwitchesRequest{RegionId: c.region(), VpcId: &c.vpcID, PageNumber: &page, PageSize: new(int32(pageSize))})
		if err != nil {
			return nil, nil, err
		}
		body := value(response.Body)
		var found []VSwitch
		for _, raw := range present(value(body.VSwitches).VSwitch) {
			vSwitch := VSwitch{ID: text(raw.VSwitchId), Zone: text(raw.ZoneId), FreeAddresses: int(value(raw.AvailableIpAddressCount))}
			vSwitch.RouteTableID = text(value(raw.RouteTable).RouteTableId)
			found = append(found, vSwitch)
		}
		return found, body.TotalCount, nil
	})
}

// CIDRs returns the VPC's primary, secondary and IPv6 ranges.
func (c *Client) CIDRs(ctx context.Context) ([]netip.Prefix, error) {
	response, err := do(ctx, c, openapi.Call{Action: describeVPC}, (*sdk.Client).DescribeVpcAttributeWithOptions,
		&sdk.DescribeVpcAttributeRequest{RegionId: c.region(), VpcId: &c.vpcID})
	if err != nil {
		return nil, err
	}
	body := response.Body
	if body == nil || text(body.CidrBlock) == "" {
		return nil, openapi.Incomplete(describeVPC)
	}
	blocks := []*string{body.CidrBlock}
	blocks = append(blocks, value(body.SecondaryCidrBlocks).SecondaryCidrBlock...)
	blocks = append(blocks, body.Ipv6CidrBlock)
	for _, block := range present(value(body.Ipv6CidrBlocks).Ipv6CidrBlock) {
		blocks = append(blocks, block.Ipv6CidrBlock)
	}
	var ranges []netip.Prefix
	for _, block := range blocks {
		if prefix, err := netip.ParsePrefix(text(block)); err == nil && !slices.Contains(ranges, prefix) {
			ranges = append(ranges, prefix)
		}
	}
	return ranges, nil
}

func (c *Client) region() *string { return new(c.api.Region()) }

// do makes one call of the generated module, under the rules of openapi.Client.
// These calls take no context, so the timeout in SDKConfig bounds them.
func do[Request, Response any](ctx context.Context, c *Client, call openapi.Call,
	method func(*sdk.Client, *Request, *dara.RuntimeOptions) (*Response, error), request *Request,
) (response *Response, err error) {
	err = c.api.Do(ctx, call, func(context.Context) (err error) {
		client := *c.sdk // The vendor's client writes to itself on every call.
		response, err = method(&client, request, &dara.RuntimeOptions{})
		return err
	})
	return response, err
}

// pages collects numbered pages of pageSize items.
func pages[T any](read func(page int32) (items []T, total *int32, err error)) ([]T, error) {
	var all []T
	for page := int32(1); ; page++ {
		items, total, err := read(page)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if len(items) == 0 || total != nil && len(all) >= int(*total) || total == nil && len(items) < pageSize {
			return all, nil
		}
	}
}

func text(field *string) string { return ptr.Deref(field, "") }

// value makes the fields below an optional one safe to read.
func value[T any](field *T) T {
	var zero T
	return ptr.Deref(field, zero)
}

// present drops the nulls of a list.
func present[T any](list []*T) []*T {
	return slices.DeleteFunc(list, func(item *T) bool { return item == nil })
}
