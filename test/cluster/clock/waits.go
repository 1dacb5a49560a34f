package clock

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// waits says, by thread, how long each has been ready to run without getting a processor.
type waits map[string]time.Duration

// readWaits asks Linux. It leaves out threads that have ended, and finds none if the kernel keeps no such account.
func readWaits(pids []int) waits {
	found := waits{}
	for _, pid := range pids {
		folder := fmt.Sprintf("/proc/%d/task", pid)
		threads, _ := os.ReadDir(folder)
		for _, thread := range threads {
			text, _ := os.ReadFile(filepath.Join(folder, thread.Name(), "schedstat"))
			var ran, waited time.Duration
			_, err := fmt.Sscan(string(text), &ran, &waited)
			if err == nil {
				found[thread.Name()] = waited
			}
		}
	}
	return found
}

// longestSince is the most that any one thread has waited. A sum would count twice what threads wait side by side.
func (w waits) longestSince(before waits) time.Duration {
	var longest time.Duration
	for thread, waited := range w {
		earlier, known := before[thread]
		if known {
			longest = max(longest, waited-earlier)
		}
	}
	return longest
}
