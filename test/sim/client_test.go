package sim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	openapi "github.com/alibabacloud-go/darabonba-openapi/v2/client"
	"github.com/alibabacloud-go/tea/dara"
	"github.com/alibabacloud-go/tea/tea"
	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	cut     = "connection cut" // the outcome of a call without a reply
	forever = time.Hour
)

var versions = map[string]string{
	"slb": "2014-05-15", "nlb": "2022-04-30", "vpc": "2016-04-28", "ecs": "2014-05-26", "cas": "2020-04-07", "sts": "2015-04-01",
	"pvtz": "2018-01-01",
}

// client calls a Cloud through the vendor's own signing and transport.
type client struct {
	*sim.Cloud
	t   *testing.T
	key sim.Credential
	v2  bool
}

func start(t *testing.T, options sim.Options) client {
	t.Helper()
	t.Parallel()
	// Not CALL_LOG_DIR: these tests send bad input on purpose, so only the replies in their log can be checked.
	options.LogDir = os.Getenv("SIM_CALL_LOG_DIR")
	return connect(t, options)
}

func connect(t *testing.T, options sim.Options) client {
	t.Helper()
	return client{Cloud: sim.Start(t, options), t: t, key: sim.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret}}
}

func (c client) as(key sim.Credential) client {
	c.key = key
	return c
}

// split reads a call written as "product Action Name=value...". Further parameters, which may hold spaces, follow it.
func split(call string, more []string) (product, action string, params map[string]string) {
	words := append(strings.Fields(call), more...)
	params = map[string]string{}
	for _, word := range words[2:] {
		name, value, _ := strings.Cut(word, "=")
		params[name] = value
	}
	return words[0], words[1], params
}

// try returns the reply, or the error code.
func (c client) try(call string, more ...string) (reply any, code string) {
	product, action, params := split(call, more)
	config := &openapi.Config{
		AccessKeyId: &c.key.AccessKeyID, AccessKeySecret: &c.key.AccessKeySecret, Protocol: new("http"),
		Endpoint: new(strings.TrimPrefix(c.URL(), "http://")), ReadTimeout: new(60000),
	}
	if c.key.SecurityToken != "" {
		config.SecurityToken = &c.key.SecurityToken
	}
	if c.v2 {
		config.SignatureAlgorithm = new("v2")
	}
	vendor, err := openapi.NewClient(config)
	if err != nil {
		return nil, err.Error()
	}
	request := &openapi.OpenApiRequest{Query: map[string]*string{"RegionId": new(sim.Region)}}
	body := map[string]any{}
	for name, value := range params {
		if product == "nlb" && name != "RegionId" {
			body[name] = value
		} else {
			request.Query[name] = &value
		}
	}
	if len(body) > 0 {
		request.Body = body
	}
	result, err := vendor.CallApiWithCtx(c.t.Context(), &openapi.Params{
		Action: &action, Version: new(versions[product]), Protocol: new("http"), Pathname: new("/"), Method: new("POST"),
		AuthType: new("AK"), Style: new("RPC"), ReqBodyType: new("formData"), BodyType: new("json"),
	}, request, &dara.RuntimeOptions{})
	var refusal *tea.SDKError
	switch {
	case errors.As(err, &refusal):
		return nil, *refusal.Code
	case err != nil:
		return nil, cut
	}
	return result["body"], ""
}

func (c client) ok(call string, more ...string) any {
	c.t.Helper()
	reply, code := c.try(call, more...)
	if code != "" {
		c.t.Fatalf("%s: %s; the last call was %v", call, code, c.Calls()[max(0, c.Count()-1):])
	}
	return reply
}

// done is ok, and then waits for the job.
func (c client) done(call string, more ...string) any {
	c.t.Helper()
	reply := c.ok(call, more...)
	eventually(c.t, "the jobs end", c.Idle)
	return reply
}

func (c client) refused(want, call string, more ...string) {
	c.t.Helper()
	if _, code := c.try(call, more...); code != want {
		c.t.Errorf("%s: got the code %q, want %q", call, code, want)
	}
}

// reads checks fields of a reply, given as path=value.
func (c client) reads(call string, want ...string) {
	c.t.Helper()
	reply := c.ok(call)
	for _, field := range want {
		path, value, _ := strings.Cut(field, "=")
		if got := at(reply, path); got != value {
			c.t.Errorf("%s: %s is %q, want %q", call, path, got, value)
		}
	}
}

// at follows a dotted path through a reply. The step # is the length of an array.
func at(node any, path string) string {
	for step := range strings.SplitSeq(path, ".") {
		switch value := node.(type) {
		case map[string]any:
			node = value[step]
		case []any:
			if step == "#" {
				return strconv.Itoa(len(value))
			}
			i, err := strconv.Atoi(step)
			if err != nil || i >= len(value) {
				return ""
			}
			node = value[i]
		}
	}
	if node == nil {
		return ""
	}
	return fmt.Sprint(node)
}

func (c client) console(call string, more ...string) sim.Reply {
	c.t.Helper()
	reply, err := c.Console(split(call, more))
	if err != nil {
		c.t.Fatalf("console %s: %v", call, err)
	}
	return reply
}

func (c client) setJobTime(d time.Duration) { c.Configure(func(o *sim.Options) { o.JobTime = d }) }

const (
	zones = " ZoneMappings.1.ZoneId=" + sim.ZoneH + " ZoneMappings.1.VSwitchId=" + sim.VSwitchH +
		" ZoneMappings.2.ZoneId=" + sim.ZoneI + " ZoneMappings.2.VSwitchId=" + sim.VSwitchI
	createNLB   = "nlb CreateLoadBalancer AddressType=Internet VpcId=" + sim.VPCID + zones
	createGroup = "nlb CreateServerGroup ServerGroupName=web VpcId=" + sim.VPCID
)

// newCLB, newNLB and newNLBGroup return the parameter that names the new resource.
func (c client) newCLB(more ...string) string {
	c.t.Helper()
	return " LoadBalancerId=" + at(c.ok("slb CreateLoadBalancer", more...), "LoadBalancerId")
}

func (c client) newNLB(more ...string) string {
	c.t.Helper()
	return " LoadBalancerId=" + at(c.done(createNLB, more...), "LoadbalancerId")
}

func (c client) newNLBGroup(more ...string) string {
	c.t.Helper()
	return " ServerGroupId=" + at(c.done(createGroup, more...), "ServerGroupId")
}

func id(param string) string { return param[strings.Index(param, "=")+1:] }

// clbBackends writes a JSON list of one instance with so many ports, from 8000.
func clbBackends(instanceID string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(`{"ServerId":%q,"Port":"%d"}`, instanceID, 8000+i)
	}
	return "BackendServers=[" + strings.Join(items, ",") + "]"
}

func nlbServer(instanceID string) string {
	return " Servers.1.ServerType=Ecs Servers.1.Port=8000 Servers.1.ServerId=" + instanceID
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func decode(t *testing.T, data string) any {
	t.Helper()
	var value any
	if err := json.Unmarshal([]byte(data), &value); err != nil {
		t.Fatalf("%q is not JSON: %v", data, err)
	}
	return value
}
