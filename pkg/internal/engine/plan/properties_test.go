package plan_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

var seeds = flag.Int("seeds", 300, "the number of random cases for each property, of which -short takes a fifth")

var (
	// The ranges nest and lie apart, and there is a client in each part that they cut the addresses into.
	someRanges = []string{"10.0.0.0/8", "10.1.0.0/16", "10.1.1.0/24", "172.16.0.0/12", "0.0.0.0/0"}
	clients    = []string{"10.2.0.1", "10.1.2.1", "10.1.1.1", "172.16.0.1", "198.51.100.1"}
)

// dice draws Services.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// someOf draws between least and most of the choices.
func someOf[T any](d dice, least, most int, choices ...T) []T {
	var drawn []T
	for _, i := range d.Perm(len(choices))[:least+d.IntN(most-least+1)] {
		drawn = append(drawn, choices[i])
	}
	return drawn
}

// aspects each draw one side of a Service anew.
func (d dice) aspects() []edit {
	return []edit{d.ports, d.mode, d.backends, d.settings, func(w *world) { w.do(ranges(someOf(d, 0, 2, someRanges...)...)) }}
}

func (d dice) ports(w *world) {
	w.do(ports(someOf[int32](d, 1, 3, 80, 81, 443)...))
	var protocols []string
	for i := range w.service.Spec.Ports {
		port := &w.service.Spec.Ports[i]
		port.NodePort += oneOf[int32](d, 0, 0, 0, 1000)
		port.TargetPort = intstr.FromInt32(oneOf[int32](d, 8080, 8080, 8443))
		protocol := oneOf(d, setting.TCP, setting.TCP, setting.UDP, w.TLSProtocol)
		if w.Kind == alibaba.CLB && d.oneIn(2) {
			protocol = map[int32]setting.Protocol{80: setting.HTTP, 81: setting.HTTP, 443: setting.HTTPS}[port.Port]
		}
		port.Protocol = v1.Protocol(protocol.Transport())
		protocols = append(protocols, strings.ToLower(fmt.Sprintf("%s:%d", protocol, port.Port)))
	}
	w.do(annotate(annotation.ProtocolPort, strings.Join(protocols, ",")), annotate(annotation.TLSSecret, "web-tls"))
	w.do(annotate(setting.ForwardPort, ""))
	if slices.Contains(protocols, "http:80") && slices.Contains(protocols, "https:443") && !d.oneIn(3) {
		w.do(annotate(setting.ForwardPort, "80:443"))
	}
}

func (d dice) mode(w *world) {
	w.service.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster
	w.service.Spec.HealthCheckNodePort = 0
	w.do(annotate(annotation.BackendType, ""), oneOf[edit](d, nil, local, podBackends))
}

func (d dice) backends(w *world) {
	w.nodes = someOf(d, 1, 4, 1, 2, 3, 4)
	w.pods = someOf(d, 0, len(w.nodes), w.nodes...)
	w.terminating = someOf(d, 0, len(w.pods), w.pods...)
}

func (d dice) settings(w *world) {
	w.secret = oneOf(d, "first", "second")
	w.do(annotate(setting.Scheduler, oneOf(d, "", "rr", "wrr")))
	w.do(annotate(setting.HealthyThreshold, oneOf(d, "", "4", "5")))
	w.do(annotate(annotation.Tags, oneOf(d, "", "team=a", "team=b,tier=1")))
	drains := d.oneIn(3)
	w.do(annotate(setting.ConnectionDrain, ""), annotate(setting.ConnectionDrainTimeout, ""))
	if drains {
		w.do(annotate(setting.ConnectionDrain, "on"), annotate(setting.ConnectionDrainTimeout, "30"))
	}
}

// change is a Service that was served, and has been edited since.
type change struct {
	*world
	dice
	t      *testing.T
	reused bool
	// before is the Service's spec as it was served, and story describes its world.
	before v1.ServiceSpec
	story  string
}

