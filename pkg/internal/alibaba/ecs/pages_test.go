package ecs_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestTokenWithTheLastPageCostsNoCall(t *testing.T) {
	cloud := sim.Start(t, sim.Options{})
	client := connect(cloud.URL())
	var ids []string
	var addresses []netip.Addr
	for range 130 {
		instance := cloud.AddInstance(sim.Instance{})
		ids, addresses = append(ids, instance.ID), append(addresses, netip.MustParseAddr(instance.PrivateIP))
	}
	// The first page is full and the second short, and each is the last of its list.
	equal(t, "instances by ID", len(must(client.Instances(t.Context(), sim.Region, append(ids, "i-released")))), 130)
	equal(t, "calls", cloud.Count(), 2)
	equal(t, "instances by address", len(must(client.InstancesByAddress(t.Context(), addresses, ""))), 130)
	equal(t, "calls", cloud.Count(), 4)
}

func TestShortPageWithATokenProvesNoAbsence(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("NextToken") == "" {
			_, _ = fmt.Fprint(w, `{"RequestId":"1","NextToken":"more","Instances":{"Instance":[{"InstanceId":"i-1"}]}}`)
			return
		}
		_, _ = fmt.Fprint(w, `{"RequestId":"2","Instances":{"Instance":[{"InstanceId":"i-2"}]}}`)
	}))
	defer server.Close()
	equal(t, "absent", must(connect(server.URL).AbsentInstances(t.Context(), []string{"i-1", "i-2"})), map[string]bool{})
}
