package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

const (
	drainTimeout = 30 * time.Second
	// Crowd is the size of a large group: twice the page size that the NLB's lists have by default.
	// The user's instance is in it that many times.
	Crowd = 40
	// maxJobIDs is the most jobs in one call.
	maxJobIDs = 20
)

// served is a group behind a listener of its own, with the user's instance in it on some ports.
type served struct {
	groupID, listenerID string
	members             []model.Member
	// filling is how long the members took to join.
	filling time.Duration
}

// serve makes a group without health checks, so that the instance is not probed.
func (l *lane) serve(ctx context.Context, port int32, members int32, settings setting.Settings) (s served, err error) {
	if err := l.mayRegister(); err != nil {
		return s, err
	}
	name := l.askerText(wire.Number(port), 0)
	group, err := l.createGroup(ctx, name, settings.With(setting.Settings{setting.HealthCheckFlag: setting.Off}))
	if err != nil {
		return s, err
	}
	listener := model.Listener{Port: model.Port{Protocol: setting.TCP, Number: port}, Description: name, GroupID: group.ID}
	made, err := l.driver().Apply(ctx, l.asker(), *l.observed.Instance, &op.CreateListener{Listener: listener})
	if err != nil {
		return s, err
	}
	s.groupID, s.listenerID = group.ID, made.ID
	for i := range members {
		s.members = append(s.members, l.member(port+i, name))
	}
	started := time.Now()
	err = l.write(ctx, &op.WriteMembers{Does: op.VerbAddMembers, Group: group, Members: s.members})
	s.filling = time.Since(started)
	return s, err
}

func (l *lane) askDrain(ctx context.Context) (finding, error) {
	s, err := l.serve(ctx, askerPort, 1, setting.Settings{
		setting.ConnectionDrain: setting.On, setting.ConnectionDrainTimeout: wire.Number(int(drainTimeout.Seconds()))})
	if err != nil {
		return finding{}, err
	}
	var removal struct {
		Job string `json:"JobId"`
	}
	params := openapi.Params{"ClientToken": openapi.NewToken(), "ServerGroupId": s.groupID,
		"Servers.1.ServerType": "Ecs", "Servers.1.ServerId": l.backend.ID, "Servers.1.Port": wire.Number(s.members[0].Port)}
	// The job starts between these two times, which are far apart if the call is repeated. Each verdict takes the one that is against it.
	sent := time.Now()
	if err := l.API.RPC(ctx, openapi.Call{Action: nlb.RemoveMembers, Idempotent: true}, params, &removal); err != nil {
		return finding{}, err
	}
	answered := time.Now()
	var runningAt time.Duration
	err = awaitClosely(ctx, func() error {
		asked := time.Since(answered)
		job, err := read[struct{ Status string }](ctx, l.API, nlb.GetJob, openapi.Params{"JobId": removal.Job})
		if err != nil || job.Status == "Succeeded" {
			return err
		}
		if job.Status == "Processing" {
			runningAt = asked
		}
		return fmt.Errorf("the removal's job is %q", job.Status)
	})
	took := time.Since(sent)
	switch {
	case err != nil:
		return finding{}, err
	case took < drainTimeout:
		return found(No, "%.0f s with a timeout of %.0f s, and no open connection", took.Seconds(), drainTimeout.Seconds())
	case runningAt < drainTimeout*2/3 || s.filling > drainTimeout/2:
		return finding{}, skip("jobs or calls take too long here to tell")
	}
	return found(Yes, "%.0f to %.0f s with a timeout of %.0f s", runningAt.Seconds(), took.Seconds(), drainTimeout.Seconds())
}

// askHealthList takes its members out again at once, as they count against the instance's own quota of attachments.
func (l *lane) askHealthList(ctx context.Context) (finding, error) {
	s, err := l.serve(ctx, askerPort+1, Crowd, nil)
	if err != nil {
		return finding{}, err
	}
	answer, err := l.judgeHealthList(ctx, s.listenerID)
	removal := l.write(ctx, &op.WriteMembers{Does: op.VerbRemoveMembers, Group: model.Group{ID: s.groupID}, Members: s.members})
	if removal != nil {
		answer.message += fmt.Sprintf("; they stayed until the clean-up: %v", removal)
	}
	return answer, err
}

