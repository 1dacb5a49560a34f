package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/workload"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

// Workload is a workload as a manifest has it. Its pod has the namespace.
type Workload struct {
	workload.Workload
	Place
}

// Unread is a workload or a Namespace that the API server would refuse. Its message quotes no value, as that could be a secret.
type Unread struct {
	Mistake
	Namespace string
}

func isWorkload(meta metav1.TypeMeta) bool {
	group, _, _ := strings.Cut(meta.APIVersion, "/")
	kinds := map[string][]string{
		"v1":             {"Pod", "ReplicationController"},
		"apps":           {"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"},
		"apps.kruise.io": {"CloneSet", "StatefulSet", "DaemonSet"},
		"argoproj.io":    {"Rollout"},
	}
	return slices.Contains(kinds[group], meta.Kind)
}

// other has what matters of an object that is no Service.
type other struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		// A Pod has its own spec, and all other workloads a template.
		v1.PodSpec
		Template v1.PodTemplateSpec `json:"template"`
		// Lifecycle has OpenKruise's hooks.
		Lifecycle struct {
			PreDelete struct {
				LabelsHandler map[string]string `json:"labelsHandler"`
			} `json:"preDelete"`
		} `json:"lifecycle"`
	} `json:"spec"`
}

func (r *reader) workload(node *yaml.Node, kind string) error {
	object, place, err := r.other(node, kind)
	if object == nil || metav1.GetControllerOf(&object.Metadata) != nil {
		return err
	}
	pod := &v1.Pod{ObjectMeta: object.Spec.Template.ObjectMeta, Spec: object.Spec.Template.Spec}
	if kind == "Pod" {
		pod = &v1.Pod{ObjectMeta: object.Metadata, Spec: object.Spec.PodSpec}
	}
	pod.Namespace = cmp.Or(object.Metadata.Namespace, r.namespace)
	hooked := object.Spec.Lifecycle.PreDelete.LabelsHandler[podinfo.KruiseMarkerLabel] != ""
	name := cmp.Or(object.Metadata.Name, object.Metadata.GenerateName)
	r.Workloads = append(r.Workloads, Workload{workload.Workload{Kind: kind, Name: name, Pod: pod, Hooked: hooked}, place})
	return nil
}

func (r *reader) namespaceLabels(node *yaml.Node) error {
	object, _, err := r.other(node, "Namespace")
	if object == nil {
		return err
	}
	name := object.Metadata.Name
	if r.Namespaces == nil {
		r.Namespaces = map[string]map[string]string{}
	}
	r.Namespaces[name] = object.Metadata.Labels
	return nil
}

// expandOther takes an object that is no Service out of its document.
func (r *reader) expandOther(node *yaml.Node) (*expander, *yaml.Node, error) {
	e := newExpander(r.file, node)
	expanded, err := e.expand(node, "", false, 1)
	r.room -= e.values
	if err == nil && r.room < 0 {
		err = fmt.Errorf("%w of %d values that aliases add to workloads", ErrLimit, MaxValues)
	}
	return e, expanded, err
}

// other returns nil for an object that it has added to those Unread.
func (r *reader) other(node *yaml.Node, kind string) (*other, Place, error) {
	e, expanded, err := r.expandOther(node)
	if err != nil {
		return nil, Place{}, err
	}
	object := &other{}
	err = decodeOther(expanded, object)
	if err == nil && e.template == 0 {
		return object, e.Place, nil
	}
	unread := Unread{Mistake: Mistake{File: r.file, Line: node.Line}}
	unread.Message = "this " + kind + " is not checked, as the API server will refuse a value in it"
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); e.template != 0 {
		unread.Line = e.template
		unread.Message += "; " + renderFirst
	} else if ok {
		unread.Field = strings.Replace(wrong.Field, "PodSpec.", "", 1)
		unread.Line = e.Line(unread.Field)
		unread.Message += "; write " + describe(wrong.Type)
	}
	unread.Namespace = cmp.Or(e.written["metadata.namespace"], r.namespace)
	if kind == "Namespace" {
		unread.Namespace = e.written["metadata.name"]
	}
	r.Unread = append(r.Unread, unread)
	return nil, Place{}, nil
}

// decodeOther reads as kubectl and the API server do, but passes over unknown fields.
func decodeOther(node *yaml.Node, object *other) error {
	text, err := yaml.Marshal(node)
	if err != nil {
		return err
	}
	encoded, err := kubeyaml.YAMLToJSON(text)
	if err != nil {
		return err
	}
	return strictjson.UnmarshalCaseSensitivePreserveInts(encoded, object)
}
