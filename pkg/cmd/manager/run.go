package manager

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

const (
	// drainTimeout is how long a stop waits for cloud requests that are on the wire.
	drainTimeout = 2 * time.Second
	watchPeriod  = 2 * time.Second
)

// manager has what the controllers are built from.
type manager struct {
	flags    *flags
	settings config.Settings
	api      *openapi.Client
	metrics  *metrics.Metrics
	kube     *cluster
	// lease is nil without an election.
	lease *lease

	liveness, readiness checks
}

func run(ctx context.Context, f *flags) error {
	m := &manager{flags: f, metrics: metrics.New()}
	cloud, err := config.Connect(ctx, config.Options{
		Path: f.cloudConfig, PublicNetwork: f.network == "public", DisableIMDSv2: !f.imdsV2,
		ReadOnly: f.dryRun, ThrottleAttempts: f.throttleAttempts, Metrics: m.metrics,
	})
	if err != nil {
		return err
	}
	m.api = cloud.API
	m.settings = cloud.Settings
	m.settings.Companion = f.companion
	m.settings.PrivateZone.Off = !f.selected.pvtz
	f.applySettings(m.settings)
	if m.kube, err = newCluster(f); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var reached atomic.Bool
	if err := m.addChecks(cloud, &reached); err != nil {
		return err
	}
	if !f.dryRun { // A dry run may share a host with the controller that is serving.
		stop, err := m.serve()
		if err != nil {
			return err
		}
		defer stop()
		stopWebhooks, err := m.serveWebhooks(ctx)
		if err != nil {
			return err
		}
		defer stopWebhooks()
	}
	klog.InfoS("Starting", "version", version.Get().Version, "clusterID", m.settings.ClusterID, "companion", f.companion,
		"region", m.settings.Region, "vpc", m.settings.VPCID, "credential", cloud.Credentials.Source())
	for _, warning := range append(f.warnings, cloud.Warnings...) {
		klog.Warning(warning)
	}

	w := &wiring{controllers: map[string]startFunc{}}
	if err := m.wire(ctx, w); err != nil {
		return err
	}
	if f.dryRun {
		if len(f.selected.kinds()) == 0 && !f.selected.pvtz {
			return errors.New("--dry-run checks Services: select service, nlb or pvtz in --controllers")
		}
		if err := cloud.Probe(ctx); err != nil {
			return err
		}
		if err := m.awaitClusterID(ctx); err != nil {
			return err
		}
		return m.dryRun(ctx)
	}

	if err := m.checkPermissions(ctx); err != nil {
		return err
	}
	// A replica that cannot use the cloud must not take the lease from one that can.
	if !awaitCloud(ctx, cloud) {
		return nil
	}
	go watchCloud(ctx, cloud)
	if err := m.awaitClusterID(ctx); err != nil {
		return err
	}
	lead := func(ctx context.Context) error { return m.lead(ctx, w) }
	if !f.election.enabled {
		reached.Store(true)
		return lead(ctx)
	}
	lead, err = m.withoutCompanions(lead)
	if err != nil {
		return err
	}
	m.lease, err = m.newLease(ctx)
	if err != nil {
		return err
	}
	m.liveness.add("lease", m.lease.live)
	m.readiness.add("lease", m.lease.ready)
	reached.Store(true)
	return m.lease.whileLeading(ctx, lead)
}

func (m *manager) addChecks(cloud *config.Cloud, reached *atomic.Bool) error {
	client, err := m.kube.client("readiness")
	if err != nil {
		return err
	}
	m.readiness.add("cloud", func(ctx context.Context) error {
		if _, err := cloud.Credentials.Credential(ctx); err != nil {
			return err
		}
		return m.api.Health()
	})
	// This stops a rollout with a bad credential even where the probe leaves out the check above.
	m.readiness.add("start", func(context.Context) error {
		if !reached.Load() {
			return errors.New("not yet able to lead")
		}
		return nil
	})
	api := client.Discovery().RESTClient()
	m.readiness.add("kubernetes", func(ctx context.Context) error {
		return api.Get().AbsPath("/version").Do(ctx).Error()
	})
	return nil
}

// keepTrying repeats try until it succeeds, it calls its error final, or ctx ends. It logs a failure at most once a minute.
func keepTrying(ctx context.Context, try func() (final bool, err error), message string, keysAndValues ...any) error {
	var logged time.Time
	for {
		final, err := try()
		if err == nil || final {
			return err
		}
		if ctx.Err() == nil && time.Since(logged) > time.Minute {
			klog.ErrorSDepth(1, err, message, keysAndValues...)
			logged = time.Now()
		}
		if !pause(ctx) {
			return ctx.Err()
		}
	}
}

// pause waits for watchPeriod, and returns false if ctx ends first.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(watchPeriod):
		return true
	case <-ctx.Done():
		return false
	}
}

// awaitCloud returns true once the cloud has answered, or false when ctx ends.
func awaitCloud(ctx context.Context, cloud *config.Cloud) bool {
	probe := func() (bool, error) { return false, cloud.Probe(ctx) }
	return keepTrying(ctx, probe, "Cannot use the cloud API; waiting for it") == nil && ctx.Err() == nil
}

// watchCloud keeps the credential fresh in an idle replica, and notices the end
// of an outage. It makes no cloud call while all is well.
func watchCloud(ctx context.Context, cloud *config.Cloud) {
	for pause(ctx) {
		if _, err := cloud.Credentials.Credential(ctx); err == nil && cloud.API.Health() != nil {
			awaitCloud(ctx, cloud)
		}
	}
}

// lead runs the controllers until ctx ends or one cannot start, then closes the client.
func (m *manager) lead(ctx context.Context, w *wiring) error {
	m.metrics.Leader.Set(1)
	defer m.metrics.Leader.Set(0)
	term, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	if err := m.startControllers(term, w); err != nil {
		fail(err)
	}

	<-term.Done()
	klog.InfoS("Stopping")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := m.api.Close(drain); err != nil {
		klog.ErrorS(err, "Not waiting any longer; the next leader reads the cloud before it writes")
	}
	if ctx.Err() == nil {
		return context.Cause(term)
	}
	return nil
}
