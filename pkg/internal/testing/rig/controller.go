package rig

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/readiness"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func (r *Rig) newClient() *openapi.Client {
	options := r.clientOptions()
	options.FixedRates = openapi.FixedRates{}
	if !r.Options.DocumentedRates {
		for _, product := range options.Products.Names() {
			options.FixedRates[product+":*"] = cmp.Or(r.Options.Rate, openapi.Rate{Calls: 100000, Window: time.Second})
		}
	}
	api, err := openapi.New(options)
	r.Must(err)
	return api
}

// Start starts a controller that remembers nothing, and waits for its first pass. Nothing else may write to the cluster meanwhile.
func (r *Rig) Start() {
	r.T.Helper()
	r.Launch()
	r.Settle()
}

// Launch is Start without the wait for the first pass.
func (r *Rig) Launch() {
	r.T.Helper()
	r.Stop()
	r.crashed.Store(false)
	r.Metrics = metrics.New()
	factory := informers.NewSharedInformerFactory(r.Client, 0)
	vSwitches := []string{sim.VSwitchH, sim.VSwitchI}
	options := reconcile.Options{
		API:      r.newClient(),
		Engine:   engine.Options{MaxAge: r.Options.DriftPeriod},
		Settings: config.Settings{ClusterID: ClusterID, Region: sim.Region, VPCID: sim.VPCID, VSwitchIDs: vSwitches},
	}
	if r.Options.PrivateZone {
		options.Settings.PrivateZone.ID = sim.PrivateZoneID
	}
	if r.Options.Configure != nil {
		r.Options.Configure(&options)
	}
	extras := kubeview.Extras{Secrets: r.Options.TLSSecrets || r.Options.Gateways, Namespaces: options.Settings.Policies.NeedsLabels()}
	view, err := kubeview.New(r.Client, factory, extras)
	r.Must(err)
	options.View = view
	r.gateways = nil
	if r.Options.Gateways {
		r.gateways = r.newGateways(view)
	}
	r.names = nil
	if r.Options.PrivateZone {
		r.names = r.newNames(options)
	}
	r.Reconciler, err = reconcile.New(options)
	r.Must(err)

	recorders := map[alibaba.Kind]record.EventRecorder{}
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		recorders[kind] = recorder{rig: r, source: service.Source(kind)}
	}
	delete(recorders, r.Options.Off)
	var observer service.Observer
	runReadiness := func(context.Context) {}
	if r.Options.Readiness {
		pods, err := readiness.New(readiness.Options{View: view, Client: r.Client, Workloads: r.Workload.read,
			Balancers: r.Reconciler, Recorders: recorders, Metrics: r.Metrics})
		r.Must(err)
		observer = pods
		runReadiness = pods.Run
	}
	observer = &spinCheck{t: r.T, next: observer}

	r.seen = map[string]*atomic.Int64{}
	var handlers []cache.ResourceEventHandlerRegistration
	for resource, informer := range map[string]*cache.SharedIndexInformer{
		"services": &view.Services, "endpointslices": &view.Slices, "nodes": &view.NodeCache,
		"pods": &view.PodCache, "secrets": &view.Secrets, "namespaces": &view.Namespaces,
	} {
		if *informer != nil {
			r.seen[resource] = &atomic.Int64{}
			r.seen[resource].Store(int64(r.store.written(resource)))
			*informer = &counting{SharedIndexInformer: *informer, seen: r.seen[resource], handlers: &handlers}
		}
	}
	controller, err := service.New(service.Options{
		Observer: observer, View: view, Balancers: r.Reconciler, Recorders: recorders, Metrics: r.Metrics,
		DriftPeriod: r.Options.DriftPeriod,
	})
	r.Must(err)
	r.Controller = controller

	logger := textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(logWriter{r})))
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), logger))
	r.Client.ClearActions()
	factory.Start(ctx.Done())
	// The fake client loses what is written between a list and its watch.
	r.Eventually("the informers", func() bool {
		watches := 0
		for _, action := range r.Client.Actions() {
			if action.GetVerb() == "watch" {
				watches++
			}
		}
		for _, handler := range handlers {
			if !handler.HasSynced() {
				return false
			}
		}
		return watches >= len(r.seen)
	})
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx) })
	running.Go(func() { runReadiness(ctx) })
	if names := r.names; names != nil {
		running.Go(func() { names.Run(ctx) })
	}
	if gateways := r.gateways; gateways != nil {
		running.Go(func() { gateways.Run(ctx, controller) })
		r.Eventually("the Gateways", view.Gateways.Settled)
	}
	r.stop = func() {
		cancel()
		_ = options.API.Close(ctx) // With an ended context it waits for nothing, as after a crash.
		running.Wait()
		factory.Shutdown()
	}
}

// Stop ends the controller, if one is running.
func (r *Rig) Stop() {
	if r.stop != nil {
		r.stop()
		r.stop = nil
		r.lastLed = time.Now()
	}
}

// counting counts the events that an informer's handler has finished with.
type counting struct {
	cache.SharedIndexInformer
	seen     *atomic.Int64
	handlers *[]cache.ResourceEventHandlerRegistration
}

func (c *counting) AddEventHandlerWithResyncPeriod(
	handler cache.ResourceEventHandler, resync time.Duration,
) (cache.ResourceEventHandlerRegistration, error) {
	registration, err := c.SharedIndexInformer.AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, initial bool) {
			handler.OnAdd(object, initial)
			if !initial {
				c.seen.Add(1)
			}
		},
		UpdateFunc: func(old, current any) { handler.OnUpdate(old, current); c.seen.Add(1) },
		DeleteFunc: func(object any) { handler.OnDelete(object); c.seen.Add(1) },
	}, resync)
	*c.handlers = append(*c.handlers, registration)
	return registration, err
}
