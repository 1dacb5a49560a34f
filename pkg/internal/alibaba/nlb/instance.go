package nlb

import (
	"context"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// maxSecurityGroups is the most security groups in one call.
const maxSecurityGroups = 4

type instanceReply = wire.Item[struct {
	ID           string `json:"LoadBalancerId"`
	Status       string `json:"LoadBalancerStatus"`
	Tags         []wire.Tag
	ZoneMappings []struct {
		Zone      string `json:"ZoneId"`
		VSwitch   string `json:"VSwitchId"`
		Addresses []struct {
			Private   string `json:"PrivateIPv4Address"`
			Public    string `json:"PublicIPv4Address"`
			ElasticIP string `json:"AllocationId"`
		} `json:"LoadBalancerAddresses"`
	}
}]

func (d *Driver) toInstance(reply instanceReply) *model.Instance {
	known, fields := reply.Known, reply.Fields
	instance := &model.Instance{
		ID: known.ID, VPCID: fields["VpcId"], Hostname: fields["DNSName"], Tags: wire.Tags(known.Tags),
		PayType:         fields["LoadBalancerBillingConfig.PayType"],
		Provisioning:    known.Status == "Provisioning" || known.Status == "CreateFailed",
		Failed:          known.Status == "CreateFailed",
		Inactive:        known.Status == "Inactive",
		DeleteProtected: fields["DeletionProtectionConfig.Enabled"] == "true",
		EditProtected:   fields["ModificationProtectionConfig.Status"] == "ConsoleProtection",
		Settings:        d.traits.Decode(fields, setting.Instance, ""),
	}
	var zones []setting.Zone
	for _, mapping := range known.ZoneMappings {
		zone := setting.Zone{ID: mapping.Zone, VSwitch: mapping.VSwitch}
		for _, address := range mapping.Addresses {
			zone.PrivateIP, zone.ElasticIP = address.Private, address.ElasticIP
			if address.Public != "" {
				instance.PublicIPs = append(instance.PublicIPs, address.Public)
			}
		}
		zones = append(zones, zone)
	}
	instance.Settings[setting.ZoneMaps] = setting.ZonesValue(zones)
	return instance
}

func (d *Driver) listInstances(ctx context.Context, filter openapi.Params) ([]*model.Instance, error) {
	replies, err := wire.ListAll[instanceReply](ctx, d.api, ListLoadBalancers, filter, maxPage, "LoadBalancers")
	var instances []*model.Instance
	for _, reply := range replies {
		if reply.Known.Status != "Deleted" {
			instances = append(instances, d.toInstance(reply))
		}
	}
	return instances, err
}

func (d *Driver) instancesByID(ctx context.Context, ids []string) (map[string]*model.Instance, error) {
	instances, err := d.listInstances(ctx, wire.WithList(openapi.Params{}, "LoadBalancerIds", ids...))
	return driver.ByID(instances), err
}

func (d *Driver) instancesByName(ctx context.Context, names []string) (map[string][]*model.Instance, error) {
	instances, err := d.listInstances(ctx, wire.WithList(openapi.Params{}, "LoadBalancerNames", names...))
	byName := map[string][]*model.Instance{}
	for _, instance := range instances {
		name := instance.Settings[setting.Name]
		byName[name] = append(byName[name], instance)
	}
	return byName, err
}

// instanceByID asks the instance itself before it believes that there is none, as lists can lag.
func (d *Driver) instanceByID(ctx context.Context, id string) (*model.Instance, error) {
	if instance, err := get(ctx, d.instances, id); instance != nil || err != nil {
		return instance, err
	}
	var reply instanceReply
	err := d.api.RPC(ctx, openapi.Call{Action: getLoadBalancer}, openapi.Params{"LoadBalancerId": id}, &reply)
	if err != nil || reply.Known.ID != id || reply.Known.Status == "Deleted" {
		return nil, wire.IgnoreNotFound(err)
	}
	return d.toInstance(reply), nil
}

func (w writer) createInstance(ctx context.Context, o *op.CreateInstance) (op.Result, error) {
	zones := setting.Zones(o.Settings[setting.ZoneMaps])
	if len(zones) == 0 {
		var err error
		if zones, err = w.defaultZones(ctx); err != nil {
			return op.Result{}, err
		}
	}
	for _, id := range o.ElasticIPIDs {
		if slices.ContainsFunc(zones, func(z setting.Zone) bool { return z.ElasticIP == id }) {
			continue
		}
		i := slices.IndexFunc(zones, func(z setting.Zone) bool { return z.ElasticIP == "" })
		if i < 0 {
			return op.Result{}, problem.At(problem.Fails, problem.AddressUnavailable, problem.Address,
				"each of the %d zones has another elastic IP, and can have only one; name more zones in %s", len(zones), setting.ZoneMaps)
		}
		zones[i].ElasticIP = id
	}
	params := wire.WithTags(openapi.Params{
		"ClientToken": o.Token, "VpcId": w.options.VPCID, "DeletionProtectionConfig.Enabled": "true",
		"ModificationProtectionConfig.Status": "ConsoleProtection", "ModificationProtectionConfig.Reason": driver.ProtectionReason,
	}, o.Tags)
	w.traits.Encode(o.Settings, withZones(params, zones))
	var reply struct {
		ID string `json:"LoadbalancerId"`
	}
	err := w.api.RPC(ctx, openapi.Call{Action: createLoadBalancer, Idempotent: true}, params, &reply)
	named := o.Settings.Has(setting.ZoneMaps)
	if !named && mayBeTokenMismatch(err) {
		// The emptiest vSwitch changes, not least by the instance itself.
		return op.Result{}, driver.TokenMismatch{Refusal: err}
	}
	if err != nil {
		return op.Result{}, w.explainZones(ctx, zones, named, err)
	}
	return op.Result{ID: reply.ID, Instance: &model.Instance{ID: reply.ID, VPCID: w.options.VPCID, Provisioning: true,
		DeleteProtected: true, EditProtected: true, Settings: o.Settings, Tags: o.Tags}}, nil
}

// mayBeTokenMismatch reports whether a creation may have been refused because its token was used with other parameters.
// The vendor documents no code for that. These are the ones of other calls, and the general one that a creation does not list.
func mayBeTokenMismatch(err error) bool {
	return openapi.HasCode(err, "IdempotenceSignatureMismatch", "IdempotentParameterMismatch", "InvalidParameter")
}

func (w writer) awaitInstance(ctx context.Context) (op.Result, error) {
	var instance *model.Instance
	err := w.pace.poll(ctx, createLoadBalancer, func(ctx context.Context) (_ bool, err error) {
		instance, err = w.instanceByID(ctx, w.instance.ID)
		if err != nil || instance == nil {
			return false, err
		}
		if instance.Failed {
			return false, fmt.Errorf("the cloud failed to create %s, and gives no reason", instance.ID)
		}
		return !instance.Provisioning, nil
	})
	return op.Result{Instance: instance}, err
}

func (w writer) onInstance(ctx context.Context, action openapi.Action, params openapi.Params) error {
	params["LoadBalancerId"] = w.instance.ID
	_, err := w.write(ctx, action, w.instance.ID, params, waitInterruptible)
	return err
}

func (w writer) updateInstance(ctx context.Context, o *op.UpdateInstance) error {
	action := openapi.Action(Name + ":" + o.Action)
	params := openapi.Params{}
	switch action {
	case joinSecurityGroups:
		return w.setSecurityGroups(ctx, o.Settings.List(setting.SecurityGroupIDs))
	case attachBandwidth:
		if old := w.instance.Settings[setting.BandwidthPackageID]; old != "" {
			if err := w.onInstance(ctx, detachBandwidth, openapi.Params{"BandwidthPackageId": old}); err != nil {
				return err
			}
		}
		if o.Settings[setting.BandwidthPackageID] == "" {
			return nil
		}
	case enableIPv6Internet:
		if o.Settings[setting.IPv6AddressType] != "Internet" {
			action = disableIPv6Internet
		}
	case updateZones:
		zones := setting.Zones(o.Settings[setting.ZoneMaps])
		return w.explainZones(ctx, zones, true, w.onInstance(ctx, action, withZones(params, zones)))
	case updateAddressType:
		withZones(params, chosenAddresses(o))
	}
	w.traits.Encode(o.Settings, params)
	return w.onInstance(ctx, action, params)
}

// chosenAddresses lists all zones of an instance that turns public, if zone-maps names an elastic IP for any of them.
func chosenAddresses(o *op.UpdateInstance) []setting.Zone {
	zones := setting.Zones(o.Found[setting.ZoneMaps])
	chosen := false
	for i := range zones {
		zones[i].PrivateIP = ""
		for _, wanted := range setting.Zones(o.Wanted[setting.ZoneMaps]) {
			if wanted.ID == zones[i].ID && wanted.ElasticIP != "" {
				zones[i].ElasticIP = wanted.ElasticIP
				chosen = true
			}
		}
	}
	if !chosen || o.Settings[setting.AddressType] != "Internet" {
		return nil
	}
	return zones
}

// setSecurityGroups joins before it leaves, since an instance in no group admits everyone.
func (w writer) setSecurityGroups(ctx context.Context, wanted []string) error {
	present := w.instance.Settings.List(setting.SecurityGroupIDs)
	join, leave := lists.Missing(wanted, present), lists.Missing(present, wanted)
	var err error
	send := func(action openapi.Action, ids []string) { // It does nothing after a failure.
		for some := range slices.Chunk(ids, maxSecurityGroups) {
			if err == nil {
				err = w.onInstance(ctx, action, wire.WithList(openapi.Params{}, "SecurityGroupIds", some...))
			}
		}
	}
	send(joinSecurityGroups, join)
	if err == nil {
		send(leaveSecurityGroups, leave)
		return err
	}
	if openapi.IsQuota(err) && len(leave) > 0 {
		// Room is made first, but one group stays until another has been joined.
		last := 0
		if len(leave) == len(present) {
			last = 1
		}
		err = nil
		send(leaveSecurityGroups, leave[last:])
		send(joinSecurityGroups, join[:1])
		send(leaveSecurityGroups, leave[:last])
		send(joinSecurityGroups, join[1:])
	}
	if err != nil {
		return w.resolveMix(ctx, present, join, err)
	}
	return nil
}

func (w writer) protect(ctx context.Context, o *op.ProtectInstance) error {
	params := openapi.Params{}
	if o.Deletion {
		params["DeletionProtectionEnabled"] = "true"
	}
	if o.Edits {
		params["ModificationProtectionStatus"] = "ConsoleProtection"
		params["ModificationProtectionReason"] = driver.ProtectionReason
	}
	return w.onInstance(ctx, updateProtection, params)
}

func (w writer) unprotect(ctx context.Context, edits bool) error {
	params := openapi.Params{"DeletionProtectionEnabled": "false"}
	if edits {
		params["ModificationProtectionStatus"] = "NonProtection"
	}
	return wire.IgnoreNotFound(w.onInstance(ctx, updateProtection, params))
}
