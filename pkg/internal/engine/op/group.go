package op

import (
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The Group of an operation has no members. Those to send are in Members.
type (
	CreateGroup struct {
		Group           model.Group
		Members         []model.Member
		ResourceGroupID string
	}
	UpdateGroup struct {
		Group model.Group
		Update
	}
	TagGroup struct {
		ID string
		Retag
	}
	DeleteGroup struct{ ID string }
	// WriteMembers adds, updates or removes members, as Does says.
	WriteMembers struct {
		Does    Verb
		Group   model.Group
		Members []model.Member
	}
)

func (*CreateGroup) Verb() Verb    { return VerbCreateGroup }
func (*UpdateGroup) Verb() Verb    { return VerbUpdateGroup }
func (o *TagGroup) Verb() Verb     { return either(o.Remove, VerbUntagGroup, VerbTagGroup) }
func (*DeleteGroup) Verb() Verb    { return VerbDeleteGroup }
func (o *WriteMembers) Verb() Verb { return o.Does }

// For returns the same operation for other members.
func (o WriteMembers) For(members []model.Member) *WriteMembers {
	o.Members = members
	return &o
}

func (o WriteMembers) resolved(ids IDs) Op {
	o.Group.ID = ids.Of(o.Group.ID)
	return &o
}

func (o *CreateGroup) Note(observed *model.Observed, traits model.Traits, result Result) {
	if observed.Group(result.ID) != nil {
		return
	}
	group := o.Group
	group.ID = result.ID
	group.Members = o.Members
	group.Settings = traits.Defaults(setting.Group, group.Protocol).With(group.Settings)
	observed.Groups = append(observed.Groups, group)
}

func (o *UpdateGroup) Note(observed *model.Observed, _ model.Traits, _ Result) {
	if group := observed.Group(o.Group.ID); group != nil {
		group.Settings = group.Settings.With(o.Settings)
		group.Affinity = o.Group.Affinity
	}
}

func (o *TagGroup) Note(observed *model.Observed, _ model.Traits, _ Result) {
	if group := observed.Group(o.ID); group != nil {
		group.Tags = o.Applied(group.Tags)
	}
}

func (o *DeleteGroup) Note(observed *model.Observed, _ model.Traits, _ Result) {
	observed.Groups = lists.Without(observed.Groups, func(g model.Group) bool { return g.ID == o.ID })
}

// Note keeps the order of the members that stay.
func (o *WriteMembers) Note(observed *model.Observed, _ model.Traits, _ Result) {
	group := observed.Group(o.Group.ID)
	if group == nil {
		return
	}
	sent := make(map[model.Target]model.Member, len(o.Members))
	for _, member := range o.Members {
		sent[member.Target] = member
	}
	isSent := func(member model.Member) bool {
		_, ok := sent[member.Target]
		return ok
	}
	if o.Does == VerbRemoveMembers {
		group.Members = lists.Without(group.Members, isSent)
		return
	}
	// The room is exact, as the state is kept for as long as the balancer exists.
	members := make([]model.Member, len(group.Members), len(group.Members)+len(sent))
	copy(members, group.Members)
	for i, member := range members {
		if isSent(member) {
			members[i] = sent[member.Target]
			delete(sent, member.Target)
		}
	}
	group.Members = append(members, lists.Only(o.Members, isSent)...)
}
