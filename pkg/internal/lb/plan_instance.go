package lb

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// reuseTagLimit is the number of tags from which a reused instance is not given one more.
const reuseTagLimit = 10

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
		p.report(problem.Blocks, reason, annotation.ID, "the instance %s does not exist in this region and account", d.ReuseID)
	case p.reused() && madeForKubernetes(instance) != "":
		p.report(problem.Blocks, problem.ReuseRefused, annotation.ID,
			"the instance %s has the tag %s, so it was made for a Service or a cluster; name one that you created yourself", instance.ID, madeForKubernetes(instance))
	case p.reused() && !p.addressFits():
		p.report(problem.Blocks, problem.ReuseRefused, annotation.ID,
			"the Service already has the address %s, which is not that of %s; restore the annotation, or create a new Service", d.Published[0], instance.ID)
	case instance == nil && len(d.Published) > 0 && !p.mayRecreate():
		p.report(problem.Blocks, problem.BalancerLost, "",
			"the balancer with the address %s is gone, and a new one would have another address; to create one, annotate the Service with %s=%s",
			d.Published[0], annotation.Recreate, cmp.Or(d.Hint, d.Published[0]))
	default:
		return true
	}
	return false
}

// madeForKubernetes returns the tag that forbids reuse. It also protects the API server's balancer.
func madeForKubernetes(instance *Instance) string {
	for _, key := range []string{model.OwnerTag, model.ClusterTag} {
		if _, ok := instance.Tags[key]; ok {
			return key
		}
	}
	return ""
}

// isDefaultName reports whether a name could have been made from the UID of a Service.
func isDefaultName(name string) bool {
	return len(name) == 32 && name[0] == 'a' && strings.Trim(name, "0123456789abcdef") == ""
}

// addressFits guards a Service that has an address against being pointed at another instance.
func (p *planner) addressFits() bool {
	d, instance := p.desired, p.observed.Instance
	if len(d.Published) == 0 || d.Hint == instance.ID {
		return true
	}
	if d.Hint != "" {
		return false
	}
	return d.PublishElasticIPs || slices.ContainsFunc(d.Published, func(published string) bool {
		ownName := instance.Hostname == "" && !isAddress(published) // From the hostname annotation.
		return ownName || published == instance.Address || published == instance.Hostname
	})
}

func (p *planner) mayRecreate() bool {
	d := p.desired
	return d.Recreate != "" && (d.Recreate == d.Hint || slices.Contains(d.Published, d.Recreate))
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
	for _, rule := range p.In(setting.Instance, "") {
		need, idle := p.Unmet(rule, "", p.desired.Instance, p.instanceSettings())
		if !idle || !wanted.Has(rule.Key) {
			continue
		}
		empty := wanted[rule.Key] == ""
		delete(wanted, rule.Key)
		if need.Strict && p.observed.Instance == nil {
			p.report(problem.Blocks, problem.InvalidAnnotation, rule.Key, "needs %s", ExplainNeed(need))
		} else if !empty {
			p.report(problem.Warns, problem.NoEffect, rule.Key, "does nothing without %s", ExplainNeed(need))
		}
	}
	return wanted
}

func (p *planner) planCreation() {
	if instance := p.observed.Instance; instance != nil {
		if instance.Provisioning {
			p.ready = p.add(&Step{Op: AwaitInstance, Resource: instance.ID})
		}
		return
	}
	d := p.desired
	first, _ := p.splitLater(d.Defaults.With(p.effectiveInstance()), setting.Instance, "")
	p.refusePublic(first)
	if d.PrivateElsewhere != "" && !d.Instance.Has(setting.AddressType) && strings.EqualFold(first[setting.AddressType], "internet") {
		p.plan.Problems.Add(problem.Blocks, problem.NoEffect, d.PrivateElsewhere,
			"asks another cloud for a private balancer, and this one would be public; set %s to intranet or internet", annotation.Of(setting.AddressType))
	}
	tags := d.Owner.Tags()
	maps.Copy(tags, d.Tags)
	if len(tags) > maxTags {
		p.report(problem.Blocks, problem.LimitExceeded, annotation.Tags, "there are %d tags; the limit is %d, beside the controller's own", len(d.Tags), maxTags-len(d.Owner.Tags()))
	}
	p.created = p.add(&Step{Op: CreateInstance, Resource: first[setting.Name], Settings: first, Tags: tags, Changes: describe(first)})
	if d.IPv6Optional {
		p.created.Fallback = setting.Settings{setting.IPVersion: p.Get(setting.IPVersion).Default}
	}
	for _, key := range slices.Sorted(maps.Keys(d.Tags)) {
		p.created.Changes = append(p.created.Changes, Change{Field: "tag " + key, Wanted: d.Tags[key]})
	}
	p.ready = p.add(&Step{Op: AwaitInstance}).need(p.created)
}

// refusePublic takes out of some settings what would make an address public against the operator's will.
func (p *planner) refusePublic(written setting.Settings) {
	for _, key := range []setting.Key{setting.AddressType, setting.IPv6AddressType} {
		if p.desired.ForbidPublic && strings.EqualFold(written[key], "internet") {
			p.report(p.mistake(), problem.Forbidden, key, "this cluster forbids public balancers (disablePublicSLB); set it to intranet")
			delete(written, key)
		}
	}
}

