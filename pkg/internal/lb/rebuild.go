package lb

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// Rebuild reads from the cloud what a lost record said. The instance that the Service names for reuse may be empty.
func (e *Engine) Rebuild(ctx context.Context, d *Desired, named string) (applied.Record, error) {
	record := d.Record
	record.Notes.Rebuilt = true
	// An instance of its own comes first, as the Service may have come to name another only now.
	for _, reuseID := range slices.Compact([]string{"", d.Hint, named}) {
		probe, state := *d, newServiceState()
		probe.ReuseID = reuseID
		if err := e.read(ctx, state, &probe); err != nil {
			return record, err
		}
		observed := state.observed
		if observed.Instance != nil && (reuseID == "" || e.usedBy(&probe, observed)) {
			record.Instance, record.Reused = observed.Instance.ID, reuseID != ""
			return e.fillRecord(ctx, record, &probe, observed), ctx.Err()
		}
	}
	return record, nil
}

// usedBy reports whether a Service has been using an instance that is not its own.
func (e *Engine) usedBy(d *Desired, observed *Observed) bool {
	hasListener := slices.ContainsFunc(observed.Listeners, func(l Listener) bool { return e.traits.Mine(d.Owner, l.Description) })
	return madeForKubernetes(observed.Instance) == "" && (hasListener || observed.Instance.ID == d.Hint)
}

func (e *Engine) fillRecord(ctx context.Context, record applied.Record, d *Desired, observed *Observed) applied.Record {
	// What cannot be read for want of a permission was not made by us either.
	if e.mayHaveFirewall(d, observed) {
		firewalls, err := e.driver.Firewalls(ctx, d.Owner)
		record.Firewall = len(firewalls) > 0 || mayExist(err)
	}
	if e.mayHaveUploads(d, observed) {
		certificates, err := e.driver.Certificates(ctx, d.Owner)
		record.Certificates = len(certificates) > 0 || mayExist(err)
	}
	if e.traits.BindsAddress && !record.Reused && slices.Contains(observed.Instance.PublicIPs, d.Address) {
		record.ElasticIP = d.Address
	}
	for _, listener := range observed.Listeners {
		group := observed.Group(listener.GroupID)
		if !e.traits.Mine(d.Owner, listener.Description) || group == nil {
			continue
		}
		if !e.traits.OwnsGroup(d.Owner, *group) {
			record.SharedGroups = Union(record.SharedGroups, []string{group.ID})
		}
		if (Path{Listener: listener, Group: group}).checksNodes() {
			record.Settings = Union(record.Settings, []setting.Key{setting.HealthCheckType, setting.HealthCheckPort, setting.HealthCheckURI})
		}
	}
	// An instance without our tags is one whose preservation has begun.
	_, tagged := observed.Instance.Tags[model.PreserveTag]
	if !record.Reused && (tagged || madeForKubernetes(observed.Instance) == "") {
		record.Tags = Union(record.Tags, []string{model.PreserveTag})
		record.Notes.Preserve = true
	}
	return record
}

func mayExist(err error) bool { return err != nil && !openapi.IsPermission(err) }

// mayHaveFirewall reports whether something restricts the Service's ports.
func (e *Engine) mayHaveFirewall(d *Desired, observed *Observed) bool {
	return observed.Instance.Settings[setting.SecurityGroupIDs] != "" || slices.ContainsFunc(observed.Listeners, func(l Listener) bool {
		return e.traits.Mine(d.Owner, l.Description) && l.Settings.IsOn(setting.ACLStatus)
	})
}

// mayHaveUploads reports whether a listener of the Service has a certificate.
func (e *Engine) mayHaveUploads(d *Desired, observed *Observed) bool {
	return slices.ContainsFunc(observed.Listeners, func(l Listener) bool { return e.traits.Mine(d.Owner, l.Description) && l.Protocol.EndsTLS() })
}

// noteUnexplained notes a setting that the lost record may have had, as it is not at its default.
func (p *planner) noteUnexplained(c comparison, rule *setting.Rule) {
	present := c.found[rule.Key]
	byDefault := []string{"", rule.DefaultOn(c.protocol), rule.Former, c.resets[rule.Key]}
	if !p.desired.Record.Notes.Rebuilt || c.unproven || rule.Removal != setting.Reset || slices.Contains(byDefault, present) {
		return
	}
	_, idle := p.Unmet(rule, c.protocol, c.wanted, c.found)
	unasked := isCheckPace(rule.Key) && c.found[setting.HealthCheckURI] == NodeCheckPath
	if !idle && !unasked {
		p.unexplained = append(p.unexplained, string(rule.Key)+": "+present)
	}
}

// isCheckPace reports whether a setting is one that a new check on nodes gets unasked.
func isCheckPace(key setting.Key) bool {
	return key == setting.HealthCheckInterval || key == setting.HealthyThreshold || key == setting.UnhealthyThreshold
}

func (p *planner) noteUnexplainedTags(wanted, found map[string]string) {
	if !p.desired.Record.Notes.Rebuilt || p.reused() {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		_, asked := wanted[key]
		if !asked && !model.IsReservedTag(key) && !strings.HasPrefix(key, annotation.OwnPrefix) {
			p.unexplained = append(p.unexplained, "the tag "+key)
		}
	}
}

// explainLostRecord says what could not be reset, as nothing shows who set it.
func (p *planner) explainLostRecord() {
	d, instance := p.desired, p.observed.Instance
	if !d.Record.Notes.Rebuilt || instance == nil {
		return
	}
	if p.BindsAddress && !p.reused() && d.Address == "" && !d.PublishElasticIPs && len(instance.PublicIPs) > 0 {
		p.unexplained = append(p.unexplained, "the elastic IP "+instance.PublicIPs[0])
	}
	p.plan.Unexplained = len(p.unexplained) > 0
	if p.plan.Unexplained {
		p.report(problem.Warns, problem.SettingKept, "", "the controller's record was lost, so it cannot tell whether the Service once asked for these, and they stay: %s; "+
			"annotate the values that you want, or change them in the console", strings.Join(Union(p.unexplained), ", "))
	}
}
