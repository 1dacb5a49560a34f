package manager

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/cloud-provider/names"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider"
)

// selection is what --controllers and --configure-cloud-routes ask for.
type selection struct{ node, nodeLifecycle, route, clb, nlb, pvtz bool }

// kinds lists the kinds of balancer that are served.
func (s selection) kinds() (kinds []alibaba.Kind) {
	if s.clb {
		kinds = append(kinds, alibaba.CLB)
	}
	if s.nlb {
		kinds = append(kinds, alibaba.NLB)
	}
	return kinds
}

func checkChoice(mistakes *config.Mistakes, flag, value, first, second string) {
	if value != first && value != second {
		mistakes.Addf("--%s must be %s or %s, not %q", flag, first, second, value)
	}
}

// complete checks the flags, reporting all mistakes together, and derives the remaining fields.
func (f *flags) complete(given *pflag.FlagSet) error {
	var mistakes config.Mistakes
	if f.cloudConfig == "" {
		mistakes.Addf("--cloud-config is required")
	}
	f.services.check(&mistakes)
	checkChoice(&mistakes, "network", f.network, "vpc", "public")
	if f.securePort != 0 {
		mistakes.Addf("--secure-port must be 0: use --health-probe-bind-addr and --metrics-bind-addr")
	}
	checkChoice(&mistakes, "logging-format", f.logging.format, "text", "json")
	f.selectControllers(given, &mistakes)
	if f.services.gatewayAPI && !f.selected.nlb {
		mistakes.Addf("--enable-gateway-api needs nlb in --controllers")
	}
	f.webhooks.check(&mistakes, f.selected)
	f.parseClusterCIDR(&mistakes)
	f.checkNumbers(&mistakes)
	f.election.check(&mistakes)

	if f.cloudProvider != provider.Name {
		f.warnings = append(f.warnings,
			fmt.Sprintf("--cloud-provider=%s has no effect: the provider is %s", f.cloudProvider, provider.Name))
	}
	Flags().FlagSets[ignoredFlags].VisitAll(func(flag *pflag.Flag) {
		if given.Changed(flag.Name) {
			f.warnings = append(f.warnings, fmt.Sprintf("--%s has no effect: %s", flag.Name, flag.Usage))
		}
	})
	return mistakes.Err()
}

func (f *flags) selectControllers(given *pflag.FlagSet, mistakes *config.Mistakes) {
	f.selected = parseControllers(f.controllerNames, mistakes)
	f.selected.route = f.selected.route && f.configureRoutes
	if f.companion {
		f.narrowToCompanion(given, mistakes)
	}
	if f.selected == (selection{}) {
		mistakes.Addf("--controllers selects nothing to run")
	}
}

func parseControllers(items []string, mistakes *config.Mistakes) selection {
	var s selection
	parts := map[string][]*bool{
		"*":       {&s.node, &s.nodeLifecycle, &s.route, &s.clb, &s.nlb},
		"node":    {&s.node, &s.nodeLifecycle},
		"route":   {&s.route},
		"service": {&s.clb},
		"nlb":     {&s.nlb},
		"pvtz":    {&s.pvtz},

		// The names that other providers use.
		"cloud-node":                       {&s.node},
		"cloud-node-lifecycle":             {&s.nodeLifecycle},
		names.CloudNodeController:          {&s.node},
		names.CloudNodeLifecycleController: {&s.nodeLifecycle},
		names.NodeRouteController:          {&s.route},
		names.ServiceLBController:          {&s.clb, &s.nlb},
	}
	var leftOut []*bool
	for _, item := range items {
		name, without := strings.CutPrefix(strings.TrimSpace(item), "-")
		unsupported := needs.UnsupportedController(name)
		switch {
		case name == "", without && unsupported != "":
		case unsupported != "":
			mistakes.Addf("--controllers: %s (%s) is not supported; remove it, and run that controller separately", name, unsupported)
		case parts[name] == nil:
			mistakes.Addf("--controllers: unknown controller %q; there are node, route, service, nlb and pvtz", name)
		case without:
			leftOut = append(leftOut, parts[name]...)
		default:
			for _, part := range parts[name] {
				*part = true
			}
		}
	}
	for _, part := range leftOut {
		*part = false
	}
	return s
}

