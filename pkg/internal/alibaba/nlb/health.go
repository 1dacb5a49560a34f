package nlb

import (
	"context"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

type groupHealthReply struct {
	ID      string `json:"ServerGroupId"`
	Enabled *bool  `json:"HeathCheckEnabled"` // The API spells it so.
	Servers []struct {
		ID     string `json:"ServerId"`
		IP     string `json:"ServerIp"`
		Port   int32
		Status string
		Reason struct{ ReasonCode string }
	} `json:"NonNormalServers"`
}

// Health implements driver.Driver, with one call for each listener.
func (d *Driver) Health(ctx context.Context, _ string, listeners []model.Listener) (map[model.Port]model.ListenerHealth, error) {
	found := map[model.Port]model.ListenerHealth{}
	for _, listener := range listeners {
		var reply struct {
			NextToken            string
			ListenerHealthStatus []struct{ ServerGroupInfos []groupHealthReply }
		}
		if err := d.api.RPC(ctx, openapi.Call{Action: GetListenerHealth}, openapi.Params{"ListenerId": listener.ID}, &reply); err != nil {
			return nil, err
		}
		for _, status := range reply.ListenerHealthStatus {
			for _, group := range status.ServerGroupInfos {
				if group.ID == listener.GroupID {
					found[listener.Port] = group.health(reply.NextToken != "")
				}
			}
		}
	}
	return found, nil
}

// health reads a group's part of a reply. The call takes no token, so what would follow one cannot be read.
func (g groupHealthReply) health(hasToken bool) model.ListenerHealth {
	cutShort := hasToken && len(g.Servers) > 0
	health := model.ListenerHealth{OmitsHealthy: !cutShort, CutShort: cutShort, ChecksOff: g.Enabled != nil && !*g.Enabled}
	for _, server := range g.Servers {
		state := model.Unchecked
		if server.Status == "Unhealthy" {
			state = model.Unhealthy
		}
		reason := strings.TrimSpace(server.Status + " " + server.Reason.ReasonCode)
		health.Members = append(health.Members, model.NewMemberHealth(server.ID, server.IP, server.Port, state, reason))
	}
	return health
}
