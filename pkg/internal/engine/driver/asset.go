package driver

import "context"

// AssetType is a sort of resource that can outlive its owner.
type AssetType string

// The types.
const (
	InstanceAsset      AssetType = "instance"
	GroupAsset         AssetType = "server group"
	AccessListAsset    AssetType = "access control list"
	SecurityGroupAsset AssetType = "security group"
	CertificateAsset   AssetType = "certificate"
)

// Asset is a resource, as a search of the whole region finds it.
type Asset struct {
	Type     AssetType
	ID, Name string
	Tags     map[string]string
	// VPCID and Address are empty where the resource has none.
	VPCID, Address string
	// UsedBy lists the instances that depend on it, whoever owns them.
	UsedBy []string
}

// Inventory is a driver that can search the region.
type Inventory interface {
	// Assets returns at least the resources that have a cluster's tag.
	Assets(ctx context.Context, clusterID string) ([]Asset, error)
}
