package observe_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

const lag = observe.ReadLag

var (
	errRefused   = errors.New("refused")
	errUnknown   = driver.ErrUnsettled
	errThrottled = &openapi.Error{Code: "Throttling.User", Status: 400}
	errNotFound  = &openapi.Error{Code: "BackendServer.NotFound", Status: 400}
	errConflict  = &openapi.Error{Code: "ListenerAlreadyExists", Status: 400}
)

// nameIsMark is a naming scheme in which a resource has the name of its owner.
type nameIsMark struct{ model.Naming }

func (nameIsMark) Owns(owner model.Owner, text string) bool { return text == owner.Name }

// balancer is one owner with its cache. Its clock is simulated, so a sleep takes no time.
type balancer struct {
	*observe.Cache
	t      *testing.T
	reader *observe.Reader
	wanted *model.Balancer
}

// run starts a test with a cache that has read the instance lb-1, whose one group has the member a.
func run(t *testing.T, name string, test func(*balancer)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			reader := &observe.Reader{Traits: model.Traits{Rules: setting.NewRules()}, Journal: observe.NewJournal(lag)}
			b := &balancer{t: t, reader: reader}
			test(b.other("web", ""))
		})
	})
}

// other is a second owner, or the first one after its cache was dropped.
func (b *balancer) other(name, reuseID string) *balancer {
	wanted := &model.Balancer{Owner: model.Owner{Name: name, DefaultName: "a-" + name, Naming: nameIsMark{}}, ReuseID: reuseID}
	other := &balancer{Cache: b.reader.NewCache(), t: b.t, reader: b.reader, wanted: wanted}
	other.read(cloud("a"))
	return other
}

func members(ids ...string) (all []model.Member) {
	for _, id := range ids {
		all = append(all, model.Member{Target: model.Target{Type: model.InstanceMember, ID: id, Port: 80}, Weight: 100})
	}
	return all
}

// cloud is a read that shows some members.
func cloud(ids ...string) *model.Observed {
	return &model.Observed{Instance: &model.Instance{ID: "lb-1"}, Groups: []model.Group{{ID: "g-1", Name: "web", Members: members(ids...)}}}
}

var listener = model.Listener{Port: model.Port{Protocol: setting.TCP, Number: 80}, Description: "web", GroupID: "g-1"}

func listening(observed *model.Observed) *model.Observed {
	observed.Listeners = []model.Listener{listener}
	return observed
}

func add(id string) op.Op {
	return &op.WriteMembers{Does: op.VerbAddMembers, Group: model.Group{ID: "g-1"}, Members: members(id)}
}

func remove(id string) op.Op {
	return &op.WriteMembers{Does: op.VerbRemoveMembers, Group: model.Group{ID: "g-1"}, Members: members(id)}
}

func (b *balancer) read(observed *model.Observed) { b.Take(b.wanted, b.Begin(), observed) }

func (b *balancer) write(operation op.Op) {
	b.Wrote(b.wanted, operation, op.Result{}, "lb-1")
	b.Ended(b.wanted, operation, "g-1", nil)
}

func (b *balancer) fail(operation op.Op, err error) { b.Ended(b.wanted, operation, "g-1", err) }

