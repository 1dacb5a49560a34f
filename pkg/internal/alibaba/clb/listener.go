package clb

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

type listenerReply = wire.Item[struct {
	InstanceID          string `json:"LoadBalancerId"`
	GroupID             string `json:"VServerGroupId"`
	ListenerPort        int32
	ListenerProtocol    string
	Description, Status string
}]

func (d *Driver) listenersOf(ctx context.Context, ids []string) (map[string][]model.Listener, error) {
	params := wire.WithList(openapi.Params{}, "LoadBalancerId", ids...)
	replies, err := wire.ListAll[listenerReply](ctx, d.api, describeListeners, params, 100, "Listeners")
	listeners := map[string][]model.Listener{}
	for _, reply := range replies {
		known, fields := reply.Known, reply.Fields
		protocol := setting.Protocol(strings.ToUpper(known.ListenerProtocol))
		fields.Lift(string(protocol) + "ListenerConfig")
		fields["AclId"] = cmp.Or(fields["AclIds"], fields["AclId"])
		listener := model.Listener{
			Port: model.Port{Protocol: protocol, Number: known.ListenerPort}, Description: known.Description, GroupID: known.GroupID,
			Stopped: known.Status == "stopped", Settings: d.traits.Decode(fields, setting.Listener, protocol),
		}
		listener.ChecksClients = fields["CACertificateId"] != ""
		if fields["ListenerForward"] == setting.On {
			listener.RedirectTo = setting.PortNumber(fields["ForwardPort"])
		}
		listeners[known.InstanceID] = append(listeners[known.InstanceID], listener)
	}
	return listeners, err
}

func (d *Driver) readListeners(ctx context.Context, observed *model.Observed, query driver.Query) error {
	listeners, _, err := d.listeners.Get(ctx, observed.Instance.ID)
	if err != nil {
		return err
	}
	observed.Listeners = slices.Clone(listeners)
	servesTLS := false
	for i := range observed.Listeners {
		listener := &observed.Listeners[i]
		if listener.Protocol != setting.HTTPS {
			continue
		}
		servesTLS = servesTLS || query.Owner.Owns(listener.Description)
		if slices.Contains(query.Settings, setting.DomainExtensions) {
			domains, err := d.domains(ctx, observed.Instance.ID, listener.Number)
			if err != nil {
				return err
			}
			listener.Settings = listener.Settings.With(setting.Settings{setting.DomainExtensions: domainsValue(domains)})
		}
	}
	if servesTLS {
		observed.Expiries, _ = d.expiries(ctx) // They serve a metric only, so a failed read just leaves it unknown.
	}
	return nil
}

// listenerParams name a listener. Without the protocol, a TCP and a UDP listener on one port could not be told apart.
func (w writer) listenerParams(port model.Port) openapi.Params {
	return openapi.Params{
		"LoadBalancerId": w.instance.ID, "ListenerPort": wire.Number(port.Number),
		"ListenerProtocol": strings.ToLower(string(port.Protocol)),
	}
}

func (w writer) attributeParams(listener model.Listener, settings setting.Settings) openapi.Params {
	params := openapi.Params{"LoadBalancerId": w.instance.ID, "ListenerPort": wire.Number(listener.Number)}
	w.traits.Encode(settings, params)
	if listener.Description != "" {
		params["Description"] = listener.Description
	}
	if listener.RedirectTo == 0 {
		params["VServerGroupId"] = listener.GroupID
	}
	return params
}

func (w writer) createListener(ctx context.Context, o *op.CreateListener) error {
	listener := o.Listener
	params := w.attributeParams(listener, o.Settings)
	if listener.Protocol != setting.HTTP {
		params["Bandwidth"] = "-1"
	}
	if listener.RedirectTo != 0 {
		params["ListenerForward"] = setting.On
		params["ForwardPort"] = wire.Number(listener.RedirectTo)
	}
	interval, hasInterval := params["HealthCheckInterval"]
	if hasInterval && listener.Protocol == listener.Protocol.Transport() {
		delete(params, "HealthCheckInterval")
		params["healthCheckInterval"] = interval // So spelt in the create calls for TCP and UDP.
	}
	return w.create(ctx, createListener(listener.Protocol), params, nil)
}

func (w writer) updateListener(ctx context.Context, o *op.UpdateListener) error {
	listener := o.Listener
	if o.Action == createDomain.Name() {
		return w.updateDomains(ctx, o)
	}
	// The call is not documented to leave out what is not sent, so it carries the present values too.
	params := w.attributeParams(listener, w.traits.Complete(o.Found.With(o.Settings), setting.Listener, listener.Protocol))
	if listener.RedirectTo == 0 {
		params["VServerGroup"] = setting.On
	}
	return w.set(ctx, SetListener(listener.Protocol), params)
}
