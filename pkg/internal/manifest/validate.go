package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// validate applies those of the API server's rules that the controller takes for granted.
func (c *converter) validate() {
	if c.Name == "" && c.GenerateName == "" {
		c.mistake("metadata.name", "is missing; give the Service a name")
	}
	for _, key := range slices.Sorted(maps.Keys(c.Annotations)) {
		if reasons := validation.IsQualifiedName(strings.ToLower(key)); len(reasons) > 0 {
			reason, _, _ := strings.Cut(reasons[0], " (e.g.")
			c.mistake(AnnotationPath+key, "the API server will refuse the key %+q: %s", key, reason)
		}
	}
	spec := c.Spec
	c.oneOf("spec.type", string(spec.Type), "ClusterIP", "NodePort", "LoadBalancer", "ExternalName")
	if spec.Type != v1.ServiceTypeLoadBalancer {
		return
	}
	c.oneOf("spec.externalTrafficPolicy", string(spec.ExternalTrafficPolicy), "Cluster", "Local")
	c.oneOf("spec.sessionAffinity", string(spec.SessionAffinity), "None", "ClientIP")
	if len(spec.Ports) == 0 {
		c.mistake("spec.ports", "is missing; a LoadBalancer Service needs at least one port")
	}
	seen := map[string]bool{}
	for i, port := range spec.Ports {
		path, id := fmt.Sprintf("spec.ports[%d]", i), fmt.Sprintf("%d/%s", port.Port, cmp.Or(port.Protocol, v1.ProtocolTCP))
		c.oneOf(path+".protocol", string(port.Protocol), "TCP", "UDP", "SCTP")
		if len(validation.IsValidPortNum(int(port.Port))) > 0 {
			c.mistake(path+".port", "must be from 1 to 65535, not %d", port.Port)
		}
		if seen[id] {
			c.mistake(path, "repeats the port %s, which the API server will refuse; keep one", id)
		}
		if seen[id] = true; port.Name == "" && len(spec.Ports) > 1 {
			c.mistake(path, "has no name, which the API server requires of each of several ports; give it one")
		}
	}
}

func (c *converter) oneOf(path, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		c.mistake(path, "the API server will refuse %q; write one of %s", value, strings.Join(allowed, ", "))
	}
}