func (b *balancer) equal(what string, got, want any) {
	b.t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty())
	if diff != "" {
		b.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (b *balancer) expectMembers(ids ...string) {
	b.t.Helper()
	b.equal("members", b.Observed().Group("g-1").Members, members(ids...))
}

// expectDoubts checks that the state is under these doubts for a whole lag, and under no other.
func (b *balancer) expectDoubts(doubts ...observe.Doubt) {
	b.t.Helper()
	got, want := map[observe.Doubt]time.Duration{}, map[observe.Doubt]time.Duration{}
	for doubt := observe.UnseenResource; doubt <= observe.PredecessorConfiguration; doubt++ {
		got[doubt] = b.Wait(doubt)
		want[doubt] = 0
		if slices.Contains(doubts, doubt) {
			want[doubt] = lag
		}
	}
	b.equal("waits by doubt", got, want)
}

func TestTheJournalBringsAReadUpToDate(t *testing.T) {
	run(t, "a write needs no read, and leaves earlier states alone", func(b *balancer) {
		before := b.Observed()
		b.write(add("b"))
		b.expectMembers("a", "b")
		b.equal("the earlier state", before.Groups, cloud("a").Groups)
	})
	run(t, "a read that shows the write raises no doubt", func(b *balancer) {
		b.write(add("b"))
		b.read(cloud("a", "b"))
		b.expectMembers("a", "b")
		b.expectDoubts()
	})
	run(t, "a read that lags gets the writes in their order", func(b *balancer) {
		b.write(add("b"))
		b.write(remove("a"))
		b.write(add("c"))
		b.write(remove("b"))
		b.read(cloud("a"))
		b.expectMembers("c")
		b.expectDoubts(observe.UndoneWrite)
	})
	run(t, "a read is believed after the lag, and no sooner", func(b *balancer) {
		b.write(add("b"))
		time.Sleep(lag - time.Second)
		b.read(cloud("a"))
		b.expectMembers("a", "b")
		b.equal("wait", b.Wait(observe.UndoneWrite), time.Second)
		time.Sleep(time.Second)
		b.read(cloud("a"))
		b.expectMembers("a")
		b.expectDoubts()
	})
	run(t, "a slow read counts from its start", func(b *balancer) {
		ticket := b.Begin()
		b.write(add("b"))
		time.Sleep(2 * lag)
		b.Take(b.wanted, ticket, cloud("a"))
		b.expectMembers("a", "b")
	})
	run(t, "a read of members alone is brought up to date too", func(b *balancer) {
		b.write(add("b"))
		b.TakeMembers(b.wanted, b.Begin(), cloud("c").Groups)
		b.expectMembers("c", "b")
	})
	run(t, "the journal outlasts the cache", func(b *balancer) {
		b.write(add("b"))
		b.other("web", "").expectMembers("a", "b")
	})
	run(t, "only neighbours on a reused instance see each other's writes", func(b *balancer) {
		b.other("shop", "lb-1").write(&op.CreateListener{Listener: listener})
		b.equal("a neighbour's listeners", b.other("blog", "lb-1").Observed().Listeners, []model.Listener{listener})
		b.equal("a stranger's listeners", len(b.other("mail", "").Observed().Listeners), 0)
	})
	run(t, "a write to one instance says nothing of its successor", func(b *balancer) {
		b.write(&op.CreateListener{Listener: listener})
		b.read(&model.Observed{Instance: &model.Instance{ID: "lb-2"}})
		b.equal("listeners", len(b.Observed().Listeners), 0)
	})
	run(t, "a removal with an unknown outcome cancels an addition", func(b *balancer) {
		b.write(add("b"))
		b.fail(remove("b"), errUnknown)
		b.read(cloud("a"))
		b.expectMembers("a")
	})
	run(t, "an addition with an unknown outcome leaves a removal standing", func(b *balancer) {
		b.write(remove("a"))
		b.fail(add("a"), errUnknown)
		b.read(cloud("a"))
		b.expectMembers()
	})
	run(t, "a conflict shows that a deleted listener has a successor", func(b *balancer) {
		b.write(&op.DeleteListener{Listener: listener})
		b.read(listening(cloud()))
		b.equal("listeners before", len(b.Observed().Listeners), 0)
		b.fail(&op.CreateListener{Listener: listener}, errConflict)
		b.read(listening(cloud()))
		b.equal("listeners after", len(b.Observed().Listeners), 1)
	})
}

func TestOverlappingReads(t *testing.T) {
	for name, order := range map[string][]int{"in order": {0, 1}, "overtaken": {1, 0}} {
		run(t, "the one begun last counts, "+name, func(b *balancer) {
			tickets := []observe.Ticket{b.Begin(), b.Begin()}
			reads := []*model.Observed{cloud("early"), cloud("late")}
			for _, i := range order {
				b.Take(b.wanted, tickets[i], reads[i])
			}
			b.expectMembers("late")
		})
	}
	run(t, "Spoil reaches a read that is under way, and no later one", func(b *balancer) {
		ticket := b.Begin()
		b.Spoil()
		b.Take(b.wanted, ticket, cloud("a"))
		b.equal("serves after that read", b.Serves(b.wanted), false)
		b.read(cloud("a"))
		b.equal("serves after the next", b.Serves(b.wanted), true)
	})
	run(t, "a read of one instance does not serve for another", func(b *balancer) {
		b.wanted.ReuseID = "lb-2"
		b.equal("serves", b.Serves(b.wanted), false)
	})
}

func TestWhatAFailurePutsInDoubt(t *testing.T) {
	type doubts = []observe.Doubt
	const resource, value, rules = observe.UnseenResource, observe.UnseenSetting, observe.UnseenRules
	for name, row := range map[string]struct {
		tried  op.Op
		err    error
		stale  bool
		doubts doubts
	}{
		"a success":                   {&op.UpdateInstance{}, nil, false, nil},
		"a check that writes nothing": {&op.VerifyListener{}, errRefused, false, nil},
		"a refused creation":          {&op.CreateGroup{}, errRefused, true, nil},
		"an unsettled update":         {&op.UpdateInstance{}, errUnknown, true, doubts{value}},
		"an unsettled creation":       {&op.CreateGroup{}, errUnknown, true, doubts{value, resource}},
		"an unsettled listener":       {&op.CreateListener{}, errUnknown, true, doubts{value, resource}},
		"refused rules":               {&op.WriteSources{}, errRefused, true, doubts{rules}},
		"unsettled rules":             {&op.WriteSources{}, errUnknown, true, doubts{rules, value}},
		"an unsettled revocation":     {&op.WriteSources{Remove: true}, errUnknown, true, doubts{rules, value, resource}},
		"throttled members":           {add("b"), errThrottled, false, nil},
		"refused members":             {add("b"), errRefused, true, nil},
	} {
		run(t, name, func(b *balancer) {
			b.fail(row.tried, row.err)
			b.equal("stale", b.Stale(), row.stale)
			b.read(cloud("a"))
			b.expectDoubts(row.doubts...)
			time.Sleep(lag)
			b.expectDoubts(row.doubts...)
			b.read(cloud("a"))
			b.expectDoubts()
		})
	}
}

func TestWhatANewLeaderDoubts(t *testing.T) {
	const ofMembers, ofTheRest = observe.PredecessorMembers, observe.PredecessorConfiguration
	run(t, "nothing without a balancer", func(b *balancer) {
		b.Inherit(model.History{}, time.Now())
		b.expectDoubts()
	})
	run(t, "only the members of one that was configured long ago", func(b *balancer) {
		b.Inherit(model.History{InstanceID: "lb-1", Complete: true, ConfiguredAt: time.Now().Add(-lag)}, time.Now())
		b.expectDoubts(ofMembers)
	})
	run(t, "a recent configuration, until a read shows it", func(b *balancer) {
		b.Inherit(model.History{InstanceID: "lb-1", Complete: true, ConfiguredAt: time.Now().Add(time.Hour)}, time.Now())
		b.expectDoubts(ofMembers, ofTheRest)
		b.CaughtUp()
		b.expectDoubts(ofMembers)
	})
	run(t, "all of an unfinished creation", func(b *balancer) {
		b.Inherit(model.History{Creating: true}, time.Now())
		b.expectDoubts(ofMembers, ofTheRest, observe.UnseenResource)
		b.equal("the token may be used", b.TokenMayBeUsed(), true)
		time.Sleep(10 * time.Minute)
		b.equal("the token may be used much later", b.TokenMayBeUsed(), false)
	})
}

func TestAMissingGroup(t *testing.T) {
	run(t, "is waited for once", func(b *balancer) {
		lacking := func() *model.Observed { return listening(&model.Observed{Instance: &model.Instance{ID: "lb-1"}}) }
		b.read(lacking())
		b.expectDoubts(observe.UnseenResource)
		time.Sleep(lag)
		b.read(lacking())
		b.expectDoubts()
	})
}

func TestWhenMembersMustBeReadAgain(t *testing.T) {
	for name, row := range map[string]struct {
		act  func(*balancer)
		wait time.Duration
	}{
		"not after a success":           {func(b *balancer) { b.write(add("b")) }, 0},
		"not after a call never served": {func(b *balancer) { b.fail(add("b"), errThrottled) }, 0},
		"after an unknown outcome":      {func(b *balancer) { b.fail(remove("a"), errUnknown) }, lag},
		"after a member was not found":  {func(b *balancer) { b.fail(remove("a"), errNotFound) }, lag},
		"not for one that is refused": {func(b *balancer) {
			b.fail(add("b"), errNotFound)
			b.Refused(members("b")[0].Target)
		}, 0},
	} {
		run(t, name, func(b *balancer) {
			row.act(b)
			b.equal("wait", b.UntilMembersSeen(), row.wait)
			time.Sleep(lag)
			b.read(cloud("a"))
			b.equal("wait after the lag", b.UntilMembersSeen(), time.Duration(0))
		})
	}
}
