package manager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
)

// resyncPeriod is how often informers show every object to their handlers again. It is the stock managers' default.
const resyncPeriod = 12 * time.Hour

// cluster is the access to Kubernetes that the controllers share. It stands in for k8s.io/cloud-provider/app,
// which links most of an API server, and so would double the resident pages of the binary.
type cluster struct {
	config *rest.Config
	// shared serves the informers and the events of the election.
	shared kubernetes.Interface
	// informers that are requested by the time the controllers have started run in the leader.
	informers informers.SharedInformerFactory
}

// newCluster makes no request.
func newCluster(f *flags) (*cluster, error) {
	path, err := findKubeconfig(f)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags(f.master, path)
	if err != nil {
		return nil, fmt.Errorf("setting up Kubernetes access: %w", err)
	}
	config.QPS = f.kubeQPS
	config.Burst = int(f.kubeBurst)
	config.DisableCompression = true
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON

	c := &cluster{config: config}
	c.shared, err = c.client("shared-informers")
	if err != nil {
		return nil, err
	}
	c.informers = informers.NewSharedInformerFactoryWithOptions(c.shared, resyncPeriod, informers.WithTransform(dropUnused))
	return c, nil
}

// client returns a client with a rate limit of its own, and the name in its user agent.
func (c *cluster) client(name string) (kubernetes.Interface, error) {
	client, err := kubernetes.NewForConfig(rest.AddUserAgent(rest.CopyConfig(c.config), name))
	if err != nil {
		return nil, fmt.Errorf("setting up Kubernetes access: %w", err)
	}
	return client, nil
}

// recorder logs events and sends them to the API server, until ctx ends.
func (c *cluster) recorder(ctx context.Context) record.EventRecorder {
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartStructuredLogging(0)
	events.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: c.shared.CoreV1().Events("")})
	return events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: programName})
}

// serviceEvents sends events with a client of their own, so that a flood of them delays no status.
func (c *cluster) serviceEvents(ctx context.Context, name string) (record.EventBroadcaster, error) {
	client, err := c.client(name)
	if err != nil {
		return nil, err
	}
	// The default spam filter would drop a Service's warnings after 25 events of any reason.
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
	}))
	events.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return events, nil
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
