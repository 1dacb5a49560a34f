package ecs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
)

const (
	allProtocols = "ALL"
	allPorts     = "-1/-1"
	inbound      = "ingress"
)

// SecurityGroup is a security group without its rules.
type SecurityGroup struct {
	ID, Name, Description, VPCID, ResourceGroupID string
	Tags                                          map[string]string
}

// Rule is an inbound rule for a range of clients. Source is invalid in a
// rule of any other shape, which can only be someone else's.
type Rule struct {
	ID, Description string
	Source          netip.Prefix
	Accept          bool
	Priority        int
	// Protocol is TCP or UDP in a rule for some ports, and empty in one for all traffic.
	Protocol         string
	FromPort, ToPort int32
}

// SecurityGroupsByTag returns the region's groups that carry the tag.
func (c *Client) SecurityGroupsByTag(ctx context.Context, key, tagValue string) ([]SecurityGroup, error) {
	request := &sdk.DescribeSecurityGroupsRequest{
		RegionId: new(c.Region()), MaxResults: new(int32(MaxBatch)),
		Tag: []*sdk.DescribeSecurityGroupsRequestTag{{Key: &key, Value: &tagValue}},
	}
	var groups []SecurityGroup
	err := openapi.EachPage(describeGroups, func(token string) (string, error) {
		request.NextToken = optional(token)
		response, err := do(ctx, c, openapi.Call{Action: describeGroups}, (*sdk.Client).DescribeSecurityGroupsWithContext, request)
		if err != nil {
			return "", err
		}
		body := value(response.Body)
		if body.SecurityGroups == nil {
			return "", openapi.Incomplete(describeGroups)
		}
		for _, entry := range body.SecurityGroups.SecurityGroup {
			raw := value(entry)
			group := SecurityGroup{
				ID: value(raw.SecurityGroupId), Name: value(raw.SecurityGroupName), Description: value(raw.Description),
				VPCID: value(raw.VpcId), ResourceGroupID: value(raw.ResourceGroupId), Tags: map[string]string{},
			}
			for _, tag := range value(raw.Tags).Tag {
				group.Tags[value(value(tag).TagKey)] = value(value(tag).TagValue)
			}
			// To the cloud, an empty value matches any.
			if got, ok := group.Tags[key]; ok && got == tagValue {
				groups = append(groups, group)
			}
		}
		return value(body.NextToken), nil
	})
	if err != nil {
		return nil, err
	}
	return groups, nil
}

