package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// cell is what one annotation should do on one kind. It takes nothing from the annotation table.
type cell struct {
	key string
	probe
	// first is not the default. Where there is no other value, second is empty, which counts as absent.
	first, second value
	change        change
	removal       removal
	// with holds the annotations that it needs, as pairs.
	with []string
	// idles is set if some of those have no effect beside some of its values, which is reported.
	idles bool
	// prepare runs before the Service is created, and may change it.
	prepare func(*scene, *v1.Service)
}

// value is a text as annotated, and as the cloud then shows it.
type value struct{ typed, cloud string }

func same(text string) value { return value{text, text} }

// probe looks at a setting in the cloud.
type probe struct {
	// on lists the protocols that have the setting. With it, the Service gets a listener of every protocol.
	on string
	// read returns the value by protocol, or under "" if there is just one.
	read func(*scene) map[string]string
	// edit changes it at the console, and drifted is how the audit names it if not by the annotation's key.
	edit    func(s *scene, cloudValue string)
	drifted string
	// replaces is set if looking may give the Service another instance.
	replaces bool
}

type change int

const (
	applied change = iota
	refused
	ignored
)

// removal is what the cloud and the Service show once the annotation is gone.
type removal struct {
	// to is the value after a reset. Without a reset, the first value stays.
	reset bool
	to    string
	// warning and refusal are the reasons in the conditions, if any.
	warning, refusal string
}

func resetTo(cloudValue string) removal { return removal{reset: true, to: cloudValue} }

func kept() removal { return removal{warning: "SettingKept"} }

// required is for a setting that another one cannot do without.
func required() removal { return removal{refusal: "InvalidAnnotation"} }

func cells(kind alibaba.Kind) []cell {
	if kind == clb {
		return slices.Concat(clbInstanceCells(), clbListenerCells(), sharedCells(clb))
	}
	return slices.Concat(nlbInstanceCells(), nlbListenerCells(), nlbGroupCells(), sharedCells(nlb))
}

func TestTheTableHasTheOfficialKeys(t *testing.T) {
	t.Parallel()
	counts := map[string]int{}
	table := annotation.NewTable()
	for _, row := range table.Rows() {
		if !strings.HasPrefix(annotation.Of(row.Key), prefix) {
			continue
		}
		// The key type is the one that has no legacy spelling, and it only ever selects an NLB.
		if _, ok := table.Lookup(legacyPrefix + string(row.Key)); ok {
			counts["under both prefixes"]++
			if row.CLB != nil {
				counts["CLB"]++
			}
		}
		if row.NLB != nil {
			counts["NLB"]++
		}
	}
	equal(t, "the numbers of keys", map[string]int{"under both prefixes": 83, "CLB": 66, "NLB": 53}, counts)
}

func TestMatrix(t *testing.T) {
	t.Parallel()
	for _, kind := range []alibaba.Kind{clb, nlb} {
		unused := map[string]cell{}
		for _, c := range cells(kind) {
			unused[c.key] = c
		}
		for _, row := range annotation.NewTable().Rows() {
			rule := row.For(kind)
			if rule == nil {
				continue
			}
			c, found := unused[string(row.Key)]
			delete(unused, c.key)
			t.Run(string(kind)+"/"+string(row.Key[strings.LastIndex(string(row.Key), "/")+1:]), func(t *testing.T) {
				t.Parallel()
				if !found {
					t.Fatal("the table has this annotation, but the matrix has no cell for it")
				}
				c.checkDescription(t, rule)
				c.runBothWays(t, kind)
			})
		}
		if len(unused) > 0 {
			t.Errorf("the table lacks %v for the kind %s", slices.Sorted(maps.Keys(unused)), kind)
		}
	}
}

// checkDescription holds the reference page to the behaviour that the cell proves.
func (c cell) checkDescription(t *testing.T, rule *setting.Rule) {
	t.Helper()
	d := annotation.Describe(rule)
	equal(t, "whether a removal is documented to reset", c.removal.reset, d.Removal == "reset")
	equal(t, "whether a change is documented to be refused", c.change == refused, d.Change == "refused")
	equal(t, "whether a change is documented to be ignored", c.change == ignored, strings.HasPrefix(d.Change, "ignored"))
	if d.Protocols != "" && d.Protocols != "all" {
		equal(t, "the documented protocols", c.on, strings.ToLower(strings.ReplaceAll(d.Protocols, ",", "")))
	}
	onResource := rule.Scope == setting.Instance || rule.Scope == setting.Listener || rule.Scope == setting.Group
	if onResource && rule.Change == setting.Mutable && c.edit == nil {
		t.Fatal("the setting can change, but the cell does not test its drift")
	}
}

// runBothWays expects the same of a replace as of an apply: in the cloud, and in every condition at every stage.
func (c cell) runBothWays(t *testing.T, kind alibaba.Kind) {
	withFeatures := func(o *loadbalancer.Options) {
		o.Settings.Features.IPv6DualStack = true
		o.Settings.Features.LoadBalancerTypeAnnotation = true
	}
	var throughApply []string
	bothWays(t, kind, func(t *testing.T, s *scene) {
		conditions := c.run(s)
		if !s.replacing {
			throughApply = conditions
		} else if throughApply != nil {
			equal(t, "the conditions, compared with those through an apply", throughApply, conditions)
		}
	}, withFeatures)
}

