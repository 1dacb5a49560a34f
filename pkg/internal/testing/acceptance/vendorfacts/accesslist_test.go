package vendorfacts

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func serviceWithManyRanges(count int) *v1.Service {
	ranges := make([]string, count)
	for i := range ranges {
		ranges[i] = fmt.Sprintf("198.18.%d.%d/32", i/200, i%200)
	}
	return rig.Service(rig.CLB, "web", rig.SourceRanges(ranges...))
}

func TestTheQuotaOfAnAccessListIsNamedBeforeAnyWrite(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		for count, want := range map[int]int{300: 0, 301: 1} {
			web := serviceWithManyRanges(count)
			web.UID = "11111111-2222-3333-4444-555555555555"
			reports, err := r.Reconciler.Preview(r.T.Context(), web)
			r.Must(err)
			warnings := 0
			for _, found := range reports[0].Problems {
				if found.Field == "spec.loadBalancerSourceRanges" && found.Reason == "LimitExceeded" {
					warnings++
				}
			}
			r.Equal(fmt.Sprint("warnings about ", count, " ranges"), warnings, want)
		}
	})
}

func TestMoreRangesThanAnAccessListHoldsWaitForTheQuota(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		web := endsRefused(r, r.Create(serviceWithManyRanges(320)), "QuotaExceeded", "no room for 20 more source ranges", "300 entries")
		r.Equal("listeners", len(r.CLB(web).Listeners), 0)

		r.Cloud.SetQuota(sim.QuotaACLEntries, 500)
		r.Converge()
		endsReady(r, web)
		r.Equal("entries", len(r.Cloud.Snapshot().ACLs[0].Entries), 320)
		r.ExpectTrue(web, rig.SettingsEffective)
	})
}

func TestARaisedQuotaTakesMoreRangesWithoutAWarning(t *testing.T) {
	cloud := sim.Options{Quotas: map[sim.Quota]int{sim.QuotaACLEntries: 500}}
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1, Cloud: cloud}, func(r *rig.Rig) {
		web := endsReady(r, r.Create(serviceWithManyRanges(320)))
		r.Equal("entries", len(r.Cloud.Snapshot().ACLs[0].Entries), 320)
		r.ExpectTrue(web, rig.SettingsEffective)
		r.Equal("warnings", len(r.Events(web, "LimitExceeded")), 0)
	})
}
