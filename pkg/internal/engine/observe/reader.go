package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Reader fetches what the cloud holds for owners. It is safe for concurrent use.
type Reader struct {
	Traits  model.Traits
	Driver  driver.Driver
	Network driver.Network
	Journal *Journal
	// Concurrency is the most groups of one balancer that are read at once.
	Concurrency int
}

// Read fetches all that the cloud holds for an owner, as the cloud shows it. A Cache adds what it may have missed.
func (r *Reader) Read(ctx context.Context, d *model.Balancer, ticket Ticket) (*model.Observed, error) {
	var keys []setting.Key
	for _, noted := range lists.Union(d.Keys(), d.History.Settings) {
		key, _ := noted.Split()
		keys = append(keys, key)
	}
	if !d.HasFurtherSecrets() {
		// Further certificates cost a call for each listener. Uploads show that Secrets which are no longer named have left some.
		observed, err := r.read(ctx, d, ticket, lists.Union(keys))
		if err != nil || !slices.ContainsFunc(observed.Certificates, func(c model.Certificate) bool { return c.Mark() != "" }) {
			return observed, err
		}
	}
	return r.read(ctx, d, ticket, lists.Union(keys, model.FurtherKeys()))
}

// read covers the settings that cost a call of their own only if they are among keys.
func (r *Reader) read(ctx context.Context, d *model.Balancer, ticket Ticket, keys []setting.Key) (*model.Observed, error) {
	history := d.History
	query := driver.Query{
		Owner: d.Owner, ReuseID: d.ReuseID, LastID: cmp.Or(ticket.lastID, d.LastID), Expected: len(d.Published) > 0,
		SharedGroups:   lists.Union(d.SharedGroups(), history.SharedGroups),
		Settings:       keys,
		PublicIPs:      d.PublishElasticIPs || d.Address != "" || history.Rebuilt || d.Reused() && d.Limits.NoPublicReuse != "",
		FirewallOwners: !history.Complete || len(d.SourceRanges) > 0 || d.Instance.Has(setting.SecurityGroupIDs) || d.WeighsFirewalls,
	}
	if history.Complete {
		query.SettledGroups = len(d.Sets)
	}
	observed, err := r.readInstance(ctx, d, query, r.Journal.unseenAt(d, ticket.at))
	if err != nil {
		return nil, fmt.Errorf("read the balancer: %w", err)
	}
	inheritGroups(d, observed)
	if instance := observed.Instance; instance != nil && instance.Inactive && len(observed.Listeners) == 0 {
		// The cloud says so of an instance without listeners, and this read will stand for it once it has some.
		observed.Instance = new(*instance)
		observed.Instance.Inactive = false
	}
	unseen := r.Journal.unseenAt(d, ticket.at)
	matters := func(group model.Group) bool {
		deleted := slices.ContainsFunc(unseen, func(w write) bool {
			deletion, ok := w.Op.(*op.DeleteGroup)
			return ok && deletion.ID == group.ID
		})
		return !deleted && (d.Owner.OwnsGroup(group) || slices.Contains(query.SharedGroups, group.ID))
	}
	if err := r.fill(ctx, observed.Groups, matters); err != nil {
		return nil, err
	}
	// A missing permission for one of these disables only the feature that needs it.
	if len(d.SourceRanges) > 0 || history.Firewall {
		observed.Firewalls, observed.FirewallErr = r.Driver.Firewalls(ctx, d.Owner)
	}
	if d.HasSecrets() || history.Certificates {
		observed.Certificates, observed.CertificateErr = r.Driver.Certificates(ctx, d.Owner)
	}
	if err := r.leaveToSuccessor(ctx, d, observed); err != nil {
		return nil, err
	}
	if err := r.readRemains(ctx, d, observed); err != nil {
		return nil, err
	}
	r.readInheritance(ctx, d, observed)
	r.readElasticIPs(ctx, d, observed)
	return observed, ctx.Err()
}

// ReadMembers returns some groups with their members afresh. It leaves out those that are too new to be read.
func (r *Reader) ReadMembers(ctx context.Context, d *model.Balancer, ticket Ticket, groups []model.Group) ([]model.Group, error) {
	unseen := r.Journal.unseenAt(d, ticket.at)
	groups = lists.Without(groups, func(group model.Group) bool {
		return slices.ContainsFunc(unseen, func(w write) bool { return w.Verb() == op.VerbCreateGroup && w.result.ID == group.ID })
	})
	return groups, r.fill(ctx, groups, func(model.Group) bool { return true })
}

func (r *Reader) fill(ctx context.Context, groups []model.Group, matters func(model.Group) bool) error {
	var reads errgroup.Group
	reads.SetLimit(r.Concurrency)
	for i := range groups {
		if group := &groups[i]; matters(*group) {
			reads.Go(func() (err error) {
				if group.Members, err = r.Driver.Members(ctx, *group); err != nil {
					return fmt.Errorf("read the server group %s: %w", group.ID, err)
				}
				return nil
			})
		}
	}
	return reads.Wait()
}

// proven reports whether the cloud shows that an instance which we did not find by its tag or name is ours.
func proven(d *model.Balancer, o *model.Observed) bool {
	if o.Instance == nil || d.Reused() || o.Instance.Offered {
		return true
	}
	marked := o.Instance.Tags[model.OwnerTag] == d.Owner.DefaultName || o.Instance.Settings[setting.Name] == d.Owner.DefaultName
	return marked || len(o.Listeners) > 0 && len(lists.Without(o.Listeners, d.Owner.OwnsListener)) == 0
}

func (r *Reader) readElasticIPs(ctx context.Context, d *model.Balancer, observed *model.Observed) {
	observed.ElasticIPs = map[string]model.ElasticIP{}
	for _, address := range lists.Union(d.Addresses(), []string{d.History.ElasticIP}) {
		if address == "" || observed.Instance != nil && observed.Instance.Address == address {
			continue
		}
		if eip, found, err := r.Network.ElasticIP(ctx, address); err != nil {
			observed.AddressErr = err
		} else if found {
			observed.ElasticIPs[address] = eip
		}
	}
}
