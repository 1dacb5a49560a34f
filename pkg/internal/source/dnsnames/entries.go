package dnsnames

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
)

// subject is an owner with all that its entries depend on.
type subject struct {
	*v1.Service
	// slices are a Service's EndpointSlices.
	slices []*discoveryv1.EndpointSlice
	zone   string
}

// IsHeadless reports whether the records of a Service follow its endpoints.
func IsHeadless(service *v1.Service) bool { return service.Spec.ClusterIP == v1.ClusterIPNone }

// awaitsAddress reports that a balancer is on its way, so that whatever the name leads to should stay until then.
func (s subject) awaitsAddress() bool {
	return s.Spec.Type == v1.ServiceTypeLoadBalancer && s.DeletionTimestamp == nil && len(s.Status.LoadBalancer.Ingress) == 0
}

// readyEndpoints yields those that have addresses, each with its slice.
func (s subject) readyEndpoints() iter.Seq2[*discoveryv1.EndpointSlice, discoveryv1.Endpoint] {
	return func(yield func(*discoveryv1.EndpointSlice, discoveryv1.Endpoint) bool) {
		for _, slice := range s.slices {
			for _, endpoint := range slice.Endpoints {
				counts := slice.AddressType != discoveryv1.AddressTypeFQDN && ptr.Deref(endpoint.Conditions.Ready, true)
				if counts && !yield(slice, endpoint) {
					return
				}
			}
		}
	}
}

// targets lists the addresses that the owner is reached at, or failing those one host name.
func (s subject) targets() (addresses []string, host string) {
	switch {
	case s.Spec.Type == v1.ServiceTypeExternalName:
		return []string{s.Spec.ExternalName}, s.Spec.ExternalName
	case s.Spec.Type == v1.ServiceTypeLoadBalancer:
		for _, ingress := range s.Status.LoadBalancer.Ingress {
			addresses = append(addresses, ingress.IP)
			host = cmp.Or(host, ingress.Hostname)
		}
	case IsHeadless(s.Service):
		for _, endpoint := range s.readyEndpoints() {
			addresses = append(addresses, endpoint.Addresses...)
		}
	default:
		addresses = append([]string{s.Spec.ClusterIP}, s.Spec.ClusterIPs...)
	}
	return addresses, host
}

// entriesAt lists what makes a name lead to the owner.
func (s subject) entriesAt(name string) []pvtz.Entry {
	addresses, host := s.targets()
	entries := addressEntries(name, addresses)
	if len(entries) == 0 && host != "" {
		return []pvtz.Entry{pvtz.NewEntry(name, pvtz.CNAME, host)}
	}
	return sorted(entries)
}

// addressEntries leaves out whatever is no address.
func addressEntries(name string, addresses []string) (entries []pvtz.Entry) {
	for _, text := range addresses {
		address, err := netip.ParseAddr(text)
		if err != nil {
			continue
		}
		address = address.Unmap()
		recordType := pvtz.AAAA
		if address.Is4() {
			recordType = pvtz.A
		}
		entries = append(entries, pvtz.Entry{Name: name, Type: recordType, Value: address.String()})
	}
	return entries
}

// ownEntries lists all entries of a Service's own stem.
func (s subject) ownEntries() []pvtz.Entry {
	stem := stemOfOwner(s.Service)
	entries := s.entriesAt(stem)
	switch {
	case len(entries) == 0 || s.Spec.Type == v1.ServiceTypeExternalName:
	case IsHeadless(s.Service):
		entries = append(entries, s.endpointEntries(stem)...)
	default:
		for _, port := range s.Spec.Ports {
			if port.Name != "" {
				entries = append(entries, srvEntry(srvName(port.Name, port.Protocol, stem), port.Port, FullName(stem, s.zone)))
			}
		}
	}
	return sorted(entries)
}

// endpointEntries names the endpoints that have a host name. Clients reach them directly, so SRV has the endpoints' ports.
func (s subject) endpointEntries(stem string) (entries []pvtz.Entry) {
	for slice, endpoint := range s.readyEndpoints() {
		target := stem
		if host := ptr.Deref(endpoint.Hostname, ""); host != "" {
			target = host + "." + stem
			entries = append(entries, addressEntries(target, endpoint.Addresses)...)
		}
		for _, port := range slice.Ports {
			if port.Port != nil && ptr.Deref(port.Name, "") != "" {
				name := srvName(*port.Name, ptr.Deref(port.Protocol, ""), stem)
				entries = append(entries, srvEntry(name, *port.Port, FullName(target, s.zone)))
			}
		}
	}
	return entries
}

// srvName starts with "_._" for a port without a name. Only the official controller writes that, as a zone may refuse it.
func srvName(port string, protocol v1.Protocol, stem string) string {
	return "_" + port + "._" + strings.ToLower(string(cmp.Or(protocol, v1.ProtocolTCP))) + "." + stem
}

func srvEntry(name string, port int32, target string) pvtz.Entry {
	return pvtz.Entry{Name: name, Type: pvtz.SRV, Value: fmt.Sprintf("0 100 %d %s", port, target)}
}

// sorted has each entry once, and the addresses before the SRV entries that point to them.
func sorted(entries []pvtz.Entry) []pvtz.Entry {
	slices.SortFunc(entries, func(a, b pvtz.Entry) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value))
	})
	return slices.Compact(entries)
}
