package nlb

import (
	"cmp"
	"context"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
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
func (d *Driver) readFirewallOwners(ctx context.Context, instance *model.Instance, query driver.Query) {
	if query.ReuseID == "" || !query.FirewallOwners || instance.Settings[setting.SecurityGroupIDs] == "" {
		return
	}
	// Without the list, each group counts as a person's, which is the careful reading.
	groups, _ := d.ecs.SecurityGroupsByTag(ctx, model.ClusterTag, query.Owner.ClusterID)
	instance.FirewallOwners = map[string]string{}
	for _, group := range groups {
		owner := group.Tags[model.OwnerTag]
		instance.FirewallOwners[group.ID] = owner
		attached := slices.Contains(instance.Settings.List(setting.SecurityGroupIDs), group.ID)
		if attached && group.Description == description(query.Owner) && owner != query.Owner.DefaultName {
			instance.Predecessors = append(instance.Predecessors, owner)
		}
	}
}

func (w writer) createSecurityGroup(ctx context.Context, step *op.CreateFirewall) (string, error) {
	basic, err := w.needsBasicGroup(ctx, step.Beside)
	if err != nil {
		return "", err
	}
	text, tags := w.owner.Naming.FirewallMarks(w.owner)
	return w.ecs.CreateSecurityGroup(ctx, ecs.SecurityGroup{
		Name: "k8s-nlb-" + w.owner.DefaultName, Description: text, VPCID: cmp.Or(w.instance.VPCID, w.options.VPCID),
		ResourceGroupID: step.ResourceGroupID, Tags: tags, Basic: basic,
	})
}

func (w writer) securityRules(sources []model.SourceRule) []ecs.Rule {
	rules := make([]ecs.Rule, len(sources))
	for i, source := range sources {
		rules[i] = ecs.Rule{ID: source.ID, Description: description(w.owner), Source: source.Source, Accept: source.Accept, Priority: source.Priority,
			Protocol: string(source.Ports.Protocol), FromPort: source.Ports.Number, ToPort: max(source.Ports.Number, source.Ports.End)}
	}
	return rules
}
