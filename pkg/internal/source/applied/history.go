package applied

import (
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// History is the record as the engine takes it.
func (r Record) History() model.History {
	history := model.History{
		InstanceID: r.Instance, Creating: r.Creating != "", Complete: r.Hash != "", Adopted: r.Adopted, Rebuilt: r.Notes.Rebuilt,
		// The note has whole seconds, and comes from another machine's clock.
		ConfiguredAt: time.Unix(r.Notes.ConfiguredAt+1, 0),
		Settings:     r.Settings, Tags: r.Tags, SharedGroups: r.SharedGroups,
		Firewall: r.Firewall, Certificates: r.Certificates, ElasticIP: r.ElasticIP,
		Protections: r.Notes.Protections, RecentResets: r.Notes.RecentResets(), Formers: r.Notes.Formers,
	}
	for _, l := range r.Notes.Displaced {
		history.Displaced = append(history.Displaced, model.Listener{
			Port:        model.Port{Protocol: l.Protocol, Number: l.Port, End: l.End},
			Description: l.Description, GroupID: l.Group, RedirectTo: l.RedirectTo, Settings: l.Settings,
		})
	}
	return history
}

// Listeners gives displaced listeners the form in which they are stored.
func Listeners(listeners []model.Listener) []Listener {
	var stored []Listener
	for _, l := range listeners {
		stored = append(stored, Listener{Protocol: l.Protocol, Port: l.Number, End: l.End,
			Description: l.Description, Group: l.GroupID, RedirectTo: l.RedirectTo, Settings: l.Settings})
	}
	return stored
}
