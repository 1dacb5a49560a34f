package config

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// withPolicies parses a value of "policies", in which @ stands for the prefix of the official annotations.
func withPolicies(text string) (*File, error) {
	return Parse([]byte("Global:\n  clusterID: c\n  policies: " + strings.ReplaceAll(text, "@", annotation.Prefix)))
}

func TestPoliciesAreReadAsPeopleTypeThem(t *testing.T) {
	file, err := withPolicies(`
  - namespaces: shop, pay
    namespaceSelector:
      matchLabels: {tier: 1}
      matchExpressions: [{key: env, operator: NotIn, values: [dev]}]
    defaults: &shared
      @proxy-protocol: on
      service.beta.kubernetes.io/alicloud-loadbalancer-idle-timeout: 300
      alicloud-ccm.io/port.443.scheduler: wlc
    enforced:
      @additional-resource-tags: cost=shop, team=a
      @hostname: ""
    allowPublic: no
    reuse: []
    maxBalancers: 0
  - defaults: *shared`)
	if err != nil {
		t.Fatal(err)
	}
	defaults := Annotations{Values: map[annotation.Subject]string{
		{Key: "proxy-protocol"}: "on", {Key: "idle-timeout"}: "300", {Key: "scheduler", Port: 443}: "wlc"}}
	want := Policies{
		{Origin: "policies[0]", Namespaces: []string{"shop", "pay"}, Selector: file.Policies[0].Selector, Defaults: defaults,
			Enforced:    Annotations{Values: map[annotation.Subject]string{{Key: "hostname"}: ""}, Tags: map[string]string{"cost": "shop", "team": "a"}},
			AllowPublic: new(false), Reuse: []string{}, MaxBalancers: new(0)},
		{Origin: "policies[1]", Defaults: defaults},
	}
	if !reflect.DeepEqual(file.Policies, want) || len(file.Warnings) > 0 {
		t.Errorf("got %+v with the warnings %q, want %+v", file.Policies, file.Warnings, want)
	}
	for _, tc := range []struct {
		namespace string
		labels    labels.Set
		want      bool
	}{{"pay", nil, true}, {"x", labels.Set{"tier": "1"}, true}, {"x", labels.Set{"tier": "1", "env": "dev"}, false}, {"x", nil, false}} {
		if got := file.Policies[0].AppliesTo(tc.namespace, tc.labels); got != tc.want {
			t.Errorf("applies to %s with %v: got %v", tc.namespace, tc.labels, got)
		}
	}
}

func TestAMistakeInAPolicyStopsTheStart(t *testing.T) {
	for text, want := range map[string]string{
		`{allowPublic: false}`:                           `expected a list`,
		`[shop]`:                                         `policies[0] on line 3: expected an object`,
		`[{reuse: []}, {allowPubilc: false}]`:            `policies[1] on line 3: line 3: unknown field "allowPubilc" (did you mean allowPublic?)`,
		`[{namespace: a, reuse: []}]`:                    `did you mean namespaces?`,
		`[{quota: 3}]`:                                   `the fields are allowPublic, defaults,`,
		`[{allowPublic: }]`:                              `allowPublic has no value`,
		`[{allowPublic: never}]`:                         `neither true nor false`,
		`[{reuse: [], reuse: ["*"]}]`:                    `reuse is given twice`,
		`[{namespaces: [], allowPublic: true}]`:          `the list is empty`,
		`[{namespaces: ["team-*"], reuse: []}]`:          `is not a namespace name`,
		`[{namespaces: [edge]}, {allowPublic: true}]`:    `decides nothing`,
		`[{namespaceSelector: {team: a}, reuse: []}]`:    `the fields are matchExpressions, matchLabels`,
		`[{maxBalancers: -1}]`:                           `not a whole number`,
		`[{reuse: false}]`:                               `write [] to allow none`,
		`[{enforced: {address-type: intranet}}]`:         `did you mean ` + annotation.Prefix + `address-type?`,
		`[{enforced: {@adress-type: intranet}}]`:         `did you mean ` + annotation.Prefix + `address-type?`,
		`[{enforced: {@address-type: private}}]`:         `"private" is not valid`,
		`[{enforced: {@address-type: }}]`:                `has no value`,
		`[{enforced: {allowPublic: false}}]`:             `unknown annotation "allowPublic"`,
		`[{defaults: {@id: lb-1}}]`:                      `no policy can set it`,
		`[{defaults: {alicloud-ccm.io/move-to: nlb}}]`:   `no policy can set it`,
		`[{enforced: {alicloud-ccm.io/publish: lb-1}}]`:  `no policy can set it`,
		`[{enforced: {alicloud-ccm.io/retire: lb-1}}]`:   `no policy can set it`,
		`[{enforced: {alicloud-ccm.io/nlb.cps: 5}}]`:     `no annotation for the NLB alone; write ` + annotation.Prefix + `cps`,
		`[{defaults: {@Scheduler: rr, @scheduler: rr}}]`: `is given twice`,
		`[{enforced: {service.beta.kubernetes.io/load-balancer-source-ranges: 10.0.0.1}}]`: `use a range such as`,
		`[{namespaceSelector: {matchExpressions: [{key: a, operator: in}]}, reuse: []}]`:   `not a valid label selector operator`,
		`[{enforced: {@preserve-lb-on-delete: false}}]`:                                    `any value preserves`,
		`[{enforced: {@additional-resource-tags: ""}}]`:                                    `is not a list such as`,
		`[{enforced: {@additional-resource-tags: "cost:shop"}}]`:                           `is not a list such as`,
		`[{enforced: {@additional-resource-tags: cost=shop team=a}}]`:                      `is not a list such as`,
		"[{allowPublic: true}]\n  namespaces: [edge]":                                      `did you mean policies`,
		"[]\n  maxBalancers: 3":                `did you mean policies`,
		"[]\n  policy: [{maxBalancers: 3}]":    `did you mean policies`,
		"[]\npolicies: [{allowPublic: false}]": `must be inside "Global"`,
	} {
		if _, err := withPolicies(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %s", text, err, want)
		}
	}
}
