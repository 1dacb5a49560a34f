package ctl

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/status"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// This file has what the other commands make of a Service that moves.

func TestStatusOfAMove(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		m := newMover(r)
		m.reach("Refused", rig.Move(m.to()), rig.ForKind(m.to(), "scheduler", "fastest"))
		m.run(exitFindings, "status").says("default/web: move Refused: ", "default/web(new): error: alicloud-ccm.io/"+m.to().Word()+".scheduler")

		m.Stop()
		m.Update(m.web, rig.ForKind(m.to(), "scheduler", ""), rig.Annotate(rig.Publish, m.old.ID))
		m.Start()
		m.reach("Held")
		fresh := r.NewBalancer(m.web)
		m.run(exitClean, "status").says("default/web: move Held: ",
			fmt.Sprintf("default/web(old) %s %s %s 80/TCP running 2 healthy", r.Kind, m.old.ID, m.old.Address),
			fmt.Sprintf("default/web(new) %s %s %s 80/TCP running 2 healthy", m.to(), fresh.ID, fresh.Address))

		// The old balancer still has clients after the switch.
		m.reach("Switched", rig.Unannotate(rig.Publish))
		m.run(exitClean, "status", "-o", "wide").says(m.old.ID, fresh.ID)
		m.Stop()
		r.StopListener(m.old.Listener(80))
		m.Rest()
		both := decode[struct{ Services []status.Service }](m.run(exitFindings, "status", "-o", "json")).Services
		var found []string
		for _, s := range both {
			found = append(found, fmt.Sprintf("%s %s %s %t %s %d", s.Role, s.Address, s.Serving, s.Healthy, s.Move.Phase, len(s.Problems)))
		}
		r.Equal("the balancers", found, []string{"old " + m.old.Address + " False false Switched 1", "new " + fresh.Address + " True true Switched 0"})

		m.Start()
		m.reach("Finished", rig.Annotate(rig.Retire, m.old.ID))
		m.run(exitClean, "status").says("default/web " + string(m.to()) + " " + fresh.ID)
	})
}

func TestStatusOfAMoveThatHasNotBegun(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		m := newMover(r)
		m.Stop()
		m.Update(m.web, rig.Move(m.to()))
		m.run(exitClean, "status").says("default/web(new): warning: the Service waits for the controller to give it a balancer")
	})
}

// expectPlan edits the Service behind the controller's back, and checks the action and the publications of each balancer.
func (m *mover) expectPlan(wantStatus int, edit rig.Edit, wanted ...string) {
	m.t.Helper()
	m.Stop()
	m.Update(m.web, edit)
	var found []string
	for _, s := range decode[preview.Plan](m.run(wantStatus, "plan", "-o", "json")).Services {
		text := fmt.Sprint(s.Role, " ", s.Action)
		if i := slices.IndexFunc(s.Steps, func(step preview.Step) bool { return step.Operation == "publish address" }); i >= 0 {
			text += " " + s.Steps[i].Changes[0].Wanted
		}
		found = append(found, text)
	}
	m.Equal("the plan", found, wanted)
}

func TestPlanOfAMove(t *testing.T) {
	nothing := func(*v1.Service) {}
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, rig.Annotate("alicloud-ccm.io/drift-policy", "report"))
		m.expectPlan(exitFindings, rig.Annotate(rig.MoveTo, m.to().Word(), rig.Publish, m.old.ID), "old none", "new create")
		m.Start()
		m.reach("Held")
		fresh := r.NewBalancer(m.web)
		m.expectPlan(exitClean, nothing, "old none", "new none")
		m.expectPlan(exitFindings, rig.Unannotate(rig.MoveTo), "old none", "new delete")
		m.expectPlan(exitClean, rig.Annotate(rig.MoveTo, m.to().Word(), rig.Retire, m.old.ID), "old none", "new none")
		m.expectPlan(exitFindings, rig.Unannotate(rig.Publish), "old none", "new update "+fresh.Address)
		m.expectPlan(exitFindings, rig.Unannotate(rig.Retire), "old none", "new update "+fresh.Address)
		m.Start()
		m.reach("Switched")
		m.expectPlan(exitClean, nothing, "old none", "new none")
		m.run(exitFindings, "plan", "--delete", "web").says("delete instance "+m.old.ID, "delete instance "+fresh.ID)

		m.stdin = m.manifest(rig.Annotate(rig.Retire, m.old.ID))
		m.run(exitFindings, "plan", "-f", "-").says(fmt.Sprintf("(old %s %s): delete", r.Kind, m.old.ID), "Plan: 1 to delete, 1 unchanged")
		m.expectPlan(exitFindings, rig.Unannotate(rig.MoveTo, rig.Retire), "old update "+m.old.Address, "new none")
	})
}

