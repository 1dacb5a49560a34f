package dnsnames

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// claims knows who claims which name. Owners go by their stems.
type claims struct {
	// names has each owner's claims, and claimants each name's owners, with the oldest claim first.
	names, claimants map[string][]string
	// mistakes has what is wrong with an owner's annotation.
	mistakes map[string]problem.List
	// keeping has the owners who keep what they claimed before, whatever their annotation says now.
	keeping map[string]bool
	table   *annotation.Table
}

func newClaims() claims {
	return claims{
		names: map[string][]string{}, claimants: map[string][]string{}, mistakes: map[string]problem.List{}, keeping: map[string]bool{},
		table: annotation.NewTable(),
	}
}

// state takes an owner's annotation. A mistake in it, or in its key, may be a misspelling of an earlier claim, so all of those stay.
// They also stay during a pause.
func (c claims) state(owner *v1.Service, zone string) (begun, ended []string) {
	stem := stemOfOwner(owner)
	names, mistakes := Claimed(owner, zone)
	for _, slip := range c.table.SlipsInNames(owner.Annotations) {
		mistakes.Add(problem.Fails, problem.InvalidPrivateName, slip.Field, "%s", slip.Message)
	}
	setOrDelete(c.mistakes, stem, mistakes)
	delete(c.keeping, stem)
	if len(mistakes) > 0 || isPaused(owner) {
		c.keeping[stem] = true
	}
	if c.keeping[stem] && len(c.names[stem]) <= maxClaims {
		names = lists.Union(names, c.names[stem])
	}
	return c.set(stem, names)
}

// drop forgets an owner.
func (c claims) drop(stem string) (ended []string) {
	delete(c.mistakes, stem)
	delete(c.keeping, stem)
	_, ended = c.set(stem, nil)
	return ended
}

func (c claims) set(stem string, names []string) (begun, ended []string) {
	begun = lists.Missing(names, c.names[stem])
	ended = lists.Missing(c.names[stem], names)
	for _, name := range begun {
		c.claimants[name] = append(c.claimants[name], stem)
	}
	for _, name := range ended {
		setOrDelete(c.claimants, name, slices.DeleteFunc(c.claimants[name], func(other string) bool { return other == stem }))
	}
	setOrDelete(c.names, stem, names)
	return begun, ended
}

func setOrDelete[S ~[]T, T any](index map[string]S, key string, items S) {
	if len(items) == 0 {
		delete(index, key)
	} else {
		index[key] = items
	}
}
