package nlb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// description marks our security group and its rules.
func description(owner model.Owner) string {
	text, _ := owner.Naming.FirewallMarks(owner)
	return text
}

// Firewalls implements driver.Driver.
func (d *Driver) Firewalls(ctx context.Context, owner model.Owner) ([]model.Firewall, error) {
	groups, err := d.ecs.SecurityGroupsByTag(ctx, model.OwnerTag, owner.DefaultName)
	if err != nil {
		return nil, err
	}
	firewalls := make([]model.Firewall, len(groups))
	for i, group := range groups {
		rules, err := d.ecs.Rules(ctx, group.ID)
		if err != nil {
			return nil, err
		}
		firewalls[i].ID = group.ID
		for _, rule := range rules {
			firewalls[i].Rules = append(firewalls[i].Rules, model.SourceRule{ID: rule.ID, Source: rule.Source, Accept: rule.Accept,
				Ports:    model.Port{Protocol: setting.Protocol(rule.Protocol), Number: rule.FromPort, End: endOf(rule)},
				Priority: rule.Priority, Foreign: rule.Description != description(owner)})
		}
	}
	return firewalls, nil
}

// endOf is 0 for a rule on a single port.
func endOf(rule ecs.Rule) int32 {
	if rule.ToPort == rule.FromPort {
		return 0
	}
	return rule.ToPort
}

// readFirewallOwners finds out which security groups of a reused instance enforce the source ranges of this cluster's owners.
func (d *Driver) readFirewallOwners(ctx context.Context, instance *model.Instance, query driver.Query) error {
	if query.ReuseID == "" || !query.FirewallOwners || instance.Settings[setting.SecurityGroupIDs] == "" {
		return nil
	}
	groups, err := d.ecs.SecurityGroupsByTag(ctx, model.ClusterTag, query.Owner.ClusterID)
	if err != nil {
		return err
	}
	instance.FirewallOwners = map[string]string{}
	for _, group := range groups {
		owner := group.Tags[model.OwnerTag]
		instance.FirewallOwners[group.ID] = owner
		attached := slices.Contains(instance.Settings.List(setting.SecurityGroupIDs), group.ID)
		if attached && group.Description == description(query.Owner) && owner != query.Owner.DefaultName {
			instance.Predecessors = append(instance.Predecessors, owner)
		}
	}
	return nil
}

func (w writer) createSecurityGroup(ctx context.Context, o *op.CreateFirewall) (string, error) {
	basic, err := w.needsBasicGroup(ctx, o.Beside)
	if err != nil {
		return "", err
	}
	text, tags := w.owner.Naming.FirewallMarks(w.owner)
	return w.ecs.CreateSecurityGroup(ctx, ecs.SecurityGroup{
		Name: "k8s-nlb-" + w.owner.DefaultName, Description: text, VPCID: cmp.Or(w.instance.VPCID, w.options.VPCID),
		ResourceGroupID: o.ResourceGroupID, Tags: tags, Basic: basic,
	})
}

func (w writer) securityRules(sources []model.SourceRule) []ecs.Rule {
	rules := make([]ecs.Rule, len(sources))
	for i, source := range sources {
		rules[i] = ecs.Rule{
			ID: source.ID, Description: description(w.owner), Source: source.Source, Accept: source.Accept, Priority: source.Priority,
			Protocol: string(source.Ports.Protocol), FromPort: source.Ports.Number, ToPort: max(source.Ports.Number, source.Ports.End),
		}
	}
	return rules
}

// The security groups of an instance must be all basic or all enterprise. The rest of this file deals with that rule.

// needsBasicGroup reports whether a new group must be basic, to go with the instance's groups or else with those that it is to join.
func (w writer) needsBasicGroup(ctx context.Context, named []string) (bool, error) {
	ids := w.instance.Settings.List(setting.SecurityGroupIDs)
	if len(ids) == 0 {
		ids = named
	}
	groups, err := w.ecs.SecurityGroupsByID(ctx, ids)
	return len(groups) > 0 && groups[0].Basic, err
}

func mixed(groups []ecs.SecurityGroup) bool {
	return slices.ContainsFunc(groups, func(g ecs.SecurityGroup) bool { return g.Basic != groups[0].Basic })
}

func (w writer) isOwn(group ecs.SecurityGroup) bool {
	return group.Tags[model.OwnerTag] == w.owner.DefaultName
}

// resolveMix looks for a mix of types behind the refusal to join some groups, as the vendor documents no code for it.
func (w writer) resolveMix(ctx context.Context, present, joining []string, refusal error) error {
	ids := lists.Union(present, joining)
	if len(ids) < 2 || openapi.IsRetryable(refusal) || openapi.OutcomeUnknown(refusal) {
		return refusal
	}
	groups, err := w.ecs.SecurityGroupsByID(ctx, ids)
	if err != nil || !mixed(groups) {
		return refusal
	}
	// A type cannot be changed. If ours is the odd one and not in force, it makes way for one of the right type.
	i := slices.IndexFunc(groups, func(g ecs.SecurityGroup) bool { return w.isOwn(g) && !slices.Contains(present, g.ID) })
	if i >= 0 && !mixed(slices.Delete(slices.Clone(groups), i, i+1)) {
		if err := w.ecs.DeleteSecurityGroup(ctx, groups[i].ID); err != nil {
			return err
		}
		return fmt.Errorf("the unused security group %s was not of the others' type, and is being replaced", groups[i].ID)
	}
	return problem.At(problem.Fails, problem.SettingConflict, problem.Setting(setting.SecurityGroupIDs),
		"the security groups of an NLB must be of one type, also while one replaces another, but these are basic: %s, and these "+
			"enterprise: %s; name groups of one type, which on an instance that has groups is theirs",
		w.list(groups, true), w.list(groups, false))
}

func (w writer) list(groups []ecs.SecurityGroup, basic bool) string {
	var names []string
	for _, group := range groups {
		switch {
		case group.Basic != basic:
		case w.isOwn(group):
			names = append(names, group.ID+" (for the source ranges)")
		default:
			names = append(names, group.ID)
		}
	}
	return strings.Join(names, ", ")
}
