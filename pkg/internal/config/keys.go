package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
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
		{"kubernetesClusterTag", "`ack.aliyun.com`", "Tag key that an instance must carry to be matched to a node by address. The default is not required.",
			field(text, func(f *File) *string { return &f.ClusterTagKey })},

		{"defaultLoadBalancerKind", "`clb`", "`clb` or `nlb`: what a new Service without a `loadBalancerClass` gets.",
			field(kind, func(f *File) *string { return &f.DefaultLoadBalancerKind })},
		{"serviceBackendType", "nodes", "`eni` makes pods the default backends; `ecs` means nodes.", setBackendType},
		{"disablePublicSLB", "`false`", "Refuse to create load balancers with a public address.",
			field(boolean, func(f *File) *bool { return &f.DisablePublicSLB })},
		{"reuseNamespaces", "all", "List of namespaces whose Services may claim an existing instance, server group or address. `[]` allows none.",
			field(namespaces, func(f *File) *[]string { return &f.ReuseNamespaces })},
		{"featureGates", "", "`Name=true,Name=false`, of `IPv6DualStack`, `LoadBalancerTypeAnnotation` and `FilterServiceOnNodeChange`, all off by default.", setFeatures},
		{"nodeMaxConcurrentReconciles", "`1`", "Batches of nodes that are initialised at once, unless `--concurrent-node-syncs` is given.",
			field(count, func(f *File) *int { return &f.NodeWorkers })},
		{"apiRates", "the documented rates", "Fixed call rates, such as `{\"slb:write\": \"30/m\"}`. A key is an action, or a product with `:read`, `:write` or `:*`.",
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
		{Name: "privateZoneId", Help: "PrivateZone is not supported"},
		{Name: "privateZoneRecordTTL", Help: "PrivateZone is not supported"},
	}
}

func field[T any](parse func(*yaml.Node) (T, error), target func(*File) *T) setter {
	return func(f *File, node *yaml.Node) (err error) {
		*target(f), err = parse(node)
		return err
	}
}

// text takes a scalar as it was written, so that an unquoted ID keeps its digits.
func text(node *yaml.Node) (string, error) {
	if node.Kind != yaml.ScalarNode {
		return "", errors.New("expected a single value, not a list or an object")
	}
	return strings.TrimSpace(node.Value), nil
}

func word(node *yaml.Node) (string, error) {
	value, err := text(node)
	if err == nil && !isWord(value) {
		// Not quoted, since a wrong indent can run a secret on the next line into it.
		return "", errors.New("must be ASCII, without spaces")
	}
	return value, err
}

func isWord(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII })
}

var regionID = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

func region(node *yaml.Node) (string, error) {
	value, err := word(node)
	if value = strings.ToLower(value); err == nil && !regionID.MatchString(value) {
		return "", fmt.Errorf("%q is not a region ID such as cn-hangzhou", value)
	}
	return value, err
}

func kind(node *yaml.Node) (string, error) {
	value, err := word(node)
	if value = strings.ToLower(value); err == nil && value != KindCLB && value != KindNLB {
		return "", fmt.Errorf("%q is neither clb nor nlb", value)
	}
	return value, err
}

func boolean(node *yaml.Node) (bool, error) {
	value, err := word(node)
	if err != nil {
		return false, err
	}
	return parseBool(value)
}

func parseBool(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", value)
}

func count(node *yaml.Node) (int, error) {
	const most = 1000
	value, err := word(node)
	if err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(strings.TrimSuffix(value, ".0"))
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%q is not a whole number from 0 to %d", value, most)
	}
	return n, nil
}

func secret(node *yaml.Node) (string, error) {
	value, err := text(node)
	if err != nil {
		return "", err
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(value), ""), "="))
	// A key written in plain text often decodes too, but to binary.
	plain := strings.TrimSpace(string(decoded))
	if err != nil || plain == "" || !isWord(plain) {
		return "", errors.New("must be the base64 of the real value")
	}
	return plain, nil
}

