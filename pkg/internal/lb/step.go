package lb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Op is what a step does.
type Op string

// The operations.
const (
	CreateInstance    Op = "create instance"
	AwaitInstance     Op = "wait for instance"
	UpdateInstance    Op = "update instance"
	UnprotectInstance Op = "unprotect instance"
	TagInstance       Op = "tag instance"
	UntagInstance     Op = "untag instance"
	DeleteInstance    Op = "delete instance"

	CreateGroup   Op = "create server group"
	UpdateGroup   Op = "update server group"
	TagGroup      Op = "tag server group"
	UntagGroup    Op = "untag server group"
	DeleteGroup   Op = "delete server group"
	AddMembers    Op = "add backends"
	UpdateMembers Op = "update backends"
	RemoveMembers Op = "remove backends"

	VerifyListener Op = "verify listener"
	CreateListener Op = "create listener"
	UpdateListener Op = "update listener"
	StartListener  Op = "start listener"
	DeleteListener Op = "delete listener"

	CreateFirewall Op = "create firewall"
	AddSources     Op = "add source rules"
	RemoveSources  Op = "remove source rules"
	DeleteFirewall Op = "delete firewall"

	BindAddress       Op = "bind elastic IP"
	UnbindAddress     Op = "unbind elastic IP"
	UploadCertificate Op = "upload certificate"
	DeleteCertificate Op = "delete certificate"

	// Fail stands for something that is known not to work, so that the steps which need it are skipped.
	Fail Op = "fail"
)

// Writes reports whether the operation changes the cloud.
func (op Op) Writes() bool { return op != AwaitInstance && op != VerifyListener && op != Fail }

// OnMembers reports whether the operation changes only the members of a group.
func (op Op) OnMembers() bool { return op == AddMembers || op == UpdateMembers || op == RemoveMembers }

// creates reports whether repeating the operation could make a duplicate.
func (op Op) creates() bool {
	return op == CreateInstance || op == CreateGroup || op == CreateFirewall || op == UploadCertificate
}

func (op Op) deletes() bool {
	return op == DeleteInstance || op == DeleteGroup || op == DeleteListener || op == DeleteFirewall || op == DeleteCertificate
}

// Removes reports whether the operation takes something away.
func (op Op) Removes() bool { return op.deletes() || op == RemoveMembers || op == RemoveSources }

// Change is one field that differs.
type Change struct {
	// Resource is filled in when changes of several steps are listed together.
	Resource string `json:"resource,omitempty"`
	Field    string `json:"field"`
	Found    string `json:"found"`
	Wanted   string `json:"wanted"`
}

func (c Change) String() string {
	text := fmt.Sprintf("%s: wanted %s, found %s", c.Field, orNone(c.Wanted), orNone(c.Found))
	return strings.TrimSpace(c.Resource + " " + text)
}

func orNone(value string) string {
	if value == "" {
		return "none"
	}
	return value
}

// Step is one cloud call, with its wait. Which fields count depends on Op.
type Step struct {
	Op Op
	// Resource and Changes describe the step to people.
	Resource string
	Changes  []Change
	// Disruptive steps interrupt traffic.
	Disruptive bool

	Listener Listener
	// Group has no members; those to send are in Members.
	Group   Group
	Members []Member
	// Settings are the values to write, Found the resource's present ones, and Wanted all that are asked for.
	Settings, Found, Wanted setting.Settings
	// Action is the Update of the rules of Settings.
	Action  string
	Tags    map[string]string
	Sources []SourceRule
	// ID names a firewall, a certificate or an elastic IP, and Name a new certificate or an address.
	ID, Name string
	KeyPair  *KeyPair
	// Token makes the creation of an instance safe to repeat.
	Token string
	// Fallback replaces some Settings of a new instance, if the cloud refuses it as it is.
	Fallback setting.Settings
	// All makes UnprotectInstance allow edits too.
	All bool
	Err error

	// makes is the placeholder by which later steps refer to what this one creates.
	makes string
	// needs must have succeeded before the step; after must only have ended.
	needs, after []*Step
	// replaces lists the deletions that make way for a new listener, and successor is the creation that follows a deletion.
	replaces  []*Step
	successor *Step
	// reopens is set on the steps that end the interruption of a port, which must not be interrupted themselves.
	reopens bool
	// forMembers is set on a change of a group that goes wherever changes of its members go.
	forMembers bool
	// withheld steps are left out of the finished plan.
	withheld bool
	// awaited is set on the creation of a listener that is no drift, as it has never existed.
	awaited bool
	// abandons is set on the removal of working members from a group of ours that no listener is left on.
	abandons bool
	// whenFilled holds the step back unless its group has one of these members.
	whenFilled map[Target]bool
	// empties is set if the step takes out the last member that gets traffic, and shared if the group is not ours.
	empties, shared bool
}

