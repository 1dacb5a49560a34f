// Package clb is the driver for Classic Load Balancers.
package clb

import (
	"context"
	"fmt"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/batch"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// DefaultBatchSize is the documented limit on backends in one call.
const DefaultBatchSize = 20

// maxIDs is the most instances that one read can name.
const maxIDs = 10

// Traits describes a CLB to the engine.
func Traits(table *annotation.Table, batchSize int) lb.Traits {
	return lb.Traits{
		Parser: table.Parser(alibaba.CLB), Kind: alibaba.CLB, Separator: "/", MaxNameLength: 80, MaxDescriptionLength: 80, BatchSize: batchSize, BackendQuota: 200,
		CreatedStopped: true, FirewallOn: setting.Listener, TagsReuse: true, BindsAddress: true, Verifies: true,
		TLSProtocol: setting.HTTPS,
	}
}

// Options say where private instances go.
type Options struct {
	VPCID      string
	VSwitchIDs []string
}

// Driver implements lb.Driver.
type Driver struct {
	api     *openapi.Client
	vpc     *vpc.Client
	traits  lb.Traits
	options Options

	instances    *batch.Batcher[string, *lb.Instance]
	listeners    *batch.Batcher[string, []lb.Listener]
	certificates *batch.Batcher[struct{}, map[string]time.Time]
}

// New returns a driver. It makes no call.
func New(api *openapi.Client, network *vpc.Client, traits lb.Traits, options Options) *Driver {
	d := &Driver{api: api, vpc: network, traits: traits, options: options}
	byID := batch.Options{MaxSize: maxIDs, Window: wire.BatchWindow}
	d.instances, d.listeners = batch.New(byID, d.instancesByID), batch.New(byID, d.listenersOf)
	d.certificates = batch.New(batch.Options{Window: wire.BatchWindow}, d.readExpiries)
	return d
}

// Read implements lb.Driver.
func (d *Driver) Read(ctx context.Context, query lb.Query) (*lb.Observed, error) {
	instance, err := lb.Finder{ByID: d.instanceByID, ByTag: d.instancesByTag, ByName: d.instancesByName}.Find(ctx, query)
	if err != nil || instance == nil {
		return &lb.Observed{}, err
	}
	observed := &lb.Observed{Instance: new(*instance)}
	if err := d.readListeners(ctx, observed, query); err != nil {
		return nil, err
	}
	if err := d.readGroups(ctx, observed); err != nil {
		return nil, err
	}
	d.readPredecessors(ctx, observed, query)
	if query.PublicIPs {
		observed.Instance.PublicIPs, observed.AddressErr = d.publicIPs(ctx, instance.ID)
	}
	return observed, nil
}

// Apply implements lb.Driver.
func (d *Driver) Apply(ctx context.Context, owner lb.Owner, instance lb.Instance, step lb.Step) (lb.Applied, error) {
	w := writer{Driver: d, owner: owner, instance: instance}
	switch step.Op {
	case lb.CreateInstance:
		return w.createInstance(ctx, step)
	case lb.AwaitInstance: // A CLB is usable once it is created.
		return lb.Applied{Instance: &instance}, nil
	case lb.CreateGroup:
		return w.createGroup(ctx, step)
	case lb.CreateFirewall:
		return w.createACL(ctx, step)
	case lb.UploadCertificate:
		return w.uploadCertificate(ctx, step)
	}
	return lb.Applied{}, w.change(ctx, step)
}

// writer carries out steps for one instance.
type writer struct {
	*Driver
	owner    lb.Owner
	instance lb.Instance
}

func (w writer) change(ctx context.Context, step lb.Step) error {
	switch step.Op {
	case lb.UpdateInstance:
		return w.updateInstance(ctx, step)
	case lb.UnprotectInstance:
		return w.unprotect(ctx, step.All)
	case lb.TagInstance, lb.UntagInstance:
		return w.retag(ctx, step)
	case lb.DeleteInstance:
		return wire.IgnoreNotFound(w.onInstance(ctx, deleteLoadBalancer, openapi.Params{}))
	case lb.BindAddress:
		return w.vpc.AssociateEIPWithCLB(ctx, step.ID, w.instance.ID)
	case lb.UnbindAddress:
		return w.vpc.UnassociateEIPFromCLB(ctx, step.ID, w.instance.ID)
	case lb.AddMembers, lb.UpdateMembers, lb.RemoveMembers:
		return w.writeMembers(ctx, step)
	case lb.DeleteGroup:
		return wire.IgnoreNotFound(w.set(ctx, deleteGroup, openapi.Params{"VServerGroupId": step.Group.ID}))
	case lb.VerifyListener:
		return w.verify(ctx, step.Settings)
	case lb.CreateListener:
		return w.createListener(ctx, step)
	case lb.UpdateListener:
		return w.updateListener(ctx, step)
	case lb.StartListener:
		return w.create(ctx, startListener, w.listenerParams(step.Listener.Port), nil)
	case lb.DeleteListener:
		return wire.IgnoreNotFound(w.set(ctx, deleteListener, w.listenerParams(step.Listener.Port)))
	case lb.AddSources, lb.RemoveSources:
		return w.writeACLEntries(ctx, step)
	case lb.DeleteFirewall:
		return wire.IgnoreNotFound(w.set(ctx, deleteACL, openapi.Params{"AclId": step.ID}))
	case lb.DeleteCertificate:
		return wire.IgnoreNotFound(w.set(ctx, deleteCertificate, openapi.Params{"ServerCertificateId": step.ID}))
	}
	return fmt.Errorf("a CLB has no step %q", step.Op)
}

func (d *Driver) read(ctx context.Context, action openapi.Action, params openapi.Params, reply any) error {
	return d.api.RPC(ctx, openapi.Call{Action: action}, params, reply)
}

// set makes a write that may be repeated. Like all writes, it holds the instance's lock.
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
