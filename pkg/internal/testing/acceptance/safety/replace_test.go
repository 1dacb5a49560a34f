package safety

import (
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// recordCopy is the condition that keeps the record through a replace.
const recordCopy = "alicloud-ccm.io/Applied"

// way is how an edit reaches a Service.
type way func(r *rig.Rig, service *v1.Service, edits ...rig.Edit)

func replace(r *rig.Rig, service *v1.Service, edits ...rig.Edit) {
	r.T.Helper()
	r.Replace(service, edits...)
	r.Rest()
}

func replaceWhileDown(r *rig.Rig, service *v1.Service, edits ...rig.Edit) {
	r.T.Helper()
	r.Stop()
	r.Replace(service, edits...)
	r.Restart()
}

// replaceBeforeUpgrade leaves no copy of the record either, as the first release kept none.
func replaceBeforeUpgrade(r *rig.Rig, service *v1.Service, edits ...rig.Edit) {
	r.T.Helper()
	r.Stop()
	r.Update(service, func(s *v1.Service) { meta.RemoveStatusCondition(&s.Status.Conditions, recordCopy) })
	replaceWhileDown(r, service, edits...)
}

// waysWithRecord starts with a plain apply, which shows the outcome that the others must have.
func waysWithRecord() map[string]way {
	return map[string]way{"apply": (*rig.Rig).Apply, "replace": replace, "replace while down": replaceWhileDown}
}

func allWays() map[string]way {
	ways := waysWithRecord()
	ways["replace before the upgrade"] = replaceBeforeUpgrade
	return ways
}

func runWays(t *testing.T, ways map[string]way, test func(*rig.Rig, way)) {
	t.Helper()
	rig.Each(t, ways, func(t *testing.T, edit way) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) { test(r, edit) })
	})
}

func TestReplaceWithTheSameManifestChangesNothing(t *testing.T) {
	runWays(t, allWays(), func(r *rig.Rig, edit way) {
		key, _ := timeoutSetting(r)
		issue(r)
		web := r.Serve("web", rig.Local, rig.TCPPorts(80, 443), r.EndTLS(443), rig.SourceRanges(office),
			rig.Annotate(rig.TLSSecret, "web-tls", key, "300", "scheduler", "wrr", "additional-resource-tags", "team=shop"))
		r.SetEndpoints(web, r.Pod("node-1", "10.1.0.1"))
		r.Rest()

		r.ExpectNoWrite(func() { edit(r, web) })
		after := r.Get(web)
		r.Equal("the labels", after.Labels, web.Labels)
		r.Equal("the finalizers", after.Finalizers, web.Finalizers)
		r.Equal("the address", after.Status.LoadBalancer, web.Status.LoadBalancer)
		r.Equal("the record is there", after.Annotations[rig.RecordAnnotation] != "", true)
		r.ExpectAllTrue(web)
		r.ExpectTrue(web, recordCopy)
		r.RemoveAll(web)
	})
}

func TestReplaceEndsTheNodeCheckWithTheLocalPolicy(t *testing.T) {
	runWays(t, allWays(), func(r *rig.Rig, edit way) {
		web := r.Serve("web", rig.Local)
		r.Equal("the checked port", r.Attribute(80, "HealthCheckConnectPort"), strconv.Itoa(int(web.Spec.HealthCheckNodePort)))

		edit(r, web, func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster })
		// A CLB has no way back to "the backend's own port", so it names that port.
		ownPort := r.Pick(strconv.Itoa(int(web.Spec.Ports[0].NodePort)), "0")
		r.Equal("the checked port", r.Attribute(80, "HealthCheckConnectPort"), ownPort)
		r.Equal("the type of the check", strings.ToLower(r.Attribute(80, "HealthCheckType")), "tcp")
		r.ExpectServing(80, "node-1", "node-2")
		r.ExpectTrue(web, rig.Ready)
	})
}

// Someone's member keeps the first group from being deleted, and the record forgets its check meanwhile.
func TestGroupThatIsUsedAgainLosesItsNodeCheck(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.Local)
		first := r.GroupBehind(80).ID
		r.OnBackend(r.AddAction(), first, sim.Backend{ServerID: r.InstanceID("node-1"), Type: "Ecs", Port: 22, Weight: 100})
		r.OutlastLag()
		r.Update(web, rig.ENI, func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster })
		r.AuditAndRest()
		r.Update(web, rig.Unannotate("service.beta.kubernetes.io/backend-type"))
		r.Rest()
		r.Equal("the group", r.GroupBehind(80).ID, first)
		r.Equal("the checked port", r.Attribute(80, "HealthCheckConnectPort"), "0")
		r.Equal("the type of the check", strings.ToLower(r.Attribute(80, "HealthCheckType")), "tcp")
	})
}

