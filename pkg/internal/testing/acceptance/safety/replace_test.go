package safety

import (
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// recordCopy is the condition that keeps the record through a replace.
const recordCopy = "alicloud-ccm.io/Applied"

// way is how an edit reaches a Service.
type way func(b bench, service *v1.Service, edits ...rig.Edit)

func (b bench) replace(service *v1.Service, edits ...rig.Edit) {
	b.t.Helper()
	b.Replace(service, edits...)
	b.rest()
}

func (b bench) replaceWhileDown(service *v1.Service, edits ...rig.Edit) {
	b.t.Helper()
	b.Stop()
	b.Replace(service, edits...)
	b.restart()
}

// replaceBeforeUpgrade leaves no copy of the record either, as the first release kept none.
func (b bench) replaceBeforeUpgrade(service *v1.Service, edits ...rig.Edit) {
	b.t.Helper()
	b.Stop()
	b.Update(service, func(s *v1.Service) { meta.RemoveStatusCondition(&s.Status.Conditions, recordCopy) })
	b.replaceWhileDown(service, edits...)
}

// waysWithRecord starts with a plain apply, which shows the outcome that the others must have.
func waysWithRecord() map[string]way {
	return map[string]way{"apply": bench.apply, "replace": bench.replace, "replace while down": bench.replaceWhileDown}
}

func allWays() map[string]way {
	ways := waysWithRecord()
	ways["replace before the upgrade"] = bench.replaceBeforeUpgrade
	return ways
}

func runWays(t *testing.T, ways map[string]way, test func(bench, way)) {
	t.Helper()
	eachCase(t, ways, func(t *testing.T, edit way) {
		runBoth(t, func(b bench) { test(b, edit) })
	})
}

func TestReplaceWithTheSameManifestChangesNothing(t *testing.T) {
	runWays(t, allWays(), func(b bench, edit way) {
		key, _ := b.timeout()
		b.issue()
		web := b.serve("web", rig.Local, tcpPorts(80, 443), b.endsTLS(443), rig.SourceRanges(office),
			rig.Annotate(tlsSecret, "web-tls", key, "300", "scheduler", "wrr", "additional-resource-tags", "team=shop"))
		b.SetEndpoints(web, b.Pod("node-1", "10.1.0.1"))
		b.rest()

		b.expectNoWrite("the edit", func() { edit(b, web) })
		after := b.Get(web)
		b.equal("the labels", after.Labels, web.Labels)
		b.equal("the finalizers", after.Finalizers, web.Finalizers)
		b.equal("the address", after.Status.LoadBalancer, web.Status.LoadBalancer)
		b.equal("the record is there", after.Annotations[record] != "", true)
		b.expectAllTrue(web)
		b.expectTrue(web, recordCopy)
		b.removeAll(web)
	})
}

func TestReplaceEndsTheNodeCheckWithTheLocalPolicy(t *testing.T) {
	runWays(t, allWays(), func(b bench, edit way) {
		web := b.serve("web", rig.Local)
		b.equal("the checked port", b.attribute(80, "HealthCheckConnectPort"), strconv.Itoa(int(web.Spec.HealthCheckNodePort)))

		edit(b, web, func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster })
		// A CLB has no way back to "the backend's own port", so it names that port.
		ownPort := pick(b, strconv.Itoa(int(web.Spec.Ports[0].NodePort)), "0")
		b.equal("the checked port", b.attribute(80, "HealthCheckConnectPort"), ownPort)
		b.equal("the type of the check", b.attribute(80, "HealthCheckType"), "tcp")
		b.expectServing(80, "node-1", "node-2")
		b.expectTrue(web, ready)
	})
}

