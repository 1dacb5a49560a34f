package move

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file compares what holds for a whole balancer.

// compareValues unsets for the new kind the values that only the old one takes.
// Where that could expose something, or could not be put right later, it leaves the refusal and the choice to the user.
func (c *comparison) compareValues() {
	for _, name := range slices.Sorted(maps.Keys(c.service.Annotations)) {
		subject, known := c.table.Subject(name)
		row, _ := c.table.Row(subject.Key)
		rule, value := row.For(c.to.Kind), c.service.Annotations[name]
		if !known || rule == nil || row.Critical || rule.Change == setting.CreateOnly {
			continue
		}
		_, oldErr := c.from.Annotations.Canonical(subject.Key, value)
		if _, err := rule.Type.Parse(value); err != nil && oldErr == nil {
			c.propose(subject.Key, subject.Port, "")
			if c.reading.Annotations[subject.String()] == "" {
				c.lost.add(subject.Key, "", "on the %s, %v; its default applies, or state another value in %s",
					c.to.Kind, err, annotation.OfKind(c.to.Kind, subject))
			}
		}
	}
}

func (c *comparison) compareInstance() {
	c.compareAddress()
	c.compareReuse()
	c.carried.add("backends", "", "both balancers follow the pods and nodes; gates, draining and hooks wait for both")
	if len(c.New.SourceRanges) > 0 {
		c.carried.add("source ranges", "", "are enforced on both")
	}
	for _, row := range c.table.Rows() {
		if !row.PerPort() && row.Apart == nil && !hasOwnNote(row.Key) {
			c.compareRow(row)
		}
	}
	if instance := c.Observed.Instance; instance != nil && strings.EqualFold(instance.PayType, "PrePay") {
		c.lost.add("subscription", "", "%s is paid for in advance, and the %s is billed as it is used", instance.ID, c.to.Kind)
	}
}

// hasOwnNote reports whether a key steers the move or has a note of its own, so that its row need not be compared.
func hasOwnNote(key setting.Key) bool {
	return slices.Contains([]setting.Key{annotation.MoveTo, annotation.Publish, annotation.Retire, annotation.KindKey, annotation.TypeKey,
		annotation.ID, annotation.ForceOverrideListeners, annotation.VGroupPort, annotation.Weight, annotation.ProtocolPort,
		annotation.Reclaim, annotation.Recreate, setting.AddressType, setting.SecurityGroupIDs}, key)
}

func (c *comparison) compareRow(row annotation.Row) {
	old, hadValue := c.Old.Values[row.Key]
	next, hasValue := c.New.Values[row.Key]
	switch {
	case hadValue && row.For(c.to.Kind) == nil:
		c.lost.add(row.Key, "", "%s; %s", old, c.instead(row.Key))
	case hadValue && hasValue && strings.EqualFold(old, next):
		c.carried.add(row.Key, "", "%s", old)
	case hasValue && (hadValue || c.reading.States(row.Key, 0)):
		c.different.add(row.Key, "", "%s now, and %s on the %s", setting.Show(old), setting.Show(next), c.to.Kind)
	case hasValue:
		c.dormant.add(row.Key, "", "%s would apply", next)
	case hadValue && !c.lost.has(row.Key):
		c.lost.add(row.Key, "", "%s does not apply to the %s; state it in %s", old, c.to.Kind, c.own(row.Key))
	}
}

func (n notes) has(subject setting.Key) bool {
	return slices.ContainsFunc(n, func(note Note) bool { return note.Subject == string(subject) })
}

