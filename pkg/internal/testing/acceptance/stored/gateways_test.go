package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// This file pins what the first release with the Gateway API stores for a Gateway.

const copyCondition = "alicloud-ccm.io/Applied"

func gatewaySamples() map[string]*gatewayv1.Gateway {
	plain := rig.Gateway("web", rig.Listen(gatewayv1.TCPProtocolType, 80), rig.Listen(gatewayv1.UDPProtocolType, 53))

	full := rig.Gateway("shop.example", rig.Listen(gatewayv1.TCPProtocolType, 80), rig.Listen(gatewayv1.TLSProtocolType, 443, secretName),
		rig.Listen(gatewayv1.TLSProtocolType, 8443))
	const prefix = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-"
	rig.Infrastructure("service.beta.kubernetes.io/load-balancer-source-ranges", "203.0.113.0/24",
		prefix+"additional-resource-tags", "team=a", prefix+"idle-timeout", "60")(full)
	full.Spec.Listeners[1].TLS.Options = map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{prefix + "cps": "100"}
	full.Spec.Addresses = []gatewayv1.GatewaySpecAddress{{Value: eipAddress}, {Value: "192.0.2.81"}}

	// The names in the cloud are too long for this one.
	long := rig.Gateway(strings.Repeat("long-name.", 12)+"example", rig.Listen(gatewayv1.TCPProtocolType, 80))
	return map[string]*gatewayv1.Gateway{"gateway-plain": plain, "gateway-full": full, "gateway-long-name": long}
}

// gatewayWorld is the world of one Gateway. Its listeners lead to the Services pods and nodes.
type gatewayWorld struct {
	world
	gateway *gatewayv1.Gateway
}

func forGateways(t *testing.T, test func(gatewayWorld)) {
	t.Helper()
	t.Parallel()
	for name, g := range gatewaySamples() {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, nlb, rig.Options{NoController: true, Gateways: true}, func(r *rig.Rig) {
				test(gatewayWorld{world{r, sample{name: name, kind: nlb}}, g})
			})
		})
	}
}

// addBackends makes what holds nothing of ours, apart from the nodes.
func (w gatewayWorld) addBackends() {
	w.addSecret()
	w.Backend("pods", []discoveryv1.Endpoint{w.Pod("node-1", "10.1.0.1")})
	overlay := w.Pod("node-1", "10.1.0.1")
	overlay.Addresses = []string{"172.20.0.1"}
	w.Backend("nodes", []discoveryv1.Endpoint{overlay}, fixNodePorts, func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeNodePort })
	all := rig.On(w.gateway, 0)
	all.ParentRefs[0].Port = nil
	rig.Put(w.Rig, rig.TCPRoute("main", all, rig.To("pods", 9), rig.To("nodes", 1)))
	rig.Put(w.Rig, rig.UDPRoute("main", all, rig.To("pods", 1)))
	rig.Put(w.Rig, rig.TLSRoute("main", "shop.example.com", all, rig.To("pods", 1)))
}

func (w gatewayWorld) build() {
	w.AddNode("node-1")
	w.addBackends()
	for i, address := range w.gateway.Spec.Addresses {
		w.Cloud.AddEIP(sim.EIP{ID: fmt.Sprint("eip-users", i), Address: address.Value})
	}
	w.gateway.UID = "01234567-89ab-cdef-0123-456789abcdef"
	w.Start()
	w.Open(w.gateway)
	w.Rest()
}

// savedGateway is a saved cluster.
type savedGateway struct {
	Node    *v1.Node
	Gateway *gatewayv1.Gateway
}

// save writes the files of a sample that has none.
func (w gatewayWorld) save(golden string) {
	if _, err := os.Stat(filepath.Join("testdata", w.name+".cloud.jsonl")); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	cloud, err := w.Cloud.Save()
	w.Must(err)
	node, err := w.Client.CoreV1().Nodes().Get(w.T.Context(), "node-1", metav1.GetOptions{})
	w.Must(err)
	var cluster bytes.Buffer
	w.Must(json.NewEncoder(&cluster).Encode(savedGateway{node, rig.Latest(w.Rig, w.gateway)}))
	w.write(w.name+".cloud.jsonl", cloud)
	w.write(w.name+".cluster.jsonl", cluster.Bytes())
	w.write(w.name+".golden", []byte(golden))
}

