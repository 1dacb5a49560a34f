package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file holds a balancer to the operator's limits. None of them takes anything from one that serves.

// refusePublic takes out of some settings what would make an address public against the operator's will.
func (p *planner) refusePublic(written setting.Settings) {
	for _, key := range []setting.Key{setting.AddressType, setting.IPv6AddressType} {
		if ban := p.desired.Limits.NoPublic; ban != "" && strings.EqualFold(written[key], "internet") {
			p.report(p.mistake(), problem.Forbidden, problem.Setting(key), "%s forbids a public address here; set it to intranet", ban)
			delete(written, key)
		}
	}
}

// refuseElasticIPs takes the zones out of some settings if they name a forbidden elastic IP that the instance lacks.
func (p *planner) refuseElasticIPs(written, found setting.Settings) {
	ban := cmp.Or(p.desired.Limits.NoAddresses, p.desired.Limits.NoPublic)
	isNew := func(zone setting.Zone) bool {
		return zone.ElasticIP != "" &&
			!slices.ContainsFunc(setting.Zones(found[setting.ZoneMaps]), func(z setting.Zone) bool { return z.ElasticIP == zone.ElasticIP })
	}
	if ban != "" && slices.ContainsFunc(setting.Zones(written[setting.ZoneMaps]), isNew) {
		p.report(p.mistake(), problem.Forbidden, problem.Setting(setting.ZoneMaps), "%s forbids naming an elastic IP here; remove it", ban)
		delete(written, setting.ZoneMaps)
	}
}

// checkCreation holds a new instance to the limits. One that replaces a lost instance needs no further place.
func (p *planner) checkCreation(settings setting.Settings) {
	limits := p.desired.Limits
	p.refusePublic(settings)
	p.refuseElasticIPs(settings, nil)
	if limits.NoRoom != "" && len(p.desired.Published) == 0 {
		p.report(problem.Blocks, problem.Forbidden, "", "%s", limits.NoRoom)
	}
	for _, required := range limits.Required {
		if !p.meets(required, p.instanceSettings()) {
			p.report(problem.Blocks, problem.Forbidden, problem.Setting(required.Key),
				"%s enforces %s on a new instance; set that value", required.Origin, setting.Show(required.Value))
		}
	}
}

func (p *planner) meets(required model.Requirement, settings setting.Settings) bool {
	rule := p.traits.Get(required.Key)
	if required.Key == setting.SecurityGroupIDs {
		return len(lists.Missing(setting.Items(required.Value), settings.List(required.Key))) == 0
	}
	present := cmp.Or(settings[required.Key], rule.Default)
	_, idle := p.traits.Unmet(rule, "", nil, settings)
	return present == "" || idle || rule.Type.Satisfied(required.Value, present)
}

// admitExisting keeps an owner from getting an instance that it could not have created. noPublic is the origin of that ban.
func (p *planner) admitExisting(about problem.Path, noPublic string) bool {
	limits, instance := p.desired.Limits, p.observed.Instance
	switch {
	case noPublic == "":
	case instance.IsPublic():
		p.report(problem.Blocks, problem.Forbidden, about,
			"the instance %s is public, which %s forbids here; name a private one", instance.ID, noPublic)
	case p.observed.AddressErr != nil:
		p.report(problem.Blocks, problem.Forbidden, about,
			"%s forbids a public address here, and the elastic IPs of %s cannot be read: %v",
			noPublic, instance.ID, p.observed.AddressErr)
	}
	for _, required := range limits.Required {
		if !p.meets(required, instance.Settings) {
			p.report(problem.Blocks, problem.Forbidden, about, "the instance %s has %s: %s, but %s enforces %s; name another",
				instance.ID, required.Key, setting.Show(instance.Settings[required.Key]), required.Origin, setting.Show(required.Value))
		}
	}
	return !p.plan.Problems.Blocked()
}

// planOperatorsTags sets the operator's tags, and no other.
func (p *planner) planOperatorsTags() {
	instance := p.observed.Instance
	wanted := maps.Clone(p.desired.Limits.Tags)
	p.yieldTags(wanted, instance.Tags)
	if step := tagStep(instance.ID, wanted, instance.Tags, onInstance); step != nil {
		p.add(step)
	}
}
