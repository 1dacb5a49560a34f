package reliability

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// namesModel plays Services that have private names and no balancer, and compete for some names of their own choice.
type namesModel struct {
	*player
	services [slots]*namedService
	foreign  sim.ZoneRecord
	// holders has who had each name at the last rest, and has claimed it ever since.
	holders map[string]*namedService
}

type namedService struct {
	slot   int
	claims []string
	// values are the types and values at its name. Those of two Services always differ.
	values   []string
	headless bool
	// changed says that its values are not those of the last rest.
	changed bool
}

func contestedNames() []string { return []string{"api", "shop", "taken"} }

func (n *namedService) service(edits ...rig.Edit) *v1.Service {
	return rig.Service(rig.CLB, fmt.Sprint("app-", n.slot), append(edits, rig.Ports())...)
}

func newNamesModel(r *rig.Rig, seed uint64, counts *tally) *namesModel {
	m := &namesModel{player: newPlayer(r, seed, counts), holders: map[string]*namedService{}}
	m.foreign = r.Cloud.AddZoneRecord(sim.ZoneRecord{Name: "taken", Type: "A", Value: "198.51.100.1"})
	r.Cloud.OnChange(func(now sim.Snapshot) {
		shares := func(record sim.ZoneRecord) bool { return record.Name == m.foreign.Name && record != m.foreign }
		m.verify(foreignNameUntouched, slices.Contains(now.ZoneRecords, m.foreign) && !slices.ContainsFunc(now.ZoneRecords, shares),
			"the zone has %v", now.ZoneRecords)
	})
	return m
}

func (m *namesModel) step() {
	m.unseen = m.unseen || m.Cloud.Answers().ReadLag > 0
	slot := m.roll(slots)
	n := m.services[slot]
	switch roll := m.roll(100); {
	case roll < 8:
		m.rest()
	case roll < 28:
		m.misfortune()
	case roll < 32:
		m.tamper()
	case n == nil:
		n = &namedService{slot: slot}
		m.services[slot] = n
		m.Hurry(func() { m.Create(n.service(m.chooseValues(n), m.chooseClaims(n))) })
	case roll < 38:
		m.delete(n)
	case roll < 55:
		m.Hurry(func() { m.Update(n.service(), m.chooseClaims(n)) })
	default:
		m.Hurry(func() { m.Update(n.service(), m.chooseValues(n)) })
	}
	m.pause()
}

// chooseValues sets the endpoints of a headless Service at once, and leaves the rest to its edit.
func (m *namesModel) chooseValues(n *namedService) (edit rig.Edit) {
	address := func(last int) string { return fmt.Sprintf("10.1.%d.%d", n.slot, last) }
	choice, form := m.roll(3), m.roll(4)
	if n.headless && m.oneIn(2) {
		form = 0
	}
	n.headless, n.changed, n.values = form == 0, true, nil
	switch form {
	case 0:
		var endpoints []discoveryv1.Endpoint
		for last := range 4 {
			if m.oneIn(2) {
				endpoints, n.values = append(endpoints, rig.Host("", address(last))), append(n.values, "A "+address(last))
			}
		}
		m.SetEndpoints(n.service(), endpoints...)
		edit = rig.Headless
	case 1:
		six := fmt.Sprintf("fd00::%d:1", n.slot+1)
		n.values, edit = []string{"A " + address(choice), "AAAA " + six}, rig.ClusterIP(address(choice), six)
	case 2:
		n.values, edit = []string{"A " + address(choice)}, rig.ExternalName(address(choice))
	default:
		host := fmt.Sprintf("host-%d-%d.example.com", n.slot, choice)
		n.values, edit = []string{"CNAME " + host}, rig.ExternalName(host)
	}
	m.note("app-%d has %v", n.slot, n.values)
	return edit
}

func (m *namesModel) chooseClaims(n *namedService) rig.Edit {
	m.setClaims(n, slices.DeleteFunc(contestedNames(), func(string) bool { return m.oneIn(2) }))
	return rig.Claim(n.claims...)
}

