package nlb

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// maxCertificates is the most additional certificates in one call.
const maxCertificates = 15

type listenerReply = wire.Item[struct {
	ID          string `json:"ListenerId"`
	InstanceID  string `json:"LoadBalancerId"`
	GroupID     string `json:"ServerGroupId"`
	Description string `json:"ListenerDescription"`
	Status      string `json:"ListenerStatus"`
	Protocol    string `json:"ListenerProtocol"`
	Port        int32  `json:"ListenerPort"`
}]

func (d *Driver) listenersOf(ctx context.Context, ids []string) (map[string][]model.Listener, error) {
	params := wire.WithList(openapi.Params{}, "LoadBalancerIds", ids...)
	replies, err := wire.ListAll[listenerReply](ctx, d.api, listListeners, params, maxPage, "Listeners")
	listeners := map[string][]model.Listener{}
	for _, reply := range replies {
		known := reply.Known
		port := model.Port{Protocol: setting.Protocol(strings.ToUpper(known.Protocol)), Number: known.Port}
		if port.Number == 0 {
			port.Number, port.End = setting.PortNumber(reply.Fields["StartPort"]), setting.PortNumber(reply.Fields["EndPort"])
		}
		if known.Status != "Deleted" {
			listeners[known.InstanceID] = append(listeners[known.InstanceID], model.Listener{
				Port: port, ID: known.ID, Description: known.Description, GroupID: known.GroupID,
				Stopped: known.Status == "Stopped", Settings: d.traits.Decode(reply.Fields, setting.Listener, port.Protocol),
			})
		}
	}
	return listeners, err
}

func (d *Driver) readListeners(ctx context.Context, observed *model.Observed, query driver.Query) error {
	listeners, err := get(ctx, d.listeners, observed.Instance.ID)
	if err != nil {
		return err
	}
	observed.Listeners = slices.Clone(listeners)
	for i := range observed.Listeners {
		listener := &observed.Listeners[i]
		if listener.Protocol == setting.TCPSSL && slices.Contains(query.Settings, setting.AdditionalCertIDs) {
			ids, err := d.additionalCertificates(ctx, listener.ID)
			if err != nil {
				return err
			}
			listener.Settings = listener.Settings.With(setting.Settings{setting.AdditionalCertIDs: setting.Set(ids)})
		}
	}
	return nil
}

func (d *Driver) additionalCertificates(ctx context.Context, listenerID string) ([]string, error) {
	type certificate struct {
		ID        string `json:"CertificateId"`
		IsDefault bool
	}
	params := openapi.Params{"ListenerId": listenerID, "CertType": "Server"}
	listed, err := wire.ListAll[certificate](ctx, d.api, listCertificates, params, 50, "Certificates")
	var ids []string
	for _, item := range listed {
		if !item.IsDefault {
			ids = append(ids, item.ID)
		}
	}
	return ids, err
}

func (w writer) listenerParams(listener model.Listener, settings setting.Settings) openapi.Params {
	params := openapi.Params{"ListenerDescription": listener.Description, "ServerGroupId": listener.GroupID}
	w.traits.Encode(settings, params)
	// This is the one object that the API takes as JSON.
	const object = "ProxyProtocolV2Config"
	proxy := map[string]bool{}
	for name, value := range params {
		if field, ok := strings.CutPrefix(name, object+"."); ok {
			proxy[field] = value == "true"
			delete(params, name)
		}
	}
	if len(proxy) > 0 {
		text, _ := json.Marshal(proxy) // Booleans always encode.
		params[object] = string(text)
	}
	return params
}

func (w writer) createListener(ctx context.Context, o *op.CreateListener) (string, error) {
	listener := o.Listener
	params := w.listenerParams(listener, o.Settings)
	params["LoadBalancerId"] = w.instance.ID
	params["ListenerProtocol"] = string(listener.Protocol)
	params["ListenerPort"] = wire.Number(listener.Number)
	if listener.End != 0 {
		params["ListenerPort"] = "0"
		params["StartPort"], params["EndPort"] = wire.Number(listener.Number), wire.Number(listener.End)
	}
	reply, err := w.write(ctx, createListener, w.instance.ID, params, waitUnlocked)
	return reply.ListenerID, err
}

// verify refuses a certificate that is missing or expired. If its store does not tell, the answer to the write itself must do.
func (w writer) verify(ctx context.Context, certificateID string) error {
	if usable, err := w.cas.Usable(ctx, certificateID); usable || err != nil {
		return ctx.Err()
	}
	return problem.At(problem.Fails, problem.InvalidCertificate, problem.Setting(setting.CertID),
		"the certificate %s does not exist in the Certificate Management Service, or has expired; name a valid one", certificateID)
}

func (w writer) onListener(ctx context.Context, action openapi.Action, id string, params openapi.Params) error {
	params["ListenerId"] = id
	_, err := w.write(ctx, action, w.instance.ID, params, waitUnlocked)
	return err
}

func (w writer) updateListener(ctx context.Context, o *op.UpdateListener) error {
	listener := o.Listener
	if o.Action == "" {
		// Some settings are only valid together, so all that are asked for are sent.
		return w.onListener(ctx, updateListener, listener.ID, w.listenerParams(listener, o.Wanted.With(o.Settings)))
	}
	wanted, present := o.Settings.List(setting.AdditionalCertIDs), o.Found.List(setting.AdditionalCertIDs)
	send := func(action openapi.Action, ids []string) error {
		for some := range slices.Chunk(ids, maxCertificates) {
			params := wire.WithList(openapi.Params{}, "AdditionalCertificateIds", some...)
			if err := w.onListener(ctx, action, listener.ID, params); err != nil {
				return err
			}
		}
		return nil
	}
	if err := send(associateCertificates, lists.Missing(wanted, present)); err != nil {
		return err
	}
	return send(disassociateCertificates, lists.Missing(present, wanted))
}
