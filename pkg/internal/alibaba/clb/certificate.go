package clb

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

type certificate struct {
	ID              string `json:"ServerCertificateId"`
	Name            string `json:"ServerCertificateName"`
	ExpireTimeStamp int64
	Tags            struct{ Tag []wire.Tag }
	Names           struct{ SubjectAlternativeName []string } `json:"SubjectAlternativeNames"`
}

// expiry is zero if it is not known.
func (c certificate) expiry() time.Time {
	if c.ExpireTimeStamp <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(c.ExpireTimeStamp)
}

// listCertificates needs no pages, as a region has at most a few hundred certificates.
func (d *Driver) listCertificates(ctx context.Context, filter openapi.Params) ([]certificate, error) {
	var reply struct {
		ServerCertificates struct{ ServerCertificate []certificate }
	}
	err := d.read(ctx, describeCertificates, filter, &reply)
	return reply.ServerCertificates.ServerCertificate, err
}

// expiries maps the id of each of the region's certificates to its expiry. Callers at one time share a read, and the map.
func (d *Driver) expiries(ctx context.Context) (map[string]time.Time, error) {
	expiries, _, err := d.certificates.Get(ctx, struct{}{})
	return expiries, err
}

func (d *Driver) readExpiries(ctx context.Context, _ []struct{}) (map[struct{}]map[string]time.Time, error) {
	listed, err := d.listCertificates(ctx, openapi.Params{})
	expiries := map[string]time.Time{}
	for _, item := range listed {
		expiries[item.ID] = item.expiry()
	}
	return map[struct{}]map[string]time.Time{{}: expiries}, err
}

// Certificates implements driver.Driver.
func (d *Driver) Certificates(ctx context.Context, owner model.Owner) ([]model.Certificate, error) {
	listed, err := d.listCertificates(ctx, openapi.Params{})
	var own []model.Certificate
	for _, item := range listed {
		if strings.HasPrefix(item.Name, owner.CertificatePrefix()) {
			names := wire.DNSNames(item.Names.SubjectAlternativeName...)
			expired := item.ExpireTimeStamp > 0 && item.expiry().Before(time.Now())
			own = append(own, model.Certificate{ID: item.ID, Name: item.Name, Expires: item.expiry(), Expired: expired, Names: names})
		}
	}
	return own, err
}

// readUploaders is readPredecessors for the certificates that the owner's listeners present.
func (d *Driver) readUploaders(ctx context.Context, observed *model.Observed, query driver.Query) {
	own := lists.Only(observed.Listeners, func(l model.Listener) bool { return query.Owner.OwnsListener(l) && l.Protocol.EndsTLS() })
	if query.ReuseID == "" || query.Expected || slices.Contains(query.Settings, setting.CertID) || len(own) == 0 {
		return
	}
	listed, _ := d.listCertificates(ctx, openapi.Params{}) // One that cannot be read stays, as someone else's would.
	for _, item := range listed {
		maker := wire.Tags(item.Tags.Tag)[model.OwnerTag]
		presented := slices.ContainsFunc(own, func(l model.Listener) bool { return l.Settings[setting.CertID] == item.ID })
		if presented && maker != "" && maker != query.Owner.DefaultName {
			observed.Instance.Predecessors = append(observed.Instance.Predecessors, maker)
		}
	}
}

func (w writer) uploadCertificate(ctx context.Context, o *op.UploadCertificate) (op.Result, error) {
	params := openapi.Params{"ServerCertificateName": o.Name, "ServerCertificate": o.KeyPair.Chain, "PrivateKey": o.KeyPair.Key}
	wire.WithTags(params, w.owner.Tags())
	var reply certificate
	err := w.api.RPC(ctx, openapi.Call{Action: uploadCertificate}, wire.WithResourceGroup(params, o.ResourceGroupID), &reply)
	if openapi.HasCode(err, "EccCertificateNotSupport") {
		return op.Result{}, problem.At(problem.Fails, problem.InvalidCertificate, problem.Secret,
			"the Secret's certificate has an ECDSA key, which CLBs here do not take; issue it with an RSA key (%v)", err)
	}
	return op.Result{ID: reply.ID}, err
}

// verify refuses certificates that are missing or expired, and access lists that are missing.
// Without the permission to look, the cloud's answer to the write itself must do.
func (w writer) verify(ctx context.Context, settings setting.Settings) error {
	for _, key := range []setting.Key{setting.CertID, setting.DomainExtensions} {
		for _, item := range settings.List(key) {
			id := item[strings.LastIndex(item, ":")+1:]
			expiries, err := w.expiries(ctx)
			expiry, exists := expiries[id]
			switch {
			case openapi.IsPermission(err):
			case err != nil:
				return err
			case !exists:
				return problem.At(problem.Fails, problem.InvalidCertificate, problem.Setting(key),
					"the certificate %s does not exist among this region's CLB certificates", id)
			case !expiry.IsZero() && expiry.Before(time.Now()):
				return problem.At(problem.Fails, problem.InvalidCertificate, problem.Setting(key),
					"the certificate %s expired on %s; name a valid one", id, expiry.UTC().Format(time.DateOnly))
			}
		}
	}
	for _, id := range settings.List(setting.ACLID) {
		err := w.read(ctx, describeACL, openapi.Params{"AclId": id}, nil)
		if openapi.IsNotFound(err) {
			return problem.At(problem.Fails, problem.InvalidAnnotation, problem.Setting(setting.ACLID),
				"the access control list %s does not exist", id)
		}
		if err != nil && !openapi.IsPermission(err) {
			return err
		}
	}
	return nil
}
