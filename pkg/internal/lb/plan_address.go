package lb

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// AddressField is the field of a Service that names its address.
const AddressField = "spec.loadBalancerIP"

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// planAddress gives the balancer the elastic IP that the Service names, or says why not. It never settles for another.
func (p *planner) planAddress() {
	d, instance := p.desired, p.observed.Instance
	refuse := func(reason problem.Reason, format string, args ...any) {
		p.plan.Problems.Add(p.mistake(), reason, AddressField, format, args...)
	}
	if d.Address == "" || instance != nil && (instance.Address == d.Address || slices.Contains(instance.PublicIPs, d.Address)) {
		p.planUnbind(d.Address)
		if old := d.Record.ElasticIP; old != "" && old != d.Address && p.observed.AddressErr != nil {
			p.fail(old, p.observed.AddressErr) // It may still be bound, so it must not be forgotten.
		}
		return
	}
	eip, exists := p.observed.ElasticIPs[d.Address]
	public := !strings.EqualFold(p.instanceSettings()[setting.AddressType], "intranet")
	switch {
	case p.observed.AddressErr != nil:
		failed := p.fail(d.Address, p.observed.AddressErr)
		if p.created != nil {
			p.created.need(failed)
		}
	case !exists:
		refuse(problem.AddressUnavailable, "%s is not an elastic IP of this account and region", d.Address)
	case eip.BoundTo != "":
		refuse(problem.AddressUnavailable, "the elastic IP %s is bound to %s; unbind it, or name another", d.Address, eip.BoundTo)
	case d.ForbidPublic:
		refuse(problem.Forbidden, "this cluster forbids public balancers (disablePublicSLB)")
	case p.reused():
		refuse(problem.AddressUnavailable, "is not bound to a reused instance, as that would expose its other listeners too; bind %s to %s yourself", d.Address, d.ReuseID)
	case p.BindsAddress && !public && len(p.othersListeners()) > 0 && len(instance.PublicIPs) == 0:
		refuse(problem.AddressUnavailable, "is not bound, as that would expose the listener %s, which is not this Service's; bind %s to %s yourself", p.othersListeners()[0].Port, d.Address, instance.ID)
	case p.BindsAddress && public:
		refuse(problem.AddressUnavailable, "an elastic IP can only be bound to an instance with %s: intranet, and that cannot change later", setting.AddressType)
	case p.BindsAddress:
		// An instance holds one elastic IP, so the old one must go first. Binding makes its ports public.
		bind := &Step{Op: BindAddress, Resource: d.Address, ID: eip.ID, Name: d.Address, Changes: missing(AddressField, d.Address)}
		p.bound = p.add(bind.need(p.ready, p.planUnbind(d.Address)).need(p.guards...))
	case instance != nil || !public:
		refuse(problem.AddressUnavailable, "an elastic IP can only be given to a new public instance; use %s to change a zone's address", setting.ZoneMaps)
	default:
		p.created.ID = eip.ID
		p.created.Changes = append(p.created.Changes, missing(AddressField, d.Address)...)
	}
}

// bindAfterListeners keeps the balancer private until its listeners are restricted or gone, as the Service asks.
func (p *planner) bindAfterListeners() {
	for _, step := range p.listenerSteps {
		if p.bound != nil && (step.Op == DeleteListener || slices.ContainsFunc(step.Settings.Keys(), isAccessKey)) {
			p.bound.need(step)
		}
	}
}

// planUnbind frees the elastic IP that we bound earlier, unless it is the one to keep.
func (p *planner) planUnbind(keep string) *Step {
	address, instance := p.desired.Record.ElasticIP, p.observed.Instance
	eip, exists := p.observed.ElasticIPs[address]
	if !exists || address == keep || !p.BindsAddress || p.reused() || instance == nil || eip.BoundTo != instance.ID {
		return nil
	}
	return p.add(&Step{Op: UnbindAddress, Resource: address, ID: eip.ID, Name: address, Disruptive: true, Changes: surplus(AddressField, address)})
}
