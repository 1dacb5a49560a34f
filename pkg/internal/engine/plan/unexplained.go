package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Once the history is lost, nothing shows who set a value that is not asked for. Such values stay, and this file says so.

// noteUnexplained notes a setting that the lost history may have had, as it is not at its default.
func (p *planner) noteUnexplained(c comparison, rule *setting.Rule) {
	present := c.found[rule.Key]
	byDefault := []string{"", rule.DefaultOn(c.protocol), rule.Former, c.resets[rule.Key]}
	if !p.desired.History.Rebuilt || c.foreign || rule.Removal != setting.Reset || slices.Contains(byDefault, present) {
		return
	}
	_, idle := p.traits.Unmet(rule, c.protocol, c.wanted, c.found)
	unasked := isCheckPace(rule.Key) && c.found[setting.HealthCheckURI] == setting.NodeCheckPath
	protectedAgain := p.inherits() && protects(rule.Key, rule.Default)
	if !idle && !unasked && !protectedAgain {
		p.unexplained = append(p.unexplained, string(rule.Key)+": "+present)
	}
}

// isCheckPace reports whether a setting is one that a new check on nodes gets unasked.
func isCheckPace(key setting.Key) bool {
	return key == setting.HealthCheckInterval || key == setting.HealthyThreshold || key == setting.UnhealthyThreshold
}

func (p *planner) noteUnexplainedTags(wanted, found map[string]string) {
	if !p.desired.History.Rebuilt || p.reused() {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		_, asked := wanted[key]
		if !asked && !model.IsReservedTag(key) && !strings.HasPrefix(key, model.OwnTagPrefix) {
			p.unexplained = append(p.unexplained, "the tag "+key)
		}
	}
}

// explainLostRecord says what could not be reset, as nothing shows who set it.
func (p *planner) explainLostRecord() {
	d, instance := p.desired, p.observed.Instance
	if !d.History.Rebuilt || instance == nil {
		return
	}
	if p.traits.BindsAddress && !p.reused() && d.Address == "" && !d.PublishElasticIPs && len(instance.PublicIPs) > 0 {
		p.unexplained = append(p.unexplained, "the elastic IP "+instance.PublicIPs[0])
	}
	p.plan.Unexplained = len(p.unexplained) > 0
	if p.plan.Unexplained {
		p.advise(problem.StateValues, problem.Warns, problem.SettingKept, "",
			"the controller's record was lost, so it cannot tell whether the {owner} once asked for these, and they stay: %s",
			strings.Join(lists.Union(p.unexplained), ", "))
	}
}
