package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// This file checks the private zone, for a controller that runs pvtz.

const zonePolicyRemedy = "add it to the RAM policy, as in cloud-config/ram-policy.json"

// zonePermission is an action, and what is lost without it.
type zonePermission struct {
	action   openapi.Action
	optional bool
	loss     string
}

func zonePermissions() []zonePermission {
	return []zonePermission{
		{pvtz.ListRecords, false, "no name is published"},
		{pvtz.AddRecord, false, "no record is added"},
		{pvtz.DeleteRecord, false, "old records stay"},
		{pvtz.DescribeZone, true, "new SRV targets lack the zone's name, a name of your own cannot have dots, " +
			"and the zone's binding to the VPC is not checked"},
		{pvtz.UpdateRecord, true, "a change to or from a CNAME has a gap, and a new TTL reaches only new records"},
	}
}

func (c *cloudDoctor) checkPrivateZone(ctx context.Context) {
	if c.cloud.Settings.ClusterID == config.DefaultClusterID {
		c.note(Warning, "give each cluster an id of its own, as docs/configuration.md describes",
			"the cluster id is the default, %q, so clusters that share the zone take each other's records for their own, "+
				"and those of a Service that is deleted while no controller runs stay", config.DefaultClusterID)
	}
	survey, err := c.Survey(c.cloud)
	if err != nil {
		c.note(Warning, "run this as a user who may list Services and EndpointSlices in all namespaces", "the zone was not checked: %v", err)
		return
	}
	before := len(c.checks)
	c.checkReading(ctx, survey.Reading)
	if !survey.Whole() {
		return
	}
	waiting := 0
	for _, plan := range survey.Plans() {
		waiting += len(plan.Changes)
	}
	c.checkZoneRefusals(ctx, waiting)
	if len(c.checks) == before {
		c.note(OK, "", "%s is bound to %s, and has %s, with %d to change",
			survey.Name, c.cloud.Settings.VPCID, terminal.Count(len(survey.Records), "record"), waiting)
	}
	c.note(Skipped, "", "writes were not tried: the role needs %s and %s, and should have %s",
		pvtz.AddRecord, pvtz.DeleteRecord, pvtz.UpdateRecord)
}

func (c *cloudDoctor) checkReading(ctx context.Context, reading dnsnames.Reading) {
	const seeGuide = "see docs/private-zone.md"
	switch found := reading.Problem; {
	case found == nil:
	case found.Reason == problem.PrivateZoneForbidden:
		c.noteDenied(pvtz.ListRecords)
		// A failed reading does not tell how the other read went.
		_, reading.NameErr = pvtz.New(c.cloud.API, c.cloud.Settings.PrivateZone.ID).Zone(ctx)
	case found.Reason == problem.PrivateZoneFailed:
		c.note(Failed, "check that PrivateZone is activated, and its endpoint within reach", "%v", found)
	default:
		c.note(Failed, seeGuide, "%v", found)
	}
	if openapi.IsPermission(reading.NameErr) {
		c.noteDenied(pvtz.DescribeZone)
	} else if reading.NameErr != nil {
		c.note(Warning, "try again", "the zone's name and its binding to the VPC could not be read: %v", reading.NameErr)
	}
}

func (c *cloudDoctor) noteDenied(action openapi.Action) {
	all := zonePermissions()
	permission := all[slices.IndexFunc(all, func(p zonePermission) bool { return p.action == action })]
	c.note(permission.status(), zonePolicyRemedy, "%s is denied, so %s", action, permission.loss)
}

func (p zonePermission) status() Status {
	if p.optional {
		return Warning
	}
	return Failed
}

// checkZoneRefusals passes on what the controller has been refused, with its own credential.
// An event outlasts its cause, so it fails the check only while records wait for a change.
func (c *cloudDoctor) checkZoneRefusals(ctx context.Context, waiting int) {
	reason := string(problem.PrivateZoneForbidden)
	events, err := c.Client.CoreV1().Events(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + reason})
	if err != nil {
		c.note(Warning, "run this as a user who may list Events in all namespaces",
			"cannot tell whether the controller was refused a call: %v", err)
		return
	}
	slices.SortFunc(events.Items, func(a, b v1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	for _, permission := range zonePermissions() {
		i := slices.IndexFunc(events.Items, func(event v1.Event) bool {
			return event.Reason == reason && strings.Contains(event.Message, permission.action.Name())
		})
		if i < 0 {
			continue
		}
		at := events.Items[i].LastTimestamp.UTC().Format(time.RFC3339)
		if waiting == 0 {
			c.note(Warning, "if you have not yet, "+zonePolicyRemedy,
				"the controller was refused %s at %s, though no record waits now; without it, %s", permission.action, at, permission.loss)
			continue
		}
		c.note(permission.status(), zonePolicyRemedy, "the controller was refused %s at %s, so %s", permission.action, at, permission.loss)
	}
}
