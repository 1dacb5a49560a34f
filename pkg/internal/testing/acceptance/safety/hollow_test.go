package safety

import (
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func hollowReads() sim.Fault { return sim.Fault{Match: sim.Match{Reads: true}, Hollow: true} }

func TestHollowRepliesAreNoEmptyAccount(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.SourceRanges(office))
		r.Never("there was a second balancer", func(s sim.Snapshot) bool { return len(rig.Balancers(s)) > 1 })

		hollow := r.Cloud.Inject(hollowReads())
		r.ExpectNoWrite(func() {
			r.Restart()
			r.AuditAndRest()
			r.Delete(web)
			r.Rest()
		})
		if r.Get(web) == nil {
			r.T.Fatal("the Service went, and left its balancer behind")
		}

		hollow.Remove()
		r.Converge()
		r.ExpectNothingLeft()
	})
}

// Every read in turn loses its list, and keeps its request id or its count.
func TestRepliesWithoutTheirListAreNoEmptyAccount(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		issue(r)
		web := r.Serve("web", rig.SourceRanges(office), r.EndTLS(80), rig.Annotate(rig.TLSSecret, "web-tls"))
		setAnswers(r, func(a *sim.Answers) { a.HollowEvery = 1 })
		r.ExpectNoWrite(func() {
			for range 3 {
				r.Restart()
			}
		})
		r.ExpectAllTrue(web)
		r.RemoveAll(web)
	})
}

func TestListsThatAreLeftOutAreEmpty(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		setAnswers(r, func(a *sim.Answers) { a.OmitsEmptyLists = true })
		issue(r)
		web := r.Serve("web", rig.ENI, rig.SourceRanges(office), r.EndTLS(80), rig.Annotate(rig.TLSSecret, "web-tls"))
		r.ExpectNoWrite(r.Restart)
		r.RemoveAll(web)
	})
}
