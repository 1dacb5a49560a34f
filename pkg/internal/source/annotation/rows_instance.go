package annotation

// The keys of the instance that code refers to.
const (
	TypeKey                Key = "type"
	ID                     Key = "id"
	ForceOverrideListeners Key = "force-override-listeners"
	Name                   Key = "name"
	AddressType            Key = "address-type"
	NetworkType            Key = "network-type"
	VSwitchID              Key = "vswitch-id"
	IP                     Key = "ip"
	IPVersion              Key = "ip-version"
	IPv6AddressType        Key = "ipv6-address-type"
	ZoneMaps               Key = "zone-maps"
	ResourceGroupID        Key = "resource-group-id"
	InstanceChargeType     Key = "instance-charge-type"
	Spec                   Key = "spec"
	ChargeType             Key = "charge-type"
	Bandwidth              Key = "bandwidth"
	BandwidthPackageID     Key = "bandwidth-package-id"
	SecurityGroupIDs       Key = "security-group-ids"
	DeleteProtection       Key = "delete-protection"
	ModificationProtection Key = "modification-protection"
	Tags                   Key = "additional-resource-tags"
	PreserveOnDelete       Key = "preserve-lb-on-delete"
	Hostname               Key = "hostname"
	ExternalIPType         Key = "external-ip-type"
)

// both gives the two kinds the same rule.
func both(key Key, help string, rule Rule) Row {
	return Row{Key: key, Help: help, CLB: &rule, NLB: new(rule)}
}

func guarding(row Row) Row {
	row.Guards = true
	return row
}

