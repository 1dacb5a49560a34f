package sim

import (
	"cmp"
	"slices"
)

const nlbQuotaCode = "QuotaExceeded.QuotaInsufficient"

func nlbProduct() *product {
	p := &product{
		name: ProductNLB, version: "2022-04-30", reads: perSecond(20), writes: perMinute(200),
		invalidCode: "IllegalParam", deniedCode: "Forbidden.NoPermission",
		busyCode: "Conflict.Lock", tokenBusyCode: "Conflict.Lock", mismatchCode: "IdempotenceSignatureMismatch",
	}
	addressType := choice("AddressType", "Internet", "Intranet").lenientCase()
	ipVersion := choice("AddressIpVersion", "ipv4", "Ipv4", "DualStack").lenientCase()
	protection := func(name string) param { return choice(name, "NonProtection", "ConsoleProtection") }
	zones := append(needed("ZoneMappings.N.ZoneId", "ZoneMappings.N.VSwitchId"), list("ZoneMappings", 10).required(), text("ZoneMappings.N.AllocationId"))
	fixedAddress, eipType := texts("ZoneMappings.N.PrivateIPv4Address"), params(choice("ZoneMappings.N.EipType", "Common"))

	p.add("CreateLoadBalancer", (*Cloud).createNLB, nlbWrite(), zones, fixedAddress, tagParams(20), needed("VpcId"),
		texts("ResourceGroupId", "BandwidthPackageId"), params(addressType.required(), ipVersion, nlbName("LoadBalancerName"),
			choice("LoadBalancerType", "network"), choice("LoadBalancerBillingConfig.PayType", "PostPay"),
			flag("DeletionProtectionConfig.Enabled"), nlbName("DeletionProtectionConfig.Reason"),
			protection("ModificationProtectionConfig.Status"), nlbName("ModificationProtectionConfig.Reason"))).limited(perMinute(100))
	p.add("ListLoadBalancers", (*Cloud).listNLBs, tokenPaging(100), tagParams(20), params(addressType, ipVersion),
		textList("LoadBalancerIds", 20), textList("LoadBalancerNames", 20), textList("VpcIds", 10), texts("DNSName", "LoadBalancerStatus", "ResourceGroupId"))
	p.add("GetLoadBalancerAttribute", (*Cloud).getNLB, nlbWrite(), needed("LoadBalancerId"))
	p.add("DescribeZones", (*Cloud).describeNLBZones)
	addOnNLB(p, "DeleteLoadBalancer", (*Cloud).deleteNLB)
	addOnNLB(p, "UpdateLoadBalancerAttribute", (*Cloud).updateNLB, params(nlbName("LoadBalancerName"), flag("CrossZoneEnabled"), number("Cps", 0, 1000000)))
	addOnNLB(p, "UpdateLoadBalancerProtection", (*Cloud).protectNLB, params(flag("DeletionProtectionEnabled"), nlbName("DeletionProtectionReason"),
		protection("ModificationProtectionStatus"), nlbName("ModificationProtectionReason"))).limited(perMinute(300))
	addOnNLB(p, "UpdateLoadBalancerZones", (*Cloud).updateNLBZones, zones, fixedAddress, eipType)
	addOnNLB(p, "UpdateLoadBalancerAddressTypeConfig", (*Cloud).updateNLBAddressType, zones, eipType, params(list("ZoneMappings", 10), addressType.required()))
	addOnNLB(p, "EnableLoadBalancerIpv6Internet", setIPv6AddressType("Internet"))
	addOnNLB(p, "DisableLoadBalancerIpv6Internet", setIPv6AddressType("Intranet"))
	addOnNLB(p, "LoadBalancerJoinSecurityGroup", (*Cloud).joinSecurityGroups, neededList("SecurityGroupIds", 4))
	addOnNLB(p, "LoadBalancerLeaveSecurityGroup", (*Cloud).leaveSecurityGroups, neededList("SecurityGroupIds", 10))
	addOnNLB(p, "AttachCommonBandwidthPackageToLoadBalancer", (*Cloud).attachBandwidthPackage, needed("BandwidthPackageId"))
	addOnNLB(p, "DetachCommonBandwidthPackageFromLoadBalancer", (*Cloud).detachBandwidthPackage, needed("BandwidthPackageId"))

	p.add("GetJobStatus", (*Cloud).getJob, needed("JobId"), params(text("RegionId"), clientToken()))
	p.add("ListAsynJobs", (*Cloud).listJobs, neededList("JobIds", 20), texts("RegionId"))
	tagging{
		batch: 50, quotaCode: nlbQuotaCode,
		types: map[string]func(*Cloud, *request, []string) []tagged{
			"loadbalancer": taggedIn(func(c *Cloud) *table[NLB] { return c.nlbs }, func(lb *NLB) map[string]string { return lb.Tags }),
			"listener":     taggedIn(func(c *Cloud) *table[Listener] { return c.nlbListeners }, listenerTags),
			"servergroup":  taggedIn(func(c *Cloud) *table[ServerGroup] { return c.nlbGroups }, groupTags),
		},
		missing: func(kind, id string) error {
			return notFound("ResourceNotFound."+map[string]string{"loadbalancer": "loadBalancer", "listener": "listener", "servergroup": "serverGroup"}[kind], id)
		},
	}.addTo(p, nlbWrite(), tokenPaging(50))
	addNLBListenerActions(p)
	addNLBGroupActions(p)
	return p
}

