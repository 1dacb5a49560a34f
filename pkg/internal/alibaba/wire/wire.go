// Package wire has the request and reply forms that the two load balancer APIs share.
package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// BatchWindow is how long a read waits for those of other owners, to share a call with them.
const BatchWindow = 10 * time.Millisecond

// maxTags is the most tags in one call.
const maxTags = 20

// Item is an object of a reply, both decoded into Known and as flat Fields for the rules of settings to read.
type Item[T any] struct {
	Known  T
	Fields Fields
}

// UnmarshalJSON implements json.Unmarshaler.
func (i *Item[T]) UnmarshalJSON(data []byte) error {
	var object any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&object)
	i.Fields = Fields{}
	i.Fields.add("", object)
	return errors.Join(json.Unmarshal(data, &i.Known), err)
}

// Fields maps names such as HealthCheck.HealthCheckUrl to text. A list of plain values is joined by commas.
type Fields map[string]string

func (f Fields) add(name string, value any) {
	switch value := value.(type) {
	case map[string]any:
		if name != "" {
			name += "."
		}
		for key, field := range value {
			f.add(name+key, field)
		}
	case []any:
		texts := make([]string, len(value))
		for i, item := range value {
			text, isText := item.(string)
			if !isText && item != nil {
				return
			}
			texts[i] = text
		}
		f[name] = strings.Join(texts, ",")
	case string:
		f[name] = value
	case json.Number:
		f[name] = value.String()
	case bool:
		f[name] = strconv.FormatBool(value)
	}
}

// Lift makes the fields of a nested object available under their own names.
func (f Fields) Lift(object string) {
	for _, name := range slices.Collect(maps.Keys(f)) {
		if field, ok := strings.CutPrefix(name, object+"."); ok {
			f[field] = f[name]
		}
	}
}

// Tag is a tag in a reply, in either of the two spellings.
type Tag struct{ Key, Value, TagKey, TagValue string }

// Tags turns a reply's tags into a map.
func Tags(list []Tag) map[string]string {
	tags := make(map[string]string, len(list))
	for _, tag := range list {
		tags[tag.Key+tag.TagKey] = tag.Value + tag.TagValue
	}
	return tags
}

// Server is a member of a server group in a reply. A CLB names its type in Type, and an NLB in ServerType.
type Server struct {
	ID                  string `json:"ServerId"`
	IP                  string `json:"ServerIp"`
	Type, ServerType    string
	Status, Description string
	Port                int32
	Weight              int
}

// Member converts the server.
func (s Server) Member() model.Member {
	target := model.NewTarget(shared(strings.ToLower(cmp.Or(s.ServerType, s.Type))), shared(s.ID), s.IP, s.Port)
	return model.Member{Target: target, Weight: s.Weight, Description: shared(s.Description)}
}

// shared returns one copy of a text that many members have.
func shared(text string) string { return unique.Make(text).Value() }

// InstanceAsset is an instance's entry in the inventory.
func InstanceAsset(i *model.Instance, address string) driver.Asset {
	return driver.Asset{
		Type: driver.InstanceAsset, ID: i.ID, Name: i.Settings[setting.Name], Tags: i.Tags, VPCID: i.VPCID, Address: address,
	}
}

// Indexed is the name of the item of a list at an index from 0.
func Indexed(list string, index int) string { return list + "." + strconv.Itoa(index+1) }

// WithList adds a list to parameters.
func WithList(params openapi.Params, name string, items ...string) openapi.Params {
	for i, item := range items {
		params[Indexed(name, i)] = item
	}
	return params
}

// WithTags adds tags to parameters.
func WithTags(params openapi.Params, tags map[string]string) openapi.Params {
	for i, key := range slices.Sorted(maps.Keys(tags)) {
		params[Indexed("Tag", i)+".Key"] = key
		if value := tags[key]; value != "" {
			params[Indexed("Tag", i)+".Value"] = value
		}
	}
	return params
}

// ByTag is the filter of a list for the resources with a tag.
func ByTag(key, value string) openapi.Params {
	return WithTags(openapi.Params{}, map[string]string{key: value})
}

// Number is an integer as a parameter.
func Number[T int | int32](n T) string { return strconv.Itoa(int(n)) }

// Retag sets or removes tags of one resource, with as many calls of send as that takes.
func Retag(resourceType, id string, retag op.Retag, send func(openapi.Params) error) error {
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(retag.Tags)), maxTags) {
		params := openapi.Params{"ResourceType": resourceType, "ResourceId.1": id}
		if retag.Remove {
			WithList(params, "TagKey", keys...)
		} else {
			some := maps.Clone(retag.Tags)
			maps.DeleteFunc(some, func(key, _ string) bool { return !slices.Contains(keys, key) })
			WithTags(params, some)
		}
		if err := send(params); err != nil {
			return err
		}
	}
	return nil
}

// ListAll follows NextToken through a list, whose items are in the named field of each reply.
func ListAll[T any](
	ctx context.Context, api *openapi.Client, action openapi.Action, params openapi.Params, pageSize int, field string,
) ([]T, error) {
	params = maps.Clone(params)
	params["MaxResults"] = Number(pageSize)
	var all []T
	err := openapi.EachPage(action, func(token string) (next string, err error) {
		if token != "" {
			params["NextToken"] = token
		}
		var reply map[string]json.RawMessage
		if err := api.RPC(ctx, openapi.Call{Action: action}, params, &reply); err != nil {
			return "", err
		}
		var page []T
		if err := errors.Join(decode(reply[field], &page), decode(reply["NextToken"], &next)); err != nil {
			return "", errors.Join(errors.New("decode the answer to "+string(action)), err)
		}
		all = append(all, page...)
		return next, nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func decode(data json.RawMessage, into any) error {
	if data == nil {
		return nil
	}
	return json.Unmarshal(data, into)
}

// IgnoreNotFound is for deletions: what is gone already counts as deleted. The absence of another resource does not.
func IgnoreNotFound(err error) error {
	if openapi.IsGone(err) {
		return nil
	}
	return err
}

// WithResourceGroup puts a new resource into a resource group, if one is named.
func WithResourceGroup(params openapi.Params, id string) openapi.Params {
	if id != "" {
		params["ResourceGroupId"] = id
	}
	return params
}