func (m *namesModel) setClaims(n *namedService, claims []string) {
	m.note("app-%d claims %v", n.slot, claims)
	n.claims = claims
	for name, holder := range m.holders {
		if holder == n && !slices.Contains(claims, name) {
			delete(m.holders, name)
		}
	}
}

func (m *namesModel) delete(n *namedService) {
	m.setClaims(n, nil)
	m.note("app-%d is deleted", n.slot)
	m.services[n.slot] = nil
	m.Hurry(func() { m.Delete(n.service()) })
}

// tamper waits until nobody can delete the record meanwhile.
func (m *namesModel) tamper() {
	way, which := m.roll(3), m.roll(1000)
	synctest.Wait()
	records := m.Cloud.ZoneRecords(sim.PrivateZoneID)
	record := records[which%len(records)]
	if record == m.foreign {
		return
	}
	m.note("the console damages %s in way %d", record, way)
	m.needsAudit = true
	for _, n := range m.services {
		if n != nil {
			n.changed = true
		}
	}
	switch way {
	case 0:
		m.Cloud.RemoveZoneRecord(record.ID)
	case 1:
		m.Cloud.EditZoneRecord(record.ID, func(r *sim.ZoneRecord) { r.Disabled = true })
	default:
		m.Cloud.AddZoneRecord(record)
	}
}

func (m *namesModel) rest() {
	m.endFaults()
	time.Sleep(lag + time.Second)
	if m.needsAudit {
		m.Audit()
	}
	m.Converge()
	m.checkZone()
	m.stopIfFailed()
	further := m.WritesDuring(m.Audit)
	m.verify(zoneAuditIsQuiet, len(further) == 0, "it wrote %v", further)
	m.stopIfFailed()
	m.forgetFaults()
	m.Forget()
}

func (m *namesModel) checkZone() {
	found := map[string][]string{}
	for _, line := range m.Zone() {
		name, value, _ := strings.Cut(line, " ")
		found[name] = append(found[name], value)
	}
	delete(found, m.foreign.Name)
	live := slices.DeleteFunc(slices.Clone(m.services[:]), func(n *namedService) bool { return n == nil })
	for _, name := range []string{"api", "shop"} {
		claimants := slices.DeleteFunc(slices.Clone(live), func(n *namedService) bool { return !slices.Contains(n.claims, name) })
		m.checkClaim(name, found[name], claimants)
		delete(found, name)
	}
	for _, n := range live {
		name := fmt.Sprintf("app-%d.default.svc", n.slot)
		m.verify(ownNameIsRight, slices.Equal(found[name], n.values), "%s has %v, want %v", name, found[name], n.values)
		delete(found, name)
		n.changed = false
	}
	disabled := slices.ContainsFunc(m.Cloud.ZoneRecords(sim.PrivateZoneID), func(record sim.ZoneRecord) bool { return record.Disabled })
	m.verify(noRecordIsSpare, len(found) == 0 && !disabled, "the zone also has %v; one is disabled: %t", found, disabled)
}

func (m *namesModel) checkClaim(name string, values []string, claimants []*namedService) {
	holder := rig.Find(claimants, func(n *namedService) bool { return slices.Equal(n.values, values) })
	m.verify(nameHasOneHolder, holder != nil || len(claimants)+len(values) == 0, "%s has %v", name, values)
	// A new leader knows the holder only by the name's values.
	if old := m.holders[name]; old != nil && len(claimants) > 1 && (!m.restarts || !old.changed) {
		m.verify(holderKeepsName, slices.Equal(old.values, values), "%s has %v, and was app-%d's", name, values, old.slot)
	}
	delete(m.holders, name)
	if len(values) > 0 {
		m.holders[name] = holder
	}
}

func (m *namesModel) clear() {
	for _, n := range m.services {
		if n != nil {
			m.delete(n)
		}
	}
	m.rest()
}

func TestModelOfPrivateNames(t *testing.T) {
	options := modelOptions()
	options.PrivateZone = true
	campaign{options: options, claims: append(claimsBetween(firstNameClaim, claimCount), nothingLeaks), seeds: 4, steps: 400,
		short: testing.Short(),
		begin: func(r *rig.Rig, seed uint64, counts *tally) playable { return newNamesModel(r, seed, counts) }}.play(t)
}
