package selftest

import (
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

const (
	parallelWrites = 4
	// minOverlap is how long writes must have been under way together for the cloud to have noticed.
	minOverlap = 20 * time.Millisecond
)

func (l *lane) askLongDescription(ctx context.Context) (finding, error) {
	if err := l.mayRegister(); err != nil {
		return finding{}, err
	}
	create := func(description string) (model.Group, error) {
		return l.createGroup(ctx, l.askerText("text"+wire.Number(len(description)), 0), nil, l.member(askerPort, description))
	}
	return l.askLength(ctx, l.traits().MaxDescriptionLength, create, l.readDescription)
}

func (l *lane) readDescription(ctx context.Context, group model.Group) (string, error) {
	members, err := l.driver().Members(ctx, group)
	if err != nil || len(members) == 0 {
		return "", err
	}
	return members[0].Description, nil
}

// askParallelWrites creates groups without the client's lock. The client repeats a call that finds the balancer busy,
// so the evidence is in the exchanges: a refusal of a call that went through later.
func (l *lane) askParallelWrites(ctx context.Context) (finding, error) {
	earlier := len(l.Recorder.all())
	var writes errgroup.Group
	for i := range parallelWrites {
		params := openapi.Params{"LoadBalancerId": l.observed.Instance.ID, "VServerGroupName": l.askerText("write"+wire.Number(i), 0)}
		writes.Go(func() error { return l.API.RPC(ctx, openapi.Call{Action: clb.CreateGroup}, params, nil) })
	}
	if err := writes.Wait(); err != nil {
		return finding{}, err
	}
	sent := slices.DeleteFunc(l.Recorder.all()[earlier:], func(x exchange) bool { return x.action != clb.CreateGroup })
	var overlap time.Duration
	for i, x := range sent {
		if x.field("Code") != "" && x.status < http.StatusInternalServerError && !openapi.IsThrottled(x.asError()) {
			return found(No, "of %d writes at once, one was put off with %s", parallelWrites, x.field("Code"))
		}
		for _, other := range sent[:i] {
			if x.succeeded() && other.succeeded() {
				overlap = max(overlap, min(x.took, other.took, x.end().Sub(other.sent), other.end().Sub(x.sent)))
			}
		}
	}
	if overlap < minOverlap {
		return finding{}, skip("the writes ended too soon to overlap")
	}
	return found(Yes, "%d writes at once all went through", parallelWrites)
}

// askRedirect changes the description of the redirect, and restates its access control, which is what the controller would set.
func (l *lane) askRedirect(ctx context.Context) (finding, error) {
	redirect := l.observed.Listener(model.Port{Protocol: setting.HTTP, Number: redirectPort})
	plain := l.observed.Listener(model.Port{Protocol: setting.HTTP, Number: httpPort})
	if redirect == nil || plain == nil {
		return finding{}, skip("it needs the listeners and certificate checks to pass")
	}
	set := func(listener *model.Listener) func() error {
		params := openapi.Params{"LoadBalancerId": l.observed.Instance.ID, "ListenerPort": wire.Number(listener.Number),
			"Description": services.Name(l.kind, l.owner, "changed", setting.HTTP)}
		if settings := listener.Settings; settings.IsOn(setting.ACLStatus) {
			params["AclStatus"] = setting.On
			params["AclType"] = settings[setting.ACLType]
			params["AclId"] = settings[setting.ACLID]
		}
		call := openapi.Call{Action: clb.SetListener(setting.HTTP), Resource: l.observed.Instance.ID, Idempotent: true}
		return func() error { return l.API.RPC(ctx, call, params, nil) }
	}
	taken, code, err := takes(set(redirect), set(plain))
	switch {
	case err != nil:
		return finding{}, err
	case taken:
		return found(No, "it took a change of its attributes")
	}
	return found(Yes, "it refused with %s what a plain listener took", code)
}
