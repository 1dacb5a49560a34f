package stored

import (
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

var writeNew = flag.Bool("stored.write", false, "write the files of samples that have none")

func TestSamplesUseEveryAnnotation(t *testing.T) {
	for _, kind := range []alibaba.Kind{clb, nlb} {
		for _, row := range annotation.NewTable().Rows() {
			uses := func(s sample) bool { return s.kind == kind && s.has(string(row.Key)) }
			if row.For(kind) != nil && !slices.ContainsFunc(samples(), uses) {
				t.Errorf("no %s sample has the annotation %s; add a new sample", kind, row.Key)
			}
		}
	}
}

func TestWhatIsStoredStaysTheSame(t *testing.T) {
	forSamples(t, steadySamples(), func(w world) {
		w.build()
		w.expectGolden(w.describeStored())
	})
}

func (w world) expectGolden(stored string) {
	w.T.Helper()
	if *writeNew {
		w.save(stored)
	}
	want := string(w.read(w.name + ".golden"))
	w.Equal("what is stored", strings.Split(stored, "\n"), strings.Split(want, "\n"))
}

var generatedID = regexp.MustCompile(`\b(lb|nlb|sg)-[a-z2-7]{20}\b`)

// withoutGeneratedIDs puts a fixed word in place of each id that the cloud made up.
func withoutGeneratedIDs(text string) string { return generatedID.ReplaceAllString(text, "$1-new") }

func (w world) describeStored() string {
	lines := slices.Concat(w.describeService(), describeCloud(w.Cloud.Snapshot()))
	return withoutGeneratedIDs(strings.Join(lines, "\n") + "\n")
}

func (w world) describeService() []string {
	service := w.service()
	w.Equal("the hash label", service.Labels[rig.HashLabel], applied.Hash(service))
	// The label covers the record and so the instance's id. What can be pinned is its value for a fixed id.
	service.Annotations[rig.RecordAnnotation] = withoutGeneratedIDs(service.Annotations[rig.RecordAnnotation])
	service.Labels[rig.HashLabel] = applied.Hash(service)

	lines := []string{"record " + service.Annotations[rig.RecordAnnotation]}
	for _, finalizer := range service.Finalizers {
		lines = append(lines, "finalizer "+finalizer)
	}
	for _, key := range slices.Sorted(maps.Keys(service.Labels)) {
		lines = append(lines, "label "+key+"="+service.Labels[key])
	}
	return lines
}

// describeCloud lists the names, descriptions and tags by which a later release must know what is ours.
func describeCloud(s sim.Snapshot) []string {
	var lines []string
	add := func(what, name string, tags map[string]string) {
		line := fmt.Sprintf("%s %q", what, name)
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			line += " " + key + "=" + tags[key]
		}
		lines = append(lines, line)
	}
	for _, instance := range s.CLBs {
		add("instance", instance.Name, instance.Tags)
	}
	for _, instance := range s.NLBs {
		add("instance", instance.Name, instance.Tags)
	}
	for _, listener := range rig.Listeners(s) {
		add(fmt.Sprint("listener ", listener.Protocol, " ", listener.Port), listener.Description, listener.Tags)
	}
	for _, group := range rig.Groups(s) {
		add("group", group.Name, group.Tags)
		for _, backend := range group.Backends {
			add(fmt.Sprint("backend ", backend.Type, " ", backend.Port), backend.Description, nil)
		}
	}
	for _, acl := range s.ACLs {
		add("access list", acl.Name, acl.Tags)
		for _, entry := range acl.Entries {
			add("access list entry "+entry.CIDR, entry.Comment, nil)
		}
	}
	for _, group := range s.SecurityGroups {
		add("security group", group.Name, group.Tags)
		add("security group description", group.Description, nil)
		for _, rule := range group.Rules {
			add("security group rule "+rule.Policy+" "+rule.Source, rule.Description, nil)
		}
	}
	for _, certificate := range s.Certificates {
		add("certificate", certificate.Name, certificate.Tags)
	}
	for _, eip := range s.EIPs {
		if !eip.Managed {
			add("elastic IP "+eip.Address, eip.Name, eip.Tags)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
