package plan_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// cloud carries out steps, and says what its state means for clients and backends.
type cloud struct {
	*model.Observed
	traits model.Traits
	// made counts the resources so far, which gives each a new id.
	made int
}

func (c *cloud) fork() *cloud { return &cloud{Observed: c.Clone(), traits: c.traits, made: c.made} }

func (c *cloud) newInstance(id string, settings setting.Settings, tags map[string]string) *model.Instance {
	settings = c.traits.Defaults(setting.Instance, "").With(settings)
	return &model.Instance{ID: id, Address: "192.0.2.1", Settings: settings, Tags: tags}
}

// run carries out steps in the given order, as the applier would. One may fail. watch is called after each that succeeds.
func (c *cloud) run(steps []*plan.Step, failing *plan.Step, watch func(*plan.Step)) {
	ids := op.IDs{}
	succeeded := map[*plan.Step]bool{}
	for _, step := range steps {
		lacks := slices.ContainsFunc(step.Needs, func(need *plan.Step) bool { return !succeeded[need] })
		if step == failing || step.Is(op.VerbFail) || lacks || !c.filled(step.WhenFilled, ids) {
			continue
		}
		c.made++
		result := op.Result{ID: "id-" + strconv.Itoa(c.made), Instance: c.Instance}
		if creation, ok := step.Op.(*op.CreateInstance); ok {
			result.Instance = c.newInstance("lb-ours", creation.Settings, creation.Tags)
		}
		ids.Resolve(step.Op).Note(c.Observed, c.traits, result)
		if step.Makes != "" {
			ids[step.Makes] = result.ID
		}
		succeeded[step] = true
		if watch != nil {
			watch(step)
		}
	}
}

func (c *cloud) filled(filling *plan.Filling, ids op.IDs) bool {
	if filling == nil {
		return true
	}
	resolved := plan.Filling{GroupID: ids.Of(filling.GroupID), Active: filling.Active}
	return resolved.MetIn(c.Observed)
}

// listenerOn finds the running listener that takes the packets for a port.
func (c *cloud) listenerOn(port model.Port) *model.Listener {
	for i, listener := range c.Listeners {
		if listener.Overlaps(port) && !listener.Stopped {
			return &c.Listeners[i]
		}
	}
	return nil
}

// lets reports whether a client can connect to a port.
func (c *cloud) lets(client netip.Addr, port model.Port) bool {
	listener := c.listenerOn(port)
	return listener != nil && c.accessListLets(client, listener) && c.securityGroupsLet(client, port)
}

// accessListLets knows that a list without entries admits everyone.
func (c *cloud) accessListLets(client netip.Addr, listener *model.Listener) bool {
	list := c.Firewall(listener.Settings[setting.ACLID])
	if !listener.Settings.IsOn(setting.ACLStatus) || list == nil || len(list.Rules) == 0 {
		return true
	}
	listed := slices.ContainsFunc(list.Rules, func(rule model.SourceRule) bool { return rule.Source.Contains(client) })
	return listed == (listener.Settings[setting.ACLType] == "white")
}

// securityGroupsLet follows the matching rule of the lowest priority, of which one that drops wins. Without one, the client gets in.
func (c *cloud) securityGroupsLet(client netip.Addr, port model.Port) bool {
	decisive := model.SourceRule{Accept: true, Priority: 1000}
	for _, firewall := range c.Firewalls {
		if !slices.Contains(c.Instance.Settings.List(setting.SecurityGroupIDs), firewall.ID) {
			continue
		}
		for _, rule := range firewall.Rules {
			matches := rule.Source.Contains(client) && (rule.Ports == model.Port{} || rule.Ports.Overlaps(port))
			wins := rule.Priority < decisive.Priority || rule.Priority == decisive.Priority && !rule.Accept
			if matches && wins {
				decisive = rule
			}
		}
	}
	return decisive.Accept
}

// receivers lists the members that get a listener's new connections.
func (c *cloud) receivers(listener *model.Listener) []model.Member {
	group := c.Group(listener.GroupID)
	if group == nil {
		return nil
	}
	roundRobin := group.Settings.With(listener.Settings)[setting.Scheduler] == "rr"
	return slices.DeleteFunc(slices.Clone(group.Members), func(member model.Member) bool { return member.Weight == 0 && !roundRobin })
}

// dangling names a reference to something that does not exist. A real cloud refuses the call that would leave one.
func (c *cloud) dangling() error {
	if c.Instance == nil {
		if len(c.Listeners) > 0 {
			return fmt.Errorf("the listener %s has no instance", c.Listeners[0].Port)
		}
		return nil
	}
	for _, id := range c.Instance.Settings.List(setting.SecurityGroupIDs) {
		if c.Firewall(id) == nil {
			return fmt.Errorf("the instance lacks its security group %s", id)
		}
	}
	for _, listener := range c.Listeners {
		target := model.Port{Protocol: setting.HTTPS, Number: listener.RedirectTo}
		switch {
		case listener.RedirectTo != 0 && c.Listener(target) == nil:
			return fmt.Errorf("the listener %s redirects to nothing", listener.Port)
		case listener.RedirectTo == 0 && c.Group(listener.GroupID) == nil:
			return fmt.Errorf("the listener %s lacks its group", listener.Port)
		case listener.Protocol.EndsTLS() && c.Certificate(listener.Settings[setting.CertID]) == nil:
			return fmt.Errorf("the listener %s lacks its certificate", listener.Port)
		case listener.Settings.IsOn(setting.ACLStatus) && c.Firewall(listener.Settings[setting.ACLID]) == nil:
			return fmt.Errorf("the listener %s lacks its access list", listener.Port)
		}
	}
	return nil
}
