package clb

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
)

// maxOlderTags is the most tags in one call of AddTags.
const maxOlderTags = 5

// retag falls back on the older calls, which are all that the official sample policy allows.
func (w writer) retag(ctx context.Context, o op.Retag) error {
	action, older := tagResources, addTags
	if o.Remove {
		action, older = untagResources, removeTags
	}
	err := wire.Retag("instance", w.instance.ID, o, func(params openapi.Params) error {
		return w.set(ctx, action, params)
	})
	if !openapi.IsPermission(err) {
		return err
	}
	olderErr := w.retagByOlderCall(ctx, older, o.Tags)
	if openapi.IsPermission(olderErr) {
		return err // It names the permission that is best to grant.
	}
	return olderErr
}

func (w writer) retagByOlderCall(ctx context.Context, action openapi.Action, tags map[string]string) error {
	type tag struct{ TagKey, TagValue string }
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(tags)), maxOlderTags) {
		var some []tag
		for _, key := range keys {
			some = append(some, tag{key, tags[key]})
		}
		list, _ := json.Marshal(some) // Strings always encode.
		if err := w.onInstance(ctx, action, openapi.Params{"Tags": string(list)}); err != nil {
			return err
		}
	}
	return nil
}
