package stored

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	kindKey             = "alicloud-ccm.io/kind"
	newRecordAnnotation = "alicloud-ccm.io/new-applied"
)

// movingSamples are in the middle of a move away from their kind.
func movingSamples(phases ...string) (list []sample) {
	for _, kind := range rig.Kinds() {
		for _, phase := range phases {
			list = append(list, sample{name: kind.Word() + "-move-" + strings.ToLower(phase), kind: kind, phase: phase, edits: with(
				classless, rig.ENI, rig.SourceRanges(office), rig.TCPPorts(443), rig.Annotate(kindKey, kind.Word(), rig.TLSSecret, secretName),
				rig.ForKind(clb, "protocol-port", "https:443"), rig.ForKind(nlb, "protocol-port", "tcpssl:443"))})
		}
	}
	return list
}

// startMove takes a sample that is built to its phase.
func (w world) startMove() {
	web, old := w.manifest(), w.record().Instance
	w.Update(web, rig.Unannotate(kindKey), rig.Move(w.kind.Other()), rig.Annotate(rig.Publish, old))
	w.AwaitPhase(web, "Held")
	w.Rest()
	if w.phase != "Held" {
		w.Update(web, rig.Unannotate(rig.Publish))
		w.AwaitPhase(web, "Switched")
	}
	if w.phase == "Retiring" {
		w.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Code: "Forbidden.RAM"})
		w.Update(web, rig.Annotate(rig.Retire, old))
		w.AwaitPhase(web, "Retiring", "RAM")
	}
	w.Rest()
}

// byChance matches what differs from run to run: addresses, times, and the hashes that cover ids.
var byChance = regexp.MustCompile(`("(?:ip|since|configuredAt|hashLabel)":|/(?:new-)?hash=)[^,}\n]*`)

// describeMove lists all that a Service holds of both balancers, apart from what is only meant for people.
func (w world) describeMove() string {
	service := w.service()
	lines := []string{"record " + service.Annotations[rig.RecordAnnotation], "new record " + service.Annotations[newRecordAnnotation]}
	for _, finalizer := range service.Finalizers {
		lines = append(lines, "finalizer "+finalizer)
	}
	for _, key := range slices.Sorted(maps.Keys(service.Labels)) {
		lines = append(lines, "label "+key+"="+service.Labels[key])
	}
	var conditions []string
	for _, c := range service.Status.Conditions {
		if strings.HasPrefix(c.Type, "alicloud-ccm.io/") {
			conditions = append(conditions, "condition "+c.Type+" "+c.Reason+" "+c.Message)
		}
	}
	lines = slices.Concat(lines, slices.Sorted(slices.Values(conditions)), describeCloud(w.Cloud.Snapshot()))
	return byChance.ReplaceAllString(withoutGeneratedIDs(strings.Join(lines, "\n")+"\n"), "$1*")
}

func TestWhatAMoveStoresStaysTheSame(t *testing.T) {
	forSamples(t, movingSamples("Held", "Switched", "Retiring"), func(w world) {
		w.build()
		w.startMove()
		w.expectGolden(w.describeMove())
	})
}

// loadMove returns the two balancers of a saved move.
func (w world) loadMove() (old, fresh rig.Balancer) {
	w.load()
	w.NeverOpen("192.0.2.200", 443)
	return w.BalancerOf(w.manifest()), w.NewBalancer(w.manifest())
}

// expectOnly ends with the Service's deletion, which shows that nothing of the other balancer is left.
func (w world) expectOnly(balancer rig.Balancer) {
	w.T.Helper()
	w.Converge()
	w.Equal("the published address", w.Published(w.manifest()), balancer.Address)
	w.Equal("the instance", w.record().Instance, balancer.ID)
	w.Equal("the finalizers", w.service().Finalizers, []string{rig.Pick(balancer.Kind, rig.CLBFinalizer, rig.NLBFinalizer)})
	w.Equal("the balancers", rig.Balancers(w.Cloud.Snapshot()), []rig.Balancer{balancer})
	w.RemoveAll(w.manifest())
}

func TestUpgradeLeavesAMoveWhereItStands(t *testing.T) {
	marks := func(s *v1.Service) []any { return []any{s.Labels, s.Annotations, s.Finalizers, s.Status.LoadBalancer} }
	forSamples(t, movingSamples("Held", "Switched"), func(w world) {
		w.loadMove()
		before := w.service()
		w.upgrade()
		w.expectNoWrites("of the upgrade")
		w.ExpectFalse(w.manifest(), rig.Moved, w.phase)
		w.Equal("the marks and the address", marks(w.service()), marks(before))

		w.placePod("node-2", "10.1.0.3", "")
		w.Converge()
		w.Equal("the backends", slices.Collect(maps.Values(w.targets())), [][]string{{"10.1.0.3"}, {"10.1.0.3"}})
		w.RemoveAll(w.manifest())
	})
}

func TestMoveIsFinishedAfterAnUpgrade(t *testing.T) {
	forSamples(t, movingSamples("Held", "Switched"), func(w world) {
		old, fresh := w.loadMove()
		// This leaves only the copies in the status to go by.
		w.Replace(w.manifest(), rig.Unannotate(rig.Publish))
		w.Start()
		w.AwaitPhase(w.manifest(), "Switched")
		w.Update(w.manifest(), rig.Annotate(rig.Retire, old.ID))
		w.AwaitPhase(w.manifest(), "Finished")
		w.expectOnly(fresh)
	})
}

func TestRetirementGoesOnAfterAnUpgrade(t *testing.T) {
	forSamples(t, movingSamples("Retiring"), func(w world) {
		_, fresh := w.loadMove()
		w.Update(w.manifest(), rig.Unannotate(rig.MoveTo, rig.Retire))
		w.Start()
		w.AwaitPhase(w.manifest(), "")
		w.expectOnly(fresh)
	})
}

func TestMoveIsTakenBackAfterAnUpgrade(t *testing.T) {
	forSamples(t, movingSamples("Held", "Switched"), func(w world) {
		old, fresh := w.loadMove()
		w.Update(w.manifest(), rig.Unannotate(rig.MoveTo))
		w.Restart()
		if w.phase == "Switched" {
			w.ExpectFalse(w.manifest(), rig.Moved, "Returned")
			w.expectNoWrites("before the new balancer is retired")
			w.Update(w.manifest(), rig.Annotate(rig.Retire, fresh.ID))
		}
		w.AwaitPhase(w.manifest(), "")
		w.expectOnly(old)
	})
}
