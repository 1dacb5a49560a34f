package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// annotationReader reads the defaults and the enforced annotations of policies.
type annotationReader struct {
	table   *annotation.Table
	parsers []*annotation.Parser
}

func newAnnotationReader() annotationReader {
	table := annotation.NewTable()
	return annotationReader{table, []*annotation.Parser{table.Parser(alibaba.CLB), table.Parser(alibaba.NLB)}}
}

// runsOn matches a tag's value that is missing, or that a missing comma has joined to the next tag.
var runsOn = regexp.MustCompile(`^$|[\s;]\S+=`)

// isOwnersAlone reports whether a key names what only one Service can have, or steers that Service's life.
func isOwnersAlone(key setting.Key) bool {
	return slices.Contains([]setting.Key{annotation.ID, annotation.VGroupPort, annotation.Weight, setting.IP, annotation.TypeKey,
		annotation.Paused, annotation.Adoption, annotation.Recreate, annotation.Reclaim,
		annotation.MoveTo, annotation.Publish, annotation.Retire, annotation.PrivateDNSNames}, key)
}

func (r annotationReader) read(object *yaml.Node) (Annotations, error) {
	if object.Kind != yaml.MappingNode {
		return Annotations{}, errors.New("expected an object of annotations, as in a Service's metadata")
	}
	all := Annotations{Values: map[annotation.Subject]string{}}
	seen := map[annotation.Subject]bool{}
	var mistakes Mistakes
	for name, node := range entries(object) {
		subject, err := r.subject(name.Value)
		switch {
		case err != nil:
		case seen[subject]:
			err = fmt.Errorf("%s is given twice", subject)
		default:
			err = r.add(&all, subject, node)
		}
		if err != nil {
			mistakes.Addf("line %d: %v", name.Line, err)
		}
		seen[subject] = true
	}
	return all, mistakes.Err()
}

func (r annotationReader) subject(name string) (annotation.Subject, error) {
	subject, known := r.table.Subject(name)
	if known && isOwnersAlone(subject.Key) {
		return subject, fmt.Errorf("%s is for a single Service, so no policy can set it", subject)
	}
	if known {
		return subject, nil
	}
	if plain, kind := annotation.CutKind(name); kind != "" {
		plain, _, _ = strings.Cut(plain, ":")
		return subject, fmt.Errorf("a policy holds for both kinds of balancer, so it takes no annotation for the %s alone; write %s", kind, plain)
	}
	// What follows the name may be a value that a missing space has joined to it.
	name, _, _ = strings.Cut(name, ":")
	word := strings.TrimPrefix(strings.TrimPrefix(name, annotation.Prefix), annotation.LegacyPrefix)
	if row, near := r.table.Nearest(word[strings.LastIndexAny(word, "/.")+1:]); near {
		return subject, fmt.Errorf("unknown annotation %s (did you mean %s?)", setting.Quote(name), annotation.Of(row.Key))
	}
	return subject, fmt.Errorf("unknown annotation %s", setting.Quote(name))
}

func (r annotationReader) add(all *Annotations, subject annotation.Subject, node *yaml.Node) error {
	if isNull(node) {
		return fmt.Errorf(`%s has no value; write "" to mean that it is not set`, subject)
	}
	raw, err := text(node)
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	value, err := r.canonical(subject.Key, raw)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", subject, err)
	case subject.Key == annotation.PreserveOnDelete && annotation.IsOff(value):
		return fmt.Errorf(`%s: any value preserves the balancer, even %s; write "" to have it deleted`, subject, setting.Quote(value))
	case subject.Key == annotation.Tags:
		all.Tags = setting.Settings{subject.Key: value}.Pairs(subject.Key)
		if len(all.Tags) == 0 || slices.ContainsFunc(slices.Collect(maps.Values(all.Tags)), runsOn.MatchString) {
			return fmt.Errorf("%s: %s is not a list such as cost=shop,team=a", subject, setting.Quote(raw))
		}
	case subject.Key == annotation.SourceRanges || subject.Key == annotation.KindKey || value == "":
		all.Values[subject] = value
	default:
		all.Values[subject] = raw // Each kind has its own canonical form.
	}
	return nil
}

// canonical takes a value that is valid for at least one kind of balancer.
func (r annotationReader) canonical(key setting.Key, raw string) (string, error) {
	var refusal error
	for _, parser := range r.parsers {
		value, err := parser.Canonical(key, raw)
		if err == nil {
			return value, nil
		}
		if !errors.Is(err, annotation.ErrOtherKind) {
			refusal = err
		}
	}
	return "", refusal
}
