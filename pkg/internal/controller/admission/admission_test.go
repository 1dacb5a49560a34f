package admission_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/lint"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/admission"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func options(settings config.Settings) admission.Options {
	settings.ClusterID = rig.ClusterID
	return admission.Options{
		Kinds: services.Products(0), Metrics: metrics.New(), Policy: services.PolicyOf(settings),
		Lint: func(namespaces services.Namespaces, service *v1.Service) problem.List {
			return lint.NewLinter(services.PolicyOf(settings)).With(namespaces).Service(service)
		},
	}
}

func post(t *testing.T, o admission.Options, body []byte) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	admission.New(o).ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodPost, admission.Path, bytes.NewReader(body)))
	return recorder
}

// expect checks the answer to a creation, or with an old Service to an update. The outcome is allowed, warned or refused.
func expect(t *testing.T, o admission.Options, old, service *v1.Service, outcome string, texts ...string) {
	t.Helper()
	o.Metrics = metrics.New()
	service = edited(service, allocateNodePorts)
	request := &admissionv1.AdmissionRequest{UID: "1", Namespace: service.Namespace, Operation: admissionv1.Create,
		Resource: metav1.GroupVersionResource{Version: "v1", Resource: "services"}, Object: runtime.RawExtension{Object: service}}
	if old != nil {
		request.Operation = admissionv1.Update
		request.OldObject.Object = old
	}
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: request})
	var review admissionv1.AdmissionReview
	if err := errors.Join(err, json.Unmarshal(post(t, o, body).Body.Bytes(), &review)); err != nil {
		t.Fatal(err)
	}
	got := "allowed"
	if answer := review.Response; !answer.Allowed {
		got = "refused: " + answer.Result.Message
	} else if len(answer.Warnings) > 0 {
		got = "warned: " + strings.Join(answer.Warnings, "\n")
	}
	if !strings.HasPrefix(got, outcome) || !rig.Mentions(got, texts...) || review.Response.UID != "1" {
		t.Errorf("%s\nwant %s, with %q", got, outcome, texts)
	}
}

// allocateNodePorts is what the API server does before it calls the webhook.
func allocateNodePorts(service *v1.Service) {
	for i, port := range service.Spec.Ports {
		service.Spec.Ports[i].NodePort = cmp.Or(port.NodePort, 31000+port.Port)
	}
}

func edited(service *v1.Service, edits ...rig.Edit) *v1.Service {
	service = service.DeepCopy()
	for _, edit := range edits {
		edit(service)
	}
	return service
}

func TestNewServices(t *testing.T) {
	t.Parallel()
	full, companion := options(config.Settings{}), options(config.Settings{Companion: true})
	web := rig.Service(alibaba.CLB, "web")
	bad := edited(web, rig.Annotate("address-type", "privat"))
	class := func(name string) rig.Edit { return func(s *v1.Service) { s.Spec.LoadBalancerClass = &name } }

	expect(t, full, nil, web, "allowed")
	expect(t, full, nil, bad, "refused", "address-type", "privat")
	expect(t, full, nil, edited(web, rig.Annotate("preserve-lb-on-delete", "false")), "warned", "any value preserves")
	expect(t, full, nil, edited(bad, class("example.com/other")), "allowed")

	secured, withSecrets := edited(web, rig.Annotate("protocol-port", "https:80", "alicloud-ccm.io/tls-secret", "site")), full
	withSecrets.TLSSecrets = true
	expect(t, full, nil, secured, "warned", "--enable-tls-secrets")
	expect(t, withSecrets, nil, secured, "allowed")
	expect(t, full, nil, edited(bad, func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP }), "allowed")
	expect(t, full, edited(bad, func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP }), bad, "refused")
	expect(t, companion, nil, bad, "allowed")
	expect(t, companion, nil, edited(bad, rig.OwnClass(alibaba.CLB)), "refused", "address-type")
	expect(t, companion, nil, edited(bad, class("alicloud-ccm.io/cbl")), "warned", "alicloud-ccm.io/clb")
	expect(t, options(config.Settings{DisablePublicSLB: true}), nil, web, "refused", "public")

	delete(full.Kinds, alibaba.CLB)
	expect(t, full, nil, bad, "allowed")
}

func TestEditsOfALiveService(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		t, o := r.T.(*testing.T), options(config.Settings{})
		web := r.Get(r.Serve("web"))
		broken := edited(web, rig.Annotate("address-type", "privat"))
		replaced := func(s *v1.Service) {
			delete(s.Annotations, annotation.Record)
			s.Labels, s.Finalizers = nil, nil
		}

		expect(t, o, web, edited(web, rig.TCPPorts(80, 81)), "allowed")
		expect(t, o, web, edited(web, replaced, rig.TCPPorts(80, 81)), "allowed")
		expect(t, o, web, broken, "refused", "privat")
		expect(t, o, web, edited(web, replaced, rig.Annotate("id", rig.Pick(r.Kind, "lb-other", "nlb-other"))), "refused", "cannot change")
		// The controller applies the rest, and leaves that one setting as it is.
		expect(t, o, web, edited(web, rig.Annotate("scheduler", "fastest")), "warned", "scheduler")

		expect(t, o, broken, edited(broken, rig.TCPPorts(80, 81)), "warned", "privat")
		expect(t, o, broken, edited(broken, rig.Annotate("example.com/team", "shop")), "warned", "privat")
		expect(t, o, broken, edited(broken, replaced), "allowed")
		expect(t, o, broken, edited(broken, rig.Annotate("address-type", "closed")), "refused", "closed")
		expect(t, o, broken, edited(broken, rig.Annotate("protocol-port", "smtp:80")), "refused", "smtp")
		expect(t, o, broken, web, "allowed")
		expect(t, o, web, edited(broken, func(s *v1.Service) { s.DeletionTimestamp = new(metav1.Now()) }), "allowed")
		expect(t, o, web, edited(broken, func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP }), "allowed")
	})
}

