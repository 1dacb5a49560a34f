// Package services turns a Service into the model of a balancer, and decides from its record what a sync may write. It does no I/O.
package services

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// State is what a Service asks of one balancer: the engine's model, and what else it asks of the controller.
type State struct {
	model.Balancer
	Kind alibaba.Kind
	Side applied.Side
	Mode endpoints.Mode
	// Values are the annotations that have an effect.
	Values setting.Settings
	IPMode v1.LoadBalancerIPMode
	// DrainTime is how long a pod is kept for OpenKruise after its last new connection.
	DrainTime time.Duration
	// ModeUnknown is set while backend-type cannot be read, and StatusWaits while something that decides the status cannot.
	ModeUnknown, StatusWaits                                  bool
	Paused, ReportDrift, CompleteAdoption, GateOnRegistration bool
	// Undeletable is why the balancer must not be released on the Service's word as it stands.
	Undeletable *problem.Problem

	// Record is the stored one.
	Record applied.Record
	// TakingOver is set for a Service of the official controller that has no record yet.
	TakingOver bool
	// RecordLost is set for a Service that we have served, and that has neither a record nor its copy.
	RecordLost bool
	// RangesDue is set while stated source ranges have never been enforced.
	RangesDue bool
	// Held lists the fields that keep the official behaviour, for the record.
	Held map[string]string

	// FormerAddress is a spec.loadBalancerIP that is meant for the other balancer of a move, or was.
	FormerAddress string
	// Particular has the annotations that reach only the new balancer of a move.
	Particular map[string]string
	// Seeking is what the Service may be after, should it have no instance.
	Seeking Seeking

	// Feeds are where a Gateway's listeners lead. With NeedsVPCRanges, their modes depend on VPCRanges, which are empty if not known.
	Feeds          []Feed
	NeedsVPCRanges bool
	VPCRanges      []netip.Prefix
	routing        standin.Routing

	Governed Governed
	// reading has the annotations for this kind, before the policies.
	reading annotation.Reading
	// layers are those of the settings that steer the controller.
	layers setting.Layers
}

type builder struct {
	*State
	policy Policy
	traits Product
	// service is the view of this balancer, and selection has all the Service's.
	service   *v1.Service
	selection Selection
	slices    []*discoveryv1.EndpointSlice
	cluster   Cluster
	parsed    *annotation.Parsed
	holds     *applied.Holds
	// closed is set if no port may open, as a restriction that the Service states is not in force.
	closed bool
	// isGateway is set if the Service is a stand-in.
	isGateway bool
}

// Build works out what a Service asks of a balancer of one kind. Mistakes are in the result's Problems.
func (p Policy) Build(product Product, service *v1.Service, endpointSlices []*discoveryv1.EndpointSlice, cluster Cluster) *State {
	b := p.newBuilder(product, applied.Restored(service), endpointSlices, cluster)
	if b.isGateway {
		b.routing = cluster.Routing(service)
		b.Problems.Append(b.routing.Problems...)
	}
	b.readHistory()
	b.govern()
	b.readAnnotations()
	b.buildInstance()
	b.buildOwnClass()
	b.buildSourceRanges()
	b.buildAddress()
	b.checkLimits()
	b.buildPorts()
	b.buildCertificate()
	b.chooseIPMode()
	b.chooseGateMode()
	b.weighMistakes()
	b.findNeighbours()
	b.Held = b.holds.Active()
	b.History = b.Record.History()
	b.Explained = b.explained()
	b.KeepTags = b.SuspendResets || slices.Contains(b.Waiting, annotation.Tags)
	b.Revision = b.revision()
	b.Problems = b.attributed(b.Problems)
	return b.State
}

