package config

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/credential"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/metadata"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
)

const defaultAddonTokenFile = "/var/addon/token-config"

// environment reads variables and collects the mistakes in them.
type environment struct {
	getenv   func(string) string
	mistakes Mistakes
}

// get trims, because a value from a Secret often ends in a newline.
func (e *environment) get(name string) string { return strings.TrimSpace(e.getenv(name)) }

// address reads a host[:port] or a URL, and returns nil if the variable is not set.
func (e *environment) address(name string) *url.URL {
	value := e.get(name)
	if value == "" {
		return nil
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	address, err := url.Parse(value)
	if err != nil || address.Hostname() == "" || address.User != nil || address.Scheme != "http" && address.Scheme != "https" {
		e.mistakes.Addf("%s must be host[:port] or an HTTP URL", name)
		return nil
	}
	return address
}

func (e *environment) host(name string) string {
	if address := e.address(name); address != nil {
		return address.Host
	}
	return ""
}

func (e *environment) endpoints() map[string]string {
	endpoints := map[string]string{}
	for _, product := range products.All() {
		endpoints[product.Name] = e.host(product.EndpointVariable)
	}
	return endpoints
}

func (e *environment) metadata(useTokens bool) *metadata.Client {
	base := metadata.DefaultURL
	if address := e.address("METADATA_ENDPOINT"); address != nil {
		base = address.String()
	}
	if strings.EqualFold(e.get("ALIBABA_CLOUD_ECS_METADATA_DISABLED"), "true") {
		base = ""
	}
	return metadata.New(base, useTokens)
}

// accessKey returns the first AccessKey in the environment, if any.
func (e *environment) accessKey() (openapi.Credential, bool) {
	for _, prefix := range []string{"", "ALIBABA_CLOUD_"} {
		key := openapi.Credential{AccessKeyID: e.get(prefix + "ACCESS_KEY_ID"), AccessKeySecret: e.get(prefix + "ACCESS_KEY_SECRET")}
		if (key.AccessKeyID == "") != (key.AccessKeySecret == "") {
			e.mistakes.Addf("%[1]sACCESS_KEY_ID and %[1]sACCESS_KEY_SECRET must be set together", prefix)
		} else if key.AccessKeyID != "" {
			if prefix != "" {
				key.SecurityToken = e.get(prefix + "SECURITY_TOKEN")
			}
			return key, true
		}
	}
	return openapi.Credential{}, false
}

// credentialSource picks the first source that is configured, and never falls
// back to another: that could mean acting in a different account. The result
// takes the STS endpoint, which is known only once the region is.
func (e *environment) credentialSource(path string, file *File, instance *metadata.Client) func(stsEndpoint string) credential.Source {
	provider := e.get("ALIBABA_CLOUD_OIDC_PROVIDER_ARN")
	tokenFile := e.get("ALIBABA_CLOUD_OIDC_TOKEN_FILE")
	oidc := provider != "" || tokenFile != ""
	role := credential.Role{
		ARN:         cmp.Or(file.role, e.get("ALIBABA_CLOUD_ROLE_ARN")),
		SessionName: cmp.Or(e.get("ALIBABA_CLOUD_ROLE_SESSION_NAME"), "alicloud-ccm"),
		ExternalID:  file.roleExternalID,
	}
	// With the OIDC variables, the role in the environment is meant for them alone.
	assume := file.role != "" || role.ARN != "" && !oidc

	var source credential.Source
	if _, err := os.Stat(defaultAddonTokenFile); err == nil || file.addonTokenFile != "" {
		source = credential.AddonToken(cmp.Or(file.addonTokenFile, defaultAddonTokenFile))
	} else if file.accessKey.AccessKeyID != "" {
		if file.accountID != "" && !assume {
			e.mistakes.Addf("uid asks for a role to be assumed: name it in roleARN, or remove uid to use the AccessKey itself")
		}
		source = configAccessKey(path)
		if path == "" {
			source.Load = credential.Fixed(file.accessKey).Load
		}
	} else if key, ok := e.accessKey(); ok {
		source = credential.Fixed(key)
	} else if oidc {
		if provider == "" || tokenFile == "" || role.ARN == "" {
			e.mistakes.Addf("RRSA needs all of ALIBABA_CLOUD_ROLE_ARN, ALIBABA_CLOUD_OIDC_PROVIDER_ARN and ALIBABA_CLOUD_OIDC_TOKEN_FILE")
		}
		return func(stsEndpoint string) credential.Source {
			return credential.OIDC(stsEndpoint, role, provider, tokenFile)
		}
	} else {
		source = credential.InstanceRole(instance, e.get("ALIBABA_CLOUD_ECS_METADATA"))
	}
	return func(stsEndpoint string) credential.Source {
		if assume {
			return credential.AssumeRole(stsEndpoint, role, source)
		}
		return source
	}
}
