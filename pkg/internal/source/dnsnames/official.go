package dnsnames

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
)

// officialWouldWrite reports whether an entry has a form that only the official controller writes, and still fits the Service.
// Clients may depend on it, so a takeover leaves it.
func (s subject) officialWouldWrite(entry pvtz.Entry) bool {
	stem := stemOfOwner(s.Service)
	switch {
	case s.Spec.Type == v1.ServiceTypeExternalName:
		return false
	case entry.Type == pvtz.PTR:
		return slices.ContainsFunc(s.entriesAt(stem), func(address pvtz.Entry) bool { return officialPTRName(address) == entry.Name })
	case entry.Type == pvtz.SRV:
		return slices.ContainsFunc(s.Spec.Ports, func(port v1.ServicePort) bool { return s.isOfficialSRV(entry, port, stem) })
	}
	return false
}

// officialPTRName reverses the numbers of an IPv4 address, or the written digits of an IPv6 address.
func officialPTRName(address pvtz.Entry) string {
	parts := strings.Split(address.Value, ".")
	if address.Type == pvtz.AAAA {
		parts = strings.Split(strings.ReplaceAll(address.Value, ":", ""), "")
	}
	slices.Reverse(parts)
	return strings.Join(parts, ".")
}

// isOfficialSRV looks for the target port, and a target without the zone's name.
func (s subject) isOfficialSRV(entry pvtz.Entry, port v1.ServicePort, stem string) bool {
	name := srvName(port.Name, port.Protocol, stem)
	if entry.Name != name || !strings.HasSuffix(entry.Value, " "+stem) {
		return false
	}
	numbers := s.targetPorts(port)
	// Without endpoints, nothing tells what a named target port stands for.
	return len(numbers) == 0 || slices.ContainsFunc(numbers, func(number int32) bool { return entry == srvEntry(name, number, stem) })
}

func (s subject) targetPorts(port v1.ServicePort) (numbers []int32) {
	if port.TargetPort.Type == intstr.Int {
		return []int32{cmp.Or(port.TargetPort.IntVal, port.Port)}
	}
	for _, slice := range s.slices {
		for _, served := range slice.Ports {
			if served.Port != nil && ptr.Deref(served.Name, "") == port.Name {
				numbers = append(numbers, *served.Port)
			}
		}
	}
	return numbers
}
