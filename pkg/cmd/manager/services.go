package manager

import (
	"context"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"k8s.io/cloud-provider/names"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/readiness"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
)

type serviceFlags struct {
	backendBatchSize, maxConcurrentActions int
	driftPeriod                            time.Duration
	driftPolicy, adoption, readinessGate   string
	tlsSecrets, gatewayAPI                 bool
}

func (f *serviceFlags) add(fs *pflag.FlagSet) {
	fs.IntVar(&f.backendBatchSize, "sg-batch-size", defaultBackendBatch, "Backends in one CLB call, 1 to 40. The documented limit is 20.")
	fs.IntVar(&f.maxConcurrentActions, "max-concurrent-actions", 10,
		"Listener and server group changes that one sync sends at once. Those for leaving pods, and waits for jobs, do not count.")
	fs.DurationVar(&f.driftPeriod, "drift-period", 10*time.Minute,
		"Time between audits of all balancers and DNS records for changes made from outside. 0 leaves only the audit at the start.")
	fs.StringVar(&f.driftPolicy, "drift-policy", "repair",
		"What an audit does about such a change: repair or report. A Service can override it.")
	fs.StringVar(&f.adoption, "adoption", "conservative",
		"conservative keeps the official controller's behaviour on its Services until they are edited, "+
			"but enforces their source ranges; complete does not. A Service can override it.")
	fs.StringVar(&f.readinessGate, "readiness-gate", "healthy",
		"When a pod's readiness gate opens: healthy, or registered as with the official controller. A Service can override it.")
	fs.BoolVar(&f.tlsSecrets, "enable-tls-secrets", false,
		"Let Services take their certificate from a TLS Secret. Needs list and watch on secrets.")
	fs.BoolVar(&f.gatewayAPI, "enable-gateway-api", false,
		"Give an NLB to each Gateway of a class with the controllerName alicloud-ccm.io/nlb. It implies --enable-tls-secrets.")
}

func (f *serviceFlags) check(mistakes *config.Mistakes) {
	checkChoice(mistakes, "drift-policy", f.driftPolicy, "repair", "report")
	checkChoice(mistakes, "adoption", f.adoption, "conservative", "complete")
	checkChoice(mistakes, "readiness-gate", f.readinessGate, "healthy", "registered")
	if f.driftPeriod != 0 && f.driftPeriod < time.Second {
		mistakes.Addf("--drift-period must be 0 or at least 1s, not %s", f.driftPeriod)
	}
}

// defaults are the flags that are part of the cluster's layer of settings.
func (f *serviceFlags) defaults() setting.Settings {
	return setting.Settings{annotation.DriftPolicy: f.driftPolicy, annotation.Adoption: f.adoption, annotation.GateMode: f.readinessGate}
}

func (m *manager) extras() kubeview.Extras {
	f := m.flags.services
	return kubeview.Extras{Secrets: f.tlsSecrets || f.gatewayAPI, Namespaces: m.settings.Policies.NeedsLabels()}
}

func (m *manager) newBalancers(view *kubeview.View) (*reconcile.Reconciler, error) {
	f := m.flags.services
	return reconcile.New(reconcile.Options{
		Off: needs.KindsOff(m.flags.controllerNames),
		API: m.api, View: view, Settings: m.settings, BatchSize: f.backendBatchSize,
		Defaults: f.defaults(),
		Engine:   engine.Options{Concurrency: f.maxConcurrentActions, MaxAge: f.driftPeriod},
	})
}

// wireServices adds the Service controller, in place of the stock one.
func (m *manager) wireServices(ctx context.Context, w *wiring) error {
	f := m.flags.services
	if len(m.flags.selected.kinds()) == 0 || m.flags.dryRun {
		return nil
	}
	view, err := m.sharedView(w)
	if err != nil {
		return err
	}
	w.gateways, err = m.newGateways(view)
	if err != nil {
		return err
	}
	balancers, err := m.newBalancers(view)
	if err != nil {
		return err
	}
	w.parts.LoadBalancer = loadbalancer.Adapter{Reconciler: balancers, Client: view.Client}
	m.readiness.add("endpointslices", view.Ready)

	events, err := m.kube.serviceEvents(ctx, "service-events")
	if err != nil {
		return err
	}
	recorders := map[alibaba.Kind]record.EventRecorder{}
	for _, kind := range m.flags.selected.kinds() {
		recorders[kind] = events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: service.Source(kind)})
	}
	podClient, err := m.kube.client("readiness-controller")
	if err != nil {
		return err
	}
	pods, err := readiness.New(readiness.Options{
		View: view, Client: podClient, Workloads: readiness.WorkloadsFrom(podClient.Discovery().RESTClient()),
		Balancers: balancers, Recorders: recorders, Metrics: m.metrics,
	})
	if err != nil {
		return err
	}
	services, err := service.New(service.Options{
		Observer: pods, View: view, Balancers: balancers, Recorders: recorders, Metrics: m.metrics, DriftPeriod: f.driftPeriod,
	})
	if err != nil {
		return err
	}
	start := func(ctx context.Context) error {
		go services.Run(ctx)
		go pods.Run(ctx)
		if w.gateways != nil {
			go w.gateways.Run(ctx, services)
		}
		return nil
	}
	w.controllers[names.ServiceLBController] = start
	return nil
}
