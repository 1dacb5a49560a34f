package dnsnames

import (
	"slices"
	"strings"
	"testing"
)

func TestClaimsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                   nil,
		"api":                                {"api"},
		" API.Corp.Example. ":                {"api"},
		"api, db.prod,\r\nweb.corp.example,": {"api", "db.prod", "web"},
		"\ufeffapi\u00a0api.corp.example":    {"api"},
		"old.shop.svc":                       {"old.shop.svc"},
		"old.shop.svc.corp.example":          {"old.shop.svc"},
		"mysvc":                              {"mysvc"},
	} {
		names, problems := Claimed(service("web", "", 0, text), testZone)
		if !slices.Equal(names, want) || len(problems) > 0 {
			t.Errorf("%q gives %q and %v; want %q", text, names, problems, want)
		}
	}
}

func TestABadClaimIsExplainedAndSparesTheOthers(t *testing.T) {
	for text, want := range map[string]string{
		"*.apps":                    "wildcard",
		"@":                         "the zone itself",
		"corp.example":              "the zone itself",
		"a_b":                       "no DNS name",
		"a;b":                       "no DNS name",
		"a..b":                      "no DNS name",
		"bücher":                    "no DNS name",
		strings.Repeat("a", 64):     "no DNS name",
		"api.other.com":             "not within the zone corp.example",
		"api.crop.example":          "not within the zone",
		"api.xcorp.example":         "not within the zone",
		"api.":                      "not within the zone",
		"svc":                       "may claim only",
		"shop.svc":                  "may claim only",
		"web.bank.svc":              "may claim only",
		"WEB.bank.SVC.corp.example": "may claim only",
		"pod.web.shop.svc":          "may claim only",
	} {
		names, problems := Claimed(service("web", "", 0, "good,"+text), testZone)
		if !slices.Equal(names, []string{"good"}) || !strings.Contains(problems.String(), want) {
			t.Errorf("%q gives %q and %q; want a problem with %q", text, names, problems, want)
		}
	}
}

func TestTooManyClaimsAreRefusedWhole(t *testing.T) {
	names, problems := Claimed(service("web", "", 0, strings.Repeat("a,", 101)), testZone)
	if len(names) > 0 || !strings.Contains(problems.String(), "has 101 names; the limit is 100") {
		t.Errorf("%q, %v", names, problems)
	}
}

func TestADottedClaimNeedsTheNameOfTheZone(t *testing.T) {
	names, problems := Claimed(service("web", "", 0, "api, old.shop.svc, db.corp.example"), "")
	if !slices.Equal(names, []string{"api", "old.shop.svc"}) || !strings.Contains(problems.String(), "pvtz:DescribeZoneInfo") {
		t.Errorf("%q, %v", names, problems)
	}
}
