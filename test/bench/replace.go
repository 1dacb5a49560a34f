package main

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	replacedNodes = 100
	replacePause  = time.Second

	// A CLB write names so many backends at most. Of one action, so many writes may go at once, and so many a second after that.
	clbBatch         = 20
	clbWritesAtOnce  = 90
	clbWritesASecond = 1.5
)

// replacementFloor is the time in which the rates let the CLBs' groups get their new nodes, in full batches.
// The first batch is full when its last node has come.
func replacementFloor(groups int) float64 {
	firstBatch := (clbBatch - 1) * replacePause
	batches := groups * replacedNodes / clbBatch
	return firstBatch.Seconds() + float64(batches-clbWritesAtOnce)/clbWritesASecond
}

func playReplace(t *trial) {
	services := usual()
	fleet := t.prepare(size{replacedNodes, fleetSize, services})
	old := t.machines
	fresh := t.boot(replacedNodes)
	t.machines = fresh

	w := t.begin()
	for i := range replacedNodes {
		t.sleepUntil(w.began.Add(time.Duration(i) * replacePause))
		t.register(fresh[i : i+1])
		t.Must(t.Client.CoreV1().Nodes().Delete(t.Context(), old[i].Name, metav1.DeleteOptions{}))
	}
	w.figures[floorSeconds] = replacementFloor(fleetSize / 2 * len(services.ports))
	race(w, fleet, t.isRight).finish(rowReplace)
}
