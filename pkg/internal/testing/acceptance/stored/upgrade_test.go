package stored

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// upgrade starts the code under test, and gives it time for whatever it would do later.
func (w world) upgrade() {
	w.T.Helper()
	w.startWell()
	time.Sleep(time.Minute)
	w.Audit()
	w.Converge()
}

func (w world) expectNoWrites(when string) {
	w.T.Helper()
	w.Equal("the cloud writes "+when, w.WriteCounts(), map[string]int{})
}

// withListeners leaves out the samples whose listeners are the user's.
func withListeners(list []sample) []sample {
	return slices.DeleteFunc(list, func(s sample) bool {
		edited := sample{kind: s.kind, edits: s.edits}
		return edited.has("id") && !edited.has("force-override-listeners")
	})
}

func TestUpgradeChangesNothing(t *testing.T) {
	forSamples(t, steadySamples(), func(w world) {
		w.load()
		before := w.service()
		recorded := w.record()
		w.upgrade()

		after := w.service()
		w.expectNoWrites("of the upgrade")
		w.Equal("the record", w.record(), recorded)
		w.Equal("the finalizers", after.Finalizers, before.Finalizers)
		w.Equal("the instance label", after.Labels[rig.BalancerLabel], before.Labels[rig.BalancerLabel])
		w.Equal("the published address", after.Status.LoadBalancer, before.Status.LoadBalancer)
		w.Equal("the hash label, which keeps a rollback quiet", after.Labels[rig.HashLabel], rig.OfficialHash(after))
	})
}

// stopListener makes drift that an audit sees whatever is annotated. It returns a look at whether that lasts.
func (w world) stopListener() (isStopped func() bool) {
	listener := w.ownListeners()[0]
	if w.kind == clb {
		w.Console(sim.ProductSLB, "StopLoadBalancerListener", "LoadBalancerId", listener.LoadBalancerID,
			"ListenerPort", strconv.Itoa(listener.Port), "ListenerProtocol", listener.Protocol)
	} else {
		w.Console(sim.ProductNLB, "StopListener", "ListenerId", listener.ID)
	}
	return func() bool {
		now := rig.Find(w.ownListeners(), func(l sim.Listener) bool { return l.ID == listener.ID })
		return strings.EqualFold(now.Status, "stopped")
	}
}

func TestUpgradeRepairsDriftOnlyWhereThePolicySaysSo(t *testing.T) {
	forSamples(t, withListeners(steadySamples()), func(w world) {
		w.load()
		isStopped := w.stopListener()
		w.Start()
		w.Converge()
		w.Audit()
		w.Converge()

		onlyReports := w.inherited != nil || w.has("alicloud-ccm.io/drift-policy")
		w.Equal("whether the listener is still stopped", isStopped(), onlyReports)
		if onlyReports {
			w.ExpectFalse(w.manifest(), rig.InSync, "DriftDetected")
			w.expectNoWrites("beside drift")
		}
	})
}

// settings lists the attributes of the Service's listeners and their groups, by listener.
func (w world) settings() map[string]map[string]string {
	all := map[string]map[string]string{}
	for _, listener := range w.ownListeners() {
		group, _ := w.Cloud.NLBGroup(listener.GroupID)
		all[listener.ID] = listener.Attributes
		maps.Copy(all[listener.ID], group.Attributes)
	}
	return all
}

// The defaults of the first release were the scheduler rr on a CLB, and TLS 1.0.
func TestAnUnrelatedEditKeepsTheOldDefaults(t *testing.T) {
	forSamples(t, withListeners(samples()), func(w world) {
		w.load()
		w.expectOldDefaults()
		w.upgrade()
		w.expectOldDefaults()
		want := w.settings()

		// Between them, these reach a listener of every protocol.
		edit := rig.Annotate("cps", "777")
		edited := map[string]string{"Cps": "777"}
		if w.kind == clb {
			edit = rig.Annotate("established-timeout", "777", "request-timeout", "77")
			edited = map[string]string{"EstablishedTimeout": "777", "RequestTimeout": "77"}
		}
		w.Update(w.manifest(), edit)
		w.Converge()
		w.Audit()

		for _, listener := range w.ownListeners() {
			for name, value := range edited {
				redirects := listener.Attributes["ListenerForward"] == "on"
				if want[listener.ID][name] != "" && !redirects {
					want[listener.ID][name] = value
				}
			}
		}
		w.Equal("the settings after the edit", w.settings(), want)
		w.expectOldDefaults()
	})
}

