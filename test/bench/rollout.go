package main

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	rolledName   = "web"
	rolledPods   = 200
	preStopSleep = 15 * time.Second
)

func playRollout(t *trial) { t.roll(rowRollout, "app:2") }

func playOverlap(t *trial) { t.roll(rowOverlap, "app:2", "app:3") }

// roll gives a Deployment each image in turn, the next as soon as half of the pods are ready with the one before.
func (t *trial) roll(row row, images ...string) {
	target, removals := t.deployGated()
	defer removals.stop()

	t.turn.take()
	load := t.StartLoad(target)
	t.WaitSteady(world.Loads{load})
	w := t.begin()
	deadline := w.began.Add(t.limit)
	last := images[len(images)-1]
	for _, image := range images {
		t.UpdateDeployment(rolledName, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
		if image != last && t.awaitUntil(deadline, removals.ready(image, rolledPods/2)) != nil {
			break
		}
	}
	done := removals.over(last)
	if t.awaitUntil(deadline, done) == nil {
		w.figures[seconds] = w.took(done)
	} else {
		w.figures[seconds], w.cutoff = t.limit.Seconds(), &cutoff{Right: removals.countReady(last), Of: rolledPods}
	}
	t.turn.giveWay()

	tally := load.Stop()
	w.figures[requestsSent], w.figures[requestsLost] = float64(tally.Requests), float64(tally.RequestsLost)
	w.figures[streamsSent], w.figures[streamsLost] = float64(tally.Streams), float64(tally.StreamsLost)
	if tally.FirstLoss != nil {
		t.progress("the first loss: %v", tally.FirstLoss)
	}
	w.noteRemovals(removals.times())
	w.finish(row)
}

// deployGated brings up the Deployment behind an NLB, and hands it to the contender.
func (t *trial) deployGated() (world.Target, *removalWatch) {
	t.startBuilder()
	t.AddNodes(usualNodes)
	service := t.CreateService(world.NLB(rolledName, world.ENI))
	quarter := intstr.FromString("25%")
	pods := t.Deploy(world.Workload{
		Name: rolledName, Replicas: rolledPods, Gates: []string{rolledName}, PreStop: preStopSleep,
		Edit: func(d *appsv1.Deployment) {
			d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: &quarter, MaxUnavailable: &quarter}
		},
	})
	t.turn.giveWay()
	t.WaitPodsReady(pods...)
	t.takeOver()
	target := t.Target(service, 80)
	t.WaitAnswer(target)
	return target, t.watchRemovals(t.NLBOf(service).ID)
}

func (w *window) noteRemovals(times spread) {
	if len(times) == 0 || w.cutoff == nil && len(times) < rolledPods {
		w.Must(fmt.Errorf("only %d pods were seen to leave the balancer", len(times)))
	}
	w.figures[podsRemoved], w.figures[podsLate] = float64(len(times)), 0
	w.figures[slowestRemoval], w.figures[medianRemoval] = times[len(times)-1], times.median()
	for _, took := range times {
		if took > preStopSleep.Seconds() {
			w.figures[podsLate]++
		}
	}
}