func TestWhatAdoptionHoldsBackIsNotRefused(t *testing.T) {
	rig.Run(t, alibaba.CLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		t, o := r.T.(*testing.T), options(config.Settings{})
		web := r.Serve("web")
		r.Inherit(web, rig.Annotate("adress-type", "intranet"))
		expect(t, o, r.Get(web), edited(r.Get(web), rig.TCPPorts(80, 81)), "warned", "adress-type")
		r.Start()
		r.Rest()
		web = r.Get(web)
		expect(t, o, web, edited(web, rig.TCPPorts(80, 81)), "warned", "adress-type")
		expect(t, o, web, edited(web, rig.Annotate("protocol-port", "smtp:80")), "refused", "protocol-port")
		// This ends the hold, so the controller would now block on the old mistake.
		expect(t, o, web, edited(web, rig.Annotate("adress-type", "internet")), "refused", "adress-type")
	})
}

func under(t *testing.T, client kubernetes.Interface, policies string) admission.Options {
	t.Helper()
	file, err := config.Parse([]byte("Global: {policies: [" + policies + "]}"))
	if err != nil {
		t.Fatal(err)
	}
	o := options(file.Settings)
	o.Client = client
	return o
}

func TestPolicies(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		t := r.T.(*testing.T)
		namespaces := fake.NewSimpleClientset(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: map[string]string{"tier": "internal"}}})
		closed := under(t, namespaces, "{namespaceSelector: {matchLabels: {tier: internal}}, allowPublic: false, reuse: []}")
		elsewhere := under(t, namespaces, "{namespaceSelector: {matchLabels: {tier: edge}}, allowPublic: false}")
		public, private := rig.Annotate("address-type", "internet"), rig.Annotate("address-type", "intranet")
		expect(t, closed, nil, rig.Service(r.Kind, "new", public), "refused", "policies[0]")
		expect(t, closed, nil, rig.Service(r.Kind, "new", private), "allowed")
		expect(t, closed, nil, rig.Service(r.Kind, "new", private, rig.Reuse(rig.Pick(r.Kind, "lb-other", "nlb-other"))), "refused", "policies[0]")
		expect(t, elsewhere, nil, rig.Service(r.Kind, "new", public), "allowed")

		// These two served before there was a policy.
		outer, inner := r.Get(r.Serve("outer", public)), r.Get(r.Serve("inner", private))
		expect(t, closed, outer, edited(outer, rig.TCPPorts(80, 81)), "allowed")
		expect(t, closed, inner, edited(inner, public), "warned", "policies[0] forbids a public address")
		limited := under(t, r.Client, "{maxBalancers: 1}")
		expect(t, limited, nil, rig.Service(r.Kind, "new"), "refused", "maxBalancers")
		expect(t, limited, inner, edited(inner, rig.TCPPorts(80, 81)), "allowed")
	})
}

func TestAFailureAdmits(t *testing.T) {
	t.Parallel()
	bad := rig.Service(alibaba.CLB, "web", rig.Annotate("address-type", "privat"))
	client := fake.NewSimpleClientset()
	client.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("no answer") })
	unread, crashing := under(t, client, "{maxBalancers: 1}"), options(config.Settings{})
	crashing.Lint = func(services.Namespaces, *v1.Service) problem.List { panic("a fault") }
	expect(t, unread, nil, bad, "warned", "not checked")
	expect(t, crashing, nil, bad, "warned", "not checked")

	// An HTTP error is a failure of the webhook, which the API server is told to ignore.
	for _, body := range []string{"{}", "[", `{"request": {"name": "` + strings.Repeat("x", 7<<20) + `"}}`} {
		if answer := post(t, options(config.Settings{}), []byte(body)); answer.Code != http.StatusBadRequest {
			t.Errorf("%.20s: status %d", body, answer.Code)
		}
	}
}

func TestPrivateNamesOnlyWarn(t *testing.T) {
	t.Parallel()
	named := func(names string) rig.Edit { return rig.Annotate(string(annotation.PrivateDNSNames), names) }
	full, companion := options(config.Settings{}), options(config.Settings{Companion: true})
	web := rig.Service(alibaba.CLB, "web")
	inner := edited(web, func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeClusterIP })
	for _, service := range []*v1.Service{web, inner} {
		expect(t, full, nil, edited(service, named("api, shop.corp.example")), "allowed")
		expect(t, full, nil, edited(service, named("*.shop")), "warned", "is a wildcard")
		expect(t, companion, nil, edited(service, named("*.shop")), "allowed")
	}
	expect(t, companion, nil, edited(web, rig.OwnClass(alibaba.CLB), named("api")), "warned", "without pvtz")
}
