package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
)

// AnnotationPath starts the path of an annotation.
const AnnotationPath = "metadata.annotations."

// Service is a Service as a manifest has it.
type Service struct {
	*v1.Service
	File string
	// fields are those that the manifest sets, which the typed form cannot tell from empty ones.
	fields map[string]any
	lines  map[string]int // by path
}

// Line finds a path such as spec.ports[0].port, or else the nearest thing that contains it.
func (s *Service) Line(path string) int {
	for {
		if line, ok := s.lines[path]; ok || path == "" {
			return line
		}
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
}

// Has reports whether the manifest sets a path.
func (s *Service) Has(path string) bool { return s.lines[path] != 0 }

// converter makes a Service of its part of a document, and collects the mistakes.
type converter struct {
	*Service
	mistakes []Mistake
	// written has the text of each single value, by path.
	written map[string]string
	values  int
	// template is the line of a placeholder, if there is one.
	template int
}

func (c *converter) mistake(path, format string, args ...any) {
	c.mistakes = append(c.mistakes, Mistake{File: c.File, Line: c.Line(path), Service: c.Service,
		Field: strings.TrimPrefix(path, AnnotationPath), Message: fmt.Sprintf(format, args...)})
}

func (r *reader) service(node *yaml.Node) error {
	service := &Service{Service: &v1.Service{}, File: r.file, lines: map[string]int{"": node.Line}}
	c := &converter{Service: service, written: map[string]string{}}
	expanded, err := c.expand(node, "", false, 1)
	if err != nil {
		return err
	}
	if c.template != 0 {
		r.mistake(c.template, "", "a key is not plain text; "+renderFirst)
		return nil
	}
	err = c.decode(expanded)
	c.Namespace = cmp.Or(c.Namespace, r.namespace)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		path := locate(c.fields, "", strings.TrimPrefix(wrong.Field, "ObjectMeta."), wrong)
		c.mistake(path, "the API server will refuse this %s; write %s", wrong.Value, describe(wrong.Type))
	} else if err != nil {
		c.mistake("", "the API server will refuse this Service: %v", err)
	} else {
		c.validate()
		r.Services = append(r.Services, service)
	}
	r.Mistakes = append(r.Mistakes, c.mistakes...)
	return nil
}

// expand copies a tree without its aliases, so that it can be read apart from its document. It notes the line of each path.
// What is merged in with "<<" has the path of the mapping that it goes into.
func (c *converter) expand(node *yaml.Node, path string, merged bool, depth int) (*yaml.Node, error) {
	c.values++
	if c.values > MaxValues {
		return nil, fmt.Errorf("%w of %d values in a Service", ErrLimit, MaxValues)
	}
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	node = resolve(node)
	if node.Kind == yaml.ScalarNode {
		c.written[path] = node.Value
		return copyScalar(node), nil
	}
	expanded := &yaml.Node{Kind: node.Kind, Content: slices.Clone(node.Content)}
	keyLines := map[string]int{}
	for i, child := range node.Content {
		childPath := path
		switch {
		case node.Kind == yaml.SequenceNode && merged:
		case node.Kind == yaml.SequenceNode:
			childPath = fmt.Sprintf("%s[%d]", path, i)
			c.lines[childPath] = child.Line
		case i%2 == 0:
			expanded.Content[i] = copyKey(resolve(child))
			continue
		default:
			childPath = c.noteKey(resolve(node.Content[i-1]), path, keyLines)
		}
		var err error
		if expanded.Content[i], err = c.expand(child, childPath, childPath == path, depth+1); err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

// copyScalar keeps only whether a value is quoted, which decides its type. Double quotes can hold any text.
func copyScalar(node *yaml.Node) *yaml.Node {
	style := node.Style & yaml.TaggedStyle
	if node.Style != style || strings.Contains(node.Value, "\n") {
		style |= yaml.DoubleQuotedStyle
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: node.Tag, Value: node.Value, Style: style}
}

// copyKey quotes a key, so that one such as "y" keeps its path.
func copyKey(key *yaml.Node) *yaml.Node {
	if key.ShortTag() == "!!merge" {
		return copyScalar(key)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: key.Value, Style: yaml.DoubleQuotedStyle}
}

// noteKey records the line of a key, and returns the path of its value. keyLines has the earlier keys of the same mapping.
func (c *converter) noteKey(key *yaml.Node, parent string, keyLines map[string]int) string {
	if key.Kind != yaml.ScalarNode {
		c.template = cmp.Or(c.template, key.Line)
	}
	if key.ShortTag() == "!!merge" {
		return parent
	}
	path := strings.TrimPrefix(parent+"."+key.Value, ".")
	c.lines[path] = key.Line
	if earlier := keyLines[key.Value]; earlier != 0 {
		c.mistake(path, "is already set on line %d, and only the last counts; keep one", earlier)
	}
	keyLines[key.Value] = key.Line
	return path
}

// decode uses the libraries of kubectl and the API server, so that merges, and words such as "on", mean what they do there.
func (c *converter) decode(node *yaml.Node) error {
	text, err := yaml.Marshal(node)
	if err != nil {
		return err
	}
	if err := utilyaml.Unmarshal(text, &c.fields); err != nil {
		return err
	}
	c.requireText("metadata", "annotations")
	c.requireText("metadata", "labels")
	c.requireText("spec", "selector")
	encoded, err := json.Marshal(c.fields)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(encoded, c.Service.Service, strictjson.DisallowUnknownFields)
	for _, err := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok {
			c.mistake(field.FieldPath(),
				"a Service has no such field, so the API server will refuse it; check its spelling and indentation")
		}
	}
	return err
}

// requireText reports each value of a map that is not a string. It puts in what was meant, so that this is checked too.
func (c *converter) requireText(section, name string) {
	parent, _ := c.fields[section].(map[string]any)
	values, _ := parent[name].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		path := section + "." + name + "." + key
		written := c.written[path]
		switch values[key].(type) {
		case string, nil:
			continue
		case []any, map[string]any:
			c.mistake(path, "the API server will refuse a list or an object here; write one string, in quotes")
		case bool:
			c.mistake(path, "%s is read as a boolean, which the API server will refuse; write %[1]q", written)
		default:
			c.mistake(path, "%s is read as a number, which the API server will refuse; write %[1]q", written)
		}
		values[key] = written
	}
}

// locate adds to the path of a type error the indexes of lists, which the decoder leaves out.
func locate(value any, done, rest string, wrong *json.UnmarshalTypeError) string {
	key, after, _ := strings.Cut(rest, ".")
	switch value := value.(type) {
	case map[string]any:
		if rest != "" {
			return locate(value[key], strings.TrimPrefix(done+"."+key, "."), after, wrong)
		}
	case []any:
		for i, item := range value {
			fields, _ := item.(map[string]any)
			encoded, err := json.Marshal(fields[key])
			if err == nil && json.Unmarshal(encoded, reflect.New(wrong.Type).Interface()) != nil {
				return fmt.Sprintf("%s[%d].%s", done, i, rest)
			}
		}
	}
	return done
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text, in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "keys with values, indented below it"
	default:
		return "a whole number, without quotes"
	}
}
