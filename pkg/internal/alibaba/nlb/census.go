package nlb

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/wire"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// A large fleet is audited in waves, and only a list of all the cluster's groups finds those that no listener uses.
// The first wave makes that list. It tells the later ones whose groups can be read by their ids.

// censusLife outlasts the audit of several thousand groups.
const censusLife = 5 * time.Minute

// census has the ids of each owner's groups, from the last list of them all. An entry serves one read.
type census struct {
	mu      sync.Mutex
	takenAt time.Time
	ids     map[string][]string
	// creations counts those of groups. A list that one has overlapped is no census.
	creations int
}

func groupOwner(g groupReply) string { return wire.Tags(g.Known.Tags)[model.OwnerTag] }

// listOwnedGroups lists the groups of some owners, and notes whatever that shows of the others'.
func (d *Driver) listOwnedGroups(
	list func(context.Context, []string) (map[string][]groupReply, error),
) func(context.Context, []string) (map[string][]groupReply, error) {
	return func(ctx context.Context, owners []string) (map[string][]groupReply, error) {
		creations, began := d.census.countCreations(), time.Now()
		owned, err := list(ctx, owners)
		ids, count := map[string][]string{}, 0
		for owner, groups := range owned {
			count += len(groups)
			for _, group := range groups {
				ids[owner] = append(ids[owner], group.Known.ID)
			}
		}
		for _, owner := range owners {
			delete(ids, owner)
		}
		// A list of one page is cheaper to make again.
		if len(ids) > 0 && count > maxPage {
			d.census.replace(ids, began, creations)
		}
		return owned, err
	}
}

func (c *census) countCreations() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.creations
}

func (c *census) replace(ids map[string][]string, takenAt time.Time, creations int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if creations == c.creations {
		c.ids, c.takenAt = ids, takenAt
	}
}

// noteCreation must follow every attempt to create a group.
func (c *census) noteCreation(owner string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.creations++
	delete(c.ids, owner)
}

func (c *census) take(owner string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.takenAt) > censusLife {
		c.ids = nil
	}
	ids := c.ids[owner]
	delete(c.ids, owner)
	return ids
}

// readOwnedGroups returns the groups with an owner's tag. An audit goes by the census if that agrees
// with the listeners and with what is wanted. A group that the census has missed is then not needed.
func (d *Driver) readOwnedGroups(ctx context.Context, observed *model.Observed, query driver.Query) ([]groupReply, error) {
	ids := d.census.take(query.Owner.DefaultName)
	var used []string
	for _, listener := range lists.Only(observed.Listeners, query.Owner.OwnsListener) {
		used = append(used, listener.GroupID)
	}
	slices.Sort(ids)
	settled := len(ids) > 0 && len(ids) == query.SettledGroups && slices.Equal(ids, lists.Union(used))
	if !settled || openapi.PriorityOf(ctx) != openapi.PriorityAudit {
		return get(ctx, d.ownedGroups, query.Owner.DefaultName)
	}
	groups := make([]groupReply, len(ids))
	var reads errgroup.Group
	for i, id := range ids {
		reads.Go(func() (err error) {
			groups[i], err = get(ctx, d.groups, id)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return lists.Only(groups, func(g groupReply) bool { return groupOwner(g) == query.Owner.DefaultName }), nil
}

func (d *Driver) groupsByID(ctx context.Context, ids []string) (map[string]groupReply, error) {
	replies, err := d.listGroups(ctx, wire.WithList(openapi.Params{}, "ServerGroupIds", ids...))
	groups := map[string]groupReply{}
	for _, reply := range replies {
		groups[reply.Known.ID] = reply
	}
	return groups, err
}
