package loadbalancer

import (
	"errors"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

// blame turns "not found" into the user's mistake if an annotation names the missing resource.
// Any other such answer may come from a stale view, and is worth another attempt.
func (r *Report) blame(failure lb.StepResult) error {
	refusal, ok := errors.AsType[*openapi.Error](failure.Err)
	if !ok || !openapi.IsNotFound(failure.Err) {
		return failure.Err
	}
	d := r.Desired
	suspects := map[string][]annotation.Key{
		"vswitch": {annotation.VSwitchID, annotation.ZoneMaps}, "allocationid": {annotation.ZoneMaps},
		"bandwidthpackage": {annotation.BandwidthPackageID}, "resourcegroup": {annotation.ResourceGroupID},
		"securitypolicy": {"tls-cipher-policy"}, "cacertificate": {"cacert-id"},
		"certificate": {annotation.DomainExtensions, annotation.AdditionalCertIDs, annotation.CertID},
	}
	// What the controller has just made itself may only be late to show.
	if len(d.SourceRanges) == 0 {
		suspects["acl"], suspects["securitygroup"] = []annotation.Key{annotation.ACLID}, []annotation.Key{annotation.SecurityGroupIDs}
	}
	var fields []string
	for resource, keys := range suspects {
		for _, key := range keys {
			if strings.Contains(strings.ToLower(refusal.Code), resource) && d.Values.Has(key) && failure.Settings.Has(key) {
				fields = append(fields, key.Annotation())
			}
		}
	}
	if len(fields) == 0 {
		return failure.Err
	}
	slices.Sort(fields)
	return problem.New(problem.Fails, problem.CloudRefused, strings.Join(slices.Compact(fields), " or "), "%v; correct the Service", failure.Err)
}
