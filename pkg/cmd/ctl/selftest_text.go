package ctl

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/selftest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

func (a *app) announcePermissions() {
	fmt.Fprintln(a.errOut, "The selftest needs these RAM permissions. The controller's policy, cloud-config/ram-policy.json, has them all.")
	byProduct := map[string][]string{}
	for _, permission := range selftest.Permissions() {
		product, action, _ := strings.Cut(permission, ":")
		byProduct[product] = append(byProduct[product], action)
	}
	for _, product := range slices.Sorted(maps.Keys(byProduct)) {
		fmt.Fprintln(a.errOut, wrap("  "+product+":", byProduct[product]))
	}
	fmt.Fprint(a.errOut, "An account's first NLB also needs ram:CreateServiceLinkedRole. "+
		"The cloud then makes a role for NLBs, which stays.\n\n")
}

// announceResources says what a run will do. What it costs comes last, beside the question.
func (a *app) announceResources(o selftest.Options) {
	fmt.Fprintf(a.errOut, `In %s, in %s (%s),
it will create, and then remove:
  - a private CLB, with listeners, server groups, an access control list and a self-signed certificate
  - a private NLB, with listeners, server groups, a security group and a self-signed certificate
Each has the run's id, %s, in its name or in the tag %s.
`, o.API.Region(), terminal.Plain(o.VPCID), terminal.Plain(strings.Join(o.VSwitchIDs, ", ")), o.RunID, model.OwnerTag)
	if o.InstanceID == "" {
		fmt.Fprintln(a.errOut, "Without --instance, the checks and questions that need a backend are skipped.")
	} else {
		fmt.Fprintf(a.errOut, "The instance %s becomes their backend, and is not changed.\n"+
			"They let no client through to it, but probe some of its ports from %d up.\n",
			terminal.Plain(o.InstanceID), selftest.BackendPorts)
		fmt.Fprintf(a.errOut, "One question briefly registers it on %d more ports, "+
			"which count against the instance's own quota of attachments.\n",
			selftest.Crowd)
	}
	fmt.Fprint(a.errOut, "\nBoth balancers are BILLED at the pay-as-you-go rate. "+
		"A run takes minutes, and may be charged as a whole hour.\n\n")
}

// wrap fills indented lines with words.
func wrap(head string, words []string) string {
	const width = 116
	lines := []string{head}
	for _, word := range words {
		if len(lines[len(lines)-1])+1+len(word) > width {
			lines = append(lines, "     ")
		}
		lines[len(lines)-1] += " " + word
	}
	return strings.Join(lines, "\n")
}

// board shows what each part of a run is doing: on a terminal in one line with a clock, and elsewhere as a log.
type board struct {
	app     *app
	started time.Time
	done    chan struct{}
	ticking sync.WaitGroup

	mu    sync.Mutex
	doing map[string]string
}

func (a *app) newBoard() *board {
	return &board{app: a, done: make(chan struct{}), doing: map[string]string{}}
}

func (b *board) start() {
	b.started = time.Now()
	b.ticking.Go(func() {
		for {
			select {
			case <-b.done:
				return
			case <-time.After(time.Second):
				b.say("")
			}
		}
	})
}

func (b *board) stop() {
	close(b.done)
	b.ticking.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.app.progress("")
}

func (b *board) set(part, doing string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if doing != "" && doing != b.doing[part] && !b.app.fancy(b.app.errOut) {
		fmt.Fprintf(b.app.errOut, "%s  %s: %s\n", b.clock(), part, doing)
	}
	b.doing[part] = doing
	if doing == "" {
		delete(b.doing, part)
	}
	b.draw()
}

// say puts a message, if there is one, above the line.
func (b *board) say(message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if message != "" {
		b.app.progress("")
		fmt.Fprintln(b.app.errOut, message)
	}
	b.draw()
}

func (b *board) draw() {
	line := b.clock()
	for _, part := range slices.Sorted(maps.Keys(b.doing)) {
		line += "  " + part + ": " + b.doing[part]
	}
	b.app.progress(line)
}

func (b *board) clock() string {
	elapsed := int(time.Since(b.started).Seconds())
	return fmt.Sprintf("%d:%02d", elapsed/60, elapsed%60)
}

func duration(seconds float64) string {
	if seconds < 1 {
		return fmt.Sprintf("%.0f ms", 1000*seconds)
	}
	return fmt.Sprintf("%.1f s", seconds)
}

func printSelftest(out io.Writer, result *selftest.Result, paint terminal.Palette) {
	colours := map[selftest.Status]func(string) string{
		selftest.Passed: paint.Green, selftest.Failed: paint.Red, selftest.Skipped: paint.Yellow,
	}
	// The colours would upset the widths of a table.
	const format = "%s   %-18s   %7s   %s\n"
	fmt.Fprintf(out, format, "RESULT ", "CHECK", "TIME", "DETAIL")
	for _, check := range result.Checks {
		took := duration(check.Seconds)
		if check.Status == selftest.Skipped {
			took = "-"
		}
		message := terminal.Plain(strings.ReplaceAll(check.Message, "\n", "; "))
		fmt.Fprintf(out, format, colours[check.Status](fmt.Sprintf("%-7s", check.Status)), check.Kind+" "+check.Name, took, message)
	}

	answers := [][]string{{"QUESTION", "ANSWER", "EVIDENCE"}}
	for _, answer := range result.Answers {
		answers = append(answers, []string{answer.Question, string(answer.Answer), answer.Message})
	}
	fmt.Fprintln(out)
	table(out, answers)
	printTimings(out, "CALLS", result.Calls)
	printTimings(out, "JOBS", result.Jobs)

	fmt.Fprintln(out)
	if !result.Cleanup.Complete {
		printCleanup(out, result.Cleanup)
		fmt.Fprintln(out)
	}
	summary := fmt.Sprintf("%d passed, %d failed, %d skipped in %s.", result.Count(selftest.Passed), result.Count(selftest.Failed),
		result.Count(selftest.Skipped), (time.Duration(result.Seconds) * time.Second).String())
	if result.Cleanup.Complete {
		summary += " All that the run made is removed."
	}
	fmt.Fprintln(out, paint.Bold(summary))
}

func printTimings(out io.Writer, heading string, timings []selftest.Timing) {
	if len(timings) == 0 {
		return
	}
	rows := [][]string{{heading, "COUNT", "MEDIAN", "SLOWEST"}}
	for _, t := range timings {
		rows = append(rows, []string{t.Name, strconv.Itoa(t.Count), duration(t.MedianSeconds), duration(t.MaxSeconds)})
	}
	fmt.Fprintln(out)
	table(out, rows)
}

func printCleanup(out io.Writer, cleanup selftest.Cleanup) {
	rows := [][]string{{"RUN", "TYPE", "ID", "STATE"}}
	for _, resource := range cleanup.Resources {
		state := "deleted"
		if !resource.Deleted {
			state = "not deleted: " + resource.Error
		}
		rows = append(rows, []string{resource.Run, resource.Type, resource.ID, state})
	}
	if len(rows) > 1 {
		table(out, rows)
	}
	for _, failure := range cleanup.Errors {
		fmt.Fprintln(out, "More may be left:", terminal.Plain(failure))
	}
	if cleanup.Complete {
		fmt.Fprintln(out, "Nothing is left.")
	}
}
