package annotations

import (
	"crypto/tls"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	clb, nlb = alibaba.CLB, alibaba.NLB

	prefix       = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-"
	legacyPrefix = "service.beta.kubernetes.io/alicloud-loadbalancer-"

	zoneH, zoneI = sim.ZoneH + ":" + sim.VSwitchH, sim.ZoneI + ":" + sim.VSwitchI
	twoZones     = zoneH + "," + zoneI
	threeZones   = twoZones + ",cn-hangzhou-j:{vswitch}"
)

// scene is one Service in a cluster of two nodes. In the texts that it is given,
// {acl1}, {cert2} and the like stand for the ids of resources that are made on first use.
type scene struct {
	*rig.Rig
	t    *testing.T
	kind alibaba.Kind
	web  *v1.Service
	ids  map[string]string
	// replacing sends each edit as a freshly built object, as "kubectl replace" does.
	replacing bool
}

// inScene runs a test on a simulated clock.
func inScene(t *testing.T, kind alibaba.Kind, test func(*testing.T, *scene), configure ...func(*loadbalancer.Options)) {
	t.Helper()
	options := rig.Options{Nodes: 2, TLSSecrets: true, Configure: func(options *loadbalancer.Options) {
		for _, change := range configure {
			change(options)
		}
	}}
	rig.Bubble(t, options, func(t *testing.T, r *rig.Rig) { test(t, &scene{Rig: r, t: t, kind: kind, ids: map[string]string{}}) })
}

// forKinds runs a test for a CLB and for an NLB.
func forKinds(t *testing.T, test func(*testing.T, *scene), configure ...func(*loadbalancer.Options)) {
	t.Helper()
	for _, kind := range []alibaba.Kind{clb, nlb} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			inScene(t, kind, test, configure...)
		})
	}
}

// bothWays runs a test with its edits applied, and again with each of them as a replace.
func bothWays(t *testing.T, kind alibaba.Kind, test func(*testing.T, *scene), configure ...func(*loadbalancer.Options)) {
	t.Helper()
	for _, way := range []string{"apply", "replace"} {
		t.Run(way, func(t *testing.T) {
			inScene(t, kind, func(t *testing.T, s *scene) {
				s.replacing = way == "replace"
				test(t, s)
			}, configure...)
		})
	}
}

// forKindsBothWays is bothWays for a CLB and for an NLB.
func forKindsBothWays(t *testing.T, test func(*testing.T, *scene), configure ...func(*loadbalancer.Options)) {
	t.Helper()
	for _, kind := range []alibaba.Kind{clb, nlb} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			bothWays(t, kind, test, configure...)
		})
	}
}

func (s *scene) pick(forCLB, forNLB string) string {
	if s.kind == nlb {
		return forNLB
	}
	return forCLB
}

func (s *scene) console(action string, pairs ...string) sim.Reply {
	s.t.Helper()
	return s.Console(s.pick(sim.ProductSLB, sim.ProductNLB), action, s.expandAll(pairs)...)
}

var token = regexp.MustCompile(`\{[a-z]+[0-9]*\}`)

func (s *scene) expand(text string) string {
	return token.ReplaceAllStringFunc(text, func(name string) string {
		if _, made := s.ids[name]; !made {
			s.ids[name] = s.seed(strings.Trim(name, "{}"))
		}
		return s.ids[name]
	})
}

func (s *scene) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = s.expand(text)
	}
	return expanded
}

