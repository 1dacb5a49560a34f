package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Finder is a product's three ways to find an instance.
type Finder struct {
	ByID func(ctx context.Context, id string) (*model.Instance, error)
	// ByTag and ByName may return more than was asked for.
	ByTag, ByName func(ctx context.Context, value string) ([]*model.Instance, error)
}

// Find looks an instance up by id, then by owner tag, then by default name. It returns nil if there is none.
func (f Finder) Find(ctx context.Context, query Query) (*model.Instance, error) {
	if id := cmp.Or(query.ID, query.ReuseID); id != "" {
		return f.ByID(ctx, id)
	}
	name := query.Owner.DefaultName
	tagged := func(i *model.Instance) bool { return i.Tags[model.OwnerTag] == name }
	named := func(i *model.Instance) bool {
		return i.Tags[model.OwnerTag] == "" && i.Settings[setting.Name] == name
	}
	var last *model.Instance
	if query.LastID != "" {
		var err error
		if last, err = f.ByID(ctx, query.LastID); err != nil {
			return nil, err
		}
		if last != nil && (tagged(last) || named(last)) {
			return last, nil
		}
	}
	for _, way := range []struct {
		list    func(context.Context, string) ([]*model.Instance, error)
		matches func(*model.Instance) bool
	}{{f.ByTag, tagged}, {f.ByName, named}} {
		listed, err := way.list(ctx, name)
		if err != nil {
			return nil, err
		}
		switch found := slices.DeleteFunc(slices.Clone(listed), func(i *model.Instance) bool { return !way.matches(i) }); len(found) {
		case 0:
		case 1:
			return found[0], nil
		default:
			return nil, fmt.Errorf("the instances %s and %s both seem to belong to this %s; delete the one that is not in use",
				found[0].ID, found[1].ID, query.Owner.Kind)
		}
	}
	// Its owner tag may have been removed from outside. The engine asks its listeners for proof.
	if last != nil && last.Tags[model.OwnerTag] == "" && last.Tags[model.ClusterTag] == query.Owner.ClusterID {
		return last, nil
	}
	return nil, nil
}

// ByID indexes instances.
func ByID(instances []*model.Instance) map[string]*model.Instance {
	byID := make(map[string]*model.Instance, len(instances))
	for _, instance := range instances {
		byID[instance.ID] = instance
	}
	return byID
}
