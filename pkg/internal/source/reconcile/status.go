package reconcile

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// describe works out the Service's status. An address is published once a port serves, and never withdrawn on a doubt.
func (b *Balancer) describe(service *v1.Service) {
	d, observed := b.Desired, b.Result.Observed
	instance := observed.Instance
	if instance == nil || instance.Provisioning || !b.Result.Plan.Admitted {
		return
	}
	ports := b.portStatuses(service)
	published := service.Status.LoadBalancer.Ingress
	// While the configuration is blocked, what the Service says about its status cannot be trusted either.
	if b.Problems.Blocked() || d.StatusWaits || len(published) == 0 && len(b.Unserved) == len(ports) {
		return
	}
	b.warnOfHairpin()

	addresses := []string{instance.Address}
	switch {
	case d.Values.Has(annotation.Hostname) || instance.Hostname != "":
		addresses = nil
	case d.Address != "" && (d.Address == instance.Address || slices.Contains(instance.PublicIPs, d.Address)):
		addresses = []string{d.Address}
	case d.Address != "":
		return // It is not bound yet, and no other address will do.
	case d.PublishElasticIPs && observed.AddressErr != nil:
		b.fail(problem.Fails, observed.AddressErr)
		b.Problems.Add(problem.Warns, problem.AddressUnavailable, annotation.Of(annotation.ExternalIPType),
			"the elastic IPs could not be read, so the status stays as it is")
		return
	case d.PublishElasticIPs && len(instance.PublicIPs) == 0:
		b.Problems.Add(problem.Warns, problem.AddressUnavailable, annotation.Of(annotation.ExternalIPType),
			"no elastic IP is bound to %s, so its own address is published; bind one", instance.ID)
	case d.PublishElasticIPs:
		addresses = instance.PublicIPs
	}
	if d.Record.Adopted {
		ports = nil
	}
	b.Status = &v1.LoadBalancerStatus{}
	for _, address := range addresses {
		b.Status.Ingress = append(b.Status.Ingress, v1.LoadBalancerIngress{IP: address, IPMode: new(d.IPMode), Ports: ports})
	}
	if addresses == nil {
		b.Status.Ingress = []v1.LoadBalancerIngress{{Hostname: cmp.Or(d.Values[annotation.Hostname], instance.Hostname), Ports: ports}}
		// An NLB has an address in each zone, and the one that was asked for is shown beside its name.
		if ingress := &b.Status.Ingress[0]; ingress.Hostname == instance.Hostname && slices.Contains(instance.PublicIPs, d.Address) {
			ingress.IP = d.Address
			ingress.IPMode = new(v1.LoadBalancerIPModeProxy)
		}
	}
	b.showAskedAddresses(instance)
}

// warnOfHairpin names the cases in which a call from inside the cluster must pass the balancer,
// which cannot send it back to its own backend.
func (b *Balancer) warnOfHairpin() {
	d, observed := b.Desired, b.Result.Observed
	if !strings.EqualFold(observed.Instance.Settings[setting.AddressType], "intranet") || d.Address != "" || d.PublishElasticIPs {
		return
	}
	isLayer4 := func(l model.WantedListener) bool { return l.Port.Protocol == l.Port.Protocol.Transport() }
	if d.IPMode == v1.LoadBalancerIPModeProxy && slices.ContainsFunc(d.Listeners, isLayer4) {
		b.Problems.Add(problem.Warns, problem.HairpinLimit, "",
			"a backend of a private CLB cannot call its TCP and UDP listeners; callers on backend nodes must use the Service's cluster IP")
	}
	for _, listener := range observed.Listeners {
		group := observed.Group(listener.GroupID)
		if d.AsksHeaderOn(listener.Port) && group != nil && group.Settings.IsOn(setting.PreserveClientIP) {
			b.Problems.Add(problem.Warns, problem.HairpinLimit, "",
				"a backend of a private NLB cannot call it while the client's address is preserved; "+
					"set %s: off, as the PROXY header carries that address", setting.PreserveClientIP)
		}
	}
}

// portStatuses lists every port of the Service, with an error where no listener of ours runs for it.
func (b *Balancer) portStatuses(service *v1.Service) []v1.PortStatus {
	d := b.Desired
	statuses := make([]v1.PortStatus, len(service.Spec.Ports))
	for i, port := range service.Spec.Ports {
		protocol := cmp.Or(port.Protocol, v1.ProtocolTCP)
		statuses[i] = v1.PortStatus{Port: port.Port, Protocol: protocol}
		reason := problem.PortUnsupported
		served := services.PortOf(protocol, port.Port)
		if j := slices.IndexFunc(d.Listeners, func(l model.WantedListener) bool { return l.Serves == served }); j >= 0 {
			wanted := d.Listeners[j].Port
			listener := b.Result.Observed.Listener(wanted)
			reason = b.Result.Plan.FailedPorts[wanted]
			if reason == "" && d.OwnsListeners && (listener == nil || listener.Stopped) {
				reason = services.ListenerDown
			}
			if reason == "" && len(b.Result.Failures()) > 0 && slices.Contains(b.Result.Plan.Restricted, wanted) {
				reason = problem.SourceRangesUnmet
			}
		}
		if reason != "" {
			statuses[i].Error = new(annotation.OwnPrefix + string(reason))
			b.Unserved = append(b.Unserved, served.String())
		}
	}
	return statuses
}
