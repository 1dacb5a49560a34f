package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/credential"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/metadata"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

// Options are what a command line adds to the config file and the environment.
type Options struct {
	// Path is the cloud config. Without one, everything comes from the environment and metadata.
	Path string
	// Getenv defaults to os.Getenv.
	Getenv        func(string) string
	PublicNetwork bool
	// DisableIMDSv2 reads instance metadata without a session token.
	DisableIMDSv2    bool
	ReadOnly         bool
	ThrottleAttempts int
	Metrics          *metrics.Metrics
	// Transport replaces that of the client.
	Transport http.RoundTripper
}

// Cloud is a configured way to the cloud.
type Cloud struct {
	API         *openapi.Client
	Settings    Settings
	Credentials *credential.Cache
	// Warnings are for the user to see once.
	Warnings []string
}

// Connect reads the config and the environment, asks instance metadata for
// what they leave open, and loads the credential. It makes no call through the
// client: see Probe. Its error is one line.
func Connect(ctx context.Context, options Options) (*Cloud, error) {
	file, err := Parse(nil)
	if options.Path != "" {
		file, err = Load(options.Path)
	}
	if err != nil {
		return nil, err
	}
	return connectWith(ctx, file, options, file.locate)
}

func connectWith(ctx context.Context, file *File, options Options, locate func(context.Context, *metadata.Client) error) (*Cloud, error) {
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	if options.Metrics == nil {
		options.Metrics = metrics.New()
	}

	env := &environment{getenv: options.Getenv}
	instance := env.metadata(!options.DisableIMDSv2)
	endpoints := env.endpoints()
	stsEndpoint := env.host(credential.STS().EndpointVariable)
	source := env.credentialSource(options.Path, file, instance)
	if err := env.mistakes.Err(); err != nil {
		return nil, err
	}
	if force := options.Getenv("SERVICE_FORCE_BACKEND_ENI"); force != "" {
		file.PodBackends = force == "true"
		if !file.PodBackends && force != "false" {
			file.warnf(`SERVICE_FORCE_BACKEND_ENI=%q means nodes: only "true" means pods`, force)
		}
	}
	scheme := env.get("ALICLOUD_CLIENT_SCHEME")
	if scheme != "" && scheme != "HTTP" && scheme != "HTTPS" {
		file.warnf(`ALICLOUD_CLIENT_SCHEME=%q means HTTPS: only "HTTP" turns TLS off`, scheme)
	}
	file.Region = cmp.Or(file.Region, env.get("ALIBABA_CLOUD_REGION_ID"))
	if err := locate(ctx, instance); err != nil {
		return nil, err
	}

	stsEndpoint = cmp.Or(stsEndpoint, credential.STS().Host(file.Region, options.PublicNetwork))
	credentials := credential.NewCache(source(stsEndpoint), options.Metrics)
	if _, err := credentials.Credential(ctx); err != nil {
		return nil, err
	}
	api, err := openapi.New(openapi.Options{
		Products:         products.All(),
		Region:           file.Region,
		Credentials:      credentials,
		Endpoints:        endpoints,
		Homes:            map[string]string{cas.Name: file.CertificateStore},
		PublicNetwork:    options.PublicNetwork,
		PlainHTTP:        scheme == "HTTP",
		UserAgent:        "alicloud-ccm/" + version.Get().Version + " ClusterId/" + file.ClusterID,
		Headers:          clb.StackHeaders(env.get("X-ACSPROXY-ASCM-CONTEXT")),
		ReadOnly:         options.ReadOnly,
		FixedRates:       file.APIRates,
		ThrottleAttempts: options.ThrottleAttempts,
		Metrics:          options.Metrics,
		Transport:        options.Transport,
	})
	if err != nil {
		return nil, err
	}
	return &Cloud{API: api, Settings: file.Settings, Credentials: credentials, Warnings: file.Warnings}, nil
}

func (f *File) locateRegion(ctx context.Context, instance *metadata.Client) error {
	var err error
	if f.Region == "" {
		if f.Region, err = instance.Value(ctx, "region-id"); err != nil {
			return fmt.Errorf("region is not in the cloud config, and %w", err)
		}
	}
	if !regionID.MatchString(f.Region) {
		return fmt.Errorf("region %.40q is not an ID such as cn-hangzhou", f.Region)
	}
	return nil
}

// locate fills in the region, VPC and vSwitch from the instance that the controller runs on.
func (f *File) locate(ctx context.Context, instance *metadata.Client) error {
	if err := f.locateRegion(ctx, instance); err != nil {
		return err
	}
	if f.VPCID != "" && len(f.VSwitchIDs) > 0 {
		return nil
	}
	ownVPC, err := instance.Value(ctx, "vpc-id")
	f.VPCID = cmp.Or(f.VPCID, ownVPC)
	if f.VPCID == "" {
		return fmt.Errorf("vpcid is not in the cloud config, and %w", err)
	}
	switch {
	case len(f.VSwitchIDs) > 0:
	case err != nil:
		f.warnf("private CLBs need a vSwitch annotation: vswitchid is not in the cloud config, and %v", err)
	case ownVPC != f.VPCID:
		f.warnf("private CLBs need a vSwitch annotation: vswitchid is not in the cloud config, and this instance is in another VPC")
	default:
		vSwitch, err := instance.Value(ctx, "vswitch-id")
		if err != nil {
			return fmt.Errorf("vswitchid is not in the cloud config, and %w", err)
		}
		f.VSwitchIDs = []string{vSwitch}
	}
	return nil
}

// configAccessKey reads the file again at each refresh, so that its key can be rotated.
func configAccessKey(path string) credential.Source {
	return credential.Source{Name: "config_access_key", Every: time.Minute, Load: func(context.Context, bool) (openapi.Credential, error) {
		file, err := Load(path)
		if err != nil {
			return openapi.Credential{}, err
		}
		if file.accessKey.AccessKeyID == "" {
			return openapi.Credential{}, errors.New("cloud config " + path + " no longer holds an AccessKey")
		}
		return file.accessKey, nil
	}}
}

const actionDescribeVPC openapi.Action = "vpc:DescribeVpcAttribute"

// Probe makes one read, and fails if the cloud is out of reach or does not
// accept the credential. Any other answer will do, a missing permission included.
func (c *Cloud) Probe(ctx context.Context) error {
	err := c.API.RPC(ctx, openapi.Call{Action: actionDescribeVPC}, openapi.Params{"VpcId": c.Settings.VPCID}, nil)
	if ctx.Err() != nil || openapi.IsRetryable(err) && !openapi.IsThrottled(err) {
		return err
	}
	return nil
}
