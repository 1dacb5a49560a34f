package annotations

import (
	"crypto/tls"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	prefix       = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-"
	legacyPrefix = "service.beta.kubernetes.io/alicloud-loadbalancer-"

	zoneH, zoneI = sim.ZoneH + ":" + sim.VSwitchH, sim.ZoneI + ":" + sim.VSwitchI
	twoZones     = zoneH + "," + zoneI
	threeZones   = twoZones + ",cn-hangzhou-j:{vswitch}"
)

// subject is the rig's Web in a cluster of two nodes. In the texts that it is given,
// {acl1}, {cert2} and the like stand for the ids of resources that are made on first use.
type subject struct {
	*rig.Rig
	ids map[string]string
	// replacing sends each edit as a freshly built object, as "kubectl replace" does.
	replacing bool
}

func newSubject(r *rig.Rig) *subject { return &subject{Rig: r, ids: map[string]string{}} }

func twoNodes(configure []func(*rig.ProviderOptions)) rig.Options {
	return rig.Options{Nodes: 2, TLSSecrets: true, Configure: func(options *rig.ProviderOptions) {
		for _, change := range configure {
			change(options)
		}
	}}
}

// run is rig.Run for a subject.
func run(t *testing.T, kind rig.Kind, test func(*subject), configure ...func(*rig.ProviderOptions)) {
	t.Helper()
	rig.Run(t, kind, twoNodes(configure), func(r *rig.Rig) { test(newSubject(r)) })
}

// runBoth is rig.RunBoth for a subject.
func runBoth(t *testing.T, test func(*subject), configure ...func(*rig.ProviderOptions)) {
	t.Helper()
	rig.RunBoth(t, twoNodes(configure), func(r *rig.Rig) { test(newSubject(r)) })
}

// bothWays runs a test with its edits applied, and after that with each of them as a replace.
func bothWays(t *testing.T, kind rig.Kind, test func(*subject), configure ...func(*rig.ProviderOptions)) {
	t.Helper()
	for _, way := range []string{"apply", "replace"} {
		t.Run(way, func(t *testing.T) {
			rig.Bubble(t, twoNodes(configure), func(_ *testing.T, r *rig.Rig) {
				r.Kind = kind
				s := newSubject(r)
				s.replacing = way == "replace"
				test(s)
			})
		})
	}
}

// bothKindsBothWays is bothWays for a CLB and for an NLB.
func bothKindsBothWays(t *testing.T, test func(*subject), configure ...func(*rig.ProviderOptions)) {
	t.Helper()
	for _, kind := range rig.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			bothWays(t, kind, test, configure...)
		})
	}
}

// console is Do with the ids filled in.
func (r *subject) console(action string, pairs ...string) sim.Reply {
	r.T.Helper()
	return r.Do(action, r.expandAll(pairs)...)
}

var token = regexp.MustCompile(`\{[a-z]+[0-9]*\}`)

func (r *subject) expand(text string) string {
	return token.ReplaceAllStringFunc(text, func(name string) string {
		if _, made := r.ids[name]; !made {
			r.ids[name] = r.seed(strings.Trim(name, "{}"))
		}
		return r.ids[name]
	})
}

func (r *subject) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = r.expand(text)
	}
	return expanded
}

