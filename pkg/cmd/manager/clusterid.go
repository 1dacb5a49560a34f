package manager

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/clusterid"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// awaitClusterID returns nil once the configured id is known to be the one in use.
// It runs before the election, so a rollout with another id stops at its first pod.
func (m *manager) awaitClusterID(ctx context.Context) error {
	if len(m.flags.selected.kinds()) == 0 && !m.flags.selected.route {
		return nil // The node controllers mark nothing.
	}
	checker, err := m.newClusterIDChecker()
	if err != nil {
		return err
	}
	var obstacle atomic.Pointer[error]
	obstacle.Store(new(errors.New("not checked yet")))
	m.readiness.add("cluster id", func(context.Context) error { return *obstacle.Load() })
	return keepTrying(ctx, func() (bool, error) {
		err := checker.Check(ctx)
		obstacle.Store(&err)
		_, changed := errors.AsType[*clusterid.ChangedError](err)
		// A missing permission ends the start too: a replica that waited for it would look healthy, and the rollout would go on.
		return changed || openapi.IsPermission(err) || m.flags.dryRun, err
	}, "Cannot tell whether the cluster id has changed; trying again")
}

func (m *manager) newClusterIDChecker() (clusterid.Checker, error) {
	client, err := m.kube.client("cluster-id")
	if err != nil {
		return clusterid.Checker{}, err
	}
	balancers, err := m.newBalancers(&kubeview.View{})
	if err != nil {
		return clusterid.Checker{}, err
	}
	checker := clusterid.Checker{
		Client: client, Policy: services.PolicyOf(m.settings), Products: services.Products(0), Engines: map[alibaba.Kind]*engine.Engine{},
		RouteTableIDs: m.settings.RouteTableIDs, ReadOnly: m.flags.dryRun,
	}
	if m.flags.services.gatewayAPI {
		clients, err := m.kube.gatewayClients("cluster-id")
		if err != nil {
			return clusterid.Checker{}, err
		}
		checker.Gateways = clients.Gateway
	}
	for _, kind := range m.flags.selected.kinds() {
		checker.Engines[kind] = balancers.Engine(kind)
	}
	if m.flags.selected.route && !m.flags.dryRun {
		checker.VPC, err = vpc.New(m.api, m.settings.VPCID)
	}
	return checker, err
}
