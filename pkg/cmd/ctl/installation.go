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

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/clusterid"
)

const (
	// workloadName is the name of the controller's Deployment or DaemonSet, of its account, and of the chart's ConfigMap.
	workloadName = "cloud-controller-manager"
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
	tlsSecrets, routes                 bool
	batchSize                          int
	clusterCIDRs                       []netip.Prefix
	controllers                        []string
}

// offer adds some of the flags to a command.
func (f *controllerFlags) offer(to *pflag.FlagSet, names ...string) {
	if f.set == nil {
		const as = " Without it: as the installed controller has it."
		f.set = pflag.NewFlagSet("controller", pflag.ContinueOnError)
		f.set.StringVar(&f.driftPolicy, "drift-policy", "repair", "The controller's flag: repair or report."+as)
		f.set.StringVar(&f.adoption, "adoption", "conservative", "The controller's flag: conservative or complete."+as)
		f.set.BoolVar(&f.tlsSecrets, "enable-tls-secrets", false, "The controller's flag: Services may name a TLS Secret."+as)
		f.set.IntVar(&f.batchSize, "sg-batch-size", clb.DefaultBatchSize, "The controller's flag: backends in one CLB call."+as)
		f.set.BoolVar(&f.routes, "configure-cloud-routes", true, "The controller's flag: it keeps routes to pods."+as)
		f.set.StringVar(&f.clusterCIDR, "cluster-cidr", "", "The controller's flag: the range of all pods."+as)
		f.set.StringSliceVar(&f.controllers, "controllers", nil, "The controller's flag: which controllers run."+as)
	}
	for _, name := range names {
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

// installation is what the controller's workload tells. All of it is empty if there is none that the user may read.
type installation struct {
	words                       []string
	serviceAccount, podBackends string
	configMaps                  []string
	configFile                  string
}

func (a *app) readInstallation(ctx context.Context) error {
	a.progress("Reading the cluster")
	apps := a.client.AppsV1()
	deployment, err := apps.Deployments(metav1.NamespaceSystem).Get(ctx, workloadName, metav1.GetOptions{})
	if err == nil {
		a.installed = installationOf(deployment.Spec.Template.Spec)
	} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("read the cluster: %w", err)
	} else if set, err := apps.DaemonSets(metav1.NamespaceSystem).Get(ctx, workloadName, metav1.GetOptions{}); err == nil {
		a.installed = installationOf(set.Spec.Template.Spec)
	}
	return a.controller.complete(a.installed.words)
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

var errNoConfigMap = errors.New("the cluster has no cloud config that you may read in the ConfigMap kube-system/" + workloadName +
	" or kube-system/" + officialConfigMap + "; give --cloud-config")

// clusterConfig reads the controller's cloud config from its ConfigMap.
func (a *app) clusterConfig(ctx context.Context) (file *config.File, source string, err error) {
	for _, name := range slices.Concat(a.installed.configMaps, []string{workloadName, officialConfigMap}) {
		configMap, err := a.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			continue
		}
		source := "the ConfigMap " + metav1.NamespaceSystem + "/" + name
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
	return nil, "", errNoConfigMap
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
	return file, source, clusterid.CheckRecord(ctx, a.client, file.ClusterID)
}