func (w world) expectOldDefaults() {
	w.T.Helper()
	for _, listener := range w.ownListeners() {
		if w.kind == clb && !w.has("scheduler") {
			w.Equal("the scheduler of "+listener.ID, listener.Attributes["Scheduler"], "rr")
		}
		secure := listener.Protocol == "https" || listener.Protocol == "TCPSSL"
		if secure && !w.has("tls-cipher-policy") {
			policy := listener.Attributes[w.Pick("TLSCipherPolicy", "SecurityPolicyId")]
			w.Equal("the TLS policy of "+listener.ID, policy, "tls_cipher_policy_1_0")
		}
	}
}

// targets lists the addresses of the Service's backends, by group.
func (w world) targets() map[string][]string {
	all := map[string][]string{}
	for _, group := range rig.Groups(w.Cloud.Snapshot()) {
		for _, backend := range group.Backends {
			if rig.Ours(backend.Description) {
				all[group.ID] = append(all[group.ID], backend.IP)
			}
		}
		slices.Sort(all[group.ID])
	}
	return all
}

func (w world) nodeAddress(name string) string {
	instance, _ := w.Cloud.Instance(w.InstanceID(name))
	return instance.PrivateIP
}

func TestBackendsFollowAfterAnUpgrade(t *testing.T) {
	forSamples(t, samples(), func(w world) {
		w.load()
		w.upgrade()
		recorded := w.record()
		want := w.targets()
		if len(want) == 0 {
			w.T.Fatal("the sample has no backends")
		}

		// The pod moves to a new node and its old node goes, which concerns every sort of backend.
		oldNode := w.nodeAddress("node-1")
		newNode := w.AddNode("node-3", inPool).PrivateIP
		w.placePod("node-3", "10.1.0.3", "fd00::3")
		w.Must(w.Client.CoreV1().Nodes().Delete(w.T.Context(), "node-1", metav1.DeleteOptions{}))
		w.Converge()

		successors := map[string]string{oldNode: newNode, "10.1.0.1": "10.1.0.3", "fd00::1": "fd00::3"}
		for _, addresses := range want {
			for i, address := range addresses {
				if successors[address] != "" {
					addresses[i] = successors[address]
				}
			}
			slices.Sort(addresses)
		}
		w.Equal("the backends", w.targets(), want)
		w.Equal("the record", w.record(), recorded)
	})
}

func TestDeletionAfterAnUpgradeLeavesNothing(t *testing.T) {
	forSamples(t, samples(), func(w world) {
		w.load()
		made := w.Cloud.Leftovers()
		usersListeners := slices.DeleteFunc(rig.Listeners(w.Cloud.Snapshot()), func(l sim.Listener) bool { return rig.Ours(l.Description) })
		w.upgrade()
		w.Delete(w.manifest())
		w.Converge()

		w.Equal("the Service", w.service(), (*v1.Service)(nil))
		if w.has("preserve-lb-on-delete") {
			w.Equal("what is preserved", w.Cloud.Leftovers(), made)
			return
		}
		w.Equal("what is left", strings.Join(w.Cloud.Leftovers(), ", "), "")
		w.Equal("the backends in the user's groups", w.targets(), map[string][]string{})
		if w.has("id") {
			w.Equal("the user's listeners", rig.Listeners(w.Cloud.Snapshot()), usersListeners)
		}
	})
}
