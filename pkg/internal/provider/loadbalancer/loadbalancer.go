// Package loadbalancer presents the reconciler as a cloudprovider.LoadBalancer.
// Our own Service controller asks the reconciler directly, as that interface has no room for its report.
package loadbalancer

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// ErrPending says that the work is paused, or must go on in a later call.
var ErrPending = errors.New("the balancer is not as the Service asks yet")

// Adapter implements cloudprovider.LoadBalancer. Calls for one Service must not overlap.
// The reconciler reads nodes from its own view, so the nodes that a caller passes play no part.
type Adapter struct {
	Reconciler *reconcile.Reconciler
	// Client stores the record and the finalizer on Services.
	Client kubernetes.Interface
}

var _ cloudprovider.LoadBalancer = Adapter{}

// GetLoadBalancerName returns the default name of a Service's instance.
func (Adapter) GetLoadBalancerName(_ context.Context, _ string, service *v1.Service) string {
	return cloudprovider.DefaultLoadBalancerName(service)
}

// GetLoadBalancer reads a Service's balancer afresh.
func (a Adapter) GetLoadBalancer(ctx context.Context, _ string, service *v1.Service) (*v1.LoadBalancerStatus, bool, error) {
	report, err := a.Reconciler.Preview(ctx, service)
	for _, b := range report {
		if b.Result.Observed.Instance != nil {
			return b.Status, true, nil
		}
	}
	return nil, false, err
}

// EnsureLoadBalancer applies the configuration if that was edited, and otherwise audits it.
func (a Adapter) EnsureLoadBalancer(ctx context.Context, _ string, service *v1.Service, _ []*v1.Node) (*v1.LoadBalancerStatus, error) {
	written, err := a.reconcile(ctx, service, true)
	if err == nil && len(written.Status.LoadBalancer.Ingress) == 0 {
		err = ErrPending
	}
	return &written.Status.LoadBalancer, err
}

// UpdateLoadBalancer makes the members follow pods and nodes.
func (a Adapter) UpdateLoadBalancer(ctx context.Context, _ string, service *v1.Service, _ []*v1.Node) error {
	_, err := a.reconcile(ctx, service, false)
	return err
}

// EnsureLoadBalancerDeleted releases what a Service has but no longer asks for.
func (a Adapter) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *v1.Service) error {
	if len(a.Reconciler.Select(service).Leaving()) == 0 {
		return nil
	}
	_, err := a.reconcile(ctx, service, true)
	return err
}

// reconcile returns the Service with the outcome stored on it.
func (a Adapter) reconcile(ctx context.Context, service *v1.Service, full bool) (*v1.Service, error) {
	writer := reconcile.NewWriter(a.Client, service)
	report := a.Reconciler.Reconcile(ctx, reconcile.Request{Service: writer.Service, Full: full, Store: writer})
	err := report.Err()
	for _, b := range report {
		switch {
		case b.Retired && b.Complete:
			err = errors.Join(err, writer.EndMove(ctx, b))
		case b.Role == services.Leaving && b.Complete:
			err = errors.Join(err, writer.Patch(ctx, applied.MarksOf(writer.Service).Released(writer.Latest), "status"))
			err = errors.Join(err, writer.Patch(ctx, applied.MarksOf(writer.Service).Released(writer.Latest, b.Kind)))
		case b.Role != services.Leaving:
			err = errors.Join(err, writer.Save(ctx, b.Side, writer.Outcome(b)))
		}
		if mistakes := b.Problems.Errors(); err == nil && len(mistakes) > 0 {
			err = errors.New(mistakes.String())
		}
	}
	if err == nil && full && !report.Complete() {
		err = ErrPending
	}
	return writer.Latest, err
}
