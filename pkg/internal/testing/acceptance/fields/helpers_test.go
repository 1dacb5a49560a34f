package fields

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	clb, nlb = alibaba.CLB, alibaba.NLB
)

// bench is a rig with one node, for Services of one kind.
type bench struct {
	*rig.Rig
	t    *testing.T
	kind alibaba.Kind
}

func run(t *testing.T, kind alibaba.Kind, test func(bench)) {
	t.Helper()
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1, TLSSecrets: true}, func(t *testing.T, r *rig.Rig) { test(bench{r, t, kind}) })
}

func runBoth(t *testing.T, test func(bench)) {
	t.Helper()
	t.Parallel()
	for _, kind := range []alibaba.Kind{clb, nlb} {
		t.Run(string(kind), func(t *testing.T) { run(t, kind, test) })
	}
}

func (b bench) web(edits ...rig.Edit) *v1.Service {
	b.t.Helper()
	return b.Create(rig.Service(b.kind, "web", edits...))
}

// pick chooses by the kind.
func pick[T any](b bench, forCLB, forNLB T) T {
	if b.kind == clb {
		return forCLB
	}
	return forNLB
}

func (b bench) equal(what string, got, want any) {
	b.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		b.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// ready waits out retries, and returns the Service.
func (b bench) ready(s *v1.Service) *v1.Service {
	b.t.Helper()
	b.Converge()
	b.Expect(s, service.Ready, metav1.ConditionTrue, "")
	return b.Get(s)
}

func (b bench) refused(s *v1.Service, reason string, texts ...string) {
	b.t.Helper()
	b.Expect(s, service.Ready, metav1.ConditionFalse, reason, texts...)
}

func (b bench) warned(s *v1.Service, reason string, texts ...string) {
	b.t.Helper()
	b.Expect(s, service.SettingsEffective, metav1.ConditionFalse, reason, texts...)
}

func (b bench) unwarned(s *v1.Service) {
	b.t.Helper()
	b.Expect(s, service.SettingsEffective, metav1.ConditionTrue, "")
}

func (b bench) deleteAll(s *v1.Service) {
	b.t.Helper()
	b.Delete(s)
	b.Converge()
	if held, left := b.Get(s), b.Cloud.Leftovers(); held != nil || len(left) > 0 {
		b.t.Fatalf("after the deletion: %v in the cloud, and the Service %v", left, held)
	}
}

func listeners(snapshot sim.Snapshot) (all []sim.Listener) {
	for _, instance := range snapshot.CLBs {
		all = append(all, instance.Listeners...)
	}
	for _, instance := range snapshot.NLBs {
		all = append(all, instance.Listeners...)
	}
	return all
}

// attribute reads a setting of a port: from its listener or, on an NLB, its group.
func (b bench) attribute(port int, name string) string {
	b.t.Helper()
	all := listeners(b.Cloud.Snapshot())
	i := slices.IndexFunc(all, func(l sim.Listener) bool { return l.Port == port })
	if i < 0 {
		b.t.Fatalf("nothing listens on port %d", port)
	}
	if group, found := b.Cloud.NLBGroup(all[i].GroupID); found && group.Attributes[name] != "" {
		return group.Attributes[name]
	}
	return all[i].Attributes[name]
}

// existing makes an instance at the console.
func (b bench) existing() string {
	b.t.Helper()
	if b.kind == clb {
		return b.Console("slb", "CreateLoadBalancer", "AddressType", "intranet", "VSwitchId", sim.VSwitchH).Text("LoadBalancerId")
	}
	return b.Console("nlb", "CreateLoadBalancer", "AddressType", "Intranet", "VpcId", sim.VPCID,
		"ZoneMappings.1.ZoneId", sim.ZoneH, "ZoneMappings.1.VSwitchId", sim.VSwitchH,
		"ZoneMappings.2.ZoneId", sim.ZoneI, "ZoneMappings.2.VSwitchId", sim.VSwitchI).Text("LoadbalancerId")
}

func (b bench) ingress(s *v1.Service) v1.LoadBalancerIngress {
	b.t.Helper()
	s = b.Get(s)
	if len(s.Status.LoadBalancer.Ingress) != 1 {
		b.t.Fatalf("want one address, got %+v", s.Status)
	}
	return s.Status.LoadBalancer.Ingress[0]
}

func address(ip string) rig.Edit { return func(s *v1.Service) { s.Spec.LoadBalancerIP = ip } }

func families(list ...v1.IPFamily) rig.Edit { return func(s *v1.Service) { s.Spec.IPFamilies = list } }

func affinity(seconds int32) rig.Edit {
	return func(s *v1.Service) {
		s.Spec.SessionAffinity = v1.ServiceAffinityClientIP
		s.Spec.SessionAffinityConfig = &v1.SessionAffinityConfig{ClientIP: &v1.ClientIPConfig{TimeoutSeconds: &seconds}}
	}
}

func clusterPolicy(s *v1.Service) {
	s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster
}
