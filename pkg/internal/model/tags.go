package model

import (
	"slices"
	"strings"
)

// The tags that say whose a cloud resource is. Users cannot set them.
const (
	OwnerTag   = "kubernetes.do.not.delete"
	ClusterTag = "ack.aliyun.com"
	ReuseTag   = "kubernetes.reused.by.user"
	// PreserveTag tells an instance that is to outlive its owner from an orphan.
	// It comes and goes like a user's tag, so it is not reserved.
	PreserveTag = OwnTagPrefix + "preserve"
	// ClassTag is on an instance that was made for one of our own classes. It tells that from one of the official controller.
	ClassTag = OwnTagPrefix + "class"
	// ReclaimTag is on an instance that its owner has reclaimed. Each reclaim gives it another value.
	ReclaimTag = OwnTagPrefix + "reclaimed"
	// FormerTag has the default names of an instance's former owners, while something of theirs may be left.
	FormerTag = OwnTagPrefix + "former-owner"
)

// OwnTagPrefix starts the tags that only this controller knows.
const OwnTagPrefix = "alicloud-ccm.io/"

// IsReservedTag reports whether a tag belongs to the controller or the cloud.
func IsReservedTag(key string) bool {
	return slices.Contains([]string{OwnerTag, ClusterTag, ReuseTag, ReclaimTag, FormerTag}, key) || strings.HasPrefix(key, "acs:")
}
