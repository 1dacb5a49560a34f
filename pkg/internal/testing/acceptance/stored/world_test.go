package stored

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// world is the cluster and the account of one sample.
type world struct {
	*rig.Rig
	sample
}

// forSamples runs a test for each sample, in an empty world with no controller.
func forSamples(t *testing.T, list []sample, test func(world)) {
	t.Helper()
	t.Parallel()
	for _, s := range list {
		configure := func(o *rig.ProviderOptions) {
			o.Settings.Features.IPv6DualStack = true
			o.Settings.Features.LoadBalancerTypeAnnotation = true
			if s.nlbByDefault {
				o.Settings.DefaultLoadBalancerKind = "nlb"
			}
		}
		t.Run(s.name, func(t *testing.T) {
			rig.SampleIfShort(t, 4)
			options := rig.Options{NoController: true, TLSSecrets: true, Configure: configure}
			rig.Run(t, s.kind, options, func(r *rig.Rig) { test(world{r, s}) })
		})
	}
}

// manifest is the Service as its user wrote it.
func (s sample) manifest() *v1.Service {
	return rig.Service(s.kind, "web", slices.Concat(s.edits, s.inherited)...)
}

func (s sample) has(key string) bool {
	probe := rig.Service(s.kind, "probe", rig.Annotate(key, ""))
	for name := range s.manifest().Annotations {
		if metav1.HasAnnotation(probe.ObjectMeta, name) {
			return true
		}
	}
	return false
}

func (w world) service() *v1.Service { return w.Get(w.manifest()) }

// record is the part of the stored record that an upgrade must keep.
type record struct {
	Version  int               `json:"v"`
	Instance string            `json:"instance"`
	Reused   bool              `json:"reused"`
	Hash     string            `json:"hash"`
	Adopted  bool              `json:"adopted"`
	Held     map[string]string `json:"held"`
}

func (w world) record() record {
	w.T.Helper()
	var r record
	w.Must(json.Unmarshal([]byte(w.service().Annotations[rig.RecordAnnotation]), &r))
	return r
}

// startWell starts the controller, and expects the Service to be served.
func (w world) startWell() {
	w.T.Helper()
	w.Start()
	w.Converge()
	w.ExpectTrue(w.manifest(), rig.Ready)
}

// placePod gives the Service one pod, with an address of each family.
func (w world) placePod(node, ipv4, ipv6 string) {
	w.T.Helper()
	w.SetEndpoints(w.manifest(), w.Pod(node, ipv4))
	if w.has("ip-version") {
		slice := rig.Slice(w.manifest(), "ipv6", w.Pod(node, ipv6))
		slice.AddressType = discoveryv1.AddressTypeIPv6
		w.SetSlice(slice)
	}
}

func inPool(node *v1.Node) { node.Labels["pool"] = "web" }

func (w world) ownListeners() []sim.Listener {
	return slices.DeleteFunc(rig.Listeners(w.Cloud.Snapshot()), func(l sim.Listener) bool { return !rig.Ours(l.Description) })
}

func (w world) read(file string) []byte {
	w.T.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", file))
	w.Must(err)
	return text
}