func TestReplaceKeepsAnNLBThatCameFromTheDefaultKind(t *testing.T) {
	options := twoNodes()
	options.Configure = func(o *rig.ProviderOptions) { o.Settings.DefaultLoadBalancerKind = "nlb" }
	rig.Each(t, allWays(), func(t *testing.T, edit way) {
		rig.Run(t, rig.NLB, options, func(r *rig.Rig) {
			web := r.Serve("web", func(s *v1.Service) { s.Spec.LoadBalancerClass = nil })
			edit(r, web)
			r.AddNode("node-3")
			r.Rest()
			r.ExpectServing(80, "node-1", "node-2", "node-3")
			r.ExpectAllTrue(web)
			r.Equal("the NLB", r.NLB(web).ID, web.Labels[rig.BalancerLabel])
			r.RemoveAll(web)
		})
	})
}

func TestReplaceLiftsSourceRanges(t *testing.T) {
	runWays(t, allWays(), func(r *rig.Rig, edit way) {
		web := r.Serve("web", rig.SourceRanges(office))
		r.ExpectOpen(stranger)

		edit(r, web, rig.SourceRanges())
		r.ExpectOpen(stranger, 80)
		r.Equal("the lists and security groups", len(r.Cloud.ACLs())+len(r.Cloud.SecurityGroups()), 0)
		r.RemoveAll(web)
	})
}

func TestReplaceThatDropsASecretLeaksNoCertificate(t *testing.T) {
	runWays(t, waysWithRecord(), func(r *rig.Rig, edit way) {
		issue(r)
		web := r.Serve("web", r.EndTLS(80), rig.Annotate(rig.TLSSecret, "web-tls"))
		edit(r, web, rig.Unannotate(rig.TLSSecret, "protocol-port"))
		r.RemoveAll(web)
	})
}

func reasonOf(service *v1.Service, condition string) string {
	return rig.Find(service.Status.Conditions, func(c metav1.Condition) bool { return c.Type == condition }).Reason
}

func TestReplaceThatAddsAnIDLeaksNothing(t *testing.T) {
	runWays(t, allWays(), func(r *rig.Rig, edit way) {
		shared := r.MakePrivateBalancer()
		web := r.Serve("web")
		r.Never("the Service moved to the other instance", func(s sim.Snapshot) bool {
			return len(rig.BalancerIn(s, shared).Listeners) > 0
		})

		edit(r, web, rig.Reuse(shared))
		edited := r.Get(web)
		r.RemoveAll(web)
		r.Equal("the address after the edit", edited.Status.LoadBalancer, web.Status.LoadBalancer)
		r.Equal("why it was not ready", reasonOf(edited, rig.Ready), "ImmutableSetting")
		r.Equal("the other instance", r.Balancer(shared).ID, shared)
	})
}

func TestReplaceThatDropsTheIDLeaksNothing(t *testing.T) {
	runWays(t, allWays(), func(r *rig.Rig, edit way) {
		shared := r.MakePrivateBalancer()
		web := r.Serve("web", rig.Reuse(shared))
		r.Never("the shared instance was gone, or had a twin", func(s sim.Snapshot) bool { return len(rig.Balancers(s)) != 1 })

		edit(r, web, rig.Unannotate("id"))
		r.AddNode("node-3")
		r.Rest()
		edited := r.Get(web)
		backends := r.Weights(80)
		r.RemoveAll(web)
		r.Equal("the backends after the edit", backends, map[string]int{"node-1": 100, "node-2": 100, "node-3": 100})
		r.Equal("why it was not ready", reasonOf(edited, rig.Ready), "ImmutableSetting")
	})
}

// removable is a setting that ends when its annotation goes.
type removable struct {
	key, value string
	inForce    func() bool
}

