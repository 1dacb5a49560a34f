package plan

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// planAddress gives the balancer the elastic IPs that the owner names, or says why not. It never settles for others.
func (p *planner) planAddress() {
	d, instance := p.desired, p.observed.Instance
	lacking := lists.Without(d.Addresses(), func(address string) bool {
		return instance != nil && (instance.Address == address || slices.Contains(instance.PublicIPs, address))
	})
	for _, address := range lacking {
		p.giveAddress(address)
	}
	if len(lacking) == 0 {
		p.planUnbind(d.Address)
		if old := d.History.ElasticIP; old != "" && old != d.Address && p.observed.AddressErr != nil {
			p.failAt(old) // It may still be bound, so it must not be forgotten.
		}
	}
}

func (p *planner) giveAddress(address string) {
	d, instance := p.desired, p.observed.Instance
	refuse := func(reason problem.Reason, format string, args ...any) {
		p.report(p.mistake(), reason, problem.Address, format, args...)
	}
	eip, exists := p.observed.ElasticIPs[address]
	public := !strings.EqualFold(p.instanceSettings()[setting.AddressType], "intranet")
	switch {
	case p.observed.AddressErr != nil:
		failed := p.failAt(address)
		if p.created != nil {
			p.created.need(failed)
		}
	case !exists:
		refuse(problem.AddressUnavailable, "%s is not an elastic IP of this account and region", address)
	case eip.BoundTo != "":
		refuse(problem.AddressUnavailable, "the elastic IP %s is bound to %s; unbind it, or name another", address, eip.BoundTo)
	case d.Limits.NoPublic != "":
		refuse(problem.Forbidden, "%s forbids a public address here; remove it", d.Limits.NoPublic)
	case p.reused():
		refuse(problem.AddressUnavailable,
			"is not bound to a reused instance, as that would expose its other listeners too; bind %s to %s yourself", address, d.ReuseID)
	case p.traits.BindsAddress && !public && len(p.othersListeners()) > 0 && len(instance.PublicIPs) == 0:
		refuse(problem.AddressUnavailable,
			"is not bound, as that would expose the listener %s, which is not this {owner}'s; bind %s to %s yourself",
			p.othersListeners()[0].Port, address, instance.ID)
	case p.traits.BindsAddress && public:
		refuse(problem.AddressUnavailable,
			"an elastic IP can only be bound to an instance with %s: intranet, and that cannot change later", setting.AddressType)
	case p.traits.BindsAddress:
		// An instance holds one elastic IP, so the old one must go first. Binding makes its ports public.
		bind := &Step{Op: &op.BindAddress{ElasticIP: eip}, Resource: address, Changes: missing(string(problem.Address), address)}
		p.bound = p.add(bind.need(p.ready, p.planUnbind(address)).need(p.restrictions...))
	case instance != nil || !public:
		refuse(problem.AddressUnavailable,
			"an elastic IP can only be given to a new public instance; use %s to change a zone's address", setting.ZoneMaps)
	default:
		p.creation.ElasticIPIDs = append(p.creation.ElasticIPIDs, eip.ID)
		p.created.Changes = append(p.created.Changes, missing(string(problem.Address), address)...)
	}
}

// failAt stands for the failure to read an elastic IP.
func (p *planner) failAt(address string) *Step {
	return p.add(&Step{Op: &op.Fail{Err: p.observed.AddressErr}, Resource: address})
}

// bindAfterListeners keeps the balancer private until its listeners are restricted or gone, as the owner asks.
func (p *planner) bindAfterListeners() {
	for _, step := range p.listenerSteps {
		if p.bound != nil && (step.Is(op.VerbDeleteListener) || step.changesAccess()) {
			p.bound.need(step)
		}
	}
}

// planUnbind frees the elastic IP that we bound earlier, unless it is the one to keep.
func (p *planner) planUnbind(keep string) *Step {
	address, instance := p.desired.History.ElasticIP, p.observed.Instance
	eip, exists := p.observed.ElasticIPs[address]
	if !exists || address == keep || !p.traits.BindsAddress || p.reused() || instance == nil || eip.BoundTo != instance.ID {
		return nil
	}
	return p.add(&Step{Op: &op.UnbindAddress{ElasticIP: eip}, Resource: address, Disruptive: true,
		Changes: surplus(string(problem.Address), address)})
}
