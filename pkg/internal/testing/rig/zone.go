package rig

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/dns"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// What claims a private name and marks its records, spelt out because no release may change it.
const (
	PrivateNames   = "alicloud-ccm.io/private-dns-names"
	OfficialRemark = "record.managed.by.ack.ccm"
	// Remark is that of the rig's cluster.
	Remark = "record.managed.by.ack.ccm.c0123456789-8db95d4831a7"
)

// newNames wires the controller of private names as the manager does. It comes after that of Gateways, which it follows.
func (r *Rig) newNames(options ProviderOptions) *dns.Controller {
	lastLed := r.lastLed
	wiring := dns.Options{
		Options: dnsnames.Options{Settings: options.Settings, CompleteAdoption: options.Defaults[annotation.Adoption] == "complete"},
		API:     options.API, View: options.View, Metrics: r.Metrics, DriftPeriod: r.Options.DriftPeriod,
		Recorder: recorder{rig: r, source: dns.Source}, LastLed: func() time.Time { return lastLed },
	}
	if r.gateways != nil {
		wiring.GatewaysKnown = r.gateways.Serving
	}
	names, err := dns.New(wiring)
	r.Must(err)
	if r.gateways != nil {
		r.gateways.Observer = names.OwnerChanged
	}
	return names
}

// ClusterIP makes a Service one of that type. The rig gives out no cluster IPs, so the test names them.
func ClusterIP(addresses ...string) Edit {
	return func(s *v1.Service) {
		s.Spec.Type, s.Spec.ExternalName = v1.ServiceTypeClusterIP, ""
		s.Spec.ClusterIP, s.Spec.ClusterIPs = addresses[0], addresses
	}
}

// Headless takes a Service's cluster IP.
func Headless(s *v1.Service) { ClusterIP(v1.ClusterIPNone)(s) }

// ExternalName makes a Service one of that type.
func ExternalName(name string) Edit {
	return func(s *v1.Service) {
		s.Spec.Type, s.Spec.ExternalName = v1.ServiceTypeExternalName, name
		s.Spec.ClusterIP, s.Spec.ClusterIPs = "", nil
	}
}

// Claim puts private names in the place of those that a Service has claimed.
func Claim(names ...string) Edit { return Annotate(PrivateNames, strings.Join(names, ", ")) }

// Host is a ready endpoint that the cloud knows nothing of. Its host name may be empty.
func Host(name, address string) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}
	if name != "" {
		endpoint.Hostname = &name
	}
	return endpoint
}

// Zone lists the records of the default zone in order, each as in "web.default.svc A 10.0.0.5".
func (r *Rig) Zone() (lines []string) {
	for _, record := range r.Cloud.ZoneRecords(sim.PrivateZoneID) {
		lines = append(lines, record.String())
	}
	slices.Sort(lines)
	return lines
}

// ExpectZone names all records of the default zone, in any order.
func (r *Rig) ExpectZone(want ...string) {
	r.T.Helper()
	r.Equal("the zone", r.Zone(), slices.Sorted(slices.Values(want)))
}

// FullName completes a name in the default zone.
func FullName(name string) string { return name + "." + sim.PrivateZoneName }

// ExpectAnswer names, in any order, all that a client in the VPC gets for a name in the default zone and a type such as "A".
func (r *Rig) ExpectAnswer(name, recordType string, want ...string) {
	r.T.Helper()
	r.Equal(name+" "+recordType, r.Cloud.ResolveName(FullName(name), recordType).Values, slices.Sorted(slices.Values(want)))
}