func (s *Step) String() string { return strings.TrimSpace(string(s.Op) + " " + s.Resource) }

func (s *Step) need(steps ...*Step) *Step {
	s.needs = appendSteps(s.needs, steps)
	return s
}

func (s *Step) follow(steps ...*Step) *Step {
	s.after = appendSteps(s.after, steps)
	return s
}

// dependsOn reports whether a step is another, or cannot run before it.
func (s *Step) dependsOn(other *Step) bool {
	return s == other || slices.ContainsFunc(slices.Concat(s.needs, s.after), func(earlier *Step) bool { return earlier.dependsOn(other) })
}

// appendSteps skips nil, which stands for a step that was not needed.
func appendSteps(list, steps []*Step) []*Step {
	for _, step := range steps {
		if step != nil {
			list = append(list, step)
		}
	}
	return list
}

// Plan is the difference between desired and observed, computed without I/O.
type Plan struct {
	// Steps are in an order in which they can be carried out.
	Steps    []*Step
	Problems problem.List
	// Foreign lists what others added to our resources. It is reported and left.
	Foreign []Change
	// FailedPorts cannot be served, for a reason found while planning.
	FailedPorts map[Port]problem.Reason
	// Lingering lists the settings that are no longer asked for, but still have a value of ours.
	Lingering []setting.Key
	// Admitted is set unless the instance is lost, or may not be reused.
	Admitted bool
	// GroupIDs holds, for each wanted group, the id of the existing one.
	GroupIDs []string
	// Unexplained is set while the cloud has settings that only the lost record could account for.
	Unexplained bool

	// Guarded lists the ports that lead to the Service only once its restrictions are in force.
	Guarded []Port

	// closed is set if no port may open.
	closed bool
	// unfinished is set if there is more to plan once the steps are done.
	unfinished bool
}

// Only returns the plan without the steps that keep rejects, and without those that need them.
func (p *Plan) Only(keep func(*Step) bool) *Plan {
	filtered := *p
	filtered.Steps = nil
	kept := map[*Step]bool{}
	for _, step := range p.Steps {
		if keep(step) && !slices.ContainsFunc(step.needs, func(need *Step) bool { return !kept[need] }) {
			kept[step] = true
			filtered.Steps = append(filtered.Steps, step)
		}
	}
	return &filtered
}

// MembersOnly keeps the steps on the members of existing groups.
func (p *Plan) MembersOnly() *Plan {
	return p.Only(func(s *Step) bool { return s.Op.OnMembers() || s.forMembers })
}

// Writes lists the steps that change the cloud.
func (p *Plan) Writes() []*Step {
	return slices.DeleteFunc(slices.Clone(p.Steps), func(s *Step) bool { return !s.Op.Writes() })
}

func (p *Plan) has(test func(*Step) bool) bool { return slices.ContainsFunc(p.Steps, test) }

// finish orders the steps, and leaves out those that are withheld.
func (p *Plan) finish() *Plan {
	p.Steps = sortSteps(p.Steps)
	return p.Only(func(s *Step) bool { return !s.withheld })
}

// sortSteps puts every step behind those that it waits for, and otherwise keeps the order.
func sortSteps(steps []*Step) []*Step {
	sorted := make([]*Step, 0, len(steps))
	seen := make(map[*Step]bool, len(steps))
	var visit func(*Step)
	visit = func(step *Step) {
		if seen[step] {
			return
		}
		seen[step] = true
		for _, earlier := range slices.Concat(step.needs, step.after) {
			visit(earlier)
		}
		sorted = append(sorted, step)
	}
	for _, step := range steps {
		visit(step)
	}
	return sorted
}
