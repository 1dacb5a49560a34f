package selftest

import (
	"slices"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
)

// ledger is what a run's own exchanges tell of the resources that it made, whatever lists show.
type ledger struct {
	// open lists what was created and not deleted.
	open []leftover
	// doubt is set if a creation may have gone through without telling its id.
	doubt bool
	// lastCreation is when the last one that is open or in doubt ended.
	lastCreation time.Time
}

// lifecycle names the calls that begin and end a resource which can outlast its balancer.
type lifecycle struct {
	kind           alibaba.Kind
	asset          driver.AssetType
	create, delete openapi.Action
	// id is the field of the creation's reply, and the parameter of the deletion.
	id string
}

func lifecycles() []lifecycle {
	return []lifecycle{
		{alibaba.CLB, driver.InstanceAsset, "slb:CreateLoadBalancer", "slb:DeleteLoadBalancer", "LoadBalancerId"},
		{alibaba.CLB, driver.AccessListAsset, "slb:CreateAccessControlList", "slb:DeleteAccessControlList", "AclId"},
		{alibaba.CLB, driver.CertificateAsset, "slb:UploadServerCertificate", "slb:DeleteServerCertificate", "ServerCertificateId"},
		{alibaba.NLB, driver.InstanceAsset, "nlb:CreateLoadBalancer", "nlb:DeleteLoadBalancer", "LoadBalancerId"},
		{alibaba.NLB, driver.GroupAsset, "nlb:CreateServerGroup", "nlb:DeleteServerGroup", "ServerGroupId"},
		{alibaba.NLB, driver.SecurityGroupAsset, "ecs:CreateSecurityGroup", "ecs:DeleteSecurityGroup", "SecurityGroupId"},
		{alibaba.NLB, driver.CertificateAsset, "cas:UploadUserCertificate", "cas:DeleteUserCertificate", "CertId"},
	}
}

func (r *Recorder) ledger() ledger {
	var l ledger
	exchanges := r.all()
	for _, life := range lifecycles() {
		for _, x := range exchanges {
			if x.action != life.create {
				continue
			}
			id := createdID(x, life.id)
			deletes := func(later exchange) bool {
				return later.action == life.delete && later.succeeded() && later.params[life.id] == id
			}
			switch {
			case id == "" && !x.mayHaveApplied():
				continue
			case id == "":
				l.doubt = true
			case slices.ContainsFunc(exchanges, deletes):
				continue
			default:
				l.open = append(l.open, leftover{kind: life.kind, Asset: driver.Asset{Type: life.asset, ID: id}})
			}
			if x.end().After(l.lastCreation) {
				l.lastCreation = x.end()
			}
		}
	}
	return l
}

// askedToDelete reports whether a deletion of a resource was sent, however that ended.
func (r *Recorder) askedToDelete(id string) bool {
	return slices.ContainsFunc(r.all(), func(x exchange) bool {
		return slices.ContainsFunc(lifecycles(), func(life lifecycle) bool { return x.action == life.delete && x.params[life.id] == id })
	})
}

// createdID allows for the NLB's spelling, LoadbalancerId.
func createdID(x exchange, field string) string {
	for name := range x.fields {
		if x.succeeded() && strings.EqualFold(name, field) {
			return x.field(name)
		}
	}
	return ""
}
