package manager

import (
	"k8s.io/client-go/tools/record"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/readiness"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
)

// newPodReadiness builds the controller for readiness gates and OpenKruise hooks, which runs beside the Service controller.
func (m *manager) newPodReadiness(view *kubeview.View, balancers *reconcile.Reconciler, recorders map[alibaba.Kind]record.EventRecorder) (*readiness.Controller, error) {
	client, err := m.kube.ClientBuilder.Client("readiness-controller")
	if err != nil {
		return nil, err
	}
	return readiness.New(readiness.Options{View: view, Client: client, Workloads: readiness.WorkloadsFrom(client.Discovery().RESTClient()),
		Balancers: balancers, Recorders: recorders, Metrics: m.metrics})
}
