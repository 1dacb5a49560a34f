package clb

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

type instanceReply = wire.Item[struct {
	ID   string `json:"LoadBalancerId"`
	Tags struct{ Tag []wire.Tag }
}]

func (d *Driver) toInstance(reply instanceReply) *model.Instance {
	fields := reply.Fields
	// Lists give the charge type as a number, and the word under another name.
	fields["InternetChargeType"] = cmp.Or(fields["InternetChargeTypeAlias"], fields["InternetChargeType"])
	tags := wire.Tags(reply.Known.Tags.Tag)
	return newInstance(reply.Known.ID, fields, withBillingOrder(d.traits.Decode(fields, setting.Instance, ""), tags), tags)
}

func newInstance(id string, fields wire.Fields, settings setting.Settings, tags map[string]string) *model.Instance {
	return &model.Instance{
		ID: id, Address: fields["Address"], VPCID: fields["VpcId"], Settings: settings, Tags: tags,
		// The reply to a creation leaves it out, and a creation gets this default.
		PayType:         cmp.Or(fields["PayType"], "PayOnDemand"),
		Inactive:        strings.EqualFold(fields["LoadBalancerStatus"], "inactive"),
		Locked:          strings.EqualFold(fields["LoadBalancerStatus"], "locked"),
		DeleteProtected: settings.IsOn(setting.DeleteProtection),
		EditProtected:   settings[setting.ModificationProtection] == "ConsoleProtection",
	}
}

func (d *Driver) listInstances(ctx context.Context, filter openapi.Params) ([]*model.Instance, error) {
	const pageSize = 100
	var instances []*model.Instance
	err := openapi.EachNumberedPage(DescribeLoadBalancers, pageSize, func(page int) (int, error) {
		var reply struct {
			LoadBalancers struct{ LoadBalancer []instanceReply }
		}
		filter["PageNumber"] = wire.Number(page)
		filter["PageSize"] = wire.Number(pageSize)
		if err := d.read(ctx, DescribeLoadBalancers, filter, &reply); err != nil {
			return 0, err
		}
		for _, item := range reply.LoadBalancers.LoadBalancer {
			instances = append(instances, d.toInstance(item))
		}
		return len(reply.LoadBalancers.LoadBalancer), nil
	})
	return instances, err
}

func (d *Driver) instancesByID(ctx context.Context, ids []string) (map[string]*model.Instance, error) {
	instances, err := d.listInstances(ctx, openapi.Params{"LoadBalancerId": strings.Join(ids, ",")})
	return driver.ByID(instances), err
}

// instanceByID asks the instance itself before it believes that there is none, as lists can lag.
func (d *Driver) instanceByID(ctx context.Context, id string) (*model.Instance, error) {
	if instance, found, err := d.instances.Get(ctx, id); found || err != nil {
		return instance, err
	}
	var reply instanceReply
	err := d.read(ctx, describeLoadBalancer, openapi.Params{"LoadBalancerId": id}, &reply)
	if err != nil || reply.Known.ID != id {
		return nil, wire.IgnoreNotFound(err)
	}
	return d.toInstance(reply), nil
}

func (d *Driver) instancesByTag(ctx context.Context, owner string) ([]*model.Instance, error) {
	return d.listInstances(ctx, wire.ByTag(model.OwnerTag, owner))
}

func (d *Driver) instancesByName(ctx context.Context, name string) ([]*model.Instance, error) {
	return d.listInstances(ctx, openapi.Params{"LoadBalancerName": name})
}

func (d *Driver) publicIPs(ctx context.Context, id string) ([]string, error) {
	eips, err := d.vpc.EIPsOfCLB(ctx, id)
	var addresses []string
	for _, eip := range eips {
		addresses = append(addresses, eip.Address)
	}
	return lists.Union(addresses), err
}

