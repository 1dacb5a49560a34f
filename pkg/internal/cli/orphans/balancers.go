package orphans

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"sync"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// defaultName is the owner tag that is made from a Service's UID. The API server's balancer has none of this form.
var defaultName = regexp.MustCompile(`^a[0-9a-f]{31}$`)

// remains are what one Service left of one kind. As a driver, they show the engine these resources and no others:
// its own search would also find a preserved instance, by its default name.
type remains struct {
	lb.Driver
	finder *Finder
	traits lb.Traits
	owner  lb.Owner
	assets []lb.Asset
	kept   string

	mu      sync.Mutex
	deleted map[string]bool
}

// unclaimed picks the assets that have both tags, and that no Service and no other instance has a use for.
func (f *Finder) unclaimed(engine *lb.Engine, assets []lb.Asset, live *cluster) []*remains {
	assets = slices.DeleteFunc(assets, func(a lb.Asset) bool {
		owner := a.Tags[model.OwnerTag]
		_, reused := a.Tags[model.ReuseTag]
		_, preserved := a.Tags[model.PreserveTag]
		return a.Tags[model.ClusterTag] != f.Settings.ClusterID || !defaultName.MatchString(owner) || live.owners[owner] ||
			reused || preserved || live.named[a.ID] || live.named[a.Address]
	})
	instanceOwners := map[string]string{}
	for _, asset := range assets {
		if asset.Type == lb.InstanceAsset {
			instanceOwners[asset.ID] = asset.Tags[model.OwnerTag]
		}
	}
	byOwner := map[string][]lb.Asset{}
	for _, asset := range assets {
		owner := asset.Tags[model.OwnerTag]
		if !slices.ContainsFunc(asset.UsedBy, func(instance string) bool { return instanceOwners[instance] != owner }) {
			byOwner[owner] = append(byOwner[owner], asset)
		}
	}
	var all []*remains
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		all = append(all, &remains{Driver: engine.Driver(), finder: f, traits: engine.Traits(), assets: byOwner[owner],
			owner: lb.Owner{ClusterID: f.Settings.ClusterID, DefaultName: owner}, deleted: map[string]bool{}})
	}
	return all
}

func (r *remains) has(id string) bool {
	return slices.ContainsFunc(r.assets, func(a lb.Asset) bool { return a.ID == id })
}

func (r *remains) ofType(types ...lb.AssetType) []string {
	var ids []string
	for _, asset := range r.assets {
		if slices.Contains(types, asset.Type) {
			ids = append(ids, asset.ID)
		}
	}
	return ids
}

func (r *remains) Read(ctx context.Context, query lb.Query) (*lb.Observed, error) {
	observed, err := r.Driver.Read(ctx, query)
	if err != nil {
		return nil, err
	}
	if instance := observed.Instance; instance != nil && (!r.has(instance.ID) || instance.Tags[model.OwnerTag] != r.owner.DefaultName) {
		observed.Instance, observed.Listeners = nil, nil
	}
	if r.traits.StandaloneGroups || observed.Instance == nil {
		observed.Groups = slices.DeleteFunc(observed.Groups, func(g lb.Group) bool { return !r.has(g.ID) })
	}
	return observed, nil
}

func (r *remains) Firewalls(ctx context.Context, owner lb.Owner) ([]lb.Firewall, error) {
	firewalls, err := r.Driver.Firewalls(ctx, owner)
	return slices.DeleteFunc(firewalls, func(f lb.Firewall) bool { return !r.has(f.ID) }), err
}

func (r *remains) Certificates(ctx context.Context, owner lb.Owner) ([]lb.Certificate, error) {
	certificates, err := r.Driver.Certificates(ctx, owner)
	return slices.DeleteFunc(certificates, func(c lb.Certificate) bool { return !r.has(c.ID) }), err
}

func (r *remains) Apply(ctx context.Context, owner lb.Owner, instance lb.Instance, step lb.Step) (lb.Applied, error) {
	applied, err := r.Driver.Apply(ctx, owner, instance, step)
	gone := map[lb.Op]string{lb.DeleteInstance: instance.ID, lb.DeleteGroup: step.Group.ID, lb.DeleteFirewall: step.ID, lb.DeleteCertificate: step.ID}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deleted[gone[step.Op]] = err == nil
	return applied, err
}

func (r *remains) desired() *lb.Desired {
	d := &lb.Desired{Owner: r.owner}
	if instances := r.ofType(lb.InstanceAsset); len(instances) > 0 {
		d.Hint = instances[0]
	}
	d.Record.Firewall = len(r.ofType(lb.AccessListAsset, lb.SecurityGroupAsset)) > 0
	d.Record.Certificates = len(r.ofType(lb.CertificateAsset)) > 0
	return d
}

