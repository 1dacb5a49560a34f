package annotation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Hold reports whether a Service keeps the official controller's behaviour for a field with this value.
type Hold func(field, value string) bool

// Parsed is what the annotations of a Service say.
type Parsed struct {
	Values   setting.Settings
	Problems problem.List
	// Invalid lists the keys whose value could not be read.
	Invalid []setting.Key
	// HasUnknown is set if a key could be a misspelling, which would look like a removal.
	HasUnknown bool
	// Misspelt lists the critical keys that seem to be meant by an unknown one.
	Misspelt []setting.Key
	// PrivateElsewhere is an annotation that asks another cloud for a private balancer, if there is one.
	PrivateElsewhere string
	// Ports has what is stated for single ports, each with its own problems. Strays are meant for one, but cannot be applied.
	Ports    map[int32]*Parsed
	Strays   []Stray
	spelling map[setting.Key]string
}

func newParsed() *Parsed {
	return &Parsed{Values: setting.Settings{}, Ports: map[int32]*Parsed{}, spelling: map[setting.Key]string{}}
}

func holdNothing(_, _ string) bool { return false }

// Field is the annotation as the Service spells it.
func (p *Parsed) Field(key setting.Key) string {
	if spelling, ok := p.spelling[key]; ok {
		return spelling
	}
	return Of(key)
}

// form is a way to spell a key. A higher one wins.
type form int

const (
	camelCase form = iota + 1
	legacy
	current
)

// Parse reads the annotations of a Service and reports all mistakes together. hold may be nil.
func (r *Parser) Parse(annotations map[string]string, hold Hold) *Parsed {
	if hold == nil {
		hold = holdNothing
	}
	p := newParsed()
	forms := map[setting.Key]form{}
	known := map[string]setting.Key{}
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		key, spelt := r.table.resolve(name)
		if spelt == 0 {
			unknown = append(unknown, name)
			continue
		}
		known[name] = key
		if spelt > forms[key] {
			forms[key] = spelt
			p.spelling[key] = name
		}
	}
	for _, row := range r.table.rows {
		if name, ok := p.spelling[row.Key]; ok && row.Apart == nil {
			r.read(p, row, forms[row.Key], annotations[name], hold)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if winner := p.spelling[known[name]]; annotations[name] != annotations[winner] {
			p.Problems.Add(problem.Warns, problem.NoEffect, name, "is overruled by %s; keep one", winner)
		}
	}
	r.holdHealthChecks(p, hold)
	p.Problems.Append(r.table.SlipsInNames(annotations)...)
	for _, name := range unknown {
		if r.table.meansNames(name) || r.readForPort(p, name, annotations[name]) {
			continue
		}
		r.explainUnknown(p, name, annotations[name], hold)
		if asksOtherCloudForPrivate(name, annotations[name]) {
			p.PrivateElsewhere = name
		}
	}
	return p
}

// Lookup finds the row of an annotation in any spelling, or of a bare key.
func (t *Table) Lookup(name string) (Row, bool) {
	if key, _, ok := t.Resolve(name); ok {
		return t.Row(key)
	}
	return t.Row(setting.Key(name))
}

func (t *Table) resolve(name string) (setting.Key, form) {
	key, spelt := setting.Key(name), current
	if suffix, ok := strings.CutPrefix(name, Prefix); ok {
		key = setting.Key(suffix)
	} else if suffix, ok := strings.CutPrefix(name, LegacyPrefix); ok {
		key, spelt = setting.Key(suffix), legacy
	} else if !strings.Contains(name, "/") {
		return "", 0
	}
	prefixed := key != setting.Key(name)
	if prefixed && strings.Contains(string(key), "/") {
		return "", 0
	}
	if _, ok := t.byKey[key]; ok && (key != TypeKey || spelt == current) {
		return key, spelt
	}
	plain := setting.Key(dashed(string(key)))
	if _, ok := t.byKey[plain]; ok && prefixed && plain != key && plain != TypeKey {
		return plain, camelCase
	}
	return "", 0
}

// dashed turns HealthCheckURI into health-check-uri, and SLBNetworkType into slb-network-type.
func dashed(camel string) string {
	var out strings.Builder
	runes := []rune(camel)
	for i, c := range runes {
		afterLower := i > 0 && unicode.IsLower(runes[i-1])
		endsAcronym := i > 0 && unicode.IsUpper(runes[i-1]) && i+1 < len(runes) && unicode.IsLower(runes[i+1])
		if unicode.IsUpper(c) && (afterLower || endsAcronym) {
			out.WriteByte('-')
		}
		out.WriteRune(unicode.ToLower(c))
	}
	return out.String()
}

