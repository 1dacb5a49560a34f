// Package clb is the driver for Classic Load Balancers.
package clb

import (
	"context"
	"fmt"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/batch"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// DefaultBatchSize is the documented limit on backends in one call.
const DefaultBatchSize = 20

// maxIDs is the most instances that one read can name.
const maxIDs = 10

// Traits describes a CLB to the engine.
func Traits(rules *setting.Rules, batchSize int) model.Traits {
	return model.Traits{
		Rules: rules, MaxNameLength: 80, MaxDescriptionLength: 80, BatchSize: batchSize, BackendQuota: 200,
		CreatedStopped: true, FirewallOn: setting.Listener, TagsReuse: true, BindsAddress: true, Verifies: true,
		TLSProtocol: setting.HTTPS,
	}
}

// Options say where private instances go.
type Options struct {
	VPCID      string
	VSwitchIDs []string
}

// Driver implements driver.Driver.
type Driver struct {
	api     *openapi.Client
	vpc     *vpc.Client
	traits  model.Traits
	options Options

	instances    *batch.Batcher[string, *model.Instance]
	listeners    *batch.Batcher[string, []model.Listener]
	certificates *batch.Batcher[struct{}, map[string]time.Time]
}

// New returns a driver. It makes no call.
func New(api *openapi.Client, network *vpc.Client, traits model.Traits, options Options) *Driver {
	d := &Driver{api: api, vpc: network, traits: traits, options: options}
	byID := batch.Options{MaxSize: maxIDs, Window: wire.BatchWindow}
	d.instances = batch.New(byID, d.instancesByID)
	d.listeners = batch.New(byID, d.listenersOf)
	d.certificates = batch.New(batch.Options{Window: wire.BatchWindow}, d.readExpiries)
	return d
}

// Read implements driver.Driver.
func (d *Driver) Read(ctx context.Context, query driver.Query) (*model.Observed, error) {
	instance, err := driver.Finder{ByID: d.instanceByID, ByTag: d.instancesByTag, ByName: d.instancesByName}.Find(ctx, query)
	if err != nil || instance == nil {
		return &model.Observed{}, err
	}
	observed := &model.Observed{Instance: new(*instance)}
	if err := d.readListeners(ctx, observed, query); err != nil {
		return nil, err
	}
	if err := d.readGroups(ctx, observed); err != nil {
		return nil, err
	}
	d.readPredecessors(ctx, observed, query)
	d.readUploaders(ctx, observed, query)
	if query.PublicIPs {
		observed.Instance.PublicIPs, observed.AddressErr = d.publicIPs(ctx, instance.ID)
	}
	return observed, nil
}

// Apply implements driver.Driver.
func (d *Driver) Apply(ctx context.Context, owner model.Owner, instance model.Instance, operation op.Op) (op.Result, error) {
	w := writer{Driver: d, owner: owner, instance: instance}
	var err error
	switch o := operation.(type) {
	case *op.CreateInstance:
		return w.createInstance(ctx, o)
	case *op.AwaitInstance: // A CLB is usable once it is created.
		return op.Result{Instance: &instance}, nil
	case *op.UpdateInstance:
		err = w.updateInstance(ctx, o)
	case *op.ProtectInstance:
		err = w.protect(ctx, o)
	case *op.UnprotectInstance:
		err = w.unprotect(ctx, o.Edits)
	case *op.TagInstance:
		err = w.retag(ctx, o.Retag)
	case *op.DeleteInstance:
		err = wire.IgnoreNotFound(w.onInstance(ctx, deleteLoadBalancer, openapi.Params{}))
	case *op.BindAddress:
		err = w.vpc.AssociateEIPWithCLB(ctx, o.ID, w.instance.ID)
	case *op.UnbindAddress:
		err = w.vpc.UnassociateEIPFromCLB(ctx, o.ID, w.instance.ID)

	case *op.CreateGroup:
		return w.createGroup(ctx, o)
	case *op.WriteMembers:
		err = w.writeMembers(ctx, o)
	case *op.DeleteGroup:
		err = wire.IgnoreNotFound(w.set(ctx, deleteGroup, openapi.Params{"VServerGroupId": o.ID}))

	case *op.VerifyListener:
		err = w.verify(ctx, o.Settings)
	case *op.CreateListener:
		err = w.createListener(ctx, o)
	case *op.UpdateListener:
		err = w.updateListener(ctx, o)
	case *op.StartListener:
		err = w.create(ctx, startListener, w.listenerParams(o.Listener.Port), nil)
	case *op.DeleteListener:
		err = wire.IgnoreNotFound(w.set(ctx, deleteListener, w.listenerParams(o.Listener.Port)))

	case *op.CreateFirewall:
		return w.createACL(ctx, o)
	case *op.WriteSources:
		err = w.writeACLEntries(ctx, o)
	case *op.DeleteFirewall:
		err = w.deleteACL(ctx, o.ID)
	case *op.UploadCertificate:
		return w.uploadCertificate(ctx, o)
	case *op.DeleteCertificate:
		err = wire.IgnoreNotFound(w.set(ctx, deleteCertificate, openapi.Params{"ServerCertificateId": o.ID}))
	default:
		err = fmt.Errorf("a CLB has no step %q", operation.Verb())
	}
	return op.Result{}, err
}

// writer carries out operations for one instance.
type writer struct {
	*Driver
	owner    model.Owner
	instance model.Instance
}

func (d *Driver) read(ctx context.Context, action openapi.Action, params openapi.Params, reply any) error {
	return d.api.RPC(ctx, openapi.Call{Action: action}, params, reply)
}

// set makes a write that may be repeated. Like all writes, it takes the instance's lock.
func (w writer) set(ctx context.Context, action openapi.Action, params openapi.Params) error {
	return w.api.RPC(ctx, openapi.Call{Action: action, Resource: w.instance.ID, Idempotent: true}, params, nil)
}

// create makes a write that must not be repeated without looking first.
func (w writer) create(ctx context.Context, action openapi.Action, params openapi.Params, reply any) error {
	return w.api.RPC(ctx, openapi.Call{Action: action, Resource: w.instance.ID}, params, reply)
}

func (w writer) onInstance(ctx context.Context, action openapi.Action, params openapi.Params) error {
	params["LoadBalancerId"] = w.instance.ID
	return w.set(ctx, action, params)
}
