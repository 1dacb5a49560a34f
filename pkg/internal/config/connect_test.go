package config

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// instance serves hardened metadata, and returns the variables that point every endpoint at it.
func instance(t *testing.T, items map[string]string) map[string]string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		item, known := items[strings.TrimPrefix(r.URL.Path, "/latest/meta-data/")]
		switch {
		case items == nil:
			t.Errorf("unexpected request for %s", r.URL.Path)
		case r.Method == http.MethodPut:
			fmt.Fprint(w, "session")
		case r.Header.Get("X-aliyun-ecs-metadata-token") != "session":
			w.WriteHeader(http.StatusForbidden)
		case !known:
			http.NotFound(w, r)
		default:
			fmt.Fprintln(w, item)
		}
	}))
	t.Cleanup(server.Close)
	env := map[string]string{}
	for name := range strings.FieldsSeq("METADATA SLB NLB VPC ECS CAS PVTZ STS") {
		env[name+"_ENDPOINT"] = server.URL
	}
	return env
}

func connect(t *testing.T, keys string, items, variables map[string]string) (*Cloud, error) {
	env := instance(t, items)
	maps.Copy(env, variables)
	return Connect(t.Context(), Options{
		Path: writeFile(t, "Global: {clusterID: c, "+keys+"}"), Getenv: func(name string) string { return env[name] }})
}

const located = "region: cn-beijing, vpcid: vpc-1, vswitchid: vsw-1, "

func ownInstance() map[string]string {
	return map[string]string{
		"region-id": "cn-hangzhou", "vpc-id": "vpc-own", "vswitch-id": "vsw-own", "ram/security-credentials/": "worker",
		"ram/security-credentials/worker": `{"AccessKeyId": "role-id", "AccessKeySecret": "s", "SecurityToken": "t", "Expiration": "2999-01-01T00:00:00Z"}`,
	}
}

func TestEachLocationKeyWorksAlone(t *testing.T) {
	for keys, want := range map[string]string{
		"":                   "cn-hangzhou vpc-own [vsw-own] 0",
		"region: cn-beijing": "cn-beijing vpc-own [vsw-own] 0",
		"vswitchid: vsw-1":   "cn-hangzhou vpc-own [vsw-1] 0",
		"vpcid: vpc-own":     "cn-hangzhou vpc-own [vsw-own] 0",
		"vpcid: vpc-other":   "cn-hangzhou vpc-other [] 1",
	} {
		cloud, err := connect(t, keys, ownInstance(), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%s %s %v %d", cloud.API.Region(), cloud.Settings.VPCID, cloud.Settings.VSwitchIDs, len(cloud.Warnings)); got != want {
			t.Errorf("%q: region, VPC, vSwitches and warnings are %q, want %q", keys, got, want)
		}
	}
}

func TestCredentialOrder(t *testing.T) {
	configKey := "accessKeyID: " + encode("config-id") + ", accessKeySecret: " + encode("s")
	alibaba := map[string]string{"ALIBABA_CLOUD_ACCESS_KEY_ID": "alibaba-id", "ALIBABA_CLOUD_ACCESS_KEY_SECRET": "s"}
	all := map[string]string{
		"ACCESS_KEY_ID": "plain-id\n", "ACCESS_KEY_SECRET": "s",
		"ALIBABA_CLOUD_ROLE_ARN": "acs:ram::1:role/r", "ALIBABA_CLOUD_OIDC_PROVIDER_ARN": "p", "ALIBABA_CLOUD_OIDC_TOKEN_FILE": "f",
	}
	maps.Copy(all, alibaba)
	for want, c := range map[string]struct {
		keys       string
		items, env map[string]string
	}{
		"config-id":  {configKey, nil, all},
		"plain-id":   {"uid: 1", nil, all},
		"alibaba-id": {"", nil, alibaba},
		"role-id":    {"", ownInstance(), nil},
	} {
		cloud, err := connect(t, located+c.keys, c.items, c.env)
		if err != nil {
			t.Fatalf("%s: %v", want, err)
		}
		if got, err := cloud.Credentials.Credential(t.Context()); err != nil || got.AccessKeyID != want {
			t.Errorf("got %s, %v; want %s", got.AccessKeyID, err, want)
		}
	}
}

func TestConnectNamesTheCause(t *testing.T) {
	none := map[string]string{}
	for want, c := range map[string]struct {
		keys       string
		items, env map[string]string
	}{
		"region is not in the cloud config":   {"", none, nil},
		"vpcid is not in the cloud config":    {"", none, map[string]string{"ALIBABA_CLOUD_REGION_ID": "cn-beijing"}},
		"this instance has no RAM role":       {located, none, nil},
		"instance metadata is disabled":       {located, nil, map[string]string{"ALIBABA_CLOUD_ECS_METADATA_DISABLED": "true"}},
		"ACCESS_KEY_SECRET must be set":       {located, nil, map[string]string{"ACCESS_KEY_ID": "id"}},
		"RRSA needs all of":                   {located, nil, map[string]string{"ALIBABA_CLOUD_OIDC_TOKEN_FILE": "f"}},
		"SLB_ENDPOINT must be":                {located, nil, map[string]string{"SLB_ENDPOINT": "ftp://127.0.0.1"}},
		"reading the Addon Token":             {located + "addonTokenFile: missing", nil, map[string]string{"ACCESS_KEY_ID": "id", "ACCESS_KEY_SECRET": "s"}},
		"uid asks for a role to be assumed":   {located + "uid: 1, accessKeyID: aWQ=, accessKeySecret: aWQ=", nil, nil},
		"assuming the role acs:ram::1:role/r": {located + "uid: 1, roleARN: r, accessKeyID: aWQ=, accessKeySecret: aWQ=", nil, nil},
	} {
		if _, err := connect(t, c.keys, c.items, c.env); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Signature") {
			t.Errorf("err = %v, want %q", err, want)
		}
	}
}

func TestForcedBackendTypeBeatsTheConfig(t *testing.T) {
	for value, want := range map[string]bool{"": true, "true": true, "false": false, "TRUE": false} {
		cloud, err := connect(t, "serviceBackendType: eni", ownInstance(), map[string]string{"SERVICE_FORCE_BACKEND_ENI": value})
		if err != nil || cloud.Settings.PodBackends != want {
			t.Errorf("%q: want pod backends %v (%v)", value, want, err)
		}
	}
}
