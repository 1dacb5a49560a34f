package credential

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/aliyun/credentials-go/credentials/providers"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

const (
	sessionLength = time.Hour
	// The library calls STS only in a session's last three minutes, so it must be asked more often than that.
	sessionPoll = 30 * time.Second
)

// STS says where the token service is. The vendor's credentials library calls it, so it is not in the client's list.
func STS() openapi.Product {
	return openapi.Product{
		Name:             "sts",
		EndpointVariable: "STS_ENDPOINT",
		Host:             openapi.RegionalHosts("sts", "cn-hangzhou-finance", "cn-shenzhen-finance-1"),
	}
}

// Role is a RAM role to assume.
type Role struct{ ARN, SessionName, ExternalID string }

// AssumeRole exchanges the credential of base for one of the role.
func AssumeRole(endpoint string, role Role, base Source) Source {
	s := &session{endpoint: endpoint, role: role}
	return Source{Name: "assume_role", Every: sessionPoll, Load: func(ctx context.Context, rejected bool) (openapi.Credential, error) {
		key, err := base.Load(ctx, rejected)
		if err != nil {
			return openapi.Credential{}, err
		}
		return s.get(key, rejected, func() (providers.CredentialsProvider, error) {
			return providers.NewRAMRoleARNCredentialsProviderBuilder().
				WithAccessKeyId(key.AccessKeyID).WithAccessKeySecret(key.AccessKeySecret).WithSecurityToken(key.SecurityToken).
				WithRoleArn(role.ARN).WithRoleSessionName(role.SessionName).WithExternalId(role.ExternalID).
				WithDurationSeconds(int(sessionLength.Seconds())).WithStsEndpoint(endpoint).Build()
		})
	}}
}

// OIDC exchanges the pod's service account token for a credential of the role (RRSA).
func OIDC(endpoint string, role Role, providerARN, tokenFile string) Source {
	s := &session{endpoint: endpoint, role: role}
	return Source{Name: "oidc", Every: sessionPoll, Load: func(_ context.Context, rejected bool) (openapi.Credential, error) {
		data, err := ReadFile(tokenFile)
		if err != nil {
			return openapi.Credential{}, fmt.Errorf("reading the OIDC token: %w", err)
		}
		token := strings.TrimSpace(string(data))
		if token == "" {
			return openapi.Credential{}, fmt.Errorf("the OIDC token %s is empty", tokenFile)
		}
		return s.get(openapi.Credential{SecurityToken: token}, rejected, func() (providers.CredentialsProvider, error) {
			return providers.NewOIDCCredentialsProviderBuilder().
				WithOIDCToken(token).WithOIDCProviderARN(providerARN).
				WithRoleArn(role.ARN).WithRoleSessionName(role.SessionName).
				WithDurationSeconds(int(sessionLength.Seconds())).WithSTSEndpoint(endpoint).Build()
		})
	}}
}

// session holds one of the library's providers, each of which caches its own result.
type session struct {
	endpoint string
	role     Role

	proof    openapi.Credential // what provider shows to STS
	provider providers.CredentialsProvider
	last     openapi.Credential
}

type buildProvider func() (providers.CredentialsProvider, error)

func (s *session) get(proof openapi.Credential, rejected bool, build buildProvider) (_ openapi.Credential, err error) {
	defer func() {
		if recover() != nil { // The library dereferences a missing Expiration.
			err = errors.New("the answer is incomplete")
		}
		if err != nil {
			err = fmt.Errorf("assuming the role %s at %s: %s", s.role.ARN, s.endpoint, describe(err, proof))
		}
	}()
	if s.provider == nil || rejected || proof != s.proof {
		provider, err := build()
		if err != nil {
			return openapi.Credential{}, err
		}
		s.provider = provider
		s.proof = proof
	}
	asked := time.Now()
	got, err := s.provider.GetCredentials()
	if err != nil {
		return openapi.Credential{}, err
	}
	if got.SecurityToken != s.last.SecurityToken {
		// The library keeps the expiry to itself; it is the length that we asked for.
		s.last = openapi.Credential{AccessKeyID: got.AccessKeyId, AccessKeySecret: got.AccessKeySecret,
			SecurityToken: got.SecurityToken, Expires: asked.Add(sessionLength)}
	}
	return s.last, nil
}

// describe reduces the library's error, which quotes the signed URL or the whole answer, to what is safe to show.
func describe(err error, proof openapi.Credential) string {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	text := err.Error()
	var answer struct {
		Code, Message string
		RequestID     string `json:"RequestId"`
	}
	if i := strings.Index(text, "{"); i >= 0 {
		_ = json.Unmarshal([]byte(text[i:]), &answer) // Without a code, only the start of the text is kept.
		text = text[:i]
	}
	if answer.Code == "SignatureDoesNotMatch" {
		answer.Message = "the AccessKey secret is wrong"
	}
	if answer.Code != "" {
		text = fmt.Sprintf("%s: %s (request id %s)", answer.Code, answer.Message, answer.RequestID)
	}
	return openapi.Scrub(text, proof.AccessKeyID, proof.AccessKeySecret, proof.SecurityToken)
}
