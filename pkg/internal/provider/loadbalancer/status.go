package loadbalancer

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/desired"
)

// describe works out the Service's status. An address is published once a port serves, and never withdrawn on a doubt.
func (r *Report) describe(service *v1.Service) {
	d, observed := r.Desired, r.Result.Observed
	instance := observed.Instance
	if instance == nil || instance.Provisioning || !r.Result.Plan.Admitted {
		return
	}
	ports := r.portStatuses(service)
	published := service.Status.LoadBalancer.Ingress
	// While the configuration is blocked, what the Service says about its status cannot be trusted either.
	if r.Problems.Blocked() || d.StatusWaits || len(published) == 0 && len(r.Unserved) == len(ports) {
		return
	}
	r.warnOfHairpin()

	addresses := []string{instance.Address}
	switch {
	case d.Values.Has(annotation.Hostname) || instance.Hostname != "":
		addresses = nil
	case d.Address != "" && (d.Address == instance.Address || slices.Contains(instance.PublicIPs, d.Address)):
		addresses = []string{d.Address}
	case d.Address != "":
		return // It is not bound yet, and no other address will do.
	case d.PublishElasticIPs && observed.AddressErr != nil:
		r.fail(problem.Fails, observed.AddressErr)
		r.Problems.Add(problem.Warns, problem.AddressUnavailable, annotation.Of(annotation.ExternalIPType), "the elastic IPs could not be read, so the status stays as it is")
		return
	case d.PublishElasticIPs && len(instance.PublicIPs) == 0:
		r.Problems.Add(problem.Warns, problem.AddressUnavailable, annotation.Of(annotation.ExternalIPType), "no elastic IP is bound to %s, so its own address is published; bind one", instance.ID)
	case d.PublishElasticIPs:
		addresses = instance.PublicIPs
	}
	if d.Record.Adopted {
		ports = nil
	}
	r.Status = &v1.LoadBalancerStatus{}
	for _, address := range addresses {
		r.Status.Ingress = append(r.Status.Ingress, v1.LoadBalancerIngress{IP: address, IPMode: new(d.IPMode), Ports: ports})
	}
	if addresses == nil {
		r.Status.Ingress = []v1.LoadBalancerIngress{{Hostname: cmp.Or(d.Values[annotation.Hostname], instance.Hostname), Ports: ports}}
		// An NLB has an address in each zone, and the one that was asked for is shown beside its name.
		if ingress := &r.Status.Ingress[0]; ingress.Hostname == instance.Hostname && slices.Contains(instance.PublicIPs, d.Address) {
			ingress.IP, ingress.IPMode = d.Address, new(v1.LoadBalancerIPModeProxy)
		}
	}
}

// warnOfHairpin names the cases in which a call from inside the cluster must pass the balancer, which cannot send it back to its own backend.
func (r *Report) warnOfHairpin() {
	d, observed := r.Desired, r.Result.Observed
	if !strings.EqualFold(observed.Instance.Settings[setting.AddressType], "intranet") || d.Address != "" || d.PublishElasticIPs {
		return
	}
	if d.IPMode == v1.LoadBalancerIPModeProxy && slices.ContainsFunc(d.Listeners, func(l lb.WantedListener) bool { return l.Port.Protocol == l.Port.Protocol.Transport() }) {
		r.Problems.Add(problem.Warns, problem.HairpinLimit, "", "a backend of a private CLB cannot call its TCP and UDP listeners; callers on backend nodes must use the Service's cluster IP")
	}
	for _, listener := range observed.Listeners {
		group := observed.Group(listener.GroupID)
		if d.Values.IsOn(setting.ProxyProtocol) && group != nil && group.Settings.IsOn(setting.PreserveClientIP) {
			r.Problems.Add(problem.Warns, problem.HairpinLimit, "", "a backend of a private NLB cannot call it while the client's address is preserved; set %s: off, as the PROXY header carries that address", setting.PreserveClientIP)
		}
	}
}

// portStatuses lists every port of the Service, with an error where no listener of ours runs for it.
func (r *Report) portStatuses(service *v1.Service) []v1.PortStatus {
	d := r.Desired
	statuses := make([]v1.PortStatus, len(service.Spec.Ports))
	for i, port := range service.Spec.Ports {
		protocol := cmp.Or(port.Protocol, v1.ProtocolTCP)
		statuses[i] = v1.PortStatus{Port: port.Port, Protocol: protocol}
		reason := problem.PortUnsupported
		if j := slices.IndexFunc(d.Listeners, func(l lb.WantedListener) bool {
			return l.ServicePort == port.Port && l.ServiceProtocol == string(protocol)
		}); j >= 0 {
			wanted := d.Listeners[j].Port
			listener := r.Result.Observed.Listener(wanted)
			if reason = r.Result.Plan.FailedPorts[wanted]; reason == "" && d.OwnsListeners && (listener == nil || listener.Stopped) {
				reason = desired.ListenerDown
			}
			if reason == "" && len(r.Result.Failures()) > 0 && slices.Contains(r.Result.Plan.Guarded, wanted) {
				reason = problem.SourceRangesUnmet
			}
		}
		if reason != "" {
			statuses[i].Error = new(annotation.OwnPrefix + string(reason))
			r.Unserved = append(r.Unserved, lb.Port{Protocol: setting.Protocol(protocol), Number: port.Port}.String())
		}
	}
	return statuses
}