func removables() map[string]func(*rig.Rig) removable {
	return map[string]func(*rig.Rig) removable{
		"persistence or idle timeout": func(r *rig.Rig) removable {
			inForce := func() bool { return r.Attribute(80, r.Pick("PersistenceTimeout", "IdleTimeout")) == "300" }
			return removable{r.Pick("persistence-timeout", "idle-timeout"), "300", inForce}
		},
		"healthy-threshold": func(r *rig.Rig) removable {
			inForce := func() bool { return r.Attribute(80, "HealthyThreshold") == "7" }
			return removable{"healthy-threshold", "7", inForce}
		},
		"proxy-protocol": func(r *rig.Rig) removable {
			inForce := func() bool { return r.Attribute(80, r.ProxyAttribute()) == "true" }
			return removable{"proxy-protocol", "on", inForce}
		},
		"tags": func(r *rig.Rig) removable {
			inForce := func() bool { return r.Balancer(r.Listener(80).LoadBalancerID).Tags["team"] == "shop" }
			return removable{"additional-resource-tags", "team=shop", inForce}
		},
	}
}

func TestReplaceEndsTheSettingsThatItDrops(t *testing.T) {
	rig.Each(t, removables(), func(t *testing.T, describe func(*rig.Rig) removable) {
		runWays(t, waysWithRecord(), func(r *rig.Rig, edit way) {
			setting := describe(r)
			web := r.Serve("web", rig.Annotate(setting.key, setting.value))
			r.Equal("in force at first", setting.inForce(), true)

			edit(r, web, rig.Unannotate(setting.key))
			r.Equal("in force afterwards", setting.inForce(), false)
			r.ExpectAllTrue(web)
		})
	})
}

// Without any record, a setting that we made looks like one made at the console.
func TestSettingThatOnlyTheLostRecordExplainsIsReported(t *testing.T) {
	rig.Each(t, removables(), func(t *testing.T, describe func(*rig.Rig) removable) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			setting := describe(r)
			web := r.Serve("web", rig.Annotate(setting.key, setting.value))

			replaceBeforeUpgrade(r, web, rig.Unannotate(setting.key))
			r.Equal("in force", setting.inForce(), true)
			r.ExpectFalse(web, rig.SettingsEffective, "SettingKept")
			r.AuditAndRest()
			r.ExpectFalse(web, rig.SettingsEffective, "SettingKept")
			r.ExpectTrue(web, rig.Ready)
		})
	})
}

func TestElasticIPIsStillUnboundAfterAReplace(t *testing.T) {
	noAddress := func(s *v1.Service) { s.Spec.LoadBalancerIP = "" }
	rig.Each(t, map[string]bool{"removed later": true, "removed at once": false}, func(t *testing.T, later bool) {
		rig.Each(t, allWays(), func(t *testing.T, edit way) {
			rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
				eip := r.Cloud.AddEIP(sim.EIP{})
				web := r.Serve("web", func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address })
				if later {
					edit(r, web)
					r.Apply(web, noAddress)
				} else {
					edit(r, web, noAddress)
				}
				// Without any record, the address may as well be one that the user bound and had published by external-ip-type.
				if !later && strings.Contains(r.T.Name(), "before_the_upgrade") {
					r.Equal("what the elastic IP is bound to", r.Cloud.EIPs()[0].InstanceID, r.CLB(web).ID)
					r.ExpectFalse(web, rig.SettingsEffective, "SettingKept", eip.Address)
					return
				}
				r.Equal("what the elastic IP is bound to", r.Cloud.EIPs()[0].InstanceID, "")
				r.Equal("the address", r.Get(web).Status.LoadBalancer.Ingress[0].IP, r.CLB(web).Address)
			})
		})
	})
}

func TestReplaceWithAClusterIPDeletesTheBalancer(t *testing.T) {
	runWays(t, allWays(), func(r *rig.Rig, edit way) {
		web := r.Serve("web", rig.SourceRanges(office))
		edit(r, web, clusterIP, rig.SourceRanges())
		r.ExpectNothingLeft()
		r.Equal("the finalizers", r.Get(web).Finalizers, []string{})
		r.Equal("the conditions", len(r.Get(web).Status.Conditions), 0)
	})
}

// replaceAndDelete is too quick for the controller to put its finalizer back.
func replaceAndDelete(r *rig.Rig, service *v1.Service) {
	r.T.Helper()
	r.RefusePatches(true)
	r.Hurry(func() {
		r.Replace(service)
		r.Equal("the Service went at once", r.Delete(service) == nil, true)
	})
	r.RefusePatches(false)
	r.Rest()
}

func TestFinalizerComesBackWhileAnEarlierEditIsBeingWritten(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		slow := sim.Match{Action: r.Pick("CreateLoadBalancerTCPListener", "CreateListener")}
		r.Cloud.Inject(sim.Fault{Match: slow, Times: 1, Delay: 15 * time.Second})
		r.Hurry(func() {
			r.Update(web, rig.TCPPorts(80, 81))
			time.Sleep(5 * time.Second)
			r.Replace(web, rig.TCPPorts(80, 82))
			time.Sleep(100 * time.Millisecond)
		})
		r.Equal("the finalizers", r.Get(web).Finalizers, web.Finalizers)
		r.Converge()
		r.ExpectAllTrue(web)
	})
}

