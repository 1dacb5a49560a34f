package ctl

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/lint"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// service has its annotations from line 6 on. A key without a slash gets the usual prefix.
func service(spec string, annotations ...string) string {
	text := "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  annotations:\n"
	for _, line := range annotations {
		key, value, _ := strings.Cut(line, ":")
		text += "    " + annotation.Of(setting.Key(key)) + ":" + value + "\n"
	}
	return text + "spec:\n  type: LoadBalancer\n  ports:\n  - {name: a, port: 80}\n  - {name: b, port: 443}\n" + spec
}

func utf16File(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return string(data)
}

func TestLint(t *testing.T) {
	const nlb = "  loadBalancerClass: alibabacloud.com/nlb\n"
	bad := service("", "scheduler: fastest")
	indented := "- " + strings.ReplaceAll(strings.TrimSpace(bad), "\n", "\n  ") + "\n"
	asJSON := "{\n\t\"apiVersion\": \"v1\", \"kind\": \"Service\",\n\t\"metadata\": {\"name\": \"web\", \"annotations\": {\"note\": \"\\ud83d\\ude00\",\n\t\"" +
		strings.ReplaceAll(annotation.Prefix, "/", `\/`) + "scheduler\": \"fastest\"}},\n\t\"spec\": {\"type\": \"LoadBalancer\", \"ports\": [{\"port\": 80}]}\n}\n"
	for _, c := range []struct {
		name, input string
		// want has "line severity reason" for each finding, and says a part of the text.
		want []string
		says string
	}{
		{"clean CLB", service("", "scheduler: wrr"), nil, "Checked 1 LoadBalancer Service in 1 file: 0 errors, 0 warnings."},
		{"clean NLB without backends", service(nlb, string(annotation.BackendType)+": eni"), nil, ""},
		{"reused, with a shared group", service("", "id: lb-abc", `vgroup-port: "rsp-abc:80"`), nil, ""},
		{"elastic IP", service("  loadBalancerIP: 203.0.113.9\n"), nil, ""},
		{"certificate from a Secret", service("", `protocol-port: "https:443"`, "alicloud-ccm.io/tls-secret: web"), nil, ""},
		{"bad value", bad, []string{"6 error InvalidAnnotation"}, "wrr"},
		{"misspelt key", service("", "schedular: wrr"), []string{"6 warning UnknownAnnotation"}, "did you mean " + annotation.Prefix + "scheduler?"},
		{"found by the planner", service("", `protocol-port: "https:443"`), []string{"11 error InvalidCertificate"}, "needs a certificate"},
		{"bad field", service("  loadBalancerSourceRanges: [everyone]\n"), []string{"11 error SourceRangesNotEnforceable"}, ""},
		{"unquoted", service("", "persistence-timeout: 30", "delete-protection: on"), []string{"6 error InvalidManifest", "7 error InvalidManifest"},
			`on is read as a boolean, which the API server will refuse; write "on"`},
		{"unquoted and out of range", service("", "persistence-timeout: 99999"), []string{"6 error InvalidManifest", "6 error InvalidAnnotation"}, ""},
		{"repeated key", service("", "scheduler: rr", "scheduler: wrr"), []string{"7 error InvalidManifest"}, "line 6"},
		{"unknown field", service("  loadbalancerClass: x\n"), []string{"11 error InvalidManifest"}, "spec.loadbalancerClass"},
		{"quoted port", strings.Replace(service(""), "443", `"443"`, 1), []string{"10 error InvalidManifest"}, "whole number"},
		{"misspelt class", service("  loadBalancerClass: alibabacloud.com/NLB\n"), []string{"11 warning NoEffect"}, "write alibabacloud.com/nlb"},
		{"another controller's", service("  loadBalancerClass: example.com/other\n", "scheduler: fastest"), nil, "Checked 0"},
		{"not a LoadBalancer", strings.Replace(bad, "LoadBalancer", "NodePort", 1), []string{"8 warning NoEffect"}, ""},
		{"CRLF and a byte-order mark", "\uFEFF" + strings.ReplaceAll(bad, "\n", "\r\n"), []string{"6 error InvalidAnnotation"}, ""},
		{"UTF-16", utf16File(bad), []string{"6 error InvalidAnnotation"}, ""},
		{"helm template", "---\n# Source: a.yaml\n---\n# Source: b.yaml\napiVersion: serving.knative.dev/v1\nkind: Service\nspec: {template: {}}\n--- # last\n" + bad + "---\n",
			[]string{"14 error InvalidAnnotation"}, ""},
		{"List", "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap}\n" + indented, []string{"10 error InvalidAnnotation"}, ""},
		{"JSON, twice", asJSON + asJSON, []string{"4 error InvalidAnnotation", "10 error InvalidAnnotation"}, ""},
		{"truncated JSON", asJSON[:len(asJSON)-3], []string{"5 error InvalidManifest"}, "not valid JSON"},
		{"a broken document hides no other", "a:\n\tb: 1\n---\n" + bad, []string{"2 error InvalidManifest", "9 error InvalidAnnotation"}, "not tabs"},
		{"no-break space", strings.Replace(bad, "kind: ", "kind:\u00a0", 1), []string{"2 error InvalidManifest"}, "no-break space"},
		{"commented JSON", "// web\n" + asJSON, []string{"1 error InvalidManifest"}, "remove the // comment"},
		{"misspelt kind", strings.NewReplacer("Service", "Ｓｅｒｖｉｃｅ", "v1", "v1.").Replace(bad), []string{"1 error InvalidManifest", "6 error InvalidAnnotation"}, "kind: Service"},
		{"template", service("", "scheduler: {{ .Values.scheduler }}"), []string{"6 error InvalidManifest"}, "helm template"},
		{"template that starts with an action", "{{- if .Values.enabled }}\n" + bad + "{{- end }}\n", []string{"1 error InvalidManifest"}, "helm template"},
		{"bad name", strings.Replace(service(""), "web", "Web_1", 1), []string{"4 error InvalidManifest"}, `refuse "Web_1": a lowercase RFC 1123 label`},
		{"bad namespace", strings.Replace(service(""), "annotations:", "namespace: my shop", 1), []string{"5 error InvalidManifest"}, `refuse "my shop"`},
		{"bad label", strings.Replace(service(""), "annotations:", "labels: {app: my app}", 1), []string{"5 error InvalidManifest"}, "metadata.labels.app"},
		{"bad selector", service("  selector: {my app: web}\n"), []string{"11 error InvalidManifest"}, `refuse "my app"`},
		{"bad port names", service("  - {name: HTTP, port: 81}\n  - {name: a, port: 82}\n"), []string{"11 error InvalidManifest", "12 error InvalidManifest"}, `repeats the name "a"`},
		{"bad target ports", service("  - {name: c, port: 81, targetPort: \"8080\"}\n  - {name: d, port: 82, targetPort: 80800}\n  - {name: e, port: 83, targetPort: my_port}\n"),
			[]string{"11 error InvalidManifest", "12 error InvalidManifest", "13 error InvalidManifest"}, "write the number without quotes"},
		{"good target ports", service("  - {name: c, port: 81, targetPort: http-2}\n  - {name: d, port: 82, targetPort: 0, nodePort: 30080}\n"), nil, ""},
		{"bad node port", service("  - {name: c, port: 81, nodePort: 300800}\n"), []string{"11 error InvalidManifest"}, "spec.ports[2].nodePort"},
		{"headless", service("  clusterIP: None\n"), []string{"11 error InvalidManifest"}, "remove it"},
		{"bad choices", service("  internalTrafficPolicy: local\n  ipFamilyPolicy: DualStack\n  ipFamilies: [ipv4]\n"),
			[]string{"11 error InvalidManifest", "12 error InvalidManifest", "13 error InvalidManifest"}, "write one of IPv4, IPv6"},
		{"merged annotations", "kind: List\nshared: &a\n  " + annotation.Prefix + "scheduler: fastest\nitems:\n" + strings.Replace(indented, annotation.Prefix+"scheduler: fastest", "<<: *a", 1),
			[]string{"3 error InvalidAnnotation"}, ""},
		{"exported", strings.Replace(service("  clusterIP: 10.96.0.9\nstatus:\n  loadBalancer:\n    ingress: [{ip: 203.0.113.9}]\n", "scheduler: wrr"), "  name: web\n",
			"  name: web\n  uid: 3d5e8a0c-0000-4000-8000-000000000001\n  creationTimestamp: 2026-01-02T03:04:05Z\n  finalizers: [service.k8s.alibaba/resources]\n  labels: {service.k8s.alibaba/loadbalancer-id: lb-abc}\n", 1), nil, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := offline(t)
			s.stdin = c.input
			status := min(len(c.want), exitFindings)
			s.run(status, "lint", "-").says(c.says)
			var got []string
			for _, f := range decode[lint.Report](s.run(status, "lint", "-o", "json", "-")).Findings {
				got = append(got, fmt.Sprint(f.Line, " ", f.Severity, " ", f.Reason))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("findings (-want +got):\n%s%s", diff, s.run(status, "lint", "-").stdout)
			}
		})
	}
}

