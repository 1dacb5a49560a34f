package clb

import (
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

const (
	describeLoadBalancers     openapi.Action = "slb:DescribeLoadBalancers"
	describeLoadBalancer      openapi.Action = "slb:DescribeLoadBalancerAttribute"
	createLoadBalancer        openapi.Action = "slb:CreateLoadBalancer"
	deleteLoadBalancer        openapi.Action = "slb:DeleteLoadBalancer"
	setName                   openapi.Action = "slb:SetLoadBalancerName"
	setDeleteProtection       openapi.Action = "slb:SetLoadBalancerDeleteProtection"
	setModificationProtection openapi.Action = "slb:SetLoadBalancerModificationProtection"
	modifySpec                openapi.Action = "slb:ModifyLoadBalancerInstanceSpec"
	modifyChargeType          openapi.Action = "slb:ModifyLoadBalancerInstanceChargeType"
	modifyInternetSpec        openapi.Action = "slb:ModifyLoadBalancerInternetSpec"
	tagResources              openapi.Action = "slb:TagResources"
	untagResources            openapi.Action = "slb:UntagResources"
	addTags                   openapi.Action = "slb:AddTags"
	removeTags                openapi.Action = "slb:RemoveTags"

	describeListeners openapi.Action = "slb:DescribeLoadBalancerListeners"
	startListener     openapi.Action = "slb:StartLoadBalancerListener"
	deleteListener    openapi.Action = "slb:DeleteLoadBalancerListener"
	describeHealth    openapi.Action = "slb:DescribeHealthStatus"

	describeGroups openapi.Action = "slb:DescribeVServerGroups"
	describeGroup  openapi.Action = "slb:DescribeVServerGroupAttribute"
	createGroup    openapi.Action = "slb:CreateVServerGroup"
	deleteGroup    openapi.Action = "slb:DeleteVServerGroup"
	addMembers     openapi.Action = "slb:AddVServerGroupBackendServers"
	updateMembers  openapi.Action = "slb:SetVServerGroupAttribute"
	removeMembers  openapi.Action = "slb:RemoveVServerGroupBackendServers"

	describeCertificates openapi.Action = "slb:DescribeServerCertificates"
	uploadCertificate    openapi.Action = "slb:UploadServerCertificate"
	deleteCertificate    openapi.Action = "slb:DeleteServerCertificate"
	describeDomains      openapi.Action = "slb:DescribeDomainExtensions"
	createDomain         openapi.Action = "slb:CreateDomainExtension"
	setDomain            openapi.Action = "slb:SetDomainExtensionAttribute"
	deleteDomain         openapi.Action = "slb:DeleteDomainExtension"

	describeACLs     openapi.Action = "slb:DescribeAccessControlLists"
	describeACL      openapi.Action = "slb:DescribeAccessControlListAttribute"
	createACL        openapi.Action = "slb:CreateAccessControlList"
	deleteACL        openapi.Action = "slb:DeleteAccessControlList"
	addACLEntries    openapi.Action = "slb:AddAccessControlListEntry"
	removeACLEntries openapi.Action = "slb:RemoveAccessControlListEntry"
)

func action(name string) openapi.Action { return openapi.Action(openapi.ProductSLB + ":" + name) }

func createListener(protocol setting.Protocol) openapi.Action {
	return action("CreateLoadBalancer" + string(protocol) + "Listener")
}

func setListener(protocol setting.Protocol) openapi.Action {
	return action("SetLoadBalancer" + string(protocol) + "ListenerAttribute")
}

// Actions lists every action that the package can call.
func Actions() []openapi.Action {
	actions := []openapi.Action{
		describeLoadBalancers, describeLoadBalancer, createLoadBalancer, deleteLoadBalancer, setName, setDeleteProtection,
		setModificationProtection, modifySpec, modifyChargeType, modifyInternetSpec, tagResources, untagResources, addTags, removeTags,
		describeListeners, startListener, deleteListener, describeHealth,
		describeGroups, describeGroup, createGroup, deleteGroup, addMembers, updateMembers, removeMembers,
		describeCertificates, uploadCertificate, deleteCertificate, describeDomains, createDomain, setDomain, deleteDomain,
		describeACLs, describeACL, createACL, deleteACL, addACLEntries, removeACLEntries,
	}
	for _, protocol := range []setting.Protocol{setting.TCP, setting.UDP, setting.HTTP, setting.HTTPS} {
		actions = append(actions, createListener(protocol), setListener(protocol))
	}
	return actions
}