// forEachChange runs a test on random changes. A seed that fails can be run alone, as a subtest.
func forEachChange(t *testing.T, test func(*change)) {
	count := *seeds
	if testing.Short() {
		count /= 5
	}
	for seed := range count {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(uint64(seed), 0))}
			w := newWorld(kinds[seed%len(kinds)])
			w.BatchSize = oneOf(d, 1, w.BatchSize)
			c := &change{world: w, dice: d, t: t, reused: d.oneIn(3), story: "nothing"}
			if c.reused {
				w.do(reuse)
			}
			w.do(d.aspects()...)
			if !d.oneIn(10) {
				w.sync(t)
				c.before = *w.service.Spec.DeepCopy()
				c.story = w.String()
				w.do(someOf(d, 1, 5, d.aspects()...)...)
			}
			if d.oneIn(3) {
				c.stumble()
			}
			test(c)
		})
	}
}

// stumble applies a plan of which one step fails, so that the cloud has parts of both versions.
func (c *change) stumble() {
	planned := c.plan()
	if len(planned.Steps) == 0 {
		return
	}
	failing := oneOf(c.dice, planned.Steps...)
	c.story += "\nthen:   an attempt that failed to " + words(failing)
	c.cloud.run(planned.Steps, failing, nil)
	c.do(amend(func(b *model.Balancer) { b.History.Displaced = planned.Intent().Displaced }))
}

// anyPlan is mostly the whole plan, and otherwise the one that is left beside a mistake that blocks.
func (c *change) anyPlan() *plan.Plan {
	if c.oneIn(5) {
		c.story += "\nthen:   a mistake that blocks"
		c.do(blocked)
	}
	return c.plan()
}

func (c *change) fatal(fault error, steps []*plan.Step) {
	c.t.Helper()
	c.t.Fatalf("%v\nbefore: %s\nafter:  %s\nsteps:\n\t%s", fault, c.story, c.world, strings.Join(wordsOf(steps), "\n\t"))
}

// holds checks a rule after every step of a plan. There are too many orders to try all,
// so each step in turn runs as early as it may, runs as late as it may, and fails, with the others in a random order.
func (c *change) holds(planned *plan.Plan, rule func(*cloud) error) {
	c.t.Helper()
	try := func(wish []*plan.Step, failing *plan.Step) {
		var done []*plan.Step
		state := c.cloud.fork()
		state.run(permitted(wish), failing, func(step *plan.Step) {
			done = append(done, step)
			if fault := rule(state); fault != nil {
				c.fatal(fmt.Errorf("%w (the step that fails: %v)", fault, failing), done)
			}
		})
	}
	for _, step := range planned.Steps {
		shuffled := someOf(c.dice, len(planned.Steps), len(planned.Steps), planned.Steps...)
		independent := lists.Without(shuffled, func(other *plan.Step) bool { return other == step || follows(other, step) })
		try(slices.Concat([]*plan.Step{step}, shuffled), nil)
		try(slices.Concat(independent, shuffled), nil)
		try(shuffled, step)
	}
}

// permitted returns the order that is nearest to a wish, and has every step once and behind those that it waits for.
func permitted(wish []*plan.Step) []*plan.Step {
	var order []*plan.Step
	var place func(steps []*plan.Step)
	place = func(steps []*plan.Step) {
		for _, step := range steps {
			if slices.Contains(wish, step) && !slices.Contains(order, step) {
				place(step.Needs)
				place(step.After)
				order = append(order, step)
			}
		}
	}
	place(wish)
	return order
}

func portsOf(spec v1.ServiceSpec) []model.Port {
	var found []model.Port
	for _, port := range spec.Ports {
		found = append(found, services.PortOf(port.Protocol, port.Port))
	}
	return found
}

func admits(spec v1.ServiceSpec, client netip.Addr) bool {
	contains := func(text string) bool { return netip.MustParsePrefix(text).Contains(client) }
	return len(spec.LoadBalancerSourceRanges) == 0 || slices.ContainsFunc(spec.LoadBalancerSourceRanges, contains)
}

// invites reports whether a Service has a port, and admits a client.
func invites(spec v1.ServiceSpec, client netip.Addr, port model.Port) bool {
	return admits(spec, client) && slices.Contains(portsOf(spec), port)
}

