package fields

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// onlyListener returns the one listener, without what differs between two that are alike.
func onlyListener(r *rig.Rig) sim.Listener {
	r.T.Helper()
	all := rig.Listeners(r.Cloud.Snapshot())
	r.Equal("the number of listeners", len(all), 1)
	all[0].ID = ""
	return all[0]
}

func toTLS(r *rig.Rig) rig.Edit {
	certificate := r.MakeCertificate()
	return rig.Annotate("protocol-port", r.Pick("https:80", "tcpssl:80"), "cert-id", certificate.ID)
}

// refuseListeners makes the cloud refuse new listeners of one sort.
func refuseListeners(r *rig.Rig, code string, tls bool) *sim.Injection {
	return r.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Where: func(c sim.Call) bool {
		creates := strings.HasPrefix(c.Action, "Create") && strings.HasSuffix(c.Action, "Listener")
		return creates && tls == (strings.Contains(c.Action, "HTTPS") || c.Params["ListenerProtocol"] == "TCPSSL")
	}}})
}

func TestRefusedReplacementBringsTheOldListenerBack(t *testing.T) {
	t.Parallel()
	for code, reason := range map[string]string{"InvalidParameter": "CloudRefused", "Forbidden.RAM": "PermissionDenied",
		"QuotaExceeded.QuotaInsufficient": "QuotaExceeded"} {
		t.Run(code, func(t *testing.T) {
			rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
				web := r.AwaitReady(r.CreateWeb(rig.Annotate(r.Pick("established-timeout", "idle-timeout"), "300")))
				before := onlyListener(r)
				refusal := refuseListeners(r, code, true)
				r.Update(web, toTLS(r))
				r.ExpectFalse(web, rig.Ready, reason, code)
				r.Equal("the listener", onlyListener(r), before)

				r.AuditAtOnce()
				r.ExpectFalse(web, rig.Ready, reason, code)
				r.Equal("the attempts", refusal.Hits(), 1)

				refusal.Remove()
				r.AwaitReady(r.Update(web, func(s *v1.Service) { delete(s.Labels, rig.HashLabel) }))
				r.Equal("the protocol", onlyListener(r).Protocol, r.Pick("https", "TCPSSL"))
				deleteAll(r, web)
			})
		})
	}
}

func TestMissingTLSSettingKeepsThePortOfAnNLB(t *testing.T) {
	t.Parallel()
	for key, mistake := range map[string]rig.Edit{
		"cacert-id":         rig.Annotate("cacert", "on", "cacert-id", "404-cn-hangzhou"),
		"tls-cipher-policy": rig.Annotate("tls-cipher-policy", "tls-missing"),
	} {
		t.Run(key, func(t *testing.T) {
			rig.Run(t, rig.NLB, oneNode(), func(r *rig.Rig) {
				web := r.AwaitReady(r.CreateWeb())
				before := onlyListener(r)
				r.Update(web, toTLS(r), mistake)
				r.ExpectFalse(web, rig.Ready, "CloudRefused", key)
				r.Equal("the listener", onlyListener(r), before)
				r.AwaitReady(r.Update(web, rig.Unannotate("cacert", "cacert-id", "tls-cipher-policy")))
				r.Equal("the server groups", len(r.Cloud.NLBGroups()), 1)
			})
		})
	}
}

func TestRefusedReplacementIsTriedEverMoreRarely(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb())
		refusal := refuseListeners(r, "Forbidden.RAM", true)
		r.Update(web, toTLS(r))
		time.Sleep(3 * time.Hour) // On the simulated clock.
		r.Equal("the attempts: at once, and after 10 s, 1 min, 6 min and 36 min", refusal.Hits(), 5)
		refusal.Remove()
		time.Sleep(2 * time.Hour)
		r.AwaitReady(web)
	})
}

func TestRestoredListenerKeepsItsCertificateAndGetsTheNewRanges(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		pair := r.IssueSecret(month)
		web := r.AwaitReady(r.CreateWeb(rig.Annotate(rig.TLSSecret, "web-tls"), r.EndTLS(80)))
		refuseListeners(r, "InvalidParameter", false)
		r.Update(web, rig.Unannotate("alicloud-ccm.io/tls-secret", "protocol-port"), rig.SourceRanges(office))
		r.ExpectFalse(web, rig.Ready, "CloudRefused")
		r.Equal("the certificates served", served(r.Cloud.Snapshot()), []string{pair.Chain})
		r.ExpectOpen("198.51.100.7", 80)
		r.ExpectOpen(stranger)
		deleteAll(r, web)
	})
}