func nlbWrite() []param { return params(clientToken(), flag("DryRun")) }

func nlbName(name string) param { return text(name).length(2, 128).matching(namePattern) }

// writableNLB finds an instance that can take a write to itself or to a listener.
func (c *Cloud) writableNLB(r *request, id string) (*NLB, error) {
	lb := c.nlbs.get(id)
	switch {
	case lb == nil:
		return nil, notFound("ResourceNotFound.loadBalancer", id)
	case lb.Status == "Provisioning":
		return nil, busy("ResourceInCreating.loadbalancer", id)
	case lb.Status == "CreateFailed" && r.action.name != "DeleteLoadBalancer" && r.action.name != "UpdateLoadBalancerProtection":
		return nil, refuse("IncorrectStatus.loadbalancer", "The creation of %s failed.", id)
	case lb.Status != "Active" && lb.Status != "CreateFailed":
		return nil, busy("IncorrectStatus.loadbalancer", id)
	}
	return lb, nil
}

// addOnNLB declares a write to the instance that LoadBalancerId names.
func addOnNLB(p *product, name string, run func(*Cloud, *request, *NLB) (object, error), rows ...[]param) *action {
	return p.add(name, func(c *Cloud, r *request) (object, error) {
		lb, err := c.writableNLB(r, r.get("LoadBalancerId"))
		if err != nil {
			return nil, err
		}
		return run(c, r, lb)
	}, append(rows, nlbWrite(), needed("LoadBalancerId"))...).locking(byParam("LoadBalancerId"))
}

func (c *Cloud) configureNLB(r *request, lb *NLB, apply func()) (object, error) {
	return c.transition(r, &lb.Status, "Configuring", func() {
		apply()
		c.touch(lb.ID)
	}), nil
}

