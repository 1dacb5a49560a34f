package nlb

import "github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"

const (
	listLoadBalancers   openapi.Action = "nlb:ListLoadBalancers"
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
	listJobs            openapi.Action = "nlb:ListAsynJobs"
	getJob              openapi.Action = "nlb:GetJobStatus"

	listListeners            openapi.Action = "nlb:ListListeners"
	createListener           openapi.Action = "nlb:CreateListener"
	updateListener           openapi.Action = "nlb:UpdateListenerAttribute"
	startListener            openapi.Action = "nlb:StartListener"
	deleteListener           openapi.Action = "nlb:DeleteListener"
	getListenerHealth        openapi.Action = "nlb:GetListenerHealthStatus"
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
	removeMembers openapi.Action = "nlb:RemoveServersFromServerGroup"
)

// Actions lists every action that the package can call.
func Actions() []openapi.Action {
	return []openapi.Action{
		describeZones,
		listLoadBalancers, getLoadBalancer, createLoadBalancer, deleteLoadBalancer, updateLoadBalancer, updateAddressType, updateZones,
		updateProtection, enableIPv6Internet, disableIPv6Internet, joinSecurityGroups, leaveSecurityGroups, attachBandwidth, detachBandwidth,
		tagResources, untagResources, listJobs, getJob,
		listListeners, createListener, updateListener, startListener, deleteListener, listCertificates, associateCertificates, disassociateCertificates,
		getListenerHealth, listGroups, createGroup, updateGroup, deleteGroup, listMembers, addMembers, updateMembers, removeMembers,
	}
}
