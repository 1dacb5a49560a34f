// Package desired turns a Service, its endpoints and the nodes into the state that the engine aims for. It does no I/O.
package desired

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// Policy is what the operator has decided for the whole cluster.
type Policy struct {
	ClusterID, ResourceGroupID string
	DefaultKind                alibaba.Kind
	PodBackends, ForbidPublic  bool
	// TypeAnnotation and IPv6 are the feature gates LoadBalancerTypeAnnotation and IPv6DualStack.
	TypeAnnotation, IPv6 bool
	// MayReuse reports whether a namespace may claim an existing instance, group or address. Nil allows all.
	MayReuse func(namespace string) bool
	// These are the defaults of annotations.
	CompleteAdoption, ReportDrift, GateOnRegistration bool
}

// Cluster is a view of the objects around a Service. What it returns is only read.
type Cluster interface {
	Nodes() []*v1.Node
	// NodesAt lists the nodes with an instance id or internal IPv4 address.
	NodesAt(idOrAddress string) []*v1.Node
	// Node and Pod return nil for what does not exist.
	Node(name string) *v1.Node
	Pod(namespace, name string) *v1.Pod
	HasVirtualNodes() bool
	// ServicesOn lists the Services that use an instance, or ask to. Sees says whether that covers a namespace.
	ServicesOn(instanceID string) []*v1.Service
	Sees(namespace string) bool
	// KeyPair reads a TLS Secret. Its error is shown on the Service.
	KeyPair(namespace, name string) (*lb.KeyPair, error)
}

// EmptyCluster has no nodes or pods, and takes every Secret for good.
type EmptyCluster struct{}

func (EmptyCluster) Nodes() []*v1.Node         { return nil }
func (EmptyCluster) NodesAt(string) []*v1.Node { return nil }
func (EmptyCluster) Node(string) *v1.Node      { return nil }
func (EmptyCluster) Pod(_, _ string) *v1.Pod   { return nil }
func (EmptyCluster) HasVirtualNodes() bool     { return false }

func (EmptyCluster) ServicesOn(string) []*v1.Service { return nil }
func (EmptyCluster) Sees(string) bool                { return false }

func (EmptyCluster) KeyPair(_, _ string) (*lb.KeyPair, error) {
	return &lb.KeyPair{Fingerprint: "unknown"}, nil
}

// Mode says what the backends are.
type Mode string

// The modes. In the first two, pods on virtual nodes are backends beside the nodes.
const (
	ClusterMode Mode = "Cluster"
	LocalMode   Mode = "Local"
	PodMode     Mode = "ENI"
)

// State is the engine's desired state, and what else the Service asks of the controller.
type State struct {
	lb.Desired
	Mode Mode
	// Values are the annotations that have an effect.
	Values setting.Settings
	// TakingOver is set for a Service of the official controller that has no record yet.
	TakingOver bool
	// RecordLost is set for a Service that we have served, and that has neither a record nor its copy.
	RecordLost bool
	// RangesDue is set while stated source ranges have never been enforced.
	RangesDue bool
	// ModeUnknown is set while backend-type cannot be read, and StatusWaits while something that decides the status cannot.
	ModeUnknown, StatusWaits bool
	// Held lists the fields that keep the official behaviour, for the record.
	Held   map[string]string
	IPMode v1.LoadBalancerIPMode

	Paused, ReportDrift, CompleteAdoption, GateOnRegistration bool
	// Undeletable is why the balancer must not be released on the Service's word as it stands.
	Undeletable *problem.Problem
}

type builder struct {
	*State
	policy  Policy
	traits  lb.Traits
	service *v1.Service
	slices  []*discoveryv1.EndpointSlice
	cluster Cluster
	parsed  *annotation.Parsed
	hold    annotation.Hold
	// closed is set if no port may open, as a restriction that the Service states is not in force.
	closed bool
}