func (r *subject) seed(name string) string {
	switch product := r.Pick(sim.ProductSLB, sim.ProductCAS); strings.TrimRight(name, "0123456789") {
	case "acl":
		return r.console("CreateAccessControlList", "AclName", name).Text("AclId")
	case "cert":
		return r.Cloud.AddCertificate(sim.Certificate{Product: product, Name: name}).ID
	case "expired":
		return r.Cloud.AddCertificate(sim.Certificate{Product: product, Name: name,
			NotAfter: time.Date(1999, 2, 3, 12, 0, 0, 0, time.UTC)}).ID
	case "secret":
		r.SetSecret("default", name, r.NewKeyPair(name+".example.com", 1000*time.Hour))
		return name
	case "sg":
		return r.Cloud.AddSecurityGroup(sim.SecurityGroup{Name: name}).ID
	case "package":
		return r.Cloud.AddBandwidthPackage("")
	case "policy":
		return r.Cloud.AddSecurityPolicy("")
	case "eip":
		return r.Cloud.AddEIP(sim.EIP{}).ID
	case "vswitch":
		return r.Cloud.AddVSwitch(sim.VSwitch{Zone: "cn-hangzhou-j", CIDR: "10.32.0.0/16"}).ID
	case "lb":
		return r.MakeBalancer()
	case "group":
		return r.MakeGroup(r.expand(r.Pick("{lb1}", "")), name)
	}
	r.T.Fatalf("no such resource: %s", name)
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
func (r *subject) with(pairs ...string) rig.Edit { return rig.Annotate(r.expandAll(pairs)...) }

// create makes the Service, with one pod on the first node.
func (r *subject) create(edits ...rig.Edit) {
	r.T.Helper()
	web := rig.Service(r.Kind, "web", edits...)
	r.SetEndpoints(web, r.Pod("node-1", "10.1.0.1"))
	r.Web = r.Create(web)
}

// update forgets the calls so far, and edits the Service.
func (r *subject) update(edits ...rig.Edit) {
	r.T.Helper()
	r.Cloud.ResetCalls()
	if r.replacing {
		r.Web = r.Replace(r.Web, edits...)
	} else {
		r.Web = r.Update(r.Web, edits...)
	}
}

// conditions lists the Service's conditions without their messages, which hold ids.
func (r *subject) conditions() string {
	var items []string
	for _, c := range r.Get(r.Web).Status.Conditions {
		items = append(items, c.Type+"="+string(c.Status)+"/"+c.Reason)
	}
	return sorted(items...)
}

func (r *subject) annotate(pairs ...string) {
	r.T.Helper()
	r.update(r.with(pairs...))
}

func (r *subject) instances() int { return len(r.Cloud.CLBs()) + len(r.Cloud.NLBs()) }

// firstGroup is the group of the first listener.
func (r *subject) firstGroup() sim.ServerGroup {
	r.T.Helper()
	listeners := r.BalancerOf(r.Web).Listeners
	if len(listeners) == 0 {
		r.T.Fatalf("there is no listener: %+v", r.Get(r.Web).Status.Conditions)
	}
	return r.Group(listeners[0].GroupID)
}

// ports lists the running listeners, as in "http:80>443 https:443 tcp:1000-2000".
func (r *subject) ports() string {
	r.T.Helper()
	var ports []string
	for _, l := range r.BalancerOf(r.Web).Listeners {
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
func (r *subject) writes() []string {
	var actions []string
	for _, call := range r.CloudWrites() {
		if call.Code != "ServiceIsConfiguring" && call.Code != "Conflict.Lock" && !strings.HasPrefix(call.Code, "IncorrectStatus") {
			actions = append(actions, call.Action)
		}
	}
	return actions
}

func (r *subject) expectWrites(actions ...string) {
	r.T.Helper()
	r.Equal("the cloud writes", r.writes(), actions)
}

// expectQuietAudit checks that the controller takes the cloud's state for the one that it asked for.
func (r *subject) expectQuietAudit() {
	r.T.Helper()
	r.Cloud.ResetCalls()
	r.Audit()
	r.expectWrites()
}

// expectWell checks that nothing is reported on the Service, and that an audit finds nothing to do.
func (r *subject) expectWell() {
	r.T.Helper()
	r.expectReady()
	r.ExpectTrue(r.Web, rig.SettingsEffective)
	r.expectQuietAudit()
	r.ExpectTrue(r.Web, rig.SettingsEffective)
}

func (r *subject) expectReady() {
	r.T.Helper()
	r.Expect(r.Web, rig.Ready, metav1.ConditionTrue, "Ready")
}

func (r *subject) expectWarning(reason string, texts ...string) {
	r.T.Helper()
	r.expectReady()
	r.ExpectFalse(r.Web, rig.SettingsEffective, reason, r.expandAll(texts)...)
}

// expectRefusal checks that a mistake is explained, and that no retry is set for it once reads have caught up.
func (r *subject) expectRefusal(reason string, texts ...string) {
	r.T.Helper()
	r.ExpectFalse(r.Web, rig.Ready, reason, r.expandAll(texts)...)
	if r.Retrying() {
		r.OutlastLag()
		r.ExpectFalse(r.Web, rig.Ready, reason, r.expandAll(texts)...)
	}
	if r.Retrying() {
		r.T.Fatalf("the user's mistake is tried again: %+v", r.Get(r.Web).Status.Conditions)
	}
}

// expectFailure checks that a step which failed is explained and tried again, as the cloud may change without an edit.
func (r *subject) expectFailure(reason string, texts ...string) {
	r.T.Helper()
	r.ExpectFalse(r.Web, rig.Ready, reason, r.expandAll(texts)...)
	if !r.Retrying() {
		r.T.Fatalf("the failure is not tried again: %+v", r.Get(r.Web).Status.Conditions)
	}
}

func (r *subject) expectEvent(eventType, reason string, texts ...string) {
	r.T.Helper()
	source := r.Pick("service-controller", "nlb-controller")
	if !slices.ContainsFunc(r.Events(r.Web, reason), func(e rig.Event) bool {
		return e.Type == eventType && e.Source == source && rig.Mentions(e.Message, texts...)
	}) {
		r.T.Fatalf("want a %s event %s from %s with %q, got %+v", eventType, reason, source, texts, r.Events(r.Web, ""))
	}
}

// certificateName is the first name in the certificate that a listener presents.
func (r *subject) certificateName(l sim.Listener) string {
	certificate := rig.CertificateOf(r.Cloud.Snapshot(), l)
	if certificate.ID == "" {
		return ""
	}
	pair, err := tls.X509KeyPair([]byte(certificate.CertPEM), []byte(certificate.KeyPEM))
	r.Must(err)
	return pair.Leaf.DNSNames[0]
}

func sorted(items ...string) string { return strings.Join(slices.Sorted(slices.Values(items)), ",") }
