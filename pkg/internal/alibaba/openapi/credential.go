package openapi

import (
	"context"
	"time"

	"github.com/aliyun/credentials-go/credentials"
)

// Credential is an AccessKey, with a token and an expiry time if it is temporary.
type Credential struct {
	AccessKeyID     string
	AccessKeySecret string
	SecurityToken   string
	Expires         time.Time
}

// String keeps a credential that is printed by mistake out of the logs.
func (Credential) String() string { return redacted }

// GoString does the same for the %#v verb.
func (Credential) GoString() string { return redacted }

// Credential makes a fixed credential its own CredentialSource.
func (c Credential) Credential(context.Context) (Credential, error) { return c, nil }

// Rejected does nothing, since there is no other credential to turn to.
func (Credential) Rejected(time.Time) {}

// CredentialSource supplies the credential for each request.
type CredentialSource interface {
	// Credential returns the current credential. It must bound its own waiting.
	Credential(ctx context.Context) (Credential, error)
	// Rejected says that the cloud refused the credential of a request sent at the given time.
	Rejected(sent time.Time)
}

// sdkCredential presents a CredentialSource to the vendor's SDK, which reads
// the three parts together through GetCredential.
type sdkCredential struct{ source CredentialSource }

func (s sdkCredential) GetCredential() (*credentials.CredentialModel, error) {
	c, err := s.source.Credential(context.Background())
	model := &credentials.CredentialModel{
		AccessKeyId: &c.AccessKeyID, AccessKeySecret: &c.AccessKeySecret, SecurityToken: &c.SecurityToken, Type: s.GetType(),
	}
	if err != nil {
		return model, &Error{Message: err.Error(), cause: err, unsent: true, noCredential: true}
	}
	return model, nil
}

func (s sdkCredential) GetAccessKeyId() (*string, error) { //nolint:revive // The SDK's interface sets the name.
	model, err := s.GetCredential()
	return model.AccessKeyId, err
}

func (s sdkCredential) GetAccessKeySecret() (*string, error) {
	model, err := s.GetCredential()
	return model.AccessKeySecret, err
}

func (s sdkCredential) GetSecurityToken() (*string, error) {
	model, err := s.GetCredential()
	return model.SecurityToken, err
}

func (sdkCredential) GetBearerToken() *string { return new("") }

func (sdkCredential) GetType() *string { return new("sts") }
