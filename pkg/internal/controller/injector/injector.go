// Package injector is the admission webhook that gives new pods the readiness gates of their Services.
// Every replica serves it. It reads Services from the API server, as a cache could miss one that was just created.
package injector

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Path is where the API server sends its reviews.
const Path = "/inject-readiness-gates"

const (
	// longestLookup is the most that a pod is delayed.
	longestLookup = 2 * time.Second
	// maxReview is twice the API server's limit on a request.
	maxReview = 6 << 20
)

// Options configure an Injector.
type Options struct {
	Client kubernetes.Interface
	Policy services.Policy
	// Kinds holds the kinds of balancer that this controller serves.
	Kinds map[alibaba.Kind]services.Product
	// Namespace is the controller's own.
	Namespace string
	Metrics   *metrics.Metrics
}

// Injector answers admission reviews. It allows every pod.
type Injector struct {
	options Options
	nodes   cache.SharedIndexInformer
	reviews *prometheus.CounterVec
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
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReview)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	limit := longestLookup
	// Answer before the API server's timeout: it drops a late answer silently, while one in time can carry a warning.
	if patience, err := time.ParseDuration(r.URL.Query().Get("timeout")); err == nil && patience > 0 {
		limit = min(limit, patience/3*2)
	}
	ctx, cancel := context.WithTimeout(r.Context(), limit)
	defer cancel()

	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	outcome := "unchanged"
	if patch, err := i.patch(ctx, review.Request); err != nil {
		klog.FromContext(ctx).Error(err, "Admitting a pod without readiness gates", "namespace", review.Request.Namespace)
		response.Warnings = []string{"no load balancer readiness gate was added; see the cloud-controller-manager's log"}
		outcome = "failed"
	} else if patch != nil {
		response.Patch = patch
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		outcome = "injected"
	}
	i.reviews.WithLabelValues(outcome).Inc()
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}); err != nil {
		klog.FromContext(ctx).Error(err, "Could not answer an admission review")
	}
}

// patch returns the JSON patch that adds the missing gates, or nil if none is.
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
	missing, err := i.missingGates(ctx, &pod)
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	type operation struct {
		Op    string                `json:"op"`
		Path  string                `json:"path"`
		Value []v1.PodReadinessGate `json:"value"`
	}
	return json.Marshal([]operation{{Op: "add", Path: "/spec/readinessGates", Value: slices.Concat(pod.Spec.ReadinessGates, missing)}})
}
