package pvtz

import (
	"context"
	"strconv"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
)

func (r Record) params() openapi.Params {
	return openapi.Params{"Rr": r.Name, "Type": string(r.Type), "Value": r.Value, "Ttl": wire.Number(r.TTL)}
}

// Add creates a record, and returns its id.
func (c *Client) Add(ctx context.Context, record Record) (int64, error) {
	var reply struct {
		ID int64 `json:"RecordId"`
	}
	params := record.params()
	params["ZoneId"] = c.zoneID
	params["Remark"] = record.Remark
	err := c.call(ctx, AddRecord, params, &reply)
	if err == nil && reply.ID == 0 {
		return 0, openapi.Incomplete(AddRecord)
	}
	return reply.ID, err
}

// Update gives the record with that id another entry and TTL. Its remark stays.
func (c *Client) Update(ctx context.Context, record Record) error {
	params := record.params()
	params["RecordId"] = strconv.FormatInt(record.ID, 10)
	return c.call(ctx, UpdateRecord, params, nil)
}

// Delete removes a record. One that is already gone is no error, if the service says so in its code.
func (c *Client) Delete(ctx context.Context, id int64) error {
	err := c.call(ctx, DeleteRecord, openapi.Params{"RecordId": strconv.FormatInt(id, 10)}, nil)
	if openapi.IsNotFound(err) {
		return nil
	}
	return err
}
