// Package admission is the webhook that refuses a new mistake in a Service. Every replica serves it.
// It only tells people early: the controller enforces the same rules, so whatever is in doubt is admitted.
package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/webhook"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Path is where the API server sends its reviews.
const Path = "/validate-services"

// The outcomes of a review.
const (
	allowed = "allowed"
	warned  = "warned"
	refused = "refused"
	failed  = "failed"
)

// Options configure a Validator.
type Options struct {
	Client kubernetes.Interface
	Policy services.Policy
	// Kinds holds the kinds of balancer that this controller serves.
	Kinds map[alibaba.Kind]services.Product
	// TLSSecrets is set if the controller reads Secrets.
	TLSSecrets bool
	// Lint is the linter of "ccmctl lint", under Policy.
	Lint    func(services.Namespaces, *v1.Service) problem.List
	Metrics *metrics.Metrics
}

// Validator answers admission reviews. It writes nothing, so a dry run is judged like any other request.
type Validator struct {
	options Options
	reviews *prometheus.CounterVec
}

// New returns a Validator.
func New(options Options) *Validator {
	reviews := options.Metrics.NewCounterVec("ccm_admission_reviews_total",
		"Requests that the validating webhook has seen. The outcome is allowed, warned, refused, or failed, which also admits.", "outcome")
	for _, outcome := range []string{allowed, warned, refused, failed} {
		reviews.WithLabelValues(outcome)
	}
	return &Validator{options: options, reviews: reviews}
}

func (v *Validator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := webhook.Serve(w, r, v.review); err != nil {
		v.reviews.WithLabelValues(failed).Inc()
	}
}

func (v *Validator) review(ctx context.Context, request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
	found, err := v.examine(ctx, request)
	response := admissionv1.AdmissionResponse{Allowed: true}
	for _, p := range found.warnings {
		response.Warnings = append(response.Warnings, p.Error())
	}
	outcome := allowed
	switch {
	case err != nil:
		klog.FromContext(ctx).Error(err, "Admitting a Service unchecked", "service", klog.KRef(request.Namespace, request.Name))
		response.Warnings = []string{"the load balancer settings were not checked; see the log of alicloud-ccm"}
		outcome = failed
	case len(found.refusals) > 0:
		response.Allowed = false
		// With the reason Invalid, kubectl would print the causes in place of the message.
		response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: found.refusals.String()}
		outcome = refused
	case len(found.warnings) > 0:
		outcome = warned
	}
	v.reviews.WithLabelValues(outcome).Inc()
	return response
}

func (v *Validator) examine(ctx context.Context, request *admissionv1.AdmissionRequest) (found verdict, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("judge the Service: %v", cause)
		}
	}()
	writes := request.Operation == admissionv1.Create || request.Operation == admissionv1.Update
	if !writes || request.Resource.Group != "" || request.Resource.Resource != "services" || request.SubResource != "" {
		return verdict{}, nil
	}
	var service, old v1.Service
	if err := json.Unmarshal(request.Object.Raw, &service); err != nil {
		return verdict{}, fmt.Errorf("decode the Service: %w", err)
	}
	if request.Operation == admissionv1.Update {
		if err := json.Unmarshal(request.OldObject.Raw, &old); err != nil {
			return verdict{}, fmt.Errorf("decode the stored Service: %w", err)
		}
	}
	service.Namespace = request.Namespace
	if service.DeletionTimestamp != nil || asksTheSame(&old, &service) {
		return verdict{}, nil
	}
	if service.Spec.Type != v1.ServiceTypeLoadBalancer {
		return verdict{warnings: v.mistakesInNames(&service)}, nil
	}
	policy, err := reconcile.WithFreshNamespace(ctx, v.options.Client, v.options.Policy, request.Namespace)
	if err != nil {
		return verdict{}, err
	}
	return v.judge(policy, &old, &service), nil
}
