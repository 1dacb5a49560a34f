package lb

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// read fetches all that the cloud holds for a Service, and makes it the cached state.
func (e *Engine) read(ctx context.Context, state *serviceState, d *Desired) error {
	started := time.Now()
	query := Query{Owner: d.Owner, ReuseID: d.ReuseID, Hint: d.Hint, Expected: len(d.Published) > 0,
		SharedGroups: Union(d.SharedGroups(), d.Record.SharedGroups), Settings: Union(d.Keys(), d.Record.Settings),
		PublicIPs:      d.PublishElasticIPs || d.Address != "" || d.Record.Notes.Rebuilt,
		FirewallOwners: d.Record.Hash == "" || len(d.SourceRanges) > 0 || d.Instance.Has(setting.SecurityGroupIDs)}
	if last := state.observed; last != nil && last.Instance != nil && last.Instance.ID != state.reuseID {
		query.Hint = last.Instance.ID
	}
	observed, err := e.driver.Read(ctx, query)
	if err != nil {
		return fmt.Errorf("read the balancer: %w", err)
	}
	if !e.proven(d, observed) {
		observed.Instance, observed.Listeners = nil, nil
	}
	unseen := e.journal.unseenAt(d, started)
	if err := e.readMembers(ctx, observed, func(g Group) bool {
		return (e.traits.OwnsGroup(d.Owner, g) || slices.Contains(query.SharedGroups, g.ID)) && !unseen.deleteGroup(g.ID)
	}); err != nil {
		return err
	}
	// A missing permission for one of these disables only the feature that needs it.
	if len(d.SourceRanges) > 0 || d.Record.Firewall {
		observed.Firewalls, observed.FirewallErr = e.driver.Firewalls(ctx, d.Owner)
	}
	if d.UsesSecret || d.Record.Certificates {
		observed.Certificates, observed.CertificateErr = e.driver.Certificates(ctx, d.Owner)
	}
	e.readInheritance(ctx, d, observed)
	e.readElasticIPs(ctx, d, observed)
	if err := ctx.Err(); err != nil {
		return err
	}
	state.vouchedUntil = time.Time{}
	if unseen.replay(e.traits, d, observed) {
		state.vouchedUntil = unseen.latest().Add(e.options.VisibilityLag)
	}
	// A group that is in use cannot be deleted, so the read has missed it. It is waited for once, not made again.
	missesGroup := slices.ContainsFunc(observed.Listeners, func(l Listener) bool {
		return l.GroupID != "" && e.traits.Mine(d.Owner, l.Description) && observed.Group(l.GroupID) == nil
	})
	if missesGroup && !state.missesGroup {
		state.doubtUntil = started.Add(e.options.VisibilityLag)
	}
	state.missesGroup = missesGroup
	state.recent.forgetSeen(started)
	state.observed, state.reuseID, state.readAt, state.stale = observed, d.ReuseID, started, false
	return nil
}

// readInheritance adds the firewall and the certificates that a Service of the same name has left on a preserved instance.
// They are named after its UID, and so is an instance that was made for it.
func (e *Engine) readInheritance(ctx context.Context, d *Desired, observed *Observed) {
	instance := observed.Instance
	if d.ReuseID == "" || instance == nil || madeForKubernetes(instance) != "" || !d.OwnsListeners {
		return
	}
	alone := !slices.ContainsFunc(observed.Listeners, func(l Listener) bool { return !e.traits.Mine(d.Owner, l.Description) })
	names := instance.Predecessors
	if name := instance.Settings[setting.Name]; alone && isDefaultName(name) && name != d.Owner.DefaultName {
		names = Union(names, []string{name})
	}
	// What cannot be read stays in force, as someone else's would.
	for _, name := range names {
		former := d.Owner
		former.DefaultName = name
		if e.mayHaveFirewall(d, observed) {
			firewalls, _ := e.driver.Firewalls(ctx, former)
			for _, firewall := range firewalls {
				// Rules for all ports of the instance protect other people's listeners too.
				if alone || e.traits.FirewallOn == setting.Listener || !slices.ContainsFunc(firewall.Rules, func(r SourceRule) bool { return r.Ports == Port{} }) {
					firewall.inherited = true
					observed.Firewalls = append(observed.Firewalls, firewall)
				}
			}
		}
		if e.mayHaveUploads(d, observed) {
			certificates, _ := e.driver.Certificates(ctx, former)
			observed.Certificates = append(observed.Certificates, certificates...)
		}
	}
}

// proven reports whether the cloud shows that an instance which we did not find by its tag or name is ours.
func (e *Engine) proven(d *Desired, o *Observed) bool {
	name := d.Owner.DefaultName
	return o.Instance == nil || d.ReuseID != "" || o.Instance.Tags[model.OwnerTag] == name || o.Instance.Settings[setting.Name] == name ||
		len(o.Listeners) > 0 && !slices.ContainsFunc(o.Listeners, func(l Listener) bool { return !e.traits.Mine(d.Owner, l.Description) })
}

func (e *Engine) readMembers(ctx context.Context, observed *Observed, matters func(Group) bool) error {
	var reads errgroup.Group
	reads.SetLimit(e.options.Concurrency)
	for i := range observed.Groups {
		if group := &observed.Groups[i]; matters(*group) {
			reads.Go(func() (err error) {
				if group.Members, err = e.driver.Members(ctx, *group); err != nil {
					return fmt.Errorf("read the server group %s: %w", group.ID, err)
				}
				return nil
			})
		}
	}
	return reads.Wait()
}

// rereadMembers makes the cached members of some groups fresh.
func (e *Engine) rereadMembers(ctx context.Context, state *serviceState, d *Desired, matters func(Group) bool) error {
	unseen, observed := e.journal.unseenAt(d, time.Now()), state.observed.clone()
	if err := e.readMembers(ctx, observed, func(g Group) bool { return matters(g) && !unseen.createGroup(g.ID) }); err != nil {
		state.stale = true
		return err
	}
	unseenWrites(without(unseen, func(w write) bool { return !w.step.Op.OnMembers() })).replay(e.traits, d, observed)
	state.observed = observed
	return nil
}

func (e *Engine) readElasticIPs(ctx context.Context, d *Desired, observed *Observed) {
	observed.ElasticIPs = map[string]ElasticIP{}
	for _, address := range Union([]string{d.Address, d.Record.ElasticIP}) {
		if address == "" || observed.Instance != nil && observed.Instance.Address == address {
			continue
		}
		if eip, found, err := e.network.ElasticIP(ctx, address); err != nil {
			observed.AddressErr = err
		} else if found {
			observed.ElasticIPs[address] = eip
		}
	}
}
