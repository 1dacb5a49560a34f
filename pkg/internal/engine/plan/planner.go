package plan

import (
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// planner builds one plan. Its methods are spread over several files, one for each kind of resource.
type planner struct {
	input
	plan *Plan
	// only is set if the plan is limited to some essentials.
	only *Essentials

	// created is the creation of the instance, and ready the last step before it takes listeners.
	created, ready *Step
	creation       *op.CreateInstance
	// restrictions must succeed before a port opens.
	restrictions []*Step
	// privacy makes the instance private, which must succeed before a new port opens.
	privacy []*Step
	// widenings let more clients reach every port.
	widenings []*Step
	// closed is set if no port may open, as the instance lacks a restriction that the owner states.
	closed bool
	// bound makes the balancer public, by an elastic IP.
	bound *Step
	// firewall is the id of the one in use.
	firewall string
	secrets  secretPlans
	groups   []plannedGroup
	// evictions make room in the quota of backends.
	evictions []*Step
	// displaced listeners are gone, and nothing has taken their place yet.
	displaced []model.Listener
	// unexplained lists the values that the owner does not ask for, and may have asked for before its history was lost.
	unexplained []string
	// releases maps the id of a group to the steps that take listeners off it.
	releases map[string][]*Step
	// listenerSteps change or delete existing listeners, and detached changes the instance's firewalls.
	listenerSteps []*Step
	detached      *Step
}

func newPlanner(in input) *planner {
	plan := &Plan{input: in, FailedPorts: map[model.Port]problem.Reason{}}
	p := &planner{input: in, plan: plan, releases: map[string][]*Step{}}
	p.secrets = p.newSecretPlans()
	return p
}

// New works out the steps that bring the cloud to the desired state. It makes before it breaks:
// a group is filled before a listener points at it, and access is restricted before a port opens.
func New(traits model.Traits, desired *model.Balancer, observed *model.Observed) *Plan {
	p := newPlanner(input{traits, desired, observed})
	p.plan.Admitted = p.admitInstance()
	if !p.plan.Admitted {
		return p.plan
	}
	if instance := observed.Instance; instance != nil && instance.Failed && !p.reused() && !p.blocked() && !p.unclaimed() {
		// It never served and never will. Waiting for it fails, and that brings the sync which creates another.
		p.deleteInstance(instance)
		return p.plan
	}
	p.displaced = Displaced(desired, observed)
	p.planCreation()
	p.planFirewall()
	p.planInstance()
	p.planTags()
	p.planAddress()
	p.planUploads()
	p.planGroups()
	if desired.OwnsListeners {
		p.planListeners()
		p.bindAfterListeners()
		p.changeGroupsOnceLeft()
	}
	p.restrictFirstMembers()
	p.widenAfterClosing()
	// What a displaced listener used must stay, as it may have to come back.
	p.plan.Unfinished = len(p.displaced) > 0
	if !p.plan.Unfinished {
		p.planStaleGroups()
		p.planStaleFirewalls()
		p.planStaleCertificates()
	}
	p.planInheritance()
	p.explainLostRecord()
	p.explainPrivateIPv6()

	p.plan.closed = p.closed || p.blocked()
	if p.blocked() && p.unclaimed() {
		return &Plan{input: p.input, Problems: p.plan.Problems}
	}
	if p.blocked() {
		return p.plan.limitedTo(despiteMistakes())
	}
	return p.plan.finish()
}

func (p *planner) blocked() bool { return p.desired.Problems.Blocked() || p.plan.Problems.Blocked() }

// mistake is the effect of a setting that cannot be had.
// It keeps a new balancer from starting out wrong, and holds up nothing else of one that serves.
func (p *planner) mistake() problem.Effect {
	if len(p.desired.Published) == 0 || p.observed.Instance == nil {
		return problem.Blocks
	}
	return problem.Waits
}

func (p *planner) add(step *Step) *Step {
	p.plan.Steps = append(p.plan.Steps, step)
	return step
}

func (p *planner) fail(about problem.Path, err error) *Step {
	return p.add(&Step{Op: &op.Fail{About: about, Err: err}, Resource: string(about)})
}

// report adds a problem. In its format, {owner} stands for the owner's kind.
func (p *planner) report(effect problem.Effect, reason problem.Reason, about problem.Path, format string, args ...any) {
	p.advise(0, effect, reason, about, format, args...)
}

// advise is report with a remedy.
func (p *planner) advise(remedy problem.Remedy, effect problem.Effect, reason problem.Reason, about problem.Path, format string,
	args ...any) {
	p.plan.Problems.Append(problem.At(effect, reason, about, p.worded(format), args...).With(remedy))
}

func (p *planner) worded(format string) string {
	return strings.ReplaceAll(format, "{owner}", p.owner().Kind)
}

func (p *planner) owner() model.Owner { return p.desired.Owner }

// mine reports whether a name or description is the owner's, or that of a former owner of its instance.
func (p *planner) mine(text string) bool {
	if !p.inherits() {
		return p.owner().Owns(text)
	}
	_, named := p.owner().Naming.Parse(text)
	return named
}

func (p *planner) reused() bool { return p.desired.Reused() }

// A plan shows these names in place of the ids of what it creates.
const (
	newFirewall    = "(new firewall)"
	newCertificate = "(new certificate)"
)

func missing(what, name string) []model.Change { return []model.Change{{Field: what, Wanted: name}} }
func surplus(what, name string) []model.Change { return []model.Change{{Field: what, Found: name}} }
