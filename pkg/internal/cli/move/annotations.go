package move

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file has the annotations that begin a move and those that follow its end.

// placeholder matches what the user must replace. No rule takes it for a value, so a command that is run unread switches nothing.
var placeholder = regexp.MustCompile(`<[a-z-]+>`)

// standIn takes the place of a placeholder in a rehearsal.
const standIn = "to-be-named"

// validID is a stand-in that the rule of a key accepts.
func validID(key string) string {
	switch {
	case strings.HasSuffix(key, string(setting.SecurityGroupIDs)):
		return "sg-" + standIn
	case strings.HasSuffix(key, string(setting.ACLID)):
		return "acl-" + standIn
	case strings.HasSuffix(key, string(cipherPolicy)):
		return "tls-" + standIn
	}
	return standIn
}

// annotated returns a copy of a Service with some annotations set or removed.
func annotated(service *v1.Service, annotations []Annotation) *v1.Service {
	service = service.DeepCopy()
	for _, a := range annotations {
		if a.Remove {
			delete(service.Annotations, a.Key)
		} else {
			metav1.SetMetaDataAnnotation(&service.ObjectMeta, a.Key, placeholder.ReplaceAllString(a.Value, validID(a.Key)))
		}
	}
	return service
}

func set(key setting.Key, value string) Annotation {
	return Annotation{Key: annotation.Of(key), Value: value}
}

func removal(key setting.Key) Annotation { return Annotation{Key: annotation.Of(key), Remove: true} }

// start asks for a move, and removes what an earlier one has left.
func start(service *v1.Service, to alibaba.Kind) []Annotation {
	annotations := []Annotation{set(annotation.MoveTo, to.Word())}
	publish := annotation.Word(service.Annotations, annotation.Of(annotation.Publish))
	holdsBack := publish == applied.InstanceOf(service) && annotation.MoveTarget(service.Annotations) != to.Other()
	if publish != "" && !holdsBack {
		annotations = append(annotations, removal(annotation.Publish))
	}
	if _, left := service.Annotations[annotation.Of(annotation.Retire)]; left {
		annotations = append(annotations, removal(annotation.Retire))
	}
	return annotations
}

// cleanup leaves a Service with the annotations that its new balancer reads. It states the kind, so that the manifest still
// yields that kind once move-to is gone.
func cleanup(service *v1.Service, next *services.State) []Annotation {
	parser := annotation.NewTable().Parser(next.Kind)
	reading := parser.Read(service.Annotations, true)
	annotations := []Annotation{set(annotation.KindKey, next.Kind.Word()),
		removal(annotation.MoveTo), removal(annotation.Publish), removal(annotation.Retire)}
	for _, name := range slices.Sorted(maps.Keys(service.Annotations)) {
		_, read := reading.Annotations[name]
		subject, known := parser.Subject(name)
		ofNewKind := slices.Contains(slices.Collect(maps.Values(reading.Typed)), name)
		switch {
		case ofNewKind && service.Annotations[name] != "":
		case !read, reading.Typed[name] != "", subject.Key == annotation.TypeKey && next.Kind == alibaba.CLB,
			known && reachesNothing(parser.Get(subject.Key), subject.Port, next):
			annotations = append(annotations, Annotation{Key: name, Remove: true})
		}
	}
	return annotations
}

// reachesNothing reports whether a setting is one for a reused instance that there is not,
// or for ports that all have another protocol or a value of their own.
func reachesNothing(rule *setting.Rule, port int32, next *services.State) bool {
	switch {
	// A restriction stays, for the ports that may be added later.
	case rule == nil || rule.Key == setting.CACert || rule.Key.IsAccess():
		return false
	case rule.Scope != setting.Listener && rule.Scope != setting.Group:
		return !next.Reused() && slices.ContainsFunc(rule.Needs, func(need setting.Need) bool { return need.Key == annotation.ID })
	}
	return !slices.ContainsFunc(next.Listeners, func(l model.WantedListener) bool {
		hasOwn := slices.Contains(l.Own, rule.Key) || slices.Contains(next.Sets[l.Set].Own, rule.Key)
		return rule.AppliesTo(l.Port.Protocol) && (port == 0 && !hasOwn || port == l.Serves.Number)
	})
}