// items takes a list, or a text with commas. The result is never nil.
func items(node *yaml.Node) ([]string, error) {
	nodes, all := []*yaml.Node{node}, []string{}
	if node.Kind == yaml.SequenceNode {
		nodes = node.Content
	}
	for _, n := range nodes {
		value, err := text(resolve(n))
		if err != nil {
			return nil, errors.New("expected a list, or a text with commas")
		}
		for item := range strings.SplitSeq(value, ",") {
			if item = strings.TrimSpace(item); item != "" && !isNull(n) {
				all = append(all, item)
			}
		}
	}
	return all, nil
}

func words(node *yaml.Node) ([]string, error) {
	all, err := items(node)
	if slices.ContainsFunc(all, func(item string) bool { return !isWord(item) }) {
		return nil, errors.New("items must be ASCII, and separated by commas")
	}
	return distinct(all), err
}

func distinct(all []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

func vSwitches(node *yaml.Node) ([]string, error) {
	all, err := items(node)
	for i, item := range all {
		parts := strings.Split(item, ":")
		all[i] = strings.TrimSpace(parts[len(parts)-1])
		if len(parts) > 2 || !strings.HasPrefix(all[i], "vsw-") || !isWord(all[i]) {
			return nil, fmt.Errorf("item %d is neither vsw-ID nor zone:vsw-ID", i+1)
		}
	}
	return distinct(all), err
}

func namespaces(node *yaml.Node) ([]string, error) {
	all, err := words(node)
	for _, name := range all {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%q is not a namespace name; leave the key out to allow all", name)
		}
	}
	return all, err
}

// pairs takes an object, or a list of name=value items.
func pairs(node *yaml.Node) ([][2]string, error) {
	var all [][2]string
	if node.Kind == yaml.MappingNode {
		for name, valueNode := range entries(node) {
			value, err := text(valueNode)
			if err != nil {
				return nil, err
			}
			all = append(all, [2]string{strings.TrimSpace(name.Value), value})
		}
		return all, nil
	}
	list, err := items(node)
	for i, item := range list {
		name, value, ok := strings.Cut(item, "=")
		if !ok {
			return nil, fmt.Errorf("item %d is not of the form name=value", i+1)
		}
		all = append(all, [2]string{strings.TrimSpace(name), strings.TrimSpace(value)})
	}
	return all, err
}

func rates(node *yaml.Node) (openapi.FixedRates, error) {
	all, err := pairs(node)
	if err != nil {
		return nil, err
	}
	fixed := openapi.FixedRates{}
	var mistakes Mistakes
	for _, pair := range all {
		key := strings.ToLower(pair[0])
		product, action, _ := strings.Cut(key, ":")
		if _, repeated := fixed[key]; repeated {
			mistakes.Addf("%q is given twice", pair[0])
		}
		if !slices.Contains(openapi.Products(), product) || action == "" {
			mistakes.Addf("%q must be product:action, where the product is one of %s", pair[0], strings.Join(openapi.Products(), ", "))
		} else if fixed[key], err = openapi.ParseRate(pair[1]); err != nil {
			mistakes.Addf("%v", err)
		}
	}
	return fixed, mistakes.Err()
}

func setBackendType(f *File, node *yaml.Node) error {
	value, err := word(node)
	// Any other spelling has always meant nodes, and an upgrade must not move traffic.
	if f.PodBackends = value == "eni"; err == nil && !f.PodBackends && value != "ecs" {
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
	gates := []*bool{&f.Features.IPv6DualStack, &f.Features.LoadBalancerTypeAnnotation, &f.Features.FilterServiceOnNodeChange, &endpointSlices}
	var mistakes Mistakes
	for _, pair := range all {
		on, err := parseBool(pair[1])
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, pair[0]) })
		switch nearest, near := suggest.Nearest(pair[0], names); {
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
