package nlb

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// unsetClusterID is the cluster id of a cloud config that has none.
const unsetClusterID = "clusterid"

// officialOwner is the owner as the official controller writes it on a security group: without the default cluster id.
func officialOwner(owner lb.Owner) lb.Owner {
	if owner.ClusterID == unsetClusterID {
		owner.ClusterID = ""
	}
	return owner
}

// description marks our security group and its rules. Unlike in other names, the namespace comes first.
func description(owner lb.Owner) string {
	return strings.Join([]string{"k8s", owner.Namespace, owner.Service, officialOwner(owner).ClusterID}, ".")
}

// Firewalls implements lb.Driver.
func (d *Driver) Firewalls(ctx context.Context, owner lb.Owner) ([]lb.Firewall, error) {
	groups, err := d.ecs.SecurityGroupsByTag(ctx, model.OwnerTag, owner.DefaultName)
	if err != nil {
		return nil, err
	}
	firewalls := make([]lb.Firewall, len(groups))
	for i, group := range groups {
		rules, err := d.ecs.Rules(ctx, group.ID)
		if err != nil {
			return nil, err
		}
		firewalls[i].ID = group.ID
		for _, rule := range rules {
			firewalls[i].Rules = append(firewalls[i].Rules, lb.SourceRule{ID: rule.ID, Source: rule.Source, Accept: rule.Accept,
				Ports:    lb.Port{Protocol: setting.Protocol(rule.Protocol), Number: rule.FromPort, End: endOf(rule)},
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

// readFirewallOwners finds out which security groups of a reused instance enforce the source ranges of this cluster's Services.
func (d *Driver) readFirewallOwners(ctx context.Context, instance *lb.Instance, query lb.Query) {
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

func (w writer) createSecurityGroup(ctx context.Context, step lb.Step) (string, error) {
	basic, err := w.needsBasicGroup(ctx, step.Settings.List(setting.SecurityGroupIDs))
	if err != nil {
		return "", err
	}
	return w.ecs.CreateSecurityGroup(ctx, ecs.SecurityGroup{
		Name: "k8s-nlb-" + w.owner.DefaultName, Description: description(w.owner), VPCID: cmp.Or(w.instance.VPCID, w.options.VPCID),
		ResourceGroupID: step.Wanted[setting.ResourceGroupID], Tags: officialOwner(w.owner).Tags(), Basic: basic,
	})
}

func (w writer) securityRules(sources []lb.SourceRule) []ecs.Rule {
	rules := make([]ecs.Rule, len(sources))
	for i, source := range sources {
		rules[i] = ecs.Rule{ID: source.ID, Description: description(w.owner), Source: source.Source, Accept: source.Accept, Priority: source.Priority,
			Protocol: string(source.Ports.Protocol), FromPort: source.Ports.Number, ToPort: max(source.Ports.Number, source.Ports.End)}
	}
	return rules
}
