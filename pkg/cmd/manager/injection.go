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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/injector"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

type injectionFlags struct{ address, service string }

func (f *injectionFlags) add(fs *pflag.FlagSet) {
	fs.StringVar(&f.address, "gate-webhook-bind-addr", "", "Address of the webhook that adds readiness gates to new pods. Off by default.")
	fs.StringVar(&f.service, "gate-webhook-service", "kube-system/cloud-controller-manager-webhook",
		"The webhook's Service, as namespace/name. The Secret of that name must exist, and gets the webhook's certificate.")
}

func (f *injectionFlags) enabled() bool { return f.address != "" && f.address != "0" }

func (f *injectionFlags) secret() types.NamespacedName {
	namespace, name, _ := strings.Cut(f.service, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func (f *injectionFlags) check(mistakes *config.Mistakes, selected selection) {
	if !f.enabled() {
		return
	}
	secret := f.secret()
	if len(validation.IsDNS1123Label(secret.Namespace)) > 0 || len(validation.IsDNS1123Label(secret.Name)) > 0 {
		mistakes.Addf("--gate-webhook-service must be namespace/name, not %q", f.service)
	}
	if len(selected.kinds()) == 0 {
		mistakes.Addf("--gate-webhook-bind-addr needs service or nlb in --controllers, or nothing would open the gates")
	}
}

// serveInjection runs the gate webhook, in the leader and in standbys alike, and returns what ends it.
func (m *manager) serveInjection(ctx context.Context) (stop func(), err error) {
	f := m.flags.injection
	if !f.enabled() {
		return func() {}, nil
	}
	client, err := m.kube.client("gate-webhook")
	if err != nil {
		return nil, err
	}
	options := injector.Options{Client: client, Policy: services.PolicyOf(m.settings), Kinds: services.Products(0),
		Namespace: f.secret().Namespace, Metrics: m.metrics}
	options.Policy.Defaults = options.Policy.Defaults.With(m.flags.services.defaults())
	maps.DeleteFunc(options.Kinds, func(kind alibaba.Kind, _ services.Product) bool {
		return !slices.Contains(m.flags.selected.kinds(), kind)
	})
	handler, err := injector.New(ctx, options)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", f.address)
	if err != nil {
		return nil, fmt.Errorf("--gate-webhook-bind-addr: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("POST "+injector.Path, handler)

	keeper := injector.NewKeeper(client, f.secret())
	m.readiness.add("webhook", keeper.Started)
	go keeper.Run(ctx)
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog:  klog.NewStandardLogger("WARNING"),
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: keeper.GetCertificate},
	}
	go func() {
		if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			klog.ErrorS(err, "Stopped serving", "flag", "gate-webhook-bind-addr")
		}
	}()
	return func() {
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if server.Shutdown(drain) != nil {
			server.Close()
		}
	}, nil
}
