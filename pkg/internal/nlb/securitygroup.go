package nlb

import (
	"cmp"
	"context"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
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
	groups, err := d.ecs.SecurityGroupsByTag(ctx, annotation.OwnerTag, owner.DefaultName)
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
				Priority: rule.Priority, Foreign: rule.Description != description(owner)})
		}
	}
	return firewalls, nil
}

func (w writer) createSecurityGroup(ctx context.Context, step lb.Step) (string, error) {
	return w.ecs.CreateSecurityGroup(ctx, ecs.SecurityGroup{
		Name: "k8s-nlb-" + w.owner.DefaultName, Description: description(w.owner), VPCID: cmp.Or(w.instance.VPCID, w.options.VPCID),
		ResourceGroupID: step.Wanted[annotation.ResourceGroupID], Tags: officialOwner(w.owner).Tags(),
	})
}

func (w writer) securityRules(sources []lb.SourceRule) []ecs.Rule {
	rules := make([]ecs.Rule, len(sources))
	for i, source := range sources {
		rules[i] = ecs.Rule{ID: source.ID, Description: description(w.owner), Source: source.Source, Accept: source.Accept, Priority: source.Priority}
	}
	return rules
}
