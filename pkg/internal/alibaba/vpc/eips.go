package vpc

import (
	"context"
	"slices"

	sdk "github.com/alibabacloud-go/vpc-20160428/v6/client"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// InstanceTypeCLB is the InstanceType of an EIP that is bound to a CLB.
const InstanceTypeCLB = "SlbInstance"

// EIP is an elastic public address.
type EIP struct {
	ID, Address, InstanceID, InstanceType string
}

// EIPsOfCLB returns the EIPs that are bound to a CLB.
func (c *Client) EIPsOfCLB(ctx context.Context, lbID string) ([]EIP, error) {
	if lbID == "" {
		return nil, nil
	}
	request := &sdk.DescribeEipAddressesRequest{AssociatedInstanceType: new(InstanceTypeCLB), AssociatedInstanceId: &lbID}
	eips, err := c.listEIPs(ctx, request)
	return slices.DeleteFunc(eips, func(eip EIP) bool { return eip.InstanceID != lbID }), err
}

// EIPByAddress returns the account's EIP with the address, and whether there is one.
func (c *Client) EIPByAddress(ctx context.Context, address string) (EIP, bool, error) {
	if address == "" {
		return EIP{}, false, nil
	}
	eips, err := c.listEIPs(ctx, &sdk.DescribeEipAddressesRequest{EipAddress: &address})
	for _, eip := range eips {
		if eip.Address == address {
			return eip, true, nil
		}
	}
	return EIP{}, false, err
}

// AssociateEIPWithCLB starts to bind an EIP to a private CLB. The EIP's status shows the progress.
func (c *Client) AssociateEIPWithCLB(ctx context.Context, eipID, lbID string) error {
	call := openapi.Call{Action: associateEIP, Resource: eipID, Idempotent: true}
	_, err := do(ctx, c, call, (*sdk.Client).AssociateEipAddressWithOptions,
		&sdk.AssociateEipAddressRequest{
			RegionId: c.region(), ClientToken: new(openapi.NewToken()),
			AllocationId: &eipID, InstanceId: &lbID, InstanceType: new(InstanceTypeCLB),
		})
	return err
}

// UnassociateEIPFromCLB starts to unbind an EIP from a CLB.
func (c *Client) UnassociateEIPFromCLB(ctx context.Context, eipID, lbID string) error {
	call := openapi.Call{Action: unassociateEIP, Resource: eipID, Idempotent: true}
	_, err := do(ctx, c, call, (*sdk.Client).UnassociateEipAddressWithOptions,
		&sdk.UnassociateEipAddressRequest{
			RegionId: c.region(), ClientToken: new(openapi.NewToken()),
			AllocationId: &eipID, InstanceId: &lbID, InstanceType: new(InstanceTypeCLB),
		})
	return err
}

func (c *Client) listEIPs(ctx context.Context, request *sdk.DescribeEipAddressesRequest) ([]EIP, error) {
	request.RegionId = c.region()
	request.PageSize = new(int32(pageSize))
	return pages(func(page int32) ([]EIP, *int32, error) {
		request.PageNumber = &page
		response, err := do(ctx, c, openapi.Call{Action: describeEIPs}, (*sdk.Client).DescribeEipAddressesWithOptions, request)
		if err != nil {
			return nil, nil, err
		}
		if response.Body == nil || response.Body.EipAddresses == nil {
			return nil, nil, nil // An empty list may be left out.
		}
		var found []EIP
		for _, raw := range present(response.Body.EipAddresses.EipAddress) {
			found = append(found, EIP{
				ID: text(raw.AllocationId), Address: text(raw.IpAddress),
				InstanceID: text(raw.InstanceId), InstanceType: text(raw.InstanceType),
			})
		}
		return found, response.Body.TotalCount, nil
	})
}