// Build works out what a Service asks of a balancer of one kind. Mistakes are in the result's Problems.
func (p Policy) Build(traits lb.Traits, service *v1.Service, endpoints []*discoveryv1.EndpointSlice, cluster Cluster) *State {
	service = applied.Restored(service)
	b := &builder{State: &State{}, policy: p, traits: traits, service: service, slices: endpoints, cluster: cluster}
	b.Owner = lb.Owner{Namespace: service.Namespace, Service: service.Name, ClusterID: p.ClusterID,
		DefaultName: cloudprovider.DefaultLoadBalancerName(service)}
	holds := b.readHistory()
	b.readAnnotations()
	b.buildInstance()
	b.buildSourceRanges()
	b.buildAddress()
	b.checkClaims()
	b.buildPorts()
	b.buildCertificate()
	b.chooseIPMode()
	b.chooseGateMode()
	b.weighMistakes()
	b.findNeighbours()
	b.dateEndpoints()
	b.Held = holds.Active()
	return b.State
}

// Asked stands for what a Service itself asks for. Unlike the hash of its configuration, it does not change with Secrets, nodes or pods.
func (p Policy) Asked(traits lb.Traits, service *v1.Service) string {
	return p.Build(traits, service, nil, EmptyCluster{}).Hash()
}

func (b *builder) report(effect problem.Effect, reason problem.Reason, key setting.Key, format string, args ...any) {
	b.Problems.Add(effect, reason, b.parsed.Field(key), format, args...)
}

func (b *builder) readAnnotations() {
	b.parsed = b.traits.Parse(b.service.Annotations, b.hold)
	b.Values, b.SuspendResets = b.parsed.Values, b.parsed.HasUnknown
	b.OnceSuspended = b.Values.Has(annotation.GracefulShutdown) || b.unreadable(annotation.GracefulShutdown)
	b.Problems.Append(b.parsed.Problems...)
	b.PrivateElsewhere = b.parsed.PrivateElsewhere
	for _, key := range slices.Concat(b.parsed.Invalid, b.parsed.Misspelt) {
		b.Paused = b.Paused || key == annotation.Paused
		if key == annotation.PreserveOnDelete || key == annotation.ID && b.Hint == "" {
			b.Undeletable = new(problem.New(problem.Blocks, problem.InvalidAnnotation, annotation.Of(key), "seems to be meant, but cannot be read; correct or remove it to let the deletion go on"))
		}
	}
	b.bind()
	for _, rule := range slices.Concat(b.traits.In(annotation.Service, ""), b.traits.In(annotation.Backends, "")) {
		if need, idle := b.traits.Unmet(rule, "", b.Values, nil); idle && b.Values.Has(rule.Key) {
			delete(b.Values, rule.Key)
			b.report(problem.Warns, problem.NoEffect, rule.Key, "does nothing without %s", lb.ExplainNeed(need))
		}
	}

	values := b.Values
	b.OwnsListeners = b.ReuseID == "" || values.IsOn(annotation.ForceOverrideListeners)
	b.Paused = b.Paused || values.IsOn(annotation.Paused)
	b.ReportDrift = values[annotation.DriftPolicy] == "report" || b.unreadable(annotation.DriftPolicy) ||
		b.policy.ReportDrift && values[annotation.DriftPolicy] != "repair"
	b.Recreate = values[annotation.Recreate]
	b.Preserve = b.Preserve || values.Has(annotation.PreserveOnDelete)
	b.recallLastWishes()
	if slices.Contains([]string{"false", "off", "no", "0"}, strings.ToLower(values[annotation.PreserveOnDelete])) {
		b.report(problem.Warns, problem.NoEffect, annotation.PreserveOnDelete, "any value preserves the balancer, even this one; remove the annotation to have it deleted with the Service")
	}
	if values[annotation.GracefulShutdown] == setting.Off {
		b.report(problem.Warns, problem.NoEffect, annotation.GracefulShutdown, "cannot be turned off; a terminating pod gets no new connections, and keeps its open ones")
	}
	if values.Has(annotation.TypeKey) && !b.policy.TypeAnnotation && b.traits.Kind != alibaba.NLB {
		b.report(problem.Warns, problem.NoEffect, annotation.TypeKey, "is read only with the feature gate LoadBalancerTypeAnnotation; for an NLB set spec.loadBalancerClass to %s", NLBClass)
	}
	if b.policy.Select(b.service).Refused {
		delete(values, setting.AddressType) // It is meant for another balancer.
		b.Problems.Add(problem.Blocks, problem.ImmutableSetting, "", "the Service has a %s and now asks for another kind or controller; undo that edit, or change its type to ClusterIP and back, which gives it a new address", b.traits.Kind)
	}
}

