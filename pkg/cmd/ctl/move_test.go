package ctl

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/move"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func twoNodes() rig.Options { return rig.Options{Nodes: 2, TLSSecrets: true} }

// mover is a user whose Service "web" has a balancer of the rig's kind, and no class.
type mover struct {
	*session
	web *v1.Service
	old rig.Balancer
}

func newMover(r *rig.Rig, edits ...rig.Edit) *mover {
	classless := func(s *v1.Service) { s.Spec.LoadBalancerClass = nil }
	edits = append([]rig.Edit{classless, rig.Annotate("alicloud-ccm.io/kind", r.Kind.Word())}, edits...)
	web := r.AwaitReady(r.CreateWithPods("web", r.PodsOn("node-1"), edits...))
	r.Rest()
	return &mover{session: sessionOn(r), web: web, old: r.BalancerOf(web)}
}

func (m *mover) to() rig.Kind { return m.Kind.Other() }

// reach edits the Service, and waits for a phase and for reads to show it.
func (m *mover) reach(phase string, edits ...rig.Edit) {
	m.t.Helper()
	m.Update(m.web, edits...)
	m.AwaitPhase(m.web, phase)
	m.Rest()
}

// look checks the text, and that nothing is written.
func (m *mover) look(wantStatus int, texts ...string) (guide move.Guide) {
	m.t.Helper()
	args, before := []string{"move", "web", "--to", m.to().Word(), "--enable-tls-secrets"}, m.Get(m.web)
	m.ExpectNoWrite(func() {
		m.run(wantStatus, args...).says(texts...)
		guide = decode[move.Guide](m.run(wantStatus, append(args, "-o", "json")...))
	})
	m.Equal("the Service", m.Get(m.web), before)
	return guide
}

// paste has a shell split a printed command, after the user has replaced some texts, and annotates as kubectl would.
func (m *mover) paste(command string, replacements ...string) {
	m.t.Helper()
	script := `kubectl() { printf '%s\n' "$@"; }; ` + strings.NewReplacer(replacements...).Replace(command)
	printed, err := exec.CommandContext(m.t.Context(), "sh", "-c", script).Output()
	m.Must(err)
	words := strings.Split(strings.TrimSpace(string(printed)), "\n")
	m.Equal("the command", words[:6], []string{"annotate", "--overwrite", "service", "web", "-n", "default"})
	m.Update(m.web, func(s *v1.Service) {
		for _, word := range words[7:] { // The seventh names the kubeconfig.
			if key, value, sets := strings.Cut(word, "="); sets {
				s.Annotations[key] = value
			} else {
				delete(s.Annotations, strings.TrimSuffix(word, "-"))
			}
		}
	})
}

// follow takes the steps of a guide, and returns the balancer that is left.
func (m *mover) follow(guide move.Guide, replacements ...string) rig.Balancer {
	m.t.Helper()
	m.Equal("the number of steps", len(guide.Steps), 4)
	m.paste(guide.Steps[0].Command, replacements...)
	m.AwaitPhase(m.web, "Switched")
	m.stdin = m.manifest()
	m.run(exitClean, "lint", "--errors-only", "-")
	m.paste(guide.Steps[2].Command)
	m.AwaitPhase(m.web, "Finished")
	m.stdin = m.manifest()
	m.run(exitClean, "lint", "-")
	m.Rest()
	m.ExpectNoWrite(func() {
		m.paste(guide.Steps[3].Command)
		m.Rest()
	})
	m.ExpectAllTrue(m.web)
	left := m.Balancer(m.Get(m.web).Labels[rig.BalancerLabel])
	m.Equal("the kind", left.Kind, m.to())
	return left
}

func (m *mover) expectAnnotations(guide move.Guide, wanted ...string) {
	m.t.Helper()
	var found []string
	for _, a := range guide.Annotations[1:] {
		found = append(found, strings.TrimPrefix(a.Key, "alicloud-ccm.io/")+"="+a.Value)
	}
	m.Equal("the annotations beside move-to", found, wanted)
}

func TestMoveThereAndBack(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.Local, rig.SourceRanges("203.0.113.0/24"), rig.Annotate("scheduler", "rr"))
		for range 2 {
			guide := m.look(exitClean, "can move", "source ranges: are enforced on both", "scheduler (80/TCP): rr",
				"address: "+m.old.Address+" stays with the "+string(m.Kind), "healthy-threshold (80/TCP): ")
			m.expectAnnotations(guide)
			m.old = m.follow(guide)
			m.look(exitClean, "has that kind already")
			m.Kind = m.to()
		}
	})
}