func (p *planner) planInstance() {
	c := comparison{scope: setting.Instance, wanted: p.effectiveInstance(), unproven: p.reused(),
		resets: setting.Settings{setting.Name: p.desired.Owner.DefaultName}}
	base := Step{Op: UpdateInstance}
	var changed setting.Settings
	if instance := p.observed.Instance; instance == nil {
		p.attachToInstance(c.wanted, nil)
		_, changed = p.splitLater(p.desired.Defaults.With(c.wanted), setting.Instance, "")
	} else {
		c.found, base.Resource = instance.Settings, instance.ID
		p.attachToInstance(c.wanted, c.found)
		p.checkCreateOnly(c)
		changed = p.differences(c)
		p.spareNeighbours(c, changed)
	}
	p.refusePublic(changed)
	if p.reused() && isDefaultName(changed[setting.Name]) {
		p.report(p.mistake(), problem.ReuseRefused, setting.Name, "has the form of a Service's default name, which would make the reused instance pass for that Service's own; choose another")
		delete(changed, setting.Name)
	}

	steps := p.settingSteps(base, c, changed)
	var restricted, previous *Step
	var private []*Step
	if i := slices.IndexFunc(steps, func(s *Step) bool { return s.Settings.Has(setting.SecurityGroupIDs) }); i >= 0 {
		restricted = p.add(steps[i].need(p.ready).need(p.guards...))
		p.guards, p.detached = append(p.guards, restricted), restricted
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
		switch addressType := step.Settings[setting.AddressType] + step.Settings[setting.IPv6AddressType]; {
		case strings.EqualFold(addressType, "internet"):
			p.widenings = append(p.widenings, step.need(p.guards...))
		case addressType != "":
			// A new port must not be public, even for a moment.
			private = append(private, step)
		}
		previous = p.add(step.need(p.ready).follow(restricted, previous))
	}
	p.privacy = private
}

func (p *planner) checkCreateOnly(c comparison) {
	if implied, present := p.desired.Defaults[setting.IPVersion], c.found[setting.IPVersion]; implied != "" && present != "" && implied != present && !c.wanted.Has(setting.IPVersion) && !p.desired.IPv6Optional {
		p.plan.Problems.Add(problem.Warns, problem.NoEffect, "spec.ipFamilies", "asks for %s, but the instance has %s and that cannot change; create a new Service", implied, present)
	}
	for _, rule := range p.In(setting.Instance, "") {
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
		p.report(effect, problem.ImmutableSetting, rule.Key,
			"is %s, but the instance has %s and that cannot change; restore the value, or create a new Service", setting.Show(value), setting.Show(present))
	}
}

// explainPrivateIPv6 warns of a public instance that IPv6 clients cannot reach from outside.
func (p *planner) explainPrivateIPv6() {
	settings := p.instanceSettings().With(p.desired.Instance)
	if p.reused() || p.desired.Instance.Has(setting.IPv6AddressType) || settings[setting.IPVersion] != "DualStack" {
		return
	}
	if settings[setting.AddressType] != "Intranet" && settings[setting.IPv6AddressType] != "Internet" {
		p.report(problem.Warns, problem.NoEffect, setting.IPv6AddressType, "is not set, so the IPv6 address of this public balancer is private; set it to Internet, or to Intranet if that is meant")
	}
}

func (p *planner) planTags() {
	d, instance := p.desired, p.observed.Instance
	if instance == nil {
		return
	}
	wanted := map[string]string{}
	_, hasClusterTag := instance.Tags[model.ClusterTag]
	switch {
	case !p.reused():
		wanted = d.Owner.Tags()
		if hasClusterTag || d.Record.Adopted { // Old instances never had it.
			delete(wanted, model.ClusterTag)
		}
	case p.TagsReuse && len(instance.Tags) < reuseTagLimit:
		wanted[model.ReuseTag] = "true"
	}
	maps.Copy(wanted, d.Tags)
	p.yieldTags(wanted, instance.Tags)
	p.noteUnexplainedTags(wanted, instance.Tags)
	keepsAll := d.SuspendResets || slices.Contains(d.Waiting, annotation.Tags)

	untag := &Step{Op: UntagInstance, Resource: instance.ID, Tags: map[string]string{}}
	for _, key := range d.Record.Tags {
		_, asked := wanted[key]
		if value, present := instance.Tags[key]; present && !asked && !model.IsReservedTag(key) && !keepsAll && !p.neighbourTags(key) {
			untag.Tags[key] = value
			untag.Changes = append(untag.Changes, Change{Field: "tag " + key, Found: value})
		}
	}
	if len(untag.Tags) == 0 {
		untag = nil
	} else {
		p.add(untag.need(p.ready))
	}
	if step := tagStep(TagInstance, instance.ID, wanted, instance.Tags); step != nil {
		p.add(step.need(p.ready).follow(untag))
	}
}

// tagStep sets the wanted tags that are missing or differ. It is nil if none is.
func tagStep(op Op, resource string, wanted, found map[string]string) *Step {
	step := &Step{Op: op, Resource: resource, Tags: map[string]string{}}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if value, present := found[key]; !present || value != wanted[key] {
			step.Tags[key] = wanted[key]
			step.Changes = append(step.Changes, Change{Field: "tag " + key, Found: value, Wanted: wanted[key]})
		}
	}
	if len(step.Tags) == 0 {
		return nil
	}
	return step
}
