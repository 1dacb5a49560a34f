package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one file.
const (
	MaxBytes = 16 << 20
	MaxDepth = 100
	// MaxValues bounds a Service, and the objects of a file, with every alias expanded.
	MaxValues = 100_000
)

// ErrLimit marks input that is refused for its size or nesting.
var ErrLimit = errors.New("over the limit")

var errTooDeep = fmt.Errorf("%w of %d levels of nesting", ErrLimit, MaxDepth)

// text reads UTF-8, or the UTF-16 that PowerShell writes, with any line ends.
func text(input io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(input, MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxBytes {
		return "", fmt.Errorf("%w of %d MiB; split it", ErrLimit, MaxBytes>>20)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return "", err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("not text; save it as UTF-8")
	}
	// Files that were joined with cat bring their byte-order marks along.
	return strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}

// split cuts a stream at each "---", as kubectl does, so that one broken document hides no other.
func split(source string, each func(document string, firstLine int) error) error {
	start, end, firstLine, number := 0, 0, 1, 0
	for line := range strings.Lines(source) {
		number++
		if rest, ok := strings.CutPrefix(line, "---"); ok && (rest == "" || strings.ContainsAny(rest[:1], " \t\n")) {
			if err := each(source[start:end], firstLine); err != nil {
				return err
			}
			start, firstLine = end, number
		}
		end += len(line)
	}
	return each(source[start:], firstLine)
}

// syntaxError has a line that counts from the start of its document.
type syntaxError struct {
	line   int
	reason string
}

func (e *syntaxError) Error() string { return e.reason }

// parse returns the values of one document: several if it is a stream of JSON. Their lines count from firstLine.
func parse(document string, firstLine int) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	var err error
	// No JSON starts with two braces, but many a template does.
	if trimmed := strings.TrimSpace(document); !strings.HasPrefix(trimmed, "{") && !strings.HasPrefix(trimmed, "[") || strings.HasPrefix(trimmed, "{{") {
		roots, err = parseYAML(document)
	} else if roots, err = parseJSON(document); err != nil && !errors.Is(err, ErrLimit) {
		if flow, flowErr := parseYAML(document); flowErr == nil {
			roots, err = flow, nil
		}
	}
	for _, root := range roots {
		err = errors.Join(err, renumber(root, firstLine-1, 1))
	}
	return roots, err
}

func renumber(node *yaml.Node, offset, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	node.Line += offset
	for _, child := range node.Content {
		if err := renumber(child, offset, depth+1); err != nil {
			return err
		}
	}
	return nil
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

func parseYAML(document string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(document)); ; {
		var root yaml.Node
		err := decoder.Decode(&root)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err == nil {
			roots = append(roots, root.Content...)
			continue
		}
		// The library has no typed errors.
		parts := yamlError.FindStringSubmatch(err.Error())
		if parts == nil {
			return nil, err
		}
		if strings.HasPrefix(parts[2], "exceeded max depth") {
			return nil, errTooDeep
		}
		line, _ := strconv.Atoi(parts[1]) // Without one, it is the first.
		return nil, explain(document, max(line, 1), "not valid YAML: "+parts[2])
	}
}

// explain names the usual causes of a syntax error, which the library does not.
func explain(document string, line int, reason string) error {
	for i, text := range strings.Split(document, "\n") {
		switch trimmed := strings.TrimLeft(text, " "); {
		case strings.HasPrefix(trimmed, "//"):
			return &syntaxError{i + 1, reason + "; remove the // comment"}
		case strings.HasPrefix(trimmed, "\u00a0") || strings.Contains(trimmed, ":\u00a0"):
			return &syntaxError{i + 1, reason + "; replace the no-break space with a plain one"}
		case i+1 < line:
		case strings.HasPrefix(trimmed, "\t"):
			return &syntaxError{i + 1, reason + "; indent with spaces, not tabs"}
		case strings.HasPrefix(trimmed, "```"):
			return &syntaxError{i + 1, reason + "; remove the Markdown fence"}
		case strings.Contains(trimmed, "{{"):
			return &syntaxError{i + 1, reason + "; " + renderFirst}
		}
	}
	return &syntaxError{line, reason}
}

const renderFirst = "if this is a template, render it first, as with helm template"

// jsonParser builds the same tree as the YAML library, which refuses some valid JSON.
type jsonParser struct {
	*json.Decoder
	source       string
	offset, line int
}

func parseJSON(document string) ([]*yaml.Node, error) {
	p := &jsonParser{Decoder: json.NewDecoder(strings.NewReader(document)), source: document, line: 1}
	p.UseNumber()
	var roots []*yaml.Node
	for strings.TrimSpace(document[p.offset:]) != "" {
		root, err := p.value(1)
		switch {
		case errors.Is(err, ErrLimit):
			return nil, err
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return nil, &syntaxError{p.line, "not valid JSON: it ends too early"}
		case err != nil:
			return nil, &syntaxError{p.line, "not valid JSON: " + err.Error()}
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (p *jsonParser) next() (json.Token, error) {
	token, err := p.Token()
	offset := int(p.InputOffset())
	p.line, p.offset = p.line+strings.Count(p.source[p.offset:offset], "\n"), offset
	return token, err
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	token, err := p.next()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.More() {
			child, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.next()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
