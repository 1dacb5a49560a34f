package credential

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/metadata"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// ReadFile reads a config or token file, and refuses one over 1 MiB without reading it all.
func ReadFile(path string) ([]byte, error) {
	const limit = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return data, err
}

// Fixed is a credential from the environment.
func Fixed(key openapi.Credential) Source {
	return Source{Name: "environment_access_key", Every: time.Hour,
		Load: func(context.Context, bool) (openapi.Credential, error) { return key, nil }}
}

// InstanceRole is the RAM role of the ECS instance. An empty name means whichever is attached.
func InstanceRole(instance *metadata.Client, name string) Source {
	const roles = "ram/security-credentials/"
	load := func(ctx context.Context) (openapi.Credential, error) {
		role := name
		if role == "" {
			var err error
			if role, err = instance.Value(ctx, roles); metadata.IsNotFound(err) {
				return openapi.Credential{}, errors.New("this instance has no RAM role")
			} else if err != nil {
				return openapi.Credential{}, err
			}
		}
		body, err := instance.Get(ctx, roles+url.PathEscape(role))
		if err != nil {
			return openapi.Credential{}, err
		}
		var answer struct {
			AccessKeyID                    string `json:"AccessKeyId"`
			AccessKeySecret, SecurityToken string
			Expiration                     time.Time
		}
		err = json.Unmarshal([]byte(body), &answer)
		if err != nil || answer.AccessKeyID == "" || answer.AccessKeySecret == "" || answer.SecurityToken == "" {
			return openapi.Credential{}, fmt.Errorf("instance metadata gave no complete credential for the RAM role %.64q", role)
		}
		return openapi.Credential{AccessKeyID: answer.AccessKeyID, AccessKeySecret: answer.AccessKeySecret,
			SecurityToken: answer.SecurityToken, Expires: answer.Expiration}, nil
	}
	return Source{Name: "instance_role", Every: 5 * time.Minute, Load: func(ctx context.Context, _ bool) (openapi.Credential, error) {
		key, err := load(ctx)
		if err != nil {
			err = fmt.Errorf("no AccessKey, Addon Token or RRSA is configured, and %w", err)
		}
		return key, err
	}}
}