// manifest is the live Service as Git would have it.
func (m *mover) manifest(edits ...rig.Edit) string {
	live := m.Get(m.web)
	written := &v1.Service{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, Spec: live.Spec,
		ObjectMeta: metav1.ObjectMeta{Name: live.Name, Annotations: live.Annotations}}
	for _, edit := range append(edits, rig.Unannotate("alicloud-ccm.io/applied", "alicloud-ccm.io/new-applied")) {
		edit(written)
	}
	text, err := yaml.Marshal(written)
	m.Must(err)
	return string(text)
}

func TestLintOfAMove(t *testing.T) {
	const toNLB, toCLB, own = "alicloud-ccm.io/move-to: nlb", "alicloud-ccm.io/move-to: clb", "alicloud-ccm.io/"
	const prefix, retire = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-", own + "retire: lb-old"
	web := []string{toNLB, "protocol-port: http:80,https:443", "cert-id: c1", "sticky-session: 'off'", own + "nlb.protocol-port: tcp:80,tcpssl:443"}
	complete := append(slices.Clone(web), own+"nlb.cert-id: c2")
	listed := []string{toNLB, "acl-status: 'on'", "acl-type: white", "acl-id: acl-1"}
	for name, c := range map[string]struct {
		input, policies, says string
	}{
		"nothing else":                {input: service("", toNLB)},
		"all that it needs":           {input: service("", complete...)},
		"left in Git":                 {input: service("  loadBalancerIP: 10.0.0.9\n", append(complete, retire, own+"kind: clb", "id: lb-old")...)},
		"left in Git, and edited":     {input: service("", toNLB, retire, own+"kind: clb", "protocol-port: tcpssl:443", "cert-id: c2")},
		"tidied up":                   {input: service("", toNLB, "protocol-port: tcpssl:443", "cert-id: c2")},
		"a setting for one of them":   {input: service("", toCLB, own+"kind: nlb", "idle-timeout: '60'")},
		"a header set by hand":        {input: service("", toNLB, own+"kind: clb", own+"nlb.proxy-protocol: 'on'")},
		"a private one may be reused": {input: service("", toNLB, "id: lb-old", own+"nlb.address-type: intranet"), policies: "{allowPublic: false}"},
		"a security group":            {input: service("", append(listed, own+"nlb.security-group-ids: sg-1")...)},

		"a mistake for the new kind": {input: service("", toNLB, own+"nlb.idle-timeout: '5'"), says: ":7: error: " + own + "nlb.idle-timeout: "},
		"a mistake for a port":       {input: service("", toNLB, own+"nlb.port.80.cps: x"), says: ":7: error: " + own + "nlb.port.80.cps: "},
		"a mistake for the old kind": {input: service("", toNLB, own+"clb.scheduler: x"), says: ":7: error: " + own + "clb.scheduler: "},
		"a value of the old kind":    {input: service("", toNLB, "idle-timeout: '5'"), says: "without a unit) (for the NLB)"},
		"a misspelt key":             {input: service("", toNLB, own+"nlb.adress-type: intranet"), says: own + "nlb.adress-type: unknown"},
		"HTTP":                       {input: service("", toNLB, "protocol-port: http:80"), says: prefix + `protocol-port: in "http:80"`},
		"a certificate":              {input: service("", web...), says: ":15: error: listener 443/HTTPS: each kind has its own store"},
		"a redirect":                 {input: service("", append(complete, "forward-port: 80:443")...), says: "redirects to HTTPS"},
		"an access list":             {input: service("", listed...), says: "acl-status: does nothing on this kind"},
		"private": {input: service("", toNLB, "address-type: intranet", own+"nlb.address-type: internet"),
			says: "the CLB is private, and the NLB would be public"},
		"a class": {input: service("  loadBalancerClass: alibabacloud.com/nlb\n", toCLB), says: "create a second Service"},

		"an enforced value": {input: service("", toNLB, own+"nlb.address-type: internet", retire),
			policies: "{enforced: {" + prefix + "address-type: intranet}}", says: own + "nlb.address-type: is overruled"},
		"an enforced value, for a port": {input: service("", own+"clb.port.80.scheduler: rr"),
			policies: "{enforced: {" + prefix + "scheduler: wrr}}", says: own + "clb.port.80.scheduler: is overruled"},
		"an enforced kind": {input: service("", toNLB), policies: "{enforced: {" + own + "kind: clb}}", says: "enforces the kind CLB"},
		"no public address": {input: service("", "address-type: intranet", own+"clb.address-type: ''"),
			policies: "{allowPublic: false}", says: "policies[0] forbids a public address"},
		"no reuse": {input: service("", toNLB, own+"nlb.id: nlb-theirs"), policies: "{reuse: []}", says: own + "nlb.id: policies[0] does not let"},
	} {
		t.Run(name, func(t *testing.T) {
			s := offline(t)
			s.stdin = c.input
			wantStatus := exitFindings
			if c.says == "" {
				wantStatus = exitClean
			}
			s.run(wantStatus, "lint", "--cloud-config", s.file("config", "Global: {policies: ["+c.policies+"]}"), "-").says(c.says)
		})
	}
}

