package queue

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestJobsAreAdmittedInWaves(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &waves{limit: 4}
		var admitted atomic.Int32
		for range 10 {
			go func() {
				if w.enter(t.Context(), w.join(0)) {
					admitted.Add(1)
				}
			}()
		}
		for ended, want := range []int32{4, 4, 6, 6, 8} {
			synctest.Wait()
			if got := admitted.Load(); got != want {
				t.Errorf("%d jobs were admitted when %d had ended, want %d", got, ended, want)
			}
			w.leave()
		}
	})
}
