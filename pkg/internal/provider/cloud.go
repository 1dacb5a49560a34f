// Package provider presents Alibaba Cloud to Kubernetes as a cloudprovider.Interface.
package provider

import (
	cloudprovider "k8s.io/cloud-provider"
)

// Name is the value of --cloud-provider.
const Name = "alibabacloud"

// Parts are the features of a Cloud. One that is nil is reported as unsupported.
type Parts struct {
	LoadBalancer cloudprovider.LoadBalancer
	Instances    cloudprovider.InstancesV2
	Routes       cloudprovider.Routes
}

// Cloud is the cloud provider.
type Cloud struct {
	parts Parts
}

var _ cloudprovider.Interface = (*Cloud)(nil)

// New returns a provider made of the parts.
func New(parts Parts) *Cloud { return &Cloud{parts: parts} }

// Initialize has nothing to start: each part is given its clients when it is built.
func (*Cloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}

// LoadBalancer serves Services with CLBs and NLBs.
func (c *Cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) {
	return c.parts.LoadBalancer, c.parts.LoadBalancer != nil
}

// InstancesV2 describes the ECS instances behind Nodes.
func (c *Cloud) InstancesV2() (cloudprovider.InstancesV2, bool) {
	return c.parts.Instances, c.parts.Instances != nil
}

// Routes manages the VPC routes to pod ranges.
func (c *Cloud) Routes() (cloudprovider.Routes, bool) {
	return c.parts.Routes, c.parts.Routes != nil
}

// Instances is superseded by InstancesV2.
func (*Cloud) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones is superseded by InstancesV2.
func (*Cloud) Zones() (cloudprovider.Zones, bool) { return nil, false }

// Clusters is unsupported.
func (*Cloud) Clusters() (cloudprovider.Clusters, bool) { return nil, false }

// ProviderName returns Name.
func (*Cloud) ProviderName() string { return Name }

// HasClusterID is always true, because the cluster ID has a default.
func (*Cloud) HasClusterID() bool { return true }
