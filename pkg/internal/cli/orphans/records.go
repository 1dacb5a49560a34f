package orphans

import (
	"cmp"
	"context"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// readZone returns nil without pvtz, and if the zone cannot be used. No other orphan depends on its records.
func (f *Finder) readZone(ctx context.Context) *dnsnames.Reading {
	if f.Zone == nil {
		return nil
	}
	reading := dnsnames.Read(ctx, f.Zone, f.Settings, "")
	if !reading.Whole() {
		f.ZoneProblem = reading.Problem
		return nil
	}
	return &reading
}

// staleRecords lists those of the names without an owner. The ones that a starting controller would delete are proven to be left over.
func (f *Finder) staleRecords(ctx context.Context, reading *dnsnames.Reading, live *cluster) (stale []Orphan, err error) {
	if reading == nil {
		return nil, nil
	}
	listing, err := preview.List(ctx, f.Client, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	book := dnsnames.NewBook(dnsnames.Options{Settings: f.Settings}, listing.SlicesOf)
	book.GatewaysUnknown = live.gatewaysHidden
	for _, plan := range book.PlanAll(*reading, live.all) {
		if plan.Owner != nil {
			continue
		}
		for _, change := range plan.Changes {
			stale = append(stale, recordOrphan(plan.Stem, change.Old, ""))
		}
		for _, record := range plan.Leftovers {
			stale = append(stale, recordOrphan(plan.Stem, record, f.doubtAbout(record, live)))
		}
	}
	return stale, nil
}

func (f *Finder) doubtAbout(record pvtz.Record, live *cluster) string {
	switch {
	case record.Remark == dnsnames.OfficialRemark:
		return "it has the official controller's remark, which names no cluster"
	case f.Settings.ClusterID == config.DefaultClusterID:
		return "its remark has the default cluster id, which other clusters may share"
	case live.gatewaysHidden:
		return "it may be a Gateway's, and you may not list those"
	}
	return "it leads to a Service or Gateway that is paused, or has a mistake in private-dns-names"
}

func recordOrphan(stem string, record pvtz.Record, keptBecause string) Orphan {
	orphan := Orphan{Type: "DNS " + string(record.Type) + " record", ID: strconv.FormatInt(record.ID, 10), Name: record.Name,
		Address: record.Value, Owner: record.Remark, KeptBecause: keptBecause, record: &record}
	if service, ok := dnsnames.ServiceAt(stem); ok {
		orphan.Service = service.String()
	}
	return orphan
}

// IsRecord reports whether the orphan is in the private zone.
func (o Orphan) IsRecord() bool { return o.record != nil }

// deleteRecord leaves that of a Service which has come back since the search.
func (f *Finder) deleteRecord(ctx context.Context, record pvtz.Record) error {
	if service, ok := dnsnames.ServiceAt(record.Name); ok {
		_, err := f.Client.CoreV1().Services(service.Namespace).Get(ctx, service.Name, metav1.GetOptions{})
		if !apierrors.IsNotFound(err) {
			return cmp.Or(err, errChanged)
		}
	}
	return f.Zone.Delete(ctx, record.ID)
}
