package reliability

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

const shortSteps = 120

var (
	firstSeed = flag.Uint64("model.seed", 1, "the first seed of a model test")
	seeds     = flag.Uint64("model.seeds", 0, "how many seeds a model test runs, if not its usual number")
	steps     = flag.Int("model.steps", 0, "steps for each seed, if not the test's usual number")
	tallyFile = flag.String("model.tally", "", "where the process of one seed leaves its tally")
)

// playable is a model.
type playable interface {
	step()
	// clear deletes all that has a balancer, and rests.
	clear()
	measure() footprint
	verify(c claim, holds bool, format string, args ...any)
	stopIfFailed()
}

// campaign plays a model with several seeds.
type campaign struct {
	options rig.Options
	begin   func(r *rig.Rig, seed uint64, counts *tally) playable
	// Each of the claims must apply within the usual number of seeds and steps.
	claims []claim
	seeds  uint64
	steps  int
	// short cuts it down to the first steps of one seed.
	short bool
}

// takeSteps looks for leaks at least four times on the way.
func takeSteps(t *testing.T, m playable, steps int) {
	interval := min(1000, max(1, steps/4))
	baseline := m.measure()
	for step := 1; step <= steps; step++ {
		m.step()
		if step%interval != 0 && step != steps {
			continue
		}
		m.clear()
		now := m.measure()
		t.Logf("step %d: %d goroutines, %d KiB of heap", step, now.goroutines, now.heap>>10)
		// Caches and metrics reach their size in the first stretch.
		if step == interval {
			baseline.heap = now.heap
		}
		leaks := now.leaksSince(baseline)
		m.verify(nothingLeaks, len(leaks) == 0, "at step %d: %s", step, strings.Join(leaks, "\n"))
		m.stopIfFailed()
	}
}

// playSeed plays one seed. Its leak check measures the whole process, so nothing else may run meanwhile.
func (c campaign) playSeed(t *testing.T, seed uint64, counts *tally) {
	count := cmp.Or(*steps, c.steps)
	if c.short {
		count = min(count, shortSteps)
	}
	rig.Bubble(t, c.options, func(t *testing.T, r *rig.Rig) { takeSteps(t, c.begin(r, seed, counts), count) })
	if *tallyFile != "" {
		counts.save(t, *tallyFile)
	}
}

// playSeedApart is playSeed in a process of its own, so that seeds can run side by side.
func playSeedApart(t *testing.T, seed uint64, counts *tally) {
	test, _, _ := strings.Cut(t.Name(), "/")
	file := filepath.Join(t.TempDir(), "tally")
	args := []string{
		"-test.run=^" + test + "$", "-test.v", "-model.seeds=1", "-model.tally=" + file, "-model.without=" + *without,
		fmt.Sprint("-model.seed=", seed), fmt.Sprint("-model.steps=", *steps),
	}
	deadline, limited := t.Deadline()
	if limited {
		// The seed gives up first, so that its stacks are shown.
		args = append(args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	output, err := exec.CommandContext(t.Context(), os.Args[0], args...).CombinedOutput()
	t.Log(strings.ReplaceAll("\n"+string(output), "\n", "\n| "))
	if err != nil {
		t.Fatalf("%v; to repeat it, run %s with -model.seed %d -model.seeds 1", err, test, seed)
	}
	counts.addSaved(t, file)
}

func (c campaign) play(t *testing.T) {
	counts := &tally{}
	if *seeds == 1 || c.short {
		t.Run(fmt.Sprint("seed ", *firstSeed), func(t *testing.T) { c.playSeed(t, *firstSeed, counts) })
		if *tallyFile == "" {
			t.Logf("how often each check and each case applied:\n%s", counts.describe(c.claims))
		}
		return
	}
	t.Parallel()
	var finished atomic.Uint64
	for seed := *firstSeed; seed < *firstSeed+cmp.Or(*seeds, c.seeds); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			playSeedApart(t, seed, counts)
			finished.Add(1)
		})
	}
	t.Cleanup(func() {
		t.Logf("how often each check and each case applied:\n%s", counts.describe(c.claims))
		// A run that is cut down on purpose cannot reach everything.
		if finished.Load() < c.seeds || cmp.Or(*steps, c.steps) < c.steps || *without != "" {
			return
		}
		for _, name := range counts.neverApplied(c.claims) {
			t.Errorf("this never applied, so it proves nothing: %s", name)
		}
	})
}
