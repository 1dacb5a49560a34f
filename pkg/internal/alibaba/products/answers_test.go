package products

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

func TestAnswerThatLacksItsResultIsNotBelieved(t *testing.T) {
	const list, create = openapi.Action("slb:DescribeLoadBalancers"), openapi.Action("slb:CreateLoadBalancer")
	secondPage := openapi.Params{"PageSize": "2", "PageNumber": "2"}
	for name, c := range map[string]struct {
		action openapi.Action
		params openapi.Params
		body   string
		// flaw is empty for an answer that is believed, after so many calls.
		flaw  string
		calls int32
	}{
		"empty object":                          {action: list, body: `{}`, flaw: "has no request id"},
		"count without a list":                  {action: list, body: `{"RequestId":"1","TotalCount":3}`, flaw: "lists 0 of 1 items"},
		"short page":                            {action: list, params: secondPage, body: `{"RequestId":"1","TotalCount":4,"L":{"I":[{}]}}`, flaw: "lists 1 of 2 items"},
		"creation without id":                   {action: create, body: `{"RequestId":"1"}`, flaw: "lacks LoadBalancerId"},
		"last page":                             {action: list, params: secondPage, body: `{"RequestId":"1","TotalCount":3,"L":{"I":[{}]}}`, calls: 1},
		"empty list":                            {action: list, body: `{"RequestId":"1","TotalCount":0,"L":{"I":[]}}`, calls: 1},
		"count of none":                         {action: list, body: `{"RequestId":"1","TotalCount":0}`, calls: 1},
		"no token, confirmed":                   {action: list, body: `{"RequestId":"1","NextToken":"","MaxResults":20}`, calls: 2},
		"a count that means nothing, confirmed": {action: "ecs:DescribeInstances", body: `{"RequestId":"1","TotalCount":5,"PageNumber":1}`, calls: 2},
		"request id, confirmed":                 {action: list, body: `{"RequestId":"1"}`, calls: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int32
			client, _ := clientTo(t, openapi.Options{}, func(w http.ResponseWriter, _ *http.Request) {
				calls.Add(1)
				fmt.Fprint(w, c.body)
			})
			err := client.RPC(t.Context(), openapi.Call{Action: c.action}, c.params, nil)
			switch {
			case c.flaw == "" && (err != nil || calls.Load() != c.calls):
				t.Errorf("got %v after %d calls, want success after %d", err, calls.Load(), c.calls)
			case c.flaw != "" && (err == nil || !strings.Contains(err.Error(), c.flaw)):
				t.Errorf("got %v, want an answer that %s", err, c.flaw)
			case c.action == create && !openapi.OutcomeUnknown(err):
				t.Errorf("%v does not say that the balancer may exist", err)
			}
		})
	}
}
