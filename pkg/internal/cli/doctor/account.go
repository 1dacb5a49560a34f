package doctor

import (
	"context"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

const policyRemedy = "add it to the RAM policy; cloud-config/ram-policy.json has all that the controller needs, " +
	"and ram-policy-companion.json all that a companion does"

// cloudDoctor keeps what one check of the cloud learns for the next.
type cloudDoctor struct {
	*doctor
	configured, connected, located bool

	cloud     *config.Cloud
	ecs       *ecs.Client
	vpc       *vpc.Client
	vpcRanges []netip.Prefix
	// machines are the instances of the Nodes.
	machines map[string]ecs.Instance
}

func (c *cloudDoctor) checkConfig(context.Context) {
	file, source, err := c.Config()
	if err != nil {
		c.note(Failed, "correct it, or name another with --cloud-config", "%v", err)
		return
	}
	c.configured = true
	c.note(OK, "", "%s has the cluster id %s", source, file.ClusterID)
	for _, warning := range file.Warnings {
		c.note(Warning, "see the keys in docs/configuration.md", "%s", warning)
	}
}

func (c *cloudDoctor) connect(ctx context.Context) (err error) {
	if c.cloud, err = c.Connect(); err != nil {
		return err
	}
	if c.ecs, err = ecs.New(c.cloud.API, c.cloud.Settings.VPCID); err != nil {
		return err
	}
	if c.vpc, err = vpc.New(c.cloud.API, c.cloud.Settings.VPCID); err != nil {
		return err
	}
	return c.cloud.Probe(ctx)
}

func (c *cloudDoctor) checkCredentials(ctx context.Context) {
	err := c.connect(ctx)
	switch {
	case err == nil:
		c.connected = true
		c.note(OK, "", "the cloud accepts the credential from %s in %s", c.cloud.Credentials.Source(), c.cloud.Settings.Region)
	case openapi.IsAuthentication(err):
		c.note(Failed, "check that the AccessKey exists and is enabled, that its secret is right, and this machine's clock", "%v", err)
	case openapi.IsRetryable(err):
		c.note(Failed, "check the network and any proxy; inside a VPC without Internet access, use --network=vpc", "%v", err)
	default:
		c.note(Failed, "give a credential, the region and the VPC as docs/ccmctl.md describes", "%v", err)
	}
}

// checkRAM tries the reads that need no resource to exist. A write cannot be tried without making it.
func (c *cloudDoctor) checkRAM(ctx context.Context) {
	before := len(c.checks)
	api := c.cloud.API
	services, listErr := c.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	// The official sample policy has no NLB permission, which does no harm until a Service asks for one.
	nlbUnused := listErr == nil && !slices.ContainsFunc(services.Items, c.isNLB)
	inVPC := openapi.Params{"VpcId": c.cloud.Settings.VPCID}
	reads := []struct {
		action openapi.Action
		params openapi.Params
		loss   string
	}{
		{"slb:DescribeLoadBalancers", nil, "no CLB is synced"},
		{"slb:DescribeAccessControlLists", nil, "source ranges are not enforced on a CLB"},
		{"slb:DescribeServerCertificates", nil, "a CLB's certificates are not checked"},
		{"nlb:ListLoadBalancers", nil, "no NLB is synced"},
		{"nlb:ListListeners", nil, "no NLB is synced"},
		{"nlb:ListServerGroups", nil, "no NLB is synced"},
		{"ecs:DescribeNetworkInterfaces", nil, "pods cannot be backends"},
		{"ecs:DescribeSecurityGroups", nil, "source ranges are not enforced on an NLB"},
		{"vpc:DescribeVSwitches", inVPC, "an NLB needs zone-maps"},
		{"vpc:DescribeEipAddresses", nil, "elastic IPs cannot be used"},
		{"cas:ListUserCertificateOrder", openapi.Params{"OrderType": "UPLOAD"}, "an NLB takes no certificate from a Secret"},
	}
	judge := func(err error, action openapi.Action, loss string) {
		switch {
		case err == nil:
		case openapi.IsPermission(err) && action.Product() == nlb.Name && nlbUnused:
			c.note(Warning, policyRemedy, "%s is denied, so %s; no Service asks for one yet", api.Permission(action), loss)
		case openapi.IsPermission(err):
			c.note(Failed, policyRemedy, "%s is denied, so %s", api.Permission(action), loss)
		default:
			c.note(Failed, "check that the product is activated in this region, and its endpoint within reach", "%v", err)
		}
	}
	for _, read := range reads {
		if read.params == nil {
			read.params = openapi.Params{}
		}
		if read.action.Product() != cas.Name || c.TLSSecrets {
			judge(api.RPC(ctx, openapi.Call{Action: read.action}, read.params, nil), read.action, read.loss)
		}
	}
	if !c.Companion {
		judge(c.ecs.CheckInstanceAccess(ctx), "ecs:DescribeInstances", "no Node is initialised")
	}
	if listErr == nil {
		c.checkRefusals(services.Items)
	} else {
		c.note(Warning, "run this as a user who may list Services in all namespaces",
			"cannot tell whether the controller was refused a call: %v", listErr)
	}
	if len(c.checks) == before {
		c.note(OK, "", "this credential may read each product, and no Service reports a refused call; writes were not tried")
	}
}

func (c *cloudDoctor) isNLB(service v1.Service) bool {
	return services.PolicyOf(c.cloud.Settings).Select(&service).Of(alibaba.NLB).Role != 0
}

// checkRefusals passes on what the controller has been refused, with its own credential.
func (c *cloudDoctor) checkRefusals(services []v1.Service) {
	var names []string
	var message string
	for _, service := range services {
		for _, condition := range service.Status.Conditions {
			if condition.Reason == string(problem.PermissionDenied) {
				names = append(names, service.Namespace+"/"+service.Name)
				message = condition.Message
			}
		}
	}
	if len(names) > 0 {
		c.note(Failed, policyRemedy, "the controller was refused a call for %s: %s", lists.Some(names), message)
	}
}