func (f *flags) parseClusterCIDR(mistakes *config.Mistakes) {
	if strings.TrimSpace(f.clusterCIDR) == "" {
		if f.selected.route && !f.dryRun {
			mistakes.Addf("--cluster-cidr is required, unless --configure-cloud-routes=false")
		}
		return
	}
	for item := range strings.SplitSeq(f.clusterCIDR, ",") {
		cidr, err := netip.ParsePrefix(strings.TrimSpace(item))
		sameFamily := func(p netip.Prefix) bool { return p.Addr().Is4() == cidr.Addr().Is4() }
		switch {
		case err != nil && !f.selected.route:
			f.warnings = append(f.warnings, fmt.Sprintf("--cluster-cidr: %q is not a range, and is ignored since routes are off", item))
		case err != nil:
			mistakes.Addf("--cluster-cidr: %q is not a range such as 172.16.0.0/16", item)
		case f.selected.route && slices.ContainsFunc(f.clusterCIDRs, sameFamily):
			mistakes.Addf("--cluster-cidr takes at most one range per address family")
		default:
			f.clusterCIDRs = append(f.clusterCIDRs, cidr.Masked())
		}
	}
}

func (f *flags) checkNumbers(mistakes *config.Mistakes) {
	// The official controller takes 0 for its default.
	f.services.backendBatchSize = cmp.Or(f.services.backendBatchSize, defaultBackendBatch)
	f.nodeBatchSize = cmp.Or(f.nodeBatchSize, maxNodeBatch)
	const many = 10000
	checkRange := func(flag string, value, least, most int) {
		if value < least || value > most {
			mistakes.Addf("--%s must be from %d to %d, not %d", flag, least, most, value)
		}
	}
	checkRange("sg-batch-size", f.services.backendBatchSize, 1, maxBackendBatch)
	checkRange("node-reconcile-batch-size", f.nodeBatchSize, 1, maxNodeBatch)
	checkRange("route-reconcile-batch-size", f.routeBatchSize, 1, maxRouteBatch)
	checkRange("concurrent-node-syncs", f.nodeWorkers, 0, many)
	checkRange("max-concurrent-actions", f.services.maxConcurrentActions, 1, many)
	checkRange("max-throttling-retry-times", f.throttleAttempts, 1, many)
	checkPeriod := func(flag string, value time.Duration) {
		if value < 100*time.Millisecond {
			mistakes.Addf("--%s must be at least 100ms, not %s", flag, value)
		}
	}
	checkPeriod("route-reconciliation-period", f.routePeriod)
	checkPeriod("node-monitor-period", f.nodeMonitorPeriod)
	checkPeriod("node-status-update-frequency", f.nodeStatusPeriod)
	if f.kubeQPS > 0 && f.kubeBurst < 1 {
		mistakes.Addf("--kube-api-burst must be at least 1")
	}
	if !(f.aggregationSeconds <= 600) { // Written so that NaN fails too.
		mistakes.Addf("--node-event-aggregation-wait-seconds must be at most 600")
	}
	f.aggregationWait = time.Duration(max(0, f.aggregationSeconds) * float64(time.Second))
}

func (e electionFlags) check(mistakes *config.Mistakes) {
	if !e.enabled {
		return
	}
	if e.lock != "leases" {
		mistakes.Addf("--leader-elect-resource-lock must be leases, not %q", e.lock)
	}
	if e.name == "" || e.namespace == "" {
		mistakes.Addf("--leader-elect-resource-name and --leader-elect-resource-namespace must not be empty")
	}
	if e.leaseDuration < time.Second || e.leaseDuration <= e.renewDeadline {
		mistakes.Addf("--leader-elect-lease-duration must be at least 1s, and longer than --leader-elect-renew-deadline")
	}
	if e.retryPeriod <= 0 || float64(e.renewDeadline) <= leaderelection.JitterFactor*float64(e.retryPeriod) {
		mistakes.Addf("--leader-elect-retry-period must be positive, and --leader-elect-renew-deadline over %v times as long",
			leaderelection.JitterFactor)
	}
}

// applySettings lets the cloud config's worker counts take effect, and warns of keys that the flags make idle.
func (f *flags) applySettings(settings config.Settings) {
	if settings.PrivateZone.ID != "" && !f.selected.pvtz {
		f.warnings = append(f.warnings, "privateZoneId has no effect without pvtz in --controllers")
	}
	if settings.PrivateZone.TTL != 0 && !f.selected.pvtz {
		f.warnings = append(f.warnings, "privateZoneRecordTTL has no effect without pvtz in --controllers")
	}
	// The stock controller asks about one node per worker, so a full batch needs as many workers.
	// With two, one batch is looked up while the other is written.
	f.nodeWorkers = cmp.Or(f.nodeWorkers, f.nodeBatchSize*max(2, settings.NodeWorkers))
}
