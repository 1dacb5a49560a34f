// Package dnsnames works out which DNS records the Services and Gateways of a cluster should have in a private zone,
// and what must change for that. Only Read and Survey call the cloud.
//
// All names are relative to the zone. They are planned by stem: the name of a Service with all names below it, or one claimed name.
// An owner is a Service, or the stand-in of a Gateway.
package dnsnames

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
)

const serviceSuffix = ".svc"

// StemOf is the name of a Service in the zone. For a stand-in it is a key that no record has.
func StemOf(service cache.ObjectName) string {
	return service.Name + "." + service.Namespace + serviceSuffix
}

func stemOfOwner(owner *v1.Service) string { return StemOf(cache.MetaObjectToName(owner)) }

// ServiceAt returns the Service that a name, or a name above it, would belong to.
func ServiceAt(name string) (service cache.ObjectName, ok bool) {
	labels := strings.Split(name, ".")
	if len(labels) < 3 || !strings.HasSuffix(name, serviceSuffix) {
		return service, false
	}
	return cache.NewObjectName(labels[len(labels)-2], labels[len(labels)-3]), true
}

// stemOfRecord files the official controller's PTR records, which are named by an address, with the Service that they point to.
func stemOfRecord(record pvtz.Record) string {
	name := record.Name
	if record.Type == pvtz.PTR && record.Remark == OfficialRemark && strings.HasSuffix(record.Value, serviceSuffix) {
		name = record.Value
	}
	if service, ok := ServiceAt(name); ok {
		return StemOf(service)
	}
	return record.Name
}

// FullName is as far as a name can be completed: the zone's name is empty if it may not be read.
func FullName(name, zone string) string {
	if zone == "" {
		return name
	}
	return name + "." + zone
}
