package openapi

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/alibabacloud-go/darabonba-openapi/v2/client"
	"github.com/alibabacloud-go/darabonba-openapi/v2/utils"
	"github.com/alibabacloud-go/tea/dara"
)

// Params are a call's parameters under their flat wire names, such as "Tag.1.Key".
type Params map[string]string

// RPC makes one call through Do with the vendor's core client. It adds RegionId,
// and decodes the JSON answer into out unless that is nil.
func (c *Client) RPC(ctx context.Context, call Call, params Params, out any) error {
	client, ok := c.clients[call.Action.Product()]
	if !ok {
		return fmt.Errorf("%s: unknown product", call.Action)
	}
	return c.rpc(ctx, client, call, params, out)
}

// StoreRPC is RPC for the certificate store of a region. It fails without a call if that store has no known host.
func (c *Client) StoreRPC(ctx context.Context, store string, call Call, params Params, out any) error {
	host, known := c.storeEndpoint(store)
	if !known {
		return fmt.Errorf("%s: no endpoint is known for a certificate store in %s", call.Action, store)
	}
	client := *c.clients[ProductCAS]
	client.Endpoint = &host
	return c.rpc(ctx, &client, call, params, out)
}

func (c *Client) rpc(ctx context.Context, client *sdk.Client, call Call, params Params, out any) error {
	operation := &utils.Params{
		Action: new(call.Action.Name()), Version: new(apiVersion(call.Action.Product())),
		Style: new("RPC"), Protocol: new("HTTPS"), Method: new("POST"), Pathname: new("/"),
		AuthType: new("AK"), ReqBodyType: new("formData"), BodyType: new("string"),
	}
	return c.Do(ctx, call, func(ctx context.Context) error {
		own := *client // The vendor's client writes to itself in every call.
		answer, err := own.CallApiWithCtx(ctx, operation, c.request(call.Action, params), &dara.RuntimeOptions{})
		if err != nil || out == nil {
			return err
		}
		body, _ := answer["body"].(string)
		if err := json.Unmarshal([]byte(body), out); err != nil {
			return fmt.Errorf("decoding the answer: %w", err)
		}
		return nil
	})
}

func (c *Client) request(action Action, params Params) *utils.OpenApiRequest {
	request := &utils.OpenApiRequest{Query: map[string]*string{}}
	form := map[string]any{}
	put := func(name, value string) {
		if inBody(action, name) {
			form[name] = value
			request.Body = form
		} else {
			request.Query[name] = &value
		}
	}
	if takesRegion(action) {
		put("RegionId", c.options.Region)
	}
	for name, value := range params {
		put(name, value)
	}
	if action == "slb:CreateLoadBalancer" && c.options.ASCMContext != "" {
		request.Headers = map[string]*string{"x-acsproxy-ascm-context": new(c.options.ASCMContext)}
	}
	return request
}

// inBody says where the vendor's schema puts a parameter. Only NLB uses a form body.
func inBody(action Action, param string) bool {
	if action.Product() != ProductNLB {
		return false
	}
	switch action.Name() {
	case "DescribeRegions", "DescribeZones", "GetJobStatus", "GetListenerAttribute", "GetListenerHealthStatus",
		"GetLoadBalancerAttribute", "ListAsynJobs", "ListListeners", "ListLoadBalancers":
		return false
	case "ListServerGroups", "ListSecurityPolicy":
		return !strings.HasPrefix(param, "Tag.")
	}
	return true
}

func takesRegion(action Action) bool {
	switch action {
	case "nlb:DescribeRegions", "nlb:GetJobStatus", "nlb:ListAsynJobs", "ecs:DescribeRegions", "ecs:DescribeInstanceAttribute":
		return false
	}
	return action.Product() != ProductCAS
}

func apiVersion(product string) string {
	return map[string]string{
		ProductSLB: "2014-05-15", ProductNLB: "2022-04-30", ProductVPC: "2016-04-28", ProductECS: "2014-05-26", ProductCAS: "2020-04-07",
	}[product]
}

// SDKConfig configures a product's generated client, as in ecs.NewClient(api.SDKConfig("ecs")).
// Each call of that client must still be made inside Do.
func (c *Client) SDKConfig(product string) *utils.Config {
	protocol := "HTTPS"
	if c.options.PlainHTTP {
		protocol = "HTTP"
	}
	return &utils.Config{
		RegionId:       new(c.options.Region),
		Endpoint:       new(c.endpoint(product)),
		Protocol:       &protocol,
		UserAgent:      new(c.options.UserAgent),
		Credential:     sdkCredential{c.options.Credentials},
		HttpClient:     c.wire,
		ConnectTimeout: new(int(connectTimeout.Milliseconds())),
		ReadTimeout:    new(int(c.options.Timeout.Milliseconds())),
	}
}
