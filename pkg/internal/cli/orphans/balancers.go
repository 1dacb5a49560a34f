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

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// serviceName is the owner tag that is made from a Service's UID. The API server's balancer has none of this form.
var serviceName = regexp.MustCompile(`^a[0-9a-f]{31}$`)

// remains are what one Service or Gateway left of one kind. As a driver, they show the engine these resources and no others:
// its own search would also find a preserved instance, by its default name.
type remains struct {
	driver.Driver
	finder *Finder
	kind   alibaba.Kind
	traits model.Traits
	owner  model.Owner
	assets []driver.Asset
	kept   string

	mu      sync.Mutex
	deleted map[string]bool
}

// unclaimed picks the assets that have both tags, and that no Service, Gateway or other instance has a use for.
func (f *Finder) unclaimed(kind alibaba.Kind, assets []driver.Asset, live *cluster) []*remains {
	// Whoever reclaims an instance also takes over all that its former owners have left.
	handedOn := map[string]bool{}
	for _, a := range assets {
		if owner := a.Tags[model.OwnerTag]; a.Type == driver.InstanceAsset && (live.names(a) || live.mayUse(owner, kind)) {
			for _, name := range append(model.FormersIn(a.Tags), owner) {
				handedOn[name] = true
			}
		}
	}
	assets = slices.DeleteFunc(assets, func(a driver.Asset) bool {
		owner := a.Tags[model.OwnerTag]
		_, reused := a.Tags[model.ReuseTag]
		_, preserved := a.Tags[model.PreserveTag]
		madeFromUID := serviceName.MatchString(owner) || kind == alibaba.NLB && gatewayName.MatchString(owner)
		ours := a.Tags[model.ClusterTag] == f.Settings.ClusterID && madeFromUID
		return !ours || live.mayUse(owner, kind) || reused || preserved || live.names(a) || handedOn[owner]
	})
	instanceOwners := map[string]string{}
	for _, asset := range assets {
		if asset.Type == driver.InstanceAsset {
			instanceOwners[asset.ID] = asset.Tags[model.OwnerTag]
		}
	}
	byOwner := map[string][]driver.Asset{}
	for _, asset := range assets {
		owner := asset.Tags[model.OwnerTag]
		if !slices.ContainsFunc(asset.UsedBy, func(instance string) bool { return instanceOwners[instance] != owner }) {
			byOwner[owner] = append(byOwner[owner], asset)
		}
	}
	var all []*remains
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		all = append(all, &remains{
			Driver: f.Engines[kind].Driver(), finder: f, kind: kind, traits: f.Engines[kind].Traits(),
			owner: f.ownerWith(kind, owner), assets: byOwner[owner], deleted: map[string]bool{},
		})
	}
	return all
}

// ownerWith is the owner that has a tag. Its name is not known yet.
func (f *Finder) ownerWith(kind alibaba.Kind, tag string) model.Owner {
	if gatewayName.MatchString(tag) {
		return services.GatewayOwner("", "", f.Settings.ClusterID, tag)
	}
	return services.Owner(kind, "", "", f.Settings.ClusterID, tag)
}

func (r *remains) has(id string) bool {
	return slices.ContainsFunc(r.assets, func(a driver.Asset) bool { return a.ID == id })
}

func (r *remains) ofType(types ...driver.AssetType) []string {
	var ids []string
	for _, asset := range r.assets {
		if slices.Contains(types, asset.Type) {
			ids = append(ids, asset.ID)
		}
	}
	return ids
}

func (r *remains) Read(ctx context.Context, query driver.Query) (*model.Observed, error) {
	observed, err := r.Driver.Read(ctx, query)
	if err != nil {
		return nil, err
	}
	instance := observed.Instance
	if instance != nil && (!r.has(instance.ID) || instance.Tags[model.OwnerTag] != r.owner.DefaultName) {
		observed.Instance, observed.Listeners = nil, nil
	}
	if r.traits.StandaloneGroups || observed.Instance == nil {
		observed.Groups = slices.DeleteFunc(observed.Groups, func(g model.Group) bool { return !r.has(g.ID) })
	}
	return observed, nil
}

func (r *remains) Firewalls(ctx context.Context, owner model.Owner) ([]model.Firewall, error) {
	firewalls, err := r.Driver.Firewalls(ctx, owner)
	return slices.DeleteFunc(firewalls, func(f model.Firewall) bool { return !r.has(f.ID) }), err
}

func (r *remains) Certificates(ctx context.Context, owner model.Owner) ([]model.Certificate, error) {
	certificates, err := r.Driver.Certificates(ctx, owner)
	return slices.DeleteFunc(certificates, func(c model.Certificate) bool { return !r.has(c.ID) }), err
}