func TestLintRefuses(t *testing.T) {
	aliases := "apiVersion: v1\nkind: Service\na0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for input, want := range map[string]string{
		"":                                       "found no Kubernetes object",
		strings.Repeat("#", manifest.MaxBytes+1): "over the limit of 16 MiB",
		strings.Repeat("[", 1e6):                 "100 levels",
		"a: " + strings.Repeat("[", 1e6):         "100 levels",
		"apiVersion: v1\nkind: Service\nspec: &a {b: *a}": "100 levels",
		aliases:    "100000 values",
		"\x00\x01": "not text",
	} {
		s := offline(t)
		s.stdin = input
		s.run(exitFailure, "lint", "-").says(want)
	}
	offline(t).run(exitFailure, "lint", "missing.yaml").says("missing.yaml")
	offline(t).run(exitFailure, "lint", "-o", "xml", "-").says("--output must be text or json")
}

func TestLintOptions(t *testing.T) {
	s := offline(t)
	path := s.file("web.YML", service("", "schedular: wrr"))
	folder := filepath.Dir(path)
	if err := os.WriteFile(filepath.Join(folder, "notes.txt"), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.run(exitFindings, "lint", folder).says(path+":6: warning: ", "in 1 file")
	s.run(exitClean, "lint", "--errors-only", folder)
	s.run(exitFindings, "lint", "--errors-only", "--cloud-config", s.file("config", "Global: {disablePublicSLB: true}"), folder).says("ForbiddenByOperator")

	got := decode[struct{ Findings []map[string]any }](s.run(exitFindings, "lint", "-o", "json", "-n", "shop", path)).Findings[0]
	delete(got, "message")
	want := map[string]any{"file": path, "line": 6.0, "namespace": "shop", "name": "web", "severity": "warning", "reason": "UnknownAnnotation", "field": annotation.Prefix + "schedular"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the JSON form (-want +got):\n%s", diff)
	}
}

func TestExplain(t *testing.T) {
	s := offline(t)
	list := s.run(exitClean, "explain")
	for _, row := range annotation.NewTable().Rows() {
		list.says(string(row.Key) + " ")
		s.run(exitClean, "explain", string(row.Key)).says(annotation.Of(row.Key), "Values:", "Default:", "On removal:")
	}
	s.run(exitClean, "explain", annotation.LegacyPrefix+"scheduler").says("CLB", "NLB", "wrr", "reset:")
	s.run(exitClean, "explain", "-o", "json", "paused").says(`"key": "alicloud-ccm.io/paused"`, `"onRemoval"`)
	s.run(exitFailure, "explain", "schedular").says("did you mean scheduler?")
	s.run(exitFailure, "explain", "acl").says("did you mean acl-", "acl-id", "acl-status", "acl-type")
	s.run(exitClean, "__complete", "explain", "sched").says("scheduler")
}

func TestTheExamplesEarnNoNote(t *testing.T) {
	t.Parallel()
	offline(t).run(exitClean, "lint", "--strict", "../../../manifests/examples").says("0 errors, 0 warnings.")
}
