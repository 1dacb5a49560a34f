package openapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/alibabacloud-go/darabonba-openapi/v2/utils"
	"github.com/alibabacloud-go/tea/dara"
)

// Params are a call's parameters under their flat wire names, such as "Tag.1.Key".
type Params map[string]string

// RPC makes one call through Do with the vendor's core client. It adds RegionId,
// and decodes the JSON answer into out unless that is nil.
func (c *Client) RPC(ctx context.Context, call Call, params Params, out any) error {
	return c.RPCIn(ctx, "", call, params, out)
}

// RPCIn is RPC to the product's host in a region. The empty region stands for RegionOf the product.
// It fails without a call if no host is known there.
func (c *Client) RPCIn(ctx context.Context, region string, call Call, params Params, out any) error {
	product := c.products[call.Action.Product()]
	if product == nil {
		return unknownProduct(call.Action)
	}
	host := c.Endpoint(product.Name, cmp.Or(region, c.RegionOf(product.Name)))
	if host == "" {
		return fmt.Errorf("%s: no endpoint is known in %s", call.Action, region)
	}
	operation := &utils.Params{
		Action: new(call.Action.Name()), Version: new(product.Version),
		Style: new("RPC"), Protocol: new("HTTPS"), Method: new("POST"), Pathname: new("/"),
		AuthType:    new("AK"),
		ReqBodyType: new("byte"),   // The form is encoded here, as the vendor's client would take it through JSON twice.
		BodyType:    new("binary"), // With any other, the vendor's client copies the answer several times.
	}
	return c.Do(ctx, call, func(ctx context.Context) error {
		core := *product.core // The vendor's client writes to itself in every call.
		core.Endpoint = &host
		answer, err := core.CallApiWithCtx(ctx, operation, c.request(product, call.Action, params), &dara.RuntimeOptions{})
		if err != nil || out == nil {
			return err
		}
		body, ok := answer["body"].(*readBody)
		if !ok {
			return fmt.Errorf("the vendor's client has returned a %T as the answer", answer["body"])
		}
		if err := json.Unmarshal(body.Bytes(), out); err != nil {
			return fmt.Errorf("decoding the answer: %w", err)
		}
		return nil
	})
}

func (c *Client) request(product *connection, action Action, params Params) *utils.OpenApiRequest {
	request := &utils.OpenApiRequest{Query: map[string]*string{}, Headers: map[string]*string{}}
	form := url.Values{}
	put := func(name, value string) {
		if product.InBody != nil && product.InBody(action, name) {
			form.Set(name, value)
		} else {
			request.Query[name] = &value
		}
	}
	if !product.NoRegionID && !product.Details[action].NoRegionID {
		put("RegionId", c.options.Region)
	}
	for name, value := range params {
		put(name, value)
	}
	if len(form) > 0 {
		request.Body = form.Encode()
		request.Headers["content-type"] = new("application/x-www-form-urlencoded")
	}
	for name, value := range c.options.Headers[action] {
		request.Headers[name] = &value
	}
	return request
}

// SDKConfig configures the vendor's generated client for one of the client's products.
// Each call of that client must still be made inside Do.
func (c *Client) SDKConfig(product string) *utils.Config {
	protocol := "HTTPS"
	if c.options.PlainHTTP {
		protocol = "HTTP"
	}
	return &utils.Config{
		RegionId:       new(c.options.Region),
		Endpoint:       new(c.Endpoint(product, c.RegionOf(product))),
		Protocol:       &protocol,
		UserAgent:      new(c.options.UserAgent),
		Credential:     sdkCredential{c.options.Credentials},
		HttpClient:     c.products[product].wire,
		ConnectTimeout: new(int(connectTimeout.Milliseconds())),
		ReadTimeout:    new(int(c.options.Timeout.Milliseconds())),
	}
}
