package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // As kubectl has it.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	gatewayclient "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

func (a *app) clientConfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.kubeconfig
	rules.MigrationRules = nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.kubeContext})
}

func (a *app) connectCluster() error {
	if a.client != nil {
		return nil
	}
	connection, err := a.clientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no way to reach Kubernetes: give --kubeconfig, or set KUBECONFIG")
	} else if err != nil {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	connection.QPS, connection.Burst = 100, 200
	connection.UserAgent = "ccmctl/" + version.Get().Version
	if server, _, err := rest.DefaultServerUrlFor(connection); err == nil {
		a.apiServer = server.Hostname()
	}
	client, err := kubernetes.NewForConfig(connection)
	if err != nil {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	if a.gateways, err = gatewayclient.NewForConfig(connection); err != nil {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	a.client = client
	return nil
}

// open connects to the cluster, and learns how the controller is set up there.
func (a *app) open(ctx context.Context) error {
	if err := a.connectCluster(); err != nil {
		return err
	}
	return a.readInstallation(ctx)
}

func (a *app) defaultNamespace() string {
	if a.namespace != "" {
		return a.namespace
	}
	namespace, _, _ := a.clientConfig().Namespace() // Connecting reports a bad kubeconfig.
	return cmp.Or(namespace, metav1.NamespaceDefault)
}

// connectCloud fills in from the Nodes what the controller would ask its own instance.
func (a *app) connectCloud(ctx context.Context, writable bool) (*config.Cloud, error) {
	file, _, err := a.readConfig(ctx)
	if err != nil {
		return nil, err
	}
	a.progress("Connecting to the cloud")
	getenv := func(name string) string {
		if name == podBackendsEnv {
			return cmp.Or(a.getenv(name), a.installed.podBackends)
		}
		return a.getenv(name)
	}
	options := config.Options{Getenv: getenv, PublicNetwork: a.network == "public", ReadOnly: !writable, Transport: a.transport}
	cloud, err := config.ConnectRemote(ctx, file, options, func() (string, error) {
		region, _, err := a.nodeInstances(ctx)
		return region, err
	})
	if err != nil {
		return nil, err
	}
	if cloud.Settings.VPCID == "" {
		if cloud.Settings.VPCID, err = a.nodeVPC(ctx, cloud); err != nil {
			return nil, fmt.Errorf("vpcid is not in the cloud config, and the Nodes do not tell it: %w", err)
		}
	}
	return cloud, nil
}

// nodeInstances returns the region that has most Nodes, and their instances.
func (a *app) nodeInstances(ctx context.Context) (region string, ids []string, err error) {
	nodes, err := a.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", nil, err
	}
	byRegion := map[string][]string{}
	for i := range nodes.Items {
		if id, managed := nodeinfo.ManagedInstance(&nodes.Items[i]); managed {
			byRegion[id.Region] = append(byRegion[id.Region], id.InstanceID)
			if len(byRegion[id.Region]) > len(byRegion[region]) {
				region = id.Region
			}
		}
	}
	return region, byRegion[region], nil
}

func (a *app) nodeVPC(ctx context.Context, cloud *config.Cloud) (string, error) {
	region, ids, err := a.nodeInstances(ctx)
	if err != nil {
		return "", err
	}
	machines, err := ecs.New(cloud.API, "unknown") // A lookup by id spans all VPCs.
	if err != nil {
		return "", err
	}
	instances, err := machines.Instances(ctx, region, ids[:min(len(ids), ecs.MaxBatch)])
	if err != nil {
		return "", err
	}
	vpcs := map[string]bool{}
	for _, instance := range instances {
		vpcs[instance.VPCID] = true
	}
	switch found := slices.Sorted(maps.Keys(vpcs)); len(found) {
	case 0:
		return "", errors.New("this credential sees the instance of none")
	case 1:
		return found[0], nil
	default:
		return "", errors.New("they are in " + strings.Join(found, " and "))
	}
}