// load restores the saved state, and returns the Gateway as it was saved. No controller runs yet.
func (w gatewayWorld) load() *gatewayv1.Gateway {
	w.Must(w.Cloud.Load(w.read(w.name + ".cloud.jsonl")))
	var saved savedGateway
	w.Must(json.Unmarshal(w.read(w.name+".cluster.jsonl"), &saved))
	_, err := w.Client.CoreV1().Nodes().Create(w.T.Context(), saved.Node, metav1.CreateOptions{})
	w.Must(err)
	w.addBackends()
	rig.Put(w.Rig, saved.Gateway)
	// Every bubble starts at the same time, and the saved times must lie in the past.
	time.Sleep(24 * time.Hour)
	return saved.Gateway
}

// varying matches what depends on the instance's id or the time, in the copy of the record.
var varying = regexp.MustCompile(`("hashLabel":|"configuredAt":)[^,}]+`)

func (w gatewayWorld) describeStored() string {
	g := rig.Latest(w.Rig, w.gateway)
	hashOf := func() string { return applied.Hash(gateways.StandIn(g, rig.Class(rig.ClassName))) }
	copied := meta.FindStatusCondition(g.Status.Conditions, copyCondition)
	w.Equal("the hash label", g.Labels[rig.OwnHashLabel], hashOf())
	w.Equal("whether the copy has the hash label", strings.Contains(copied.Message, hashOf()), true)
	// The label covers the record and so the instance's id. What can be pinned is its value for a fixed id.
	g.Annotations[rig.RecordAnnotation] = withoutGeneratedIDs(g.Annotations[rig.RecordAnnotation])
	g.Labels[rig.OwnHashLabel] = hashOf()

	lines := []string{"copy " + copied.Reason + " " + varying.ReplaceAllString(copied.Message, "$1*")}
	for _, key := range slices.Sorted(maps.Keys(g.Annotations)) {
		lines = append(lines, "annotation "+key+"="+g.Annotations[key])
	}
	for _, finalizer := range g.Finalizers {
		lines = append(lines, "finalizer "+finalizer)
	}
	for _, finalizer := range rig.Latest(w.Rig, rig.Class(rig.ClassName)).Finalizers {
		lines = append(lines, "finalizer of the class "+finalizer)
	}
	for _, key := range slices.Sorted(maps.Keys(g.Labels)) {
		lines = append(lines, "label "+key+"="+g.Labels[key])
	}
	return withoutGeneratedIDs(strings.Join(append(lines, describeCloud(w.Cloud.Snapshot())...), "\n") + "\n")
}

func TestWhatIsStoredForAGatewayStaysTheSame(t *testing.T) {
	forGateways(t, func(w gatewayWorld) {
		w.build()
		stored := w.describeStored()
		if *writeNew {
			w.save(stored)
		}
		w.Equal("what is stored", strings.Split(stored, "\n"), strings.Split(string(w.read(w.name+".golden")), "\n"))
	})
}

func (w gatewayWorld) expectUnchanged(saved *gatewayv1.Gateway) {
	w.T.Helper()
	w.Restart()
	w.AuditAndRest()
	g := w.AwaitProgrammed(w.gateway)
	w.expectNoWrites("of the upgrade")
	w.Equal("the marks", []any{g.Labels, g.Annotations, g.Finalizers}, []any{saved.Labels, saved.Annotations, saved.Finalizers})
	w.Equal("the addresses", g.Status.Addresses, saved.Status.Addresses)
}

func TestUpgradeChangesNothingOfAGateway(t *testing.T) {
	forGateways(t, func(w gatewayWorld) {
		w.expectUnchanged(w.load())

		w.Drop(w.gateway)
		w.Eventually("the Gateway to go", func() bool { return !w.Exists(w.gateway) })
		w.ExpectNothingLeft()
	})
}

func TestUpgradeRestoresAGatewaysMarksFromTheirCopy(t *testing.T) {
	forGateways(t, func(w gatewayWorld) {
		saved := w.load()
		rig.ChangeMetadata(w.Rig, w.gateway, func(g *gatewayv1.Gateway) { g.Labels, g.Annotations, g.Finalizers = nil, nil, nil })
		w.expectUnchanged(saved)
	})
}
