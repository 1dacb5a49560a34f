package nlb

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
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

type groupReply = wire.Item[struct {
	ID        string `json:"ServerGroupId"`
	Name      string `json:"ServerGroupName"`
	Status    string `json:"ServerGroupStatus"`
	Protocol  string
	AnyPort   bool     `json:"AnyPortEnabled"`
	Family    string   `json:"AddressIPVersion"`
	Affinity  string   `json:"IpVersionAffinityMode"`
	Instances []string `json:"RelatedLoadBalancerIds"`
	Tags      []wire.Tag
}]

func (d *Driver) listGroups(ctx context.Context, filter openapi.Params) ([]groupReply, error) {
	return wire.ListAll[groupReply](ctx, d.api, listGroups, filter, maxPage, "ServerGroups")
}

// readGroups finds groups by owner tag, and by id those that are shared or that our listeners use.
func (d *Driver) readGroups(ctx context.Context, observed *model.Observed, query driver.Query) error {
	owned, err := d.readOwnedGroups(ctx, observed, query)
	if err != nil {
		return err
	}
	instanceID := ""
	if observed.Instance != nil {
		instanceID = observed.Instance.ID
	}
	add := func(reply groupReply) {
		known := reply.Known
		protocol := setting.Protocol(strings.ToUpper(known.Protocol))
		observed.Groups = append(observed.Groups, model.Group{
			ID: known.ID, Name: known.Name, Protocol: protocol, AnyPort: known.AnyPort, Tags: wire.Tags(known.Tags),
			DualStack: strings.EqualFold(known.Family, "DualStack"), Affinity: known.Affinity == "Affinity",
			UsedElsewhere: slices.ContainsFunc(known.Instances, func(id string) bool { return id != instanceID }),
			Changing:      known.Status == "Configuring",
			Settings:      d.traits.Decode(reply.Fields, setting.Group, protocol),
		})
	}
	for _, reply := range owned {
		if observed.Instance == nil {
			if reply.Known.Instances, err = d.existing(ctx, reply.Known.Instances); err != nil {
				return err
			}
		}
		add(reply)
	}
	ids := slices.Clone(query.SharedGroups)
	formers, changesHands := query.Formers, query.ID != ""
	if observed.Instance != nil && query.ReuseID == "" && observed.Instance.Tags[model.FormerTag] != "" {
		formers, changesHands = lists.Union(formers, model.FormersIn(observed.Instance.Tags)), true
	}
	for _, listener := range observed.Listeners {
		// A person's listener may lead to a group that the owner left untagged when it was last deleted.
		_, named := query.Owner.Naming.Parse(listener.Description)
		mayBeLeftBehind := !named && len(owned) == 0 && len(query.SharedGroups) == 0
		if query.Owner.Owns(listener.Description) || mayBeLeftBehind || changesHands {
			ids = append(ids, listener.GroupID)
		}
	}
	ids = slices.DeleteFunc(lists.Union(ids), func(id string) bool { return id == "" || observed.Group(id) != nil })
	for some := range slices.Chunk(ids, maxIDs) {
		replies, err := d.listGroups(ctx, wire.WithList(openapi.Params{}, "ServerGroupIds", some...))
		if err != nil {
			return err
		}
		for _, reply := range replies {
			if slices.Contains(some, reply.Known.ID) {
				add(reply)
			}
		}
	}
	// An earlier owner of the same name may have left more groups than the listeners lead to.
	for _, group := range observed.Groups {
		if maker := group.Tags[model.OwnerTag]; maker != "" && query.Owner.Owns(group.Name) {
			formers = lists.Union(formers, []string{maker})
		}
	}
	for _, former := range lists.Missing(formers, []string{query.Owner.DefaultName}) {
		replies, err := d.listGroups(ctx, wire.ByTag(model.OwnerTag, former))
		if err != nil {
			return err
		}
		for _, reply := range replies {
			if observed.Instance != nil && observed.Group(reply.Known.ID) == nil {
				add(reply)
			}
		}
	}
	return nil
}

