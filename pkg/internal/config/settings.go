// Package config turns the cloud config file, the environment and instance
// metadata into settings and a ready client to the cloud.
package config

import "github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"

// The values of defaultLoadBalancerKind.
const (
	KindCLB = "clb"
	KindNLB = "nlb"
)

// Settings are what the controllers need to know of the configuration. They hold no secret.
type Settings struct {
	ClusterID string
	// ClusterTagKey is the tag by which an instance is looked up from its address.
	ClusterTagKey string
	Region        string
	VPCID         string
	// VSwitchIDs are where a private CLB goes by default. The list is empty only
	// if the config has none and the controller runs outside the cluster's VPC.
	VSwitchIDs      []string
	ResourceGroupID string
	RouteTableIDs   []string
	// CertificateStore is empty unless the config chooses one.
	CertificateStore string

	// PodBackends makes pods the default backends, instead of nodes.
	PodBackends      bool
	DisablePublicSLB bool
	// DefaultLoadBalancerKind, KindCLB or KindNLB, serves new Services that have no class.
	DefaultLoadBalancerKind string
	// ReuseNamespaces is nil when every namespace may reuse.
	ReuseNamespaces []string
	// Policies are those of the key "policies"; see AllPolicies.
	Policies Policies

	// Companion is set if another controller serves the cluster, and this one only its own classes.
	Companion bool

	PrivateZone PrivateZone

	// NodeWorkers is 0 unless the config sets it.
	NodeWorkers int

	Features Features
	APIRates openapi.FixedRates
}

// What a config means when it leaves these keys out.
const (
	DefaultClusterID     = "clusterid"
	DefaultClusterTagKey = "ack.aliyun.com"
)

// PrivateZone says where the names of Services are published, if --controllers has pvtz.
type PrivateZone struct {
	ID string
	// TTL is in seconds, and 0 unless the config sets it.
	TTL int
	// Off is set if the controller is known to run without pvtz.
	Off bool
}

// Features are the config's feature gates.
type Features struct {
	IPv6DualStack              bool
	LoadBalancerTypeAnnotation bool
	FilterServiceOnNodeChange  bool
}

// File is a parsed cloud config.
type File struct {
	Settings
	// Warnings name what was accepted but has no effect, or looks like a mistake.
	Warnings []string

	accessKey      openapi.Credential
	accountID      string
	role           string
	roleExternalID string
	addonTokenFile string
}
