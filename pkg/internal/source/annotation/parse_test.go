package annotation

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

func TestValues(t *testing.T) {
	t.Parallel()
	table := NewTable()
	for _, c := range []struct {
		kind             alibaba.Kind
		key              setting.Key
		text, want, fail string
	}{
		{alibaba.CLB, setting.ProxyProtocol, "True", "on", ""},
		{alibaba.CLB, setting.ProxyProtocol, "1", "", "use on or off"},
		{alibaba.NLB, setting.AddressType, "\ufeffINTRANET\n", "Intranet", ""},
		{alibaba.CLB, "idle-timeout", "+030", "30", ""},
		{alibaba.CLB, "idle-timeout", "0", "", ""},
		{alibaba.CLB, "idle-timeout", "30s", "", "from 1 to 60 (seconds, without a unit)"},
		{alibaba.CLB, setting.PersistenceTimeout, "0", "0", ""},
		{alibaba.CLB, setting.HealthCheckPort, "-520", "", ""},
		{alibaba.CLB, ProtocolPort, "https：443，http:80\nudp:53", "HTTPS:443,HTTP:80,UDP:53", ""},
		{alibaba.CLB, ProtocolPort, "443:https", "", `in "443:https", "443" is not valid; use TCP, UDP, HTTP or HTTPS`},
		{alibaba.CLB, ProtocolPort, "http:0", "", "from 1 to 65535"},
		{alibaba.NLB, ProtocolPort, "https:443", "", "TCP, UDP or TCPSSL"},
		{alibaba.CLB, setting.Name, strings.Repeat("网", 80), strings.Repeat("网", 80), ""},
		{alibaba.CLB, setting.Name, strings.Repeat("a", 81), "", "1 to 80 characters"},
		{alibaba.NLB, setting.Name, "网", "", "2 to 128 characters"},
		{alibaba.NLB, setting.Name, "1st", "", "start with a letter"},
		{alibaba.CLB, ID, "nlb-1", "", "starts with lb-"},
		{alibaba.CLB, setting.ACLID, "acl-b,acl-a,acl-b", "acl-a,acl-b", ""},
		{alibaba.CLB, setting.DomainExtensions, "a.com:x,A.com:y", "", "contradict each other; keep one"},
		{alibaba.NLB, setting.ZoneMaps, "cn-b:vsw-2::eip-1,cn-a:vsw-1:10.0.0.1:", "cn-a:vsw-1:10.0.0.1,cn-b:vsw-2::eip-1", ""},
		{alibaba.NLB, setting.ZoneMaps, "cn-a", "", "zone:vSwitch"},
		{alibaba.NLB, ListenerPortRange, "80 - 90:80", "80-90:80", ""},
		{alibaba.NLB, ListenerPortRange, "80-80:80", "", "start < end"},
		{alibaba.CLB, Tags, "b=1,a=x=y,=z,c,b=2", "a=x=y,b=2,c=", ""},
		{alibaba.CLB, Tags, "acs:owner=me", "", "is reserved"},
		{alibaba.CLB, BackendLabel, "pool", "", "label=value"},
		{alibaba.CLB, setting.HealthCheckURI, "healthz", "", "starts with /"},
	} {
		got, err := table.Parser(c.kind).Get(c.key).Type.Parse(c.text)
		if got != c.want || (err != nil) != (c.fail != "") || err != nil && !strings.Contains(err.Error(), c.fail) {
			t.Errorf("%s %s: %q gives %q, %v; want %q, %q", c.kind, c.key, c.text, got, err, c.want, c.fail)
		}
	}
}

// cleanValues holds, for each row, at least one value that is valid for it.
func cleanValues() []string {
	return []string{
		"on", "off", "10", "nlb", "lb-a1", "nlb-a1", "vsw-a1", "rg-a1", "cbwp-a1", "sg-a1,sg-b2", "acl-a1,acl-b2", "intranet", "vpc", "10.0.0.1", "ipv4", "DualStack",
		"cn-a:vsw-a1,cn-b:vsw-b2:10.0.0.1:eip-a1", "PayBySpec", "slb.s2.small", "paybytraffic", "NonProtection", "a=1,b=2", "shop.example.com", "eip",
		"tcp:80,udp:53", "1-9:80,10-19:81", "80:443,81:443", "wrr", "white", "insert", "a.example.com:1,b.example.com:2", "tls_cipher_policy_1_2", "HTTP2Only",
		"http", "/ready", "http_2xx,http_3xx", "head", "eni", "Ip", "rsp-a1:80", "sgp-a1:80", "Proxy", "healthy", "report", "complete",
	}
}