func TestReplaceKeepsAnNLBThatCameFromTheDefaultKind(t *testing.T) {
	options := twoNodes()
	options.Configure = func(o *loadbalancer.Options) { o.Settings.DefaultLoadBalancerKind = config.KindNLB }
	eachCase(t, allWays(), func(t *testing.T, edit way) {
		runWith(t, nlb, options, func(b bench) {
			web := b.serve("web", func(s *v1.Service) { s.Spec.LoadBalancerClass = nil })
			edit(b, web)
			b.AddNode("node-3")
			b.rest()
			b.expectServing(80, "node-1", "node-2", "node-3")
			b.expectAllTrue(web)
			b.equal("the NLB", b.NLB(web).ID, web.Labels[idLabel])
			b.removeAll(web)
		})
	})
}

func TestReplaceLiftsSourceRanges(t *testing.T) {
	runWays(t, allWays(), func(b bench, edit way) {
		web := b.serve("web", rig.SourceRanges(office))
		b.expectOpen(stranger)

		edit(b, web, rig.SourceRanges())
		b.expectOpen(stranger, 80)
		b.equal("the lists and security groups", len(b.Cloud.ACLs())+len(b.Cloud.SecurityGroups()), 0)
		b.removeAll(web)
	})
}

func TestReplaceThatDropsASecretLeaksNoCertificate(t *testing.T) {
	runWays(t, waysWithRecord(), func(b bench, edit way) {
		b.issue()
		web := b.serve("web", b.endsTLS(80), rig.Annotate(tlsSecret, "web-tls"))
		edit(b, web, rig.Unannotate(tlsSecret, "protocol-port"))
		b.removeAll(web)
	})
}

func reasonOf(service *v1.Service, condition string) string {
	return rig.Find(service.Status.Conditions, func(c metav1.Condition) bool { return c.Type == condition }).Reason
}

func TestReplaceThatAddsAnIDLeaksNothing(t *testing.T) {
	runWays(t, allWays(), func(b bench, edit way) {
		shared := b.makeInstance()
		web := b.serve("web")
		b.never("the Service moved to the other instance", func(s sim.Snapshot) bool {
			return len(balancerIn(s, shared).Listeners) > 0
		})

		edit(b, web, reuse(shared))
		edited := b.Get(web)
		b.removeAll(web)
		b.equal("the address after the edit", edited.Status.LoadBalancer, web.Status.LoadBalancer)
		b.equal("why it was not ready", reasonOf(edited, ready), "ImmutableSetting")
		b.equal("the other instance", b.balancer(shared).ID, shared)
	})
}

func TestReplaceThatDropsTheIDLeaksNothing(t *testing.T) {
	runWays(t, allWays(), func(b bench, edit way) {
		shared := b.makeInstance()
		web := b.serve("web", reuse(shared))
		b.never("the shared instance was gone, or had a twin", func(s sim.Snapshot) bool { return len(balancers(s)) != 1 })

		edit(b, web, rig.Unannotate("id"))
		b.AddNode("node-3")
		b.rest()
		edited := b.Get(web)
		backends := b.weights(80)
		b.removeAll(web)
		b.equal("the backends after the edit", backends, map[string]int{"node-1": 100, "node-2": 100, "node-3": 100})
		b.equal("why it was not ready", reasonOf(edited, ready), "ImmutableSetting")
	})
}

// removable is a setting that ends when its annotation goes.
type removable struct {
	key, value string
	inForce    func() bool
}

func removables() map[string]func(bench) removable {
	return map[string]func(bench) removable{
		"persistence or idle timeout": func(b bench) removable {
			inForce := func() bool { return b.attribute(80, pick(b, "PersistenceTimeout", "IdleTimeout")) == "300" }
			return removable{pick(b, "persistence-timeout", "idle-timeout"), "300", inForce}
		},
		"healthy-threshold": func(b bench) removable {
			inForce := func() bool { return b.attribute(80, "HealthyThreshold") == "7" }
			return removable{"healthy-threshold", "7", inForce}
		},
		"proxy-protocol": func(b bench) removable {
			inForce := func() bool { return b.attribute(80, b.proxyAttribute()) == "true" }
			return removable{"proxy-protocol", "on", inForce}
		},
		"tags": func(b bench) removable {
			inForce := func() bool { return b.balancer(b.listener(80).LoadBalancerID).Tags["team"] == "shop" }
			return removable{"additional-resource-tags", "team=shop", inForce}
		},
	}
}

