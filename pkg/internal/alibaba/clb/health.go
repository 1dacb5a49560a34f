package clb

import (
	"context"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Health implements driver.Driver. One call covers all listeners.
func (d *Driver) Health(ctx context.Context, instanceID string, _ []model.Listener) (map[model.Port]model.ListenerHealth, error) {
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
	states := map[string]model.HealthState{"normal": model.Healthy, "abnormal": model.Unhealthy}
	listeners := map[model.Port]model.ListenerHealth{}
	for _, server := range reply.BackendServers.BackendServer {
		port := model.Port{Protocol: setting.Protocol(strings.ToUpper(server.Protocol)), Number: server.ListenerPort}
		health := listeners[port]
		member := model.NewMemberHealth(server.ID, server.IP, server.Port, states[server.Status], server.Status)
		health.Members = append(health.Members, member)
		listeners[port] = health
	}
	return listeners, nil
}
