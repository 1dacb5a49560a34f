package services

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file decides what a Service gets that has no instance, but names one: by reclaim, or by the metadata of a backup.
// What it names is only a hint. reclaim.go judges the instance by what the cloud shows.

// Seeking is what a Service may be after.
type Seeking struct {
	// Named is the instance that its metadata names, and Asked the one that it asks to reclaim, with Stamp.
	Named, Asked, Stamp string
	// Original is the default name of the Service from whose manifest it was made, if a record came with that.
	Original string
	// Had is set if the Service itself has served on the named instance.
	Had bool
	// Offer is set once a sync has found that the Service could reclaim the named instance, or could if it were not refused.
	Offer *Offer
}

// Offer is an instance that a Service waits for.
type Offer struct {
	ID, Address string
	// Value is the item of the reclaim annotation that takes it. It is empty if there is a Refusal.
	Value, Refusal string
}

// IDs lists the instances to look at.
func (s Seeking) IDs() []string {
	return lists.Missing(lists.Union([]string{s.Named, s.Asked}), []string{""})
}

// readOrigin finds the instance that a Service had, or that the Service had from whose manifest it was made.
func (b *builder) readOrigin() {
	record, labels := b.Record, b.service.Labels
	named := []string{record.Instance}
	if record.Instance == "" && record.Creating == "" {
		named = []string{applied.LabelledInstance(b.service), labels[applied.InstanceLabel], labels[applied.Own.InstanceLabel()]}
	}
	if copied, found := applied.ReadCopied(b.service); found {
		named = append(named, copied.Instance)
		b.Predecessor = cloudprovider.DefaultLoadBalancerName(&v1.Service{ObjectMeta: metav1.ObjectMeta{UID: copied.UID}})
		b.Seeking.Original = b.Predecessor
		// The address is that of an export, and was never this Service's.
		b.RecordLost = b.RecordLost && (copied.Reused || copied.Instance != b.LastID)
	}
	for _, text := range named {
		id, _ := b.traits.Get(annotation.ID).Type.Parse(text) // One of the other kind names nothing here.
		b.Seeking.Named = cmp.Or(b.Seeking.Named, id)
	}
	// A tool may restore the status in a second step, over the note that the Service only waits for the instance.
	waits := record.Hash == "" && !record.Notes.Found
	b.Seeking.Had = record.Instance != "" && len(b.Published) > 0 && !waits
}

// readReclaim needs to know whether the instance is reused.
func (b *builder) readReclaim() {
	seeking, items := &b.Seeking, b.Values.List(annotation.Reclaim)
	for _, item := range items {
		id, stamp, _ := strings.Cut(item, "@")
		if _, err := b.traits.Get(annotation.ID).Type.Parse(id); err == nil {
			seeking.Asked, seeking.Stamp = id, stamp
		}
	}
	hasOther := seeking.Asked != "" && seeking.Had && seeking.Asked != b.Record.Instance
	switch {
	case b.Reused() && seeking.Asked != "":
		b.report(problem.Warns, problem.NoEffect, annotation.Reclaim, "does nothing beside %s; keep one", annotation.Of(annotation.ID))
	case hasOther:
		b.report(problem.Warns, problem.NoEffect, annotation.Reclaim,
			"does nothing, as the Service has the %s %s; remove it, or change the Service's type to ClusterIP and back to give that up",
			b.Kind, b.Record.Instance)
		seeking.Asked = ""
	case seeking.Asked == "" && len(items) > 0 && len(b.Published) == 0 && !b.Reused() && b.word(annotation.MoveTo) == "":
		b.report(problem.Blocks, problem.ReclaimRefused, annotation.Reclaim,
			"names %s, but the Service asks for a %s by its class or an annotation; make the two agree", items[0], b.Kind)
	}
	if b.Reused() {
		*seeking = Seeking{}
		return
	}
	b.Predecessor = ""
	b.Undecided = seeking.Asked != "" || seeking.Named != "" && !slices.Contains(b.Recreate, seeking.Named)
}

// Ruling is what becomes of a Service without an instance. If it is empty, the Service goes on as if it named none.
type Ruling struct {
	// Reclaim is set if it may have the instance that it asks for.
	Reclaim *model.Reclaim
	// Problems keep it from getting any.
	Problems problem.List
	Offer    *Offer
	// Restored is set if it is to wait for the instance that it names, whatever becomes of its metadata.
	Restored bool
}