func (s *scene) seed(name string) string {
	switch product := s.pick(sim.ProductSLB, sim.ProductCAS); strings.TrimRight(name, "0123456789") {
	case "acl":
		return s.console("CreateAccessControlList", "AclName", name).Text("AclId")
	case "cert":
		return s.Cloud.AddCertificate(sim.Certificate{Product: product, Name: name}).ID
	case "expired":
		return s.Cloud.AddCertificate(sim.Certificate{Product: product, Name: name, NotAfter: time.Date(1999, 2, 3, 12, 0, 0, 0, time.UTC)}).ID
	case "secret":
		chain, key, err := sim.SelfSigned(time.Now().Add(1000*time.Hour), name+".example.com")
		s.Must(err)
		_, err = s.Client.CoreV1().Secrets("default").Create(s.t.Context(), &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default"},
			Type: v1.SecretTypeTLS, Data: map[string][]byte{v1.TLSCertKey: []byte(chain), v1.TLSPrivateKeyKey: []byte(key)}}, metav1.CreateOptions{})
		s.Must(err)
		s.Settle()
		return name
	case "sg":
		return s.Cloud.AddSecurityGroup(sim.SecurityGroup{Name: name}).ID
	case "package":
		return s.Cloud.AddBandwidthPackage("")
	case "policy":
		return s.Cloud.AddSecurityPolicy("")
	case "eip":
		return s.Cloud.AddEIP(sim.EIP{}).ID
	case "vswitch":
		return s.Cloud.AddVSwitch(sim.VSwitch{Zone: "cn-hangzhou-j", CIDR: "10.32.0.0/16"}).ID
	case "lb":
		if s.kind == clb {
			return s.console("CreateLoadBalancer").Text("LoadBalancerId")
		}
		return s.console("CreateLoadBalancer", append(zoneParams(twoZones), "AddressType", "Internet", "VpcId", sim.VPCID)...).Text("LoadbalancerId")
	case "group":
		if s.kind == clb {
			return s.console("CreateVServerGroup", "LoadBalancerId", "{lb1}", "VServerGroupName", name).Text("VServerGroupId")
		}
		return s.console("CreateServerGroup", "VpcId", sim.VPCID, "ServerGroupName", name).Text("ServerGroupId")
	}
	s.t.Fatalf("no such resource: %s", name)
	return ""
}

func zoneParams(zones string) []string {
	var pairs []string
	for i, item := range strings.Split(zones, ",") {
		zone, vSwitch, _ := strings.Cut(item, ":")
		at := "ZoneMappings." + strconv.Itoa(i+1)
		pairs = append(pairs, at+".ZoneId", zone, at+".VSwitchId", vSwitch)
	}
	return pairs
}

// with is rig.Annotate with the ids filled in.
func (s *scene) with(pairs ...string) rig.Edit { return rig.Annotate(s.expandAll(pairs)...) }

// create makes the Service, with one pod on the first node.
func (s *scene) create(edits ...rig.Edit) {
	s.t.Helper()
	s.web = rig.Service(s.kind, "web", edits...)
	s.SetEndpoints(s.web, s.Pod("node-1", "10.1.0.1"))
	s.web = s.Create(s.web)
}

// update forgets the calls so far, and edits the Service.
func (s *scene) update(edits ...rig.Edit) {
	s.t.Helper()
	s.Cloud.ResetCalls()
	if s.replacing {
		s.web = s.Replace(s.web, edits...)
	} else {
		s.web = s.Update(s.web, edits...)
	}
}

// conditions lists the Service's conditions without their messages, which hold ids.
func (s *scene) conditions() string {
	var items []string
	for _, c := range s.Get(s.web).Status.Conditions {
		items = append(items, c.Type+"="+string(c.Status)+"/"+c.Reason)
	}
	return sorted(items...)
}

func (s *scene) annotate(pairs ...string) {
	s.t.Helper()
	s.update(s.with(pairs...))
}

func (s *scene) instanceID() string {
	return s.Get(s.web).Labels["service.k8s.alibaba/loadbalancer-id"]
}

func (s *scene) instances() int { return len(s.Cloud.CLBs()) + len(s.Cloud.NLBs()) }

func (s *scene) listeners() []sim.Listener {
	s.t.Helper()
	if s.kind == clb {
		return s.CLB(s.web).Listeners
	}
	return s.NLB(s.web).Listeners
}

func (s *scene) group(id string) sim.ServerGroup {
	s.t.Helper()
	if s.kind == clb {
		return s.CLB(s.web).Group(id)
	}
	group, _ := s.Cloud.NLBGroup(id)
	return group
}

// firstGroup is the group of the first listener.
func (s *scene) firstGroup() sim.ServerGroup {
	s.t.Helper()
	listeners := s.listeners()
	if len(listeners) == 0 {
		s.t.Fatalf("there is no listener: %+v", s.Get(s.web).Status.Conditions)
	}
	return s.group(listeners[0].GroupID)
}

