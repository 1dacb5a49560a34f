package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/credential"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// Mistakes are all the things wrong with a configuration. They print as one line.
type Mistakes []string

func (m Mistakes) Error() string { return strings.Join(m, "; ") }

// Addf records a mistake.
func (m *Mistakes) Addf(format string, args ...any) { *m = append(*m, fmt.Sprintf(format, args...)) }

// Err returns m as an error, or nil if it is empty.
func (m Mistakes) Err() error {
	if len(m) == 0 {
		return nil
	}
	return m
}

// Load reads and parses the cloud config at path.
func Load(path string) (*File, error) {
	data, err := credential.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cloud config: %w", err)
	}
	if strings.Trim(string(data), " \t\r\n\uFEFF") == "" {
		// More likely a failed copy than a wish for the default cluster ID.
		return nil, fmt.Errorf(`cloud config %s is empty: write "Global: {}" to take every default`, path)
	}
	file, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("cloud config %s: %w", path, err)
	}
	return file, nil
}

// Parse reads a cloud config in JSON or YAML. No error or warning quotes a secret.
func Parse(data []byte) (*File, error) {
	root, err := document(data)
	if err != nil {
		return nil, err
	}
	defaults := Settings{ClusterTagKey: DefaultClusterTagKey, DefaultLoadBalancerKind: KindCLB}
	p := parser{file: &File{Settings: defaults}, keys: Keys(), seen: map[string]*yaml.Node{}}
	p.topLevel(root)
	p.crossCheck()
	if len(p.mistakes) > 0 {
		// A misspelled key is often the cause of the mistake.
		return nil, append(p.mistakes, p.unknown...)
	}
	p.file.Warnings = append(p.unknown, p.file.Warnings...)
	return p.file, nil
}

var (
	iniSection = regexp.MustCompile(`(?im)^\W{0,3}\[global\]\s*$`)
	quoted     = regexp.MustCompile(`'[^']{2,}'`)
	identifier = regexp.MustCompile(`^[\pL\pN_. -]{0,40}`)
)

// document returns the file's one top-level object, which is empty for an empty file.
func document(data []byte) (*yaml.Node, error) {
	if iniSection.Match(data) {
		return nil, errors.New(`the file is in INI format; write JSON or YAML, such as {"Global": {"clusterID": "..."}}`)
	}
	source := strings.TrimPrefix(string(data), "\uFEFF")
	if json.Valid([]byte(source)) { // YAML reads all JSON but for these.
		source = strings.NewReplacer("\t", " ", `\\`, `\\`, `\/`, "/").Replace(source)
	}
	root := &yaml.Node{}
	decoder := yaml.NewDecoder(strings.NewReader(source))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			// The message may quote a value that it took for an alias.
			reason := quoted.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "'...'")
			return nil, errors.New("not valid JSON or YAML: " + reason + likelyCause(source))
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root.Kind != 0:
			return nil, fmt.Errorf("line %d: a second document starts here; keep one", doc.Line)
		case doc.Content[0].Kind != yaml.MappingNode:
			return nil, errors.New(`expected an object with the key "Global"`)
		default:
			root = doc.Content[0]
		}
	}
}

// likelyCause names what copying and pasting leaves behind, which the YAML library's errors do not.
func likelyCause(source string) string {
	for i, line := range strings.Split(source, "\n") {
		cause := ""
		trimmed := strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(trimmed, "```"):
			cause = "is a Markdown fence"
		case strings.HasPrefix(trimmed, "//"):
			cause = "is a // comment; use #"
		case strings.Contains(line, "\u00A0"):
			cause = "has a no-break space"
		case strings.HasPrefix(line, "\t") && !strings.HasPrefix(strings.TrimSpace(source), "{"):
			cause = "is indented with a tab"
		default:
			continue
		}
		return fmt.Sprintf(" (line %d %s)", i+1, cause)
	}
	return ""
}

type parser struct {
	file     *File
	keys     []Key
	seen     map[string]*yaml.Node
	mistakes Mistakes
	unknown  []string
}