// visit is a client at a port.
type visit struct {
	client netip.Addr
	port   model.Port
}

// visits lists those at the old and the new ports which pass a test.
func (c *change) visits(test func(visit) bool) []visit {
	var found []visit
	for _, port := range slices.Concat(portsOf(c.before), portsOf(c.service.Spec)) {
		for _, client := range clients {
			found = append(found, visit{netip.MustParseAddr(client), port})
		}
	}
	return lists.Only(found, test)
}

// answers reports whether a member is a pod of the Service, or a node on one of its node ports.
func (w *world) answers(member model.Member) bool {
	if member.Type != model.InstanceMember {
		return slices.ContainsFunc(w.pods, func(pod int) bool { return addressOf(pod) == member.IP })
	}
	exists := slices.ContainsFunc(w.nodes, func(node int) bool { return instanceOf(node) == member.ID })
	return exists && slices.ContainsFunc(w.service.Spec.Ports, func(port v1.ServicePort) bool { return port.NodePort == member.Port })
}

// hasBackends reports whether anything should get the Service's traffic.
func (w *world) hasBackends() bool {
	followsPods := w.service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
	followsPods = followsPods || w.service.Annotations[annotation.Of(annotation.BackendType)] == "eni"
	return !followsPods || len(w.pods) > 0
}

// Only a port that was left closed by a failed replacement takes a second plan.
// What its old listener used must stay until the new one exists, as the old one may have to come back.
func TestOnePlanDoesAllThatIsAsked(t *testing.T) {
	forEachChange(t, func(c *change) {
		first := c.plan()
		reopens := len(plan.Displaced(c.balancer(), c.cloud.Observed)) > 0
		if first.Unfinished != reopens {
			c.fatal(fmt.Errorf("the plan is unfinished: %t, want %t", first.Unfinished, reopens), first.Steps)
		}
		if reopens {
			c.cloud.run(first.Steps, nil, nil)
		}
		c.sync(c.t)
		if left := c.plan().Steps; len(left) > 0 {
			c.fatal(fmt.Errorf("a second plan has %q", wordsOf(left)), first.Steps)
		}
		wrong := c.visits(func(v visit) bool { return c.cloud.lets(v.client, v.port) != invites(c.service.Spec, v.client, v.port) })
		if len(wrong) > 0 {
			c.fatal(fmt.Errorf("access is not as asked for %s at %s", wrong[0].client, wrong[0].port), first.Steps)
		}
		for _, port := range portsOf(c.service.Spec) {
			listener := c.cloud.listenerOn(port)
			receivers := c.cloud.receivers(listener)
			strays := lists.Without(receivers, c.answers)
			if listener.RedirectTo == 0 && (len(strays) > 0 || c.hasBackends() != (len(receivers) > 0)) {
				c.fatal(fmt.Errorf("the port %s leads to %v", port, receivers), first.Steps)
			}
		}
	})
}

// A new port is thus never open under the old ranges, nor a dropped port under the new ones.
func TestNoOrderLetsInAClientThatNeitherServiceInvites(t *testing.T) {
	forEachChange(t, func(c *change) {
		planned := c.anyPlan()
		mistaken := c.balancer().Problems.Blocked()
		uninvited := c.visits(func(v visit) bool {
			// Beside a mistake, a port stays unless it is certainly dropped, and the new ranges then apply to it.
			stays := mistaken && c.cloud.listenerOn(v.port) != nil && admits(c.service.Spec, v.client)
			return !stays && !invites(c.before, v.client, v.port) && !invites(c.service.Spec, v.client, v.port)
		})
		c.holds(planned, func(state *cloud) error {
			for _, v := range uninvited {
				if state.lets(v.client, v.port) {
					return fmt.Errorf("%s can reach %s", v.client, v.port)
				}
			}
			return c.usersPart(state)
		})
	})
}