// ports lists the running listeners, as in "http:80>443 https:443 tcp:1000-2000".
func (s *scene) ports() string {
	s.t.Helper()
	var ports []string
	for _, l := range s.listeners() {
		text := strings.ToLower(l.Protocol) + ":" + strconv.Itoa(l.Port)
		if l.Port == 0 {
			text = strings.ToLower(l.Protocol) + ":" + l.Attributes["StartPort"] + "-" + l.Attributes["EndPort"]
		}
		if l.Attributes["ListenerForward"] == "on" {
			text += ">" + l.Attributes["ForwardPort"]
		}
		if strings.EqualFold(l.Status, "running") {
			ports = append(ports, text)
		}
	}
	slices.Sort(ports)
	return strings.Join(ports, " ")
}

// writes lists the actions of the cloud writes since the last update, in order. Attempts that met a busy resource are left out.
func (s *scene) writes() []string {
	var actions []string
	for _, call := range s.Cloud.Calls(sim.Match{Writes: true}) {
		if call.Code != "ServiceIsConfiguring" && call.Code != "Conflict.Lock" && !strings.HasPrefix(call.Code, "IncorrectStatus") {
			actions = append(actions, call.Action)
		}
	}
	return actions
}

func (s *scene) wantWrites(actions ...string) {
	s.t.Helper()
	equal(s.t, "the cloud writes", actions, s.writes())
}

// wantQuietAudit checks that the controller takes the cloud's state for the one that it asked for.
func (s *scene) wantQuietAudit() {
	s.t.Helper()
	s.Cloud.ResetCalls()
	s.Audit()
	s.wantWrites()
}

// wantWell checks that nothing is reported on the Service, and that an audit finds nothing to do.
func (s *scene) wantWell() {
	s.t.Helper()
	s.wantReady()
	s.Expect(s.web, service.SettingsEffective, metav1.ConditionTrue, "")
	s.wantQuietAudit()
	s.Expect(s.web, service.SettingsEffective, metav1.ConditionTrue, "")
}

func (s *scene) wantReady() {
	s.t.Helper()
	s.Expect(s.web, service.Ready, metav1.ConditionTrue, "Ready")
}

func (s *scene) wantWarning(reason string, texts ...string) {
	s.t.Helper()
	s.wantReady()
	s.Expect(s.web, service.SettingsEffective, metav1.ConditionFalse, reason, s.expandAll(texts)...)
}

// wantRefusal checks that a mistake is explained, and that no retry is set for it once reads have caught up.
func (s *scene) wantRefusal(reason string, texts ...string) {
	s.t.Helper()
	s.Expect(s.web, service.Ready, metav1.ConditionFalse, reason, s.expandAll(texts)...)
	if s.retrying() {
		s.OutlastLag()
		s.Expect(s.web, service.Ready, metav1.ConditionFalse, reason, s.expandAll(texts)...)
	}
	if s.retrying() {
		s.t.Fatalf("the user's mistake is tried again: %+v", s.Get(s.web).Status.Conditions)
	}
}

// wantFailure checks that a step which failed is explained and tried again, as the cloud may change without an edit.
func (s *scene) wantFailure(reason string, texts ...string) {
	s.t.Helper()
	s.Expect(s.web, service.Ready, metav1.ConditionFalse, reason, s.expandAll(texts)...)
	if !s.retrying() {
		s.t.Fatalf("the failure is not tried again: %+v", s.Get(s.web).Status.Conditions)
	}
}

func (s *scene) retrying() bool {
	_, retrying := s.Controller.Idle()
	return retrying
}

func (s *scene) wantEvent(eventType, reason string, texts ...string) {
	s.t.Helper()
	source := s.pick("service-controller", "nlb-controller")
	if !slices.ContainsFunc(s.Events(s.web, reason), func(e rig.Event) bool {
		return e.Type == eventType && e.Source == source && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(e.Message, text) })
	}) {
		s.t.Fatalf("want a %s event %s from %s with %q, got %+v", eventType, reason, source, texts, s.Events(s.web, ""))
	}
}

// certificateName is the first name in the certificate that a listener presents.
func (s *scene) certificateName(l sim.Listener) string {
	for _, certificate := range s.Cloud.Certificates() {
		if certificate.ID == l.Attributes[s.pick("ServerCertificateId", "CertificateIds")] {
			pair, err := tls.X509KeyPair([]byte(certificate.CertPEM), []byte(certificate.KeyPEM))
			s.Must(err)
			return pair.Leaf.DNSNames[0]
		}
	}
	return ""
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func sorted(items ...string) string { return strings.Join(slices.Sorted(slices.Values(items)), ",") }
