package nlb

import (
	"context"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Assets implements driver.Inventory. It leaves out certificates, which have no tags.
func (d *Driver) Assets(ctx context.Context, clusterID string) ([]driver.Asset, error) {
	groups, err := d.listGroups(ctx, wire.ByTag(model.ClusterTag, clusterID))
	if err != nil {
		return nil, err
	}
	securityGroups, err := d.ecs.SecurityGroupsByTag(ctx, model.ClusterTag, clusterID)
	if err != nil {
		return nil, err
	}
	instances, err := d.listInstances(ctx, openapi.Params{})
	if err != nil {
		return nil, err
	}
	var assets []driver.Asset
	users := map[string][]string{}
	for _, i := range instances {
		assets = append(assets, wire.InstanceAsset(i, i.Hostname))
		for _, id := range i.Settings.List(setting.SecurityGroupIDs) {
			users[id] = append(users[id], i.ID)
		}
	}
	for _, group := range groups {
		known := group.Known
		assets = append(assets, driver.Asset{Type: driver.GroupAsset, ID: known.ID, Name: known.Name, Tags: wire.Tags(known.Tags),
			VPCID: group.Fields["VpcId"], UsedBy: known.Instances})
	}
	for _, group := range securityGroups {
		assets = append(assets, driver.Asset{Type: driver.SecurityGroupAsset, ID: group.ID, Name: group.Name, Tags: group.Tags,
			VPCID: group.VPCID, UsedBy: users[group.ID]})
	}
	return assets, nil
}
