package main

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

type statement struct {
	Effect    string
	Action    []string
	Resource  string
	Condition map[string]map[string]string `json:",omitempty"`
}

func fullRAMPolicy() (string, error) { return ramPolicy(nil) }

func companionRAMPolicy() (string, error) {
	return ramPolicy(slices.Concat(needs.NodeAndRouteActions(), pvtz.Product().Actions))
}

// ramPolicy has one statement per product, so that an unused one is easy to take out.
func ramPolicy(without []openapi.Action) (string, error) {
	var statements []statement
	for _, product := range products.All() {
		s := statement{Effect: "Allow", Resource: "*"}
		for _, action := range slices.Sorted(slices.Values(lists.Missing(product.Actions, without))) {
			s.Action = append(s.Action, product.Permission(action))
		}
		if len(s.Action) > 0 {
			statements = append(statements, s)
		}
	}
	// The cloud creates this role, with the caller's permissions, for an account's first NLB.
	statements = append(statements, statement{Effect: "Allow", Action: []string{"ram:CreateServiceLinkedRole"}, Resource: "*",
		Condition: map[string]map[string]string{"StringEquals": {"ram:ServiceName": "nlb.aliyuncs.com"}}})

	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(struct {
		Version   string
		Statement []statement
	}{"1", statements})
	return text.String(), err
}
