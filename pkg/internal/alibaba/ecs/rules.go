package ecs

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

const (
	allProtocols = "ALL"
	allPorts     = "-1/-1"
	inbound      = "ingress"
)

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

// Rules returns a group's inbound rules.
func (c *Client) Rules(ctx context.Context, id string) ([]Rule, error) {
	request := &sdk.DescribeSecurityGroupAttributeRequest{
		RegionId: new(c.Region()), SecurityGroupId: &id, Direction: new(inbound), MaxResults: new(int32(1000)),
	}
	var rules []Rule
	err := openapi.EachPage(describeGroupRules, func(token string) (string, error) {
		request.NextToken = optional(token)
		call := openapi.Call{Action: describeGroupRules}
		response, err := do(ctx, c, call, (*sdk.Client).DescribeSecurityGroupAttributeWithContext, request)
		if err != nil {
			return "", err
		}
		body := value(response.Body)
		for _, raw := range value(body.Permissions).Permission {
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
	rule := Rule{ID: value(raw.SecurityGroupRuleId), Description: value(raw.Description)}
	rule.Accept = strings.EqualFold(value(raw.Policy), "accept")
	if priority, err := strconv.Atoi(value(raw.Priority)); err == nil {
		rule.Priority = priority
	}
	if cmp.Or(value(raw.SourcePortRange), allPorts) != allPorts || value(raw.DestCidrIp)+value(raw.Ipv6DestCidrIp) != "" {
		return rule
	}
	protocol := strings.ToUpper(value(raw.IpProtocol))
	switch {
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

// permission is a rule with a source range, as a request states it.
func (r Rule) permission() *sdk.AuthorizeSecurityGroupRequestPermissions {
	permission := &sdk.AuthorizeSecurityGroupRequestPermissions{
		IpProtocol: new(allProtocols), PortRange: new(allPorts), Policy: new("drop"),
		Priority: new(strconv.Itoa(r.Priority)), Description: optional(r.Description),
	}
	if r.Protocol != "" {
		permission.IpProtocol = &r.Protocol
		permission.PortRange = new(fmt.Sprintf("%d/%d", r.FromPort, r.ToPort))
	}
	if r.Accept {
		permission.Policy = new("accept")
	}
	if r.Source.Addr().Is4() {
		permission.SourceCidrIp = new(r.Source.String())
	} else {
		permission.Ipv6SourceCidrIp = new(r.Source.String())
	}
	return permission
}

// Authorize adds rules to a group. One that exists already is no error.
func (c *Client) Authorize(ctx context.Context, id string, rules []Rule) error {
	for chunk := range slices.Chunk(rules, MaxBatch) {
		request := &sdk.AuthorizeSecurityGroupRequest{RegionId: new(c.Region()), ClientToken: new(openapi.NewToken()), SecurityGroupId: &id}
		for _, rule := range chunk {
			if !rule.Source.IsValid() {
				return fmt.Errorf("a rule for security group %s has no source range", id)
			}
			request.Permissions = append(request.Permissions, rule.permission())
		}
		call := openapi.Call{Action: authorizeGroupRules, Resource: id, Idempotent: true}
		if _, err := do(ctx, c, call, (*sdk.Client).AuthorizeSecurityGroupWithContext, request); err != nil {
			return err
		}
	}
	return nil
}

// Revoke removes rules from a group. A rule without an ID is named by what it says, as a read may not show it yet.
// One that is already gone is no error.
func (c *Client) Revoke(ctx context.Context, id string, rules []Rule) error {
	// One call names its rules either by ID or by content, never both.
	withID := slices.DeleteFunc(slices.Clone(rules), func(rule Rule) bool { return rule.ID == "" })
	withoutID := slices.DeleteFunc(slices.Clone(rules), func(rule Rule) bool { return rule.ID != "" })
	for _, alike := range [][]Rule{withID, withoutID} {
		for chunk := range slices.Chunk(alike, MaxBatch) {
			if err := c.revokePresent(ctx, id, chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// revokePresent splits a call in two if it names an absent rule, because the cloud then refuses the whole call.
func (c *Client) revokePresent(ctx context.Context, id string, rules []Rule) error {
	err := c.revoke(ctx, id, rules)
	if !openapi.HasCode(err, "InvalidParam.SecurityGroupRuleId", "InvalidSecurityGroupRuleId.NotFound",
		"InvalidSecurityGroupRule.RuleNotExist", "InvalidGroupAuthItem.NotFound") {
		return err
	}
	if len(rules) == 1 {
		return nil
	}
	if err := c.revokePresent(ctx, id, rules[:len(rules)/2]); err != nil {
		return err
	}
	return c.revokePresent(ctx, id, rules[len(rules)/2:])
}

func (c *Client) revoke(ctx context.Context, id string, rules []Rule) error {
	request := &sdk.RevokeSecurityGroupRequest{RegionId: new(c.Region()), ClientToken: new(openapi.NewToken()), SecurityGroupId: &id}
	for _, rule := range rules {
		if rule.ID != "" {
			request.SecurityGroupRuleId = append(request.SecurityGroupRuleId, &rule.ID)
			continue
		}
		p := rule.permission()
		request.Permissions = append(request.Permissions, &sdk.RevokeSecurityGroupRequestPermissions{
			IpProtocol: p.IpProtocol, PortRange: p.PortRange, Policy: p.Policy, Priority: p.Priority,
			SourceCidrIp: p.SourceCidrIp, Ipv6SourceCidrIp: p.Ipv6SourceCidrIp,
		})
	}
	call := openapi.Call{Action: revokeGroupRules, Resource: id, Idempotent: true}
	_, err := do(ctx, c, call, (*sdk.Client).RevokeSecurityGroupWithContext, request)
	return err
}
