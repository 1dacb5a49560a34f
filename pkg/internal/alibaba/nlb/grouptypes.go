package nlb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file deals with the rule that the security groups of an instance are all basic or all enterprise.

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
			"enterprise: %s; name groups of one type, which on an instance that has groups is theirs", w.list(groups, true), w.list(groups, false))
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
