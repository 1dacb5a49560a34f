package clb

import (
	"context"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Health implements lb.HealthReader. One call covers all listeners.
func (d *Driver) Health(ctx context.Context, instanceID string, _ []lb.Listener) (map[lb.Port]lb.ListenerHealth, error) {
	var reply struct {
		BackendServers struct {
			BackendServer []struct {
				ID                 string `json:"ServerId"`
				IP                 string `json:"ServerIp"`
				Status             string `json:"ServerHealthStatus"`
				Protocol           string
				ListenerPort, Port int32
			}
		}
	}
	if err := d.read(ctx, describeHealth, openapi.Params{"LoadBalancerId": instanceID}, &reply); err != nil {
		return nil, err
	}
	states := map[string]lb.HealthState{"normal": lb.Healthy, "abnormal": lb.Unhealthy}
	listeners := map[lb.Port]lb.ListenerHealth{}
	for _, server := range reply.BackendServers.BackendServer {
		port := lb.Port{Protocol: setting.Protocol(strings.ToUpper(server.Protocol)), Number: server.ListenerPort}
		health := listeners[port]
		health.Members = append(health.Members, lb.NewMemberHealth(server.ID, server.IP, server.Port, states[server.Status], server.Status))
		listeners[port] = health
	}
	return listeners, nil
}
