package observe

import (
	"context"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Firewalls, uploads and standalone groups are known by the UID of the owner that they were made for.
// This file reads those that an owner takes over: on an instance that it reclaims, or reuses under a name that did so before.

// Sight reads an instance with its listeners, groups and members, whoever owns it. The state is empty if there is none.
func (r *Reader) Sight(ctx context.Context, d *model.Balancer, id string) (*model.Observed, error) {
	observed, err := r.Driver.Read(ctx, driver.Query{Owner: d.Owner, ID: id, PublicIPs: d.PublishElasticIPs || d.Address != ""})
	if err != nil {
		return nil, fmt.Errorf("read the instance %s: %w", id, err)
	}
	if observed.Instance == nil {
		return &model.Observed{}, nil
	}
	// Only the members tell whether an instance without an owner is in use.
	return observed, r.fill(ctx, observed.Groups, func(model.Group) bool { return observed.Instance.ClusterMark() == "" })
}

// readInstance is the driver's read. It also finds the instance that the owner is to reclaim, or has just reclaimed.
func (r *Reader) readInstance(ctx context.Context, d *model.Balancer, query driver.Query, unseen []write) (*model.Observed, error) {
	var claim *op.TagInstance
	query.Formers = lists.Union(d.History.Formers, lists.Missing([]string{d.Predecessor}, []string{""}))
	if d.Reclaim != nil {
		query.ID, query.Formers = d.Reclaim.ID, d.Reclaim.Formers
	}
	for _, w := range unseen {
		if tagging, ok := w.Op.(*op.TagInstance); ok && op.Reclaims(tagging) && !d.Reused() {
			claim = tagging
			query.ID, query.Formers = w.instanceID, model.FormersIn(claim.Tags)
		}
	}
	observed, err := r.Driver.Read(ctx, query)
	if err != nil {
		return nil, err
	}
	switch instance := observed.Instance; {
	case instance == nil || query.ID == "":
	case claim != nil:
		instance.Tags = claim.Applied(instance.Tags)
	case d.Reclaim.Covers(instance):
		instance.Offered = true
	default:
		return &model.Observed{}, nil
	}
	if !proven(d, observed) {
		observed.Instance = nil
		observed.Listeners = nil
	}
	return observed, nil
}

// formersOf lists the default names whose resources an owner takes over on its own instance.
func formersOf(d *model.Balancer, observed *model.Observed) []string {
	if !d.Inherits(observed) {
		return nil
	}
	formers := model.FormersIn(observed.Instance.Tags)
	if observed.Unclaimed(d.Owner) {
		formers = d.Reclaim.Formers
	}
	return lists.Missing(lists.Union(formers), []string{d.Owner.DefaultName})
}

// inheritGroups marks the groups that become the owner's. It must come before their members are read.
func inheritGroups(d *model.Balancer, observed *model.Observed) {
	formers := formersOf(d, observed)
	for i := range observed.Groups {
		group := &observed.Groups[i]
		maker, tagged := group.Tags[model.OwnerTag]
		_, named := d.Owner.Naming.Parse(group.Name)
		switch {
		case d.Owner.OwnsGroup(*group):
		case d.Inherits(observed):
			group.Inherited = named && (!tagged || slices.Contains(formers, maker) && !group.UsedElsewhere)
		case d.Reused() && observed.Instance != nil && observed.Instance.ClusterMark() == "":
			// A name is unique in its cluster, so the owner that this was made for is gone.
			group.Inherited = d.Owner.Owns(group.Name) && !group.UsedElsewhere
		}
		if group.Inherited && tagged {
			observed.Formers = lists.Union(observed.Formers, []string{maker})
		}
	}
}

// readRemains adds the firewalls and the uploads of the former owners of an own instance.
func (r *Reader) readRemains(ctx context.Context, d *model.Balancer, observed *model.Observed) error {
	for _, name := range formersOf(d, observed) {
		former := d.Owner
		former.DefaultName = name
		firewalls, err := r.Driver.Firewalls(ctx, former)
		if mayHide(err) {
			return fmt.Errorf("read the firewall of the instance's former owner: %w", err)
		}
		// A store of certificates can be out of reach, which must not hold up an owner that needs none.
		needsStore := d.HasSecrets() || d.History.Certificates
		var certificates []model.Certificate
		if needsStore || slices.ContainsFunc(observed.Listeners, func(l model.Listener) bool { return l.Protocol.EndsTLS() }) {
			certificates, err = r.Driver.Certificates(ctx, former)
		}
		if needsStore && mayHide(err) {
			observed.CertificateErr = err
		}
		inherit(observed, name, firewalls, certificates)
	}
	return nil
}

// mayHide reports whether a read has failed that might have found something. What we may not read, we have not made either.
func mayHide(err error) bool { return err != nil && !openapi.IsPermission(err) }

func inherit(observed *model.Observed, former string, firewalls []model.Firewall, certificates []model.Certificate) {
	for _, firewall := range firewalls {
		firewall.Inherited = true
		observed.Firewalls = append(observed.Firewalls, firewall)
	}
	for _, certificate := range certificates {
		certificate.Inherited = true
		observed.Certificates = append(observed.Certificates, certificate)
	}
	if len(firewalls)+len(certificates) > 0 {
		observed.Formers = lists.Union(observed.Formers, []string{former})
	}
}

// readInheritance adds the firewall and the certificates that an owner of the same name has left on a reused instance.
// They are named after its UID, and so is an instance that was made for it.
func (r *Reader) readInheritance(ctx context.Context, d *model.Balancer, observed *model.Observed) {
	instance := observed.Instance
	if d.ReuseID == "" || instance == nil || instance.ClusterMark() != "" {
		return
	}
	// These are known to have had the owner's name, and so to have left all that they made to it.
	known := lists.Union(observed.Formers, d.History.Formers)
	names := known
	alone := len(lists.Without(observed.Listeners, d.Owner.OwnsListener)) == 0
	if d.OwnsListeners {
		names = lists.Union(names, instance.Predecessors)
	}
	if d.OwnsListeners && alone {
		names = lists.Union(names, instance.MadeFor(d.Owner.Naming))
	}
	for _, name := range lists.Missing(names, []string{d.Owner.DefaultName}) {
		former := d.Owner
		former.DefaultName = name
		var firewalls []model.Firewall
		var certificates []model.Certificate
		var firewallErr, certificateErr error
		if d.MayHaveFirewall(observed) || slices.Contains(known, name) {
			firewalls, firewallErr = r.Driver.Firewalls(ctx, former)
		}
		if d.MayHaveUploads(observed) || slices.Contains(known, name) {
			certificates, certificateErr = r.Driver.Certificates(ctx, former)
		}
		// Rules for all ports of the instance protect other people's listeners too.
		if !alone && r.Traits.FirewallOn != setting.Listener {
			firewalls = lists.Without(firewalls, func(f model.Firewall) bool {
				return slices.ContainsFunc(f.Rules, func(rule model.SourceRule) bool { return rule.Ports == model.Port{} })
			})
		}
		inherit(observed, name, firewalls, certificates)
		// What cannot be read stays in force, as someone else's would, and is looked for again.
		if mayHide(firewallErr) || mayHide(certificateErr) {
			observed.Formers = lists.Union(observed.Formers, []string{name})
		}
	}
}

// leaveToSuccessor hides what still has the owner's name from it, once another owner has reclaimed its instance.
func (r *Reader) leaveToSuccessor(ctx context.Context, d *model.Balancer, observed *model.Observed) error {
	remains := len(observed.Groups) + len(observed.Firewalls) + len(observed.Certificates)
	if observed.Instance != nil || d.Reused() || d.LastID == "" || remains == 0 {
		return nil
	}
	last, err := r.Driver.Read(ctx, driver.Query{Owner: d.Owner, ID: d.LastID})
	if err != nil {
		return fmt.Errorf("read the instance %s: %w", d.LastID, err)
	}
	if last.Instance != nil && slices.Contains(model.FormersIn(last.Instance.Tags), d.Owner.DefaultName) {
		observed.Groups, observed.Firewalls, observed.Certificates = nil, nil, nil
	}
	return nil
}
