package gateway

import (
	"io/fs"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/config"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/gateway-api/pkg/features"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 2, GatewayAPI: true, Programs: standIn, Cloud: sim.Options{Answers: sim.ProfileOfTest(t)}})
	requireLowPorts(t, w)
	names.network.Store(w.Network)
	waitClassAccepted(w) // The suite reads the class's features at once.

	var mu sync.Mutex
	passed := sets.New[string]()
	options := suiteOptions(w)
	options.Hook = func(t *testing.T, test suite.ConformanceTest, _ *suite.ConformanceTestSuite) {
		mu.Lock()
		defer mu.Unlock()
		if !t.Failed() && !t.Skipped() {
			passed.Insert(test.ShortName)
		}
	}
	upstream, err := suite.NewConformanceTestSuite(options)
	w.Must(err)
	if !upstream.SupportedFeatures.Equal(claimedFeatures) {
		t.Fatalf("the class supports %v; want %v", sets.List(upstream.SupportedFeatures), sets.List(claimedFeatures))
	}
	// GatewayInvalidParametersRef runs only for this feature. The class does not claim it, as we skip its other test.
	upstream.SupportedFeatures.Insert(features.SupportGatewayInfrastructure)
	upstream.Setup(t, tests.ConformanceTests)
	// A subtest, because it returns only when the parallel tests have ended too.
	t.Run("upstream", func(t *testing.T) {
		if err := upstream.Run(t, tests.ConformanceTests); err != nil {
			t.Fatal(err)
		}
	})

	want := sets.New(passing...)
	if missing := want.Difference(passed); missing.Len() > 0 {
		t.Errorf("these tests failed or did not run: %v", sets.List(missing))
	}
	if unlisted := passed.Difference(want); unlisted.Len() > 0 {
		t.Errorf("these tests passed, and are not listed as passing: %v", sets.List(unlisted))
	}
	// Each test has deleted its Gateways.
	waitCloudEmpty(w)
}

// suiteOptions names neither features nor profiles, so that the suite goes by what the class says it supports.
func suiteOptions(w *world.World) suite.ConformanceOptions {
	log.SetLogger(logr.Discard())
	kinds := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme, gatewayv1.Install)
	w.Must(builder.AddToScheme(kinds))
	clientOptions := client.Options{Scheme: kinds}
	objects, err := client.New(w.Cluster.Config, clientOptions)
	w.Must(err)
	return suite.ConformanceOptions{
		ConfigurableOptions: suite.ConfigurableOptions{
			GatewayClassName:     world.GatewayClass,
			SkipTests:            skippedNames(),
			CleanupTestResources: true,
			TimeoutConfig:        patientTimeouts(),
		},
		Client:        objects,
		ClientOptions: clientOptions,
		Clientset:     w.Client,
		RestConfig:    rest.CopyConfig(w.Cluster.Config), // The suite changes it.
		BaseManifests: "base.yaml",
		ManifestFS:    []fs.FS{os.DirFS("testdata"), &conformance.Manifests},
	}
}

// patientTimeouts raises the suite's shortest limits, which a busy machine can pass with nothing wrong.
func patientTimeouts() config.TimeoutConfig {
	timeouts := config.DefaultTimeoutConfig()
	timeouts.GetTimeout, timeouts.DeleteTimeout = time.Minute, time.Minute
	timeouts.RequestTimeout, timeouts.MaxTimeToConsistency = 30*time.Second, 2*time.Minute
	return timeouts
}

// requireLowPorts ends the test where the simulator would have to bind port 443 under another number.
func requireLowPorts(t *testing.T, w *world.World) {
	t.Helper()
	listener, err := net.Listen("tcp4", netip.AddrPortFrom(w.Network.HostIP(), 443).String())
	if err != nil {
		t.Fatalf("the suite dials port 443, so run it under hack/isolate, or as root: %v", err)
	}
	w.Must(listener.Close())
}

func waitClassAccepted(w *world.World) {
	w.Eventually("the class to be accepted", func() error {
		class, err := w.Gateways.GatewayClasses().Get(w.Context(), world.GatewayClass, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return is("Accepted", "Accepted").Check(class.Status.Conditions, class.Generation)
	})
}
