// Package nlb is the driver for Network Load Balancers.
package nlb

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/batch"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The limits of the API.
const (
	maxIDs     = 20
	maxPage    = 100
	maxMembers = 200
)

// Traits describes an NLB to the engine.
func Traits(rules *setting.Rules) model.Traits {
	return model.Traits{
		Rules: rules, MaxNameLength: 128, MaxDescriptionLength: 256,
		BatchSize: maxMembers, BackendQuota: 400, StandaloneGroups: true, FirewallOn: setting.Instance, TLSProtocol: setting.TCPSSL,
	}
}

// Options say where instances go.
type Options struct {
	ClusterID, VPCID string
	// VSwitchIDs, and then NodeZones, give the zones of an instance without zone-maps.
	VSwitchIDs []string
	NodeZones  func() []string
}

// Driver implements driver.Driver.
type Driver struct {
	api     *openapi.Client
	ecs     *ecs.Client
	cas     *cas.Client
	traits  model.Traits
	options Options

	instances                      *batch.Batcher[string, *model.Instance]
	ownedInstances, namedInstances *batch.Batcher[string, []*model.Instance]
	listeners                      *batch.Batcher[string, []model.Listener]
	ownedGroups                    *batch.Batcher[groupQuery, ownedGroups]
	groups                         *batch.Batcher[string, groupReply]
	jobs                           *batch.Batcher[string, string]
	vSwitches                      *batch.Batcher[struct{}, []vpc.VSwitch]
	pace                           *pace
	census                         census
	listByOwner                    func(context.Context, []string) (map[string][]groupReply, error)
	// listDenial is recent while ListAsynJobs is denied.
	listDenial denial
}

// New returns a driver. It makes no call.
func New(api *openapi.Client, compute *ecs.Client, network *vpc.Client, traits model.Traits, options Options) *Driver {
	d := &Driver{api: api, ecs: compute, cas: cas.New(api), traits: traits, options: options, pace: newPace()}
	byID := batch.Options{MaxSize: maxIDs, Window: wire.BatchWindow}
	d.instances = batch.New(byID, d.instancesByID)
	d.namedInstances = batch.New(byID, d.instancesByName)
	d.listeners = batch.New(byID, d.listenersOf)
	d.groups = batch.New(byID, d.groupsByID)
	d.jobs = batch.New(byID, d.jobStatuses)

	unlimited := batch.Options{Window: wire.BatchWindow}
	instanceOwner := func(i *model.Instance) string { return i.Tags[model.OwnerTag] }
	d.ownedInstances = batch.New(unlimited, byOwner(options.ClusterID, d.listInstances, instanceOwner))
	d.listByOwner = byOwner(options.ClusterID, d.listGroups, groupOwner)
	d.ownedGroups = batch.New(unlimited, d.findGroups)
	d.vSwitches = batch.New(unlimited, func(ctx context.Context, _ []struct{}) (map[struct{}][]vpc.VSwitch, error) {
		vSwitches, err := network.VSwitches(ctx)
		return map[struct{}][]vpc.VSwitch{{}: vSwitches}, err
	})
	return d
}

