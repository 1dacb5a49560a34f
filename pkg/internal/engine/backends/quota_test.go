package backends_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

func addition(group model.Group, count int) *op.WriteMembers {
	return &op.WriteMembers{Does: op.VerbAddMembers, Group: group, Members: membersFor(nodes(count))}
}

// withNodes wants so many nodes in each group, and has the first few of them registered.
func withNodes(wanted, registered []int) *balancer {
	var sets [][]model.Backend
	for _, count := range wanted {
		sets = append(sets, nodes(count))
	}
	b := newBalancer(sets...)
	for i, count := range registered {
		b.observed.Groups[i].Members = membersFor(nodes(count))
	}
	return b
}

// ration returns the backends of each set that get a place, and the number of the others.
func (b *balancer) ration(probe bool) (chosen [][]model.Backend, spare int) {
	rationed := b.Located(b.wanted)
	spare = b.Ration(rationed, b.observed, probe)
	for _, set := range rationed.Sets {
		chosen = append(chosen, lists.Without(set.Backends, func(backend model.Backend) bool { return backend.Spare }))
	}
	return chosen, spare
}

func TestSharesOfAQuotaOfTwelve(t *testing.T) {
	for name, row := range map[string]struct {
		wanted, registered []int
		// foreign counts the members of others. With refused, the cloud has just turned down one more.
		foreign        int
		probe, refused bool
		want           []int
	}{
		"all fit":                       {wanted: []int{8, 4}, want: []int{8, 4}},
		"equal shares":                  {wanted: []int{10, 10, 10}, want: []int{4, 4, 4}},
		"a small group leaves its rest": {wanted: []int{10, 2, 10}, want: []int{5, 2, 5}},
		"the members of others count":   {wanted: []int{10, 10}, foreign: 4, want: []int{4, 4}},
		"an odd place stays where it is": {
			wanted: []int{10, 10}, registered: []int{5, 6}, foreign: 1, refused: true, want: []int{5, 6}},
		"a probe tries one call more":           {wanted: []int{10, 10}, registered: []int{6, 6}, probe: true, want: []int{8, 8}},
		"a quota that is exceeded was raised":   {wanted: []int{20, 20}, registered: []int{13}, want: []int{20, 20}},
		"none gives way on a guess":             {wanted: []int{12, 12}, registered: []int{12}, want: []int{12, 1}},
		"room is made once the cloud refuses":   {wanted: []int{12, 12}, registered: []int{12}, refused: true, want: []int{6, 6}},
		"a lower quota shows in an empty group": {wanted: []int{6, 6}, registered: []int{6}, refused: true, want: []int{3, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			b := withNodes(row.wanted, row.registered)
			b.observed.Groups = append(b.observed.Groups, model.Group{ID: "theirs", Members: make([]model.Member, row.foreign)})
			if row.refused {
				b.LearnQuota(b.wanted, b.observed, addition(b.observed.Groups[1], 1), false)
			}
			chosen, spare := b.ration(row.probe)
			var shares []int
			left := 0
			for i, list := range chosen {
				shares = append(shares, len(list))
				left += row.wanted[i] - len(list)
			}
			equal(t, "shares", shares, row.want)
			equal(t, "spare", spare, left)
		})
	}
}

func TestAShareIsSpreadOverTheZonesAndStaysAsItIs(t *testing.T) {
	list := nodes(40)
	for i := range list {
		list[i].Zone = fmt.Sprint("zone-", min(i/4, 2))
	}
	b := newBalancer(list, slices.Clone(list))
	chosen, _ := b.ration(false)
	for i, share := range chosen {
		byZone := map[string]int{}
		for _, backend := range share {
			byZone[backend.Zone]++
		}
		equal(t, "backends by zone", byZone, map[string]int{"zone-0": 2, "zone-1": 2, "zone-2": 2})
		b.observed.Groups[i].Members = membersFor(share)
	}
	equal(t, "both groups have the same nodes", slices.Equal(chosen[0], chosen[1]), false)
	b.LearnQuota(b.wanted, b.observed, addition(b.observed.Groups[0], 1), true)
	again, _ := b.ration(false)
	equal(t, "the next choice", again, chosen)
}

func TestWhichRefusalsAreBlamedOnTheInstancesQuota(t *testing.T) {
	second := model.Group{Name: "group-1"}
	for name, row := range map[string]struct {
		registered []int
		refused    op.Op
		probe      bool
		want       bool
	}{
		"one beyond the documented quota": {registered: []int{6, 6}, refused: addition(second, 1), want: true},
		"a new group beyond it":           {registered: []int{6, 6}, refused: &op.CreateGroup{Members: membersFor(nodes(1))}, want: true},
		"a probe":                         {registered: []int{2, 2}, refused: addition(second, 1), probe: true, want: true},
		"one that leaves a group empty":   {registered: []int{4, 0}, refused: addition(second, 1), want: true},
		"not one that would just fill it": {registered: []int{6, 5}, refused: addition(second, 1)},
		"not the very first":              {refused: addition(second, 1)},
		"not a removal": {
			registered: []int{6, 6}, refused: &op.WriteMembers{Does: op.VerbRemoveMembers, Members: membersFor(nodes(1))}},
	} {
		b := withNodes([]int{10, 10}, row.registered)
		equal(t, name, b.LearnQuota(b.wanted, b.observed, row.refused, row.probe), row.want)
		equal(t, name+": certain", b.QuotaIsCertain(), row.want)
	}
}
