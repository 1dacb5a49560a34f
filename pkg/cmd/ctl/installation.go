package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/clusterid"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

const (
	// workloadName is the name of the controller's Deployment or DaemonSet, of its account, and of the chart's ConfigMap.
	workloadName = "cloud-controller-manager"
	// companionNamespace is that of the shipped manifest.
	companionNamespace = "alicloud-ccm"
	// officialConfigMap is the name in the official manifest, and configKey the key in both.
	officialConfigMap = "cloud-config"
	configKey         = "cloud-config.conf"
	podBackendsEnv    = "SERVICE_FORCE_BACKEND_ENI"
	maxBatchSize      = 40
)

// controllerFlags are those of the controller's flags that change what it does to the cloud.
type controllerFlags struct {
	set                                *pflag.FlagSet
	driftPolicy, adoption, clusterCIDR string
	tlsSecrets, routes, companion      bool
	gatewayAPI                         bool
	batchSize                          int
	clusterCIDRs                       []netip.Prefix
	controllers                        []string
}

// offer adds some of the flags to a command, and --companion, which says which installation is meant.
func (f *controllerFlags) offer(to *pflag.FlagSet, names ...string) {
	if f.set == nil {
		const as = " Without it: as the installed controller has it."
		f.set = pflag.NewFlagSet("controller", pflag.ContinueOnError)
		f.set.StringVar(&f.driftPolicy, "drift-policy", "repair", "The controller's flag: repair or report."+as)
		f.set.StringVar(&f.adoption, "adoption", "conservative", "The controller's flag: conservative or complete."+as)
		f.set.BoolVar(&f.tlsSecrets, "enable-tls-secrets", false, "The controller's flag: Services may name a TLS Secret."+as)
		f.set.BoolVar(&f.gatewayAPI, "enable-gateway-api", false, "The controller's flag: it serves Gateways."+as)
		f.set.IntVar(&f.batchSize, "sg-batch-size", clb.DefaultBatchSize, "The controller's flag: backends in one CLB call."+as)
		f.set.BoolVar(&f.routes, "configure-cloud-routes", true, "The controller's flag: it keeps routes to pods."+as)
		f.set.StringVar(&f.clusterCIDR, "cluster-cidr", "", "The controller's flag: the range of all pods."+as)
		f.set.StringSliceVar(&f.controllers, "controllers", nil, "The controller's flag: which controllers run."+as)
		f.set.BoolVar(&f.companion, "companion", false, "The controller's flag: it serves only its own classes."+as)
	}
	for _, name := range append(names, "companion") {
		to.AddFlag(f.set.Lookup(name))
	}
}

// complete takes from the installed controller's command line what the user has left open.
func (f *controllerFlags) complete(words []string) error {
	var errs []error
	for i, word := range words {
		name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		flag := f.set.Lookup(strings.ReplaceAll(name, "_", "-"))
		if flag == nil || flag.Changed || !strings.HasPrefix(word, "-") {
			continue
		}
		if !hasValue {
			value = cmp.Or(flag.NoOptDefVal, words[min(i+1, len(words)-1)])
		}
		// A variable has its value only in the pod.
		if !strings.Contains(value, "$") && flag.Value.Set(strings.Trim(value, `"'`)) != nil {
			errs = append(errs, fmt.Errorf("the installed controller has --%s=%q; give the right value here", flag.Name, value))
		}
	}
	f.routes = f.routes && !f.companion
	errs = append(errs, oneOf("drift-policy", f.driftPolicy, "repair", "report"), oneOf("adoption", f.adoption, "conservative", "complete"))
	if f.batchSize < 0 || f.batchSize > maxBatchSize {
		errs = append(errs, fmt.Errorf("--sg-batch-size must be from 1 to %d, not %d", maxBatchSize, f.batchSize))
	}
	for item := range strings.FieldsSeq(strings.ReplaceAll(f.clusterCIDR, ",", " ")) {
		if cidr, err := netip.ParsePrefix(item); err == nil {
			f.clusterCIDRs = append(f.clusterCIDRs, cidr.Masked())
		} else if f.routes {
			errs = append(errs, fmt.Errorf("--cluster-cidr: %q is not a range such as 172.16.0.0/16", item))
		}
	}
	return errors.Join(errs...)
}

// publishesNames reports whether the controller runs pvtz. No command calls PrivateZone otherwise.
func (f *controllerFlags) publishesNames() bool {
	return !f.companion && needs.RunsPrivateZone(f.controllers)
}

// installation is what the controller's workload tells. All but the namespace is empty if there is none that the user may read.
type installation struct {
	namespace                   string
	words                       []string
	serviceAccount, podBackends string
	configMaps                  []string
	configFile                  string
}

func (a *app) readInstallation(ctx context.Context) error {
	a.progress("Reading the cluster")
	namespace, pod, err := a.findCompanion(ctx)
	switch {
	case err != nil || pod != nil:
	case a.controller.companion:
		namespace = companionNamespace
	default:
		namespace = metav1.NamespaceSystem
		pod, err = a.findFullInstallation(ctx)
	}
	if err != nil {
		return fmt.Errorf("read the cluster: %w", err)
	}
	if pod != nil {
		a.installed = installationOf(*pod)
	}
	a.installed.namespace = namespace
	return a.controller.complete(a.installed.words)
}

