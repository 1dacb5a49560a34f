package ecs

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
)

// Instance is what the controller needs to know of an ECS instance.
type Instance struct {
	ID, Region, Zone, Type   string
	Status                   string
	ChargeType, SpotStrategy string
	VPCID, VSwitchID         string
	PrimaryInterfaceID       string
	// Public holds the fixed public addresses, then the elastic one.
	Public []netip.Addr
	// Private holds the classic-network addresses, then those in the VPC.
	Private []netip.Addr
	// IPv6 holds the IPv6 addresses of the primary interface.
	IPv6 []netip.Addr
	Tags map[string]string
}

// Stopped reports whether the instance is shut down.
func (i Instance) Stopped() bool { return i.Status == "Stopped" }

// Instances returns those of the instances that the credential can see in the
// region, by ID. A missing permission gives no error but an empty result: see CheckInstanceAccess.
func (c *Client) Instances(ctx context.Context, region string, ids []string) (map[string]Instance, error) {
	byID := make(map[string]Instance, len(ids))
	for chunk := range slices.Chunk(ids, MaxBatch) {
		list, err := json.Marshal(chunk)
		if err != nil {
			return nil, fmt.Errorf("encoding instance IDs: %w", err)
		}
		found, err := c.listInstances(ctx, &sdk.DescribeInstancesRequest{RegionId: &region, InstanceIds: new(string(list))})
		if err != nil {
			return nil, err
		}
		for _, instance := range found {
			if slices.Contains(chunk, instance.ID) {
				byID[instance.ID] = instance
			}
		}
	}
	return byID, nil
}

// InstancesByAddress returns the instances of the VPC that hold each private
// IPv4 address. With a tagKey, only instances that have that tag count.
func (c *Client) InstancesByAddress(ctx context.Context, addresses []netip.Addr, tagKey string) (map[netip.Addr][]Instance, error) {
	byAddress := make(map[netip.Addr][]Instance, len(addresses))
	for chunk := range slices.Chunk(addresses, MaxBatch) {
		list, err := json.Marshal(chunk)
		if err != nil {
			return nil, fmt.Errorf("encoding addresses: %w", err)
		}
		found, err := c.listInstances(ctx, &sdk.DescribeInstancesRequest{
			RegionId: new(c.Region()), VpcId: &c.vpcID, InstanceNetworkType: new("vpc"), PrivateIpAddresses: new(string(list)),
		})
		if err != nil {
			return nil, err
		}
		for _, instance := range found {
			// The tag is checked here because the cloud's tag filter stops at 1,000 instances.
			if _, tagged := instance.Tags[tagKey]; instance.VPCID != c.vpcID || tagKey != "" && !tagged {
				continue
			}
			for _, address := range instance.Private {
				if slices.Contains(chunk, address) {
					byAddress[address] = append(byAddress[address], instance)
				}
			}
		}
	}
	return byAddress, nil
}

// AbsentInstances returns those of the IDs that name no instance in the
// controller's region. Unlike Instances, it fails if the permission to look is missing.
func (c *Client) AbsentInstances(ctx context.Context, ids []string) (map[string]bool, error) {
	found, err := c.Instances(ctx, c.Region(), ids)
	if err != nil {
		return nil, err
	}
	absent := map[string]bool{}
	for _, id := range ids {
		if _, ok := found[id]; !ok {
			absent[id] = true
		}
	}
	if len(absent) > 0 {
		if err := c.CheckInstanceAccess(ctx); err != nil {
			return nil, err
		}
	}
	return absent, nil
}

// CheckInstanceAccess returns nil only if the cloud confirms that the
// credential may list the instances of the controller's region.
func (c *Client) CheckInstanceAccess(ctx context.Context) error {
	_, err := do(ctx, c, openapi.Call{Action: describeInstances}, (*sdk.Client).DescribeInstancesWithContext,
		&sdk.DescribeInstancesRequest{RegionId: new(c.Region()), DryRun: new(true)})
	switch {
	case openapi.HasCode(err, "DryRunOperation"):
		return nil
	case err == nil:
		return fmt.Errorf("%s: the permission check was not answered", describeInstances)
	}
	return err
}

func (c *Client) listInstances(ctx context.Context, request *sdk.DescribeInstancesRequest) ([]Instance, error) {
	request.MaxResults = new(int32(MaxBatch))
	request.AdditionalAttributes = []*string{new("NETWORK_PRIMARY_ENI_IP")}
	var instances []Instance
	err := openapi.EachPage(describeInstances, func(token string) (string, error) {
		request.NextToken = optional(token)
		response, err := do(ctx, c, openapi.Call{Action: describeInstances}, (*sdk.Client).DescribeInstancesWithContext, request)
		if err != nil {
			return "", err
		}
		body := value(response.Body)
		if body.Instances == nil {
			return "", openapi.Incomplete(describeInstances)
		}
		for _, raw := range body.Instances.Instance {
			instances = append(instances, toInstance(value(raw)))
		}
		return value(body.NextToken), nil
	})
	if err != nil {
		return nil, err
	}
	return instances, nil
}

func toInstance(raw sdk.DescribeInstancesResponseBodyInstancesInstance) Instance {
	vpc := value(raw.VpcAttributes)
	instance := Instance{
		ID: value(raw.InstanceId), Region: value(raw.RegionId), Zone: value(raw.ZoneId), Type: value(raw.InstanceType),
		Status: value(raw.Status), ChargeType: value(raw.InstanceChargeType), SpotStrategy: value(raw.SpotStrategy),
		VPCID: value(vpc.VpcId), VSwitchID: value(vpc.VSwitchId), Tags: map[string]string{},
	}
	instance.Public = appendAddresses(nil, value(raw.PublicIpAddress).IpAddress...)
	instance.Public = appendAddresses(instance.Public, value(raw.EipAddress).IpAddress)
	instance.Private = appendAddresses(nil, value(raw.InnerIpAddress).IpAddress...)
	instance.Private = appendAddresses(instance.Private, value(vpc.PrivateIpAddress).IpAddress...)
	for _, eni := range value(raw.NetworkInterfaces).NetworkInterface {
		if value(value(eni).Type) != "Primary" {
			continue
		}
		instance.PrimaryInterfaceID = value(eni.NetworkInterfaceId)
		for _, set := range value(eni.Ipv6Sets).Ipv6Set {
			instance.IPv6 = appendAddresses(instance.IPv6, value(set).Ipv6Address)
		}
	}
	for _, tag := range value(raw.Tags).Tag {
		instance.Tags[value(value(tag).TagKey)] = value(value(tag).TagValue)
	}
	return instance
}

// appendAddresses skips repeats, and the empty text that stands for "none".
func appendAddresses(addresses []netip.Addr, texts ...*string) []netip.Addr {
	for _, text := range texts {
		if address, err := netip.ParseAddr(value(text)); err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
