package main

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func (t *trial) zoneHolds(records int) *goal {
	return &goal{what: "the zone's records", check: func() error {
		if found := len(t.Cloud.ZoneRecords(sim.PrivateZoneID)); found != records {
			return fmt.Errorf("there are %d of %d", found, records)
		}
		return nil
	}}
}

// resolving is reached when DNS gives each Service's cluster IP. It asks in the order in which the names are written.
func (t *trial) resolving(apps []*app) *goal {
	addresses := map[string]string{}
	for _, a := range apps {
		addresses[world.PrivateName(a.Service)] = a.Spec.ClusterIP
	}
	return every("the names", slices.Sorted(maps.Keys(addresses)), func(name string) error { return t.resolves(name, addresses[name]) })
}

func (t *trial) resolves(name string, want ...string) error {
	got, err := t.LookUp(name)
	if err == nil && !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("%s has %d addresses, which are not the %d wanted", name, len(got), len(want))
	}
	return err
}

// published is reached when DNS shows that a pod has joined a headless Service or has left it, in all three of its records.
func (t *trial) published(a *app, changed pod) *goal {
	name := world.PrivateName(a.Service)
	var own, addresses, targets []string
	for _, p := range a.pods {
		addresses, targets = append(addresses, p.ip), append(targets, p.name+"."+name+".")
		if p.name == changed.name {
			own = []string{p.ip}
		}
	}
	return every("the pod's records", []func() error{
		func() error { return t.resolves(changed.name+"."+name, own...) },
		func() error { return t.resolves(name, addresses...) },
		func() error {
			_, records, err := t.Cloud.Resolver().LookupSRV(t.Context(), a.Spec.Ports[0].Name, "tcp", name+".")
			isStale := func(record *net.SRV) bool { return !slices.Contains(targets, record.Target) }
			if err == nil && (len(records) != len(targets) || slices.ContainsFunc(records, isStale)) {
				return errors.New("the SRV records are not those of the pods")
			}
			return err
		},
	}, func(check func() error) error { return check() })
}
