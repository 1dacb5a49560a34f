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
	attachments, err := d.attachments(ctx, map[string]string{model.ClusterTag: clusterID})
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
		assets = append(assets, driver.Asset{Type: driver.InstanceAsset, ID: i.ID, Name: i.Settings[setting.Name], Tags: i.Tags, VPCID: i.VPCID, Address: i.Address})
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

// attachments lists the certificates and access control lists that have the tags.
func (d *Driver) attachments(ctx context.Context, tags map[string]string) ([]driver.Asset, error) {
	type tagged struct{ Tag []wire.Tag }
	var certificates struct {
		ServerCertificates struct {
			ServerCertificate []struct {
				certificate
				Tags tagged
			}
		}
	}
	if err := d.read(ctx, describeCertificates, wire.WithTags(openapi.Params{}, tags), &certificates); err != nil {
		return nil, err
	}
	var assets []driver.Asset
	for _, item := range certificates.ServerCertificates.ServerCertificate {
		assets = append(assets, driver.Asset{Type: driver.CertificateAsset, ID: item.ID, Name: item.Name, Tags: wire.Tags(item.Tags.Tag)})
	}
	err := openapi.EachNumberedPage(describeACLs, maxACLEntries, func(page int) (int, error) {
		var reply struct {
			Acls struct {
				ACL []struct {
					ID   string `json:"AclId"`
					Name string `json:"AclName"`
					Tags tagged
				} `json:"Acl"`
			}
		}
		params := wire.WithTags(openapi.Params{"PageNumber": wire.Number(page), "PageSize": wire.Number(maxACLEntries)}, tags)
		if err := d.read(ctx, describeACLs, params, &reply); err != nil {
			return 0, err
		}
		for _, acl := range reply.Acls.ACL {
			assets = append(assets, driver.Asset{Type: driver.AccessListAsset, ID: acl.ID, Name: acl.Name, Tags: wire.Tags(acl.Tags.Tag)})
		}
		return len(reply.Acls.ACL), nil
	})
	return assets, err
}
