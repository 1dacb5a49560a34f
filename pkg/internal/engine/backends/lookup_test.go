package backends_test

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The addresses of the VPC 10.0.0.0/8. A quick lookup finds the first, only a long search the second, and none the third.
const atHand, hidden, nowhere, outside = "10.0.0.1", "10.0.0.2", "10.0.0.3", "192.0.2.1"

// network is that VPC.
type network struct {
	driver.Network
	lookupErr, rangesErr error
}

func (n *network) InterfacesAtHand(context.Context, []netip.Addr) (map[netip.Addr]string, error) {
	return map[netip.Addr]string{netip.MustParseAddr(atHand): "eni-1"}, n.lookupErr
}

func (n *network) InterfacesByAddress(context.Context, []netip.Addr) (map[netip.Addr]string, error) {
	return map[netip.Addr]string{netip.MustParseAddr(atHand): "eni-1", netip.MustParseAddr(hidden): "eni-2"}, n.lookupErr
}

func (n *network) CIDRs(context.Context) ([]netip.Prefix, error) {
	return []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, n.rangesErr
}

func (b *balancer) lookUp(t *testing.T, vpc *network, thorough bool) backends.Found {
	pods, _ := b.BeginLookup(b.wanted, b.observed, false)
	finder := &backends.Finder{Network: vpc, MaxAge: time.Minute}
	found := finder.Find(t.Context(), pods, thorough)
	b.EndLookup(pods, found)
	return found
}

func TestWhatALookupFinds(t *testing.T) {
	down := errors.New("no answer")
	// Missing says that no interface has the address, which a readiness gate reports.
	type outcome struct {
		Interface              string
		Reason                 problem.Reason
		Missing, Again, Failed bool
	}
	skipped := outcome{Reason: problem.BackendSkipped, Missing: true, Again: true}
	for name, row := range map[string]struct {
		address  string
		vpc      network
		thorough bool
		want     outcome
	}{
		"an address at hand":            {address: atHand, want: outcome{Interface: "eni-1"}},
		"a long search is put off":      {address: hidden, want: skipped},
		"unless it is asked for":        {address: hidden, thorough: true, want: outcome{Interface: "eni-2"}},
		"an address outside the VPC":    {address: outside, want: outcome{Reason: problem.BackendOutsideVPC, Missing: true}},
		"its ranges cannot be read":     {address: outside, vpc: network{rangesErr: down}, want: skipped},
		"a failure proves no absence":   {address: nowhere, vpc: network{lookupErr: down}, want: outcome{Failed: true}},
		"but what it has found is kept": {address: atHand, vpc: network{lookupErr: down}, want: outcome{Interface: "eni-1", Failed: true}},
	} {
		b := newBalancer([]model.Backend{pod("web", row.address)})
		found := b.lookUp(t, &row.vpc, row.thorough)
		state := b.States(b.wanted, b.observed, nil).Sets()[0]
		backend := state.Backends[0]
		got := outcome{Interface: backend.InterfaceID, Missing: state.HasNoInterface(backend), Again: found.Again, Failed: found.Err != nil}
		for _, p := range found.Problems {
			got.Reason += p.Reason
		}
		equal(t, name, got, row.want)
		equal(t, name+": the wanted backend", b.wanted.Sets[0].Backends[0], pod("web", row.address))
	}
}

func TestWhichPodsAreLookedUpAgain(t *testing.T) {
	known, unknown := pod("web", atHand), pod("web", nowhere)
	withoutUID := model.Backend{IP: atHand}
	for name, row := range map[string]struct {
		backend model.Backend
		since   func(*balancer)
		want    int
	}{
		"not one that was found":      {backend: known},
		"not a node":                  {backend: nodes(1)[0]},
		"one that was not found":      {backend: unknown, want: 1},
		"an address without a pod":    {backend: withoutUID, want: 1},
		"one that the cloud refused":  {known, func(b *balancer) { b.refuse(known) }, 1},
		"the next pod at the address": {known, func(b *balancer) { b.wanted.Sets[0].Backends[0].UID = "next" }, 1},
		"not one that drains":         {unknown, func(b *balancer) { b.wanted.Sets[0].Backends[0].Draining = true }, 0},
		"once for two sets":           {unknown, func(b *balancer) { b.wanted.Sets = append(b.wanted.Sets, b.wanted.Sets[0]) }, 1},
		"not for a group of addresses": {
			unknown, func(b *balancer) { b.wanted.Sets[0].Settings = setting.Settings{setting.ServerGroupType: "Ip"} }, 0},
	} {
		b := newBalancer([]model.Backend{row.backend})
		b.lookUp(t, &network{}, false)
		if row.since != nil {
			row.since(b)
		}
		pods, _ := b.BeginLookup(b.wanted, b.observed, false)
		equal(t, name, len(pods), row.want)
	}
}

func TestALookupUnderWayIsNotRepeatedUnlessAllAreNeeded(t *testing.T) {
	b := newBalancer([]model.Backend{pod("web", nowhere)})
	begin := func(when string, all bool, want int) []backends.Pod {
		pods, leftOut := b.BeginLookup(b.wanted, b.observed, all)
		equal(t, "pods "+when, len(pods), want)
		equal(t, "left out "+when, leftOut, want == 0)
		return pods
	}
	first := begin("at first", false, 1)
	begin("meanwhile", false, 0)
	second := begin("if all are needed", true, 1)
	b.EndLookup(first, backends.Found{})
	begin("while the second runs", false, 0)
	b.EndLookup(second, backends.Found{})
	begin("after both", false, 1)
}

func TestPodWithoutUIDIsLookedUpAgainUnlessNothingHasChanged(t *testing.T) {
	then := time.Now()
	for name, row := range map[string]struct {
		first, second time.Time
		all           bool
		want          int
	}{
		"nothing has changed":         {first: then, second: then},
		"a full sync":                 {first: then, second: then, all: true, want: 1},
		"a slice was written":         {first: then, second: then.Add(time.Second), want: 1},
		"nothing tells when that was": {want: 1},
	} {
		b := newBalancer([]model.Backend{{Name: "web", IP: atHand, Port: 80, Weight: 100}})
		b.wanted.ChangedAt = row.first
		b.lookUp(t, &network{}, false)
		b.wanted.ChangedAt = row.second
		if pods, _ := b.BeginLookup(b.wanted, b.observed, row.all); len(pods) != row.want {
			t.Errorf("%s: asks about %v, want %d pods", name, pods, row.want)
		}
	}
}
