package plan

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// maxTags is the most tags that an instance can be created with.
const maxTags = 20

// admitInstance reports whether anything may be done with the instance, or in its place.
func (p *planner) admitInstance() bool {
	d, instance := p.desired, p.observed.Instance
	switch {
	case p.reused() && instance == nil:
		reason := problem.ReuseRefused
		if len(d.Published) > 0 {
			reason = problem.BalancerLost
		}
		p.report(problem.Blocks, reason, problem.Reuse, "the instance %s does not exist in this region and account", d.ReuseID)
	case p.reused() && instance.ClusterMark() != "":
		var remedy problem.Remedy
		if d.Owner.Naming.IsDefaultName(instance.Tags[model.OwnerTag]) {
			remedy = problem.ReclaimInstead
		}
		p.advise(remedy, problem.Blocks, problem.ReuseRefused, problem.Reuse,
			"the instance %s has the tag %s, so it was made for a {owner} or a cluster; name one that you created yourself",
			instance.ID, instance.ClusterMark())
	case p.reused() && !p.addressFits():
		p.advise(problem.RestoreReuse, problem.Blocks, problem.ReuseRefused, problem.Reuse,
			"the {owner} already has the address %s, which is not that of %s", d.Published[0], instance.ID)
	case instance == nil && len(d.Published) > 0 && !p.mayRecreate():
		p.advise(problem.AllowRecreation, problem.Blocks, problem.BalancerLost, "",
			"the balancer with the address %s is gone, and a new one would have another address", d.Published[0])
	case p.reused() && len(d.Published) == 0:
		return p.admitExisting(problem.Reuse, d.Limits.NoPublicReuse)
	case p.unclaimed():
		return d.Reclaim != nil && p.admitReclaimed()
	case instance == nil && d.Undecided:
	default:
		return true
	}
	return false
}

// addressFits keeps an owner that has an address from being pointed at another instance.
func (p *planner) addressFits() bool {
	d, instance := p.desired, p.observed.Instance
	if len(d.Published) == 0 || d.LastID == instance.ID {
		return true
	}
	if d.LastID != "" {
		return false
	}
	return d.PublishElasticIPs || slices.ContainsFunc(d.Published, func(published string) bool {
		_, err := netip.ParseAddr(published)
		ownName := instance.Hostname == "" && err != nil // The user has chosen a name to publish.
		return ownName || published == instance.Address || published == instance.Hostname
	})
}

func (p *planner) mayRecreate() bool {
	d := p.desired
	return slices.ContainsFunc(d.Recreate, func(lost string) bool { return lost == d.LastID || slices.Contains(d.Published, lost) })
}

// instanceSettings are the present settings of the instance, or those that a new one will have.
func (p *planner) instanceSettings() setting.Settings {
	if p.observed.Instance != nil {
		return p.observed.Instance.Settings
	}
	return p.desired.Defaults.With(p.desired.Instance)
}

// effectiveInstance drops the asked settings that do nothing, and says so.
func (p *planner) effectiveInstance() setting.Settings {
	wanted := p.desired.Instance.With()
	for _, rule := range p.traits.In(setting.Instance, "") {
		need, idle := p.traits.Unmet(rule, "", p.desired.Instance, p.instanceSettings())
		if !idle || !wanted.Has(rule.Key) {
			continue
		}
		empty := wanted[rule.Key] == ""
		delete(wanted, rule.Key)
		if need.Strict && p.observed.Instance == nil {
			p.report(problem.Blocks, problem.InvalidAnnotation, problem.Setting(rule.Key), "needs %s", need)
		} else if !empty {
			p.report(problem.Warns, problem.NoEffect, problem.Setting(rule.Key), "does nothing without %s", need)
		}
	}
	return wanted
}

func (p *planner) planCreation() {
	if instance := p.observed.Instance; instance != nil {
		if instance.Provisioning {
			p.ready = p.add(&Step{Op: &op.AwaitInstance{}, Resource: instance.ID})
		}
		return
	}
	d := p.desired
	first, _ := p.splitLater(d.Defaults.With(p.effectiveInstance()), setting.Instance, "")
	p.checkCreation(first)
	if d.PrivateElsewhere != "" && !d.Instance.Has(setting.AddressType) && strings.EqualFold(first[setting.AddressType], "internet") {
		p.plan.Problems.Append(problem.New(problem.Blocks, problem.NoEffect, d.PrivateElsewhere,
			"asks another cloud for a private balancer, and this one would be public").With(problem.StateAddressType))
	}
	tags := d.Owner.Tags()
	maps.Copy(tags, d.Tags)
	if len(tags) > maxTags {
		p.report(problem.Blocks, problem.LimitExceeded, problem.Tags,
			"there are %d tags; the limit is %d, beside the controller's own", len(d.Tags), maxTags-len(d.Owner.Tags()))
	}
	p.creation = &op.CreateInstance{Settings: first, Tags: tags}
	p.created = p.add(&Step{Op: p.creation, Resource: first[setting.Name], Changes: describe(first)})
	if d.IPv6Optional {
		p.creation.Fallback = setting.Settings{setting.IPVersion: p.traits.Get(setting.IPVersion).Default}
	}
	for _, key := range slices.Sorted(maps.Keys(d.Tags)) {
		p.created.Changes = append(p.created.Changes, model.Change{Field: "tag " + key, Wanted: d.Tags[key]})
	}
	p.ready = p.add(&Step{Op: &op.AwaitInstance{}}).need(p.created)
}

