package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// validate applies those of the API server's rules that the controller takes for granted, or that people often break.
func (c *converter) validate(service *v1.Service) {
	// Whether a name may start with a digit depends on the cluster's version.
	c.validateMetadata(service, validation.IsDNS1123Label)
	spec := service.Spec
	c.oneOf("spec.type", string(spec.Type), "ClusterIP", "NodePort", "LoadBalancer", "ExternalName")
	if spec.Type != v1.ServiceTypeLoadBalancer {
		return
	}
	c.oneOf("spec.externalTrafficPolicy", string(spec.ExternalTrafficPolicy), "Cluster", "Local")
	c.oneOf("spec.internalTrafficPolicy", string(ptr.Deref(spec.InternalTrafficPolicy, "")), "Cluster", "Local")
	c.oneOf("spec.sessionAffinity", string(spec.SessionAffinity), "None", "ClientIP")
	c.oneOf("spec.ipFamilyPolicy", string(ptr.Deref(spec.IPFamilyPolicy, "")), "SingleStack", "PreferDualStack", "RequireDualStack")
	for i, family := range spec.IPFamilies {
		c.oneOf(fmt.Sprintf("spec.ipFamilies[%d]", i), string(family), "IPv4", "IPv6")
	}
	if spec.ClusterIP == v1.ClusterIPNone {
		c.mistake("spec.clusterIP", "the API server will refuse None for a LoadBalancer Service; remove it")
	}
	c.validateLabels("spec.selector", spec.Selector)
	c.validatePorts(spec.Ports)
}

func (c *converter) validateMetadata(object metav1.Object, checkName func(string) []string) {
	if name := object.GetName(); name != "" {
		c.refuse("metadata.name", name, checkName(name))
	} else if object.GetGenerateName() == "" {
		c.mistake("metadata.name", "is missing; give the %s a name", c.kind)
	}
	if namespace := object.GetNamespace(); namespace != "" && c.Has("metadata.namespace") {
		c.refuse("metadata.namespace", namespace, validation.IsDNS1123Label(namespace))
	}
	for _, key := range slices.Sorted(maps.Keys(object.GetAnnotations())) {
		c.refuse(AnnotationPath+key, key, validation.IsQualifiedName(strings.ToLower(key)))
	}
	c.validateLabels("metadata.labels", object.GetLabels())
}

func (c *converter) validateLabels(path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		c.refuse(path+"."+key, key, validation.IsQualifiedName(key))
		c.refuse(path+"."+key, labels[key], validation.IsValidLabelValue(labels[key]))
	}
}

func (c *converter) validatePorts(ports []v1.ServicePort) {
	if len(ports) == 0 {
		c.mistake("spec.ports", "is missing; a LoadBalancer Service needs at least one port")
	}
	seen := map[string]bool{}
	named := map[string]bool{}
	for i, port := range ports {
		path := fmt.Sprintf("spec.ports[%d]", i)
		id := fmt.Sprintf("%d/%s", port.Port, cmp.Or(port.Protocol, v1.ProtocolTCP))
		c.oneOf(path+".protocol", string(port.Protocol), "TCP", "UDP", "SCTP")
		c.portNumber(path+".port", port.Port)
		if port.NodePort != 0 {
			c.portNumber(path+".nodePort", port.NodePort)
		}
		c.validateTarget(path+".targetPort", port.TargetPort)
		if seen[id] {
			c.mistake(path, "repeats the port %s, which the API server will refuse; keep one", id)
		}
		switch {
		case port.Name == "" && len(ports) > 1:
			c.mistake(path, "has no name, which the API server requires of each of several ports; give it one")
		case named[port.Name]:
			c.mistake(path+".name", "repeats the name %q, which the API server will refuse; give each port its own", port.Name)
		case port.Name != "":
			c.refuse(path+".name", port.Name, validation.IsDNS1123Label(port.Name))
		}
		seen[id] = true
		named[port.Name] = true
	}
}

// validateTarget passes 0 and "", which stand for the port itself.
func (c *converter) validateTarget(path string, target intstr.IntOrString) {
	switch {
	case target.IntVal != 0:
		c.portNumber(path, target.IntVal)
	case target.IntValue() != 0:
		c.mistake(path, "the API server will take %q for a name, and refuse it; write the number without quotes", target.StrVal)
	case target.StrVal != "":
		c.refuse(path, target.StrVal, validation.IsValidPortName(target.StrVal))
	}
}

func (c *converter) portNumber(path string, number int32) {
	if len(validation.IsValidPortNum(int(number))) > 0 {
		c.mistake(path, "must be from 1 to 65535, not %d", number)
	}
}

// refuse passes on the first of the API server's own reasons, without its regular expression.
func (c *converter) refuse(path, value string, reasons []string) {
	if len(reasons) > 0 {
		reason, _, _ := strings.Cut(reasons[0], " (e.g.")
		c.mistake(path, "the API server will refuse %+q: %s", value, reason)
	}
}

func (c *converter) oneOf(path, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		c.mistake(path, "the API server will refuse %q; write one of %s", value, strings.Join(allowed, ", "))
	}
}