func (b *builder) buildInstance() {
	b.Instance = b.traits.Pick(b.Values, setting.Instance, "")
	b.Tags = b.Values.Pairs(annotation.Tags)
	if value, preserved := b.Values[annotation.PreserveOnDelete]; preserved && b.ReuseID == "" &&
		!b.held("tag "+model.PreserveTag, value, "is not set, so ccmctl orphans lists the balancer if the Service's finalizer is removed by hand") {
		b.Tags[model.PreserveTag] = "true"
	}
	b.ForbidPublic = b.policy.ForbidPublic
	b.PublishElasticIPs = b.Values.Has(annotation.ExternalIPType)

	b.Defaults = setting.Settings{setting.Name: b.Owner.DefaultName}
	if b.policy.ResourceGroupID != "" {
		b.Defaults[setting.ResourceGroupID] = b.policy.ResourceGroupID
	}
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
		b.Problems.Add(problem.Warns, problem.NoEffect, "spec.ipFamilies", "a %s has one address family, and a new one gets the first; use an NLB for both", b.traits.Kind)
	}
}

// checkClaims enforces which namespaces may use what exists already.
func (b *builder) checkClaims() {
	if b.policy.MayReuse == nil || b.policy.MayReuse(b.service.Namespace) {
		return
	}
	refuse := func(field string) {
		b.Problems.Add(problem.Blocks, problem.Forbidden, field, "the namespace %s may not claim an existing instance, server group or address; the operator allows that with reuseNamespaces", b.service.Namespace)
	}
	if b.ReuseID != "" {
		b.FrozenBackends = true
		refuse(b.parsed.Field(annotation.ID))
	}
	if b.Address != "" && !slices.Contains(b.Published, b.Address) {
		refuse(lb.AddressField)
	}
	if slices.ContainsFunc(setting.Zones(b.Values[setting.ZoneMaps]), func(z setting.Zone) bool { return z.ElasticIP != "" }) {
		refuse(b.parsed.Field(setting.ZoneMaps))
	}
}

func (b *builder) buildCertificate() {
	name := b.Values[annotation.TLSSecret]
	switch {
	case name == "":
	case !b.endsTLS() && !b.unreadable(annotation.ProtocolPort):
		b.report(problem.Warns, problem.NoEffect, annotation.TLSSecret, "does nothing, as no listener of this Service ends TLS%s", annotation.Alternative(annotation.TLSSecret))
	case b.Values.Has(setting.CertID):
		b.report(problem.Waits, problem.InvalidAnnotation, annotation.TLSSecret, "contradicts %s; keep one", setting.CertID)
		b.Waiting = append(b.Waiting, setting.CertID)
	default:
		var err error
		b.UsesSecret = true
		if b.KeyPair, err = b.cluster.KeyPair(b.service.Namespace, name); err != nil {
			b.report(problem.Fails, problem.InvalidCertificate, annotation.TLSSecret, "%v; a certificate that is in use stays", err)
		}
	}
}

// endsTLS reports whether the Service manages a listener that needs a certificate.
func (b *builder) endsTLS() bool {
	return b.OwnsListeners && slices.ContainsFunc(b.Listeners, func(l lb.WantedListener) bool { return l.Port.Protocol.EndsTLS() })
}

func (b *builder) chooseGateMode() {
	mode := b.Values[annotation.GateMode]
	b.GateOnRegistration = mode == "registered" || mode == "" && (b.policy.GateOnRegistration ||
		b.Mode == PodMode && b.held(annotation.Of(annotation.GateMode), "", "readiness gates open on registration, not once the balancer finds a pod healthy"))
}
