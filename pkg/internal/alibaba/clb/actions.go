package clb

import (
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The actions of the API. The exported ones are also called by the selftest.
const (
	DescribeLoadBalancers     openapi.Action = "slb:DescribeLoadBalancers"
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
	CreateGroup    openapi.Action = "slb:CreateVServerGroup"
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

// Name is what the API calls CLB.
const Name = "slb"

func action(name string) openapi.Action { return openapi.Action(Name + ":" + name) }

func createListener(protocol setting.Protocol) openapi.Action {
	return action("CreateLoadBalancer" + string(protocol) + "Listener")
}

// SetListener is the action that changes a listener of a protocol.
func SetListener(protocol setting.Protocol) openapi.Action {
	return action("SetLoadBalancer" + string(protocol) + "ListenerAttribute")
}

// Product describes the API to the client.
func Product() openapi.Product {
	centralRegions := []string{"cn-hangzhou", "cn-hangzhou-finance", "cn-shanghai-finance-1", "cn-shenzhen-finance-1"}
	return openapi.Product{
		Name:             Name,
		Version:          "2014-05-15",
		EndpointVariable: "SLB_ENDPOINT",
		Host:             openapi.RegionalHosts(Name, centralRegions...),
		Actions:          allActions(),
		ReadRate:         openapi.PerMinute(3000),
		WriteRate:        openapi.PerMinute(90),
		Details: map[openapi.Action]openapi.Detail{
			createLoadBalancer:        {Rate: openapi.PerMinute(60), Result: "LoadBalancerId"},
			describeLoadBalancer:      {Result: "LoadBalancerId"},
			setModificationProtection: {Rate: openapi.PerMinute(400)},
			untagResources:            {Rate: openapi.PerSecond(5)},
			addTags:                   {Rate: openapi.PerMinute(180)},
			removeTags:                {Rate: openapi.PerMinute(180)},
			CreateGroup:               {Result: "VServerGroupId"},
			describeGroup:             {Result: "VServerGroupId"},
			uploadCertificate:         {Result: "ServerCertificateId"},
			setDomain:                 {Rate: openapi.PerMinute(400)},
			createACL:                 {Result: "AclId"},
			describeACL:               {Result: "AclId"},
		},
	}
}

// StackHeaders returns the header that Apsara Stack wants when a CLB is created, or none for an empty context.
func StackHeaders(ascmContext string) map[openapi.Action]map[string]string {
	if ascmContext == "" {
		return nil
	}
	return map[openapi.Action]map[string]string{createLoadBalancer: {"x-acsproxy-ascm-context": ascmContext}}
}

func allActions() []openapi.Action {
	actions := []openapi.Action{
		DescribeLoadBalancers, describeLoadBalancer, createLoadBalancer, deleteLoadBalancer, setName, setDeleteProtection,
		setModificationProtection, modifySpec, modifyChargeType, modifyInternetSpec, tagResources, untagResources, addTags, removeTags,
		describeListeners, startListener, deleteListener, describeHealth,
		describeGroups, describeGroup, CreateGroup, deleteGroup, addMembers, updateMembers, removeMembers,
		describeCertificates, uploadCertificate, deleteCertificate, describeDomains, createDomain, setDomain, deleteDomain,
		describeACLs, describeACL, createACL, deleteACL, addACLEntries, removeACLEntries,
	}
	for _, protocol := range []setting.Protocol{setting.TCP, setting.UDP, setting.HTTP, setting.HTTPS} {
		actions = append(actions, createListener(protocol), SetListener(protocol))
	}
	return actions
}