// inspect learns the name of the former Service, and looks for signs that someone still uses what it left.
func (r *remains) inspect(ctx context.Context, live *cluster) error {
	observed, err := r.Read(ctx, lb.Query{Owner: r.owner, Hint: r.desired().Hint})
	if err != nil {
		return err
	}
	// The text of each listener, group and backend, by what it is called.
	texts := map[string]string{}
	var machines []string
	var addresses []netip.Addr
	for _, listener := range observed.Listeners {
		texts["listener "+listener.String()] = listener.Description
	}
	for _, group := range observed.Groups {
		members, err := r.Members(ctx, group)
		if err != nil {
			return err
		}
		texts["server group "+group.ID] = group.Name
		for _, member := range members {
			if texts["backend "+member.String()+" of "+group.ID] = member.Description; member.Type == lb.InstanceMember {
				machines = append(machines, member.ID)
			} else if address, err := netip.ParseAddr(member.IP); err == nil {
				addresses = append(addresses, address)
			}
		}
	}
	for _, what := range slices.Backward(slices.Sorted(maps.Keys(texts))) {
		if named, ok := r.traits.Named(texts[what]); ok && !lb.IsShortened(named) && r.owner.Service == "" {
			r.owner.Namespace, r.owner.Service = named.Namespace, named.Service
		}
		// A redirect has no description.
		redirect := slices.ContainsFunc(observed.Listeners, func(l lb.Listener) bool { return l.RedirectTo != 0 && what == "listener "+l.String() })
		if !r.traits.Mine(r.owner, texts[what]) && !redirect {
			r.kept = "someone else added the " + what
		}
	}
	if i := slices.IndexFunc(r.assets, func(a lb.Asset) bool { return a.VPCID != "" && a.VPCID != r.finder.Settings.VPCID }); i >= 0 {
		r.kept = "it is in " + r.assets[i].VPCID + ", which is not the cluster's VPC"
	}
	place := live.mention(r.assets)
	if place != "" {
		r.kept = "it appears in " + place
	}
	if r.kept != "" || slices.ContainsFunc(machines, func(id string) bool { return live.instances[id] }) {
		return nil
	}
	if len(machines) == 0 {
		return r.keepIfServing(ctx, addresses)
	}
	machines = lb.Union(machines)
	absent, err := r.finder.ECS.AbsentInstances(ctx, machines)
	if i := slices.IndexFunc(machines, func(id string) bool { return !absent[id] }); i >= 0 {
		r.kept = "it serves " + machines[i] + " and no Node of this cluster, so another cluster may have the same id"
	}
	return err
}

// keepIfServing keeps a balancer whose pod addresses are in use, unless this cluster's pods have one of them.
func (r *remains) keepIfServing(ctx context.Context, addresses []netip.Addr) error {
	if len(addresses) == 0 {
		return nil
	}
	if ours, err := r.finder.hasPodAt(ctx, addresses); ours || err != nil {
		return err
	}
	held, err := r.finder.ECS.InterfacesByAddress(ctx, addresses)
	if i := slices.IndexFunc(addresses, func(a netip.Addr) bool { return held[a] != "" }); i >= 0 {
		r.kept = "it serves " + addresses[i].String() + " and no pod of this cluster, so another cluster may have the same id"
	}
	return err
}

func (r *remains) orphans() []Orphan {
	orphans := make([]Orphan, len(r.assets))
	for i, asset := range r.assets {
		orphans[i] = Orphan{Type: typeOf(r.traits.Kind, asset), ID: asset.ID, Name: asset.Name, Address: asset.Address,
			Owner: r.owner.DefaultName, KeptBecause: r.kept, remains: r}
		if r.owner.Service != "" {
			orphans[i].Service = r.owner.Namespace + "/" + r.owner.Service
		}
	}
	return orphans
}

// delete runs the controller's own deletion.
func (r *remains) delete(ctx context.Context) error {
	result, err := lb.NewEngine(r.traits, r, nil, lb.Options{}).Delete(ctx, r.desired(), r)
	if err != nil {
		return err
	}
	for _, failure := range result.Failures() {
		err = errors.Join(err, failure.Err)
	}
	return err
}

// Confirm implements lb.Hooks. Earlier deletions take time, in which a Service may have come to name one of the resources.
func (r *remains) Confirm(ctx context.Context) error {
	live, err := r.finder.readCluster(ctx)
	if err != nil {
		return err
	}
	named := slices.ContainsFunc(r.assets, func(a lb.Asset) bool { return live.named[a.ID] || live.named[a.Address] })
	if named || live.owners[r.owner.DefaultName] || live.mention(r.assets) != "" {
		return errChanged
	}
	return nil
}

// Claim implements lb.Hooks. A deletion never needs it.
func (r *remains) Claim(context.Context, lb.Intent) (string, error) {
	return "", fmt.Errorf("the Service of %s is gone", r.owner.DefaultName)
}