// unlessHidden drops the error of an object that is not there, or that the user may not read.
func unlessHidden(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// findCompanion comes first, since the workload in kube-system is the official controller's wherever a companion serves.
// The binding tells its namespace. A Deployment that was found by its labels could be anybody's.
func (a *app) findCompanion(ctx context.Context) (namespace string, pod *v1.PodSpec, err error) {
	chosen := a.controller.set.Changed("companion")
	if chosen && !a.controller.companion {
		return "", nil, nil
	}
	binding, err := a.client.RbacV1().ClusterRoleBindings().Get(ctx, needs.CompanionName, metav1.GetOptions{})
	if err != nil || len(binding.Subjects) == 0 {
		return "", nil, unlessHidden(err)
	}
	if !chosen && a.fullInstallationLeads(ctx) {
		return "", nil, nil
	}
	namespace = binding.Subjects[0].Namespace
	deployment, err := a.client.AppsV1().Deployments(namespace).Get(ctx, needs.CompanionName, metav1.GetOptions{})
	if err != nil {
		return "", nil, unlessHidden(err)
	}
	return namespace, &deployment.Spec.Template.Spec, nil
}

// fullInstallationLeads reports whether a companion only stands by.
func (a *app) fullInstallationLeads(ctx context.Context) bool {
	name := needs.CompanionLease()
	lease, err := a.client.CoordinationV1().Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	return err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == needs.FullInstallation
}

func (a *app) findFullInstallation(ctx context.Context) (*v1.PodSpec, error) {
	apps := a.client.AppsV1()
	deployment, err := apps.Deployments(metav1.NamespaceSystem).Get(ctx, workloadName, metav1.GetOptions{})
	if err == nil {
		return &deployment.Spec.Template.Spec, nil
	}
	if unlessHidden(err) != nil {
		return nil, err
	}
	set, err := apps.DaemonSets(metav1.NamespaceSystem).Get(ctx, workloadName, metav1.GetOptions{})
	if err != nil {
		return nil, unlessHidden(err)
	}
	return &set.Spec.Template.Spec, nil
}

func installationOf(pod v1.PodSpec) installation {
	found := installation{serviceAccount: pod.ServiceAccountName}
	for _, container := range pod.Containers {
		// The official manifest passes its command line through a shell.
		words := strings.Fields(strings.Join(slices.Concat(container.Command, container.Args), " "))
		i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "--cloud-config") })
		if i < 0 {
			continue
		}
		found.words = words
		found.configFile = path.Base(words[i])
		for _, variable := range container.Env {
			if variable.Name == podBackendsEnv {
				found.podBackends = variable.Value
			}
		}
	}
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil {
			found.configMaps = append(found.configMaps, volume.ConfigMap.Name)
		}
	}
	return found
}

var errNoConfigMap = errors.New("the cluster has no cloud config that you may read in the ConfigMap")

// clusterConfig reads the controller's cloud config from its ConfigMap.
func (a *app) clusterConfig(ctx context.Context) (file *config.File, source string, err error) {
	names := a.installed.configMaps
	if !a.controller.companion { // The usual names are the other controller's.
		names = slices.Concat(names, []string{workloadName, officialConfigMap})
	}
	for _, name := range names {
		configMap, err := a.client.CoreV1().ConfigMaps(a.installed.namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			continue
		}
		source := "the ConfigMap " + a.installed.namespace + "/" + name
		if err == nil {
			text := cmp.Or(configMap.Data[a.installed.configFile], configMap.Data[configKey])
			if strings.TrimSpace(text) == "" {
				continue
			}
			file, err = config.Parse([]byte(text))
		}
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", source, err)
		}
		return file, source, nil
	}
	if a.controller.companion {
		return nil, "", fmt.Errorf("%w of a companion; give --cloud-config", errNoConfigMap)
	}
	return nil, "", fmt.Errorf("%w kube-system/%s or kube-system/%s; give --cloud-config", errNoConfigMap, workloadName, officialConfigMap)
}

// givenConfig reads the file of --cloud-config. Without that flag it gives the defaults.
func (a *app) givenConfig() (*config.File, error) {
	if a.cloudConfig == "" {
		return config.Parse(nil)
	}
	return config.Load(a.cloudConfig)
}

// readConfig refuses a cloud config that the controller would refuse for its cluster id.
func (a *app) readConfig(ctx context.Context) (file *config.File, source string, err error) {
	if a.cloudConfig == "" {
		file, source, err = a.clusterConfig(ctx)
	} else {
		source = a.cloudConfig
		file, err = config.Load(source)
	}
	if err != nil {
		return nil, "", err
	}
	file.Companion = a.controller.companion
	file.PrivateZone.Off = len(a.installed.words)+len(a.controller.controllers) > 0 && !a.controller.publishesNames()
	if file.Companion {
		return file, source, clusterid.CheckCompanionRecord(ctx, a.client, file.ClusterID)
	}
	return file, source, clusterid.CheckRecord(ctx, a.client, file.ClusterID)
}