// CreateSecurityGroup creates an enterprise group, by default in the client's VPC, and returns its ID.
func (c *Client) CreateSecurityGroup(ctx context.Context, group SecurityGroup) (string, error) {
	request := &sdk.CreateSecurityGroupRequest{
		RegionId: new(c.Region()), ClientToken: new(openapi.NewToken()), VpcId: new(cmp.Or(group.VPCID, c.vpcID)),
		SecurityGroupType: new("enterprise"), SecurityGroupName: optional(group.Name),
		Description: optional(group.Description), ResourceGroupId: optional(group.ResourceGroupID),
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

// Rules returns a group's inbound rules.
func (c *Client) Rules(ctx context.Context, id string) ([]Rule, error) {
	request := &sdk.DescribeSecurityGroupAttributeRequest{
		RegionId: new(c.Region()), SecurityGroupId: &id, Direction: new(inbound), MaxResults: new(int32(1000)),
	}
	var rules []Rule
	err := openapi.EachPage(describeGroupRules, func(token string) (string, error) {
		request.NextToken = optional(token)
		response, err := do(ctx, c, openapi.Call{Action: describeGroupRules}, (*sdk.Client).DescribeSecurityGroupAttributeWithContext, request)
		if err != nil {
			return "", err
		}
		body := value(response.Body)
		if body.Permissions == nil {
			return "", openapi.Incomplete(describeGroupRules)
		}
		for _, raw := range body.Permissions.Permission {
			rules = append(rules, toRule(value(raw)))
		}
		return value(body.NextToken), nil
	})
	if err != nil {
		return nil, err
	}
	return rules, nil
}

func toRule(raw sdk.DescribeSecurityGroupAttributeResponseBodyPermissionsPermission) Rule {
	rule := Rule{ID: value(raw.SecurityGroupRuleId), Description: value(raw.Description), Accept: strings.EqualFold(value(raw.Policy), "accept")}
	if priority, err := strconv.Atoi(value(raw.Priority)); err == nil {
		rule.Priority = priority
	}
	if cmp.Or(value(raw.SourcePortRange), allPorts) != allPorts || value(raw.DestCidrIp)+value(raw.Ipv6DestCidrIp) != "" {
		return rule
	}
	switch protocol := strings.ToUpper(value(raw.IpProtocol)); {
	case protocol == "TCP" || protocol == "UDP":
		if _, err := fmt.Sscanf(value(raw.PortRange), "%d/%d", &rule.FromPort, &rule.ToPort); err != nil {
			return rule
		}
		rule.Protocol = protocol
	case protocol != allProtocols || value(raw.PortRange) != allPorts:
		return rule
	}
	source := cmp.Or(value(raw.SourceCidrIp), value(raw.Ipv6SourceCidrIp))
	if prefix, err := netip.ParsePrefix(source); err == nil {
		rule.Source = prefix
	} else if address, err := netip.ParseAddr(source); err == nil {
		rule.Source = netip.PrefixFrom(address, address.BitLen())
	}
	return rule
}

// Authorize adds rules to a group. One that exists already is no error.
func (c *Client) Authorize(ctx context.Context, id string, rules []Rule) error {
	for chunk := range slices.Chunk(rules, MaxBatch) {
		request := &sdk.AuthorizeSecurityGroupRequest{RegionId: new(c.Region()), ClientToken: new(openapi.NewToken()), SecurityGroupId: &id}
		for _, rule := range chunk {
			if !rule.Source.IsValid() {
				return fmt.Errorf("a rule for security group %s has no source range", id)
			}
			permission := &sdk.AuthorizeSecurityGroupRequestPermissions{
				IpProtocol: new(allProtocols), PortRange: new(allPorts), Policy: new("drop"),
				Priority: new(strconv.Itoa(rule.Priority)), Description: optional(rule.Description),
			}
			if rule.Protocol != "" {
				permission.IpProtocol, permission.PortRange = &rule.Protocol, new(fmt.Sprintf("%d/%d", rule.FromPort, rule.ToPort))
			}
			if rule.Accept {
				permission.Policy = new("accept")
			}
			if rule.Source.Addr().Is4() {
				permission.SourceCidrIp = new(rule.Source.String())
			} else {
				permission.Ipv6SourceCidrIp = new(rule.Source.String())
			}
			request.Permissions = append(request.Permissions, permission)
		}
		call := openapi.Call{Action: authorizeGroupRules, Resource: id, Idempotent: true}
		if _, err := do(ctx, c, call, (*sdk.Client).AuthorizeSecurityGroupWithContext, request); err != nil {
			return err
		}
	}
	return nil
}

// Revoke removes rules from a group. A rule without an ID is found by what
// it says, at the cost of one read. One that is already gone is no error.
func (c *Client) Revoke(ctx context.Context, id string, rules []Rule) error {
	if !slices.ContainsFunc(rules, func(rule Rule) bool { return rule.ID == "" }) {
		// The cloud refuses the whole call for one absent rule.
		if err := c.revokeByID(ctx, id, rules); !openapi.HasCode(err, "InvalidParam.SecurityGroupRuleId") && !openapi.IsNotFound(err) {
			return err
		}
	}
	present, err := c.Rules(ctx, id)
	if err != nil {
		return err
	}
	return c.revokeByID(ctx, id, slices.DeleteFunc(present, func(found Rule) bool {
		return !slices.ContainsFunc(rules, func(rule Rule) bool { return rule.names(found) })
	}))
}

func (r Rule) names(found Rule) bool {
	if r.ID != "" {
		return r.ID == found.ID
	}
	found.ID, found.Description = "", r.Description
	return r.Source.IsValid() && r == found
}

func (c *Client) revokeByID(ctx context.Context, id string, rules []Rule) error {
	for chunk := range slices.Chunk(rules, MaxBatch) {
		request := &sdk.RevokeSecurityGroupRequest{RegionId: new(c.Region()), ClientToken: new(openapi.NewToken()), SecurityGroupId: &id}
		for _, rule := range chunk {
			request.SecurityGroupRuleId = append(request.SecurityGroupRuleId, &rule.ID)
		}
		call := openapi.Call{Action: revokeGroupRules, Resource: id, Idempotent: true}
		if _, err := do(ctx, c, call, (*sdk.Client).RevokeSecurityGroupWithContext, request); err != nil {
			return err
		}
	}
	return nil
}
