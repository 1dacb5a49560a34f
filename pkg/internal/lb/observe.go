package lb

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
)

// read fetches all that the cloud holds for a Service, and makes it the cached state.
func (e *Engine) read(ctx context.Context, state *serviceState, d *Desired) error {
	started := time.Now()
	query := Query{Owner: d.Owner, ReuseID: d.ReuseID, Hint: d.Hint, Expected: len(d.Published) > 0,
		SharedGroups: Union(d.SharedGroups(), d.Record.SharedGroups), Settings: Union(d.Keys(), d.Record.Settings),
		PublicIPs: d.PublishElasticIPs || d.Address != ""}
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
	if err := e.readMembers(ctx, observed, func(g Group) bool {
		return e.traits.OwnsGroup(d.Owner, g) || slices.Contains(query.SharedGroups, g.ID)
	}); err != nil {
		return err
	}
	// A missing permission for one of these disables only the feature that needs it.
	if len(d.SourceRanges) > 0 || d.Record.Firewall {
		observed.Firewalls, observed.FirewallErr = e.driver.Firewalls(ctx, d.Owner)
	}
	if d.UsesSecret || d.Record.Certificates {
		observed.Certificates, observed.CertificateErr = e.driver.Certificates(ctx, d.Owner)
		observed.noteExpiry()
	}
	e.readElasticIPs(ctx, d, observed)
	if err := ctx.Err(); err != nil {
		return err
	}
	if state.reuseID == d.ReuseID {
		state.keepNewborn(observed, started.Add(-e.options.VisibilityLag))
	}
	state.recent.forgetSeen(started)
	state.observed, state.reuseID, state.readAt, state.stale = observed, d.ReuseID, started, false
	return nil
}

// noteExpiry counts the uploads that listeners use towards the first expiry.
func (o *Observed) noteExpiry() {
	for _, c := range o.Certificates {
		used := slices.ContainsFunc(o.Listeners, func(l Listener) bool { return l.Settings[annotation.CertID] == c.ID })
		if used && !c.Expires.IsZero() && (o.CertificateExpiry.IsZero() || c.Expires.Before(o.CertificateExpiry)) {
			o.CertificateExpiry = c.Expires
		}
	}
}

// proven reports whether the cloud shows that an instance which we did not find by its tag or name is ours.
func (e *Engine) proven(d *Desired, o *Observed) bool {
	name := d.Owner.DefaultName
	return o.Instance == nil || d.ReuseID != "" || o.Instance.Tags[annotation.OwnerTag] == name || o.Instance.Settings[annotation.Name] == name ||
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

// keepNewborn adds to a fresh read what we created so recently that lists may not show it yet.
func (s *serviceState) keepNewborn(fresh *Observed, since time.Time) {
	for key, at := range s.born {
		if at.Before(since) {
			delete(s.born, key)
		}
	}
	last := s.observed
	if last == nil || len(s.born) == 0 {
		return
	}
	if fresh.Instance == nil && last.Instance != nil && !s.born[last.Instance.ID].IsZero() {
		fresh.Instance = last.Instance
	}
	fresh.Listeners = withNewborn(fresh.Listeners, last.Listeners, s.born, func(l Listener) string { return l.String() })
	fresh.Groups = withNewborn(fresh.Groups, last.Groups, s.born, func(g Group) string { return g.ID })
	fresh.Firewalls = withNewborn(fresh.Firewalls, last.Firewalls, s.born, func(f Firewall) string { return f.ID })
	fresh.Certificates = withNewborn(fresh.Certificates, last.Certificates, s.born, func(c Certificate) string { return c.ID })
}

// withNewborn stops vouching for an item once a read has shown it: if it is missing after that, it was deleted.
func withNewborn[T any](fresh, last []T, born map[string]time.Time, key func(T) string) []T {
	for _, item := range fresh {
		delete(born, key(item))
	}
	for _, item := range last {
		if !born[key(item)].IsZero() {
			fresh = append(fresh, item)
		}
	}
	return fresh
}
