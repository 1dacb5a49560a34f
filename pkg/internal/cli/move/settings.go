package move

import (
	"cmp"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file compares the settings of each port, row by row of the annotation table.

// portSettings are the settings of one port on one balancer: those of its listener and of its group.
type portSettings struct {
	product  services.Product
	protocol setting.Protocol
	// asked is what the Service asks for, and found what the cloud holds. The latter is empty for the new balancer.
	asked, found setting.Settings
	// annotated lists the keys that have an annotation, as others are implied by the Service's fields.
	annotated []setting.Key
}

func settingsOf(product services.Product, state *services.State, wanted model.WantedListener) portSettings {
	group := state.Sets[wanted.Set]
	return portSettings{product: product, protocol: wanted.Port.Protocol, asked: wanted.Settings.With(group.Settings),
		annotated: slices.Concat(state.Values.Keys(), wanted.Own, group.Own)}
}

// key is the name that a setting has here.
func (s portSettings) key(key setting.Key) setting.Key {
	if rule := s.product.Get(key); rule == nil || !rule.AppliesTo(s.protocol) {
		return annotation.Counterpart(key)
	}
	return key
}

// value is the one in effect. It is not active if the port has no such setting, or that does nothing there.
func (s portSettings) value(key setting.Key) (value string, active bool) {
	rule := s.product.Get(key)
	if rule == nil || !rule.AppliesTo(s.protocol) {
		return "", false
	}
	settings := s.asked.With(s.found)
	if _, idle := s.product.Unmet(rule, s.protocol, settings, nil); idle {
		return "", false
	}
	return cmp.Or(settings[key], rule.DefaultOn(s.protocol)), true
}

func (s portSettings) isAnnotated(key setting.Key) bool {
	return s.asked.Has(key) && slices.Contains(s.annotated, key)
}

// isChosen reports whether someone has chosen a value, by an annotation or by hand.
func (s portSettings) isChosen(key setting.Key) bool {
	value, active := s.value(key)
	if !active || s.asked.Has(key) {
		return active && s.isAnnotated(key)
	}
	rule := s.product.Get(key)
	return rule.Default != "" && value != rule.DefaultOn(s.protocol) && value != rule.Former
}

// isNamedApart reports whether a key names something that each kind has its own of. Those have notes of their own.
func isNamedApart(key setting.Key, old portSettings) bool {
	if key == cipherPolicy {
		policy, active := old.value(key)
		return active && !isStandardPolicy(policy)
	}
	return key.IsAccess() || slices.Contains([]setting.Key{setting.CertID, setting.DomainExtensions, setting.AdditionalCertIDs}, key)
}

func (c *comparison) compareSettings() {
	pairs, count := c.pairs(), len(c.proposed)
	for _, row := range c.table.Rows() {
		// What a row needs comes before it, and may have been changed by a proposal just now.
		if !row.PerPort() || count != len(c.proposed) {
			continue
		}
		wanted := map[setting.Key]map[int32]string{row.Key: {}, annotation.Counterpart(row.Key): {}}
		for _, p := range pairs {
			if key, value, needed := c.compareSetting(row, p); needed {
				wanted[key][p.port()] = value
			}
		}
		for key, values := range wanted {
			if len(values) > 0 {
				c.proposeForPorts(key, values)
			}
		}
	}
}

// compareSetting notes what becomes of a setting on one port. It returns the annotation that keeps the port as it is, if it needs one.
func (c *comparison) compareSetting(row annotation.Row, p pair) (key setting.Key, value string, needed bool) {
	old, next := settingsOf(c.from, c.Old, p.old), settingsOf(c.to, c.New, p.next)
	old.protocol = p.front.Protocol
	old.found = p.front.Settings
	if group := c.Observed.Group(p.front.GroupID); group != nil {
		old.found = old.found.With(group.Settings)
	}
	oldKey, key, port := old.key(row.Key), next.key(row.Key), p.front.String()
	was, wasActive := old.value(oldKey)
	is, isActive := next.value(key)
	// Of a key and its counterpart, the row that the old port has speaks for both.
	if wasActive && oldKey != row.Key || !wasActive && key != row.Key || isNamedApart(row.Key, old) || p.front.RedirectTo != 0 {
		return "", "", false
	}
	if !isActive {
		if old.isChosen(oldKey) && was != setting.Off {
			c.lost.add(oldKey, port, "%s; %s", was, c.instead(oldKey))
		}
		return "", "", false
	}
	kept, err := c.to.Get(key).Type.Parse(was)
	keepable := err == nil && kept != "" && c.New.OwnsListeners
	chosen, stated := old.isChosen(oldKey), c.reading.States(key, p.port())
	// A policy's value is the operator's choice for both kinds.
	_, given := c.New.Governed.Given[annotation.Subject{Key: key}]
	wakes := next.isAnnotated(key) && !stated && (key != oldKey || !old.isAnnotated(key))
	change := setting.Show(was) + " now, and " + setting.Show(is) + " on the " + string(c.to.Kind)
	if key != oldKey {
		change += ", which calls it " + string(key)
	}
	switch {
	case strings.EqualFold(was, is):
		if chosen {
			c.carried.add(oldKey, port, "%s", was)
		}
	case wakes && (given || row.Critical || row.For(c.from.Kind) == nil && key == oldKey || !keepable):
		c.dormant.add(key, port, "%s would apply", is)
	case wakes:
		c.dormant.add(key, port, "%s would apply; the command keeps %s", is, kept)
		return key, kept, true
	case was == "" || c.lost.has(key) || old.asked.Has(oldKey) && !chosen:
	case stated:
		c.different.add(oldKey, port, "%s, as stated", change)
	case chosen && keepable && !next.asked.Has(key):
		return key, kept, true
	case keepable && !next.asked.Has(key):
		c.different.add(oldKey, port, "%s; to keep it, set %s=%s", change, c.own(key), kept)
	case is != "" || chosen:
		c.different.add(oldKey, port, "%s", change)
	}
	return "", "", false
}
