package manager

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/dns"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

func (m *manager) dnsOptions() dnsnames.Options {
	return dnsnames.Options{Settings: m.settings, CompleteAdoption: m.flags.services.adoption == "complete"}
}

// wireDNS adds the controller of the private zone. It follows the Service controller's view and Gateways, if that runs too.
func (m *manager) wireDNS(ctx context.Context, w *wiring) error {
	if !m.flags.selected.pvtz || m.flags.dryRun {
		return nil
	}
	view, err := m.sharedView(w)
	if err != nil {
		return err
	}
	events, err := m.kube.serviceEvents(ctx, "pvtz-events")
	if err != nil {
		return err
	}
	options := dns.Options{
		Options: m.dnsOptions(), API: m.api, View: view, Metrics: m.metrics, DriftPeriod: m.flags.services.driftPeriod,
		LastLed:  m.lastLed,
		Recorder: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: dns.Source}),
	}
	if w.gateways != nil {
		options.GatewaysKnown = w.gateways.Serving
	}
	names, err := dns.New(options)
	if err != nil {
		return err
	}
	if w.gateways != nil {
		w.gateways.Observer = names.OwnerChanged
	}
	w.controllers[dns.Source] = func(ctx context.Context) error {
		go names.Run(ctx)
		return nil
	}
	return nil
}
