package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// removalPoll is how often the balancer is looked at. Cloud.OnChange would copy the whole account for every pod's address.
const removalPoll = 25 * time.Millisecond

// removalWatch sees when pods are deleted, and when an NLB stops giving them new connections.
type removalWatch struct {
	stop func()

	mu sync.Mutex
	// pods holds those that exist, by name.
	pods map[string]*corev1.Pod
	// deleted holds when each pod's deletion was seen, by name, and ips their addresses. No address is used twice.
	deleted map[string]time.Time
	ips     map[string]string
	// in holds the addresses that get new connections, and lastIn the look that ended each one's latest stay, or the latest look.
	in     []string
	lastIn map[string]time.Time
}

func (t *trial) watchRemovals(nlbID string) *removalWatch {
	r := &removalWatch{pods: map[string]*corev1.Pod{}, deleted: map[string]time.Time{}, ips: map[string]string{}, lastIn: map[string]time.Time{}}
	factory := informers.NewSharedInformerFactory(t.Client, 0)
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { r.seePod(object, true) },
		UpdateFunc: func(_, object any) { r.seePod(object, true) },
		DeleteFunc: func(object any) { r.seePod(object, false) },
	})
	t.Must(err)
	ctx, cancel := context.WithCancel(t.Context())
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(removalPoll) {
			lb, _ := t.Cloud.NLB(nlbID)
			r.seeBalancer(lb, time.Now())
		}
	})
	r.stop = func() {
		cancel()
		factory.Shutdown()
		polling.Wait()
	}
	return r
}

func (r *removalWatch) seePod(object any, exists bool) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	pod := object.(*corev1.Pod)
	r.mu.Lock()
	defer r.mu.Unlock()
	if pod.Status.PodIP != "" {
		r.ips[pod.Name] = pod.Status.PodIP
	}
	if r.deleted[pod.Name].IsZero() && (pod.DeletionTimestamp != nil || !exists) {
		r.deleted[pod.Name] = time.Now()
	}
	r.pods[pod.Name] = pod
	if !exists {
		delete(r.pods, pod.Name)
	}
}

func (r *removalWatch) seeBalancer(lb sim.NLB, now time.Time) {
	var in []string
	for _, listener := range lb.Listeners {
		in = append(in, receivers(listener, lb.Group(listener.GroupID))...)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// One that was in at the look before counts until this one, so that a late look never shortens a removal.
	for _, ip := range slices.Concat(r.in, in) {
		r.lastIn[ip] = now
	}
	r.in = in
}

// times lists how long each pod went on getting new connections after its deletion. It leaves out those that got none.
func (r *removalWatch) times() spread {
	r.mu.Lock()
	defer r.mu.Unlock()
	var times spread
	for name, deleted := range r.deleted {
		if out := r.lastIn[r.ips[name]]; out.After(deleted) {
			times = append(times, out.Sub(deleted).Seconds())
		}
	}
	slices.Sort(times)
	return times
}

func (r *removalWatch) countReady(image string) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, pod := range r.pods {
		if pod.Spec.Containers[0].Image == image && pod.DeletionTimestamp == nil && cluster.PodConditionTrue(pod, corev1.PodReady) {
			count++
		}
	}
	return count
}

// ready is reached when so many pods with an image are ready.
func (r *removalWatch) ready(image string, wanted int) *goal {
	return &goal{what: "ready pods of " + image, check: func() error {
		if count := r.countReady(image); count < wanted {
			return fmt.Errorf("there are %d of %d", count, wanted)
		}
		return nil
	}}
}

// over is reached when all pods are ready with an image, the others have ended, and none of those gets connections.
func (r *removalWatch) over(image string) *goal {
	return &goal{what: "the rollout's end", check: func() error {
		ready := r.countReady(image)
		r.mu.Lock()
		defer r.mu.Unlock()
		if ready != rolledPods || len(r.pods) != rolledPods {
			return fmt.Errorf("%d of %d pods are new and ready", ready, len(r.pods))
		}
		for name := range r.deleted {
			if slices.Contains(r.in, r.ips[name]) {
				return fmt.Errorf("%s gets connections", name)
			}
		}
		return nil
	}}
}
