package rig

import (
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// Restart is Start, and then Rest.
func (r *Rig) Restart() {
	r.T.Helper()
	r.Start()
	r.Rest()
}

// StartWith is Start with other settings, which replace Options.Configure.
func (r *Rig) StartWith(change func(*Settings)) {
	r.T.Helper()
	r.Options.Configure = func(o *ProviderOptions) { change(&o.Settings) }
	r.Start()
}

// StartWithClient is Start with a cloud client that has the documented rates and the test's changes. It holds for this start only.
func (r *Rig) StartWithClient(change func(*openapi.Options)) {
	r.T.Helper()
	configure := r.Options.Configure
	defer func() { r.Options.Configure = configure }()
	r.Options.Configure = func(o *ProviderOptions) {
		options := r.clientOptions()
		change(&options)
		api, err := openapi.New(options)
		r.Must(err)
		o.API = api
	}
	r.Start()
}

// clientOptions lead to the rig's cloud.
func (r *Rig) clientOptions() openapi.Options {
	options := openapi.Options{
		Products:    products.All(),
		Region:      sim.Region,
		PlainHTTP:   true,
		Metrics:     r.Metrics,
		Transport:   memoryTransport{r},
		Endpoints:   map[string]string{},
		Credentials: openapi.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret},
	}
	for _, product := range products.All().Names() {
		options.Endpoints[product] = strings.TrimPrefix(r.Cloud.URL(), "http://")
	}
	return options
}

// Audit runs one audit of all Services, and of the private zone. It comes, as most audits do, once reads show the last writes.
func (r *Rig) Audit() {
	r.T.Helper()
	r.OutlastLag()
	r.AuditAtOnce()
}

// AuditAtOnce runs an audit whose reads may be behind.
func (r *Rig) AuditAtOnce() {
	r.T.Helper()
	r.Controller.Audit()
	if r.names != nil {
		r.names.Audit()
	}
	r.Settle()
}

// AuditAndRest is Audit, and then Rest.
func (r *Rig) AuditAndRest() {
	r.T.Helper()
	r.Audit()
	r.Rest()
}

// ClusterDefault is what a flag of the controller gives to one of our own annotations.
func ClusterDefault(name, value string) setting.Settings {
	return setting.Settings{setting.Key(annotation.OwnPrefix + name): value}
}