// asTyped adds what people and their tools add to a value.
func asTyped(random *rand.Rand, clean string, anyCase bool, separators string) string {
	some := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	var typed strings.Builder
	for _, c := range clean {
		switch text := string(c); {
		case strings.Contains(separators, text):
			typed.WriteString(some("", " ") + text + some("", " "))
		case anyCase:
			typed.WriteString(some(strings.ToUpper(text), strings.ToLower(text)))
		default:
			typed.WriteString(text)
		}
	}
	return some("", " ", "\t", "\ufeff") + typed.String() + some("", " ", ",", "\n", ", \r\n", "\u00a0")
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	random, table := rand.New(rand.NewPCG(1, 2)), NewTable()
	freeText := []setting.Key{setting.Name, PreserveOnDelete, "cookie", setting.HealthCheckURI, setting.CertID, "cacert-id", Recreate}
	keepsCase := append([]setting.Key{Tags, BackendLabel, setting.AdditionalCertIDs}, freeText...)
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		rules := table.Parser(kind)
		for _, row := range table.Rows() {
			rule, valid := row.For(kind), 0
			if rule == nil {
				continue
			}
			separators := ",:="
			if slices.Contains(freeText, row.Key) {
				separators = ""
			} else if row.Key == Tags {
				separators = ",="
			}
			for _, clean := range cleanValues() {
				want, err := rule.Type.Parse(clean)
				if err != nil {
					continue
				}
				valid++
				spellings := []string{clean}
				if rule.Type.Allowed == "on or off" {
					spellings = map[string][]string{setting.On: {"on", "true", "yes"}, setting.Off: {"off", "false", "no"}}[clean]
				}
				for i := range 12 {
					typed := asTyped(random, spellings[i%len(spellings)], !slices.Contains(keepsCase, row.Key), separators)
					if p := rules.Parse(map[string]string{Of(row.Key): typed}, nil); p.Values[row.Key] != want || len(p.Problems) > 0 {
						t.Errorf("%s %s: %q gives %q and %v, but %q gives %q", kind, row.Key, typed, p.Values[row.Key], p.Problems, clean, want)
					}
				}
			}
			if valid == 0 {
				t.Errorf("%s %s: no clean value is valid", kind, row.Key)
			}
		}
	}
}

// slips lists every way to drop, double, replace or swap one character.
func slips(text string) []string {
	var all []string
	for i := range len(text) {
		all = append(all, text[:i]+text[i+1:], text[:i+1]+text[i:], text[:i]+"x"+text[i+1:])
		if i > 0 {
			all = append(all, text[:i-1]+text[i:i+1]+text[i-1:i]+text[i+1:])
		}
	}
	return slices.DeleteFunc(all, func(slip string) bool { return slip == text })
}

func TestEverySlipInACriticalKeyBlocks(t *testing.T) {
	t.Parallel()
	rules := NewTable().Parser(alibaba.CLB)
	for key, value := range map[setting.Key]string{setting.AddressType: "intranet", setting.ACLStatus: "on", PreserveOnDelete: "true", ProtocolPort: "https:443"} {
		for _, name := range slices.Concat(slips(Prefix+string(key)), slips(LegacyPrefix+string(key))) {
			p := rules.Parse(map[string]string{name: value}, nil)
			if !p.Problems.Blocked() || !strings.Contains(p.Problems.String(), "did you mean "+Of(key)+"?") {
				t.Errorf("%s gives %q", name, p.Problems)
			}
		}
	}
}

func TestUnknownKeys(t *testing.T) {
	t.Parallel()
	rules := NewTable().Parser(alibaba.CLB)
	for name, want := range map[string]string{
		Prefix + "healthcheck-uri":                                     "did you mean " + Prefix + "health-check-uri?",
		Prefix + "sticky-sessions-enabled":                             "did you mean " + Prefix + "sticky-session?",
		Prefix + "backend-type":                                        "did you mean service.beta.kubernetes.io/backend-type?",
		"service.beta.kubernetes.io/backend_type":                      "did you mean service.beta.kubernetes.io/backend-type?",
		OwnPrefix + "drift-polcy":                                      "did you mean alicloud-ccm.io/drift-policy?",
		Prefix + "colour":                                              "it is ignored",
		"service.beta.kubernetes.io/alibaba-cloud-private-zone-id":     "has no effect",
		"service.beta.kubernetes.io/alibaba-cloud-private-zone-enable": "",
		"service.beta.kubernetes.io/aws-load-balancer-proxy-protocol":  "",
		"service.beta.kubernetes.io/load-balancer-source-ranges":       "",
		"service.beta.kubernetes.io/class":                             "",
		"external-dns.alpha.kubernetes.io/hostname":                    "",
		"kubectl.kubernetes.io/last-applied-configuration":             "",
		"name": "",
		Record: "",
	} {
		p := rules.Parse(map[string]string{name: "x"}, nil)
		blocks := strings.Contains(want, "backend-type") // Ignoring this key would swap every backend.
		if got := p.Problems.String(); !strings.Contains(got, want) || (want == "") != (got == "") || p.Problems.Blocked() != blocks || len(p.Values) > 0 {
			t.Errorf("%s gives %q and %v, want %q", name, got, p.Values, want)
		}
	}
}