func TestReplaceEndsTheSettingsThatItDrops(t *testing.T) {
	eachCase(t, removables(), func(t *testing.T, describe func(bench) removable) {
		runWays(t, waysWithRecord(), func(b bench, edit way) {
			setting := describe(b)
			web := b.serve("web", rig.Annotate(setting.key, setting.value))
			b.equal("in force at first", setting.inForce(), true)

			edit(b, web, rig.Unannotate(setting.key))
			b.equal("in force afterwards", setting.inForce(), false)
			b.expectAllTrue(web)
		})
	})
}

// Without any record, a setting that we made looks like one made at the console.
func TestSettingThatOnlyTheLostRecordExplainsIsReported(t *testing.T) {
	eachCase(t, removables(), func(t *testing.T, describe func(bench) removable) {
		runBoth(t, func(b bench) {
			setting := describe(b)
			web := b.serve("web", rig.Annotate(setting.key, setting.value))

			b.replaceBeforeUpgrade(web, rig.Unannotate(setting.key))
			b.equal("in force", setting.inForce(), true)
			b.expectFalse(web, effective, "SettingKept")
			b.audit()
			b.expectFalse(web, effective, "SettingKept")
			b.expectTrue(web, ready)
		})
	})
}

func TestElasticIPIsStillUnboundAfterAReplace(t *testing.T) {
	noAddress := func(s *v1.Service) { s.Spec.LoadBalancerIP = "" }
	eachCase(t, map[string]bool{"removed later": true, "removed at once": false}, func(t *testing.T, later bool) {
		eachCase(t, allWays(), func(t *testing.T, edit way) {
			run(t, clb, func(b bench) {
				eip := b.Cloud.AddEIP(sim.EIP{})
				web := b.serve("web", func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address })
				if later {
					edit(b, web)
					b.apply(web, noAddress)
				} else {
					edit(b, web, noAddress)
				}
				// Without any record, the address may as well be one that the user bound and had published by external-ip-type.
				if !later && strings.Contains(b.t.Name(), "before_the_upgrade") {
					b.equal("what the elastic IP is bound to", b.Cloud.EIPs()[0].InstanceID, b.CLB(web).ID)
					b.Expect(web, "LoadBalancerSettingsEffective", metav1.ConditionFalse, "SettingKept", eip.Address)
					return
				}
				b.equal("what the elastic IP is bound to", b.Cloud.EIPs()[0].InstanceID, "")
				b.equal("the address", b.Get(web).Status.LoadBalancer.Ingress[0].IP, b.CLB(web).Address)
			})
		})
	})
}

func TestReplaceWithAClusterIPDeletesTheBalancer(t *testing.T) {
	runWays(t, allWays(), func(b bench, edit way) {
		web := b.serve("web", rig.SourceRanges(office))
		edit(b, web, clusterIP, rig.SourceRanges())
		b.expectNothingLeft()
		b.equal("the finalizers", b.Get(web).Finalizers, []string{})
		b.equal("the conditions", len(b.Get(web).Status.Conditions), 0)
	})
}

// replaceAndDelete is too quick for the controller to put its finalizer back.
func (b bench) replaceAndDelete(service *v1.Service) {
	b.t.Helper()
	b.RefusePatches(true)
	b.Hurry(func() {
		b.Replace(service)
		b.equal("the Service went at once", b.Delete(service) == nil, true)
	})
	b.RefusePatches(false)
	b.rest()
}