func (p *parser) topLevel(root *yaml.Node) {
	found := false
	for name, value := range entries(root) {
		_, isKey := p.key(name.Value)
		switch {
		case isKey:
			p.mistakes.Addf(`line %d: %s must be inside "Global"`, name.Line, strings.TrimSpace(name.Value))
		case !strings.EqualFold(strings.TrimSpace(name.Value), "Global"):
			p.unknownKey(name, value, []string{"Global"})
		case value.Kind != yaml.MappingNode && !isNull(value):
			found = true
			p.mistakes.Addf(`line %d: "Global" must be an object`, name.Line)
		default:
			found = true
			p.global(value)
		}
	}
	if !found && len(root.Content) > 0 {
		p.mistakes.Addf(`the key "Global" is missing`)
	}
}

func (p *parser) global(object *yaml.Node) {
	var names []string
	for _, key := range p.keys {
		names = append(names, key.Name)
	}
	for name, value := range entries(object) {
		key, known := p.key(name.Value)
		earlier := p.seen[key.Name]
		switch {
		case name.Tag == "!!merge":
			p.mistakes.Addf("line %d: YAML merge keys are not supported; write the keys out", name.Line)
		case !known:
			p.unknownKey(name, value, names)
		case isNull(value) || value.Kind == yaml.ScalarNode && strings.TrimSpace(value.Value) == "":
		case earlier != nil && (value.Kind != yaml.ScalarNode || earlier.Value != value.Value):
			p.mistakes.Addf("line %d: %s is already set on line %d", name.Line, key.Name, earlier.Line)
		case earlier == nil:
			p.seen[key.Name] = value
			if key.set == nil {
				p.refuseNested(value)
				p.file.warnf("%s has no effect: %s", key.Name, key.Help)
			} else if err := key.set(p.file, value); err != nil {
				p.mistakes.Addf("line %d: %s: %v", name.Line, key.Name, err)
			}
		}
	}
}

func (p *parser) key(name string) (Key, bool) {
	i := slices.IndexFunc(p.keys, func(k Key) bool { return strings.EqualFold(k.Name, strings.TrimSpace(name)) })
	if i < 0 {
		return Key{}, false
	}
	return p.keys[i], true
}

func (p *parser) unknownKey(name, value *yaml.Node, known []string) {
	p.refuseNested(value)
	if p.refuseLookalike(name) {
		return
	}
	// A missing colon or space runs a key and its value together, so quote only the start.
	word := identifier.FindString(name.Value)
	nearest, near := suggest.Nearest(word, known)
	switch {
	case near:
		p.unknown = append(p.unknown, fmt.Sprintf("line %d: unknown key %q is ignored (did you mean %s?)", name.Line, word, nearest))
	case isNull(value) || strings.Contains(word, " "):
		p.unknown = append(p.unknown, fmt.Sprintf("line %d: an unknown key is ignored", name.Line))
	default:
		p.unknown = append(p.unknown, fmt.Sprintf("line %d: unknown key %q is ignored", name.Line, word))
	}
}

func (p *parser) crossCheck() {
	f := p.file
	if (p.seen["accessKeyID"] == nil) != (p.seen["accessKeySecret"] == nil) {
		p.mistakes.Addf("accessKeyID and accessKeySecret must be set together")
	}
	if f.role != "" && !strings.HasPrefix(f.role, "acs:") {
		if f.accountID == "" {
			p.mistakes.Addf("roleARN must be acs:ram::<account>:role/<name>, or a role's name with uid set")
		}
		f.role = "acs:ram::" + f.accountID + ":role/" + f.role
	}
	if f.ClusterID == "" {
		f.ClusterID = DefaultClusterID
		f.warnf(`clusterID is not set, so it is "clusterid": clusters that share an account need different ones`)
	}
}

func (f *File) warnf(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// entries yields the keys and values of a mapping, with aliases resolved.
func entries(mapping *yaml.Node) func(yield func(name, value *yaml.Node) bool) {
	return func(yield func(name, value *yaml.Node) bool) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if !yield(resolve(pair[0]), resolve(pair[1])) {
				return
			}
		}
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
