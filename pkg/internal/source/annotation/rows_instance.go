package annotation

import "github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"

// The keys that choose the instance and say what is published of it.
const (
	TypeKey                setting.Key = "type"
	ID                     setting.Key = "id"
	ForceOverrideListeners setting.Key = "force-override-listeners"
	Tags                   setting.Key = "additional-resource-tags"
	PreserveOnDelete       setting.Key = "preserve-lb-on-delete"
	Hostname               setting.Key = "hostname"
	ExternalIPType         setting.Key = "external-ip-type"
)

// both gives the two kinds the same rule.
func both(key setting.Key, help string, rule setting.Rule) Row {
	return Row{Key: key, Help: help, CLB: &rule, NLB: new(rule)}
}

func critical(row Row) Row {
	row.Critical = true
	return row
}

// instanceRows are in the order in which their changes are made.
func instanceRows() []Row {
	private := setting.Need{Key: setting.AddressType, Value: "intranet", Strict: true}
	public := setting.Need{Key: setting.AddressType, Value: "internet"}
	spec := lowerCase(matching("a specification such as slb.s1.small or slb.s3.large", `slb\.s[0-9]\.[a-z0-9]+`))
	return []Row{
		both(TypeKey, "Selects an NLB for a Service without a class. Read only with the feature gate LoadBalancerTypeAnnotation.",
			setting.Rule{Scope: Service, Type: oneOf("nlb"), Change: setting.CreateOnly}),
		{Key: ID, Critical: true, Help: "Reuses an existing instance, which is never deleted.",
			CLB: &setting.Rule{Scope: Service, Type: id("lb"), Change: setting.CreateOnly},
			NLB: &setting.Rule{Scope: Service, Type: id("nlb"), Change: setting.CreateOnly}},
		both(ForceOverrideListeners, "Lets the controller manage the Service's listeners on a reused instance.",
			setting.Rule{Scope: Service, Type: onOff(), Default: setting.Off,
				Removal: setting.Reset, Needs: []setting.Need{{Key: ID}}, Official: exactly("true", setting.On, setting.Off)}),
		{Key: setting.Name, Help: "The name of the instance. By default it is made from the Service's UID.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: instanceName(1, 80),
				Param: "LoadBalancerName", Update: "SetLoadBalancerName", Removal: setting.Reset},
			NLB: &setting.Rule{Scope: setting.Instance, Type: instanceName(2, 128),
				Param: "LoadBalancerName", Update: "UpdateLoadBalancerAttribute", Removal: setting.Reset}},
		{Key: setting.AddressType, Critical: true, Help: "Whether the address is public or private to the VPC.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("internet", "intranet"), Default: "internet", Sent: true,
				Change: setting.CreateOnly, Param: "AddressType"},
			NLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("Internet", "Intranet"), Default: "Internet", Sent: true,
				Param: "AddressType", Update: "UpdateLoadBalancerAddressTypeConfig", Disruptive: true}},
		{Key: setting.NetworkType, Help: "The network of a private instance. With classic, no vSwitch is used.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("vpc", "classic"), Change: setting.CreateOnly, Field: "NetworkType"}},
		{Key: setting.VSwitchID, Critical: true, Help: "The vSwitch of a private instance. By default one of the cloud config.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: id("vsw"),
				Change: setting.CreateOnlyIgnored, Param: "VSwitchId", Needs: []setting.Need{private}}},
		{Key: setting.IP, Help: "The address of a private instance, inside its vSwitch.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: ipv4(),
				Change: setting.CreateOnly, Param: "Address", Needs: []setting.Need{private, {Key: setting.VSwitchID, Strict: true}}}},
		{Key: setting.IPVersion, Help: "The address family of the instance.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("ipv4", "ipv6"), Default: "ipv4",
				Change: setting.CreateOnly, Param: "AddressIPVersion"},
			NLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("ipv4", "DualStack"), Default: "ipv4",
				Change: setting.CreateOnly, Param: "AddressIpVersion"}},
		{Key: setting.IPv6AddressType, Critical: true,
			Help: "Whether the IPv6 address is public. A public one needs an IPv6 gateway in the VPC.",
			NLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("Internet", "Intranet"), Default: "Intranet", Field: "Ipv6AddressType",
				Update: "EnableLoadBalancerIpv6Internet", Later: true,
				Needs: []setting.Need{{Key: setting.IPVersion, Value: "DualStack"}}}},
		{Key: "master-zoneid", Help: "The primary zone.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: zoneID(), Change: setting.CreateOnly, Param: "MasterZoneId"}},
		{Key: "slave-zoneid", Help: "The standby zone.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: zoneID(), Change: setting.CreateOnly, Param: "SlaveZoneId"}},
		{Key: setting.ZoneMaps, Critical: true,
			Help: "The zones and their vSwitches. By default those of the cloud config, else of the nodes.",
			NLB:  &setting.Rule{Scope: setting.Instance, Type: zoneMaps(), Update: "UpdateLoadBalancerZones", Disruptive: true}},
		both(setting.ResourceGroupID, "The resource group. By default resourceGroupID of the cloud config.",
			setting.Rule{Scope: setting.Instance, Type: id("rg"), Change: setting.CreateOnly, Param: "ResourceGroupId"}),
		{Key: setting.InstanceChargeType,
			Help: "How the instance is billed. The vendor no longer sells PayBySpec; an instance that has it keeps it.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("PayByCLCU", "PayBySpec"), Default: "PayByCLCU", Sent: true,
				Param: "InstanceChargeType", Update: "ModifyLoadBalancerInstanceChargeType"}},
		{Key: setting.Spec, Help: "The size of an instance that is billed by specification.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: spec, Default: "slb.s1.small", Sent: true, Param: "LoadBalancerSpec",
				Update: "ModifyLoadBalancerInstanceSpec", Needs: []setting.Need{{Key: setting.InstanceChargeType, Value: "PayBySpec"}}}},
		{Key: setting.ChargeType, Help: "How public traffic is billed.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("paybytraffic", "paybybandwidth"), Default: "paybytraffic",
				Param: "InternetChargeType", Update: "ModifyLoadBalancerInternetSpec", Needs: []setting.Need{public}}},
		{Key: setting.Bandwidth, Help: "The public bandwidth, shared by all listeners.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: number(1, 5120, "(Mbit/s)"), Param: "Bandwidth",
				Update: "ModifyLoadBalancerInternetSpec",
				Needs:  []setting.Need{public, {Key: setting.ChargeType, Value: "paybybandwidth", Explicit: true}}}},
		{Key: setting.BandwidthPackageID, Help: "A shared bandwidth package for a public instance. Empty detaches it.",
			NLB: &setting.Rule{Scope: setting.Instance, Type: id("cbwp"), Param: "BandwidthPackageId",
				Update: "AttachCommonBandwidthPackageToLoadBalancer", EmptyIsValue: true,
				Needs: []setting.Need{{Key: setting.AddressType, Value: "Internet"}}}},
		{Key: setting.SecurityGroupIDs, Critical: true,
			Help: "The security groups of the instance, beside those for source ranges. " +
				"Empty leaves them, except those that others on a reused instance rely on.",
			NLB: &setting.Rule{Scope: setting.Instance, Type: setOf(id("sg")),
				Field: "SecurityGroupIds", Update: "LoadBalancerJoinSecurityGroup", Later: true, EmptyIsValue: true}},
		{Key: "cross-zone-enabled", Help: "Whether a zone's address forwards to backends in other zones.",
			NLB: &setting.Rule{Scope: setting.Instance, Type: boolean(),
				Param: "CrossZoneEnabled", Update: "UpdateLoadBalancerAttribute", Later: true}},
		{Key: setting.DeleteProtection, Help: "Protects the instance from deletion in the console. Deleting the Service still deletes it.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: onOff(), Default: setting.On, Sent: true,
				Param: "DeleteProtection", Update: "SetLoadBalancerDeleteProtection", Removal: setting.Reset}},
		{Key: setting.ModificationProtection, Help: "Protects the instance from edits in the console.",
			CLB: &setting.Rule{Scope: setting.Instance, Type: oneOf("ConsoleProtection", "NonProtection"), Default: "ConsoleProtection",
				Sent: true, Param: "ModificationProtectionStatus", Update: "SetLoadBalancerModificationProtection",
				Removal: setting.Reset}},
		both(Tags, "More tags for the instance. Only tags that this Service set are ever removed.",
			setting.Rule{Scope: Service, Type: tags(), Removal: setting.Reset, Official: tagsCutShort}),
		critical(both(PreserveOnDelete,
			"Leaves the instance with its address, listeners and groups, free for reuse, when the Service goes. "+
				"Its backends leave. Any value preserves, even false.",
			setting.Rule{Scope: Service, Type: matching("any text", `(?s).*`), Removal: setting.Reset})),
		{Key: Hostname, Help: "Publishes this name in the Service's status in place of the address. No DNS record is made.",
			CLB: &setting.Rule{Scope: Service, Type: domainName(), Removal: setting.Reset}},
		{Key: ExternalIPType, Help: "Publishes the elastic IPs that are bound to the instance. Nothing is allocated or bound.",
			CLB: &setting.Rule{Scope: Service, Type: oneOf("eip"), Removal: setting.Reset, Official: exactly("eip", "eip", "")}},
	}
}
