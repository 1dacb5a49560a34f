// Package orphans finds and deletes the cloud resources that the controller provably made
// for a Service, a Gateway or a Node that is gone.
package orphans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// ErrSharedClusterID refuses a deletion in a cluster whose resources cannot be told from those of others.
var ErrSharedClusterID = fmt.Errorf("the cluster id is the default, %q, which other clusters may share, "+
	"so nothing proves that a resource is this cluster's; check each one, and delete it in the console", config.DefaultClusterID)

// Orphan is one resource. Its JSON form is a promise to users.
type Orphan struct {
	// Type is "route", a record as in "DNS A record", or a kind and a driver.AssetType, as in "NLB server group".
	Type string `json:"type"`
	// ID is, for a route, its table and destination.
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	Address string `json:"address,omitempty"`
	// Owner is the owner tag, the remark of a record, or the instance that a route leads to.
	Owner string `json:"owner"`
	// Service or Gateway is the namespace and name of the former owner, where the resource tells.
	Service string `json:"service,omitempty"`
	Gateway string `json:"gateway,omitempty"`
	// KeptBecause is a sign that someone still uses the resource. It is then never deleted.
	KeptBecause string `json:"keptBecause,omitempty"`
	Deleted     bool   `json:"deleted"`
	// Error is why a deletion did not happen.
	Error string `json:"error,omitempty"`

	remains *remains
	route   *tableRoute
	record  *pvtz.Record
}

// Finder searches one cluster's part of a region.
type Finder struct {
	Client   kubernetes.Interface
	Gateways gatewayview.Client
	Settings config.Settings
	Engines  map[alibaba.Kind]*engine.Engine
	ECS      *ecs.Client
	VPC      *vpc.Client
	// Zone is nil unless the controller runs pvtz.
	Zone *pvtz.Client
	// ClusterCIDRs is empty if the controller's flag is unknown.
	ClusterCIDRs []netip.Prefix
	// APIServer is the host by which the cluster is reached.
	APIServer string

	// Unjudged counts the resources that the last search left out, as they are of Gateways, which the user may not list.
	Unjudged int
	// ZoneProblem is why a search has left the private zone out, or nil.
	ZoneProblem *problem.Problem
}

// Find lists the orphans. It fails if any part but the private zone cannot be read, since what is unknown may be in use.
func (f *Finder) Find(ctx context.Context) ([]Orphan, error) {
	kinds := slices.Sorted(maps.Keys(f.Engines))
	assets := map[alibaba.Kind][]driver.Asset{}
	for _, kind := range kinds {
		inventory, ok := f.Engines[kind].Driver().(driver.Inventory)
		if !ok {
			return nil, fmt.Errorf("the %s driver cannot search", kind)
		}
		var err error
		if assets[kind], err = inventory.Assets(ctx, f.Settings.ClusterID); err != nil {
			return nil, fmt.Errorf("list the %s resources: %w", kind, err)
		}
	}
	routes, err := f.markedRoutes(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	zone := f.readZone(ctx)
	// The cluster comes last: whatever was in the cloud by then has an owner that is older still.
	live, err := f.readCluster(ctx)
	if err != nil {
		return nil, err
	}
	f.Unjudged = len(lists.Only(assets[alibaba.NLB], func(a driver.Asset) bool { return live.hides(a.Tags[model.OwnerTag]) }))
	found := []Orphan{}
	for _, kind := range kinds {
		for _, r := range f.unclaimed(kind, assets[kind], live) {
			if err := r.inspect(ctx, live); err != nil {
				return nil, fmt.Errorf("read what %s left: %w", r.owner.DefaultName, err)
			}
			found = append(found, r.orphans()...)
		}
	}
	stale, err := f.staleRoutes(ctx, routes, live)
	records, recordsErr := f.staleRecords(ctx, zone, live)
	return append(found, slices.Concat(stale, records)...), cmp.Or(err, recordsErr)
}

// Delete searches afresh, and deletes those of the confirmed orphans that still are some. It notes each outcome in the list.
func (f *Finder) Delete(ctx context.Context, confirmed []Orphan, done func()) error {
	if f.Settings.ClusterID == config.DefaultClusterID {
		return ErrSharedClusterID
	}
	fresh, err := f.Find(ctx)
	if err != nil {
		return err
	}
	find := func(list []Orphan, like Orphan) int {
		return slices.IndexFunc(list, func(o Orphan) bool { return o.ID == like.ID && o.Owner == like.Owner && o.KeptBecause == "" })
	}
	outcomes := map[*remains]error{}
	for _, orphan := range fresh {
		if orphan.remains != nil && find(confirmed, orphan) < 0 {
			outcomes[orphan.remains] = errChanged
		}
	}
	for i := range confirmed {
		orphan := &confirmed[i]
		if orphan.KeptBecause != "" {
			continue
		}
		j := find(fresh, *orphan)
		switch {
		case j < 0:
			err = errChanged
		case fresh[j].record != nil:
			err = f.deleteRecord(ctx, *fresh[j].record)
		case fresh[j].route != nil:
			err = f.deleteRoute(ctx, *fresh[j].route)
		default:
			err = fresh[j].remains.deleteOnce(ctx, orphan.ID, outcomes)
		}
		orphan.Deleted = err == nil
		if err != nil {
			orphan.Error = err.Error()
		}
		done()
	}
	return nil
}

// deleteOnce deletes all of the remains, unless outcomes shows that this was tried. It returns the outcome for one resource.
func (r *remains) deleteOnce(ctx context.Context, id string, outcomes map[*remains]error) error {
	if _, tried := outcomes[r]; !tried {
		outcomes[r] = r.delete(ctx)
	}
	if r.deleted[id] {
		return nil
	}
	return cmp.Or(outcomes[r], errChanged)
}

var errChanged = errors.New("it has changed since it was listed, so it is left alone")

func typeOf(kind alibaba.Kind, asset driver.Asset) string {
	return string(kind) + " " + string(asset.Type)
}