func TestExplainForOneKind(t *testing.T) {
	s := offline(t)
	for _, key := range []string{"idle-timeout", "nlb.idle-timeout", "alicloud-ccm.io/clb.port.443.idle-timeout"} {
		s.run(exitClean, "explain", key).says("For it alone: alicloud-ccm.io/clb.idle-timeout", "For it alone: alicloud-ccm.io/nlb.idle-timeout")
	}
	if text := s.run(exitClean, "explain", "tls-secret").stdout; strings.Contains(text, "alone") {
		t.Errorf("a form is offered that the controller does not read:\n%s", text)
	}
	s.run(exitClean, "explain").says("For one kind, write alicloud-ccm.io/clb.KEY or alicloud-ccm.io/nlb.KEY")
}

func TestOrphansOfAMove(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		m := newMover(r, restricted)
		m.reach("Switched", rig.Move(m.to()))
		fresh := r.NewBalancer(m.web)
		m.run(exitClean, "orphans").says("No orphans.")
		m.Stop()
		m.Replace(m.web, rig.Unannotate(rig.MoveTo))
		m.run(exitClean, "orphans").says("No orphans.")

		// Under an earlier release, someone has cleared away all that it does not know.
		forgotten := applied.WithoutNew(applied.Old.View(applied.Restored(m.Get(m.web))))
		forgotten.Annotations[rig.Retire] = fresh.ID
		m.Update(m.web, func(s *v1.Service) {
			s.Annotations, s.Labels, s.Finalizers = forgotten.Annotations, forgotten.Labels, forgotten.Finalizers
		})
		stored := m.Get(m.web)
		stored.Status = forgotten.Status
		_, err := m.Client.CoreV1().Services("default").UpdateStatus(m.t.Context(), stored, metav1.UpdateOptions{})
		m.Must(err)
		deletion := []string{"orphans", "--delete", "--confirm", rig.ClusterID}
		m.ExpectNoWrite(func() { m.run(exitFindings, deletion...).says(fresh.ID, "default/web kept: its Service still exists") })

		if m.to() == rig.CLB {
			m.Console(sim.ProductSLB, "SetLoadBalancerDeleteProtection", "LoadBalancerId", fresh.ID, "DeleteProtection", "off")
		}
		r.AdminFor(m.to()).DeleteBalancer(fresh.ID)
		m.Rest()
		m.run(exitClean, deletion...).says("default/web deleted")
		m.Start()
		m.Rest()
		m.ExpectTrue(m.web, rig.Ready)
		m.RemoveAll(m.web)
	})
}

func TestDoctorCountsAMoveToAnNLB(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		m := newMover(r)
		m.Stop()
		m.Update(m.web, rig.Move(rig.NLB))
		r.Cloud.Deny("nlb:ListListeners")
		m.run(exitFindings, "doctor").says("failed RAM permissions nlb:ListListeners is denied")
	})
}
