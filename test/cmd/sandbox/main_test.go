package main

import (
	"strings"
	"testing"
)

// The demo checks each of its steps itself, so this only looks for what a reader is promised.
func TestDemo(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), "demo", &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{
		"CLB lb-", "NLB nlb-", "Route 172.16.0.0/24 -> i-", "ANSWERS VIA web-clb", "ANSWERS VIA web-nlb",
		"LONG-LIVED CONNECTIONS", "healthy on every port", "Switched: from the CLB lb-", "Finished: the Service has only the NLB nlb-",
		"The cloud is empty", "ccm_slb_operation_result",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}