func (r *remains) Apply(ctx context.Context, owner model.Owner, instance model.Instance, operation op.Op) (op.Result, error) {
	result, err := r.Driver.Apply(ctx, owner, instance, operation)
	var id string
	switch deletion := operation.(type) {
	case *op.DeleteInstance:
		id = instance.ID
	case *op.DeleteGroup:
		id = deletion.ID
	case *op.DeleteFirewall:
		id = deletion.ID
	case *op.DeleteCertificate:
		id = deletion.ID
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deleted[id] = err == nil
	return result, err
}

func (r *remains) desired() *model.Balancer {
	d := &model.Balancer{Owner: r.owner}
	if instances := r.ofType(driver.InstanceAsset); len(instances) > 0 {
		d.LastID = instances[0]
	}
	d.History.Firewall = len(r.ofType(driver.AccessListAsset, driver.SecurityGroupAsset)) > 0
	d.History.Certificates = len(r.ofType(driver.CertificateAsset)) > 0
	return d
}

// inspect learns the name of the former Service, and looks for signs that someone still uses what it left.
func (r *remains) inspect(ctx context.Context, live *cluster) error {
	observed, err := r.Read(ctx, driver.Query{Owner: r.owner, LastID: r.desired().LastID})
	if err != nil {
		return err
	}
	// The text of each listener, group and backend, by what it is called.
	texts := map[string]string{}
	redirects := map[string]bool{} // They have no description.
	var machines []string
	var addresses []netip.Addr
	for _, listener := range observed.Listeners {
		what := "listener " + listener.String()
		texts[what] = listener.Description
		redirects[what] = listener.RedirectTo != 0
	}
	for _, group := range observed.Groups {
		members, err := r.Members(ctx, group)
		if err != nil {
			return err
		}
		texts["server group "+group.ID] = group.Name
		for _, member := range members {
			texts["backend "+member.String()+" of "+group.ID] = member.Description
			if member.Type == model.InstanceMember {
				machines = append(machines, member.ID)
			} else if address, err := netip.ParseAddr(member.IP); err == nil {
				addresses = append(addresses, address)
			}
		}
	}
	for _, what := range slices.Backward(slices.Sorted(maps.Keys(texts))) {
		if named, ok := r.owner.Naming.Parse(texts[what]); ok && !services.IsShortened(named) && r.owner.Name == "" {
			r.owner.Namespace, r.owner.Name = named.Namespace, named.Name
		}
		if !r.owner.Owns(texts[what]) && !redirects[what] {
			r.kept = "someone else added the " + what
		}
	}
	inOtherVPC := func(a driver.Asset) bool { return a.VPCID != "" && a.VPCID != r.finder.Settings.VPCID }
	if i := slices.IndexFunc(r.assets, inOtherVPC); i >= 0 {
		r.kept = "it is in " + r.assets[i].VPCID + ", which is not the cluster's VPC"
	}
	place := live.mention(r.assets)
	if place != "" {
		r.kept = "it appears in " + place
	}
	if service := live.owners[r.owner.DefaultName]; service != nil {
		r.owner.Namespace, r.owner.Name = service.Namespace, service.Name
		if observed.Instance != nil {
			r.kept = "its Service still exists, so clients may still call it; once none does, delete it in the console and run this again"
		}
	}
	companion := r.finder.Settings.Companion
	if companion && r.owner.Kind != standin.Kind && !slices.ContainsFunc(r.assets, hasClassTag) {
		r.kept = "the official controller may have made it, as no instance with the tag " + model.ClassTag + " goes with it"
	}
	if r.kept != "" || slices.ContainsFunc(machines, func(id string) bool { return live.instances[id] }) {
		return nil
	}
	if len(machines) == 0 {
		return r.keepIfServing(ctx, addresses)
	}
	machines = lists.Union(machines)
	if companion { // Its RAM policy does not let it ask whether an instance exists.
		r.kept = "it has the backend " + machines[0] + " and no Node of this cluster, so another cluster may have the same id"
		return nil
	}
	absent, err := r.finder.ECS.AbsentInstances(ctx, machines)
	if i := slices.IndexFunc(machines, func(id string) bool { return !absent[id] }); i >= 0 {
		r.kept = "it serves " + machines[i] + " and no Node of this cluster, so another cluster may have the same id"
	}
	return err
}

func hasClassTag(asset driver.Asset) bool { return asset.Tags[model.ClassTag] != "" }

// keepIfServing keeps a balancer whose pod addresses are in use, unless this cluster's pods have one of them.
func (r *remains) keepIfServing(ctx context.Context, addresses []netip.Addr) error {
	if len(addresses) == 0 {
		return nil
	}
	if ours, err := r.finder.hasPodAt(ctx, addresses); ours || err != nil {
		return err
	}
	interfaces, err := r.finder.ECS.InterfacesByAddress(ctx, addresses)
	if i := slices.IndexFunc(addresses, func(a netip.Addr) bool { return interfaces[a] != "" }); i >= 0 {
		r.kept = "it serves " + addresses[i].String() + " and no pod of this cluster, so another cluster may have the same id"
	}
	return err
}

func (r *remains) orphans() []Orphan {
	orphans := make([]Orphan, len(r.assets))
	for i, asset := range r.assets {
		orphans[i] = Orphan{Type: typeOf(r.kind, asset), ID: asset.ID, Name: asset.Name, Address: asset.Address,
			Owner: r.owner.DefaultName, KeptBecause: r.kept, remains: r}
		switch name := r.owner.Namespace + "/" + r.owner.Name; {
		case r.owner.Name == "":
		case r.owner.Kind == standin.Kind:
			orphans[i].Gateway = name
		default:
			orphans[i].Service = name
		}
	}
	return orphans
}

// delete runs the controller's own deletion.
func (r *remains) delete(ctx context.Context) error {
	result, err := engine.New(r.traits, r, nil, engine.Options{}).Delete(ctx, r.desired(), r)
	if err != nil {
		return err
	}
	for _, failure := range result.Failures() {
		err = errors.Join(err, failure.Err)
	}
	return err
}

// Confirm implements engine.Hooks. Earlier deletions take time, in which a Service may have come to name one of the resources.
func (r *remains) Confirm(ctx context.Context, _ *model.Balancer) error {
	live, err := r.finder.readCluster(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(r.assets, live.names) || live.mayUse(r.owner.DefaultName, r.kind) || live.mention(r.assets) != "" {
		return errChanged
	}
	return nil
}

// Claim implements engine.Hooks. A deletion never needs it.
func (r *remains) Claim(context.Context, plan.Intent) (string, error) {
	return "", fmt.Errorf("the %s of %s is gone", r.owner.Kind, r.owner.DefaultName)
}
