package lb

import (
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// planner builds one plan. Its methods are spread over the plan_ files, one for each kind of resource.
type planner struct {
	Traits
	desired  *Desired
	observed *Observed
	plan     *Plan
	// only is set if the plan is limited to some essentials.
	only *Essentials

	// created is the creation of the instance, and ready the last step before it takes listeners.
	created, ready *Step
	// guards must succeed before a port opens.
	guards []*Step
	// privacy makes the instance private, which must succeed before a new port opens.
	privacy []*Step
	// widenings let more clients reach every port.
	widenings []*Step
	// closed is set if no port may open, as the instance lacks a restriction that the Service states.
	closed bool
	// bound makes the balancer public, by an elastic IP.
	bound *Step
	// firewall and certificate are the ids, or placeholders, of those in use.
	firewall, certificate string
	uploaded              *Step
	groups                []plannedGroup
	// evictions make room in the quota of backends.
	evictions []*Step
	// displaced listeners are gone, and nothing has taken their place yet.
	displaced []Listener
	// unexplained lists the values that the Service does not ask for, and may have asked for before its record was lost.
	unexplained []string
	// releases maps the id of a group to the steps that take listeners off it.
	releases map[string][]*Step
	// listenerSteps change or delete existing listeners, and detached changes the instance's firewalls.
	listenerSteps []*Step
	detached      *Step
}

func newPlanner(traits Traits, desired *Desired, observed *Observed) *planner {
	return &planner{Traits: traits, desired: desired, observed: observed,
		plan: &Plan{FailedPorts: map[Port]problem.Reason{}}, releases: map[string][]*Step{}}
}

// NewPlan works out the steps that bring the cloud to the desired state. It makes before it breaks:
// a group is filled before a listener points at it, and access is restricted before a port opens.
func NewPlan(traits Traits, desired *Desired, observed *Observed) *Plan {
	p := newPlanner(traits, desired, observed)
	if p.plan.Admitted = p.admitInstance(); !p.plan.Admitted {
		return p.plan
	}
	if instance := observed.Instance; instance != nil && instance.Failed && !p.reused() && !p.blocked() {
		// It never served and never will. Waiting for it fails, and that brings the sync which creates another.
		p.deleteInstance(instance)
		return p.plan
	}
	p.displaced = p.stillDisplaced(fromNotes(desired.Record.Notes.Displaced))
	p.planCreation()
	p.planFirewall()
	p.planInstance()
	p.planTags()
	p.planAddress()
	p.planUpload()
	p.planGroups()
	if desired.OwnsListeners {
		p.planListeners()
		p.bindAfterListeners()
	}
	p.guardFirstMembers()
	p.widenAfterClosing()
	// What a displaced listener used must stay, as it may have to come back.
	p.plan.unfinished = len(p.displaced) > 0
	if !p.plan.unfinished {
		p.planStaleGroups()
		p.planStaleFirewalls()
		p.planStaleCertificates()
	}
	p.explainLostRecord()
	p.explainPrivateIPv6()

	p.plan.closed = p.closed || p.blocked()
	if p.blocked() {
		return p.plan.limitedTo(traits, desired, observed, despiteMistakes())
	}
	return p.plan.finish()
}

func (p *planner) blocked() bool { return p.desired.Problems.Blocked() || p.plan.Problems.Blocked() }

// mistake is the effect of a setting that cannot be had. It keeps a new Service from starting out wrong, and holds up nothing else of one that serves.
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

func (p *planner) fail(resource string, err error) *Step {
	return p.add(&Step{Op: Fail, Resource: resource, Err: err})
}

func (p *planner) report(effect problem.Effect, reason problem.Reason, key setting.Key, format string, args ...any) {
	field := ""
	if key != "" {
		field = annotation.Of(key)
	}
	p.plan.Problems.Add(effect, reason, field, format, args...)
}

func (p *planner) mine(text string) bool { return p.Mine(p.desired.Owner, text) }

func (p *planner) reused() bool { return p.desired.ReuseID != "" }

// placeholder stands for the id of something that an earlier step creates.
func placeholder(what string) string { return "(new " + what + ")" }

func isPlaceholder(id string) bool { return strings.HasPrefix(id, "(new ") }

func missing(what, name string) []Change { return []Change{{Field: what, Wanted: name}} }
func surplus(what, name string) []Change { return []Change{{Field: what, Found: name}} }
