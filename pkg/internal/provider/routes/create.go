package routes

import (
	"cmp"
	"context"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
)

func (w *writer) create(ctx context.Context, changes []change) {
	// Of several nodes with one range the first gets it, and the next round tells the others why not.
	changes = slices.CompactFunc(changes, func(a, b change) bool { return a.destination == b.destination })
	for chunk := range slices.Chunk(changes, w.options.BatchSize) {
		w.createBatch(ctx, chunk)
	}
}

func (w *writer) createBatch(ctx context.Context, changes []change) {
	routes := make([]vpc.Route, len(changes))
	for i, c := range changes {
		routes[i] = vpc.Route{Destination: c.destination, InstanceID: c.instanceID, NextHops: c.instanceID, Description: w.owner.marker}
	}
	refused, err := w.options.VPC.CreateRoutes(ctx, w.table.ID, routes)
	if openapi.IsPermission(err) {
		refused = w.createSingly(ctx, routes)
		err = nil
	}
	if len(changes) > 1 && blamesOneRoute(err) {
		w.createBatch(ctx, changes[:len(changes)/2])
		w.createBatch(ctx, changes[len(changes)/2:])
		return
	}

	var accepted []change
	for i, c := range changes {
		failed := cmp.Or(err, refused[c.destination])
		if failed == nil || openapi.OutcomeUnknown(failed) {
			// This entry has no status, so it does not count as a route. It makes the writer read that destination before acting on it.
			w.table.routes[c.destination] = routes[i]
		}
		if failed == nil || mayExist(failed) {
			accepted = append(accepted, c)
		} else {
			w.fail(failed, c)
		}
	}
	delay := firstPoll
	if len(accepted) > vpc.MaxDestinations {
		// A poll for so many takes several calls, so the first one waits for as long as the last creation took.
		delay = min(max(w.table.creationTime, firstPoll), lastPoll)
	}
	took := w.await(ctx, accepted, delay, func(c change, route vpc.Route, found bool) bool {
		if failed := cmp.Or(err, refused[c.destination]); failed != nil && !found {
			// The obstacle is no custom route, or not visible yet. Waiting would hold up the other nodes.
			// It can be our own route, from an attempt whose answer was lost.
			w.table.doubt()
			w.fail(failed, c)
			return true
		}
		return route.Available()
	})
	if took < delay+firstPoll {
		took = delay // The first poll was enough. Its lateness must not add up from batch to batch.
	}
	if slices.ContainsFunc(accepted, func(c change) bool { return w.table.has(c.link) }) {
		w.table.creationTime = took
	}
}

// mayExist recognises a refusal that the wanted route itself can be the cause of.
func mayExist(err error) bool {
	return openapi.IsConflict(err) || openapi.HasCode(err, "VPC_ROUTE_ENTRY_STATUS_ERROR")
}

// blamesOneRoute recognises the refusal of a whole call for the sake of one entry.
func blamesOneRoute(err error) bool {
	return openapi.IsConflict(err) ||
		openapi.HasCode(err, "InvalidNextHop.NotFound", "InvalidNextHopId.NotFound", "InvalidInstanceId.NotFound", "InvalidCidrBlock")
}
