package ecs

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/alibabacloud-go/ecs-20140526/v7/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// Instance is what the controller needs to know of an ECS instance.
type Instance struct {
	ID, Region, Zone, Type   string
	Status                   string
	ChargeType, SpotStrategy string
	VPCID, VSwitchID         string
	PrimaryInterfaceID       string
	HostName                 string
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
	return c.instancesByID(ctx, region, ids, shortPage)
}

func (c *Client) instancesByID(ctx context.Context, region string, ids []string, end listEnd) (map[string]Instance, error) {
	byID := make(map[string]Instance, len(ids))
	for chunk := range slices.Chunk(ids, MaxBatch) {
		list, err := json.Marshal(chunk)
		if err != nil {
			return nil, fmt.Errorf("encoding instance IDs: %w", err)
		}
		found, err := c.listInstances(ctx, end.orAfter(len(chunk)), openapi.Params{"RegionId": region, "InstanceIds": string(list)})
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
		found, err := c.listInstances(ctx, shortPage.orAfter(len(chunk)), openapi.Params{
			"VpcId": c.vpcID, "InstanceNetworkType": "vpc", "PrivateIpAddresses": string(list),
		})
		if err != nil {
			return nil, err
		}
		for _, instance := range found {
			if !c.InVPC(instance, tagKey) {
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

// InstancesByHostName returns the instances of the VPC that have each host name, which must be in lower case.
// ECS has no such filter, so this reads the whole VPC. With a tagKey, only instances that have that tag count.
func (c *Client) InstancesByHostName(ctx context.Context, names []string, tagKey string) (map[string][]Instance, error) {
	found, err := c.listInstances(ctx, lastToken, openapi.Params{"VpcId": c.vpcID, "InstanceNetworkType": "vpc"})
	if err != nil {
		return nil, err
	}
	byName := make(map[string][]Instance, len(names))
	for _, instance := range found {
		name := strings.ToLower(instance.HostName)
		if c.InVPC(instance, tagKey) && slices.Contains(names, name) {
			byName[name] = append(byName[name], instance)
		}
	}
	return byName, nil
}

// InVPC reports whether an instance is in the client's VPC and, with a tagKey, has that tag.
// The tag is checked here because the cloud's tag filter stops at 1,000 instances.
func (c *Client) InVPC(instance Instance, tagKey string) bool {
	_, tagged := instance.Tags[tagKey]
	return instance.VPCID == c.vpcID && (tagKey == "" || tagged)
}

// AbsentInstances returns those of the IDs that name no instance in the
// controller's region. Unlike Instances, it fails if the permission to look is missing.
func (c *Client) AbsentInstances(ctx context.Context, ids []string) (map[string]bool, error) {
	found, err := c.instancesByID(ctx, c.Region(), ids, lastToken)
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

func (c *Client) listInstances(ctx context.Context, end listEnd, params openapi.Params) ([]Instance, error) {
	params["MaxResults"] = strconv.Itoa(MaxBatch)
	params["AdditionalAttributes.1"] = "NETWORK_PRIMARY_ENI_IP"
	var instances []Instance
	err := eachPage(describeInstances, MaxBatch, end, func(token string) (int, string, error) {
		if token != "" {
			params["NextToken"] = token
		}
		var page struct {
			NextToken string
			Instances struct{ Instance []rawInstance }
		}
		if err := c.api.RPC(ctx, openapi.Call{Action: describeInstances}, params, &page); err != nil {
			return 0, "", err
		}
		for _, raw := range page.Instances.Instance {
			instances = append(instances, raw.instance())
		}
		return len(page.Instances.Instance), page.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	return instances, nil
}

// rawInstance is the part of an answer that is needed. Each instance comes with the addresses of all its pods,
// on which the generated client would spend tens of megabytes.
type rawInstance struct {
	ID                               string `json:"InstanceId"`
	Region                           string `json:"RegionId"`
	Zone                             string `json:"ZoneId"`
	InstanceType, InstanceChargeType string
	Status, SpotStrategy, HostName   string

	Public  addressList `json:"PublicIpAddress"`
	Inner   addressList `json:"InnerIpAddress"`
	Elastic struct {
		Address string `json:"IpAddress"`
	} `json:"EipAddress"`
	VPC struct {
		ID        string      `json:"VpcId"`
		VSwitchID string      `json:"VSwitchId"`
		Private   addressList `json:"PrivateIpAddress"`
	} `json:"VpcAttributes"`
	NetworkInterfaces struct{ NetworkInterface []attachedInterface }
	Tags              struct {
		Tag []struct{ TagKey, TagValue string }
	}
}

type addressList struct {
	Addresses []string `json:"IpAddress"`
}

type attachedInterface struct {
	ID       string `json:"NetworkInterfaceId"`
	Type     string
	Ipv6Sets struct {
		Ipv6Set []struct{ Ipv6Address string }
	}
}

func (raw rawInstance) instance() Instance {
	instance := Instance{
		ID: raw.ID, Region: raw.Region, Zone: raw.Zone, Type: raw.InstanceType,
		Status: raw.Status, ChargeType: raw.InstanceChargeType, SpotStrategy: raw.SpotStrategy,
		VPCID: raw.VPC.ID, VSwitchID: raw.VPC.VSwitchID, HostName: raw.HostName, Tags: map[string]string{},
	}
	instance.Public = appendAddresses(nil, raw.Public.Addresses...)
	instance.Public = appendAddresses(instance.Public, raw.Elastic.Address)
	instance.Private = appendAddresses(nil, raw.Inner.Addresses...)
	instance.Private = appendAddresses(instance.Private, raw.VPC.Private.Addresses...)
	for _, eni := range raw.NetworkInterfaces.NetworkInterface {
		if eni.Type != "Primary" {
			continue
		}
		instance.PrimaryInterfaceID = eni.ID
		for _, set := range eni.Ipv6Sets.Ipv6Set {
			instance.IPv6 = appendAddresses(instance.IPv6, set.Ipv6Address)
		}
	}
	for _, tag := range raw.Tags.Tag {
		instance.Tags[tag.TagKey] = tag.TagValue
	}
	return instance
}

// appendAddresses skips repeats, and the empty text that stands for "none".
func appendAddresses(addresses []netip.Addr, texts ...string) []netip.Addr {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
