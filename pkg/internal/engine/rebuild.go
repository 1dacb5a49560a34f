package engine

import (
	"context"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Trace is what the cloud shows of a history that was lost.
type Trace struct {
	model.History
	// Reused says that the instance is the user's, and Preserved that it is to outlive its owner.
	Reused, Preserved bool
}

// Rebuild looks for the owner's instance, and reads from it what a lost history said. The instance that the owner names
// for reuse may be empty. So is the trace, if there is no instance.
func (e *Engine) Rebuild(ctx context.Context, d *model.Balancer, named string) (Trace, error) {
	// An instance of its own comes first, as the owner may have come to name another only now.
	for _, reuseID := range slices.Compact([]string{"", d.LastID, named}) {
		probe, b := *d, e.newBalancer()
		probe.ReuseID = reuseID
		if err := e.read(ctx, b, &probe); err != nil {
			return Trace{}, err
		}
		observed := b.observed()
		if observed.Instance != nil && (reuseID == "" || hasUsed(&probe, observed)) {
			return e.trace(ctx, &probe, observed), ctx.Err()
		}
	}
	return Trace{}, nil
}

// hasUsed reports whether an owner has been using an instance that is not its own.
func hasUsed(d *model.Balancer, observed *model.Observed) bool {
	hasListener := slices.ContainsFunc(observed.Listeners, d.Owner.OwnsListener)
	return observed.Instance.ClusterMark() == "" && (hasListener || observed.Instance.ID == d.LastID)
}

func (e *Engine) trace(ctx context.Context, d *model.Balancer, observed *model.Observed) Trace {
	instance := observed.Instance
	trace := Trace{History: d.History, Reused: d.Reused()}
	trace.InstanceID = instance.ID
	// What cannot be read for want of a permission was not made by us either.
	mayExist := func(err error) bool { return err != nil && !openapi.IsPermission(err) }
	if d.MayHaveFirewall(observed) {
		firewalls, err := e.driver.Firewalls(ctx, d.Owner)
		trace.Firewall = len(firewalls) > 0 || mayExist(err)
	}
	if d.MayHaveUploads(observed) {
		certificates, err := e.driver.Certificates(ctx, d.Owner)
		trace.Certificates = len(certificates) > 0 || mayExist(err)
	}
	if e.traits.BindsAddress && !trace.Reused && slices.Contains(instance.PublicIPs, d.Address) {
		trace.ElasticIP = d.Address
	}
	for _, listener := range lists.Only(observed.Listeners, d.Owner.OwnsListener) {
		group := observed.Group(listener.GroupID)
		if group == nil {
			continue
		}
		if !d.Owner.OwnsGroup(*group) {
			trace.SharedGroups = lists.Union(trace.SharedGroups, []string{group.ID})
		}
		if (model.Path{Listener: listener, Group: group}).ChecksNodes() {
			trace.Settings = lists.Union(trace.Settings, setting.CheckTarget())
		}
	}
	// An instance without our tags is one whose preservation has begun.
	_, tagged := instance.Tags[model.PreserveTag]
	trace.Preserved = !trace.Reused && (tagged || instance.ClusterMark() == "")
	return trace
}

// Sight reads an instance with its listeners and groups, whoever owns it.
func (e *Engine) Sight(ctx context.Context, d *model.Balancer, id string) (*model.Observed, error) {
	return e.reader.Sight(ctx, d, id)
}
