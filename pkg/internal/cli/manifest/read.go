// Package manifest finds the Services, Gateway API objects, workloads and Namespaces in Kubernetes manifests,
// and remembers the line of each field.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// Mistake is something that kubectl or the API server would refuse.
type Mistake struct {
	File string
	Line int
	// Service is nil if the mistake is in none.
	Service        *Service
	Field, Message string
}

func (m Mistake) Error() string {
	if m.Field == "" {
		return fmt.Sprintf("%s:%d: %s", m.File, m.Line, m.Message)
	}
	return fmt.Sprintf("%s:%d: %s: %s", m.File, m.Line, m.Field, m.Message)
}

// Set is what some files hold.
type Set struct {
	// Services lacks those that could not be read at all.
	Services []*Service
	Mistakes []Mistake
	// GatewayAPI has the classes, Gateways, routes and grants of all controllers.
	GatewayAPI []*GatewayObject
	// Workloads lacks those that another object has made, and those that are Unread.
	Workloads []Workload
	Unread    []Unread
	// Namespaces has the labels of the Namespace objects, by name.
	Namespaces map[string]map[string]string
	// Files names the files in the order read, and Objects counts their objects of any kind.
	Files   []string
	Objects int
}

// Load reads files, folders with all below them, and stdin for "-". A Service without a namespace gets the given one.
func Load(paths []string, stdin io.Reader, namespace string) (*Set, error) {
	set := &Set{}
	for _, path := range paths {
		var err error
		if path == "-" {
			err = set.Read("<stdin>", stdin, namespace)
		} else {
			err = set.readPath(path, namespace)
		}
		if err != nil {
			return nil, err
		}
	}
	// More likely a failed command before the pipe, or the wrong folder, than a clean result.
	if set.Objects == 0 && len(set.Mistakes) == 0 {
		return nil, errors.New("found no Kubernetes object in the input")
	}
	return set, nil
}

func (s *Set) readPath(root, namespace string) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return s.readFile(root, namespace)
	}
	root += string(filepath.Separator) // This follows a link to a folder.
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		hidden := err == nil && path != root && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case hidden || entry.IsDir() || !IsFileName(path):
			return nil
		}
		return s.readFile(path, namespace)
	})
}

// IsFileName reports whether a path ends as that of a manifest does.
func IsFileName(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (s *Set) readFile(path, namespace string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.Read(path, file, namespace)
}

// Read adds one file. It fails only for input that cannot be read, or is over a limit.
func (s *Set) Read(name string, input io.Reader, namespace string) error {
	s.Files = append(s.Files, name)
	source, err := text(input)
	if err == nil {
		err = split(source, (&reader{Set: s, file: name, namespace: namespace, room: len(source) + MaxValues}).document)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// reader reads one file.
type reader struct {
	*Set
	file, namespace string
	visited         int
	// room is how many more values its objects other than Services may have. Only aliases give a file more values than bytes.
	room int
}

func (r *reader) mistake(line int, field, message string) {
	r.Mistakes = append(r.Mistakes, Mistake{File: r.file, Line: line, Field: field, Message: message})
}

func (r *reader) document(document string, firstLine int) error {
	roots, err := parse(document, firstLine)
	if syntax, ok := errors.AsType[*syntaxError](err); ok {
		r.mistake(firstLine-1+syntax.line, "", syntax.reason)
		return nil
	}
	for i := 0; err == nil && i < len(roots); i++ {
		err = r.object(roots[i], metav1.TypeMeta{}, 1)
	}
	if err != nil {
		return fmt.Errorf("the document at line %d is %w", firstLine, err)
	}
	return nil
}

// object looks for objects in a value. The items of a list such as a ServiceList need not say what they are, so listed does.
func (r *reader) object(node *yaml.Node, listed metav1.TypeMeta, depth int) error {
	r.visited++
	if r.visited > MaxValues {
		return fmt.Errorf("%w of %d objects", ErrLimit, MaxValues)
	}
	if depth > MaxDepth {
		return errTooDeep
	}
	node = resolve(node)
	kind := member(node, "kind")
	version := member(node, "apiVersion")
	items := member(node, "items")
	inServiceList := listed.Kind == "Service"
	meant := metav1.TypeMeta{APIVersion: cmp.Or(version.Value, listed.APIVersion), Kind: cmp.Or(kind.Value, listed.Kind)}
	gatewayKind := gatewayKindOf(node, meant)
	switch {
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			if err := r.object(item, listed, depth+1); err != nil {
				return err
			}
		}
	case node.Kind == yaml.ScalarNode:
		if depth == 1 && node.ShortTag() != "!!null" {
			r.mistake(node.Line, "", "this is plain text, not a Kubernetes object; remove it, or start its lines with #")
		}
	case strings.HasSuffix(kind.Value, "List") && items.Kind == yaml.SequenceNode:
		r.Objects++
		return r.object(items, metav1.TypeMeta{APIVersion: version.Value, Kind: strings.TrimSuffix(kind.Value, "List")}, depth+1)
	case isWorkload(meant):
		r.Objects++
		return r.workload(node, meant.Kind)
	case meant == metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}:
		r.Objects++
		return r.namespaceLabels(node)
	case gatewayKind != "":
		r.Objects++
		return r.gatewayObject(node, gatewayKind, meant)
	case strings.Contains(version.Value, ".") && strings.Contains(version.Value, "/"): // Other API groups have a kind Service too.
		r.Objects++
	case inServiceList || seemsService(node):
		r.Objects++
		if !inServiceList && (kind.Value != "Service" || version.Value != "v1") {
			r.mistake(node.Line, "", "a Service must have exactly apiVersion: v1 and kind: Service")
		}
		return r.service(node)
	case kind.Value != "":
		r.Objects++
	}
	return nil
}

// seemsService also takes an object whose kind is misspelt or missing, which must not pass unchecked.
func seemsService(node *yaml.Node) bool {
	_, near := suggest.Nearest(strings.TrimSpace(member(node, "kind").Value), []string{"Service"})
	version := member(node, "apiVersion").Value
	return near || version != "" && !strings.Contains(version, "/") && member(member(node, "spec"), "ports").Kind != 0
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// member returns the value of a mapping's key, or an empty node. The key may be merged in from another mapping.
func member(node *yaml.Node, key string) *yaml.Node {
	found := &yaml.Node{}
	for merges := 0; node != nil && node.Kind == yaml.MappingNode && found.Kind == 0 && merges < MaxDepth; merges++ {
		pairs := node.Content
		node = nil
		for pair := range slices.Chunk(pairs, 2) {
			switch pair[0].Value {
			case key:
				found = resolve(pair[1])
			case "<<":
				node = resolve(pair[1])
			}
		}
	}
	return found
}
