package services

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file judges whether a Service may reclaim an instance. It goes by the cloud and by which Services exist,
// never by what the Service says of itself.

// stampLength is the number of hex digits in a stamp.
const stampLength = 8

// standing is what an instance is to a Service that does not own it.
type standing struct {
	id       string
	instance *model.Instance
	// abandoned is set if it was made for a Service, and no Service of this cluster has it.
	abandoned bool
	// refusal is empty if it may be reclaimed. reason is set if that is not the usual one.
	refusal string
	reason  problem.Reason
	formers []string
	// stamp is what the annotation must name beside the id, if anything.
	stamp string
}

// lastReclaim reads the ReclaimTag. The namespace is there because the instance's listeners may still have other names.
func lastReclaim(instance *model.Instance) (stamp, namespace string) {
	stamp, namespace, _ = strings.Cut(instance.Tags[model.ReclaimTag], "/")
	return stamp, namespace
}

// value is what the reclaim annotation must say.
func (t standing) value() string {
	return strings.TrimSuffix(t.id+"@"+t.stamp, "@")
}

// staleness refuses an annotation that may be left from an earlier reclaim: in Git, or in a backup that is restored as a rehearsal.
func (t standing) staleness(given string) string {
	if t.stamp == "" || t.stamp == given {
		return ""
	}
	return fmt.Sprintf("%s was reclaimed before, so this value may be left from then; if its Service is gone for good, write %s",
		t.id, t.value())
}

// grant chains the stamps, so that none comes back when an instance goes to and fro between two Services.
func (t standing) grant(owner model.Owner) *model.Reclaim {
	stamp := digest([]string{t.instance.Tags[model.ReclaimTag], t.formers[0], owner.DefaultName})[:stampLength]
	return &model.Reclaim{ID: t.id, Found: t.instance.Tags, Stamp: stamp + "/" + owner.Namespace, Formers: t.formers}
}

func (t standing) refused(format string, args ...any) standing {
	t.refusal = fmt.Sprintf(format, args...)
	return t
}

// NeedsAllServices reports whether the Services of its own namespace are too few to judge an instance for a Service.
func (s *State) NeedsAllServices(sighting *model.Observed) bool {
	instance := sighting.Instance
	return instance != nil && (instance.ClusterMark() == "" || instance.Tags[model.FormerTag] != "" || !s.wasMadeHere(sighting))
}

func (s *State) judge(id string, sighting *model.Observed, others []*v1.Service) standing {
	t := standing{id: id, instance: sighting.Instance}
	switch {
	case t.instance == nil:
		return t.refused("the instance %s does not exist in this region and account; correct or remove the annotation", id)
	case t.instance.ClusterMark() == "":
		t = s.judgePreserved(t, sighting, others)
	default:
		t = s.judgeOwned(t, sighting, others)
	}
	if !t.abandoned {
		return t
	}
	t.stamp, _ = lastReclaim(t.instance)
	// A Service that has lost the instance to another may still have the annotation by which it once got it.
	if t.stamp == "" && s.Seeking.Had && s.Record.Hash != "" {
		t.stamp = digest(t.formers)[:stampLength]
	}
	for _, other := range others {
		if s.isRival(other, t.instance) {
			// One that is taking it, or only asks to reuse it, may yet fail. So a restored Service goes on waiting.
			t.abandoned = t.instance.ClusterMark() != "" || len(other.Status.LoadBalancer.Ingress) == 0
			return t.refused("the Service %s/%s uses %s", other.Namespace, other.Name, id)
		}
	}
	return t
}

// isRival reports whether another Service reuses an instance or asks to, or has begun to reclaim it.
func (s *State) isRival(other *v1.Service, instance *model.Instance) bool {
	marked := instance.ClusterMark() != ""
	if cloudprovider.DefaultLoadBalancerName(other) == s.Owner.DefaultName || marked && other.Namespace != s.Owner.Namespace {
		return false
	}
	if !slices.Contains(applied.InstancesOf(other), instance.ID) {
		return false
	}
	other = applied.SideOf(other, s.Kind).View(applied.Restored(other))
	record, _, _ := applied.Read(other)
	claims := record.Instance == instance.ID && record.Notes.Found && !record.Notes.Unclaimed
	return claims || !marked && applied.ReuseWord(other) == instance.ID
}

// withDefaultName is nil if no Service has that name.
func withDefaultName(services []*v1.Service, name string) *v1.Service {
	if i := slices.IndexFunc(services, func(s *v1.Service) bool { return cloudprovider.DefaultLoadBalancerName(s) == name }); i >= 0 {
		return services[i]
	}
	return nil
}

