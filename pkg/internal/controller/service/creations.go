package service

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
)

// A sync holds several copies of its backends until they are written, and the rate limits let only so many through.
// So the creations of large balancers take turns, which bounds the memory of a start with many of them.

const (
	// largeCreation is the number of backends from which a creation counts. Smaller ones never wait.
	largeCreation = 200
	// creationRoom is how many backends the large creations of one kind may have together.
	creationRoom = 16000
)

func newCreationRooms() map[alibaba.Kind]*semaphore.Weighted {
	return map[alibaba.Kind]*semaphore.Weighted{
		alibaba.CLB: semaphore.NewWeighted(creationRoom),
		alibaba.NLB: semaphore.NewWeighted(creationRoom),
	}
}

// awaitRoom waits until a job may begin. leave must follow.
func (c *Controller) awaitRoom(ctx context.Context, j queue.Job) (leave func(), err error) {
	var backends int64
	var room *semaphore.Weighted
	service := c.View.Service(j.Name)
	if j.Scope == queue.Full && service != nil && !hasBalancer(service) && c.Balancers.FollowsPods(service) {
		room = c.creationRooms[c.selection(service).Serving()]
		for _, slice := range c.View.SlicesOf(service) {
			backends += int64(len(slice.Endpoints) * len(service.Spec.Ports))
		}
	}
	if room == nil || backends < largeCreation {
		return func() {}, nil
	}
	backends = min(backends, creationRoom)
	if err := room.Acquire(ctx, backends); err != nil {
		return nil, err
	}
	return func() { room.Release(backends) }, nil
}
