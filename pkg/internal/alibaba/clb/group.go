package clb

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

func (d *Driver) readGroups(ctx context.Context, observed *model.Observed) error {
	var reply struct {
		VServerGroups struct {
			VServerGroup []struct {
				ID                string `json:"VServerGroupId"`
				Name              string `json:"VServerGroupName"`
				AssociatedObjects struct{ Rules struct{ Rule []struct{} } }
			}
		}
	}
	params := openapi.Params{"LoadBalancerId": observed.Instance.ID, "IncludeRule": "true"}
	if err := d.read(ctx, describeGroups, params, &reply); err != nil {
		return err
	}
	for _, group := range reply.VServerGroups.VServerGroup {
		hasRules := len(group.AssociatedObjects.Rules.Rule) > 0
		observed.Groups = append(observed.Groups, model.Group{ID: group.ID, Name: group.Name, UsedElsewhere: hasRules})
	}
	return nil
}

// Members implements driver.Driver.
func (d *Driver) Members(ctx context.Context, group model.Group) ([]model.Member, error) {
	var reply struct {
		BackendServers struct{ BackendServer []wire.Server }
	}
	if err := d.read(ctx, describeGroup, openapi.Params{"VServerGroupId": group.ID}, &reply); err != nil {
		return nil, err
	}
	members := make([]model.Member, len(reply.BackendServers.BackendServer))
	for i, server := range reply.BackendServers.BackendServer {
		members[i] = server.Member()
	}
	return members, nil
}

// backendServers is the JSON text that the API takes, with its numbers in quotes as documented.
func backendServers(members []model.Member, withAttributes bool) string {
	type server struct {
		ID          string `json:"ServerId"`
		IP          string `json:"ServerIp,omitempty"`
		Type, Port  string
		Weight      string `json:",omitempty"`
		Description string `json:",omitempty"`
	}
	servers := make([]server, len(members))
	for i, member := range members {
		servers[i] = server{ID: member.ID, IP: member.IP, Type: strings.ToLower(string(member.Type)), Port: wire.Number(member.Port)}
		if withAttributes {
			servers[i].Weight = wire.Number(member.Weight)
			servers[i].Description = member.Description
		}
	}
	text, _ := json.Marshal(servers) // Strings always encode.
	return string(text)
}

func (w writer) createGroup(ctx context.Context, o *op.CreateGroup) (op.Result, error) {
	params := openapi.Params{"LoadBalancerId": w.instance.ID, "VServerGroupName": o.Group.Name}
	if len(o.Members) > 0 {
		params["BackendServers"] = backendServers(o.Members, true)
	}
	var reply struct {
		ID string `json:"VServerGroupId"`
	}
	err := w.create(ctx, CreateGroup, params, &reply)
	return op.Result{ID: reply.ID}, err
}

func memberCall(instance model.Instance, o *op.WriteMembers) openapi.Call {
	actions := map[op.Verb]openapi.Action{
		op.VerbAddMembers: addMembers, op.VerbUpdateMembers: updateMembers, op.VerbRemoveMembers: removeMembers,
	}
	return openapi.Call{Action: actions[o.Does], Resource: instance.ID, Idempotent: o.Does != op.VerbAddMembers}
}

// Reserve implements driver.Driver.
func (d *Driver) Reserve(ctx context.Context, instance model.Instance, o *op.WriteMembers) (context.Context, func(), error) {
	return d.api.Reserve(ctx, memberCall(instance, o))
}

func (w writer) writeMembers(ctx context.Context, o *op.WriteMembers) error {
	servers := backendServers(o.Members, o.Does != op.VerbRemoveMembers)
	params := openapi.Params{"VServerGroupId": o.Group.ID, "BackendServers": servers}
	return w.api.RPC(ctx, memberCall(w.instance, o), params, nil)
}
