package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/metadata"
)

// ErrNoCredential says that neither the environment nor the cloud config has a credential.
var ErrNoCredential = errors.New("no credential for the cloud: set ALIBABA_CLOUD_ACCESS_KEY_ID and ALIBABA_CLOUD_ACCESS_KEY_SECRET, " +
	"or on an ECS instance name its RAM role in ALIBABA_CLOUD_ECS_METADATA")

// ConnectRemote is Connect for a person's own machine. Their credential wins over the controller's, and instance metadata is
// asked only if the environment says so. nodeRegion gives the region if nothing else does. The VPC may be left empty.
func ConnectRemote(ctx context.Context, controllers *File, options Options, nodeRegion func() (string, error)) (*Cloud, error) {
	env := &environment{getenv: options.Getenv}
	_, hasKey := env.accessKey()
	if err := env.mistakes.Err(); err != nil {
		return nil, err
	}
	file := *controllers
	if _, err := os.Stat(file.addonTokenFile); err != nil {
		file.addonTokenFile = "" // It is a path in the controller's pod.
	}
	role := env.get("ALIBABA_CLOUD_ECS_METADATA")
	onInstance := role != "" || env.get("METADATA_ENDPOINT") != ""
	if hasKey || role != "" || env.get("ALIBABA_CLOUD_OIDC_TOKEN_FILE") != "" {
		file = File{Settings: file.Settings, Warnings: file.Warnings}
	} else if !onInstance && file.accessKey.AccessKeyID == "" && file.addonTokenFile == "" {
		return nil, ErrNoCredential
	}
	return connectWith(ctx, &file, options, func(ctx context.Context, instance *metadata.Client) error {
		if file.Region == "" {
			var err error
			file.Region, err = nodeRegion()
			if file.Region == "" && !onInstance {
				err = cmp.Or(err, errors.New("no Node tells it"))
				return fmt.Errorf("the region is not in the cloud config, so set ALIBABA_CLOUD_REGION_ID: %w", err)
			}
		}
		return file.locateRegion(ctx, instance)
	})
}
