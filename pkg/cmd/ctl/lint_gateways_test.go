package ctl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/lint"
)

// edgeFile has no mistake. The cases name its lines.
const edgeFile = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: alicloud-nlb
  infrastructure:
    annotations:
      service.beta.kubernetes.io/alibaba-cloud-loadbalancer-scheduler: wrr
  listeners:
    - {name: web, protocol: TCP, port: 80}
    - name: secure
      protocol: TLS
      port: 443
      tls: {certificateRefs: [{name: web-tls}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: edge, sectionName: web}]
  rules:
    - backendRefs:
        - {name: web, port: 80, weight: 9}
        - {name: absent, port: 80, weight: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{name: web, port: 80, targetPort: 8080}, {name: metrics, port: 9090}]}
`

func gatewayObject(kind, metadata, spec string) string {
	return fmt.Sprintf("---\napiVersion: gateway.networking.k8s.io/v1\nkind: %s\nmetadata: {%s}\nspec: {%s}\n", kind, metadata, spec)
}

func TestLintFindsTheMistakesOfGateways(t *testing.T) {
	t.Parallel()
	const (
		toWeb     = "rules: [{backendRefs: [{name: web, port: 80}]}]"
		scheduler = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-scheduler"
		byTeam    = "port: 80, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {team: a}}}}}"
	)
	grant := func(from, to string) string {
		return gatewayObject("ReferenceGrant", "name: open, namespace: shop",
			"from: [{group: gateway.networking.k8s.io, kind: "+from+", namespace: default}], to: ["+to+"]")
	}
	class := func(controller string) string {
		return gatewayObject("GatewayClass", "name: alicloud-nlb", "controllerName: "+controller)
	}
	abroad := []string{"{name: absent,", "{name: absent, namespace: shop,"}
	for name, c := range map[string]struct {
		edits      []string
		more       string
		want, says []string
	}{
		"none":            {says: []string{"Checked 0 LoadBalancer Services and 1 Gateway in 1 file: 0 errors, 0 warnings."}},
		"v1beta1":         {edits: []string{"v1\nkind: Gateway", "v1beta1\nkind: Gateway"}},
		"two elastic IPs": {edits: []string{"  listeners:", "  addresses: [{value: 203.0.113.1}, {value: 203.0.113.2}]\n  listeners:"}},
		"bad address": {edits: []string{"  listeners:", "  addresses: [{value: 203.0.113}]\n  listeners:"},
			want: []string{"9 error AddressUnavailable"}, says: []string{"spec.addresses"}},
		"bad setting":      {edits: []string{": wrr", ": fast"}, want: []string{"8 error InvalidAnnotation"}},
		"unquoted setting": {edits: []string{"scheduler: wrr", "idle-timeout: 30"}, want: []string{"8 error InvalidManifest"}, says: []string{`write "30"`}},
		"setting for Services": {edits: []string{"scheduler: wrr", "id: nlb-abc"}, want: []string{"8 error InvalidAnnotation"},
			says: []string{"is not for Gateways"}},
		"bad option": {edits: []string{"web-tls}]}", "web-tls}], options: {alicloud-ccm.io/scheduler: fast}}"}, want: []string{"14 error InvalidAnnotation"}},
		"setting on a route": {edits: []string{"{name: web}\nspec:\n", "{name: web, annotations: {" + scheduler + ": rr}}\nspec:\n"},
			want: []string{"18 warning NoEffect"}},
		"node ports of a ClusterIP Service": {edits: []string{"scheduler: wrr", "x", "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-x",
			"service.beta.kubernetes.io/backend-type: ecs"}, want: []string{"10 warning BackendSkipped"}},
		"HTTPS":      {edits: []string{"protocol: TLS", "protocol: HTTPS"}, want: []string{"11 error UnsupportedProtocol"}},
		"conflict":   {edits: []string{"port: 443", "port: 80"}, want: []string{"10 error ProtocolConflict", "11 error ProtocolConflict", "20 error NotAllowedByListeners"}},
		"TLS on TCP": {edits: []string{"protocol: TLS", "protocol: TCP"}, want: []string{"14 error InvalidManifest"}},
		"HTTPRoute": {more: gatewayObject("HTTPRoute", "name: web", "parentRefs: [{name: edge}], hostnames: [a.example]"),
			want: []string{"32 error NotAllowedByListeners"}},
		"v1alpha2":         {edits: []string{"v1\nkind: TCPRoute", "v1alpha2\nkind: TCPRoute"}, want: []string{"16 error InvalidManifest"}},
		"wrong group":      {edits: []string{"gateway.networking.k8s.io/v1", "networking.k8s.io/v1"}, want: []string{"1 error InvalidManifest"}},
		"misspelt kind":    {edits: []string{"TCPRoute", "TcpRoute"}, want: []string{"17 error InvalidManifest"}},
		"unknown field":    {edits: []string{"weight: 9", "wieght: 9"}, want: []string{"23 error InvalidManifest"}, says: []string{"a TCPRoute has no such field"}},
		"misspelt parents": {edits: []string{"parentRefs", "parentRef"}, want: []string{"20 error InvalidManifest"}},
		"misspelt class":   {edits: []string{"gatewayClassName", "gatewayClass"}, want: []string{"4 error InvalidManifest", "5 error InvalidManifest"}},
		"quoted port": {edits: []string{"absent, port: 80", `absent, port: "80"`}, want: []string{"24 error InvalidManifest"},
			says: []string{"spec.rules[0].backendRefs[1].port"}},
		"no port":       {edits: []string{"web, port: 80, weight", "web, weight"}, want: []string{"23 error InvalidManifest"}},
		"target port":   {edits: []string{"port: 80, weight: 9", "port: 8080, weight: 9"}, want: []string{"23 error BackendNotFound"}},
		"no weight":     {edits: []string{"weight: 9", "weight: 0", "weight: 1", "weight: 0"}, want: []string{"22 warning NoBackends"}},
		"wrong section": {edits: []string{"sectionName: web", "sectionName: www"}, want: []string{"20 error NoMatchingParent"}},
		"a later version of the Gateway": {edits: []string{"sectionName: web", "sectionName: www"},
			more: gatewayObject("Gateway", "name: edge", "gatewayClassName: alicloud-nlb, listeners: [{name: www, protocol: TCP, port: 80}]")},
		"shadowed": {more: gatewayObject("TCPRoute", "name: www", "parentRefs: [{name: edge}], "+toWeb), want: []string{"34 warning RouteShadowed"}},
		"stranger": {more: gatewayObject("TCPRoute", "name: web, namespace: shop", "parentRefs: [{name: edge, namespace: default}], "+toWeb),
			want: []string{"34 error NotAllowedByListeners"}},
		"unknown labels": {edits: []string{"port: 80}", byTeam}, want: []string{"20 info NamespaceUnknown"}},
		"right labels":   {edits: []string{"port: 80}", byTeam}, more: "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: a}}}"},
		"wrong labels": {edits: []string{"port: 80}", byTeam}, more: "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default}}",
			want: []string{"20 error NotAllowedByListeners"}},
		"wrong namespace name":   {edits: []string{"port: 80}", byTeam, "team", "kubernetes.io/metadata.name"}, want: []string{"20 error NotAllowedByListeners"}},
		"grant not in the files": {edits: abroad, want: []string{"24 info RefNotPermitted"}},
		"grant":                  {edits: abroad, more: grant("TCPRoute", `{group: "", kind: Service}`)},
		"wrong grant":            {edits: abroad, more: grant("UDPRoute", `{group: "", kind: Service}`), want: []string{"24 warning RefNotPermitted"}},
		"grant without a group":  {edits: abroad, more: grant("TCPRoute", "{kind: Service}"), want: []string{"34 error InvalidManifest"}},
		"Secret without a grant": {edits: []string{"web-tls}", "web-tls, namespace: shop}"}, want: []string{"14 info RefNotPermitted"}},
		"workload": {more: "---\n{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {containers: [{name: app, ports: [{containerPort: 8000}]}]}}",
			want: []string{"29 info TargetPortUndeclared", "31 info MissingReadinessGate", "31 info MissingPreStopSleep"}},
		"another controller's": {edits: []string{"protocol: TLS", "protocol: HTTPS", "v1\nkind: TCPRoute", "v1alpha2\nkind: TCPRoute"},
			more: class("example.com/other"), says: []string{"skipped: Gateway default/edge, as its class alicloud-nlb names the controller example.com/other"}},
		"unknown class":      {edits: []string{"alicloud-nlb", "mine", ": wrr", ": fast"}, says: []string{"give --gateway-class=mine"}},
		"unknown Gateway":    {edits: []string{"[{name: edge,", "[{name: egde,"}, says: []string{"skipped: TCPRoute default/web, as its Gateway default/egde is not"}},
		"class in the files": {edits: []string{": wrr", ": fast"}, more: class("alicloud-ccm.io/nlb"), want: []string{"8 error InvalidAnnotation"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := offline(t)
			s.stdin = edited(t, edgeFile, c.edits...) + c.more
			status := min(len(c.want), exitFindings)
			text := s.run(status, "lint", "--strict", "-").says(c.says...)
			var got []string
			for _, f := range decode[lint.Report](s.run(status, "lint", "--strict", "-o", "json", "-").lacks("null")).Findings {
				got = append(got, fmt.Sprintf("%d %s %s", f.Line, f.Severity, f.Reason))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("findings (-want +got):\n%s%s", diff, text.stdout)
			}
		})
	}
}

// edited replaces the first of each text by the one that follows it.
func edited(t *testing.T, file string, edits ...string) string {
	t.Helper()
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(file, edits[i]) {
			t.Fatalf("the file lacks %q", edits[i])
		}
		file = strings.Replace(file, edits[i], edits[i+1], 1)
	}
	return file
}

func TestLintTakesTheUsersClassAndPolicies(t *testing.T) {
	t.Parallel()
	s := offline(t)
	s.stdin = edited(t, edgeFile, "alicloud-nlb", "mine") + "---\n" +
		"{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {type: LoadBalancer, ports: [{port: 80}]}}"
	config := s.file("config", "Global: {policies: [{namespaces: [default], maxBalancers: 1}]}")
	s.run(exitClean, "lint", "-", "--cloud-config", config)
	s.run(exitFindings, "lint", "-", "--cloud-config", config, "--gateway-class=mine").says("<stdin>:3: error:", "used up by api")
}

func TestLintPassesTheGatewayExamples(t *testing.T) {
	t.Parallel()
	offline(t).run(exitClean, "lint", "--strict", "../../../manifests/examples/gateway-api").says("2 Gateways").lacks("skipped")
}