func (w writer) createInstance(ctx context.Context, o *op.CreateInstance) (op.Result, error) {
	settings := o.Settings.With()
	private := settings[setting.AddressType] == "intranet"
	classic := settings[setting.NetworkType] == "classic"
	if classic {
		delete(settings, setting.VSwitchID)
	}
	send := func(token string) (op.Result, error) {
		params := wire.WithTags(openapi.Params{"ClientToken": token}, o.Tags)
		w.encodeInstance(settings, params)
		if private {
			params["VpcId"] = w.options.VPCID
		}
		var reply instanceReply
		if err := w.api.RPC(ctx, openapi.Call{Action: createLoadBalancer, Idempotent: true}, params, &reply); err != nil {
			return op.Result{}, err
		}
		settings = settings.With(w.traits.Decode(reply.Fields, setting.Instance, ""))
		return op.Result{ID: reply.Known.ID, Instance: newInstance(reply.Known.ID, reply.Fields, settings, o.Tags)}, nil
	}
	if !private || classic || settings.Has(setting.VSwitchID) {
		return send(o.Token)
	}

	candidates := w.options.VSwitchIDs
	if len(candidates) == 0 {
		return op.Result{}, problem.At(problem.Fails, problem.InvalidAnnotation, problem.Setting(setting.VSwitchID),
			"a private balancer needs a vSwitch").With(problem.StateVSwitch)
	}
	// The hash spreads owners over the vSwitches, and lets a retry make the same choice, as its token demands.
	first := candidates[int(crc32.ChecksumIEEE([]byte(w.owner.DefaultName))>>1)%len(candidates)]
	settings[setting.VSwitchID] = first
	applied, err := send(o.Token)
	if !openapi.HasCode(err, "VSwitchAvailableIpNotExist") {
		return applied, err
	}
	vSwitches, _ := w.vpc.VSwitches(ctx) // Without the list, the first refusal is the one to report.
	for _, vSwitch := range vSwitches {
		if vSwitch.ID != first && vSwitch.FreeAddresses > 0 && slices.Contains(candidates, vSwitch.ID) {
			settings[setting.VSwitchID] = vSwitch.ID
			return send(o.Token + "-2")
		}
	}
	return applied, err
}

func (w writer) encodeInstance(settings setting.Settings, params openapi.Params) {
	w.traits.Encode(settings, params)
	if settings[setting.ModificationProtection] == "ConsoleProtection" {
		params["ModificationProtectionReason"] = driver.ProtectionReason
	}
}

func (w writer) updateInstance(ctx context.Context, o *op.UpdateInstance) error {
	action := action(o.Action)
	settings := o.Settings.With()
	carry := func(key setting.Key, byDefault string) { settings[key] = cmp.Or(o.Wanted[key], byDefault) }
	switch {
	case action == modifyChargeType && settings[setting.InstanceChargeType] == "PayBySpec":
		carry(setting.Spec, w.traits.Get(setting.Spec).Default)
	case action == modifyChargeType && o.Found[setting.ChargeType] == "paybybandwidth":
		carry(setting.ChargeType, "")
	case action == modifyInternetSpec:
		carry(setting.ChargeType, "")
		carry(setting.Bandwidth, "")
	}
	params := openapi.Params{}
	w.encodeInstance(settings, params)
	if err := w.onInstance(ctx, action, params); err != nil {
		return err
	}
	return w.noteBillingOrder(ctx, o, settings)
}

func (w writer) protect(ctx context.Context, o *op.ProtectInstance) error {
	if o.Deletion {
		if err := w.onInstance(ctx, setDeleteProtection, openapi.Params{"DeleteProtection": setting.On}); err != nil {
			return err
		}
	}
	if !o.Edits {
		return nil
	}
	params := openapi.Params{}
	w.encodeInstance(setting.Settings{setting.ModificationProtection: "ConsoleProtection"}, params)
	return w.onInstance(ctx, setModificationProtection, params)
}

func (w writer) unprotect(ctx context.Context, edits bool) error {
	if w.instance.DeleteProtected {
		if err := w.onInstance(ctx, setDeleteProtection, openapi.Params{"DeleteProtection": setting.Off}); err != nil {
			return wire.IgnoreNotFound(err)
		}
	}
	if !edits || !w.instance.EditProtected {
		return nil
	}
	return w.onInstance(ctx, setModificationProtection, openapi.Params{"ModificationProtectionStatus": "NonProtection"})
}
