package ecs

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// The types of group.
const basicType, enterpriseType = "normal", "enterprise"

// SecurityGroup is a security group without its rules.
type SecurityGroup struct {
	ID, Name, Description, VPCID, ResourceGroupID string
	Tags                                          map[string]string
	// Basic groups are what the API calls normal. The others are enterprise groups.
	Basic bool
}

// SecurityGroupsByTag returns the region's groups that carry the tag.
func (c *Client) SecurityGroupsByTag(ctx context.Context, key, tagValue string) ([]SecurityGroup, error) {
	filter := []*sdk.DescribeSecurityGroupsRequestTag{{Key: &key, Value: &tagValue}}
	groups, err := c.securityGroups(ctx, &sdk.DescribeSecurityGroupsRequest{Tag: filter})
	// To the cloud, an empty value matches any.
	return slices.DeleteFunc(groups, func(group SecurityGroup) bool {
		got, ok := group.Tags[key]
		return !ok || got != tagValue
	}), err
}

// SecurityGroupsByID returns those of up to MaxBatch groups that exist.
func (c *Client) SecurityGroupsByID(ctx context.Context, ids []string) ([]SecurityGroup, error) {
	if len(ids) == 0 {
		return nil, nil // An empty filter is no filter.
	}
	filter, _ := json.Marshal(ids) // Strings always encode.
	return c.securityGroups(ctx, &sdk.DescribeSecurityGroupsRequest{SecurityGroupIds: new(string(filter))})
}

func (c *Client) securityGroups(ctx context.Context, request *sdk.DescribeSecurityGroupsRequest) ([]SecurityGroup, error) {
	request.RegionId = new(c.Region())
	request.MaxResults = new(int32(MaxBatch))
	var groups []SecurityGroup
	err := openapi.EachPage(describeGroups, func(token string) (string, error) {
		request.NextToken = optional(token)
		response, err := do(ctx, c, openapi.Call{Action: describeGroups}, (*sdk.Client).DescribeSecurityGroupsWithContext, request)
		if err != nil {
			return "", err
		}
		body := value(response.Body)
		for _, entry := range value(body.SecurityGroups).SecurityGroup {
			raw := value(entry)
			group := SecurityGroup{
				ID: value(raw.SecurityGroupId), Name: value(raw.SecurityGroupName), Description: value(raw.Description),
				VPCID: value(raw.VpcId), ResourceGroupID: value(raw.ResourceGroupId), Tags: map[string]string{},
				Basic: value(raw.SecurityGroupType) == basicType,
			}
			for _, tag := range value(raw.Tags).Tag {
				group.Tags[value(value(tag).TagKey)] = value(value(tag).TagValue)
			}
			groups = append(groups, group)
		}
		return value(body.NextToken), nil
	})
	if err != nil {
		return nil, err
	}
	return groups, nil
}

// CreateSecurityGroup creates a group, by default in the client's VPC, and returns its ID.
func (c *Client) CreateSecurityGroup(ctx context.Context, group SecurityGroup) (string, error) {
	request := &sdk.CreateSecurityGroupRequest{
		RegionId: new(c.Region()), ClientToken: new(openapi.NewToken()), VpcId: new(cmp.Or(group.VPCID, c.vpcID)),
		SecurityGroupType: new(enterpriseType), SecurityGroupName: optional(group.Name),
		Description: optional(group.Description), ResourceGroupId: optional(group.ResourceGroupID),
	}
	if group.Basic {
		request.SecurityGroupType = new(basicType)
	}
	for _, key := range slices.Sorted(maps.Keys(group.Tags)) {
		request.Tag = append(request.Tag, &sdk.CreateSecurityGroupRequestTag{Key: &key, Value: new(group.Tags[key])})
	}
	response, err := do(ctx, c, openapi.Call{Action: createGroup, Idempotent: true}, (*sdk.Client).CreateSecurityGroupWithContext, request)
	if err != nil {
		return "", err
	}
	id := value(value(response.Body).SecurityGroupId)
	if id == "" {
		return "", openapi.Incomplete(createGroup)
	}
	return id, nil
}

// DeleteSecurityGroup deletes a group. One that is already gone is no error.
func (c *Client) DeleteSecurityGroup(ctx context.Context, id string) error {
	_, err := do(ctx, c, openapi.Call{Action: deleteGroup, Resource: id, Idempotent: true}, (*sdk.Client).DeleteSecurityGroupWithContext,
		&sdk.DeleteSecurityGroupRequest{RegionId: new(c.Region()), SecurityGroupId: &id})
	if openapi.IsNotFound(err) {
		return nil
	}
	return err
}
