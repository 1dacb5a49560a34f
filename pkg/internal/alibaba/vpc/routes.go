package vpc

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/alibabacloud-go/tea/dara"
	sdk "github.com/alibabacloud-go/vpc-20160428/v6/client"
	"golang.org/x/sync/errgroup"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

const (
	// MaxRouteBatch is the most routes that one call creates or deletes.
	MaxRouteBatch = 50
	// MaxDestinations is the most that one read can name, by the vendor's help page. Its schema allows 200.
	MaxDestinations = 20

	routePageSize   = 100
	nextHopInstance = "Instance"
)

// RouteTable is a table that vSwitches can use.
type RouteTable struct {
	ID string
	// System marks the table of every vSwitch that is bound to no other.
	System     bool
	VSwitchIDs []string
}

// Route is a custom entry of a route table.
type Route struct {
	Destination netip.Prefix
	// InstanceID is set only if the route's one next hop is an ECS instance.
	InstanceID string
	// NextHops names the next hops, of whatever kind, for messages.
	NextHops    string
	Description string
	Status      string
}

// Available reports whether the route carries traffic and can be deleted.
func (r Route) Available() bool { return r.Status == "Available" }

// RouteTables returns the VPC's tables, without those of gateways.
func (c *Client) RouteTables(ctx context.Context) ([]RouteTable, error) {
	type rawTable = sdk.DescribeRouteTableListResponseBodyRouterTableListRouterTableListType
	found, err := pages(func(page int32) ([]*rawTable, *int32, error) {
		response, err := do(ctx, c, openapi.Call{Action: describeTables}, (*sdk.Client).DescribeRouteTableListWithOptions,
			&sdk.DescribeRouteTableListRequest{RegionId: c.region(), VpcId: &c.vpcID, PageNumber: &page, PageSize: new(int32(pageSize))})
		if err != nil {
			return nil, nil, err
		}
		body := value(response.Body)
		return value(body.RouterTableList).RouterTableListType, body.TotalCount, nil
	})
	var tables []RouteTable
	for _, raw := range present(found) {
		if text(raw.AssociateType) == "Gateway" {
			continue
		}
		table := RouteTable{ID: text(raw.RouteTableId), System: text(raw.RouteTableType) == "System"}
		if raw.VSwitchIds != nil {
			table.VSwitchIDs = dara.StringSliceValue(raw.VSwitchIds.VSwitchId)
		}
		tables = append(tables, table)
	}
	return tables, err
}

// Routes returns all custom routes of a table.
func (c *Client) Routes(ctx context.Context, tableID string) ([]Route, error) {
	return c.listRoutes(ctx, tableID, nil)
}

