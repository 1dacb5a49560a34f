package fields

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

const privateNames = string(annotation.PrivateDNSNames)

func TestPrivateNamesAreNoEditOfTheBalancer(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		web := r.Serve("web")
		r.Inherit(web)
		r.Start()
		r.Rest()
		r.StopListener(r.Listener(80))
		record := r.Get(web).Annotations[annotation.Record]
		for _, edit := range []rig.Edit{
			rig.Annotate(privateNames, "api"),
			rig.Annotate(privateNames, "*, in_valid", v1.LastAppliedConfigAnnotation, "{}"),
			rig.Annotate(privateNames, strings.Repeat("x", annotation.MaxValueBytes+1)),
			rig.Unannotate(privateNames),
		} {
			r.Cloud.ResetCalls()
			r.Apply(web, edit)
			r.Equal("calls", r.Calls(""), 0)
			r.Equal("the hash label fits", rig.HashMatches(r.Get(web)), true)
			r.ExpectNoWrite(r.AuditAndRest)
			r.Equal("the record", r.Get(web).Annotations[annotation.Record], record)
			r.ExpectTrue(web, rig.SettingsEffective)
		}
	})
}

func TestPrivateNamesHoldNothingUp(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		web := r.Serve("web", rig.Annotate(privateNames, "*"))
		r.ExpectTrue(web, rig.SettingsEffective)
		record := r.Get(web).Annotations[annotation.Record]
		for _, key := range []string{"private-dns-name", "port.80.private-dns-names", "clb.private-dns-names", "nlb.private-dns-names"} {
			r.Apply(web, rig.Annotate(annotation.OwnPrefix+key, "internal"))
			r.ExpectFalse(web, rig.SettingsEffective, "UnknownAnnotation", key, "did you mean "+privateNames, "one port or one kind")
			r.Equal("the record", r.Get(web).Annotations[annotation.Record], record)
			r.Apply(web, rig.Unannotate(annotation.OwnPrefix+key))
		}
	})
}

func TestPrivateNamesWithoutTheirController(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1, NoController: true}, func(r *rig.Rig) {
		r.StartWith(func(s *rig.Settings) { s.PrivateZone.Off = true })
		web := r.Serve("web")
		r.ExpectNoWrite(func() { r.Apply(web, rig.Annotate(privateNames, "api")) })
		r.ExpectFalse(web, rig.SettingsEffective, "NoEffect", privateNames, "without pvtz")
		r.Apply(web, rig.Unannotate(privateNames))
		r.ExpectTrue(web, rig.SettingsEffective)
	})
}
