package clb

import (
	"context"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Assets implements driver.Inventory.
func (d *Driver) Assets(ctx context.Context, clusterID string) ([]driver.Asset, error) {
	attachments, err := d.attachments(ctx, wire.ByTag(model.ClusterTag, clusterID))
	if err != nil {
		return nil, err
	}
	instances, err := d.listInstances(ctx, openapi.Params{})
	if err != nil {
		return nil, err
	}
	var assets []driver.Asset
	var ids []string
	for _, i := range instances {
		assets = append(assets, wire.InstanceAsset(i, i.Address))
		ids = append(ids, i.ID)
	}
	if len(attachments) == 0 {
		return assets, nil
	}
	users := map[string][]string{}
	for some := range slices.Chunk(ids, maxIDs) {
		listeners, err := d.listenersOf(ctx, some)
		if err != nil {
			return nil, err
		}
		for _, instance := range some {
			for _, listener := range listeners[instance] {
				for _, id := range append(listener.Settings.List(setting.ACLID), listener.Settings[setting.CertID]) {
					users[id] = append(users[id], instance)
				}
			}
		}
	}
	for _, attachment := range attachments {
		attachment.UsedBy = users[attachment.ID]
		assets = append(assets, attachment)
	}
	return assets, nil
}

// attachments lists the certificates and access control lists that match a filter.
func (d *Driver) attachments(ctx context.Context, filter openapi.Params) ([]driver.Asset, error) {
	certificates, err := d.listCertificates(ctx, filter)
	if err != nil {
		return nil, err
	}
	var assets []driver.Asset
	for _, item := range certificates {
		assets = append(assets, driver.Asset{Type: driver.CertificateAsset, ID: item.ID, Name: item.Name, Tags: wire.Tags(item.Tags.Tag)})
	}
	err = openapi.EachNumberedPage(describeACLs, maxACLEntries, func(page int) (int, error) {
		acls, err := d.aclPage(ctx, filter, page)
		for _, acl := range acls {
			assets = append(assets, driver.Asset{Type: driver.AccessListAsset, ID: acl.ID, Name: acl.Name, Tags: wire.Tags(acl.Tags.Tag)})
		}
		return len(acls), err
	})
	return assets, err
}