// RoutesTo returns a table's custom routes to exactly these destinations. Its calls run side by side.
func (c *Client) RoutesTo(ctx context.Context, tableID string, destinations []netip.Prefix) ([]Route, error) {
	chunks := slices.Collect(slices.Chunk(destinations, MaxDestinations))
	found := make([][]Route, len(chunks))
	var reads errgroup.Group
	for i, chunk := range chunks {
		var filter []*string
		for _, destination := range chunk {
			filter = append(filter, new(destination.String()))
		}
		reads.Go(func() error {
			routes, err := c.listRoutes(ctx, tableID, filter)
			found[i] = only(routes, chunk)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// RoutesAmong is RoutesTo for a table with about so many routes. It reads all of them if one page holds them, and that saves calls.
func (c *Client) RoutesAmong(ctx context.Context, tableID string, size int, destinations []netip.Prefix) ([]Route, error) {
	if len(destinations) <= MaxDestinations || size > routePageSize {
		return c.RoutesTo(ctx, tableID, destinations)
	}
	routes, err := c.Routes(ctx, tableID)
	return only(routes, destinations), err
}

func only(routes []Route, destinations []netip.Prefix) []Route {
	return slices.DeleteFunc(routes, func(r Route) bool { return !slices.Contains(destinations, r.Destination) })
}

func (c *Client) listRoutes(ctx context.Context, tableID string, destinations []*string) ([]Route, error) {
	request := &sdk.DescribeRouteEntryListRequest{
		RegionId: c.region(), RouteTableId: &tableID, RouteEntryType: new("Custom"),
		DestCidrBlockList: destinations, MaxResult: new(int32(routePageSize)),
	}
	var routes []Route
	err := openapi.EachPage(describeRoutes, func(token string) (string, error) {
		if token != "" {
			request.NextToken = &token
		}
		response, err := do(ctx, c, openapi.Call{Action: describeRoutes}, (*sdk.Client).DescribeRouteEntryListWithOptions, request)
		if err != nil {
			return "", err
		}
		body := value(response.Body)
		for _, raw := range present(value(body.RouteEntrys).RouteEntry) {
			// A destination that is no range is a prefix list, and never a node's.
			if route := toRoute(raw); route.Destination.IsValid() {
				routes = append(routes, route)
			}
		}
		return text(body.NextToken), nil
	})
	if err != nil {
		return nil, err
	}
	return routes, nil
}

func toRoute(raw *sdk.DescribeRouteEntryListResponseBodyRouteEntrysRouteEntry) Route {
	route := Route{Description: text(raw.Description), Status: text(raw.Status)}
	if destination, err := netip.ParsePrefix(text(raw.DestinationCidrBlock)); err == nil {
		route.Destination = destination.Masked()
	}
	if raw.NextHops == nil {
		return route
	}
	hops := present(raw.NextHops.NextHop)
	var names []string
	for _, hop := range hops {
		names = append(names, text(hop.NextHopId))
	}
	route.NextHops = strings.Join(names, ", ")
	if len(hops) == 1 && text(hops[0].NextHopType) == nextHopInstance {
		route.InstanceID = route.NextHops
	}
	return route
}

// CreateRoutes starts to create at most MaxRouteBatch routes to instances. The
// cloud can accept the call and refuse some of them: those come back by destination.
func (c *Client) CreateRoutes(ctx context.Context, tableID string, routes []Route) (refused map[netip.Prefix]error, err error) {
	request := &sdk.CreateRouteEntriesRequest{RegionId: c.region()}
	for _, route := range routes {
		entry := &sdk.CreateRouteEntriesRequestRouteEntries{
			RouteTableId: &tableID, DstCidrBlock: new(route.Destination.String()),
			NextHopType: new(nextHopInstance), NextHop: &route.InstanceID,
		}
		if route.Description != "" {
			entry.Description = &route.Description
		}
		if route.Destination.Addr().Is6() {
			entry.IpVersion = new(int32(6))
		}
		request.RouteEntries = append(request.RouteEntries, entry)
	}
	// A repeat is harmless: a table holds one route per destination.
	call := openapi.Call{Action: createRoutes, Resource: c.vpcID, Idempotent: true}
	response, err := do(ctx, c, call, (*sdk.Client).CreateRouteEntriesWithOptions, request)
	if err != nil || response.Body == nil {
		return nil, err
	}
	refused = map[netip.Prefix]error{}
	for _, failed := range present(response.Body.FailedRouteEntries) {
		refuse(refused, routes, text(failed.DstCidrBlock), text(failed.NextHop), &openapi.Error{
			Action: createRoutes, Code: text(failed.FailedCode), Message: text(failed.FailedMessage),
			RequestID: text(response.Body.RequestId),
		})
	}
	return refused, nil
}

// DeleteRoutes is CreateRoutes in reverse. It names each route's next hop too,
// so a route that has been pointed elsewhere meanwhile stays.
func (c *Client) DeleteRoutes(ctx context.Context, tableID string, routes []Route) (refused map[netip.Prefix]error, err error) {
	request := &sdk.DeleteRouteEntriesRequest{RegionId: c.region()}
	for _, route := range routes {
		request.RouteEntries = append(request.RouteEntries, &sdk.DeleteRouteEntriesRequestRouteEntries{
			RouteTableId: &tableID, DstCidrBlock: new(route.Destination.String()), NextHop: &route.InstanceID,
		})
	}
	call := openapi.Call{Action: deleteRoutes, Resource: c.vpcID, Idempotent: true}
	response, err := do(ctx, c, call, (*sdk.Client).DeleteRouteEntriesWithOptions, request)
	if err != nil || response.Body == nil {
		return nil, err
	}
	refused = map[netip.Prefix]error{}
	for _, failed := range present(response.Body.FailedRouteEntries) {
		refuse(refused, routes, text(failed.DstCidrBlock), text(failed.NextHop), &openapi.Error{
			Action: deleteRoutes, Code: text(failed.FailedCode), Message: text(failed.FailedMessage),
			RequestID: text(response.Body.RequestId),
		})
	}
	return refused, nil
}

// CreateRoute starts to create one route, for a role that lacks the permission for CreateRoutes.
func (c *Client) CreateRoute(ctx context.Context, tableID string, route Route) error {
	request := &sdk.CreateRouteEntryRequest{
		RegionId: c.region(), RouteTableId: &tableID, DestinationCidrBlock: new(route.Destination.String()),
		NextHopType: new(nextHopInstance), NextHopId: &route.InstanceID,
	}
	if route.Description != "" {
		request.Description = &route.Description
	}
	call := openapi.Call{Action: createRoute, Resource: c.vpcID, Idempotent: true}
	_, err := do(ctx, c, call, (*sdk.Client).CreateRouteEntryWithOptions, request)
	return err
}

// DeleteRoute is CreateRoute in reverse. Like DeleteRoutes, it names the next hop.
func (c *Client) DeleteRoute(ctx context.Context, tableID string, route Route) error {
	request := &sdk.DeleteRouteEntryRequest{
		RegionId: c.region(), RouteTableId: &tableID, DestinationCidrBlock: new(route.Destination.String()), NextHopId: &route.InstanceID,
	}
	call := openapi.Call{Action: deleteRoute, Resource: c.vpcID, Idempotent: true}
	_, err := do(ctx, c, call, (*sdk.Client).DeleteRouteEntryWithOptions, request)
	return err
}

// refuse finds the route that a failure is about: by destination, or by next hop if it names none.
func refuse(refused map[netip.Prefix]error, routes []Route, destination, nextHop string, failure error) {
	prefix, err := netip.ParsePrefix(destination)
	for _, route := range routes {
		if err == nil && route.Destination == prefix || err != nil && route.InstanceID == nextHop {
			refused[route.Destination] = failure
		}
	}
}