// existing drops the instances that are gone. A group goes on listing one for a while after its deletion.
func (d *Driver) existing(ctx context.Context, ids []string) ([]string, error) {
	var found []string
	for _, id := range ids {
		instance, err := d.instanceByID(ctx, id)
		if err != nil {
			return nil, err
		}
		if instance != nil {
			found = append(found, id)
		}
	}
	return found, nil
}

// Members implements driver.Driver. A member that is being added counts as there, and one that is being removed as gone.
func (d *Driver) Members(ctx context.Context, group model.Group) ([]model.Member, error) {
	servers, err := wire.ListAll[wire.Server](ctx, d.api, listMembers, openapi.Params{"ServerGroupId": group.ID}, maxPage, "Servers")
	members := make([]model.Member, 0, len(servers))
	for _, s := range servers {
		if s.ServerType == "Ip" {
			s.IP = cmp.Or(s.IP, s.ID)
		}
		if s.Status != "Removing" {
			members = append(members, s.Member())
		}
	}
	return members, err
}

func (w writer) groupParams(group model.Group, settings setting.Settings) openapi.Params {
	params := openapi.Params{}
	w.traits.Encode(settings, params)
	if group.DualStack {
		params["IpVersionAffinityMode"] = "NonAffinity"
		if group.Affinity {
			params["IpVersionAffinityMode"] = "Affinity"
		}
	}
	return params
}

func (w writer) createGroup(ctx context.Context, o *op.CreateGroup) (string, error) {
	group := o.Group
	params := wire.WithResourceGroup(wire.WithTags(w.groupParams(group, group.Settings), group.Tags), o.ResourceGroupID)
	// The groups of a reused instance go into its VPC, which need not be the cluster's.
	params["VpcId"] = cmp.Or(w.instance.VPCID, w.options.VPCID)
	params["ServerGroupName"] = group.Name
	params["Protocol"] = string(group.Protocol.Transport())
	if group.Protocol == setting.TCPSSL {
		params["PreserveClientIpEnabled"] = "false"
	}
	if group.AnyPort {
		params["AnyPortEnabled"] = "true"
	}
	if group.DualStack {
		params["AddressIPVersion"] = "DualStack"
	}
	defer w.census.noteCreation(w.owner.DefaultName)
	reply, err := w.write(ctx, createGroup, "", params, waitLocked)
	return reply.GroupID, err
}

func (w writer) onGroup(ctx context.Context, action openapi.Action, id string, params openapi.Params) error {
	params["ServerGroupId"] = id
	_, err := w.write(ctx, action, id, params, waitLocked)
	return err
}

func (w writer) updateGroup(ctx context.Context, o *op.UpdateGroup) error {
	settings := o.Wanted.With(o.Settings)
	delete(settings, setting.ServerGroupType)
	return w.onGroup(ctx, updateGroup, o.Group.ID, w.groupParams(o.Group, settings))
}

func (w writer) writeMembers(ctx context.Context, o *op.WriteMembers) error {
	params := openapi.Params{}
	for i, member := range o.Members {
		server := wire.Indexed("Servers", i) + "."
		params[server+"ServerId"] = member.ID
		params[server+"Port"] = wire.Number(member.Port)
		params[server+"ServerType"] = strings.ToUpper(string(member.Type[:1])) + string(member.Type[1:])
		if member.IP != "" {
			params[server+"ServerIp"] = member.IP
		}
		if o.Does != op.VerbRemoveMembers {
			params[server+"Weight"] = wire.Number(member.Weight)
			params[server+"Description"] = member.Description
		}
	}
	return w.onGroup(ctx, memberAction(o), o.Group.ID, params)
}

func memberAction(o *op.WriteMembers) openapi.Action {
	actions := map[op.Verb]openapi.Action{
		op.VerbAddMembers: addMembers, op.VerbUpdateMembers: updateMembers, op.VerbRemoveMembers: RemoveMembers,
	}
	return actions[o.Does]
}

// Reserve implements driver.Driver.
func (d *Driver) Reserve(ctx context.Context, _ model.Instance, o *op.WriteMembers) (context.Context, func(), error) {
	return d.api.Reserve(ctx, openapi.Call{Action: memberAction(o), Resource: o.Group.ID})
}
