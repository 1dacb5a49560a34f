package safety

import (
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func hollowReads() sim.Fault { return sim.Fault{Match: sim.Match{Reads: true}, Hollow: true} }

func TestHollowRepliesAreNoEmptyAccount(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", rig.SourceRanges(office))
		b.never("there was a second balancer", func(s sim.Snapshot) bool { return len(balancers(s)) > 1 })

		hollow := b.Cloud.Inject(hollowReads())
		b.expectNoWrite("a restart, an audit and a deletion", func() {
			b.restart()
			b.audit()
			b.Delete(web)
			b.rest()
		})
		if b.Get(web) == nil {
			b.t.Fatal("the Service went, and left its balancer behind")
		}

		hollow.Remove()
		b.Converge()
		b.expectNothingLeft()
	})
}

// Every read in turn loses its list, and keeps its request id or its count.
func TestRepliesWithoutTheirListAreNoEmptyAccount(t *testing.T) {
	runBoth(t, func(b bench) {
		b.issue()
		web := b.serve("web", rig.SourceRanges(office), b.endsTLS(80), rig.Annotate(tlsSecret, "web-tls"))
		b.answer(func(a *sim.Answers) { a.HollowEvery = 1 })
		b.expectNoWrite("restarts", func() {
			for range 3 {
				b.restart()
			}
		})
		b.expectAllTrue(web)
		b.removeAll(web)
	})
}

func TestListsThatAreLeftOutAreEmpty(t *testing.T) {
	runBoth(t, func(b bench) {
		b.answer(func(a *sim.Answers) { a.OmitsEmptyLists = true })
		b.issue()
		web := b.serve("web", rig.ENI, rig.SourceRanges(office), b.endsTLS(80), rig.Annotate(tlsSecret, "web-tls"))
		b.expectNoWrite("a restart", b.restart)
		b.removeAll(web)
	})
}
