// Package nlb is the driver for Network Load Balancers.
package nlb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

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
	// FirstPoll is the wait before the first look at a job, until the driver has learnt how long jobs take.
	FirstPoll time.Duration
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
	ownedGroups                    *batch.Batcher[string, []groupReply]
	jobs                           *batch.Batcher[string, string]
	vSwitches                      *batch.Batcher[struct{}, []vpc.VSwitch]
	pace                           *pace
	// listDenial holds while ListAsynJobs is denied.
	listDenial denial
}

// New returns a driver. It makes no call.
func New(api *openapi.Client, compute *ecs.Client, network *vpc.Client, traits model.Traits, options Options) *Driver {
	d := &Driver{api: api, ecs: compute, cas: cas.New(api), traits: traits, options: options,
		pace: newPace(cmp.Or(options.FirstPoll, 500*time.Millisecond))}
	byID, unlimited := batch.Options{MaxSize: maxIDs, Window: wire.BatchWindow}, batch.Options{Window: wire.BatchWindow}
	d.instances, d.namedInstances = batch.New(byID, d.instancesByID), batch.New(byID, d.instancesByName)
	d.listeners, d.jobs = batch.New(byID, d.listenersOf), batch.New(byID, d.jobStatuses)
	d.ownedInstances = batch.New(unlimited, byOwner(options.ClusterID, d.listInstances, func(i *model.Instance) map[string]string { return i.Tags }))
	d.ownedGroups = batch.New(unlimited, byOwner(options.ClusterID, d.listGroups, func(g groupReply) map[string]string { return wire.Tags(g.Known.Tags) }))
	d.vSwitches = batch.New(unlimited, func(ctx context.Context, _ []struct{}) (map[struct{}][]vpc.VSwitch, error) {
		vSwitches, err := network.VSwitches(ctx)
		return map[struct{}][]vpc.VSwitch{{}: vSwitches}, err
	})
	return d
}

// byOwner lists by owner tag. For more owners than the whole cluster's list has pages, that list is cheaper.
func byOwner[T any](clusterID string, list func(context.Context, openapi.Params) ([]T, error), tags func(T) map[string]string) func(context.Context, []string) (map[string][]T, error) {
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
				lists[i], err = list(ctx, wire.WithTags(openapi.Params{}, map[string]string{key: value}))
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
			owner := tags(item)[model.OwnerTag]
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
				return d.listInstances(ctx, wire.WithTags(openapi.Params{}, map[string]string{model.OwnerTag: owner}))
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
		d.readFirewallOwners(ctx, observed.Instance, query)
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

// writer carries out steps for one instance.
type writer struct {
	*Driver
	owner    model.Owner
	instance model.Instance
	// drains is set if the step removes members from a group that drains their connections.
	drains bool
}

// Apply implements driver.Driver.
func (d *Driver) Apply(ctx context.Context, owner model.Owner, instance model.Instance, operation op.Op) (op.Result, error) {
	w := writer{Driver: d, owner: owner, instance: instance}
	var id string
	var err error
	switch step := operation.(type) {
	case *op.CreateInstance:
		return w.createInstance(ctx, step)
	case *op.AwaitInstance:
		return w.awaitInstance(ctx)
	case *op.UpdateInstance:
		err = w.updateInstance(ctx, step)
	case *op.UnprotectInstance:
		err = w.unprotect(ctx, step.Edits)
	case *op.TagInstance:
		err = w.retag(ctx, "loadbalancer", w.instance.ID, step.Retag)
	case *op.DeleteInstance:
		err = wire.IgnoreNotFound(w.onInstance(ctx, deleteLoadBalancer, openapi.Params{}))

	case *op.CreateGroup:
		id, err = w.createGroup(ctx, step)
	case *op.UpdateGroup:
		err = w.updateGroup(ctx, step)
	case *op.TagGroup:
		err = w.retag(ctx, "servergroup", step.ID, step.Retag)
	case *op.WriteMembers:
		w.drains = step.Does == op.VerbRemoveMembers && step.Group.Drains()
		err = w.writeMembers(ctx, step)
	case *op.DeleteGroup:
		err = wire.IgnoreNotFound(w.onGroup(ctx, deleteGroup, step.ID, openapi.Params{}))

	case *op.VerifyListener:
		err = w.verify(ctx, step.Settings[setting.CertID])
	case *op.CreateListener:
		id, err = w.createListener(ctx, step)
	case *op.UpdateListener:
		err = w.updateListener(ctx, step)
	case *op.StartListener:
		err = w.onListener(ctx, startListener, step.Listener.ID, openapi.Params{})
	case *op.DeleteListener:
		err = wire.IgnoreNotFound(w.onListener(ctx, deleteListener, step.Listener.ID, openapi.Params{}))

	case *op.CreateFirewall:
		id, err = w.createSecurityGroup(ctx, step)
	case *op.WriteSources:
		write := w.ecs.Authorize
		if step.Remove {
			write = w.ecs.Revoke
		}
		err = write(ctx, step.FirewallID, w.securityRules(step.Rules))
	case *op.DeleteFirewall:
		err = w.ecs.DeleteSecurityGroup(ctx, step.ID)
	case *op.UploadCertificate:
		id, err = w.cas.Upload(ctx, step.Name, step.KeyPair)
	case *op.DeleteCertificate:
		err = w.cas.Delete(ctx, step.ID)
	default:
		err = fmt.Errorf("an NLB has no step %q", step.Verb())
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