func TestMoveOfHTTPListeners(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		list := r.Console(sim.ProductSLB, "CreateAccessControlList", "AclName", "office").Text("AclId")
		m := newMover(r, rig.TCPPorts(80, 443), rig.Annotate("protocol-port", "http:80,https:443", "cert-id", r.MakeCertificate().ID,
			"sticky-session", "on", "sticky-session-type", "insert", "cookie-timeout", "60", "xforwardedfor-proto", "on", "idle-timeout", "5",
			"acl-status", "on", "acl-type", "white", "acl-id", list, "hostname", "shop.example.com", "charge-type", "paybytraffic",
			"tls-cipher-policy", "tls_cipher_policy_1_2_strict"))
		guide := m.look(exitFindings, "once you supply some ids", "HTTP listeners (80/HTTP, 443/HTTPS): ", "sticky-session (80/HTTP, 443/HTTPS): on",
			"xforwardedfor-proto", list+" stays with the CLB", "own store of certificates", "hostname: shop.example.com", "billed otherwise",
			`idle-timeout: on the NLB, "5"`, "With move-to alone it would be refused", `'alicloud-ccm.io/nlb.cert-id=<certificate-id>'`)

		m.ExpectNoWrite(func() {
			m.paste(guide.Steps[0].Command)
			m.AwaitPhase(m.web, "Refused", "<security-group-id>")
		})
		m.expectAnnotations(m.look(exitFindings, "move Refused: "), "nlb.cert-id=<certificate-id>", "nlb.security-group-ids=<security-group-id>")
		group := r.Cloud.AddSecurityGroup(sim.SecurityGroup{}).ID
		fresh := m.follow(guide, "<security-group-id>", group, "<certificate-id>", r.AdminFor(rig.NLB).MakeCertificate().ID)
		r.Equal("the protocols", []string{fresh.Listener(80).Protocol, fresh.Listener(443).Protocol}, []string{"TCP", "TCPSSL"})
	})
}

func TestMoveKeepsDormantSettingsAsleep(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.Annotate("health-check-flag", "off", "idle-timeout", "15", "established-timeout", "300", "cps", "10"))
		guide := m.look(exitClean, "Does nothing today, and would on the NLB", "health-check-flag (80/TCP): off would apply; the command keeps on",
			"idle-timeout (80/TCP): 15 would apply; the command keeps 300", "cps (80/TCP): 10 would apply")
		m.expectAnnotations(guide, "nlb.health-check-flag=on", "nlb.idle-timeout=300")
		m.follow(guide)
		r.Equal("the idle timeout", r.Attribute(80, "IdleTimeout"), "300")
	})
}

func TestMoveCarriesWhatWasSetOtherwise(t *testing.T) {
	rig.Case(t, "under another name", rig.NLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.TCPPorts(80, 81), rig.Annotate("idle-timeout", "60", "alicloud-ccm.io/port.81.health-check-flag", "off"))
		guide := m.look(exitClean)
		m.expectAnnotations(guide, "clb.established-timeout=60", "clb.port.81.health-check-switch=off")
		m.paste(guide.Steps[0].Command)
		m.AwaitPhase(m.web, "Switched")
	})
	rig.CaseBoth(t, "for the old kind alone", twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.ForKind(r.Kind, "proxy-protocol", "on"))
		guide := m.look(exitClean, "has the PROXY protocol on")
		m.expectAnnotations(guide, m.to().Word()+".proxy-protocol=on")
		m.follow(guide)
	})
	rig.CaseBoth(t, "with a Secret", twoNodes(), func(r *rig.Rig) {
		r.IssueSecret(90 * 24 * time.Hour)
		m := newMover(r, r.EndTLS(80), rig.Annotate(rig.TLSSecret, "web-tls"))
		guide := m.look(exitClean)
		m.expectAnnotations(guide, r.Pick("nlb.protocol-port=tcpssl:80", "clb.protocol-port=https:80"))
		m.follow(guide)
	})
	rig.Case(t, "a security group", rig.NLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.Annotate("security-group-ids", r.Cloud.AddSecurityGroup(sim.SecurityGroup{}).ID))
		guide := m.look(exitFindings, "make an access control list")
		m.expectAnnotations(guide, "clb.acl-id=<access-list-id>", "clb.acl-status=on", "clb.acl-type=white")
		m.follow(guide, "<access-list-id>", r.Console(sim.ProductSLB, "CreateAccessControlList", "AclName", "office").Text("AclId"))
	})
	rig.Case(t, "an elastic IP", rig.CLB, twoNodes(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		m := newMover(r, func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address })
		guide := m.look(exitClean, "spec.loadBalancerIP: "+eip.Address+" stays", "Remove spec.loadBalancerIP too")
		m.expectAnnotations(guide, "nlb.address-type=internet")
		m.paste(guide.Steps[0].Command)
		m.AwaitPhase(m.web, "Switched")
	})
	rig.CaseBoth(t, "a reused private instance", twoNodes(), func(r *rig.Rig) {
		theirs := r.MakePrivateBalancer()
		r.MakeListener(theirs, 8000, r.MakeGroup(theirs, "theirs"), "by-hand")
		m := newMover(r, rig.Reuse(theirs))
		guide := m.look(exitClean, "address-type: private", "other listeners (8000/TCP)", theirs+" is reused")
		r.Equal("whether the new one is public", m.follow(guide).Public, false)
	})
}