func (p Policy) newBuilder(product Product, service *v1.Service, endpointSlices []*discoveryv1.EndpointSlice, cluster Cluster) *builder {
	b := &builder{State: &State{Kind: product.Kind}, policy: p, traits: product, slices: endpointSlices, cluster: cluster}
	b.isGateway = standin.Is(service)
	b.selection = p.Select(service)
	b.Side = b.selection.Of(product.Kind).Side
	b.service = b.Side.View(service)
	b.readForKind(service)
	b.Owner = p.ownerOf(product.Kind, service)
	b.WeighsFirewalls = b.selection.Moving()
	return b
}

// Asked is the revision of what a Service itself asks for. A policy is no part of that, so a new one is no edit.
func (p Policy) Asked(product Product, service *v1.Service) string {
	p.Policies = nil
	p.ungoverned = true
	return p.BuildAlone(product, service).Revision
}

// BuildAlone is Build for what a Service itself asks for, whatever the Secrets, nodes and pods around it.
func (p Policy) BuildAlone(product Product, service *v1.Service) *State {
	return p.Build(product, service, nil, emptyCluster{})
}

func (b *builder) report(effect problem.Effect, reason problem.Reason, key setting.Key, format string, args ...any) {
	b.Problems.Add(effect, reason, b.parsed.Field(key), format, args...)
}

func (b *builder) readAnnotations() {
	b.parsed = b.traits.Annotations.Parse(b.Governed.Annotations, b.holdOwn)
	if b.isGateway {
		b.dropServiceSettings()
	}
	b.parsed.Problems.Append(b.reading.Slips...)
	b.parsed.Misspelt = append(b.parsed.Misspelt, b.reading.Misspelt...)
	b.parsed.HasUnknown = b.parsed.HasUnknown || len(b.reading.Slips) > 0
	b.Values = b.parsed.Values
	b.SuspendResets = b.parsed.HasUnknown
	builtIn := b.traits.Defaults(annotation.Service, "").With(b.traits.Defaults(annotation.Backends, ""))
	b.layers = setting.Layers{setting.BuiltIn: builtIn, setting.Cluster: b.policy.Defaults, setting.Object: b.Values}
	b.Problems.Append(b.parsed.Problems...)
	b.PrivateElsewhere = b.parsed.PrivateElsewhere
	for _, key := range slices.Concat(b.parsed.Invalid, b.parsed.Misspelt) {
		b.Paused = b.Paused || key == annotation.Paused
		if key == annotation.PreserveOnDelete || key == annotation.ID && b.LastID == "" {
			b.Undeletable = new(problem.New(problem.Blocks, problem.InvalidAnnotation, annotation.Of(key),
				"seems to be meant, but cannot be read; correct or remove it to let the deletion go on"))
		}
	}
	b.bind()
	for _, rule := range slices.Concat(b.traits.In(annotation.Service, ""), b.traits.In(annotation.Backends, "")) {
		if need, idle := b.traits.Unmet(rule, "", b.Values, nil); idle && b.Values.Has(rule.Key) {
			delete(b.Values, rule.Key)
			b.report(problem.Warns, problem.NoEffect, rule.Key, "does nothing without %s", need)
		}
	}

	values := b.Values
	b.OwnsListeners = b.ReuseID == "" || values.IsOn(annotation.ForceOverrideListeners)
	b.Paused = b.Paused || values.IsOn(annotation.Paused)
	b.ReportDrift = b.layers.Get(annotation.DriftPolicy) == "report" || b.unreadable(annotation.DriftPolicy)
	drainSeconds, _ := b.layers.Merged().Int(annotation.DrainTime)
	b.DrainTime = time.Duration(drainSeconds) * time.Second
	b.Recreate = values.List(annotation.Recreate)
	b.readReclaim()
	b.Preserve = b.Preserve || values.Has(annotation.PreserveOnDelete)
	b.recallLastWishes()
	if slices.Contains([]string{"false", "off", "no", "0"}, strings.ToLower(values[annotation.PreserveOnDelete])) {
		b.report(problem.Warns, problem.NoEffect, annotation.PreserveOnDelete,
			"any value preserves the balancer, even this one; remove the annotation to have it deleted with the Service")
	}
	if values[annotation.GracefulShutdown] == setting.Off {
		b.report(problem.Warns, problem.NoEffect, annotation.GracefulShutdown,
			"cannot be turned off; a terminating pod gets no new connections, and keeps its open ones")
	}
	if values.Has(annotation.TypeKey) && !b.policy.TypeAnnotation && b.traits.Kind != alibaba.NLB && applied.OwnClassKind(b.service) == "" {
		b.report(problem.Warns, problem.NoEffect, annotation.TypeKey,
			"is read only with the feature gate LoadBalancerTypeAnnotation; for an NLB set spec.loadBalancerClass to %s", NLBClass)
	}
	if b.policy.NoPrivateZone && b.word(annotation.PrivateDNSNames) != "" {
		b.report(problem.Warns, problem.NoEffect, annotation.PrivateDNSNames,
			"does nothing, as the controller runs without pvtz in --controllers, which only a full installation can have")
	}
	if !b.isGateway {
		b.Problems.Append(PinnedKind(b.service)...)
	}
	if len(b.Published) == 0 && b.Side == applied.Old && b.Record.Instance == "" {
		b.Problems.Append(b.traits.Annotations.Unmatched(b.service.Annotations, b.Governed.Annotations)...)
	}
	if b.selection.Of(b.Kind).Role == Kept {
		delete(values, setting.AddressType) // It is meant for another balancer.
		b.Problems.Add(problem.Blocks, problem.ImmutableSetting, "",
			"the Service has a %s and now asks for another kind or controller; "+
				"undo that edit; %s changes the kind without an outage, and the type ClusterIP and back does either with one",
			b.traits.Kind, annotation.MoveTo)
	}
}

