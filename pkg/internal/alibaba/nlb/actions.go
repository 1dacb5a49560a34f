package nlb

import (
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// The actions of the API. The exported ones are also called by the selftest.
const (
	ListLoadBalancers   openapi.Action = "nlb:ListLoadBalancers"
	getLoadBalancer     openapi.Action = "nlb:GetLoadBalancerAttribute"
	createLoadBalancer  openapi.Action = "nlb:CreateLoadBalancer"
	deleteLoadBalancer  openapi.Action = "nlb:DeleteLoadBalancer"
	updateLoadBalancer  openapi.Action = "nlb:UpdateLoadBalancerAttribute"
	updateAddressType   openapi.Action = "nlb:UpdateLoadBalancerAddressTypeConfig"
	updateZones         openapi.Action = "nlb:UpdateLoadBalancerZones"
	updateProtection    openapi.Action = "nlb:UpdateLoadBalancerProtection"
	enableIPv6Internet  openapi.Action = "nlb:EnableLoadBalancerIpv6Internet"
	disableIPv6Internet openapi.Action = "nlb:DisableLoadBalancerIpv6Internet"
	joinSecurityGroups  openapi.Action = "nlb:LoadBalancerJoinSecurityGroup"
	leaveSecurityGroups openapi.Action = "nlb:LoadBalancerLeaveSecurityGroup"
	attachBandwidth     openapi.Action = "nlb:AttachCommonBandwidthPackageToLoadBalancer"
	detachBandwidth     openapi.Action = "nlb:DetachCommonBandwidthPackageFromLoadBalancer"
	tagResources        openapi.Action = "nlb:TagResources"
	untagResources      openapi.Action = "nlb:UntagResources"
	describeZones       openapi.Action = "nlb:DescribeZones"
	ListJobs            openapi.Action = "nlb:ListAsynJobs"
	GetJob              openapi.Action = "nlb:GetJobStatus"

	listListeners            openapi.Action = "nlb:ListListeners"
	createListener           openapi.Action = "nlb:CreateListener"
	updateListener           openapi.Action = "nlb:UpdateListenerAttribute"
	startListener            openapi.Action = "nlb:StartListener"
	deleteListener           openapi.Action = "nlb:DeleteListener"
	GetListenerHealth        openapi.Action = "nlb:GetListenerHealthStatus"
	listCertificates         openapi.Action = "nlb:ListListenerCertificates"
	associateCertificates    openapi.Action = "nlb:AssociateAdditionalCertificatesWithListener"
	disassociateCertificates openapi.Action = "nlb:DisassociateAdditionalCertificatesWithListener"

	listGroups    openapi.Action = "nlb:ListServerGroups"
	createGroup   openapi.Action = "nlb:CreateServerGroup"
	updateGroup   openapi.Action = "nlb:UpdateServerGroupAttribute"
	deleteGroup   openapi.Action = "nlb:DeleteServerGroup"
	listMembers   openapi.Action = "nlb:ListServerGroupServers"
	addMembers    openapi.Action = "nlb:AddServersToServerGroup"
	updateMembers openapi.Action = "nlb:UpdateServerGroupServersAttribute"
	RemoveMembers openapi.Action = "nlb:RemoveServersFromServerGroup"
)

// Name is what the API calls NLB.
const Name = "nlb"

// Product describes the API to the client.
func Product() openapi.Product {
	return openapi.Product{
		Name:             Name,
		Version:          "2022-04-30",
		EndpointVariable: "NLB_ENDPOINT",
		Host:             openapi.RegionalHosts(Name),
		InBody:           inBody,
		Actions: []openapi.Action{
			ListLoadBalancers, getLoadBalancer, createLoadBalancer, deleteLoadBalancer, updateLoadBalancer,
			updateAddressType, updateZones, updateProtection, enableIPv6Internet, disableIPv6Internet,
			joinSecurityGroups, leaveSecurityGroups, attachBandwidth, detachBandwidth,
			tagResources, untagResources, describeZones, ListJobs, GetJob,
			listListeners, createListener, updateListener, startListener, deleteListener, GetListenerHealth,
			listCertificates, associateCertificates, disassociateCertificates,
			listGroups, createGroup, updateGroup, deleteGroup, listMembers, addMembers, updateMembers, RemoveMembers,
		},
		ReadRate:  openapi.PerSecond(20),
		WriteRate: openapi.PerMinute(200),
		// It is not known what the two uncounted lists count.
		Details: map[openapi.Action]openapi.Detail{
			createLoadBalancer: {Rate: openapi.PerMinute(100), Result: "LoadBalancerId"},
			getLoadBalancer:    {Result: "LoadBalancerId"},
			updateProtection:   {Rate: openapi.PerMinute(300)},
			ListJobs:           {NoRegionID: true, Uncounted: true},
			GetJob:             {NoRegionID: true, Result: "Status"},
			createListener:     {Result: "ListenerId"},
			GetListenerHealth:  {Rate: openapi.PerSecond(10), Uncounted: true},
			createGroup:        {Result: "ServerGroupId"},
		},
	}
}

// inBody says where the vendor's schema puts a parameter.
func inBody(action openapi.Action, param string) bool {
	switch action {
	case describeZones, GetJob, GetListenerHealth, getLoadBalancer, ListJobs, listListeners, ListLoadBalancers:
		return false
	case listGroups:
		return !strings.HasPrefix(param, "Tag.")
	}
	return true
}
