package model

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Reclaim lets an owner make an existing instance its own. The source grants it, once it has judged the instance.
type Reclaim struct {
	ID string
	// Found are the tags that were judged. The grant is void if the instance has changed hands since.
	Found map[string]string
	// Stamp is the new value of the ReclaimTag.
	Stamp string
	// Formers are the default names under which firewalls, uploads and groups of the instance may exist, the latest first.
	Formers []string
}

// Covers reports whether an instance is still in the hands that it was judged in.
func (r *Reclaim) Covers(instance *Instance) bool {
	same := func(key string) bool { return instance.Tags[key] == r.Found[key] }
	return instance.ID == r.ID && same(OwnerTag) && same(ClusterTag) && same(ReclaimTag)
}

const (
	formerSeparator = "."
	// maxFormers is how many default names fit into a tag.
	maxFormers = 3
)

// FormersIn reads the FormerTag.
func FormersIn(tags map[string]string) []string {
	return strings.FieldsFunc(tags[FormerTag], func(c rune) bool { return string(c) == formerSeparator })
}

// FormersValue is the value of the FormerTag. If not all names fit, the first ones count.
func FormersValue(names []string) string {
	var kept []string
	for _, name := range names {
		if len(kept) < maxFormers && !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return strings.Join(kept, formerSeparator)
}

// Unclaimed reports whether the instance was read for a reclaim, and is not the owner's yet.
func (o *Observed) Unclaimed(owner Owner) bool {
	return o.Instance != nil && o.Instance.Offered && o.Instance.Tags[OwnerTag] != owner.DefaultName
}

// Owned is empty in place of a state whose instance is unclaimed, as nothing of that may be shown or recorded as the owner's.
func (o *Observed) Owned(owner Owner) *Observed {
	if o.Unclaimed(owner) {
		return &Observed{}
	}
	return o
}

// Inherits reports whether the owner's own instance has, or is about to have, what its former owners have left.
func (b *Balancer) Inherits(observed *Observed) bool {
	instance := observed.Instance
	return !b.Reused() && instance != nil && (instance.Tags[FormerTag] != "" || observed.Unclaimed(b.Owner))
}

// HasInherited reports whether a firewall or a certificate of a former owner is left.
func (o *Observed) HasInherited() bool {
	return slices.ContainsFunc(o.Firewalls, func(f Firewall) bool { return f.Inherited }) ||
		slices.ContainsFunc(o.Certificates, func(c Certificate) bool { return c.Inherited })
}

// MadeFor lists the default names that an instance without an owner has kept, the latest first. One that a person made has none.
func (i *Instance) MadeFor(naming Naming) []string {
	names := FormersIn(i.Tags)
	if len(names) == 0 { // Otherwise the name was the user's choice.
		names = []string{i.Settings[setting.Name]}
	}
	return lists.Only(names, naming.IsDefaultName)
}
