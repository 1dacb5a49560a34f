// Package applied reads and writes what the controller stores on a Service: its own
// record, and the labels and finalizers, which are the official controller's except on our own classes.
package applied

import (
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// Version is the format of the record. Every later release must read each earlier format whole.
const Version = 1

// Record is the value of the annotation alicloud-ccm.io/applied. Whoever can edit the Service
// can edit it, so it is only a hint: ownership is proven in the cloud.
type Record struct {
	Version int       `json:"v"`
	UID     types.UID `json:"uid"`
	// Format 1 has room for one balancer.
	Part
	// Adopted is set from the takeover of a Service until its configuration is first edited.
	Adopted bool `json:"adopted,omitempty"`
	// Held maps each field that keeps the official behaviour to a digest of its value at takeover.
	Held map[string]string `json:"held,omitempty"`

	// Notes are kept only with the copy in the status.
	Notes Notes `json:"-"`
}

// Part is what a record says of one balancer.
type Part struct {
	// Instance is the balancer that the Service is bound to, and Reused says that it is the user's.
	Instance string `json:"instance,omitempty"`
	Reused   bool   `json:"reused,omitempty"`
	// Creating seeds the client token of a creation whose outcome is not recorded yet.
	Creating string `json:"creating,omitempty"`
	// Hash stands for the last configuration that was applied in full. It is empty while a creation or an edit is unfinished.
	Hash string `json:"hash,omitempty"`
	// Settings, Tags and SharedGroups are what we may have to undo. They are noted before they are applied.
	Settings     []setting.Key `json:"settings,omitempty"`
	Tags         []string      `json:"tags,omitempty"`
	SharedGroups []string      `json:"sharedGroups,omitempty"`
	// Firewall and Certificates say that resources of that kind may exist for the Service.
	Firewall     bool `json:"firewall,omitempty"`
	Certificates bool `json:"certificates,omitempty"`
	// ElasticIP is the address that was bound for spec.loadBalancerIP.
	ElasticIP string `json:"elasticIP,omitempty"`
}

// Read returns the record of a Service. One that is damaged, or was copied from another
// Service, counts as none. One from a later release is an error, so that it is not overwritten.
func Read(service *v1.Service) (record Record, found bool, err error) {
	empty := Record{Version: Version, UID: service.UID}
	text := []byte(service.Annotations[annotation.Record])
	var head struct {
		Version int       `json:"v"`
		UID     types.UID `json:"uid"`
	}
	readable := json.Unmarshal(text, &head) == nil
	if !readable || head.UID != service.UID || head.Version < 1 {
		return empty, false, nil
	}
	if head.Version > Version {
		return empty, false, fmt.Errorf(
			"the record has format %d, from a later release; upgrade the controller, or remove the annotation", head.Version)
	}
	readable = json.Unmarshal(text, &record) == nil
	if !readable {
		return empty, false, nil
	}
	if kept, copied := readCopy(service); copied {
		record = kept.merged(record, service)
	}
	return record, true, nil
}

// ReadCopied returns a record that came with the manifest of another Service.
func ReadCopied(service *v1.Service) (record Record, copied bool) {
	err := json.Unmarshal([]byte(service.Annotations[annotation.Record]), &record)
	if err != nil || record.UID == "" || record.UID == service.UID {
		return Record{}, false
	}
	return record, true
}

// String is the value of the annotation.
func (r Record) String() string {
	text, _ := json.Marshal(r) // Strings and booleans always encode.
	return string(text)
}
