package plan

import (
	"maps"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// reuseTagLimit is the number of tags from which a reused instance is not given one more.
const reuseTagLimit = 10

func (p *planner) planTags() {
	d, instance := p.desired, p.observed.Instance
	if instance == nil {
		return
	}
	wanted := map[string]string{}
	_, hasClusterTag := instance.Tags[model.ClusterTag]
	switch {
	case p.unclaimed(): // The claim sets the owner's.
	case !p.reused():
		wanted = d.Owner.Tags()
		if hasClusterTag || d.History.Adopted { // Old instances never had it.
			delete(wanted, model.ClusterTag)
		}
	case p.traits.TagsReuse && len(instance.Tags) < reuseTagLimit:
		wanted[model.ReuseTag] = "true"
	}
	maps.Copy(wanted, d.Tags)
	p.yieldTags(wanted, instance.Tags)
	p.noteUnexplainedTags(wanted, instance.Tags)

	dropped := lists.Without(d.History.Tags, func(key string) bool {
		_, asked := wanted[key]
		_, present := instance.Tags[key]
		return asked || !present || d.KeepTags || model.IsReservedTag(key) || p.neighbourTags(key)
	})
	dropped = lists.Union(dropped, lists.Without(p.formersTags(), func(key string) bool { return wanted[key] != "" }))
	var untag *Step
	if retag, changes := removal(instance.Tags, dropped...); len(changes) > 0 {
		untag = p.add(&Step{Op: onInstance(retag), Resource: instance.ID, Changes: changes}).need(p.ready)
	}
	if step := tagStep(instance.ID, wanted, instance.Tags, onInstance); step != nil {
		p.add(step.need(p.ready).follow(untag))
	}
}

func onInstance(retag op.Retag) op.Op { return &op.TagInstance{Retag: retag} }

func onGroup(id string) func(op.Retag) op.Op {
	return func(retag op.Retag) op.Op { return &op.TagGroup{ID: id, Retag: retag} }
}

// tagStep sets the wanted tags that are missing or differ. It is nil if none is.
func tagStep(resource string, wanted, found map[string]string, on func(op.Retag) op.Op) *Step {
	retag := op.Retag{Tags: map[string]string{}}
	var changes []model.Change
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if value, present := found[key]; !present || value != wanted[key] {
			retag.Tags[key] = wanted[key]
			changes = append(changes, model.Change{Field: "tag " + key, Found: value, Wanted: wanted[key]})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return &Step{Op: on(retag), Resource: resource, Changes: changes}
}

// removal takes off those of some tags that a resource has.
func removal(found map[string]string, keys ...string) (op.Retag, []model.Change) {
	retag := op.Retag{Tags: map[string]string{}, Remove: true}
	var changes []model.Change
	for _, key := range keys {
		if value, present := found[key]; present {
			retag.Tags[key] = value
			changes = append(changes, surplus("tag "+key, value)...)
		}
	}
	return retag, changes
}
