package suggest

import "testing"

func TestNearest(t *testing.T) {
	candidates := []string{"region", "vpcid", "address-type", "clusterID", "uid", "id"}
	for word, want := range map[string]string{
		"address-typ": "address-type",
		"reigon":      "region",
		"CLUSTER_ID":  "clusterID",
		"vpc-id":      "vpcid",
		"aid":         "id", // a tie with uid
		"bandwidth":   "",
		"":            "",
	} {
		if got, ok := Nearest(word, candidates); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}
