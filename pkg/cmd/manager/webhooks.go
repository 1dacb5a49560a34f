package manager

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/lint"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/admission"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/injector"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/webhook"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

type webhookFlags struct{ gateAddress, admissionAddress, service string }

func (f *webhookFlags) add(fs *pflag.FlagSet) {
	fs.StringVar(&f.gateAddress, "gate-webhook-bind-addr", "",
		"Address of the webhook that adds readiness gates to new pods. Off by default.")
	fs.StringVar(&f.admissionAddress, "admission-webhook-bind-addr", "",
		"Address of the webhook that refuses new mistakes in Services. It may be that of the gate webhook. Off by default.")
	fs.StringVar(&f.service, "gate-webhook-service", "kube-system/cloud-controller-manager-webhook",
		"The Service of both webhooks, as namespace/name. The Secret of that name must exist, and gets their certificate.")
}

func isOn(address string) bool { return address != "" && address != "0" }

func (f *webhookFlags) enabled() bool { return isOn(f.gateAddress) || isOn(f.admissionAddress) }

func (f *webhookFlags) secret() types.NamespacedName {
	namespace, name, _ := strings.Cut(f.service, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func (f *webhookFlags) check(mistakes *config.Mistakes, selected selection) {
	if !f.enabled() {
		return
	}
	secret := f.secret()
	if len(validation.IsDNS1123Label(secret.Namespace)) > 0 || len(validation.IsDNS1123Label(secret.Name)) > 0 {
		mistakes.Addf("--gate-webhook-service must be namespace/name, not %q", f.service)
	}
	if isOn(f.gateAddress) && len(selected.kinds()) == 0 {
		mistakes.Addf("--gate-webhook-bind-addr needs service or nlb in --controllers, or nothing would open the gates")
	}
	if isOn(f.admissionAddress) && len(selected.kinds()) == 0 {
		mistakes.Addf("--admission-webhook-bind-addr needs service or nlb in --controllers, or there is no Service to judge")
	}
}

// hook is one webhook that is turned on.
type hook struct {
	flag, address, path string
	handler             http.Handler
	configuration       webhook.Configuration
}

// hooks builds the webhooks, under the names that the chart gives their objects.
func (m *manager) hooks(ctx context.Context, client kubernetes.Interface) ([]hook, error) {
	f := m.flags.webhooks
	prefix := "alicloud-ccm"
	account := types.NamespacedName{Namespace: f.secret().Namespace, Name: programName}
	if m.flags.companion {
		prefix = needs.CompanionName
		account.Name = needs.CompanionName
	}
	policy := services.PolicyOf(m.settings)
	policy.Defaults = policy.Defaults.With(m.flags.services.defaults())
	kinds := services.Products(0)
	maps.DeleteFunc(kinds, func(kind alibaba.Kind, _ services.Product) bool {
		return !slices.Contains(m.flags.selected.kinds(), kind)
	})

	var hooks []hook
	if isOn(f.gateAddress) {
		options := injector.Options{Client: client, Policy: policy, Kinds: kinds, Account: account, Metrics: m.metrics}
		if m.flags.services.gatewayAPI {
			clients, err := m.kube.gatewayClients("webhooks")
			if err != nil {
				return nil, err
			}
			options.Gateways = &injector.Gateways{Clients: clients, Permitted: gatewaysPermitted(clients)}
		}
		handler, err := injector.New(ctx, options)
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, hook{flag: "gate-webhook-bind-addr", address: f.gateAddress, path: injector.Path, handler: handler,
			configuration: webhook.Configuration{Name: prefix + "-readiness-gates"}})
	}
	if isOn(f.admissionAddress) {
		linter := lint.NewLinter(policy)
		lintService := func(namespaces services.Namespaces, service *corev1.Service) problem.List {
			return linter.With(namespaces).Service(service)
		}
		handler := admission.New(admission.Options{Kinds: kinds, Client: client, Policy: policy, Lint: lintService, Metrics: m.metrics,
			TLSSecrets: m.extras().Secrets})
		hooks = append(hooks, hook{flag: "admission-webhook-bind-addr", address: f.admissionAddress, path: admission.Path, handler: handler,
			configuration: webhook.Configuration{Name: prefix + "-services", Validating: true}})
	}
	return hooks, nil
}

// serveWebhooks runs the webhooks, in the leader and in standbys alike, and returns what ends them.
func (m *manager) serveWebhooks(ctx context.Context) (stop func(), err error) {
	if !m.flags.webhooks.enabled() {
		return func() {}, nil
	}
	client, err := m.kube.client("webhooks")
	if err != nil {
		return nil, err
	}
	hooks, err := m.hooks(ctx, client)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	var configurations []webhook.Configuration
	for _, h := range hooks {
		mux.Handle("POST "+h.path, h.handler)
		configurations = append(configurations, h.configuration)
	}
	keeper := webhook.NewKeeper(client, m.flags.webhooks.secret(), configurations...)
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog:  klog.NewStandardLogger("WARNING"),
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: keeper.GetCertificate},
	}
	for _, h := range slices.CompactFunc(hooks, func(a, b hook) bool { return a.address == b.address }) {
		listener, err := net.Listen("tcp", h.address)
		if err != nil {
			server.Close()
			return nil, fmt.Errorf("--%s: %w", h.flag, err)
		}
		go func() {
			if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
				klog.ErrorS(err, "Stopped serving", "flag", h.flag)
			}
		}()
	}
	m.readiness.add("webhook", keeper.Started)
	go keeper.Run(ctx)
	return func() {
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if server.Shutdown(drain) != nil {
			server.Close()
		}
	}, nil
}
