package manifest

import (
	"cmp"

	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"
)

// AnnotationPath starts the path of an annotation.
const AnnotationPath = "metadata.annotations."

// Service is a Service as a manifest has it.
type Service struct {
	*v1.Service
	Place
	// fields are those that the manifest sets, which the typed form cannot tell from empty ones.
	fields map[string]any
}

func (r *reader) service(node *yaml.Node) error {
	e := newExpander(r.file, node)
	expanded, err := e.expand(node, "", false, 1)
	if err != nil {
		return err
	}
	if e.template != 0 {
		r.mistake(e.template, "", "a key is not plain text; "+renderFirst)
		return nil
	}
	service := &Service{Service: &v1.Service{}, Place: e.Place}
	c := newConverter(e, "Service")
	whole := c.convert(expanded, service.Service, "metadata.annotations", "metadata.labels", "spec.selector")
	service.Namespace, service.fields = cmp.Or(service.Namespace, r.namespace), c.fields
	if whole {
		c.validate(service.Service)
		r.Services = append(r.Services, service)
	}
	for _, mistake := range c.mistakes {
		mistake.Service = service
		r.Mistakes = append(r.Mistakes, mistake)
	}
	return nil
}