// instead says what to do about a setting that the new balancer lacks.
func (c *comparison) instead(key setting.Key) string {
	switch key {
	case annotation.Hostname:
		return "the status will have the NLB's own name; point that DNS record at it"
	case annotation.ExternalIPType:
		return "the elastic IPs stay bound to the CLB, and a public NLB has its own"
	case setting.VSwitchID, setting.IP, "master-zoneid", "slave-zoneid":
		return "choose the zones, vSwitches and private addresses in " + c.own(setting.ZoneMaps)
	case setting.ZoneMaps:
		return "choose the vSwitch of a private CLB in " + c.own(setting.VSwitchID)
	case setting.InstanceChargeType, setting.Spec, setting.ChargeType, setting.Bandwidth:
		return "an NLB is billed otherwise, so compare the prices; " + c.own(setting.BandwidthPackageID) + " names a bandwidth package"
	case setting.BandwidthPackageID:
		return "a CLB is billed otherwise, so compare the prices; see " + c.own(setting.ChargeType)
	case setting.PersistenceTimeout, setting.StickySession:
		return "to keep each client address with one backend, set " + c.own(setting.Scheduler) + "=sch"
	case setting.ForwardPort:
		return "let the backends redirect"
	}
	return "the " + string(c.to.Kind) + " has no such setting here"
}

func (c *comparison) compareAddress() {
	gets := "a new IP address"
	if c.to.Kind == alibaba.NLB {
		gets = "a DNS name, for a CNAME record, and an address in each zone"
	}
	addresses := c.Old.Published
	if instance := c.Observed.Instance; instance != nil && c.Old.Values.Has(annotation.Hostname) {
		addresses = append([]string{instance.Address}, instance.PublicIPs...)
	}
	c.lost.add("address", "", "%s stays with the %s, and the %s has %s; DNS records and others' allow lists must follow",
		lists.Some(addresses), c.from.Kind, c.to.Kind, gets)
	if ip := c.service.Spec.LoadBalancerIP; ip != "" {
		c.lost.add("spec.loadBalancerIP", "", "%s stays with the %s", ip, c.from.Kind)
	}
	asked := model.Instance{Settings: c.New.Defaults.With(c.New.Instance)}
	hasElasticIP := c.Observed.Instance != nil && c.Observed.Instance.IsPublic()
	switch {
	case !c.Private():
	case hasElasticIP && slices.ContainsFunc(c.Old.Published, isPublic):
		c.propose(setting.AddressType, 0, "internet")
	case hasElasticIP || !c.New.Reused() && !strings.EqualFold(c.New.Instance[setting.AddressType], "intranet"):
		c.propose(setting.AddressType, 0, "intranet")
	}
	old, next := "public", "public"
	if c.Private() {
		old = "private"
	}
	if strings.EqualFold(asked.Settings[setting.AddressType], "intranet") {
		next = "private"
	}
	switch {
	case c.Private() && hasElasticIP:
		c.different.add(setting.AddressType, "", "private with a public address beside it now, and %s on the %s; %s decides",
			next, c.to.Kind, c.own(setting.AddressType))
	case c.New.Reused():
	case old == next:
		c.carried.add(setting.AddressType, "", "%s", old)
	default:
		c.different.add(setting.AddressType, "", "%s now, and %s on the %s", old, next, c.to.Kind)
	}
}

func isPublic(published string) bool {
	address, err := netip.ParseAddr(published)
	return err == nil && !address.IsPrivate()
}

// compareReuse notes what belongs to others.
func (c *comparison) compareReuse() {
	switch {
	case c.New.Reused():
		c.different.add(annotation.ID, "", "the %s is the existing instance %s", c.to.Kind, c.New.ReuseID)
	case c.Old.Reused():
		c.lost.add(annotation.ID, "", "%s is reused, and the %s is a new instance that is deleted with the Service; to reuse one, set %s",
			c.Old.ReuseID, c.to.Kind, c.own(annotation.ID))
	}
	if shared := c.Old.SharedGroups(); len(shared) > 0 {
		c.lost.add(annotation.VGroupPort, "", "the shared groups stay on the %s with their weights and other members (%s); "+
			"to share one on the %s, set %s and %s", c.from.Kind, lists.Some(shared), c.to.Kind,
			c.own(annotation.ID), c.own(annotation.VGroupPort))
	}
	pairs := c.pairs()
	for _, listener := range c.Observed.Listeners {
		if !slices.ContainsFunc(pairs, func(p pair) bool { return p.front.Port == listener.Port }) {
			c.lost.add("other listeners", listener.String(), "are not this Service's, and stay on the %s", c.from.Kind)
		}
	}
}