// instanceRows are in the order in which their changes are made.
func instanceRows() []Row {
	private := Need{Key: AddressType, Value: "intranet", Strict: true}
	public := Need{Key: AddressType, Value: "internet"}
	return []Row{
		both(TypeKey, "Selects an NLB for a Service without a class. Read only with the feature gate LoadBalancerTypeAnnotation.",
			Rule{Scope: Service, Type: oneOf("nlb"), Change: CreateOnly}),
		{Key: ID, Help: "Reuses an existing instance, which is never deleted.", Guards: true,
			CLB: &Rule{Scope: Service, Type: id("lb"), Change: CreateOnly},
			NLB: &Rule{Scope: Service, Type: id("nlb"), Change: CreateOnly}},
		both(ForceOverrideListeners, "Lets the controller manage the Service's listeners on a reused instance.",
			Rule{Scope: Service, Type: onOff(), Default: Off, Removal: Reset, Needs: []Need{{Key: ID}}, official: exactly("true", On, Off)}),
		{Key: Name, Help: "The name of the instance. By default it is made from the Service's UID.",
			CLB: &Rule{Scope: Instance, Type: instanceName(1, 80), Param: "LoadBalancerName", Update: "SetLoadBalancerName", Removal: Reset},
			NLB: &Rule{Scope: Instance, Type: instanceName(2, 128), Param: "LoadBalancerName", Update: "UpdateLoadBalancerAttribute", Removal: Reset}},
		{Key: AddressType, Help: "Whether the address is public or private to the VPC.", Guards: true,
			CLB: &Rule{Scope: Instance, Type: oneOf("internet", "intranet"), Default: "internet", Sent: true, Change: CreateOnly, Param: "AddressType"},
			NLB: &Rule{Scope: Instance, Type: oneOf("Internet", "Intranet"), Default: "Internet", Sent: true, Param: "AddressType", Update: "UpdateLoadBalancerAddressTypeConfig", Disruptive: true}},
		{Key: NetworkType, Help: "The network of a private instance. With classic, no vSwitch is used.",
			CLB: &Rule{Scope: Instance, Type: oneOf("vpc", "classic"), Change: CreateOnly, Field: "NetworkType"}},
		{Key: VSwitchID, Help: "The vSwitch of a private instance. By default one of the cloud config.", Guards: true,
			CLB: &Rule{Scope: Instance, Type: id("vsw"), Change: CreateOnlyIgnored, Param: "VSwitchId", Needs: []Need{private}}},
		{Key: IP, Help: "The address of a private instance, inside its vSwitch.",
			CLB: &Rule{Scope: Instance, Type: ipv4(), Change: CreateOnly, Param: "Address", Needs: []Need{private, {Key: VSwitchID, Strict: true}}}},
		{Key: IPVersion, Help: "The address family of the instance.",
			CLB: &Rule{Scope: Instance, Type: oneOf("ipv4", "ipv6"), Default: "ipv4", Change: CreateOnly, Param: "AddressIPVersion"},
			NLB: &Rule{Scope: Instance, Type: oneOf("ipv4", "DualStack"), Default: "ipv4", Change: CreateOnly, Param: "AddressIpVersion"}},
		{Key: IPv6AddressType, Help: "Whether the IPv6 address is public. A public one needs an IPv6 gateway in the VPC.", Guards: true,
			NLB: &Rule{Scope: Instance, Type: oneOf("Internet", "Intranet"), Default: "Intranet", Field: "Ipv6AddressType", Update: "EnableLoadBalancerIpv6Internet", Later: true, Needs: []Need{{Key: IPVersion, Value: "DualStack"}}}},
		{Key: "master-zoneid", Help: "The primary zone.",
			CLB: &Rule{Scope: Instance, Type: zoneID(), Change: CreateOnly, Param: "MasterZoneId"}},
		{Key: "slave-zoneid", Help: "The standby zone.",
			CLB: &Rule{Scope: Instance, Type: zoneID(), Change: CreateOnly, Param: "SlaveZoneId"}},
		{Key: ZoneMaps, Help: "The zones and their vSwitches. By default those of the cloud config, else of the nodes.", Guards: true,
			NLB: &Rule{Scope: Instance, Type: zoneMaps(), Update: "UpdateLoadBalancerZones", Disruptive: true}},
		both(ResourceGroupID, "The resource group. By default resourceGroupID of the cloud config.",
			Rule{Scope: Instance, Type: id("rg"), Change: CreateOnly, Param: "ResourceGroupId"}),
		{Key: InstanceChargeType, Help: "How the instance is billed. The vendor no longer sells PayBySpec; an instance that has it keeps it.",
			CLB: &Rule{Scope: Instance, Type: oneOf("PayByCLCU", "PayBySpec"), Default: "PayByCLCU", Sent: true, Param: "InstanceChargeType", Update: "ModifyLoadBalancerInstanceChargeType"}},
		{Key: Spec, Help: "The size of an instance that is billed by specification.",
			CLB: &Rule{Scope: Instance, Type: lowerCase(matching("a specification such as slb.s1.small or slb.s3.large", `slb\.s[0-9]\.[a-z0-9]+`)), Default: "slb.s1.small", Sent: true, Param: "LoadBalancerSpec", Update: "ModifyLoadBalancerInstanceSpec", Needs: []Need{{Key: InstanceChargeType, Value: "PayBySpec"}}}},
		{Key: ChargeType, Help: "How public traffic is billed.",
			CLB: &Rule{Scope: Instance, Type: oneOf("paybytraffic", "paybybandwidth"), Default: "paybytraffic", Param: "InternetChargeType", Update: "ModifyLoadBalancerInternetSpec", Needs: []Need{public}}},
		{Key: Bandwidth, Help: "The public bandwidth, shared by all listeners.",
			CLB: &Rule{Scope: Instance, Type: number(1, 5120, "(Mbit/s)"), Param: "Bandwidth", Update: "ModifyLoadBalancerInternetSpec", Needs: []Need{public, {Key: ChargeType, Value: "paybybandwidth", Explicit: true}}}},
		{Key: BandwidthPackageID, Help: "A shared bandwidth package for a public instance. Empty detaches it.",
			NLB: &Rule{Scope: Instance, Type: id("cbwp"), Param: "BandwidthPackageId", Update: "AttachCommonBandwidthPackageToLoadBalancer", EmptyIsValue: true, Needs: []Need{{Key: AddressType, Value: "Internet"}}}},
		{Key: SecurityGroupIDs, Help: "The security groups of the instance, beside those for source ranges. Empty leaves them, except those that others on a reused instance rely on.", Guards: true,
			NLB: &Rule{Scope: Instance, Type: setOf(id("sg")), Field: "SecurityGroupIds", Update: "LoadBalancerJoinSecurityGroup", Later: true, EmptyIsValue: true}},
		{Key: "cross-zone-enabled", Help: "Whether a zone's address forwards to backends in other zones.",
			NLB: &Rule{Scope: Instance, Type: boolean(), Param: "CrossZoneEnabled", Update: "UpdateLoadBalancerAttribute", Later: true}},
		{Key: DeleteProtection, Help: "Protects the instance from deletion in the console. Deleting the Service still deletes it.",
			CLB: &Rule{Scope: Instance, Type: onOff(), Default: On, Sent: true, Param: "DeleteProtection", Update: "SetLoadBalancerDeleteProtection", Removal: Reset}},
		{Key: ModificationProtection, Help: "Protects the instance from edits in the console.",
			CLB: &Rule{Scope: Instance, Type: oneOf("ConsoleProtection", "NonProtection"), Default: "ConsoleProtection", Sent: true, Param: "ModificationProtectionStatus", Update: "SetLoadBalancerModificationProtection", Removal: Reset}},
		both(Tags, "More tags for the instance. Only tags that this Service set are ever removed.",
			Rule{Scope: Service, Type: tags(), Removal: Reset, official: tagsCutShort}),
		guarding(both(PreserveOnDelete, "Leaves the instance with its address, listeners and groups, free for reuse, when the Service goes. Its backends leave. Any value preserves, even false.",
			Rule{Scope: Service, Type: matching("any text", `(?s).*`), Removal: Reset})),
		{Key: Hostname, Help: "Publishes this name in the Service's status in place of the address. No DNS record is made.",
			CLB: &Rule{Scope: Service, Type: domainName(), Removal: Reset}},
		{Key: ExternalIPType, Help: "Publishes the elastic IPs that are bound to the instance. Nothing is allocated or bound.",
			CLB: &Rule{Scope: Service, Type: oneOf("eip"), Removal: Reset, official: exactly("eip", "eip", "")}},
	}
}
