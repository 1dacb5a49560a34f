package manager

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/clientcmd"
	appconfig "k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/options"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider"
)

// frameworkConfig gives the flags to k8s.io/cloud-provider, which builds the Kubernetes clients.
func frameworkConfig(f *flags) (*appconfig.CompletedConfig, error) {
	o, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, fmt.Errorf("setting up the controller framework: %w", err)
	}
	// Election, selection and serving are ours; the framework's need permissions that existing installs lack.
	o.Generic.LeaderElection.LeaderElect = false
	o.Generic.Controllers = []string{"*"}
	o.SecureServing.BindPort = 0
	o.Webhook = nil
	o.WebhookServing = nil

	o.Master = f.master
	connection := &o.Generic.ClientConnection
	if connection.Kubeconfig, err = findKubeconfig(f); err != nil {
		return nil, err
	}
	connection.QPS = f.kubeQPS
	connection.Burst = f.kubeBurst
	connection.ContentType = runtime.ContentTypeProtobuf
	connection.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON

	shared := o.KubeCloudShared
	shared.CloudProvider.Name = provider.Name
	shared.CloudProvider.CloudConfigFile = f.cloudConfig
	shared.ConfigureCloudRoutes = f.selected.route
	shared.ClusterCIDR = f.clusterCIDR
	shared.RouteReconciliationPeriod.Duration = f.routePeriod
	o.NodeController.ConcurrentNodeSyncs = int32(f.nodeWorkers)
	o.NodeController.ConcurrentNodeStatusUpdates = int32(f.nodeWorkers)
	o.NodeStatusUpdateFrequency.Duration = f.nodeStatusPeriod
	o.NodeLifecycleController.ConcurrentNodeLifecycleSyncs = int32(f.nodeWorkers)
	o.NodeLifecycleController.NodeMonitorPeriod.Duration = f.nodeMonitorPeriod

	c, err := o.Config(nil, nil, nil, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("setting up Kubernetes access: %w", err)
	}
	c.SharedInformers = informers.NewSharedInformerFactoryWithOptions(c.VersionedClient,
		c.ComponentConfig.Generic.MinResyncPeriod.Duration, informers.WithTransform(dropUnused))
	return c.Complete(), nil
}

// findKubeconfig returns the path to use, which is empty for the pod's service account.
func findKubeconfig(f *flags) (string, error) {
	if f.kubeconfig != "" {
		return f.kubeconfig, nil
	}
	if paths := filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)); len(paths) > 0 {
		for _, path := range paths {
			if _, err := os.Stat(path); err == nil {
				return path, nil
			}
		}
		return paths[0], nil
	}
	if f.master != "" || os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return "", nil
	}
	if _, err := os.Stat(clientcmd.RecommendedHomeFile); err != nil {
		return "", errors.New("no way to reach Kubernetes: give --kubeconfig, or run in a pod")
	}
	return clientcmd.RecommendedHomeFile, nil
}

// dropUnused keeps bulky fields out of the caches. The stock node controller
// updates whole cached Nodes, so only what such an update cannot erase may go:
// the API server keeps the managed fields when none are sent, and ignores the status.
func dropUnused(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok && meta.GetManagedFields() != nil {
		meta.SetManagedFields(nil)
	}
	if node, ok := object.(*corev1.Node); ok && node.Status.Images != nil {
		node.Status.Images = nil
	}
	return object, nil
}
