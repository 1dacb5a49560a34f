package clb

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

type certificate struct {
	ID              string `json:"ServerCertificateId"`
	Name            string `json:"ServerCertificateName"`
	ExpireTimeStamp int64
}

func (d *Driver) listCertificates(ctx context.Context, filter openapi.Params) ([]certificate, error) {
	var reply struct {
		ServerCertificates struct{ ServerCertificate []certificate }
	}
	err := d.read(ctx, describeCertificates, filter, &reply)
	return reply.ServerCertificates.ServerCertificate, err
}

// certificatesByID reads all of the region's certificates, of which there are at most a few hundred.
func (d *Driver) certificatesByID(ctx context.Context, _ []string) (map[string]certificate, error) {
	listed, err := d.listCertificates(ctx, openapi.Params{})
	byID := map[string]certificate{}
	for _, item := range listed {
		byID[item.ID] = item
	}
	return byID, err
}

// firstExpiry serves a metric only, so a failed read just leaves it unknown.
func (d *Driver) firstExpiry(ctx context.Context, ids []string) time.Time {
	var first time.Time
	for _, id := range ids {
		item, found, _ := d.certificates.Get(ctx, id)
		if expiry := time.UnixMilli(item.ExpireTimeStamp); found && item.ExpireTimeStamp > 0 && (first.IsZero() || expiry.Before(first)) {
			first = expiry
		}
	}
	return first
}

// Certificates implements lb.Driver.
func (d *Driver) Certificates(ctx context.Context, owner lb.Owner) ([]lb.Certificate, error) {
	listed, err := d.listCertificates(ctx, openapi.Params{})
	var own []lb.Certificate
	for _, item := range listed {
		if strings.HasPrefix(item.Name, owner.CertificatePrefix()) {
			own = append(own, lb.Certificate{ID: item.ID, Name: item.Name})
		}
	}
	return own, err
}

func (w writer) uploadCertificate(ctx context.Context, step lb.Step) (lb.Applied, error) {
	params := wire.WithTags(openapi.Params{"ServerCertificateName": step.Name, "ServerCertificate": step.KeyPair.Chain, "PrivateKey": step.KeyPair.Key}, w.owner.Tags())
	var reply certificate
	err := w.gate.RPC(ctx, openapi.Call{Action: uploadCertificate}, wire.WithResourceGroup(params, step.Wanted), &reply)
	return lb.Applied{ID: reply.ID}, err
}

// verify refuses certificates that are missing or expired, and access lists that are missing.
// Without the permission to look, the cloud's answer to the write itself must do.
func (w writer) verify(ctx context.Context, settings annotation.Settings) error {
	for _, key := range []annotation.Key{annotation.CertID, annotation.DomainExtensions} {
		for _, item := range settings.List(key) {
			id := item[strings.LastIndex(item, ":")+1:]
			found, exists, err := w.certificates.Get(ctx, id)
			expiry := time.UnixMilli(found.ExpireTimeStamp)
			switch {
			case openapi.IsPermission(err):
			case err != nil:
				return err
			case !exists:
				return problem.New(problem.Fails, problem.InvalidCertificate, key.Annotation(), "the certificate %s does not exist among this region's CLB certificates", id)
			case found.ExpireTimeStamp > 0 && expiry.Before(time.Now()):
				return problem.New(problem.Fails, problem.InvalidCertificate, key.Annotation(), "the certificate %s expired on %s; name a valid one", id, expiry.UTC().Format(time.DateOnly))
			}
		}
	}
	for _, id := range settings.List(annotation.ACLID) {
		err := w.read(ctx, describeACL, openapi.Params{"AclId": id}, nil)
		if openapi.IsNotFound(err) {
			return problem.New(problem.Fails, problem.InvalidAnnotation, annotation.ACLID.Annotation(), "the access control list %s does not exist", id)
		}
		if err != nil && !openapi.IsPermission(err) {
			return err
		}
	}
	return nil
}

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
	return annotation.Set(items)
}

// writeDomains swaps certificates in place. Domains go before others come, as a listener may have only a few.
func (w writer) writeDomains(ctx context.Context, port int32, items []string) error {
	existing, err := w.domains(ctx, w.instance.ID, port)
	if err != nil {
		return err
	}
	for _, present := range existing {
		i := slices.IndexFunc(items, func(item string) bool { return strings.HasPrefix(item, strings.ToLower(present.Domain)+":") })
		params := openapi.Params{"DomainExtensionId": present.ID}
		if i < 0 {
			err = wire.IgnoreNotFound(w.set(ctx, deleteDomain, params))
		} else if _, id, _ := strings.Cut(items[i], ":"); id != present.CertificateID {
			params["ServerCertificateId"] = id
			err = w.set(ctx, setDomain, params)
		}
		if err != nil {
			return err
		}
	}
	for _, item := range items {
		name, id, _ := strings.Cut(item, ":")
		if slices.ContainsFunc(existing, func(d domain) bool { return strings.EqualFold(d.Domain, name) }) {
			continue
		}
		params := openapi.Params{"LoadBalancerId": w.instance.ID, "ListenerPort": wire.Number(port), "Domain": name, "ServerCertificateId": id}
		if err := w.create(ctx, createDomain, params, nil); err != nil {
			return err
		}
	}
	return nil
}
