package clb

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

type domain struct {
	ID            string `json:"DomainExtensionId"`
	Domain        string
	CertificateID string `json:"ServerCertificateId"`
}

func (d *Driver) domains(ctx context.Context, instanceID string, port int32) ([]domain, error) {
	var reply struct {
		DomainExtensions struct{ DomainExtension []domain }
	}
	err := d.read(ctx, describeDomains, openapi.Params{"LoadBalancerId": instanceID, "ListenerPort": wire.Number(port)}, &reply)
	return reply.DomainExtensions.DomainExtension, err
}

func domainsValue(domains []domain) string {
	items := make([]string, len(domains))
	for i, d := range domains {
		items[i] = strings.ToLower(d.Domain) + ":" + d.CertificateID
	}
	return setting.Set(items)
}

// certificatesByDomain reads the items of domain-extensions.
func certificatesByDomain(settings setting.Settings) map[string]string {
	certificates := map[string]string{}
	for _, item := range settings.List(setting.DomainExtensions) {
		name, id, _ := strings.Cut(item, ":")
		certificates[name] = id
	}
	return certificates
}

// updateDomains swaps certificates in place. Domains go before others come, as a listener may have only a few.
// The operation says what the listener has. A read may be behind that, but only a read gives the ids.
func (w writer) updateDomains(ctx context.Context, o *op.UpdateListener) error {
	port := o.Listener.Number
	wanted := certificatesByDomain(o.Settings)
	present := certificatesByDomain(o.Found)
	ids := map[string]string{}
	// A listener without domains may be too new to be read.
	if len(present) > 0 {
		listed, err := w.domains(ctx, w.instance.ID, port)
		if wire.IgnoreNotFound(err) != nil {
			return err
		}
		for _, item := range listed {
			ids[strings.ToLower(item.Domain)] = item.ID
		}
	}
	for _, name := range lists.Union(slices.Collect(maps.Keys(present)), slices.Collect(maps.Keys(ids))) {
		params := openapi.Params{"DomainExtensionId": ids[name]}
		var err error
		switch {
		case wanted[name] == "" && present[name] == "":
			// Someone has just added it, or it is gone and the read is behind.
			err = wire.IgnoreNotFound(w.set(ctx, deleteDomain, params))
		case wanted[name] == present[name], present[name] == "":
		case ids[name] == "":
			err = fmt.Errorf("the cloud does not list the domain %s yet", name)
		case wanted[name] == "":
			// An id that is not found may be that of an earlier extension for the domain, so it does not count as deleted.
			err = w.set(ctx, deleteDomain, params)
		default:
			params["ServerCertificateId"] = wanted[name]
			err = w.set(ctx, setDomain, params)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range lists.Missing(slices.Sorted(maps.Keys(wanted)), slices.Collect(maps.Keys(present))) {
		params := openapi.Params{
			"LoadBalancerId": w.instance.ID, "ListenerPort": wire.Number(port), "Domain": name, "ServerCertificateId": wanted[name],
		}
		if err := w.create(ctx, createDomain, params, nil); err != nil {
			return err
		}
	}
	return nil
}
