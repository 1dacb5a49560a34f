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
	lines  map[string]int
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

// converter turns the tree of one Service into JSON values, as kubectl does.
type converter struct {
	*Service
	mistakes []Mistake
	values   int
	// template is the line of a placeholder, if there is one.
	template int
}

func (c *converter) mistake(path, format string, args ...any) {
	c.mistakes = append(c.mistakes, Mistake{File: c.File, Line: c.Line(path), Service: c.Service,
		Field: strings.TrimPrefix(path, AnnotationPath), Message: fmt.Sprintf(format, args...)})
}

func (r *reader) service(node *yaml.Node) error {
	c := &converter{Service: &Service{Service: &v1.Service{}, File: r.file, lines: map[string]int{"": node.Line}}}
	c.fields = map[string]any{}
	if err := c.mapping(node, "", 1, c.fields); err != nil {
		return err
	}
	if c.template != 0 {
		r.mistake(c.template, "", "a key is not plain text; "+renderFirst)
		return nil
	}
	readable := c.decode()
	c.Namespace = cmp.Or(c.Namespace, r.namespace)
	if readable {
		c.validate()
		r.Services = append(r.Services, c.Service)
	}
	r.Mistakes = append(r.Mistakes, c.mistakes...)
	return nil
}

func (c *converter) decode() bool {
	encoded, err := json.Marshal(c.fields)
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(encoded, c.Service.Service, strictjson.DisallowUnknownFields)
	}
	for _, err := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok {
			c.mistake(field.FieldPath(), "a Service has no such field, so the API server will refuse it; check its spelling and indentation")
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		c.mistake(locate(c.fields, "", strings.TrimPrefix(wrong.Field, "ObjectMeta."), wrong), "the API server will refuse this %s; write %s", wrong.Value, describe(wrong.Type))
	} else if err != nil {
		c.mistake("", "the API server will refuse this Service: %v", err)
	}
	return err == nil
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
			if encoded, err := json.Marshal(fields[key]); err == nil && json.Unmarshal(encoded, reflect.New(wrong.Type).Interface()) != nil {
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

func (c *converter) spend(depth int) error {
	if c.values++; c.values > MaxValues {
		return fmt.Errorf("%w of %d values in a Service", ErrLimit, MaxValues)
	}
	if depth > MaxDepth {
		return errTooDeep
	}
	return nil
}

func (c *converter) value(node *yaml.Node, path string, depth int) (any, error) {
	if err := c.spend(depth); err != nil {
		return nil, err
	}
	switch node = resolve(node); node.Kind {
	case yaml.MappingNode:
		fields := map[string]any{}
		return fields, c.mapping(node, path, depth, fields)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			c.lines[itemPath] = item.Line
			if items[i], err = c.value(item, itemPath, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return scalar(node), nil
	}
}

func (c *converter) mapping(node *yaml.Node, path string, depth int, fields map[string]any) error {
	own := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolve(pair[0])
		if key.Kind != yaml.ScalarNode {
			c.template = cmp.Or(c.template, key.Line)
			continue
		}
		if key.ShortTag() == "!!merge" {
			if err := c.merge(pair[1], path, depth+1, fields); err != nil {
				return err
			}
			continue
		}
		keyPath := strings.TrimPrefix(path+"."+key.Value, ".")
		if c.lines[keyPath] = key.Line; own[key.Value] != 0 {
			c.mistake(keyPath, "is already set on line %d, and only the last counts; keep one", own[key.Value])
		}
		own[key.Value] = key.Line
		value, err := c.value(pair[1], keyPath, depth+1)
		if err != nil {
			return err
		}
		if path == "metadata.annotations" || path == "metadata.labels" || path == "spec.selector" {
			value = c.asText(value, resolve(pair[1]), keyPath)
		}
		fields[key.Value] = value
	}
	return nil
}

// merge handles "<<". Keys that are set already win.
func (c *converter) merge(node *yaml.Node, path string, depth int, fields map[string]any) error {
	sources := []*yaml.Node{node}
	if list := resolve(node); list.Kind == yaml.SequenceNode {
		sources = list.Content
	}
	for _, source := range sources {
		value, err := c.value(source, path, depth)
		if err != nil {
			return err
		}
		if merged, ok := value.(map[string]any); ok {
			maps.Copy(merged, fields)
			maps.Copy(fields, merged)
		}
	}
	return nil
}

// asText reports a value that is not a string, and goes on with what was meant, so that it is checked too.
func (c *converter) asText(value any, node *yaml.Node, path string) any {
	what := "number"
	switch value.(type) {
	case string, nil:
		return value
	case []any, map[string]any:
		c.mistake(path, "the API server will refuse a list or an object here; write one string, in quotes")
		return ""
	case bool:
		what = "boolean"
	}
	c.mistake(path, "%s is read as a %s, which the API server will refuse; write %q", node.Value, what, node.Value)
	return node.Value
}

// scalar reads as kubectl does, by YAML 1.1, where on and off are booleans too.
func scalar(node *yaml.Node) any {
	if node.Style == 0 {
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false
		}
	}
	var value any
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float"}, node.ShortTag()) || node.Decode(&value) != nil {
		return node.Value
	}
	return value
}