// judgeOwned is for an instance with the tags of a cluster.
func (s *State) judgeOwned(t standing, sighting *model.Observed, others []*v1.Service) standing {
	tags, named := t.instance.Tags, s.namesOn(sighting)
	maker := tags[model.OwnerTag]
	cluster, tagged := tags[model.ClusterTag]
	// Old instances lack that tag.
	ours := cluster == s.Owner.ClusterID || !tagged && len(named) > 0 && len(lists.Without(named, s.isOfCluster)) == 0
	owner := withDefaultName(others, maker)
	switch {
	case !s.Owner.Naming.IsDefaultName(maker):
		return t.refused("%s belongs to a cluster, and was not made for a Service", t.id)
	case !ours:
		return t.refused("%s belongs to another cluster; it can be reclaimed once its Service there is deleted with %s",
			t.id, annotation.Of(annotation.PreserveOnDelete))
	case owner != nil:
		return t.refused("%s belongs to the Service %s/%s, which exists", t.id, owner.Namespace, owner.Name)
	}
	t.abandoned = true
	// Under another controller, a Service can write this tag itself. What a living Service has is never handed on.
	t.formers = append([]string{maker}, lists.Without(model.FormersIn(tags), func(name string) bool {
		return name != s.Owner.DefaultName && withDefaultName(others, name) != nil
	})...)
	if !s.wasMadeHere(sighting) {
		return t.refused("nothing on %s shows that it was made for a Service of the namespace %s", t.id, s.Owner.Namespace)
	}
	return t
}

// judgePreserved is for an instance without them.
func (s *State) judgePreserved(t standing, sighting *model.Observed, others []*v1.Service) standing {
	t.formers = t.instance.MadeFor(s.Owner.Naming)
	if len(t.formers) == 0 {
		return t.refused("nothing shows that %s was made for a Service; to use an instance of your own, name it in %s",
			t.id, annotation.Of(annotation.ID))
	}
	if sign, text := s.signOfUse(sighting); sign != "" {
		user, _ := s.Owner.Naming.Parse(text)
		return t.refused("%s has %s of the %s of cluster %s, which may still use it; remove that if the Service is gone",
			t.id, sign, user, user.ClusterID)
	}
	for _, name := range t.formers {
		if other := withDefaultName(others, name); other != nil && name != s.Owner.DefaultName {
			return t.refused("%s was made for the Service %s/%s, which exists", t.id, other.Namespace, other.Name)
		}
	}
	for _, group := range sighting.Groups {
		if maker := group.Tags[model.OwnerTag]; maker != "" && s.isOfNamespace(group.Name) {
			t.formers = append(t.formers, maker)
		}
	}
	t.abandoned = true
	if rules := s.Governed.Rules; !rules.MayName(t.id) {
		t.reason = problem.Forbidden
		return t.refused("%s does not let the namespace %s use %s", rules.ReuseLimit, s.Owner.Namespace, t.id)
	}
	return t
}

// signOfUse finds what a preservation would have removed, of a Service that may be reusing the instance from elsewhere.
func (s *State) signOfUse(sighting *model.Observed) (sign, text string) {
	elsewhere := func(text string) bool {
		_, named := s.Owner.Naming.Parse(text)
		return named && !s.isOfNamespace(text)
	}
	for _, group := range sighting.Groups {
		if group.Tags[model.OwnerTag] != "" && elsewhere(group.Name) {
			return "the server group " + group.ID, group.Name
		}
		if i := slices.IndexFunc(group.Members, func(m model.Member) bool { return elsewhere(m.Description) }); i >= 0 {
			return "the backend " + group.Members[i].String(), group.Members[i].Description
		}
	}
	for _, listener := range sighting.Listeners {
		group := sighting.Group(listener.GroupID)
		shared := group != nil && !slices.Contains(s.namesOn(sighting), group.Name)
		if elsewhere(listener.Description) && shared {
			return "the listener " + listener.String(), listener.Description
		}
	}
	_, reused := sighting.Instance.Tags[model.ReuseTag]
	if texts := lists.Only(s.namesOn(sighting), elsewhere); reused && len(texts) > 0 {
		return "the tag " + model.ReuseTag, texts[0]
	}
	return "", ""
}

// namesOn lists the names and descriptions that Services have given the groups and listeners of an instance.
func (s *State) namesOn(sighting *model.Observed) []string {
	var texts []string
	for _, listener := range sighting.Listeners {
		texts = append(texts, listener.Description)
	}
	for _, group := range sighting.Groups {
		if len(sighting.ListenersOf(group.ID)) > 0 || group.Tags[model.OwnerTag] != s.Owner.DefaultName {
			texts = append(texts, group.Name)
		}
	}
	return lists.Only(texts, func(text string) bool {
		_, named := s.Owner.Naming.Parse(text)
		return named
	})
}

// wasMadeHere reports whether the last owner of an instance was a Service of this namespace.
func (s *State) wasMadeHere(sighting *model.Observed) bool {
	if _, namespace := lastReclaim(sighting.Instance); namespace != "" {
		return namespace == s.Owner.Namespace
	}
	named := s.namesOn(sighting)
	return len(named) > 0 && len(lists.Without(named, s.isOfNamespace)) == 0
}

// isOfNamespace reports whether a name is that of a Service of this namespace and cluster.
// A shortened name tells that only if it has the Service's whole name, or this one's.
func (s *State) isOfNamespace(text string) bool {
	named, _ := s.Owner.Naming.Parse(text)
	sibling := s.Owner
	sibling.Name = named.Name
	return s.Owner.Owns(text) || sibling.Owns(text)
}

func (s *State) isOfCluster(text string) bool {
	named, _ := s.Owner.Naming.Parse(text)
	return named.ClusterID == s.Owner.ClusterID || s.isOfNamespace(text)
}
