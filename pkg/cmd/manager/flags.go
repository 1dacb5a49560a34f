package manager

import (
	"net/netip"
	"time"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider"
)

// flags is the parsed command line. It accepts every flag of the official controller.
type flags struct {
	version bool

	cloudConfig      string
	cloudProvider    string
	network          string
	imdsV2           bool
	throttleAttempts int
	controllerNames  []string
	companion        bool
	dryRun           bool

	kubeconfig string
	master     string
	kubeQPS    float32
	kubeBurst  int32

	services serviceFlags
	webhooks webhookFlags

	nodeBatchSize              int
	nodeWorkers                int // the config's nodeMaxConcurrentReconciles is already applied
	aggregationSeconds         float64
	nodeMonitorPeriod          time.Duration
	nodeStatusPeriod           time.Duration
	skipDisableSourceDestCheck bool

	configureRoutes bool
	clusterCIDR     string
	routePeriod     time.Duration
	routeBatchSize  int

	election electionFlags
	logging  loggingFlags

	healthAddress  string
	metricsAddress string
	pprofAddress   string
	securePort     int

	// Set by complete.
	selected        selection
	clusterCIDRs    []netip.Prefix // at most one per address family
	aggregationWait time.Duration
	warnings        []string
}

type electionFlags struct {
	enabled                                   bool
	lock, name, namespace                     string
	leaseDuration, renewDeadline, retryPeriod time.Duration
}

// The limits of the cloud API, and the defaults where they differ.
const (
	defaultBackendBatch = clb.DefaultBatchSize
	maxBackendBatch     = 40
	maxNodeBatch        = ecs.MaxBatch
	maxRouteBatch       = vpc.MaxRouteBatch
)

// ignoredFlags names the set of flags that are accepted with a warning.
const ignoredFlags = "accepted without effect"

// sets declares the flags by topic, and gives f its defaults.
func (f *flags) sets() cliflag.NamedFlagSets {
	var sets cliflag.NamedFlagSets
	f.addGeneral(sets.FlagSet("general"))
	f.services.add(sets.FlagSet("services"))
	f.webhooks.add(sets.FlagSet("services"))
	f.addNodes(sets.FlagSet("nodes"))
	f.addRoutes(sets.FlagSet("routes"))
	f.addKubernetes(sets.FlagSet("kubernetes"))
	f.addServing(sets.FlagSet("health and metrics"))
	f.logging.add(sets.FlagSet("logging"))
	addIgnored(sets.FlagSet(ignoredFlags))
	return sets
}

func (f *flags) addGeneral(fs *pflag.FlagSet) {
	fs.StringVar(&f.cloudConfig, "cloud-config", "", "Path of the cloud config file. Required.")
	fs.StringVar(&f.cloudProvider, "cloud-provider", provider.Name, "Name of the cloud provider. Any other is ignored with a warning.")
	fs.StringSliceVar(&f.controllerNames, "controllers", []string{"node", "route", "service", "nlb"},
		"Controllers to run: node, route, service (CLB), nlb and pvtz (PrivateZone). '*' means all but pvtz, and -name leaves one out.")
	fs.BoolVar(&f.companion, "companion", false,
		"Run beside another controller: serve only the classes alicloud-ccm.io/clb and alicloud-ccm.io/nlb, "+
			"under a lease of its own, and leave nodes and routes alone.")
	fs.StringVar(&f.network, "network", "vpc", "Which cloud API endpoints to use: vpc, which needs no Internet access, or public.")
	fs.BoolVar(&f.imdsV2, "enable-imdsv2", true, "Read instance metadata with a session token, as hardened instances require.")
	fs.IntVar(&f.throttleAttempts, "max-throttling-retry-times", 10,
		"Attempts at a throttled cloud call before its sync fails and is queued again.")
	fs.BoolVar(&f.dryRun, "dry-run", false, "Report what would change, change nothing, and exit. Takes no lease and opens no port.")
	fs.BoolVar(&f.version, "version", false, "Print the version and exit.")
}

