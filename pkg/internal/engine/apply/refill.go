package apply

import (
	"context"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
)

// A write of members may wait long for the budget, while pods and nodes come and go. So it gets its members when its turn has come.

const (
	// longestLinger bounds the wait for more members, and lingerStep is the time between two looks.
	longestLinger = 20 * time.Second
	lingerStep    = time.Second
)

// awaitTurn returns a context under which a write is sent at once. release must follow.
// While the budget runs low and nodes keep changing, a batch with room to spare waits for more of them.
func (t *task) awaitTurn(ctx context.Context, write *op.WriteMembers) (reserved context.Context, release func(), err error) {
	began := time.Now()
	mayLinger := func() bool { return time.Since(began) < longestLinger && t.Host.IsGrowing(t.planned) }
	reserved, release, err = t.Driver.Reserve(ctx, t.currentInstance(), write)
	if err != nil || openapi.PriorityOf(ctx) == openapi.PriorityUrgent || !openapi.RunsLow(reserved) || !mayLinger() {
		return reserved, release, err
	}
	release()
	for mayLinger() {
		select {
		case <-time.After(lingerStep):
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	return t.Driver.Reserve(ctx, t.currentInstance(), write)
}
