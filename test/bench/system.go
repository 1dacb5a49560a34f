package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
)

// procField returns the value of a "name: value" line, or nothing.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func mebibytes(field string) (float64, error) {
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(field, " kB"), 64)
	return kibibytes / 1024, err
}

func describeMachine() string {
	memory, _ := mebibytes(procField("/proc/meminfo", "MemTotal"))
	return fmt.Sprintf("%d cores of %s, %.0f GiB, %s/%s, %s", runtime.NumCPU(), procField("/proc/cpuinfo", "model name"),
		memory/1024, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// loadAverage is that of the last minute, or 0 if it is unknown.
func loadAverage() float64 {
	text, _ := os.ReadFile("/proc/loadavg")
	first, _, _ := strings.Cut(string(text), " ")
	load, _ := strconv.ParseFloat(first, 64)
	return load
}

// peakMemory is the controller's largest resident size so far, in MiB.
func (t *trial) peakMemory() float64 {
	peak, err := mebibytes(procField(fmt.Sprintf("/proc/%d/status", t.Controller.PID()), "VmHWM"))
	t.Must(err)
	return peak
}

// cpuTime is what the controller has used so far. It reads the process's clock, since /proc counts in steps of 10 ms.
func (t *trial) cpuTime() time.Duration {
	const scheduledTime = 2 // as in clock_getcpuclockid(3)
	var used unix.Timespec
	t.Must(unix.ClockGettime(int32(^t.Controller.PID()<<3|scheduledTime), &used))
	return time.Duration(used.Nano())
}

// profiler returns the flags for profiling, and a wrapper that profiles the controller during some work.
// The CPU profile comes in pieces, which "go tool pprof" merges.
func (t *trial) profiler(row row) (flags []string, during func(work func())) {
	if t.profiles == "" || t.contender != ours {
		return nil, func(work func()) { work() }
	}
	t.Must(os.MkdirAll(t.profiles, 0o750))
	address := t.FreeAddress()
	prefix := filepath.Join(t.profiles, strings.NewReplacer(" ", "-", ":", "", ",", "").Replace(string(row)))
	save := func(ctx context.Context, path, name string) error {
		profile, err := process.Get(ctx, process.DirectClient(), "http://"+address+"/debug/pprof/"+path)
		if err != nil {
			return err
		}
		return os.WriteFile(prefix+name, []byte(profile), 0o600)
	}
	return []string{"--pprof-bind-addr=" + address}, func(work func()) {
		working, done := context.WithCancel(t.Context())
		defer done()
		var profiling sync.WaitGroup
		profiling.Go(func() {
			for piece := 0; working.Err() == nil; piece++ {
				if save(t.Context(), "profile?seconds=5", fmt.Sprintf(".cpu-%d", piece)) != nil {
					time.Sleep(20 * time.Millisecond) // It does not listen yet.
				}
			}
		})
		work()
		done()
		profiling.Wait()
		t.Must(save(t.Context(), "heap?gc=1", ".heap"))
	}
}
