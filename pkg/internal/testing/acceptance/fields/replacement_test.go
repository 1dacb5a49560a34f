package fields

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// only returns the one listener, without what differs between two that are alike.
func (b bench) only() sim.Listener {
	b.t.Helper()
	all := listeners(b.Cloud.Snapshot())
	b.equal("the number of listeners", len(all), 1)
	all[0].ID = ""
	return all[0]
}

func (b bench) toTLS() rig.Edit {
	certificate := b.Cloud.AddCertificate(sim.Certificate{Product: pick(b, sim.ProductSLB, sim.ProductCAS)})
	return rig.Annotate("protocol-port", pick(b, "https:80", "tcpssl:80"), "cert-id", certificate.ID)
}

// refuseListeners makes the cloud refuse new listeners of one sort.
func (b bench) refuseListeners(code string, tls bool) *sim.Injection {
	return b.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Where: func(c sim.Call) bool {
		creates := strings.HasPrefix(c.Action, "Create") && strings.HasSuffix(c.Action, "Listener")
		return creates && tls == (strings.Contains(c.Action, "HTTPS") || c.Params["ListenerProtocol"] == "TCPSSL")
	}}})
}

func TestRefusedReplacementBringsTheOldListenerBack(t *testing.T) {
	t.Parallel()
	for code, reason := range map[string]string{"InvalidParameter": "CloudRefused", "Forbidden.RAM": "PermissionDenied", "QuotaExceeded.QuotaInsufficient": "QuotaExceeded"} {
		t.Run(code, func(t *testing.T) {
			runBoth(t, func(b bench) {
				web := b.ready(b.web(rig.Annotate(pick(b, "established-timeout", "idle-timeout"), "300")))
				before := b.only()
				refusal := b.refuseListeners(code, true)
				b.Update(web, b.toTLS())
				b.refused(web, reason, code)
				b.equal("the listener", b.only(), before)

				b.AuditAtOnce()
				b.refused(web, reason, code)
				b.equal("the attempts", refusal.Hits(), 1)

				refusal.Remove()
				b.ready(b.Update(web, func(s *v1.Service) { delete(s.Labels, applied.HashLabel) }))
				b.equal("the protocol", b.only().Protocol, pick(b, "https", "TCPSSL"))
				b.deleteAll(web)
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
			run(t, nlb, func(b bench) {
				web := b.ready(b.web())
				before := b.only()
				b.Update(web, b.toTLS(), mistake)
				b.refused(web, "CloudRefused", key)
				b.equal("the listener", b.only(), before)
				b.ready(b.Update(web, rig.Unannotate("cacert", "cacert-id", "tls-cipher-policy")))
				b.equal("the server groups", len(b.Cloud.NLBGroups()), 1)
			})
		})
	}
}

func TestRefusedReplacementIsTriedEverMoreRarely(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.ready(b.web())
		refusal := b.refuseListeners("Forbidden.RAM", true)
		b.Update(web, b.toTLS())
		time.Sleep(3 * time.Hour) // On the simulated clock.
		b.equal("the attempts: at once, and after 10 s, 1 min, 6 min and 36 min", refusal.Hits(), 5)
		refusal.Remove()
		time.Sleep(2 * time.Hour)
		b.ready(web)
	})
}

func TestRestoredListenerKeepsItsCertificateAndGetsTheNewRanges(t *testing.T) {
	runBoth(t, func(b bench) {
		pair := b.store("default", b.issue(month))
		web := b.ready(b.web(rig.Annotate("alicloud-ccm.io/tls-secret", "web-tls", "protocol-port", pick(b, "https:80", "tcpssl:80"))))
		b.refuseListeners("InvalidParameter", false)
		b.Update(web, rig.Unannotate("alicloud-ccm.io/tls-secret", "protocol-port"), rig.SourceRanges(office))
		b.refused(web, "CloudRefused")
		b.equal("the certificates served", served(b.Cloud.Snapshot()), []string{pair.chain})
		b.expectOpen("198.51.100.7", 80)
		b.expectOpen(stranger)
		b.deleteAll(web)
	})
}