// Rule decides on the instances that a Service names. sightings has what the cloud shows of each, and others are the Services around.
func (s *State) Rule(sightings map[string]*model.Observed, others []*v1.Service) Ruling {
	var ruling Ruling
	seeking := s.Seeking
	recreates := func(id string) bool {
		names := []string{id}
		if id == s.LastID {
			names = append(names, s.Published...)
		}
		if instance := sightings[id].Instance; instance != nil {
			names = append(names, s.addressOf(instance))
		}
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(s.Recreate, name) })
	}
	if seeking.Named != "" && !recreates(seeking.Named) {
		ruling = s.ruleOnNamed(s.judge(seeking.Named, sightings[seeking.Named], others))
	}
	if seeking.Asked == "" {
		return ruling
	}
	asked := s.judge(seeking.Asked, sightings[seeking.Asked], others)
	refusal := cmp.Or(asked.refusal, asked.staleness(seeking.Stamp))
	switch {
	case refusal == "" && recreates(asked.id):
		refusal = fmt.Sprintf("%s names %s too; keep one of the two", annotation.Recreate, asked.id)
	case refusal == "":
		return Ruling{Reclaim: asked.grant(s.Owner), Offer: ruling.Offer, Restored: ruling.Restored}
	case recreates(asked.id) || seeking.Had:
		return ruling // The annotation is left from an earlier reclaim, or the problem of the lost instance says all.
	case s.copiesReclaimer(asked):
		return ruling
	}
	ruling.Problems.Add(problem.Blocks, cmp.Or(asked.reason, problem.ReclaimRefused), annotation.Of(annotation.Reclaim), "%s", refusal)
	return ruling
}

// copiesReclaimer reports whether the annotation only came with the manifest of a living Service that has used it.
func (s *State) copiesReclaimer(asked standing) bool {
	if asked.instance == nil || asked.abandoned {
		return false
	}
	tags := asked.instance.Tags
	stamp, _ := lastReclaim(asked.instance)
	used := stamp != "" && stamp != s.Seeking.Stamp
	return used && tags[model.OwnerTag] == s.Seeking.Original && tags[model.ClusterTag] == s.Owner.ClusterID
}

// addressOf is the address by which the Service's clients know an instance.
func (s *State) addressOf(instance *model.Instance) string {
	switch {
	case instance.Hostname != "":
		return instance.Hostname
	case slices.Contains(instance.PublicIPs, s.Address):
		return s.Address
	case s.PublishElasticIPs && len(instance.PublicIPs) > 0:
		return instance.PublicIPs[0]
	}
	return instance.Address
}

func (s *State) ruleOnNamed(named standing) (ruling Ruling) {
	taken := s.Seeking.Had && named.instance != nil && named.instance.Tags[model.ReclaimTag] != ""
	if !named.abandoned && !taken {
		return ruling
	}
	offer := &Offer{ID: named.id, Address: s.addressOf(named.instance), Refusal: named.refusal}
	back := "it cannot be reclaimed, as " + named.refusal
	if named.refusal == "" {
		offer.Value = named.value()
		back = fmt.Sprintf("to take it back, annotate the Service with %s=%s", annotation.Reclaim, offer.Value)
	}
	choice := fmt.Sprintf("%s; for a new %s with another address, annotate the Service with %s=%s",
		back, s.Kind, annotation.Recreate, named.id)
	ruling.Offer, ruling.Restored = offer, !s.Seeking.Had
	if ruling.Restored {
		ruling.Problems.Add(problem.Blocks, problem.Restored, "",
			"the Service was restored or copied from one that this cluster no longer has, "+
				"and whose %s %s with the address %s still exists; nothing is created until you choose: %s",
			s.Kind, named.id, offer.Address, choice)
	} else {
		ruling.Problems.Add(problem.Blocks, problem.BalancerLost, "",
			"the %s %s with the address %s has passed to another Service, perhaps of another cluster, and is left alone; %s",
			s.Kind, named.id, offer.Address, choice)
	}
	return ruling
}

// Awaiting is the record of a Service that waits for an instance.
func (s *State) Awaiting(id string) applied.Record {
	record := s.Record
	record.Instance, record.Reused, record.Hash = id, false, ""
	record.Adopted, record.Held = false, nil
	record.Notes.Unclaimed, record.Notes.Asked = true, ""
	return record
}

// Reclaiming is the record with which a reclaim begins. It has what the cloud shows, as a backup may be older than the balancer.
func (s *State) Reclaiming(product Product, reclaim *model.Reclaim, sighting *model.Observed) applied.Record {
	record := s.Awaiting(reclaim.ID)
	record.Notes.Rebuilt = true
	if slices.Contains(reclaim.Formers, s.Owner.DefaultName) {
		record.Firewall, record.Certificates = true, true
	}
	record.Certificates = record.Certificates || s.UsesSecret
	if product.BindsAddress {
		record.ElasticIP = s.Address
	}
	for _, listener := range sighting.Listeners {
		if group := sighting.Group(listener.GroupID); group != nil && (model.Path{Listener: listener, Group: group}).ChecksNodes() {
			record.Settings = lists.Union(record.Settings, setting.CheckTarget())
		}
	}
	return record
}
