// Package products lists the cloud's products that the controller calls.
package products

import (
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
)

// All is the list from which the client, the endpoint variables, the config's apiRates and the RAM policy are made.
func All() openapi.Products {
	return openapi.Products{
		clb.Product(),
		nlb.Product(),
		vpc.Product(),
		ecs.Product(),
		cas.Product(),
		pvtz.Product(),
	}
}
