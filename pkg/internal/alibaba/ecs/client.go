// Package ecs reads instances and network interfaces, and manages security groups.
package ecs

import (
	"context"
	"errors"
	"fmt"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"
	"github.com/alibabacloud-go/tea/dara"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// MaxBatch is the most IDs, addresses or rules that ECS takes in one call.
// The methods of Client split longer lists.
const MaxBatch = 100

const (
	describeInstances   openapi.Action = "ecs:DescribeInstances"
	describeInterfaces  openapi.Action = "ecs:DescribeNetworkInterfaces"
	modifyInterface     openapi.Action = "ecs:ModifyNetworkInterfaceAttribute"
	describeGroups      openapi.Action = "ecs:DescribeSecurityGroups"
	describeGroupRules  openapi.Action = "ecs:DescribeSecurityGroupAttribute"
	createGroup         openapi.Action = "ecs:CreateSecurityGroup"
	deleteGroup         openapi.Action = "ecs:DeleteSecurityGroup"
	authorizeGroupRules openapi.Action = "ecs:AuthorizeSecurityGroup"
	revokeGroupRules    openapi.Action = "ecs:RevokeSecurityGroup"
)

// Name is what the API calls ECS.
const Name = "ecs"

// Product describes the API to the client.
func Product() openapi.Product {
	return openapi.Product{
		Name:             Name,
		Version:          "2014-05-26",
		EndpointVariable: "ECS_ENDPOINT",
		Host:             openapi.RegionalHosts(Name, "cn-hangzhou-finance", "cn-north-2-gov-1"),
		Actions: []openapi.Action{
			describeInstances, describeInterfaces, modifyInterface,
			describeGroups, describeGroupRules, createGroup, deleteGroup, authorizeGroupRules, revokeGroupRules,
		},
		ReadRate:  openapi.PerMinute(1000),
		WriteRate: openapi.PerMinute(1000),
		// The vendor says that the count means nothing in a list that is paged by token.
		Details: map[openapi.Action]openapi.Detail{
			describeInstances:  {Uncounted: true},
			describeInterfaces: {Uncounted: true},
			describeGroups:     {Uncounted: true},
			describeGroupRules: {Result: "SecurityGroupId"},
			createGroup:        {Result: "SecurityGroupId"},
		},
	}
}

// Client calls ECS for one VPC. It remembers only where it has seen prefixes, and is safe for concurrent use.
type Client struct {
	api      *openapi.Client
	sdk      *sdk.Client
	vpcID    string
	prefixes *prefixIndex
}

// New returns a client. It makes no call.
func New(api *openapi.Client, vpcID string) (*Client, error) {
	if vpcID == "" {
		// An empty filter is no filter, so addresses would match in any VPC.
		return nil, errors.New("the ECS client needs a VPC ID")
	}
	client, err := sdk.NewClient(api.SDKConfig(Name))
	if err != nil {
		return nil, fmt.Errorf("creating the ECS client: %w", err)
	}
	return &Client{api: api, sdk: client, vpcID: vpcID, prefixes: newPrefixIndex()}, nil
}

// Region is the controller's own region.
func (c *Client) Region() string { return c.api.Region() }

// do makes one call of the generated module, under the rules of openapi.Client.
func do[Request, Response any](ctx context.Context, c *Client, call openapi.Call,
	method func(*sdk.Client, context.Context, *Request, *dara.RuntimeOptions) (*Response, error), request *Request,
) (response *Response, err error) {
	err = c.api.Do(ctx, call, func(ctx context.Context) (err error) {
		client := *c.sdk // The vendor's client writes to itself on every call.
		response, err = method(&client, ctx, request, &dara.RuntimeOptions{})
		return err
	})
	return response, err
}

// value reads an optional field; for a struct, it makes the fields below it safe to read.
func value[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}

// optional leaves an empty parameter out of the request.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