// byOwner lists by owner tag. For more owners than the whole cluster's list has pages, that list is cheaper.
func byOwner[T any](
	clusterID string, list func(context.Context, openapi.Params) ([]T, error), ownerOf func(T) string,
) func(context.Context, []string) (map[string][]T, error) {
	var clusterSize atomic.Int64 // as last seen
	return func(ctx context.Context, owners []string) (map[string][]T, error) {
		key, values := model.OwnerTag, owners
		whole := len(owners) > max(1, int(clusterSize.Load()+maxPage-1)/maxPage)
		if whole {
			key, values = model.ClusterTag, []string{clusterID}
		}
		lists := make([][]T, len(values))
		var reads errgroup.Group
		for i, value := range values {
			reads.Go(func() (err error) {
				lists[i], err = list(ctx, wire.ByTag(key, value))
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return nil, err
		}
		if whole {
			clusterSize.Store(int64(len(lists[0])))
		}
		owned := map[string][]T{}
		for _, item := range slices.Concat(lists...) {
			owner := ownerOf(item)
			owned[owner] = append(owned[owner], item)
		}
		return owned, nil
	}
}

func get[V any](ctx context.Context, batcher *batch.Batcher[string, V], key string) (V, error) {
	value, _, err := batcher.Get(ctx, key)
	return value, err
}

// Read implements driver.Driver.
func (d *Driver) Read(ctx context.Context, query driver.Query) (*model.Observed, error) {
	instance, err := driver.Finder{
		ByID: d.instanceByID,
		ByTag: func(ctx context.Context, owner string) ([]*model.Instance, error) {
			if query.Expected { // It may lack the cluster tag.
				return d.listInstances(ctx, wire.ByTag(model.OwnerTag, owner))
			}
			return get(ctx, d.ownedInstances, owner)
		},
		ByName: func(ctx context.Context, name string) ([]*model.Instance, error) {
			return get(ctx, d.namedInstances, name)
		},
	}.Find(ctx, query)
	if err != nil {
		return nil, err
	}
	observed := &model.Observed{}
	if instance != nil {
		observed.Instance = new(*instance)
		if err := d.readListeners(ctx, observed, query); err != nil {
			return nil, err
		}
		observed.FirewallOwnersErr = d.readFirewallOwners(ctx, observed.Instance, query)
	}
	if err := d.readGroups(ctx, observed, query); err != nil {
		return nil, err
	}
	return observed, nil
}

// Certificates implements driver.Driver.
func (d *Driver) Certificates(ctx context.Context, owner model.Owner) ([]model.Certificate, error) {
	return d.cas.Uploaded(ctx, owner.CertificatePrefix())
}

// writer carries out operations for one instance.
type writer struct {
	*Driver
	owner    model.Owner
	instance model.Instance
	// drains is set if the operation removes members from a group that drains their connections.
	drains bool
}

// Apply implements driver.Driver.
func (d *Driver) Apply(ctx context.Context, owner model.Owner, instance model.Instance, operation op.Op) (op.Result, error) {
	w := writer{Driver: d, owner: owner, instance: instance}
	var id string
	var err error
	switch o := operation.(type) {
	case *op.CreateInstance:
		return w.createInstance(ctx, o)
	case *op.AwaitInstance:
		return w.awaitInstance(ctx)
	case *op.UpdateInstance:
		err = w.updateInstance(ctx, o)
	case *op.ProtectInstance:
		err = w.protect(ctx, o)
	case *op.UnprotectInstance:
		err = w.unprotect(ctx, o.Edits)
	case *op.TagInstance:
		err = w.retag(ctx, "loadbalancer", w.instance.ID, o.Retag)
	case *op.DeleteInstance:
		err = wire.IgnoreNotFound(w.onInstance(ctx, deleteLoadBalancer, openapi.Params{}))

	case *op.CreateGroup:
		id, err = w.createGroup(ctx, o)
	case *op.UpdateGroup:
		err = w.updateGroup(ctx, o)
	case *op.TagGroup:
		err = w.retag(ctx, "servergroup", o.ID, o.Retag)
	case *op.WriteMembers:
		w.drains = o.Does == op.VerbRemoveMembers && o.Group.Drains()
		err = w.writeMembers(ctx, o)
	case *op.DeleteGroup:
		err = wire.IgnoreNotFound(w.onGroup(ctx, deleteGroup, o.ID, openapi.Params{}))

	case *op.VerifyListener:
		err = w.verify(ctx, o.Settings[setting.CertID])
	case *op.CreateListener:
		id, err = w.createListener(ctx, o)
	case *op.UpdateListener:
		err = w.updateListener(ctx, o)
	case *op.StartListener:
		err = w.onListener(ctx, startListener, o.Listener.ID, openapi.Params{})
	case *op.DeleteListener:
		err = wire.IgnoreNotFound(w.onListener(ctx, deleteListener, o.Listener.ID, openapi.Params{}))

	case *op.CreateFirewall:
		id, err = w.createSecurityGroup(ctx, o)
	case *op.WriteSources:
		write := w.ecs.Authorize
		if o.Remove {
			write = w.ecs.Revoke
		}
		err = write(ctx, o.FirewallID, w.securityRules(o.Rules))
	case *op.DeleteFirewall:
		err = w.ecs.DeleteSecurityGroup(ctx, o.ID)
	case *op.UploadCertificate:
		id, err = w.cas.Upload(ctx, o.Name, o.KeyPair)
	case *op.DeleteCertificate:
		err = w.cas.Delete(ctx, o.ID)
	default:
		err = fmt.Errorf("an NLB has no step %q", operation.Verb())
	}
	return op.Result{ID: id}, err
}

func (w writer) retag(ctx context.Context, resourceType, id string, retag op.Retag) error {
	action := tagResources
	if retag.Remove {
		action = untagResources
	}
	return wire.Retag(resourceType, id, retag, func(params openapi.Params) error {
		_, err := w.write(ctx, action, id, params, waitLocked)
		return err
	})
}