func TestDeletionRightAfterAReplaceLeaksNothing(t *testing.T) {
	eachCase(t, map[string]bool{"own instance": false, "reused instance": true}, func(t *testing.T, reused bool) {
		runBoth(t, func(b bench) {
			b.issue()
			edits := []rig.Edit{b.endsTLS(80), rig.Annotate(tlsSecret, "web-tls")}
			if reused {
				edits = append(edits, reuse(b.makeInstance()))
			} else {
				edits = append(edits, rig.SourceRanges(office))
			}
			b.replaceAndDelete(b.serve("web", edits...))
			b.expectNothingLeft()
		})
	})
}

func TestDeletionRightAfterAReplaceStillPreserves(t *testing.T) {
	runBoth(t, func(b bench) {
		b.replaceAndDelete(b.serve("web", rig.Annotate(preserve, "true")))
		b.expectOpen(stranger, 80)
		b.expectServing(80)
	})
}

func TestReplaceRepairsNoDriftUnderReport(t *testing.T) {
	runWays(t, waysWithRecord(), func(b bench, edit way) {
		key, attribute := b.timeout()
		web := b.serve("web", rig.Annotate(key, "300", driftPolicy, "report"))
		b.editListener(80, attribute, "500")

		edit(b, web)
		b.audit()
		b.equal("the timeout", b.attribute(80, attribute), "500")
		b.expectFalse(web, inSync, "DriftDetected", key)
	})
}

func TestReplaceEndsNoAdoption(t *testing.T) {
	runWays(t, waysWithRecord(), func(b bench, edit way) {
		key, attribute := b.timeout()
		web := b.serve("web", rig.Annotate(key, "300"))
		b.inherit(web, func(s *v1.Service) { s.Spec.SessionAffinity = v1.ServiceAffinityClientIP })
		b.restart()
		b.editListener(80, attribute, "500")

		b.expectNoWrite("the edit and an audit", func() {
			edit(b, web)
			b.audit()
		})
		b.expectFalse(web, fullyManaged, "Adopted", "spec.sessionAffinity")
		b.expectFalse(web, inSync, "DriftDetected", key)
	})
}

func TestStrippedMarksAreRestoredEverMoreRarely(t *testing.T) {
	const (
		fight = 20 * time.Minute
		// Waits that double from a second to five minutes make about 12 rounds in that time.
		mostRounds = 20
		mostCalls  = 10 * mostRounds
	)
	strippers := map[string]func(bench, *v1.Service){
		"labels":     func(b bench, web *v1.Service) { b.Update(web, func(s *v1.Service) { s.Labels = nil }) },
		"everything": func(b bench, web *v1.Service) { b.Replace(web) },
	}
	eachCase(t, strippers, func(t *testing.T, strip func(bench, *v1.Service)) {
		runBoth(t, func(b bench) {
			web := b.serve("web")
			b.Cloud.ResetCalls()
			rounds := 0
			start := time.Now()
			for time.Since(start) < fight {
				if len(b.Get(web).Labels) > 0 {
					rounds++
					b.Hurry(func() { strip(b, web) })
				}
				if rounds > mostRounds || b.Cloud.Count() > mostCalls {
					b.t.Fatalf("%d rounds and %d cloud calls after %s", rounds, b.Cloud.Count(), time.Since(start))
				}
				time.Sleep(time.Second)
			}
			b.expectFalse(web, effective, "MarksRemoved")
			warning := rig.Find(b.Events(web, "MarksRemoved"), func(rig.Event) bool { return true })
			b.equal("the type of the event", warning.Type, v1.EventTypeWarning)

			b.AddNode("node-3")
			b.wait(10 * time.Second)
			b.expectServing(80, "node-1", "node-2", "node-3")

			b.wait(6 * time.Minute)
			b.equal("the labels once the fight is over", b.Get(web).Labels, web.Labels)
			b.wait(30 * time.Minute)
			b.audit()
			b.expectAllTrue(web)
		})
	})
}
