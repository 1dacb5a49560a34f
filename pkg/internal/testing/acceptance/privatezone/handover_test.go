package privatezone

import (
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// Anyone can write another's address into an external name or an EndpointSlice.
func TestCopyOfTheHoldersAddressWinsNoNameAtARestart(t *testing.T) {
	type row struct {
		holder   rig.Edit
		headless bool
	}
	rig.Each(t, map[string]row{
		"an external name copies a cluster IP":     {holder: rig.ClusterIP("172.16.0.1")},
		"an endpoint copies a cluster IP":          {holder: rig.ClusterIP("172.16.0.1"), headless: true},
		"an external name copies an external name": {holder: rig.ExternalName("172.16.0.1")},
	}, func(t *testing.T, row row) {
		run(t, func(s site) {
			older := s.create("db", rig.ExternalName("192.0.2.9"), inNamespace("other"))
			holder := s.create("web", row.holder, rig.Claim("api"))
			name := s.watch("api")
			if row.headless {
				s.SetEndpoints(older, hosts("172.16.0.1")...)
				s.Apply(older, rig.Claim("api"), rig.Headless)
			} else {
				s.Apply(older, rig.Claim("api"), rig.ExternalName("172.16.0.1"))
			}
			s.Restart()
			s.Apply(older, rig.ExternalName("192.0.2.9"))
			s.Equal("the answers", history(name), []string{"172.16.0.1"})
			s.Equal("the holder's warnings", s.Events(holder, "PrivateNameTaken"), []rig.Event{})
		})
	})
}

func TestClaimOfATakenOverServicesNameOwnsItsRecords(t *testing.T) {
	rig.Each(t, map[string]string{"another address": "192.0.2.2", "the same address": "192.0.2.1", "an alias": "db.example.com"},
		func(t *testing.T, target string) {
			prepare(t, func(s site) {
				s.seed(rig.OfficialRemark, db+" A 192.0.2.1")
				former := s.Create(rig.Service(rig.CLB, "db", rig.ExternalName("192.0.2.1")))
				s.Restart()
				heir := s.create("web", rig.ExternalName(target), rig.Claim(db))
				s.Remove(former)
				s.expectAtRest()
				s.expectProblems(nil)
				s.Equal("the remark", s.record(db).Remark, rig.Remark)
				s.Remove(heir)
				s.ExpectZone()
			})
		})
}

// The address of a Service that is gone may be given to anyone.
func TestNameLeavesItsFormerHolderThoughTheNextCannotPublishIt(t *testing.T) {
	type row struct {
		edits   []rig.Edit
		foreign []string
	}
	rig.Each(t, map[string]row{
		"it is paused":                  {edits: []rig.Edit{rig.ExternalName("192.0.2.2"), rig.Annotate(paused, "true")}},
		"it is an alias of the name":    {edits: []rig.Edit{rig.ExternalName(rig.FullName("api"))}},
		"its alias meets a foreign TXT": {[]rig.Edit{rig.ExternalName("db.example.com")}, []string{"api TXT hello"}},
		"it meets a foreign address":    {[]rig.Edit{rig.ExternalName("192.0.2.2")}, []string{"api A 198.51.100.1"}},
	}, func(t *testing.T, row row) {
		run(t, func(s site) {
			holder := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("api"))
			s.create("db", append(row.edits, rig.Claim("api"))...)
			s.seed("", row.foreign...)
			s.Audit()
			s.Remove(holder)
			s.Equal("the records", s.linesAt("api"), row.foreign)
			s.expectAtRest()
		})
	})
}

func (s site) linesAt(name string) (lines []string) {
	for _, record := range s.records() {
		if record.Name == name {
			lines = append(lines, record.String())
		}
	}
	return lines
}
