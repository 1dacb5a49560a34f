package rollouts

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// slowCall is nearly as long as the client waits for an answer.
const slowCall = 15 * time.Second

// twoPorts is a Service with a group for each of the ports 80 and 81, and three pods in each.
type twoPorts struct {
	*rig.Rig
	web  *v1.Service
	pods []discoveryv1.Endpoint
}

func serveTwoPorts(r *rig.Rig) twoPorts {
	s := twoPorts{Rig: r}
	for i := range 3 {
		s.pods = append(s.pods, r.Pod("node-1", fmt.Sprint("10.1.0.", i+1)))
	}
	other := rig.TCP(81)
	other.TargetPort = intstr.FromInt32(8081)
	s.web = r.CreateWithPods("web", s.pods, rig.ENI, rig.Ports(rig.TCP(80), other))
	r.AwaitReady(s.web)
	r.OutlastLag()
	r.Cloud.ResetCalls()
	return s
}

// meanwhile changes the cluster and lets a time pass, without waiting for the controller to come to rest.
func (s twoPorts) meanwhile(passes time.Duration, change func()) {
	s.Hurry(change)
	time.Sleep(passes)
}

func (s twoPorts) setPods(passes time.Duration, pods ...discoveryv1.Endpoint) {
	s.meanwhile(passes, func() { s.SetEndpoints(s.web, pods...) })
}

// expectPods looks at a group as it is at this moment.
func (s twoPorts) expectPods(port int, addresses ...string) {
	s.T.Helper()
	var found []string
	for _, backend := range s.GroupBehind(port).Backends {
		found = append(found, backend.IP)
	}
	slices.Sort(found)
	s.Equal(fmt.Sprint("the pods behind port ", port), found, addresses)
}

func (s twoPorts) slowOnce(match sim.Match) *sim.Injection {
	return s.Cloud.Inject(sim.Fault{Match: match, Times: 1, Delay: slowCall})
}

func (s twoPorts) removalFrom(port int) sim.Match {
	return sim.Match{Action: s.RemoveAction(), Params: map[string]string{s.GroupParam(): s.GroupBehind(port).ID}}
}

func TestPodLeavesWhileAnEditIsBeingWritten(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		rules := rig.Pick(r.Kind, "AddAccessControlListEntry", "AuthorizeSecurityGroup")
		slow := s.slowOnce(sim.Match{Action: rules})
		s.meanwhile(2*time.Second, func() { r.Update(s.web, rig.SourceRanges("203.0.113.0/24")) })
		r.Equal("the slow writes on the wire", slow.Hits(), 1)

		s.setPods(4*time.Second, s.pods[1:]...)
		s.expectPods(80, "10.1.0.2", "10.1.0.3")
		s.expectPods(81, "10.1.0.2", "10.1.0.3")

		r.Converge()
		r.ExpectAllTrue(s.web)
		r.ExpectOpen("198.51.100.1")
		r.Equal("the removals", r.Calls(r.RemoveAction()), 2)
		r.Equal("the writes of the rules", r.Calls(rules), 1)
		r.Equal("whether the edit counts as applied", rig.HashMatches(r.Get(s.web)), true)
	})
}

// A CLB takes one write at a time, so only an NLB's groups can pass each other.
func TestPodLeavesOneGroupWhileAnotherIsBeingWritten(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		s.slowOnce(s.removalFrom(81))
		s.setPods(4*time.Second, s.pods[1:]...)
		s.setPods(4*time.Second, s.pods[2:]...)
		s.expectPods(80, "10.1.0.3")
		s.expectPods(81, "10.1.0.1", "10.1.0.2", "10.1.0.3")

		// The slow group catches up as soon as it is free.
		time.Sleep(slowCall)
		s.expectPods(81, "10.1.0.3")
		r.Converge()
		r.ExpectAllTrue(s.web)
		r.Equal("the writes", r.WriteCounts(), map[string]int{r.RemoveAction(): 4})
	})
}

func TestPodThatReturnsDuringItsRemovalIsAddedAgain(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		s.slowOnce(s.removalFrom(81))
		s.setPods(4*time.Second, s.pods[1:]...)
		s.setPods(slowCall+4*time.Second, s.pods...)
		s.expectPods(80, "10.1.0.1", "10.1.0.2", "10.1.0.3")
		s.expectPods(81, "10.1.0.1", "10.1.0.2", "10.1.0.3")
	})
}

