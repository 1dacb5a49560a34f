package e2e

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// credentialMode is one way to give the controller its credential.
type credentialMode struct {
	source  string
	options world.ControllerOptions
	// renew makes a new credential available, where that is somebody else's job. Nil means that the mode cannot rotate.
	renew func()
	// breakSource makes the next load fail.
	breakSource func()
}

// Every secret that these tests choose contains this, and the simulator's are 26 random characters.
const (
	secretMark   = "hunter2"
	addonKeyring = secretMark + "-keyring!"
)

func credentialModes(w *world.World) []credentialMode {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	accessKey := func(id string) map[string]any {
		w.Cloud.AddAccessKey(id, secretMark+id)
		return map[string]any{"accessKeyID": encode(id), "accessKeySecret": encode(secretMark + id)}
	}
	halve := func(path string) {
		data, err := os.ReadFile(path)
		w.Must(err)
		w.Must(os.WriteFile(path, data[:len(data)/2], 0o600))
	}
	writeAddonToken := func() string {
		return w.WriteFile("token-config", sealAddonToken(w, w.Cloud.IssueCredential(time.Hour)))
	}
	writeOIDCToken := func(token string) string {
		w.Cloud.AddRole(sim.Role{ARN: sim.RoleARN, OIDCProviderARN: sim.OIDCProviderARN, OIDCTokens: []string{token}})
		return w.WriteFile("oidc-token", token+"\n")
	}
	addonFile, oidcFile, temporary := writeAddonToken(), writeOIDCToken(secretMark+"-first"), w.Cloud.IssueCredential(time.Hour)
	w.Cloud.AddRole(sim.Role{ARN: sim.RoleARN + "-guarded", ExternalID: "outsider"})

	return []credentialMode{{
		"config_access_key", world.ControllerOptions{Config: accessKey("first-key")},
		func() { w.WriteFile(filepath.Base(w.Controller.ConfigFile), w.CloudConfig(accessKey("second-key"))) },
		func() { halve(w.Controller.ConfigFile) },
	}, {
		"environment_access_key", world.ControllerOptions{Config: withoutAccessKey(nil), Env: []string{
			"ALIBABA_CLOUD_ACCESS_KEY_ID=" + temporary.AccessKeyID, "ALIBABA_CLOUD_ACCESS_KEY_SECRET=" + temporary.AccessKeySecret,
			"ALIBABA_CLOUD_SECURITY_TOKEN=" + temporary.SecurityToken}},
		nil, nil,
	}, {
		"addon_token", world.ControllerOptions{Config: map[string]any{"addonTokenFile": addonFile}},
		func() { writeAddonToken() },
		func() { halve(addonFile) },
	}, {
		"oidc", world.ControllerOptions{Config: withoutAccessKey(nil), Env: []string{
			"ALIBABA_CLOUD_ROLE_ARN=" + sim.RoleARN, "ALIBABA_CLOUD_OIDC_PROVIDER_ARN=" + sim.OIDCProviderARN, "ALIBABA_CLOUD_OIDC_TOKEN_FILE=" + oidcFile}},
		func() { writeOIDCToken(secretMark + "-second") },
		func() { halve(oidcFile) },
	}, {
		"assume_role", world.ControllerOptions{
			Config: withoutAccessKey(map[string]any{"roleARN": sim.RoleARN + "-guarded", "roleExternalID": "outsider"}),
			Env:    []string{"ACCESS_KEY_ID=" + sim.AccessKeyID, "ACCESS_KEY_SECRET=" + sim.AccessKeySecret}},
		func() {},
		func() {
			w.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductSTS}, Code: "ServiceUnavailable"})
		},
	}, {
		"instance_role", world.ControllerOptions{Config: withoutAccessKey(map[string]any{"region": nil, "vpcid": nil, "vswitchid": nil})},
		func() {},
		func() { w.Cloud.SetMetadataOutage(true) },
	}}
}

func sealAddonToken(w *world.World, key sim.Credential) string {
	block, err := aes.NewCipher([]byte(addonKeyring))
	w.Must(err)
	fields := map[string]string{"access.key.id": key.AccessKeyID, "access.key.secret": key.AccessKeySecret, "security.token": key.SecurityToken}
	for name, plain := range fields {
		n := aes.BlockSize - len(plain)%aes.BlockSize
		iv, body := make([]byte, aes.BlockSize), append([]byte(plain), bytes.Repeat([]byte{byte(n)}, n)...)
		cipher.NewCBCEncrypter(block, iv).CryptBlocks(body, body)
		fields[name] = base64.StdEncoding.EncodeToString(append(iv, body...))
	}
	fields["keyring"], fields["expiration"] = addonKeyring, key.Expiration.UTC().Format(time.RFC3339)
	text, err := json.Marshal(fields)
	w.Must(err)
	return string(text)
}

