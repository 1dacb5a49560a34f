package pvtz

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
)

const (
	pageSize = 100
	// maxPages is ten times what the quota of a zone fills.
	maxPages = 10000
)

// Zone is what the service says of the zone itself.
type Zone struct {
	// Name is in lower case, without a final dot.
	Name string
	// VPCs are those in which its names resolve.
	VPCs []string
}

// Zone reads the zone's name and bindings.
func (c *Client) Zone(ctx context.Context) (Zone, error) {
	var reply struct {
		ZoneName    string
		RecordCount int
		BindVpcs    struct {
			Vpc []struct {
				ID string `json:"VpcId"`
			}
		}
	}
	err := c.call(ctx, DescribeZone, openapi.Params{"ZoneId": c.zoneID}, &reply)
	c.filled.Store(err == nil && reply.RecordCount > 0)
	if err != nil {
		return Zone{}, err
	}
	zone := Zone{Name: strings.TrimSuffix(strings.ToLower(reply.ZoneName), ".")}
	for _, vpc := range reply.BindVpcs.Vpc {
		zone.VPCs = append(zone.VPCs, vpc.ID)
	}
	return zone, nil
}

// Records reads all of the zone's records, oldest first.
func (c *Client) Records(ctx context.Context) ([]Record, error) { return c.list(ctx, openapi.Params{}) }

// Named reads the records at one name, oldest first.
func (c *Client) Named(ctx context.Context, name string) ([]Record, error) {
	records, err := c.list(ctx, openapi.Params{"Keyword": name, "SearchMode": "EXACT"})
	// A keyword may match more than the name.
	return slices.DeleteFunc(records, func(record Record) bool { return record.Name != name }), err
}

// list reads the pages a second time if writes have shifted them meanwhile, which can hide a record between two.
// It does not insist on a quiet moment, as a busy zone may never have one.
func (c *Client) list(ctx context.Context, filter openapi.Params) ([]Record, error) {
	found := map[int64]Record{}
	shifted, err := c.readPages(ctx, filter, found)
	if shifted {
		_, err = c.readPages(ctx, filter, found)
	}
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Record) int { return cmp.Compare(a.ID, b.ID) }), nil
}

type listed struct {
	ID     int64  `json:"RecordId"`
	Name   string `json:"Rr"`
	Type   string
	Value  *string
	TTL    int `json:"Ttl"`
	Remark string
	Status string
}

func (c *Client) readPages(ctx context.Context, params openapi.Params, found map[int64]Record) (shifted bool, err error) {
	params["ZoneId"] = c.zoneID
	params["PageSize"] = wire.Number(pageSize)
	total := 0
	for page := 1; page <= maxPages; page++ {
		var reply struct {
			TotalItems *int
			Records    struct{ Record []listed }
		}
		params["PageNumber"] = wire.Number(page)
		if err := c.call(ctx, ListRecords, params, &reply); err != nil {
			return false, err
		}
		// A reply without a list or a count can stand for an empty list, but not where there is known to be more.
		bare := reply.TotalItems == nil && len(reply.Records.Record) == 0
		if bare && (total > (page-1)*pageSize || page == 1 && params["Keyword"] == "" && c.filled.Load()) {
			return false, openapi.Incomplete(ListRecords)
		}
		for _, item := range reply.Records.Record {
			if item.ID == 0 || item.Name == "" || item.Type == "" || item.Value == nil {
				return false, openapi.Incomplete(ListRecords)
			}
			found[item.ID] = Record{
				Entry: NewEntry(item.Name, Type(strings.ToUpper(item.Type)), *item.Value),
				ID:    item.ID, TTL: item.TTL, Remark: item.Remark, Disabled: strings.EqualFold(item.Status, "DISABLE"),
			}
		}
		counted := ptr.Deref(reply.TotalItems, 0)
		shifted = shifted || page > 1 && counted != total
		total = counted
		if len(reply.Records.Record) < pageSize || total == page*pageSize {
			return shifted || len(found) < total, nil
		}
	}
	return false, fmt.Errorf("%s does not end after %d pages", ListRecords, maxPages)
}
