// Package injector is the admission webhook that gives new pods the readiness gates of their Services.
// Every replica serves it. It reads Services and routes from the API server, as a cache could miss one that was just created.
package injector

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/webhook"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Path is where the API server sends its reviews.
const Path = "/inject-readiness-gates"

// Options configure an Injector.
type Options struct {
	Client kubernetes.Interface
	Policy services.Policy
	// Kinds holds the kinds of balancer that this controller serves.
	Kinds map[alibaba.Kind]services.Product
	// Account is the service account of the controller's pods, which must never wait for the controller.
	Account types.NamespacedName
	// Gateways is nil unless they are turned on.
	Gateways *Gateways
	Metrics  *metrics.Metrics
}

// Injector answers admission reviews. It allows every pod.
type Injector struct {
	options Options
	nodes   cache.SharedIndexInformer
	reviews *prometheus.CounterVec
	// gatewaysServed is set once the cluster is known to have the CRDs and permissions that Gateways need.
	gatewaysServed atomic.Bool
}

// New returns an Injector, which watches nodes until the context ends.
func New(ctx context.Context, options Options) (*Injector, error) {
	nodes, err := newNodeInformer(options.Client)
	if err != nil {
		return nil, err
	}
	go nodes.RunWithContext(ctx)
	return &Injector{options: options, nodes: nodes, reviews: options.Metrics.NewCounterVec("ccm_gate_injections_total",
		"Pods that the gate webhook has seen. The outcome is injected, unchanged or failed.", "outcome")}, nil
}

func (i *Injector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = webhook.Serve(w, r, i.review) // The caller has been told.
}

func (i *Injector) review(ctx context.Context, request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
	response := admissionv1.AdmissionResponse{Allowed: true}
	outcome := "unchanged"
	patch, err := i.patch(ctx, request)
	if patch != nil {
		response.Patch = patch
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		outcome = "injected"
	}
	if err != nil {
		warning := "no load balancer readiness gate was added"
		if patch != nil {
			warning = "no readiness gate was added for Gateways"
		}
		klog.FromContext(ctx).Error(err, "Admitting a pod without readiness gates that it may need", "namespace", request.Namespace)
		response.Warnings = []string{warning + "; see the cloud-controller-manager's log"}
		outcome = "failed"
	}
	i.reviews.WithLabelValues(outcome).Inc()
	return response
}

// patch returns the JSON patch that adds the missing gates, or nil if none is. With an error, it may still add some.
func (i *Injector) patch(ctx context.Context, request *admissionv1.AdmissionRequest) ([]byte, error) {
	// A pod's gates cannot change later, so a patch to anything else would get the request refused.
	if request.Operation != admissionv1.Create || request.Resource.Resource != "pods" || request.SubResource != "" {
		return nil, nil
	}
	var pod v1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return nil, fmt.Errorf("decode the pod: %w", err)
	}
	pod.Namespace = request.Namespace
	missing, lookupErr := i.missingGates(ctx, &pod)
	if len(missing) == 0 {
		return nil, lookupErr
	}
	type operation struct {
		Op    string                `json:"op"`
		Path  string                `json:"path"`
		Value []v1.PodReadinessGate `json:"value"`
	}
	gates := slices.Concat(pod.Spec.ReadinessGates, missing)
	patch, err := json.Marshal([]operation{{Op: "add", Path: "/spec/readinessGates", Value: gates}})
	return patch, errors.Join(lookupErr, err)
}