// The modes share a world, one after the other, because a world costs more than a mode.
func TestCredentialModes(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true, Cloud: sim.Options{HardenedMetadata: true}})
	var pods []corev1.Pod
	for i, mode := range credentialModes(w) {
		t.Log("mode", mode.source)
		mode.options.Flags = []string{"--v=5", "--leader-elect=false"}
		c := w.StartController(mode.options)
		w.WaitRouted(w.AddNodes(1)...)
		if i == 0 {
			pods = w.Deploy(world.Workload{Name: "web"})
		}
		var services []*corev1.Service
		serve := func() {
			service := w.CreateService(world.CLB(fmt.Sprintf("web-%d-%d", i, len(services)), world.Selects("web")))
			w.WaitServedBy(w.Target(service, 80), pods...)
			services = append(services, service)
		}
		creation := sim.Match{Action: "CreateLoadBalancer"}

		if mode.renew != nil {
			// The credential in use is revoked in the middle of a sync.
			mode.renew()
			w.Cloud.Inject(sim.Fault{Match: creation, Times: 1, After: func(call sim.Call) { w.Cloud.RevokeAccessKey(call.AccessKeyID) }})
			serve()
			if loads := c.Metrics().Sum("ccm_credential_refreshes_total", "source="+mode.source, "outcome=success"); loads < 2 {
				t.Errorf("%s: %v loads, so nothing rotated", mode.source, loads)
			}

			// A spurious rejection makes it turn to the broken source, and go on with what it has.
			mode.breakSource()
			w.Cloud.Inject(sim.Fault{Match: creation, Times: 1, Code: "InvalidSecurityToken.Expired"})
		}
		serve()
		if mode.renew != nil {
			c.WaitLog("keeping the last good one")
		}
		waitReplicaReady(w, c)
		if failed := c.Metrics().Sum("ccm_slb_operation_result", "status=Fail"); failed != 0 {
			t.Errorf("%s: %v syncs failed", mode.source, failed)
		}
		for _, service := range services {
			if warnings := w.Warnings(service); len(warnings) > 0 {
				t.Errorf("%s: %s", mode.source, warnings[0].Message)
			}
		}
		searchForSecrets(t, w, c)
		w.DeleteService(services...)
		c.Stop()
		w.Cloud.ClearFaults()
	}
}

func TestShortLivedCredentialIsRenewedUntilItsSourceFails(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Cloud: sim.Options{TokenLifetime: 6 * time.Second}, Controller: world.ControllerOptions{Config: withoutAccessKey(nil)}})
	c := w.Controller
	const expiry = "ccm_credential_expiry_timestamp_seconds"
	c.WaitMetric(c.Metrics().Sum(expiry)+1, expiry, "source=instance_role")

	w.Cloud.SetMetadataOutage(true)
	waitProbeFails(w, c, "/readyz", "no cloud credential")
	node := w.RegisterNode(world.NodeSpec{})
	c.WaitMetric(1, "ccm_cloud_calls_total", "outcome=authentication")
	w.Cloud.SetMetadataOutage(false)
	w.WaitRouted(node)
	waitReplicaReady(w, c)
	searchForSecrets(t, w, c)
}

func TestCloudErrorThatQuotesTheCredentialIsScrubbed(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	key := w.Cloud.IssueCredential(time.Hour)
	c := w.StartController(world.ControllerOptions{
		Flags: []string{"--v=5", "--logging-format=json"}, Config: map[string]any{"addonTokenFile": w.WriteFile("token", sealAddonToken(w, key))}})
	w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Code: "InvalidParameter",
		Message: fmt.Sprintf("Bad request from %s with %s.", key.AccessKeyID, key.SecurityToken)})
	w.WaitEvent(w.CreateService(world.CLB("web")), "SyncLoadBalancerFailed", "Bad request from [redacted] with [redacted].")
	searchForSecrets(t, w, c)

	c.Stop()
	for line := range strings.Lines(c.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this log line is not JSON: %s", line)
		}
	}
}

// searchForSecrets looks through everything that the controller has let out.
func searchForSecrets(t *testing.T, w *world.World, c *world.Controller) {
	t.Helper()
	events, err := w.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{})
	w.Must(err)
	services, err := w.Client.CoreV1().Services("").List(t.Context(), metav1.ListOptions{})
	w.Must(err)
	var conditions []metav1.Condition
	for _, service := range services.Items {
		conditions = append(conditions, service.Status.Conditions...)
	}
	var sent strings.Builder // Client tokens look like the simulator's secrets, and are none.
	for _, call := range w.Cloud.Calls() {
		sent.WriteString(call.Params["ClientToken"])
	}
	chosen := []string{secretMark, base64.StdEncoding.EncodeToString([]byte(secretMark[:6])), sim.AccessKeySecret}
	secret := regexp.MustCompile(strings.Join(chosen, "|") + `|[A-Z2-7]{26}`)
	for place, text := range map[string]string{
		"log": c.Log(), "events": fmt.Sprint(events.Items), "conditions": fmt.Sprint(conditions),
		"metrics": fmt.Sprint(c.Metrics()), "/readyz": fmt.Sprint(c.Probe("/readyz")),
	} {
		for _, at := range secret.FindAllStringIndex(text, -1) {
			if !strings.Contains(sent.String(), text[at[0]:at[1]]) {
				t.Errorf("a secret is in the %s: %s", place, text[max(0, at[0]-200):at[1]])
			}
		}
	}
}