// A port may be without a listener while that is replaced, since it takes only one.
func TestNoOrderLeavesAServedPortWithoutBackends(t *testing.T) {
	forEachChange(t, func(c *change) {
		serves := func(state *cloud, listener *model.Listener) bool {
			return slices.ContainsFunc(state.receivers(listener), c.answers)
		}
		served := lists.Only(portsOf(c.service.Spec), func(port model.Port) bool {
			listener := c.cloud.listenerOn(port)
			return c.hasBackends() && listener != nil && serves(c.cloud, listener)
		})
		wanted := c.balancer().Listeners
		kept := lists.Only(served, func(port model.Port) bool {
			present := c.cloud.listenerOn(port)
			return slices.ContainsFunc(wanted, func(l model.WantedListener) bool { return l.Port == present.Port && l.RedirectTo == 0 })
		})
		c.holds(c.anyPlan(), func(state *cloud) error {
			for _, port := range served {
				listener := state.listenerOn(port)
				if listener == nil && slices.Contains(kept, port) {
					return fmt.Errorf("the port %s is closed, though its listener can stay", port)
				}
				if listener != nil && listener.RedirectTo == 0 && !serves(state, listener) {
					return fmt.Errorf("the port %s leads to no backend that answers", port)
				}
			}
			return nil
		})
	})
}

func TestNoOrderUsesWhatDoesNotExist(t *testing.T) {
	forEachChange(t, func(c *change) { c.holds(c.anyPlan(), (*cloud).dangling) })
}

// usersPart checks that the user's listener on a reused instance is as it was, and open to all.
func (c *change) usersPart(state *cloud) error {
	if !c.reused {
		return nil
	}
	sameListener := reflect.DeepEqual(state.Listener(usersListener.Port), &usersListener)
	sameGroup := reflect.DeepEqual(state.Group(usersListener.GroupID), c.cloud.Group(usersListener.GroupID))
	if !sameListener || !sameGroup {
		return fmt.Errorf("the user's listener %s or its group has changed", usersListener.Port)
	}
	for _, client := range clients {
		if !state.lets(netip.MustParseAddr(client), usersListener.Port) {
			return fmt.Errorf("%s is shut out of the user's listener", client)
		}
	}
	return nil
}

func TestDeletionTakesAllOfOursAndNothingElse(t *testing.T) {
	forEachChange(t, func(c *change) {
		// A group outlives the deletion if it has a foreign member, unless it is part of an instance that goes.
		var wantMembers []model.Member
		if c.reused {
			wantMembers = append(wantMembers, usersMember)
		}
		if last := len(c.cloud.Groups) - 1; last > 0 && c.oneIn(3) {
			c.cloud.Groups[last].Members = append(slices.Clone(c.cloud.Groups[last].Members), usersMember)
			if c.reused || c.StandaloneGroups {
				wantMembers = append(wantMembers, usersMember)
			}
		}
		shutOut := c.visits(func(v visit) bool { return !c.cloud.lets(v.client, v.port) })
		deletion := c.deletion()
		c.holds(deletion, func(state *cloud) error {
			if slices.ContainsFunc(shutOut, func(v visit) bool { return state.lets(v.client, v.port) }) {
				return errors.New("a client gets in who was shut out")
			}
			return errors.Join(state.dangling(), c.usersPart(state))
		})

		c.cloud.run(deletion.Steps, nil, nil)
		var members []model.Member
		for _, group := range c.cloud.Groups {
			members = append(members, group.Members...)
			if len(group.Members) == 0 || len(group.Tags) > 0 {
				c.fatal(fmt.Errorf("the group %s is left, with the tags %v", group.Name, group.Tags), deletion.Steps)
			}
		}
		ourListeners := lists.Without(c.cloud.Listeners, func(l model.Listener) bool { return l.Port == usersListener.Port })
		left := len(ourListeners) + len(c.cloud.Firewalls) + len(c.cloud.Certificates)
		if left > 0 || !slices.Equal(members, wantMembers) || c.reused != (c.cloud.Instance != nil) {
			c.fatal(fmt.Errorf("the cloud is left with %+v", *c.cloud.Observed), deletion.Steps)
		}
	})
}
