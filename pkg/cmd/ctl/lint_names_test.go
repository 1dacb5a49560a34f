package ctl

import "testing"

func namedService(name, spec, names string) string {
	return "---\napiVersion: v1\nkind: Service\nmetadata:\n  name: " + name +
		"\n  annotations:\n    alicloud-ccm.io/private-dns-names: '" + names + "'\nspec: {ports: [{name: http, port: 80}], " + spec + "}\n"
}

func namedGateway(names string) string {
	return gatewayObject("Gateway", "name: edge, annotations: {alicloud-ccm.io/private-dns-names: '"+names+"'}",
		"gatewayClassName: nlb, listeners: [{name: tcp-80, protocol: TCP, port: 80}]")
}

func TestLintChecksPrivateNames(t *testing.T) {
	t.Parallel()
	s := offline(t)
	lint := func(wantStatus int, manifests string, args ...string) output {
		t.Helper()
		s.stdin = manifests
		return s.run(wantStatus, append([]string{"lint", "-", "--gateway-class=nlb"}, args...)...)
	}
	for _, spec := range []string{"type: ClusterIP", "clusterIP: None", "type: ExternalName, externalName: a.example", "type: LoadBalancer"} {
		good := namedService("web", spec, "api, shop.corp.example old.default.svc")
		lint(exitClean, good+good).says("0 errors, 0 warnings")
		lint(exitFindings, namedService("web", spec, "*.shop, web.other.svc, a_b")).
			says(":7: error:", "is a wildcard", "may claim only <name>.default.svc", "is no DNS name", "3 errors, 0 warnings")
		lint(exitFindings, edited(t, good, "dns-names", "dns-name")).says("did you mean alicloud-ccm.io/private-dns-names?", "1 warning")
	}
	lint(exitClean, namedGateway("api.corp.example"))
	lint(exitFindings, namedGateway("@")).says("is the zone itself", "1 error")
	lint(exitFindings, namedService("web", "", "API")+namedGateway("api, web.default.svc")).
		says(`"api" is also a name of default/web`, `"web.default.svc" is also a name of default/web`, "0 errors, 2 warnings")

	policy := s.file("config", "Global: {policies: [{defaults: {alicloud-ccm.io/private-dns-names: api}}]}")
	lint(exitFailure, "", "--cloud-config", policy).says("is for a single Service, so no policy can set it")
	s.run(exitClean, "explain", "private-dns-names").says("Needs pvtz in --controllers", "a list of names").lacks("For one port", "For it alone")
}
