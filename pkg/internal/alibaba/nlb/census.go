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

// ownedGroups are those with one owner's tag. Either they have been read, or the census has their ids.
type ownedGroups struct {
	read []groupReply
	ids  []string
}

// groupQuery asks for an owner's groups.
type groupQuery struct {
	owner string
	// byCensus is set if the ids will do.
	byCensus bool
}

// findGroups lists the groups that the census cannot tell, and notes what that shows of other owners' groups.
func (d *Driver) findGroups(ctx context.Context, queries []groupQuery) (map[groupQuery]ownedGroups, error) {
	found := map[groupQuery]ownedGroups{}
	var owners []string
	for _, query := range queries {
		if ids := d.census.take(query.owner); query.byCensus && len(ids) > 0 {
			found[query] = ownedGroups{ids: ids}
		} else {
			owners = append(owners, query.owner)
		}
	}
	creations, began := d.census.countCreations(), time.Now()
	listed, err := d.listByOwner(ctx, lists.Union(owners))
	ids, count := map[string][]string{}, 0
	for owner, groups := range listed {
		count += len(groups)
		for _, group := range groups {
			ids[owner] = append(ids[owner], group.Known.ID)
		}
	}
	for _, query := range queries {
		delete(ids, query.owner)
		if _, known := found[query]; !known {
			found[query] = ownedGroups{read: listed[query.owner]}
		}
	}
	// A list of one page is cheaper to make again.
	if len(ids) > 0 && count > maxPage {
		d.census.replace(ids, began, creations)
	}
	return found, err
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
	var ids []string
	for _, listener := range lists.Only(observed.Listeners, query.Owner.OwnsListener) {
		ids = lists.Union(ids, []string{listener.GroupID})
	}
	settled := len(ids) > 0 && len(ids) == query.SettledGroups && openapi.PriorityOf(ctx) == openapi.PriorityAudit
	owned, _, err := d.ownedGroups.Get(ctx, groupQuery{owner: query.Owner.DefaultName, byCensus: settled})
	if owned.ids != nil && !slices.Equal(lists.Union(owned.ids), ids) {
		owned, _, err = d.ownedGroups.Get(ctx, groupQuery{owner: query.Owner.DefaultName})
	}
	if owned.ids == nil {
		return owned.read, err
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