func (p *planner) planInstance() {
	c := comparison{scope: setting.Instance, wanted: p.effectiveInstance(), foreign: p.reused(),
		resets: setting.Settings{setting.Name: p.owner().DefaultName}}
	var id string
	var changed setting.Settings
	if instance := p.observed.Instance; instance == nil {
		p.attachToInstance(c.wanted, nil)
		_, changed = p.splitLater(p.desired.Defaults.With(c.wanted), setting.Instance, "")
	} else {
		id = instance.ID
		c.found = instance.Settings
		if p.hasFormersName(instance) && !c.wanted.Has(setting.Name) {
			c.wanted[setting.Name] = p.owner().DefaultName
		}
		p.attachToInstance(c.wanted, c.found)
		p.checkCreateOnly(c)
		changed = p.differences(c)
		p.spareNeighbours(c, changed)
	}
	p.refusePublic(changed)
	p.refuseElasticIPs(changed, c.found)
	if p.reused() && p.owner().Naming.IsDefaultName(changed[setting.Name]) {
		p.report(p.mistake(), problem.ReuseRefused, problem.Setting(setting.Name),
			"has the form of a {owner}'s default name, which would make the reused instance pass for that {owner}'s own; choose another")
		delete(changed, setting.Name)
	}

	steps := p.settingSteps(id, c, changed, updateInstance)
	var restricted, previous *Step
	var private []*Step
	if i := slices.IndexFunc(steps, func(s *Step) bool { return s.Written().Has(setting.SecurityGroupIDs) }); i >= 0 {
		restricted = p.add(steps[i].need(p.ready).need(p.restrictions...))
		p.restrictions = append(p.restrictions, restricted)
		p.detached = restricted
		// Unless this attaches our firewall, it may lift a restriction that is in force.
		attaches := p.firewall != "" && !slices.Contains(c.found.List(setting.SecurityGroupIDs), p.firewall)
		if !attaches && c.found[setting.SecurityGroupIDs] != "" {
			p.widenings = append(p.widenings, restricted)
		}
	}
	for _, step := range steps {
		if step == restricted {
			continue
		}
		switch addressType := step.Written()[setting.AddressType] + step.Written()[setting.IPv6AddressType]; {
		case strings.EqualFold(addressType, "internet"):
			p.widenings = append(p.widenings, step.need(p.restrictions...))
		case addressType != "":
			// A new port must not be public, even for a moment.
			private = append(private, step)
		}
		previous = p.add(step.need(p.ready).follow(restricted, previous))
	}
	p.privacy = private
}

func updateInstance(update op.Update) op.Op { return &op.UpdateInstance{Update: update} }

func (p *planner) checkCreateOnly(c comparison) {
	implied := p.desired.Defaults[setting.IPVersion]
	present := c.found[setting.IPVersion]
	if implied != "" && present != "" && implied != present && !c.wanted.Has(setting.IPVersion) && !p.desired.IPv6Optional {
		p.report(problem.Warns, problem.NoEffect, problem.IPFamilies,
			"asks for %s, but the instance has %s and that cannot change; create a new {owner}", implied, present)
	}
	for _, rule := range p.traits.In(setting.Instance, "") {
		value, asked := c.wanted[rule.Key]
		// A region without standby zones reports none, whatever was asked.
		present := c.found[rule.Key]
		if !asked || rule.Change == setting.Mutable || present == "" || rule.Type.Satisfied(value, present) {
			continue
		}
		effect := p.mistake()
		switch {
		case rule.Change == setting.CreateOnlyIgnored:
			effect = problem.Warns
		case rule.Key == setting.IPVersion: // The backends' addresses follow from it.
			effect = problem.Blocks
		case rule.Key == setting.AddressType && strings.EqualFold(value, "intranet"):
			p.closed = true
		}
		p.report(effect, problem.ImmutableSetting, problem.Setting(rule.Key),
			"is %s, but the instance has %s and that cannot change; restore the value, or create a new {owner}",
			setting.Show(value), setting.Show(present))
	}
}

// explainPrivateIPv6 warns of a public instance that IPv6 clients cannot reach from outside.
func (p *planner) explainPrivateIPv6() {
	settings := p.instanceSettings().With(p.desired.Instance)
	if p.reused() || p.desired.Instance.Has(setting.IPv6AddressType) || settings[setting.IPVersion] != "DualStack" {
		return
	}
	if settings[setting.AddressType] != "Intranet" && settings[setting.IPv6AddressType] != "Internet" {
		p.report(problem.Warns, problem.NoEffect, problem.Setting(setting.IPv6AddressType),
			"is not set, so the IPv6 address of this public balancer is private; set it to Internet, or to Intranet if that is meant")
	}
}
