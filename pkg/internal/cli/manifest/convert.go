package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
)

// converter makes an object of its part of a document, and collects the mistakes.
type converter struct {
	Place
	kind     string
	fields   map[string]any
	mistakes []Mistake
	// written has the text of each single value, by path.
	written map[string]string
}

func newConverter(e *expander, kind string) *converter {
	c := &converter{Place: e.Place, kind: kind, written: e.written}
	for _, key := range e.repeats {
		c.mistakeAt(key.line, key.path, fmt.Sprintf("is already set on line %d, and only the last counts; keep one", key.earlier))
	}
	return c
}

func (c *converter) mistake(path, format string, args ...any) {
	c.mistakeAt(c.Line(path), path, fmt.Sprintf(format, args...))
}

func (c *converter) mistakeAt(line int, path, message string) {
	field := strings.TrimPrefix(strings.TrimPrefix(path, AnnotationPath), InfrastructurePath)
	c.mistakes = append(c.mistakes, Mistake{File: c.File, Line: line, Field: field, Message: message})
}

// convert fills in an object, and reports whether all of it could be read. textMaps are the paths of its maps of strings.
func (c *converter) convert(node *yaml.Node, object any, textMaps ...string) bool {
	err := c.decode(node, object, textMaps)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		path := locate(c.fields, "", embedded.ReplaceAllString(wrong.Field, ""), wrong)
		c.mistake(path, "the API server will refuse this %s; write %s", wrong.Value, describe(wrong.Type))
	} else if err != nil {
		c.mistake("", "the API server will refuse this %s: %v", c.kind, err)
	}
	return err == nil
}

// embedded matches the name of an embedded struct, which the decoder puts into the path of an error.
var embedded = regexp.MustCompile(`\b(ObjectMeta|CommonRouteSpec|BackendObjectReference)\.`)

// decode uses the libraries of kubectl and the API server, so that merges, and words such as "on", mean what they do there.
func (c *converter) decode(node *yaml.Node, object any, textMaps []string) error {
	text, err := yaml.Marshal(node)
	if err != nil {
		return err
	}
	if err := utilyaml.Unmarshal(text, &c.fields); err != nil {
		return err
	}
	for _, path := range textMaps {
		c.requireText(path)
	}
	encoded, err := json.Marshal(c.fields)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(encoded, object, strictjson.DisallowUnknownFields)
	for _, err := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok {
			c.mistake(field.FieldPath(),
				"a %s has no such field, so the API server will refuse it; check its spelling and indentation", c.kind)
		}
	}
	return err
}

// requireText reports each value of a map that is not a string. It puts in what was meant, so that this is checked too.
func (c *converter) requireText(mapPath string) {
	values := c.fields
	for name := range strings.SplitSeq(mapPath, ".") {
		values, _ = values[name].(map[string]any)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		path := mapPath + "." + key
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
			if rest != "" && misfits(item, rest, wrong.Type) {
				return locate(item, fmt.Sprintf("%s[%d]", done, i), rest, wrong)
			}
		}
	}
	return done
}

// misfits reports whether a value has, at a path without indexes, something that is not of a type.
func misfits(value any, path string, wanted reflect.Type) bool {
	if path == "" {
		encoded, err := json.Marshal(value)
		return err == nil && json.Unmarshal(encoded, reflect.New(wanted).Interface()) != nil
	}
	if items, isList := value.([]any); isList {
		return slices.ContainsFunc(items, func(item any) bool { return misfits(item, path, wanted) })
	}
	key, rest, _ := strings.Cut(path, ".")
	fields, _ := value.(map[string]any)
	return misfits(fields[key], rest, wanted)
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