func TestMoveThatWouldBeRefused(t *testing.T) {
	rig.Case(t, "a redirect", rig.CLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.TCPPorts(80, 443),
			rig.Annotate("protocol-port", "http:80,https:443", "forward-port", "80:443", "cert-id", r.MakeCertificate().ID))
		guide := m.look(exitFindings, "would be refused", "redirects to HTTPS")
		r.Equal("whether a command is offered", slices.ContainsFunc(guide.Steps, func(s move.Step) bool { return s.Command != "" }), false)
		m.Update(m.web, rig.Move(rig.NLB), rig.ForKind(rig.NLB, "protocol-port", "tcpssl:443"))
		m.AwaitPhase(m.web, "Refused", guide.Problems[0].Message)
	})
	rig.Case(t, "a kind that is turned off", rig.CLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r)
		r.Cloud.Deny("nlb:*")
		m.run(exitFindings, "move", "web", "--to=nlb", "--controllers=node,route,service").says("turned off the controller for the kind NLB")
		m.run(exitFindings, "move", "web", "--to=nlb", "--controllers=*,-nlb").says("turned off")
	})
	rig.Case(t, "a class", rig.NLB, twoNodes(), func(r *rig.Rig) {
		r.AwaitReady(r.CreateWeb())
		s := sessionOn(r)
		s.run(exitFindings, "move", "web", "--to=clb").says("spec.loadBalancerClass", "create a second Service")
		s.run(exitFailure, "move", "web").says("--to must be nlb or clb")
		s.run(exitFailure, "move", "--to=clb").says("name one Service")
		s.run(exitFailure, "move", "other", "--to=clb").says(`has no Service "other"`)
		s.run(exitClean, "move", "svc/web", "--to=NLB").says("has that kind already")
	})
}

func TestMoveUnderWay(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		m := newMover(r)
		m.reach("Held", rig.Move(m.to()), rig.Annotate(rig.Publish, m.old.ID))
		fresh := r.NewBalancer(m.web)
		m.paste(m.look(exitClean, "move Held: ", "at "+fresh.Address).Steps[0].Command)
		m.reach("Switched")
		m.look(exitClean, "move Switched: ", "alicloud-ccm.io/retire="+m.old.ID)

		back := decode[move.Guide](m.run(exitClean, "move", "web", "--to", r.Kind.Word(), "-o", "json"))
		m.paste(back.Steps[0].Command)
		m.reach("Returned")
		m.look(exitClean, "Take up the move again")
		m.paste(back.Steps[1].Command)
		m.reach("")
		r.Equal("the balancers", len(rig.Balancers(r.Cloud.Snapshot())), 1)
		m.follow(m.look(exitClean, "alicloud-ccm.io/retire-"))
	})
}

func TestMoveOfWhatOnlyTheCloudShows(t *testing.T) {
	rig.CaseBoth(t, "a shared group", twoNodes(), func(r *rig.Rig) {
		theirs := r.MakeBalancer()
		group := r.MakeGroup(theirs, "shared")
		r.MakeListener(theirs, 80, group, "by-hand")
		m := newMover(r, rig.Annotate("id", theirs, "vgroup-port", group+":80", "weight", "50"))
		m.look(exitFindings, "only this Service's backends")
		r.Update(m.web, rig.ForKind(m.to(), "vgroup-port", ""))
		m.follow(m.look(exitClean, "vgroup-port: the shared groups stay on the "+string(r.Kind), group))
	})
	rig.Case(t, "a TLS policy, and a certificate for each port", rig.CLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.TCPPorts(443, 8443), r.EndTLS(443, 8443),
			rig.Annotate("cert-id", r.MakeCertificate().ID, "alicloud-ccm.io/port.8443.cert-id", r.MakeCertificate().ID))
		r.EditListener(m.old.Listener(443), "TLSCipherPolicy", "tls_cipher_policy_1_2_strict")
		m.Rest()
		guide := m.look(exitFindings, "tls-cipher-policy (443/HTTPS): tls_cipher_policy_1_2_strict")
		m.expectAnnotations(guide, "nlb.protocol-port=tcpssl:443,tcpssl:8443", "nlb.port.443.cert-id=<certificate-id>",
			"nlb.port.443.tls-cipher-policy=tls_cipher_policy_1_2_strict", "nlb.port.8443.cert-id=<certificate-id-of-this-port>")
		store := r.AdminFor(rig.NLB)
		m.follow(guide, "<certificate-id>", store.MakeCertificate().ID, "<certificate-id-of-this-port>", store.MakeCertificate().ID)
	})
	rig.Case(t, "an adopted Service", rig.CLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.Annotate("protocol-port", "http:80"))
		r.Inherit(m.web)
		r.Start()
		r.Rest()
		m.follow(m.look(exitClean))
	})
	rig.Case(t, "a pause", rig.CLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r)
		m.Update(m.web, rig.Annotate("alicloud-ccm.io/paused", "on"))
		m.look(exitFindings, "would be refused", "the Service is paused")
	})
}