// run follows an annotation through its life, and returns the conditions at each stage.
func (c cell) run(s *scene) (conditions []string) {
	t := s.t
	c.create(s, c.key)
	instance, atFirst := s.instanceID(), c.read(s)
	want := func(when, cloudValue string) {
		t.Helper()
		wanted := maps.Clone(atFirst) // Listeners of other protocols stay as they are.
		for protocol := range strings.SplitSeq(c.on, " ") {
			wanted[protocol] = s.expand(cloudValue)
		}
		equal(t, "the cloud "+when, wanted, c.read(s))
		s.wantQuietAudit()
		conditions = append(conditions, when+": "+s.conditions())
	}
	wantWell := func() {
		t.Helper()
		if s.wantReady(); !c.idles {
			s.Expect(s.web, service.SettingsEffective, metav1.ConditionTrue, "")
		}
	}
	wantWell()
	want("after the creation", c.first.cloud)

	if c.edit != nil {
		c.drift(s)
		want("after the repair", c.first.cloud)
	}

	s.annotate(c.key, c.second.typed)
	switch c.change {
	case applied:
		wantWell()
		want("after the change", c.second.cloud)
	case refused:
		s.wantRefusal("ImmutableSetting")
		s.wantWrites()
		want("after the refused change", c.first.cloud)
	case ignored:
		s.wantWarning("ImmutableSetting", c.key)
		want("after the ignored change", c.first.cloud)
	}
	s.annotate(c.key, c.first.typed)
	wantWell()
	want("after the change back", c.first.cloud)

	s.update(rig.Unannotate(c.key))
	if c.removal.reset {
		want("after the removal", c.removal.to)
	} else {
		want("after the removal", c.first.cloud)
	}
	switch { // These come after an audit, as they must last.
	case c.removal.refusal != "":
		s.wantRefusal(c.removal.refusal, c.key)
	case c.removal.warning != "":
		s.wantWarning("", c.key+": was removed")
		s.wantEvent(v1.EventTypeWarning, c.removal.warning, c.key)
	default:
		wantWell()
	}
	if !c.replaces {
		equal(t, "the instance", instance, s.instanceID())
	}

	if c.key == "type" || strings.Contains(c.key, "/") {
		return conditions
	}
	next := c.first
	if c.change != applied {
		s.Delete(s.web)
		c.create(s, legacyPrefix+c.key)
	} else {
		if !c.removal.reset {
			next = c.second
		}
		s.annotate(legacyPrefix+c.key, next.typed)
	}
	wantWell()
	want("under the legacy prefix", next.cloud)
	return conditions
}

func (c cell) create(s *scene, key string) {
	s.create(func(web *v1.Service) {
		if c.on != "" && s.kind == clb {
			rig.Ports(rig.TCP(80), rig.UDP(53), rig.TCP(8080), rig.TCP(443))(web)
			s.with("protocol-port", "http:8080,https:443", "cert-id", "{cert1}")(web)
		} else if c.on != "" {
			rig.Ports(rig.TCP(80), rig.UDP(53), rig.TCP(443))(web)
			s.with("protocol-port", "tcpssl:443", "cert-id", "{cert1}")(web)
		}
		s.with(c.with...)(web)
		s.with(key, c.first.typed)(web)
		if c.prepare != nil {
			c.prepare(s, web)
		}
	})
}

// drift puts the second value in from outside, and expects the audit to name it in each place.
func (c cell) drift(s *scene) {
	s.t.Helper()
	c.edit(s, s.expand(c.second.cloud))
	s.Audit()
	named := s.expand(fmt.Sprintf("%s: wanted %s, found %s", c.key, c.first.typed, c.second.typed))
	if c.drifted != "" {
		named = s.expand(c.drifted)
	}
	s.Expect(s.web, service.InSync, metav1.ConditionTrue, "DriftRepaired", named)
	s.wantEvent(v1.EventTypeWarning, "DriftRepaired", named)
	equal(s.t, "how often the drift is named", len(strings.Split(c.on, " ")), strings.Count(s.Events(s.web, "DriftRepaired")[0].Message, named))
}

// one is a probe for a setting that exists once.
func one(read func(*scene) string) probe {
	return probe{read: func(s *scene) map[string]string { return map[string]string{"": read(s)} }}
}

func (p probe) editedBy(edit func(s *scene, cloudValue string)) probe {
	p.edit = edit
	return p
}

// setBy edits an instance with one parameter of one action.
func (p probe) setBy(action, param string, more ...string) probe {
	return p.editedBy(func(s *scene, cloudValue string) {
		s.console(action, append([]string{"LoadBalancerId", s.instanceID(), param, cloudValue}, more...)...)
	})
}
