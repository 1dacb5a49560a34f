package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// Key is one key of the cloud config. Parsing and the reference page both come from Keys.
type Key struct {
	Name, Default, Help string

	set setter // nil for a key that has no effect
}

// Ignored reports that the key is accepted with a warning, and that Help says why it has no effect.
func (k Key) Ignored() bool { return k.set == nil }

type setter func(*File, *yaml.Node) error

// Keys lists every key under "Global".
func Keys() []Key {
	return []Key{
		{"clusterID", "`clusterid`", "Marks the cluster's cloud resources. It must be unique in the account and never change.",
			field(word, func(f *File) *string { return &f.ClusterID })},
		{"region", "`ALIBABA_CLOUD_REGION_ID`, else metadata", "The cluster's region.",
			field(region, func(f *File) *string { return &f.Region })},
		{"vpcid", "metadata", "The cluster's VPC.",
			field(word, func(f *File) *string { return &f.VPCID })},
		{"vswitchid", "metadata", "List of vSwitches for private CLBs, and for NLBs without `zone-maps`, each `vsw-…` or `zone:vsw-…`.",
			field(vSwitches, func(f *File) *[]string { return &f.VSwitchIDs })},
		{"routeTableIDs", "the tables of the nodes' vSwitches", "List of route tables that get the pod routes.",
			field(words, func(f *File) *[]string { return &f.RouteTableIDs })},
		{"resourceGroupID", "", "Resource group of new load balancers, server groups and security groups.",
			field(word, func(f *File) *string { return &f.ResourceGroupID })},
		{"certificateRegion", "`cn-hangzhou` in `cn-*` regions, else `ap-southeast-1`",
			"The [certificate store](#certificate-stores) that gets the TLS Secrets of NLBs: one of those two.",
			field(certificateStore, func(f *File) *string { return &f.CertificateStore })},
		{"kubernetesClusterTag", "`ack.aliyun.com`",
			"Tag key that an instance must carry to be matched to a node by address. The default is not required.",
			field(text, func(f *File) *string { return &f.ClusterTagKey })},

		{"defaultLoadBalancerKind", "`clb`", "`clb` or `nlb`: what a new Service without a `loadBalancerClass` gets.",
			field(kind, func(f *File) *string { return &f.DefaultLoadBalancerKind })},
		{"serviceBackendType", "nodes", "`eni` makes pods the default backends; `ecs` means nodes.", setBackendType},
		{"disablePublicSLB", "`false`", "Refuse to create load balancers with a public address.",
			field(boolean, func(f *File) *bool { return &f.DisablePublicSLB })},
		{"reuseNamespaces", "all",
			"List of namespaces whose Services may claim an existing instance, server group or address. `[]` allows none.",
			field(namespaces, func(f *File) *[]string { return &f.ReuseNamespaces })},
		{"policies", "", "List of [defaults and limits for namespaces](policies.md).",
			field(policies, func(f *File) *Policies { return &f.Policies })},
		{"privateZoneId", "", "The [private zone](private-zone.md) that gets the names of Services, if `--controllers` has `pvtz`.",
			setZoneID},
		{"privateZoneRecordTTL", "`60`", "Seconds for which clients may cache those names, from 5 to 86400.", setRecordTTL},
		{"featureGates", "",
			"`Name=true,Name=false`, of `IPv6DualStack`, `LoadBalancerTypeAnnotation` and `FilterServiceOnNodeChange`, all off by default.",
			setFeatures},
		{"nodeMaxConcurrentReconciles", "`1`", "Batches of nodes that are initialised at once, unless `--concurrent-node-syncs` is given.",
			field(count, func(f *File) *int { return &f.NodeWorkers })},
		{"apiRates", "the documented rates",
			"Fixed call rates, such as `{\"slb:write\": \"30/m\"}`. A key is an action, or a product with `:read`, `:write` or `:*`.",
			field(rates, func(f *File) *openapi.FixedRates { return &f.APIRates })},

		{"accessKeyID", "", "AccessKey ID, in base64.",
			field(secret, func(f *File) *string { return &f.accessKey.AccessKeyID })},
		{"accessKeySecret", "", "AccessKey secret, in base64.",
			field(secret, func(f *File) *string { return &f.accessKey.AccessKeySecret })},
		{"roleARN", "`ALIBABA_CLOUD_ROLE_ARN`", "RAM role to assume: its ARN, or its name if `uid` is set.",
			field(word, func(f *File) *string { return &f.role })},
		{"roleExternalID", "", "External ID that the role's trust policy demands.",
			field(text, func(f *File) *string { return &f.roleExternalID })},
		{"uid", "", "ID of the account that owns the role. With an AccessKey in this file, it requires `roleARN`.",
			field(word, func(f *File) *string { return &f.accountID })},
		{"addonTokenFile", "`" + defaultAddonTokenFile + "`, if it exists", "Path of an Addon Token.",
			field(text, func(f *File) *string { return &f.addonTokenFile })},

		{Name: "zoneid", Help: "zones come from instances and vSwitches"},
		{Name: "routeMaxConcurrentReconciles", Help: "a VPC takes one route write at a time, so routes are batched instead"},
		{Name: "serviceMaxConcurrentReconciles", Help: "all Services sync side by side, and the rate limits set the pace"},
		{Name: "nodeMonitorPeriod", Help: "use --node-monitor-period"},
		{Name: "nodeAddrSyncPeriod", Help: "use --node-status-update-frequency"},
	}
}

func field[T any](parse func(*yaml.Node) (T, error), target func(*File) *T) setter {
	return func(f *File, node *yaml.Node) (err error) {
		*target(f), err = parse(node)
		return err
	}
}

func setBackendType(f *File, node *yaml.Node) error {
	value, err := word(node)
	// Any other spelling has always meant nodes, and an upgrade must not move traffic.
	f.PodBackends = value == "eni"
	if err == nil && !f.PodBackends && value != "ecs" {
		f.warnf(`serviceBackendType %q means nodes: only "eni", in lower case, means pods`, value)
	}
	return err
}

func setFeatures(f *File, node *yaml.Node) error {
	all, err := pairs(node)
	if err != nil {
		return err
	}
	endpointSlices := true
	names := []string{"IPv6DualStack", "LoadBalancerTypeAnnotation", "FilterServiceOnNodeChange", "EndpointSlice"}
	features := &f.Features
	gates := []*bool{&features.IPv6DualStack, &features.LoadBalancerTypeAnnotation, &features.FilterServiceOnNodeChange, &endpointSlices}
	var mistakes Mistakes
	for _, pair := range all {
		on, err := parseBool(pair[1])
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, pair[0]) })
		meant, restricts := meantRestriction(pair[0])
		nearest, near := suggest.Nearest(pair[0], names)
		switch {
		case restricts:
			mistakes.Addf(`the gate %q would restrict nothing: did you mean %s, directly inside "Global"?`, pair[0], meant)
		case err != nil:
			mistakes.Addf("gate %q: %v", pair[0], err)
		case i >= 0:
			*gates[i] = on
		case near:
			mistakes.Addf("unknown gate %q (did you mean %s?)", pair[0], nearest)
		default:
			// Existing configs may list gates of Kubernetes itself.
			f.warnf("featureGates: unknown gate %q is ignored", pair[0])
		}
	}
	if !endpointSlices {
		f.warnf("featureGates: EndpointSlice=false has no effect: EndpointSlices are always used")
	}
	return mistakes.Err()
}
