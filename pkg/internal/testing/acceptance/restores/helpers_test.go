package restores

import (
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	reclaimKey, recreateKey = "alicloud-ccm.io/reclaim", "alicloud-ccm.io/recreate"
	reclaimTag, formerTag   = "alicloud-ccm.io/reclaimed", "alicloud-ccm.io/former-owner"
	// outsider and insider are clients.
	outsider, insider = "198.51.100.7", "203.0.113.7"
)

func options() rig.Options { return rig.Options{Nodes: 2, TLSSecrets: true} }

func reclaim(value string) rig.Edit  { return rig.Annotate(reclaimKey, value) }
func recreate(value string) rig.Edit { return rig.Annotate(recreateKey, value) }
func named(name string) rig.Edit     { return func(s *v1.Service) { s.Name = name } }
func in(namespace string) rig.Edit   { return func(s *v1.Service) { s.Namespace = namespace } }

// bare makes an export a manifest as Git has it.
func bare(s *v1.Service) {
	s.Labels, s.Finalizers = nil, nil
	delete(s.Annotations, rig.RecordAnnotation)
}

// guarded gives a Service all that is named after its UID: source ranges and a certificate from a Secret.
func guarded(r *rig.Rig) rig.Edit {
	r.IssueSecret(90 * 24 * time.Hour)
	return func(s *v1.Service) {
		rig.TCPPorts(80, 443)(s)
		r.EndTLS(443)(s)
		rig.Annotate(rig.TLSSecret, "web-tls")(s)
		rig.SourceRanges("203.0.113.0/24")(s)
	}
}

// A departure leaves a balancer without its Service.
type departure = func(*rig.Rig, ...rig.Edit) (*v1.Service, rig.Balancer)

// lost serves a Service and loses it. It returns its export and its balancer.
func lost(r *rig.Rig, edits ...rig.Edit) (*v1.Service, rig.Balancer) {
	r.T.Helper()
	web := r.Serve("web", edits...)
	saved, balancer := r.Export(web), r.BalancerOf(web)
	r.Lose(web)
	return saved, balancer
}

// preserved is lost for a Service that is deleted in good order, and leaves its balancer.
func preserved(r *rig.Rig, edits ...rig.Edit) (*v1.Service, rig.Balancer) {
	r.T.Helper()
	web := r.Serve("web", append(edits, rig.Annotate(rig.Preserve, "true"))...)
	saved, balancer := r.Export(web, rig.Unannotate(rig.Preserve)), r.BalancerOf(web)
	r.Remove(web)
	return saved, balancer
}

// twin starts a second cluster with the same id, as for a rehearsal.
func twin(r *rig.Rig) *rig.Rig {
	other := r.Neighbour()
	other.StartWith(func(*rig.Settings) {})
	return other
}

func govern(r *rig.Rig, policy string) {
	r.T.Helper()
	file, err := config.Parse([]byte("Global:\n  policies: [" + policy + "]"))
	r.Must(err)
	r.StartWith(func(s *rig.Settings) { s.Policies = file.Policies })
	r.Rest()
}

// offered is the value of the reclaim annotation that a Service's condition spells out.
func offered(r *rig.Rig, s *v1.Service) string {
	r.T.Helper()
	message := r.Condition(s, rig.Ready).Message
	match := regexp.MustCompile(reclaimKey + "=([^; ]+)").FindStringSubmatch(message)
	if match == nil {
		r.T.Fatalf("no reclaim is offered: %s", message)
	}
	return match[1]
}

// expectOwn checks that a balancer and all that goes with it are a Service's, as if they had been made for it.
func expectOwn(r *rig.Rig, s *v1.Service, before rig.Balancer) {
	r.T.Helper()
	r.ExpectTrue(s, rig.Ready, rig.BackendsSynced, rig.InSync)
	s = r.Get(s)
	own, balancer, ingress := cloudprovider.DefaultLoadBalancerName(s), r.BalancerOf(s), s.Status.LoadBalancer.Ingress[0]
	r.Equal("the instance and its address", []string{balancer.ID, ingress.IP + ingress.Hostname}, []string{before.ID, before.Address})
	r.Equal("the owner and the former one", []string{balancer.Tags[rig.OwnerTag], balancer.Tags[formerTag]}, []string{own, ""})
	r.Equal("protected", balancer.Protected, true)
	if s.Annotations["service.beta.kubernetes.io/alibaba-cloud-loadbalancer-name"] == "" {
		r.Equal("the name", balancer.Name, own)
	}
	r.Equal("what is left of others", strangers(r.Cloud.Snapshot(), s), []string{})
	for _, port := range s.Spec.Ports {
		r.Equal("the listener", balancer.Listener(int(port.Port)).ID, before.Listener(int(port.Port)).ID)
		backends := balancer.GroupBehind(int(port.Port)).Backends
		astray := slices.ContainsFunc(backends, func(b sim.Backend) bool { return b.Port != int(port.NodePort) && b.Port != rig.PodPort })
		r.Equal("whether the port has backends, and any on another node port", []bool{len(backends) > 0, astray}, []bool{true, false})
	}
}

// strangers lists the groups, firewalls and uploads of the account that are not marked as a Service's.
func strangers(cloud sim.Snapshot, s *v1.Service) (names []string) {
	own := cloudprovider.DefaultLoadBalancerName(s)
	for _, group := range rig.Groups(cloud) {
		tagged := group.LoadBalancerID != "" || group.Tags[rig.OwnerTag] == own
		if !tagged || !strings.Contains(strings.ReplaceAll(group.Name, "/", "."), "."+s.Name+"."+s.Namespace+".") {
			names = append(names, "the group "+group.Name)
		}
	}
	var marked []string
	for _, acl := range cloud.ACLs {
		marked = append(marked, acl.Name)
	}
	for _, group := range cloud.SecurityGroups {
		marked = append(marked, group.Name)
	}
	for _, certificate := range cloud.Certificates {
		marked = append(marked, certificate.Name)
	}
	return append(names, slices.DeleteFunc(marked, func(name string) bool { return !rig.Ours(name) || strings.Contains(name, own) })...)
}

// watchPorts fails the test if a port of a guarded Service is ever dark, shut to its clients, or open to others.
func watchPorts(r *rig.Rig, id string, hasBackends bool) (stop func()) {
	var stops []func()
	for _, port := range []int{80, 443} {
		r.NeverOpen(outsider, port)
		stops = append(stops, r.NeverShut(insider, port))
		if hasBackends {
			stops = append(stops, r.NeverDark(id, port))
		}
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// expectRefused checks that a new Service is refused, and that neither it nor its deletion writes to the cloud.
func expectRefused(r *rig.Rig, s *v1.Service, reason string, texts ...string) {
	r.T.Helper()
	r.ExpectNoWrite(func() {
		s = r.Restore(s)
		r.ExpectFalse(s, rig.Ready, reason, texts...)
		r.Equal("the addresses", len(s.Status.LoadBalancer.Ingress), 0)
		r.AddNode("late-" + string(s.UID))
		r.Remove(s)
	})
}

// appliedSteps counts the steps in the controller's log.
func appliedSteps(r *rig.Rig) map[string]int {
	counts := map[string]int{}
	for _, match := range regexp.MustCompile(`"Applied".* step="([^"]+)"`).FindAllStringSubmatch(r.Log(), -1) {
		counts[match[1]]++
	}
	return counts
}
