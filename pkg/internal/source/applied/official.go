package applied

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// The labels and finalizers of a Service, exactly as the official controller writes them.
const (
	HashLabel          = "service.beta.kubernetes.io/hash"
	InstanceLabel      = "service.k8s.alibaba/loadbalancer-id"
	SecurityGroupLabel = "service.k8s.alibaba/security-group-id"

	CLBFinalizer = "service.k8s.alibaba/resources"
	NLBFinalizer = "service.k8s.alibaba/nlb"
)

// Finalizer is the official finalizer of a kind.
func Finalizer(kind alibaba.Kind) string { return Official.Finalizer(kind) }

// Hash is the value of the hash label by the official recipe. While the label matches, the
// official controller leaves instance and listeners alone, which makes a rollback quiet.
func Hash(service *v1.Service) string {
	spec := service.Spec
	// The recipe works on the JSON form of the fields, so there is no struct to decode into.
	// These types always encode and decode.
	encoded, _ := json.Marshal([]any{spec.Ports, spec.Type, spec.ExternalTrafficPolicy, spec.LoadBalancerClass,
		service.Annotations, service.DeletionTimestamp, spec.LoadBalancerSourceRanges})
	var document any
	_ = json.Unmarshal(encoded, &document)
	text, _ := yaml.Marshal(pruned(document))
	sum := sha256.Sum224(text)
	return hex.EncodeToString(sum[:])
}

// HashMatches reports whether the label stands for the Service as it is now.
func HashMatches(service *v1.Service) bool {
	label := LabelledHash(service)
	return label != "" && strings.EqualFold(label, Hash(service))
}

// pruned drops everything empty from a JSON value, and returns nil if nothing is left.
func pruned(value any) any {
	switch v := value.(type) {
	case []any:
		var kept []any
		for _, item := range v {
			if item = pruned(item); item != nil {
				kept = append(kept, item)
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case map[string]any:
		for key, item := range v {
			v[key] = pruned(item)
		}
		maps.DeleteFunc(v, func(key string, item any) bool { return item == nil || key == "alibabacloud.com/reconcile.hash" })
		if len(v) == 0 {
			return nil
		}
	case string, float64, bool:
		if v == "" || v == 0.0 || v == false {
			return nil
		}
	}
	return value
}

// Edited reports whether two versions of a Service ask for different things. Our own writes are no edit.
func Edited(old, current *v1.Service) bool {
	return old.UID != current.UID || !old.DeletionTimestamp.Equal(current.DeletionTimestamp) ||
		AnnotationsEdited(old, current) || !equality.Semantic.DeepEqual(old.Spec, current.Spec)
}

// AnnotationsEdited is Edited for the annotations alone.
func AnnotationsEdited(old, current *v1.Service) bool {
	a, b := maps.Clone(old.Annotations), maps.Clone(current.Annotations)
	for _, record := range []string{annotation.Record, annotation.NewRecord} {
		delete(a, record)
		delete(b, record)
	}
	return !maps.Equal(a, b)
}
