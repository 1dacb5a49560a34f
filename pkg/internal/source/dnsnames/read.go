package dnsnames

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// virtualNodeZone starts the name of the zone that the virtual node add-on keeps. A cluster id follows.
const virtualNodeZone = "svc.cluster.local."

// Reading is the result of one read of the whole zone.
type Reading struct {
	// Name is empty if it is not known. NameErr says why.
	Name    string
	NameErr error
	Records []pvtz.Record
	// Problem is what is wrong with the zone, or nil. Unless it only warns, there are no records, and nothing may be planned from them.
	Problem *problem.Problem
}

// Whole reports whether the records were read.
func (r Reading) Whole() bool { return r.Problem == nil || r.Problem.Effect == problem.Warns }

// Read reads the zone. The name is the one that an earlier read has found, if any.
func Read(ctx context.Context, client *pvtz.Client, settings config.Settings, name string) Reading {
	id := settings.PrivateZone.ID
	if id == "" {
		return Reading{Problem: new(problem.New(problem.Blocks, problem.PrivateZoneNotFound, "privateZoneId",
			"is not set, so no name is published; set it in the cloud config, or take pvtz out of --controllers"))}
	}
	reading := Reading{Name: name}
	zone, err := client.Zone(ctx)
	switch {
	case pvtz.IsNoZone(err), err != nil && !openapi.IsDefinite(err) && name == "":
		return Reading{Problem: new(ProblemOf(err, id))}
	case err != nil:
		reading.NameErr = err
	default:
		reading.Name = zone.Name
	}
	if cluster, ok := strings.CutPrefix(reading.Name, virtualNodeZone); ok && !strings.Contains(cluster, ".") {
		return Reading{Name: reading.Name, Problem: new(problem.New(problem.Blocks, problem.PrivateZoneReserved, "privateZoneId",
			"%s is the zone %s of the virtual node add-on, which is left alone; name a zone of your own", id, reading.Name))}
	}
	if err == nil && !slices.Contains(zone.VPCs, settings.VPCID) {
		reading.Problem = new(problem.New(problem.Warns, problem.PrivateZoneNotBound, "privateZoneId",
			"the zone %s (%s) is not bound to the cluster's VPC %s, so its names do not resolve there; bind it", zone.Name, id, settings.VPCID))
	}
	reading.Records, err = client.Records(ctx)
	if err != nil {
		return Reading{Problem: new(ProblemOf(err, id))}
	}
	return reading
}

// ProblemOf words a failed call. It blocks if the zone is not there.
func ProblemOf(err error, zoneID string) problem.Problem {
	switch {
	case pvtz.IsNoZone(err):
		return problem.New(problem.Blocks, problem.PrivateZoneNotFound, "privateZoneId",
			"the account has no private zone with the id %q; correct the cloud config: %v", zoneID, err)
	case openapi.IsPermission(err):
		return problem.New(problem.Fails, problem.PrivateZoneForbidden, "", "%v", err)
	}
	return problem.New(problem.Fails, problem.PrivateZoneFailed, "", "%v", err)
}

// Survey reads the zone once, and plans every stem as a controller that starts now would. It writes nothing.
// The owners must be those of all namespaces. There are no plans unless the reading is whole.
func Survey(ctx context.Context, api *openapi.Client, book *Book, owners []*v1.Service) (Reading, []Plan) {
	reading := Read(ctx, pvtz.New(api, book.Settings.PrivateZone.ID), book.Settings, "")
	return reading, book.PlanAll(reading, owners)
}

// PlanAll is Survey for a reading that has been made.
func (b *Book) PlanAll(reading Reading, owners []*v1.Service) []Plan {
	if !reading.Whole() {
		return nil
	}
	for _, owner := range owners {
		b.SetOwner(owner)
	}
	b.SetZone(reading.Name, reading.Records)
	var plans []Plan
	for _, stem := range b.Stems() {
		plans = append(plans, b.Plan(stem))
	}
	return plans
}