func (r *Parser) read(p *Parsed, row Row, spelt form, raw string, hold Hold) {
	field := p.Field(row.Key)
	rule := row.For(r.kind)
	if rule == nil {
		if strings.TrimSpace(raw) != "" {
			p.Problems.Add(blocksIf(Restricts(row.Key, raw) && !hold(field, raw)), problem.NoEffect, field, "%s", r.wrongKind(row.Key))
		}
		return
	}
	if len(raw) > MaxValueBytes {
		p.Invalid = append(p.Invalid, row.Key)
		p.Problems.Add(problem.Blocks, problem.LimitExceeded, field, "the value has %d bytes; the limit is %d", len(raw), MaxValueBytes)
		return
	}
	if spelt == camelCase {
		if hold(field, raw) {
			p.Problems.Add(problem.Holds, problem.Adopted, field,
				"the official controller ignored this spelling, so it stays ignored; rename it to %s", Of(row.Key))
			return
		}
		p.Problems.Add(problem.Warns, problem.DeprecatedAnnotation, field,
			"this spelling is from an old version; rename it to %s", Of(row.Key))
	}

	value, err := rule.Type.Parse(raw)
	if rule.Official != nil && raw != "" {
		old := rule.Official(raw)
		if (err != nil || old != value) && hold(field, raw) {
			p.Problems.Add(problem.Holds, problem.Adopted, field,
				"the official controller read %s as %s, and that reading stays until the value is edited",
				setting.Quote(raw), setting.Show(old))
			value, err = old, nil
		}
	}
	switch {
	case err != nil && row.Key == TypeKey && !asksForPrivate("", raw):
		// Where this key is read at all, such a value has handed the Service to another controller.
		p.Problems.Add(problem.Warns, problem.NoEffect, field, "%v", err)
	case err != nil:
		p.Invalid = append(p.Invalid, row.Key)
		p.Problems.Add(problem.Blocks, problem.InvalidAnnotation, field, "%v", err)
	case value == "" && row.Key == setting.DomainExtensions && hold(field, raw):
		p.Problems.Add(problem.Holds, problem.Adopted, field, "the official controller ignored an empty value, so no domain is removed")
	case value != "" || rule.EmptyIsValue:
		p.Values[row.Key] = value
	}
}

func (r *Parser) wrongKind(key setting.Key) string {
	return fmt.Sprintf("does nothing on this kind of balancer (%s)%s", r.kind, Alternative(key))
}

// Restricts reports whether ignoring an annotation would let in clients that it is meant to keep out.
func Restricts(key setting.Key, raw string) bool {
	return key == setting.SecurityGroupIDs || (key == setting.ACLStatus || key == setting.CACert) && !IsOff(raw)
}

func blocksIf(blocks bool) problem.Effect {
	if blocks {
		return problem.Blocks
	}
	return problem.Warns
}

// Alternative points from a key that does nothing for a kind or protocol to what does the job there.
func Alternative(key setting.Key) string {
	switch key {
	case setting.ACLStatus, setting.ACLID:
		return "; remove it, and restrict access with spec.loadBalancerSourceRanges or " + string(setting.SecurityGroupIDs)
	case setting.SecurityGroupIDs:
		return "; remove it, and restrict access with spec.loadBalancerSourceRanges or " + string(setting.ACLID)
	case setting.CACert:
		return "; only the TCPSSL listeners of an NLB check client certificates"
	case setting.VSwitchID, setting.IP:
		return "; use " + string(setting.ZoneMaps)
	case setting.ZoneMaps:
		return "; for an NLB set spec.loadBalancerClass to alibabacloud.com/nlb"
	case setting.HealthCheckSwitch:
		return "; use " + string(setting.HealthCheckFlag)
	case setting.HealthCheckFlag:
		return "; for TCP and UDP use " + string(setting.HealthCheckSwitch)
	case setting.ForwardedProto, "xforwardedfor-slbport", "xforwardedfor-clientsrcport":
		return "; for TCP and UDP use " + string(setting.ProxyProtocol)
	case setting.StickySession:
		return "; for TCP use spec.sessionAffinity or " + string(setting.PersistenceTimeout)
	case setting.PersistenceTimeout:
		return "; for HTTP use " + string(setting.StickySession) + ", otherwise " + string(setting.Scheduler) + ": sch"
	case setting.CertID, TLSSecret:
		return "; name the TLS ports in " + string(ProtocolPort)
	}
	return ""
}

// holdHealthChecks keeps the official controller's habit of reading a group's health check only beside its flag.
func (r *Parser) holdHealthChecks(p *Parsed, hold Hold) {
	if p.Values.Has(setting.HealthCheckFlag) {
		return
	}
	for _, rule := range r.All(setting.Group) {
		value, set := p.Values[rule.Key]
		if set && len(rule.Needs) > 0 && rule.Needs[0].Key == setting.HealthCheckFlag && hold(p.Field(rule.Key), value) {
			delete(p.Values, rule.Key)
			p.Problems.Add(problem.Holds, problem.Adopted, p.Field(rule.Key),
				"the official controller ignored this without %s: on, so it stays ignored", setting.HealthCheckFlag)
		}
	}
}

// Word returns the value of an annotation that is one word, for the decisions that come before the kind of balancer is known.
func Word(annotations map[string]string, name string) string {
	return strings.ToLower(strings.Trim(annotations[name], " \t\r\n,"))
}
