package nlb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

const (
	// An instance has minZones to maxZones, except in a region with only one.
	minZones, maxZones = 2, 10
	// addressesPerZone is what an instance takes from each of its vSwitches: one to serve on, and two to reach backends from.
	addressesPerZone = 3
)

// offeredZones lists the zones in which the region has NLBs. It is empty if that is unknown, as under an older role.
func (d *Driver) offeredZones(ctx context.Context) ([]string, error) {
	var reply struct {
		Zones []struct {
			ID string `json:"ZoneId"`
		}
	}
	err := d.api.RPC(ctx, openapi.Call{Action: describeZones}, openapi.Params{}, &reply)
	if err != nil && !openapi.IsDefinite(err) {
		return nil, err
	}
	var ids []string
	for _, zone := range reply.Zones {
		ids = append(ids, zone.ID)
	}
	return lists.Union(ids), nil
}

// zoneChoice collects one vSwitch for each zone, and why others were passed over.
type zoneChoice struct {
	offered    []string
	zones      []setting.Zone
	passedOver []string
}

func (c *zoneChoice) consider(v vpc.VSwitch) {
	switch {
	case len(c.zones) == maxZones || slices.ContainsFunc(c.zones, func(z setting.Zone) bool { return z.ID == v.Zone }):
	case len(c.offered) > 0 && !slices.Contains(c.offered, v.Zone):
		c.passedOver = append(c.passedOver, v.Zone+" has no NLB")
	case v.FreeAddresses < addressesPerZone:
		c.passedOver = append(c.passedOver, fmt.Sprintf("%s has %d free addresses", v.ID, v.FreeAddresses))
	default:
		c.zones = append(c.zones, setting.Zone{ID: v.Zone, VSwitch: v.ID})
	}
}

// shortage explains a choice that certainly has too few zones. While the offered ones are unknown, a single zone may do.
func (c *zoneChoice) shortage() error {
	if len(c.zones) >= minZones || len(c.zones) == 1 && len(c.offered) < minZones {
		return nil
	}
	found := "none"
	if len(c.zones) == 1 {
		found = "only " + c.zones[0].ID
	}
	if len(c.passedOver) > 0 {
		found += " (" + lists.Some(c.passedOver) + ")"
	}
	return problem.At(problem.Fails, problem.InvalidAnnotation, problem.Setting(setting.ZoneMaps),
		"an NLB needs two zones, each with a vSwitch that has %d free addresses, and the cloud config and the nodes give %s",
		addressesPerZone, found).With(problem.StateZones)
}

// defaultZones takes the emptiest of the configured vSwitches in each zone. If those zones are too few, it adds the nodes'.
func (d *Driver) defaultZones(ctx context.Context) ([]setting.Zone, error) {
	vSwitches, _, err := d.vSwitches.Get(ctx, struct{}{})
	if err != nil {
		return nil, err
	}
	offered, err := d.offeredZones(ctx)
	if err != nil {
		return nil, err
	}
	vSwitches = slices.SortedFunc(slices.Values(vSwitches), func(a, b vpc.VSwitch) int {
		return cmp.Or(cmp.Compare(b.FreeAddresses, a.FreeAddresses), cmp.Compare(a.ID, b.ID))
	})
	choice := zoneChoice{offered: offered}
	for _, v := range vSwitches {
		if slices.Contains(d.options.VSwitchIDs, v.ID) {
			choice.consider(v)
		}
	}
	if len(choice.zones) < minZones && d.options.NodeZones != nil {
		nodeZones := d.options.NodeZones()
		for _, v := range vSwitches {
			if slices.Contains(nodeZones, v.Zone) {
				choice.consider(v)
			}
		}
	}
	slices.SortFunc(choice.zones, func(a, b setting.Zone) int { return cmp.Compare(a.ID, b.ID) })
	return choice.zones, choice.shortage()
}

// explainZones adds to the cloud's refusal of some zones what it leaves unsaid. Named says that they come from zone-maps.
func (d *Driver) explainZones(ctx context.Context, zones []setting.Zone, named bool, refusal error) error {
	if !openapi.HasCode(refusal, "InvalidZones", "UnauthorizedZone") {
		return refusal
	}
	var ids []string
	for _, zone := range zones {
		ids = append(ids, zone.ID)
	}
	offered, _ := d.offeredZones(ctx) // Without them, there is less to say.
	lacking := lists.Missing(ids, offered)
	switch {
	case len(offered) > 0 && len(lacking) > 0:
		return fmt.Errorf("%s has no NLB; the zones that do are %s: %w",
			strings.Join(lacking, " and "), strings.Join(offered, ", "), refusal)
	case len(ids) == 1 && named:
		return fmt.Errorf("%s has only the zone %s, and an NLB needs two: %w", setting.ZoneMaps, ids[0], refusal)
	case len(ids) == 1:
		return fmt.Errorf("the cloud config and the nodes give only the zone %s, so name two in %s: %w", ids[0], setting.ZoneMaps, refusal)
	case len(offered) == 0 && !named:
		return fmt.Errorf("one of the zones %s may have no NLB, so name others in %s, or allow %s: %w",
			strings.Join(ids, ", "), setting.ZoneMaps, describeZones, refusal)
	}
	return refusal
}

func withZones(params openapi.Params, zones []setting.Zone) openapi.Params {
	for i, zone := range zones {
		fields := map[string]string{
			"ZoneId": zone.ID, "VSwitchId": zone.VSwitch, "PrivateIPv4Address": zone.PrivateIP, "AllocationId": zone.ElasticIP,
		}
		for field, value := range fields {
			if value != "" {
				params[wire.Indexed("ZoneMappings", i)+"."+field] = value
			}
		}
	}
	return params
}
