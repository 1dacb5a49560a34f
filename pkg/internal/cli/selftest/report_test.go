package selftest_test

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// privateValues gathers every value that the simulator knows, and a report must not have.
type privateValues struct {
	mu     sync.Mutex
	values map[string]bool
}

func (p *privateValues) add(values ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, value := range values {
		if value != "" {
			p.values[value] = true
		}
	}
}

func (p *privateValues) addFrom(s sim.Snapshot) {
	for _, b := range s.CLBs {
		p.add(b.Address)
	}
	for _, b := range s.NLBs {
		zones, _ := json.Marshal(b.Zones)
		p.add(append(regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`).FindAllString(string(zones), -1), b.DNSName)...)
	}
	for _, c := range s.Certificates {
		for line := range strings.Lines(c.KeyPEM) {
			if len(line) > 20 {
				p.add(strings.TrimSpace(line))
			}
		}
	}
}

func TestTheReportHasEveryExchangeAndNothingPrivate(t *testing.T) {
	t.Parallel()
	for name, answers := range profiles() {
		t.Run(name, func(t *testing.T) {
			if name == "harsh" {
				rig.SkipIfShort(t)
			}
			t.Parallel()
			inAccount(t, sim.Options{Answers: answers}, func(t *testing.T, a *account) {
				p, private := a.start(), &privateValues{values: map[string]bool{}}
				a.furnish("0123456789")
				private.add(sim.AccountID, sim.AccessKeyID, sim.AccessKeySecret, a.instance.PrivateIP, a.instance.PublicIP, a.instance.IPv6,
					"10.0.0.0", "10.16.0.0", "2001:db8", "127.0.0.1", "payroll-server", "shop-frontend", "shop.example.org", "sim.invalid")
				a.OnChange(private.addFrom)
				p.around = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
					_, signature, _ := strings.Cut(fmt.Sprint(request.Header), "Signature=")
					private.add(signature[:64], request.URL.Query().Get("ClientToken"))
					return send()
				}
				// This message becomes that of a check too.
				message := "user " + sim.AccountID + " (" + sim.RoleARN + ")" +
					" from 47.96.0.17, source:2001:db8:0:100::17 and Shop.Example.org"
				a.Inject(sim.Fault{Match: sim.Match{Action: "DescribeHealthStatus"}, Code: "InvalidParameter", Message: message})
				private.add("Shop.Example.org")

				o := a.run(p)
				o.expect(map[string]string{"CLB add backend": "failed: " + sim.AccountID})
				report, err := o.test.Report(o.Result)
				a.must(err)
				for value := range private.values {
					if i := bytes.Index(report, []byte(value)); i >= 0 {
						t.Errorf("the report has %q: %s", value, report[max(0, i-200):i+len(value)])
					}
				}
				if len(private.values) < 100 {
					t.Errorf("only %d values were looked for", len(private.values))
				}

				var read struct {
					Version, Run string
					Checks       []struct{}
					Exchanges    []struct{ Action string }
				}
				a.must(json.Unmarshal(report, &read))
				if read.Version == "" || read.Run != p.RunID || len(read.Checks) != len(o.Checks) || len(read.Exchanges) != a.Count() {
					t.Errorf("the report has %d checks and %d of %d exchanges", len(read.Checks), len(read.Exchanges), a.Count())
				}
				for _, useful := range []string{
					`"action": "nlb:CreateListener"`, `"ListenerPort": "443"`, `"Code": "InvalidParameter"`,
					`"Address": "[ipv4-`, `"DNSName": "[host-`,
					`"Tag.1.Key": "ack.aliyun.com"`, `"ServerGroupName": "k8s.61800.TCP.nlb.selftest-` + p.RunID, `"Status": "Succeeded"`,
					`"ServerCertificateId": "[account-1]_`, `"PrivateKey": "[redacted]"`, `"[not of this run]"`,
				} {
					if !strings.Contains(string(report), useful) {
						t.Errorf("the report lacks %s", useful)
					}
				}
			})
		})
	}
}

func TestTheReportIsScrubbedOfWhatARefusalQuotes(t *testing.T) {
	t.Parallel()
	const token = "CAIS+simulated/session=token"
	for name, reply := range map[string]func(quoted string) string{
		"a signature": func(quoted string) string { return `{"Code": "SignatureDoesNotMatch", "Message": ` + quoted + `}` },
		"a parameter": func(quoted string) string { return `{"Code": "InvalidParameter", "Message": ` + quoted + `}` },
		"a proxy":     func(quoted string) string { return "<html>" + quoted + "</html>" },
		"a denial": func(string) string {
			return `{"Code": "Forbidden.RAM", "OwnerId": 4711081, "Message": "acs:ram::4711081:user/x, 4711081_18c0", "AccessDeniedDetail":
				{"AuthPrincipalDisplayName": "jane", "AuthPrincipalOwnerId": "4711081", "EncodedDiagnosticMessage": "AQEAAAAA"}}`
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inAccount(t, sim.Options{}, func(t *testing.T, a *account) {
				p := a.start()
				recorded, err := openapi.New(openapi.Options{
					Products: products.All(), Region: sim.Region, Transport: p.Recorder, PlainHTTP: true,
					Endpoints: map[string]string{"slb": "127.0.0.1:0"},
					Credentials: openapi.Credential{AccessKeyID: "key-of-the-user", AccessKeySecret: "secret-of-the-user",
						SecurityToken: token},
				})
				a.must(err)
				a.Deny("*:Create*")
				o := a.run(p)
				p.around = func(request *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
					quoted, _ := json.Marshal(fmt.Sprint(request.Header, request.URL.RawQuery,
						strings.Fields(request.URL.Query().Get("PrivateKey"))[4:]))
					body := io.NopCloser(strings.NewReader(reply(string(quoted))))
					return &http.Response{StatusCode: http.StatusBadRequest, Body: body}, nil
				}
				key := base64.StdEncoding.EncodeToString(x509.MarshalPKCS1PrivateKey(a.key))
				pem := "-----BEGIN RSA PRIVATE KEY-----\n" + key[:64] + "\n" + key[64:128] + "\n-----END RSA PRIVATE KEY-----\n"
				if recorded.RPC(t.Context(), openapi.Call{Action: "slb:UploadServerCertificate"},
					openapi.Params{"PrivateKey": pem}, nil) == nil {
					t.Fatal("the call was not refused")
				}
				report, err := o.test.Report(o.Result)
				a.must(err)
				if !json.Valid(report) || !strings.Contains(string(report), "slb:UploadServerCertificate") {
					t.Fatalf("the report is no JSON, or lacks the call:\n%s", report)
				}
				pieces := regexp.MustCompile(`[A-Za-z0-9]{8,}`).FindAllString(key[:64]+" "+key[64:128], -1)
				for _, secret := range append(pieces, "simulated/session", "key-of-the-user", "secret-of-the-user",
					"4711081", "jane", "AQEAAAAA") {
					if strings.Contains(string(report), secret) {
						t.Errorf("the report has %q", secret)
					}
				}
				if signature := regexp.MustCompile(`Signature=[0-9a-f]+`).Find(report); signature != nil {
					t.Errorf("the report has %s", signature)
				}
			})
		})
	}
}