func TestDeletionRightAfterAReplaceLeaksNothing(t *testing.T) {
	rig.Each(t, map[string]bool{"own instance": false, "reused instance": true}, func(t *testing.T, reused bool) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			issue(r)
			edits := []rig.Edit{r.EndTLS(80), rig.Annotate(rig.TLSSecret, "web-tls")}
			if reused {
				edits = append(edits, rig.Reuse(r.MakePrivateBalancer()))
			} else {
				edits = append(edits, rig.SourceRanges(office))
			}
			replaceAndDelete(r, r.Serve("web", edits...))
			r.ExpectNothingLeft()
		})
	})
}

func TestDeletionRightAfterAReplaceStillPreserves(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		replaceAndDelete(r, r.Serve("web", rig.Annotate(rig.Preserve, "true")))
		r.ExpectOpen(stranger, 80)
		r.ExpectServing(80)
	})
}

func TestReplaceRepairsNoDriftUnderReport(t *testing.T) {
	runWays(t, waysWithRecord(), func(r *rig.Rig, edit way) {
		key, attribute := timeoutSetting(r)
		web := r.Serve("web", rig.Annotate(key, "300", rig.DriftPolicy, "report"))
		r.EditListener(r.Listener(80), attribute, "500")

		edit(r, web)
		r.AuditAndRest()
		r.Equal("the timeout", r.Attribute(80, attribute), "500")
		r.ExpectFalse(web, rig.InSync, "DriftDetected", key)
	})
}

func TestReplaceEndsNoAdoption(t *testing.T) {
	runWays(t, waysWithRecord(), func(r *rig.Rig, edit way) {
		key, attribute := timeoutSetting(r)
		web := r.Serve("web", rig.Annotate(key, "300"))
		r.Inherit(web, func(s *v1.Service) { s.Spec.SessionAffinity = v1.ServiceAffinityClientIP })
		r.Restart()
		r.EditListener(r.Listener(80), attribute, "500")

		r.ExpectNoWrite(func() {
			edit(r, web)
			r.AuditAndRest()
		})
		r.ExpectFalse(web, rig.FullyManaged, "Adopted", "spec.sessionAffinity")
		r.ExpectFalse(web, rig.InSync, "DriftDetected", key)
	})
}

func TestStrippedMarksAreRestoredEverMoreRarely(t *testing.T) {
	const (
		fight = 20 * time.Minute
		// Waits that double from a second to five minutes make about 12 rounds in that time.
		mostRounds = 20
		mostCalls  = 10 * mostRounds
	)
	strippers := map[string]func(*rig.Rig, *v1.Service){
		"labels":     func(r *rig.Rig, web *v1.Service) { r.Update(web, func(s *v1.Service) { s.Labels = nil }) },
		"everything": func(r *rig.Rig, web *v1.Service) { r.Replace(web) },
	}
	rig.Each(t, strippers, func(t *testing.T, strip func(*rig.Rig, *v1.Service)) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			web := r.Serve("web")
			r.Cloud.ResetCalls()
			rounds := 0
			start := time.Now()
			for time.Since(start) < fight {
				if len(r.Get(web).Labels) > 0 {
					rounds++
					r.Hurry(func() { strip(r, web) })
				}
				if rounds > mostRounds || r.Cloud.Count() > mostCalls {
					r.T.Fatalf("%d rounds and %d cloud calls after %s", rounds, r.Cloud.Count(), time.Since(start))
				}
				time.Sleep(time.Second)
			}
			r.ExpectFalse(web, rig.SettingsEffective, "MarksRemoved")
			warning := rig.Find(r.Events(web, "MarksRemoved"), func(rig.Event) bool { return true })
			r.Equal("the type of the event", warning.Type, v1.EventTypeWarning)

			r.AddNode("node-3")
			r.Wait(10 * time.Second)
			r.ExpectServing(80, "node-1", "node-2", "node-3")

			r.Wait(6 * time.Minute)
			r.Equal("the labels once the fight is over", r.Get(web).Labels, web.Labels)
			r.Wait(30 * time.Minute)
			r.AuditAndRest()
			r.ExpectAllTrue(web)
		})
	})
}
