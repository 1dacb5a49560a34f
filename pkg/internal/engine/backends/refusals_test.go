package backends_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

func (b *balancer) refuse(backend model.Backend) {
	b.Refused(b.wanted, map[model.Target]error{backend.Target(false): errors.New("it is stopped")})
}

// sent returns what is left of a plan that adds some backends, as the members of each step.
func (b *balancer) sent(list ...model.Backend) (steps [][]model.Member) {
	planned := &plan.Plan{Steps: []*plan.Step{{Op: &op.WriteMembers{Does: op.VerbAddMembers, Members: membersFor(list)}}}}
	for _, step := range b.SkipRefused(b.wanted, planned).Steps {
		write, _ := step.Op.(*op.WriteMembers)
		steps = append(steps, write.Members)
	}
	return steps
}

func TestARefusedMemberIsSkippedAndExplained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := nodes(2)
		b := newBalancer(list)
		b.refuse(list[0])
		equal(t, "beside another", b.sent(list...), [][]model.Member{membersFor(list[1:])})
		equal(t, "alone", b.sent(list[0]), nil)
		problems, _ := b.Refusals(&network{})
		equal(t, "problems", problems.String(), "the cloud does not take i-0:80: it is stopped")
	})
}

func TestTheWaitsDoubleOnceTheLagIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := nodes(1)[0]
		b := newBalancer([]model.Backend{node})
		var seconds []float64
		for range 12 {
			b.refuse(node)
			_, wait := b.Refusals(&network{})
			seconds = append(seconds, wait.Seconds())
			time.Sleep(wait - time.Millisecond)
			equal(t, "calls just before the try", len(b.sent(node)), 0)
			time.Sleep(time.Millisecond)
			equal(t, "calls when it is due", len(b.sent(node)), 1)
		}
		equal(t, "waits", seconds, []float64{10, 10, 10, 10, 10, 10, 20, 40, 80, 160, 300, 300})
	})
}

func TestARefusalEndsWithItsCause(t *testing.T) {
	first := pod("first", "10.0.0.1")
	for name, change := range map[string]func(*balancer){
		"another pod has the address":  func(b *balancer) { b.wanted.Sets[0].Backends[0] = pod("second", first.IP) },
		"the member was once unwanted": func(b *balancer) { b.sent(nodes(1)...) },
	} {
		b := newBalancer([]model.Backend{first})
		b.refuse(first)
		equal(t, "calls before", len(b.sent(first)), 0)
		change(b)
		equal(t, name, len(b.sent(first)), 1)
	}
}

func TestARefusedMemberLeavesItsPlaceToAnother(t *testing.T) {
	b := newBalancer(nodes(quota + 1))
	chosen, spare := b.ration(false)
	equal(t, "spare before", spare, 1)
	b.refuse(chosen[0][0])
	_, spare = b.ration(false)
	equal(t, "spare after", spare, 0)
}