func TestPodsLeaveWhileANewOneIsBeingLookedUp(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		added := r.Pod("node-1", "10.1.0.4")
		r.OutlastLag()
		s.slowOnce(sim.Match{Action: "DescribeNetworkInterfaces"})
		s.setPods(6*time.Second, s.pods[1], s.pods[2], added)
		s.expectPods(80, "10.1.0.2", "10.1.0.3")
		s.setPods(4*time.Second, s.pods[2], added)
		s.expectPods(80, "10.1.0.3")

		time.Sleep(slowCall)
		s.expectPods(80, "10.1.0.3", "10.1.0.4")
		s.expectPods(81, "10.1.0.3", "10.1.0.4")
		r.ExpectAllTrue(s.web)
		r.Equal("the lookups", r.Calls("DescribeNetworkInterfaces"), 1)
	})
}

func TestAuditThatReadsSlowlyBringsNoPodBack(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		slow := s.slowOnce(sim.Match{Action: rig.Pick(r.Kind, "DescribeVServerGroups", "ListServerGroups")})
		s.meanwhile(time.Second, r.Controller.Audit)
		r.Equal("the slow reads on the wire", slow.Hits(), 1)
		s.setPods(4*time.Second, s.pods[1:]...)
		s.expectPods(80, "10.1.0.2", "10.1.0.3")

		r.Converge()
		r.ExpectAllTrue(s.web)
		r.Equal("the writes", r.WriteCounts(), map[string]int{r.RemoveAction(): 2})
		r.Equal("the reports of drift", len(r.Events(s.web, "DriftRepaired")), 0)
	})
}

func TestDeletionWaitsForTheWriteOfMembersOnTheWire(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		s.slowOnce(s.removalFrom(81))
		s.setPods(4*time.Second, s.pods[1:]...)
		s.meanwhile(4*time.Second, func() { r.Delete(s.web) })
		r.Equal("the deletions of the instance", r.Calls("DeleteLoadBalancer"), 0)
		r.Converge()
		r.ExpectGone(s.web)
		r.ExpectNothingLeft()
	})
}

// Each sync finds the other's lane busy. That must not call for further syncs past the backoff.
func TestGroupsThatKeepFailingBackOff(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		r.Cloud.Inject(sim.Fault{Match: s.removalFrom(80), Delay: 3 * time.Second, Code: "Forbidden.NoPermission"})
		r.Cloud.Inject(sim.Fault{Match: s.removalFrom(81), Delay: 7 * time.Second, Code: "Forbidden.NoPermission"})
		s.setPods(4*time.Second, s.pods[1:]...)
		s.setPods(30*time.Minute, s.pods[2:]...)
		r.Cloud.ResetCalls()
		time.Sleep(30 * time.Minute)
		// The longest backoff is five minutes.
		if calls := r.Calls(r.RemoveAction()); calls == 0 || calls > 2*6 {
			r.T.Errorf("the two groups were tried %d times in half an hour", calls)
		}
	})
}

// Under the policy "report", members that differ while pods stay the same are drift. A removal that has failed is none.
func TestSuccessInOneGroupDoesNotHideTheFailureInAnother(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		r.Update(s.web, rig.Annotate("alicloud-ccm.io/drift-policy", "report"))
		r.OutlastLag()
		r.Cloud.Inject(sim.Fault{Match: s.removalFrom(80), Times: 1, Delay: 5 * time.Second, Code: "QuotaExceeded.Unheard"})
		r.Cloud.Inject(sim.Fault{Match: s.removalFrom(81), Times: 1, Code: "QuotaExceeded.Unheard"})
		s.slowOnce(s.removalFrom(81))
		s.setPods(2*time.Second, s.pods[1:]...)
		// The same pods in another order bring a second sync, which takes the group that has failed first.
		s.setPods(time.Minute, s.pods[2], s.pods[1])
		s.expectPods(80, "10.1.0.2", "10.1.0.3")
		s.expectPods(81, "10.1.0.2", "10.1.0.3")
		r.ExpectAllTrue(s.web)
	})
}

func TestSlowSyncOfMembersLeavesANewerWishToPreserve(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := serveTwoPorts(r)
		s.slowOnce(s.removalFrom(81))
		s.setPods(2*time.Second, s.pods[1:]...)
		// A later sync would mend the note, so every version of the Service counts.
		versions, err := r.Client.CoreV1().Services(s.web.Namespace).Watch(r.T.Context(), metav1.ListOptions{})
		r.Must(err)
		s.meanwhile(slowCall, func() { r.Update(s.web, rig.Annotate("preserve-lb-on-delete", "true")) })
		r.Converge()
		versions.Stop()
		var noted []bool
		for version := range versions.ResultChan() {
			note := meta.FindStatusCondition(version.Object.(*v1.Service).Status.Conditions, "alicloud-ccm.io/Applied").Message
			noted = append(noted, strings.Contains(note, `"preserve":true`))
		}
		r.Equal("whether the wish was noted, over time", slices.Compact(noted), []bool{false, true})
	})
}