func (b *builder) buildInstance() {
	b.Instance = b.traits.Pick(b.Values, setting.Instance, "")
	b.mergeTags()
	if value, preserved := b.Values[annotation.PreserveOnDelete]; preserved && b.ReuseID == "" &&
		!b.held("tag "+model.PreserveTag, value,
			"is not set, so ccmctl orphans lists the balancer if the Service's finalizer is removed by hand") {
		b.Tags[model.PreserveTag] = "true"
	}
	b.PublishElasticIPs = b.Values.Has(annotation.ExternalIPType)

	b.Defaults = b.traits.Pick(b.policy.Defaults, setting.Instance, "")
	b.Defaults[setting.Name] = b.Owner.DefaultName
	families := b.service.Spec.IPFamilies
	dualStack, err := b.traits.Get(setting.IPVersion).Type.Parse("DualStack")
	switch {
	case !slices.Contains(families, v1.IPv6Protocol):
	case err == nil:
		b.Defaults[setting.IPVersion] = dualStack
		policy := b.service.Spec.IPFamilyPolicy
		needed := slices.ContainsFunc([]setting.Key{setting.IPVersion, setting.IPv6AddressType, annotation.BackendIPVersion}, b.Values.Has)
		b.IPv6Optional = policy != nil && *policy == v1.IPFamilyPolicyPreferDualStack && len(families) > 1 && !needed
	case families[0] == v1.IPv6Protocol:
		b.Defaults[setting.IPVersion] = "ipv6"
	}
	if err != nil && len(families) > 1 && !b.Instance.Has(setting.IPVersion) {
		b.Problems.Add(problem.Warns, problem.NoEffect, "spec.ipFamilies",
			"a %s has one address family, and a new one gets the first; use an NLB for both", b.traits.Kind)
	}
}

func (b *builder) chooseGateMode() {
	mode, origin := b.layers.Lookup(annotation.GateMode)
	b.GateOnRegistration = mode == "registered"
	if !b.GateOnRegistration && origin < setting.Object && b.Mode == endpoints.PodMode {
		b.GateOnRegistration = b.held(annotation.Of(annotation.GateMode), "",
			"readiness gates open on registration, not once the balancer finds a pod healthy")
	}
}
