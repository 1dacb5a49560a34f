package routes

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
)

// The official sample policy has only the calls for one route. They stand in for each batch call that is refused.
// The refusal is not remembered, so a wider policy takes effect at once.

const (
	turnPoll = 500 * time.Millisecond
	// turnTimeout ends the wait for one route of several. If the table is still busy then, the client retries the next call.
	turnTimeout = 5 * time.Second
)

func (w *writer) createSingly(ctx context.Context, routes []vpc.Route) (refused map[netip.Prefix]error) {
	created := func(shown []vpc.Route) bool { return slices.ContainsFunc(shown, vpc.Route.Available) }
	return w.singly(ctx, routes, w.options.VPC.CreateRoute, created)
}

func (w *writer) deleteSingly(ctx context.Context, routes []vpc.Route) (refused map[netip.Prefix]error) {
	deleted := func(shown []vpc.Route) bool { return len(shown) == 0 }
	return w.singly(ctx, routes, w.options.VPC.DeleteRoute, deleted)
}

// singly writes one route after the other, and answers as a batch call does.
func (w *writer) singly(ctx context.Context, routes []vpc.Route,
	write func(ctx context.Context, tableID string, route vpc.Route) error, settled func(shown []vpc.Route) bool,
) (refused map[netip.Prefix]error) {
	refused = map[netip.Prefix]error{}
	for i, route := range routes {
		err := write(ctx, w.table.ID, route)
		refused[route.Destination] = err
		rest := routes[i+1:]
		if openapi.IsPermission(err) || openapi.IsQuota(err) {
			for _, other := range rest {
				refused[other.Destination] = err
			}
			break
		}
		if err == nil && len(rest) > 0 {
			w.awaitTurn(ctx, route, settled)
		}
	}
	return refused
}

// awaitTurn waits so that the next write does not meet a busy table. That only saves retries, so it returns no error.
func (w *writer) awaitTurn(ctx context.Context, route vpc.Route, settled func(shown []vpc.Route) bool) {
	_ = wait.PollUntilContextTimeout(ctx, turnPoll, turnTimeout, false, func(context.Context) (bool, error) {
		shown, err := w.options.VPC.RoutesTo(ctx, w.table.ID, []netip.Prefix{route.Destination})
		return settled(shown), err
	})
}
