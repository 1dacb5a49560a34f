package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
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
	prepare func(*subject, *v1.Service)
}

// value is a text as annotated, and as the cloud then shows it.
type value struct{ typed, cloud string }

func same(text string) value { return value{text, text} }

// probe looks at a setting in the cloud.
type probe struct {
	// on lists the protocols that have the setting. With it, the Service gets a listener of every protocol.
	on string
	// read returns the value by protocol, or under "" if there is just one.
	read func(*subject) map[string]string
	// edit changes it at the console, and drifted is how the audit names it if not by the annotation's key.
	edit    func(s *subject, cloudValue string)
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

func cells(kind rig.Kind) []cell {
	if kind == rig.CLB {
		return slices.Concat(clbInstanceCells(), clbListenerCells(), sharedCells(rig.CLB))
	}
	return slices.Concat(nlbInstanceCells(), nlbListenerCells(), nlbGroupCells(), sharedCells(rig.NLB))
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
	for _, kind := range []rig.Kind{rig.CLB, rig.NLB} {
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
				rig.SampleIfShort(t, 12)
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
func (c cell) runBothWays(t *testing.T, kind rig.Kind) {
	withFeatures := func(o *rig.ProviderOptions) {
		o.Settings.Features.IPv6DualStack = true
		o.Settings.Features.LoadBalancerTypeAnnotation = true
	}
	var throughApply []string
	bothWays(t, kind, func(r *subject) {
		conditions := c.run(r)
		if !r.replacing {
			throughApply = conditions
		} else if throughApply != nil {
			r.Equal("the conditions, compared with those through an apply", conditions, throughApply)
		}
	}, withFeatures)
}

// run follows an annotation through its life, and returns the conditions at each stage.
func (c cell) run(r *subject) (conditions []string) {
	t := r.T
	c.create(r, c.key)
	instance, atFirst := r.BalancerID(r.Web), c.read(r)
	want := func(when, cloudValue string) {
		t.Helper()
		wanted := maps.Clone(atFirst) // Listeners of other protocols stay as they are.
		for protocol := range strings.SplitSeq(c.on, " ") {
			wanted[protocol] = r.expand(cloudValue)
		}
		r.Equal("the cloud "+when, c.read(r), wanted)
		r.expectQuietAudit()
		conditions = append(conditions, when+": "+r.conditions())
	}
	expectWell := func() {
		t.Helper()
		r.expectReady()
		if !c.idles {
			r.ExpectTrue(r.Web, rig.SettingsEffective)
		}
	}
	expectWell()
	want("after the creation", c.first.cloud)

	if c.edit != nil {
		c.drift(r)
		want("after the repair", c.first.cloud)
	}

	r.annotate(c.key, c.second.typed)
	switch c.change {
	case applied:
		expectWell()
		want("after the change", c.second.cloud)
	case refused:
		r.expectRefusal("ImmutableSetting")
		r.expectWrites()
		want("after the refused change", c.first.cloud)
	case ignored:
		r.expectWarning("ImmutableSetting", c.key)
		want("after the ignored change", c.first.cloud)
	}
	r.annotate(c.key, c.first.typed)
	expectWell()
	want("after the change back", c.first.cloud)

	r.update(rig.Unannotate(c.key))
	if c.removal.reset {
		want("after the removal", c.removal.to)
	} else {
		want("after the removal", c.first.cloud)
	}
	switch { // These come after an audit, as they must last.
	case c.removal.refusal != "":
		r.expectRefusal(c.removal.refusal, c.key)
	case c.removal.warning != "":
		r.expectWarning("", c.key+": was removed")
		r.expectEvent(v1.EventTypeWarning, c.removal.warning, c.key)
	default:
		expectWell()
	}
	if !c.replaces {
		r.Equal("the instance", r.BalancerID(r.Web), instance)
	}

	if c.key == "type" || strings.Contains(c.key, "/") {
		return conditions
	}
	next := c.first
	if c.change != applied {
		r.Delete(r.Web)
		c.create(r, legacyPrefix+c.key)
	} else {
		if !c.removal.reset {
			next = c.second
		}
		r.annotate(legacyPrefix+c.key, next.typed)
	}
	expectWell()
	want("under the legacy prefix", next.cloud)
	return conditions
}

func (c cell) create(r *subject, key string) {
	r.create(func(web *v1.Service) {
		if c.on != "" && r.Kind == rig.CLB {
			rig.Ports(rig.TCP(80), rig.UDP(53), rig.TCP(8080), rig.TCP(443))(web)
			r.with("protocol-port", "http:8080,https:443", "cert-id", "{cert1}")(web)
		} else if c.on != "" {
			rig.Ports(rig.TCP(80), rig.UDP(53), rig.TCP(443))(web)
			r.with("protocol-port", "tcpssl:443", "cert-id", "{cert1}")(web)
		}
		r.with(c.with...)(web)
		r.with(key, c.first.typed)(web)
		if c.prepare != nil {
			c.prepare(r, web)
		}
	})
}

// drift puts the second value in from outside, and expects the audit to name it in each place.
func (c cell) drift(r *subject) {
	r.T.Helper()
	c.edit(r, r.expand(c.second.cloud))
	r.Audit()
	named := r.expand(fmt.Sprintf("%s: wanted %s, found %s", c.key, c.first.typed, c.second.typed))
	if c.drifted != "" {
		named = r.expand(c.drifted)
	}
	r.Expect(r.Web, rig.InSync, metav1.ConditionTrue, "DriftRepaired", named)
	r.expectEvent(v1.EventTypeWarning, "DriftRepaired", named)
	r.Equal("how often the drift is named", strings.Count(r.Events(r.Web, "DriftRepaired")[0].Message, named),
		len(strings.Split(c.on, " ")))
}

// one is a probe for a setting that exists once.
func one(read func(*subject) string) probe {
	return probe{read: func(r *subject) map[string]string { return map[string]string{"": read(r)} }}
}

func (p probe) editedBy(edit func(r *subject, cloudValue string)) probe {
	p.edit = edit
	return p
}

// setBy edits an instance with one parameter of one action.
func (p probe) setBy(action, param string, more ...string) probe {
	return p.editedBy(func(r *subject, cloudValue string) {
		r.console(action, append([]string{"LoadBalancerId", r.BalancerID(r.Web), param, cloudValue}, more...)...)
	})
}

// equal is for the tests of the table itself, which have no rig.
func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	diff := cmp.Diff(want, got)
	if diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
