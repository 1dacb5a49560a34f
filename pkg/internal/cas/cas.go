// Package cas keeps certificates in the Certificate Management Service, where an NLB takes them from.
package cas

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
)

const (
	listCertificates  openapi.Action = "cas:ListUserCertificateOrder"
	uploadCertificate openapi.Action = "cas:UploadUserCertificate"
	deleteCertificate openapi.Action = "cas:DeleteUserCertificate"
)

// Actions lists every action that the package can call.
func Actions() []openapi.Action {
	return []openapi.Action{listCertificates, uploadCertificate, deleteCertificate}
}

// Client calls the service. Its certificate ids are in the form that a listener takes.
type Client struct{ gate *openapi.Gate }

// New returns a client. It makes no call.
func New(gate *openapi.Gate) *Client { return &Client{gate: gate} }

func (c *Client) listenerID(id int64) string {
	return strconv.FormatInt(id, 10) + "-" + c.gate.Region()
}

type listed struct {
	ID          int64 `json:"CertificateId"`
	Name        string
	Expired     bool
	CertEndTime int64
	EndDate     string
}

func (c *Client) list(ctx context.Context, orderType string) ([]listed, error) {
	const pageSize = 50
	var all []listed
	for page := 1; ; page++ {
		var reply struct{ CertificateOrderList []listed }
		// Keyword is documented to match domains and ids, not names, so it is of no use here.
		params := openapi.Params{"OrderType": orderType, "CurrentPage": wire.Number(page), "ShowSize": wire.Number(pageSize)}
		if err := c.gate.RPC(ctx, openapi.Call{Action: listCertificates}, params, &reply); err != nil {
			return nil, err
		}
		if all = append(all, reply.CertificateOrderList...); len(reply.CertificateOrderList) < pageSize {
			return all, nil
		}
	}
}

// Uploaded lists the uploaded certificates whose name starts with a prefix.
func (c *Client) Uploaded(ctx context.Context, prefix string) ([]lb.Certificate, error) {
	all, err := c.list(ctx, "UPLOAD")
	var found []lb.Certificate
	for _, item := range all {
		if strings.HasPrefix(item.Name, prefix) {
			expires, _ := time.Parse(time.DateOnly, item.EndDate) // It serves a metric only.
			if item.CertEndTime > 0 {
				expires = time.UnixMilli(item.CertEndTime)
			}
			found = append(found, lb.Certificate{ID: c.listenerID(item.ID), Name: item.Name, Expires: expires})
		}
	}
	return found, err
}

// Usable reports whether the account has a certificate, bought or uploaded, and it has not expired.
func (c *Client) Usable(ctx context.Context, id string) (bool, error) {
	number, _, _ := strings.Cut(id, "-")
	all, err := c.list(ctx, "CERT")
	return slices.ContainsFunc(all, func(item listed) bool { return strconv.FormatInt(item.ID, 10) == number && !item.Expired }), err
}

// Upload stores a certificate under a name that is unique in the account, and returns its id.
func (c *Client) Upload(ctx context.Context, name string, pair *lb.KeyPair) (string, error) {
	var reply struct {
		ID int64 `json:"CertId"`
	}
	err := c.gate.RPC(ctx, openapi.Call{Action: uploadCertificate}, openapi.Params{"Name": name, "Cert": pair.Chain, "Key": pair.Key}, &reply)
	return c.listenerID(reply.ID), err
}

// Delete removes a certificate. One that is already gone is no error.
func (c *Client) Delete(ctx context.Context, id string) error {
	number, _, _ := strings.Cut(id, "-")
	return wire.IgnoreNotFound(c.gate.RPC(ctx, openapi.Call{Action: deleteCertificate, Idempotent: true}, openapi.Params{"CertId": number}, nil))
}
