package backends

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// This file has the part in a tight quota of the members that are to get no traffic.

// handOver lets those that hand their traffic over keep up to half of a share that their successors need.
// It returns the rest of the share, and how many dropped members have no place in it.
func (c *claim) handOver(share int) (rest, surplus int) {
	room := max(share/2, share-len(c.registered)-len(c.absent))
	relieved := min(len(c.relieved), room)
	dropped := min(c.dropped, room-relieved)
	c.idleRegistered = slices.Concat(c.relieved[relieved:], c.idleRegistered)
	return share - relieved - dropped, c.dropped - dropped
}

// evictIdle leaves the idle members the unclaimed room, and takes what a handover needs out of the shares.
// It counts those that must go, and returns the room that is still unclaimed.
func (m *Memory) evictIdle(d *model.Balancer, claims []claim, shares []int, unclaimed int) (evicted, left int) {
	for i := range claims {
		c := &claims[i]
		var surplus int
		shares[i], surplus = c.handOver(shares[i])
		keptDropped := min(surplus, unclaimed)
		keptIdle := min(len(c.idleRegistered), unclaimed-keptDropped)
		unclaimed -= keptDropped + keptIdle
		if m.quota.certain {
			d.Sets[i].GivingWay = surplus - keptDropped
			evicted += d.Sets[i].GivingWay + markSpare(c.idleRegistered[keptIdle:])
		}
	}
	return evicted, unclaimed
}

// admitIdle gives some room to the idle backends that are not registered, and counts those that stay out.
func admitIdle(claims []claim, room int) (spare int) {
	for _, c := range claims {
		granted := min(room, len(c.idleAbsent))
		room -= granted
		spare += markSpare(c.idleAbsent[granted:])
	}
	return spare
}
