package main

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
)

// actions lists every call that the code can make.
func actions() []openapi.Action {
	all := slices.Concat(
		cas.Actions(),
		clb.Actions(),
		config.Actions(),
		nlb.Actions(),
		ecs.Actions(),
		vpc.Actions(),
	)
	slices.Sort(all)
	return slices.Compact(all)
}

type statement struct {
	Effect    string
	Action    []string
	Resource  string
	Condition map[string]map[string]string `json:",omitempty"`
}

// ramPolicy has one statement per product, so that an unused one is easy to take out.
func ramPolicy() (string, error) {
	var statements []statement
	for _, product := range openapi.Products() {
		s := statement{Effect: "Allow", Resource: "*"}
		for _, action := range actions() {
			if action.Product() == product {
				s.Action = append(s.Action, action.Permission())
			}
		}
		if s.Action != nil {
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