func TestAdoptedServiceKeepsTheOfficialReading(t *testing.T) {
	t.Parallel()
	p := NewTable().Parser(alibaba.CLB).Parse(map[string]string{
		Prefix + "proxy-protocol": "true", string(BackendType): "ENI", Prefix + "AddressType": "intranet", Prefix + "additional-resource-tags": "a=b=c", Prefix + "scheduler": "wrr",
	}, func(string, string) bool { return true })
	if diff := cmp.Diff(setting.Settings{setting.ProxyProtocol: setting.Off, BackendType: "ecs", Tags: "a=b", setting.Scheduler: "wrr"}, p.Values); diff != "" {
		t.Errorf("values (-want +got):\n%s", diff)
	}
	if held := p.Problems.With(problem.Holds); len(held) != 4 || len(p.Problems) != 4 {
		t.Errorf("want four announcements, got %q", p.Problems)
	}
}

func TestTableIsConsistent(t *testing.T) {
	t.Parallel()
	table := NewTable()
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		rules := table.Parser(kind)
		for _, row := range table.Rows() {
			rule := row.For(kind)
			if rule == nil {
				continue
			}
			for _, value := range append(slices.Collect(maps.Values(rule.DefaultFor)), rule.Default) {
				if got, err := rule.Type.Parse(value); got != value || err != nil {
					t.Errorf("%s %s: the default %q reads as %q, %v", kind, row.Key, value, got, err)
				}
			}
			for _, need := range rule.Needs {
				if needed := rules.Get(need.Key); needed == nil {
					t.Errorf("%s %s needs %s, which the kind lacks", kind, row.Key, need.Key)
				} else if got, _ := needed.Type.Parse(need.Value); got != need.Value {
					t.Errorf("%s %s needs %s, which is not a canonical value", kind, row.Key, need)
				}
			}
		}
	}
}

func TestDescribe(t *testing.T) {
	t.Parallel()
	want := Description{Values: "a path of up to 80 characters that starts with /", Protocols: "TCP, HTTP, HTTPS", Change: "in place", Removal: "keep", Parameter: "HealthCheckURI",
		Needs: "health-check-switch: on (TCP); health-check-flag: on (HTTP, HTTPS); health-check-type: http (TCP)"}
	if diff := cmp.Diff(want, Describe(NewTable().Parser(alibaba.CLB).Get(setting.HealthCheckURI))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// FuzzParse gives one text to every row, and one name to the key parser. Whatever is accepted
// must be canonical, and whatever is not must be explained.
func FuzzParse(f *testing.F) {
	for _, value := range cleanValues() {
		f.Add(Prefix+"AdressType", value)
	}
	table := NewTable()
	f.Fuzz(func(t *testing.T, name, text string) {
		annotations := map[string]string{name: text}
		for _, row := range table.Rows() {
			annotations[Of(row.Key)] = text
		}
		for _, rules := range []*Parser{table.Parser(alibaba.CLB), table.Parser(alibaba.NLB)} {
			p := rules.Parse(annotations, nil)
			for key, value := range p.Values {
				if again, err := rules.Get(key).Type.Parse(value); again != value || err != nil {
					t.Errorf("%s: %q reads as %q, but that reads as %q, %v", key, text, value, again, err)
				}
			}
			for _, key := range p.Invalid {
				if !slices.ContainsFunc(p.Problems.With(problem.Blocks), func(found problem.Problem) bool { return found.Field == Of(key) }) || p.Values.Has(key) {
					t.Errorf("%s: %q is invalid, but is used or not explained", key, text)
				}
			}
		}
	})
}

// Otherwise ccmctl move would advise to remove them.
func TestPrivateNamesAreReadDuringAMove(t *testing.T) {
	t.Parallel()
	stated := map[string]string{string(PrivateDNSNames): "api"}
	if diff := cmp.Diff(stated, NewTable().Parser(alibaba.NLB).Read(stated, true).Annotations); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