// judgeHealthList counts on the list naming every server that is not healthy, which none is while checks are off.
func (l *lane) judgeHealthList(ctx context.Context, listenerID string) (finding, error) {
	type reply struct {
		NextToken            string
		ListenerHealthStatus []struct {
			ServerGroupInfos []struct{ NonNormalServers []struct{} }
		}
	}
	var most int
	err := await(ctx, func() error {
		health, err := read[reply](ctx, l.API, nlb.GetListenerHealth, openapi.Params{"ListenerId": listenerID})
		if err != nil {
			return err
		}
		for _, listener := range health.ListenerHealthStatus {
			for _, group := range listener.ServerGroupInfos {
				most = max(most, len(group.NonNormalServers))
			}
		}
		if most < Crowd && (most == 0 || health.NextToken == "") {
			return fmt.Errorf("it names %d of %d servers", most, Crowd)
		}
		return nil
	})
	switch {
	case most >= Crowd:
		return found(No, "it names all of %d servers; no larger group was tried", Crowd)
	case most > 0 && (err == nil || errors.Is(err, errNotShown)):
		return found(Yes, "it names %d of %d servers", most, Crowd)
	}
	return finding{}, err
}

// startedJobs lists the run's jobs.
func (l *lane) startedJobs() []string {
	var ids []string
	for _, x := range l.Recorder.all() {
		if id := x.field("JobId"); id != "" && !x.action.IsRead() && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// recentJobs lists the last of them.
func (l *lane) recentJobs() ([]string, error) {
	ids := l.startedJobs()
	if len(ids) == 0 {
		return nil, skip("the run started no job")
	}
	return ids[max(0, len(ids)-maxJobIDs):], nil
}

// askUnlistedJobs also looks at the lists that the driver asked for, as a job may be missing only while it is new.
func (l *lane) askUnlistedJobs(ctx context.Context) (finding, error) {
	ids, err := l.recentJobs()
	for i := 0; i < looks && err == nil; i++ {
		_, err = read[struct{}](ctx, l.API, nlb.ListJobs, wire.WithList(openapi.Params{}, "JobIds", ids...))
	}
	if err != nil && !openapi.IsNotFound(err) {
		return finding{}, err
	}
	own := l.startedJobs()
	asked, missed := map[string]bool{}, map[string]bool{}
	for _, x := range l.Recorder.all() {
		if x.action != nlb.ListJobs {
			continue
		}
		wanted, listed := jobsAskedFor(x), x.jobStatuses()
		if !x.succeeded() && openapi.IsNotFound(x.asError()) && len(lists.Missing(wanted, own)) == 0 {
			return found(Yes, "a list of the run's own jobs was refused with %s", x.field("Code"))
		}
		if len(listed) == 0 && x.field("TotalCount") != "0" {
			continue // The reply is hollow, or the call failed.
		}
		for _, id := range wanted {
			asked[id] = true
			if listed[id] == "" {
				missed[id] = true
			}
		}
	}
	switch {
	case len(asked) == 0:
		return finding{}, skip("no list had a result")
	case len(missed) > 0:
		return found(Yes, "%d of %d jobs were missing from a list", len(missed), len(asked))
	}
	return found(No, "none of %d jobs was missing from a list", len(asked))
}

func jobsAskedFor(x exchange) []string {
	var ids []string
	for name, id := range x.params {
		if strings.HasPrefix(name, "JobIds.") {
			ids = append(ids, id)
		}
	}
	return ids
}

func (l *lane) askUnknownJob(ctx context.Context) (finding, error) {
	ids, err := l.recentJobs()
	if err != nil {
		return finding{}, err
	}
	list := func(ids ...string) func() error {
		return func() error {
			_, err := read[struct{}](ctx, l.API, nlb.ListJobs, wire.WithList(openapi.Params{}, "JobIds", ids...))
			return err
		}
	}
	// The unknown id has the form of a real one, so that a refusal is not about that.
	known := ids[len(ids)-1]
	unknown := known[:max(0, len(known)-len(l.RunID))] + l.RunID
	taken, code, err := takes(list(known, unknown), list(known))
	switch {
	case err != nil:
		return finding{}, err
	case taken:
		return found(No, "the call went through")
	}
	return found(Yes, "the call was refused with %s", code)
}
