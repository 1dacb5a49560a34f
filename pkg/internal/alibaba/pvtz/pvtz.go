// Package pvtz reads and writes the records of one zone in PrivateZone, the cloud's DNS for VPCs.
package pvtz

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// The actions. The official controller needs only the first three, so a role may lack the others.
const (
	ListRecords  openapi.Action = "pvtz:DescribeZoneRecords"
	AddRecord    openapi.Action = "pvtz:AddZoneRecord"
	DeleteRecord openapi.Action = "pvtz:DeleteZoneRecord"
	UpdateRecord openapi.Action = "pvtz:UpdateZoneRecord"
	DescribeZone openapi.Action = "pvtz:DescribeZoneInfo"
)

// Name is what the API, and --controllers, call the service.
const Name = "pvtz"

// The times to live that the API takes, and its default, in seconds.
const (
	MinTTL     = 5
	DefaultTTL = 60
	MaxTTL     = 86400
)

// Product describes the API to the client.
func Product() openapi.Product {
	return openapi.Product{
		Name:             Name,
		Version:          "2018-01-01",
		EndpointVariable: "PVTZ_ENDPOINT",
		Host:             host,
		NoRegionID:       true,
		Optional:         true,
		Actions:          []openapi.Action{ListRecords, AddRecord, DeleteRecord, UpdateRecord, DescribeZone},
		ReadRate:         openapi.PerSecond(20),
		WriteRate:        openapi.PerSecond(20),
		Details: map[openapi.Action]openapi.Detail{
			ListRecords:  {Rate: openapi.PerSecond(100)},
			AddRecord:    {Result: "RecordId"},
			DescribeZone: {Result: "ZoneName"},
		},
	}
}

// host is the same in all regions. Inside a VPC it is the one that the official controller calls.
func host(_ string, public bool) string {
	if public {
		return "pvtz.aliyuncs.com"
	}
	return "pvtz-vpc.aliyuncs.com"
}

// IsNoZone reports that the account has no zone with the id.
func IsNoZone(err error) bool {
	return openapi.HasCode(err, "Zone.NotExists", "Zone.Invalid.Id", "Zone.Invalid.UserId")
}

// refusalMemory is how long a refusal that would meet any record answers the action's further calls.
const refusalMemory = 10 * time.Second

// Client calls the service for one zone. It is safe for concurrent use.
type Client struct {
	api    *openapi.Client
	zoneID string

	mu       sync.Mutex
	refusals map[openapi.Action]refusal
	// filled says that the zone had records by its own count, when that was last asked for.
	filled atomic.Bool
}

type refusal struct {
	err error
	at  time.Time
}

// New returns a client. It makes no call.
func New(api *openapi.Client, zoneID string) *Client {
	return &Client{api: api, zoneID: zoneID, refusals: map[openapi.Action]refusal{}}
}

// call keeps a missing permission or a full zone from costing a call for each of many records.
func (c *Client) call(ctx context.Context, action openapi.Action, params openapi.Params, reply any) error {
	c.mu.Lock()
	last := c.refusals[action]
	c.mu.Unlock()
	if last.err != nil && time.Since(last.at) < refusalMemory {
		return last.err
	}
	if !action.IsRead() {
		params["ClientToken"] = openapi.NewToken()
	}
	err := c.api.RPC(ctx, openapi.Call{Action: action, Idempotent: true}, params, reply)
	if openapi.IsPermission(err) || openapi.IsQuota(err) {
		c.mu.Lock()
		c.refusals[action] = refusal{err, time.Now()}
		c.mu.Unlock()
	}
	return err
}