func (f *flags) addNodes(fs *pflag.FlagSet) {
	fs.IntVar(&f.nodeBatchSize, "node-reconcile-batch-size", maxNodeBatch, "Instances in one lookup, 1 to 100.")
	fs.IntVar(&f.nodeWorkers, "concurrent-node-syncs", 0, "Nodes that are synced at once. 0 means two full batches.")
	fs.Float64Var(&f.aggregationSeconds, "node-event-aggregation-wait-seconds", 1,
		"Seconds between instance lookups while nodes keep joining, unless a batch is full. A lone node does not wait.")
	fs.DurationVar(&f.nodeMonitorPeriod, "node-monitor-period", time.Minute,
		"Longest time between checks on the instance of a node that is not ready or not initialised. The first check is immediate.")
	fs.DurationVar(&f.nodeStatusPeriod, "node-status-update-frequency", 5*time.Minute,
		"How often the addresses and labels of nodes are refreshed.")
	fs.BoolVar(&f.skipDisableSourceDestCheck, "skip-disable-source-dest-check", false,
		"Leave the source/destination check of each node's primary ENI as it is.")
}

func (f *flags) addRoutes(fs *pflag.FlagSet) {
	fs.BoolVar(&f.configureRoutes, "configure-cloud-routes", true, "Keep a VPC route to each node's pod range.")
	fs.StringVar(&f.clusterCIDR, "cluster-cidr", "",
		"The range of all pods, or one per address family with a comma between. Required for routes.")
	fs.DurationVar(&f.routePeriod, "route-reconciliation-period", 5*time.Minute,
		"How often the route tables are read again, to repair changes from outside.")
	fs.IntVar(&f.routeBatchSize, "route-reconcile-batch-size", maxRouteBatch, "Routes in one call, 1 to 50.")
}

func (f *flags) addKubernetes(fs *pflag.FlagSet) {
	fs.StringVar(&f.kubeconfig, "kubeconfig", "",
		"Path of a kubeconfig. Without it: $KUBECONFIG, the pod's service account, then ~/.kube/config.")
	fs.StringVar(&f.master, "master", "", "Address of the API server, in place of the kubeconfig's.")
	fs.Float32Var(&f.kubeQPS, "kube-api-qps", 200, "Requests a second that each controller may send to the API server.")
	fs.Int32Var(&f.kubeBurst, "kube-api-burst", 400, "Requests that each controller may send to the API server in a burst.")

	e := &f.election
	fs.BoolVar(&e.enabled, "leader-elect", true, "Run the controllers only while holding the lease.")
	fs.StringVar(&e.lock, "leader-elect-resource-lock", "leases", "Kind of lock. Only leases is supported.")
	fs.StringVar(&e.name, "leader-elect-resource-name", "ccm",
		"Name of the lease. The default is shared with the official controller, so the two never act together.")
	fs.StringVar(&e.namespace, "leader-elect-resource-namespace", "kube-system", "Namespace of the lease.")
	fs.DurationVar(&e.leaseDuration, "leader-elect-lease-duration", 15*time.Second, "How long a standby waits for a silent leader.")
	fs.DurationVar(&e.renewDeadline, "leader-elect-renew-deadline", 10*time.Second,
		"How long the leader tries to renew the lease before it exits.")
	fs.DurationVar(&e.retryPeriod, "leader-elect-retry-period", time.Second, "Time between attempts to take or renew the lease.")
}

func (f *flags) addServing(fs *pflag.FlagSet) {
	fs.StringVar(&f.healthAddress, "health-probe-bind-addr", ":10258", "Address of /healthz and /readyz. 0 turns them off.")
	fs.StringVar(&f.metricsAddress, "metrics-bind-addr", ":8080", "Address of /metrics. 0 turns it off.")
	fs.StringVar(&f.pprofAddress, "pprof-bind-addr", "", "Address of /debug/pprof/, which has no authentication. Off by default.")
	fs.IntVar(&f.securePort, "secure-port", 0, "Must be 0: health and metrics are served over plain HTTP.")
}

func addIgnored(fs *pflag.FlagSet) {
	fs.String("cluster-name", "kubernetes", "The cloud config's clusterID names the cluster.")
	fs.Int("concurrent-service-syncs", 3, "All Services sync side by side, and the cloud's rate limits set the pace.")
	fs.Bool("allocate-node-cidrs", false, "kube-controller-manager gives nodes their pod ranges.")
	fs.Bool("use-service-account-credentials", false, "All controllers use one identity.")
	fs.Bool("allow-untagged-cloud", false, "Instances need no tag.")
}