func (c *Cloud) createNLB(r *request) (object, error) {
	lb := NLB{
		Status: "Provisioning", AddressType: r.get("AddressType"), IPVersion: "ipv4", VPCID: r.get("VpcId"), CrossZone: true,
		ResourceGroupID: r.resourceGroup(), Tags: r.tagFilter(),
		DeleteProtection: r.flag("DeletionProtectionConfig.Enabled"), DeleteProtectionReason: r.get("DeletionProtectionConfig.Reason"),
		ModificationProtection:       cmp.Or(r.get("ModificationProtectionConfig.Status"), "NonProtection"),
		ModificationProtectionReason: r.get("ModificationProtectionConfig.Reason"),
	}
	if r.get("AddressIpVersion") == "DualStack" {
		lb.IPVersion, lb.IPv6AddressType = "DualStack", "Intranet"
	}
	if c.vpcs.get(lb.VPCID) == nil {
		return nil, notFound("ResourceNotFound.Vpc", lb.VPCID)
	}
	zones, err := c.readZones(r, &lb, lb.AddressType)
	if err != nil {
		return nil, err
	}
	if r.has("BandwidthPackageId") {
		if err := c.checkBandwidthPackage(r, &lb); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(c.checkQuota(QuotaNLBs, len(c.nlbs.rows)+1, nlbQuotaCode), c.checkQuota(QuotaTags, len(lb.Tags), nlbQuotaCode)); err != nil {
		return nil, err
	}
	lb.ID, lb.BandwidthPackageID = r.newID("nlb"), r.get("BandwidthPackageId")
	lb.Name = cmp.Or(r.get("LoadBalancerName"), lb.ID)
	stored := c.nlbs.put(r, lb)
	c.setZones(stored, zones)
	c.startJobOf(r, c.provisionTime(r), func(succeeded bool) {
		stored.Status = "CreateFailed"
		if succeeded {
			stored.Status, stored.DNSName = "Active", nlbDNSName(lb.ID)
			c.touch(lb.ID)
		}
	})
	return object{"LoadbalancerId": lb.ID, "OrderId": 200000000 + c.nlbs.serial}, nil
}

func nlbDNSName(id string) string { return id + "." + Region + ".nlb.aliyuncsslb.com" }

func (c *Cloud) renderNLB(lb *NLB) object {
	return object{
		"LoadBalancerId": lb.ID, "LoadBalancerName": lb.Name, "LoadBalancerStatus": lb.Status, "LoadBalancerType": "network",
		"LoadBalancerBusinessStatus": "Normal", "DNSName": lb.DNSName, "AddressType": lb.AddressType, "AddressIpVersion": lb.IPVersion,
		"Ipv6AddressType": lb.IPv6AddressType, "VpcId": lb.VPCID, "RegionId": Region, "ResourceGroupId": lb.ResourceGroupID,
		"BandwidthPackageId": lb.BandwidthPackageID, "CrossZoneEnabled": lb.CrossZone, "CreateTime": timestamp(c.nlbs.createdAt(lb.ID)),
		"SecurityGroupIds":             nonEmpty(lb.SecurityGroupIDs...),
		"LoadBalancerBillingConfig":    object{"PayType": "PostPay"},
		"DeletionProtectionConfig":     object{"Enabled": lb.DeleteProtection, "Reason": lb.DeleteProtectionReason},
		"ModificationProtectionConfig": object{"Status": lb.ModificationProtection, "Reason": lb.ModificationProtectionReason},
		"ZoneMappings": each(lb.Zones, func(z NLBZone) object {
			return object{"ZoneId": z.Zone, "VSwitchId": z.VSwitchID, "Status": "Active", "LoadBalancerAddresses": []object{{
				"EniId": z.ENIID, "PrivateIPv4Address": z.PrivateIP, "PublicIPv4Address": z.PublicIP, "Ipv6Address": z.IPv6, "AllocationId": z.EIPID,
			}}}
		}),
	}
}

func (c *Cloud) listNLBs(r *request) (object, error) {
	tags, names, vpcs := r.tagFilter(), r.list("LoadBalancerNames"), r.list("VpcIds")
	rows := matching(c.nlbs.named(r, r.list("LoadBalancerIds")), func(lb *NLB) bool {
		return r.selectsTags(lb.Tags, tags) && among(names, lb.Name) && among(vpcs, lb.VPCID) &&
			(!r.has("AddressIpVersion") || (r.get("AddressIpVersion") == "DualStack") == (lb.IPVersion == "DualStack")) &&
			r.selects("AddressType", lb.AddressType, "DNSName", lb.DNSName, "LoadBalancerStatus", lb.Status, "ResourceGroupId", lb.ResourceGroupID)
	})
	return countedPage(r, rows, "LoadBalancers", func(item *row[NLB]) object {
		fields := c.renderNLB(item.value)
		fields["Tags"] = renderTags(item.value.Tags, "Key", "Value")
		return fields
	})
}

func (c *Cloud) getNLB(r *request) (object, error) {
	lb := c.nlbs.find(r, r.get("LoadBalancerId"))
	if lb == nil {
		return nil, notFound("ResourceNotFound.loadBalancer", r.get("LoadBalancerId"))
	}
	reply := c.renderNLB(lb)
	reply["Cps"], reply["Tags"] = lb.CPS, renderTags(lb.Tags, "TagKey", "TagValue")
	return reply, nil
}

func (c *Cloud) deleteNLB(r *request, lb *NLB) (object, error) {
	if lb.DeleteProtection {
		return nil, refuse("OperationDenied.DeletionProtectionEnabled", "Deletion protection is on for %s.", lb.ID)
	}
	return c.transition(r, &lb.Status, "Deleting", func() {
		c.setZones(lb, nil)
		c.nlbListeners.removeChildren(lb.ID)
		c.nlbs.remove(lb.ID)
		c.touch(lb.ID)
	}), nil
}

func (c *Cloud) updateNLB(r *request, lb *NLB) (object, error) {
	return c.configureNLB(r, lb, func() {
		r.update(&lb.Name, "LoadBalancerName")
		r.updateFlag(&lb.CrossZone, "CrossZoneEnabled")
		lb.CPS = r.number("Cps", lb.CPS)
	})
}

func (c *Cloud) protectNLB(r *request, lb *NLB) (object, error) {
	r.updateFlag(&lb.DeleteProtection, "DeletionProtectionEnabled")
	r.update(&lb.DeleteProtectionReason, "DeletionProtectionReason")
	r.update(&lb.ModificationProtection, "ModificationProtectionStatus")
	r.update(&lb.ModificationProtectionReason, "ModificationProtectionReason")
	if !lb.DeleteProtection {
		lb.DeleteProtectionReason = ""
	}
	if lb.ModificationProtection == "NonProtection" {
		lb.ModificationProtectionReason = ""
	}
	return nil, nil
}

func setIPv6AddressType(addressType string) func(*Cloud, *request, *NLB) (object, error) {
	return func(_ *Cloud, _ *request, lb *NLB) (object, error) {
		if lb.IPVersion != "DualStack" {
			return nil, refuse("OperationDenied.NonDualStackInstance", "%s is not a dual-stack instance.", lb.ID)
		}
		lb.IPv6AddressType = addressType
		return nil, nil
	}
}

func (c *Cloud) joinSecurityGroups(r *request, lb *NLB) (object, error) {
	next := slices.Clone(lb.SecurityGroupIDs)
	for _, id := range r.list("SecurityGroupIds") {
		switch g := c.securityGroups.get(id); {
		case g == nil:
			return nil, notFound("ResourceNotFound.SecurityGroup", id)
		case g.VPCID != lb.VPCID:
			return nil, refuse("Mismatch.VpcId", "The security group %s is in another VPC.", id)
		case slices.Contains(next, id):
			return nil, refuse("Conflict.SecurityGroup", "The instance is in the security group %s already.", id)
		case len(next) > 0 && c.securityGroups.get(next[0]).Type != g.Type:
			return nil, refuse("Mismatch.SecurityGroupType", "The security group %s does not go with the others.", id)
		}
		next = append(next, id)
	}
	if err := c.checkQuota(QuotaNLBSecurityGroups, len(next), nlbQuotaCode); err != nil {
		return nil, err
	}
	return c.configureNLB(r, lb, func() {
		lb.SecurityGroupIDs = where(next, func(id string) bool { return c.securityGroups.get(id) != nil })
	})
}

func (c *Cloud) leaveSecurityGroups(r *request, lb *NLB) (object, error) {
	next, absent := without(lb.SecurityGroupIDs, r.list("SecurityGroupIds"))
	if absent != "" {
		return nil, notFound("ResourceNotFound.SecurityGroup", absent)
	}
	return c.configureNLB(r, lb, func() { lb.SecurityGroupIDs = next })
}

// without returns ids less the removed ones, and the first of those that was not among them.
func without(ids, removed []string) (rest []string, absent string) {
	return where(ids, func(id string) bool { return !slices.Contains(removed, id) }),
		cmp.Or(where(removed, func(id string) bool { return !slices.Contains(ids, id) })...)
}

func (c *Cloud) checkBandwidthPackage(r *request, lb *NLB) error {
	switch id := r.get("BandwidthPackageId"); {
	case !c.bandwidthPackages[id]:
		return notFound("ResourceNotFound.BandwidthPackageId", id)
	case lb.AddressType != "Internet":
		return refuse("OperationDenied.IntranetLoadBalancer", "Only a public instance takes a bandwidth package.")
	case lb.BandwidthPackageID != "":
		return refuse("ResourceAlreadyAssociated.loadbalancer", "The instance is in the package %s.", lb.BandwidthPackageID)
	}
	return nil
}

func (c *Cloud) attachBandwidthPackage(r *request, lb *NLB) (object, error) {
	if err := c.checkBandwidthPackage(r, lb); err != nil {
		return nil, err
	}
	return c.configureNLB(r, lb, func() { lb.BandwidthPackageID = r.get("BandwidthPackageId") })
}

func (c *Cloud) detachBandwidthPackage(r *request, lb *NLB) (object, error) {
	if lb.BandwidthPackageID != r.get("BandwidthPackageId") {
		return nil, refuse("ResourceNotAssociated.loadbalancer", "The instance is not in the package %s.", r.get("BandwidthPackageId"))
	}
	return c.configureNLB(r, lb, func() { lb.BandwidthPackageID = "" })
}
