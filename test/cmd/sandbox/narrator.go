package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
)

// narrator prints steps with the time since the start, and their results indented below.
type narrator struct {
	out   io.Writer
	start time.Time
}

func newNarrator(out io.Writer) *narrator { return &narrator{out: out, start: time.Now()} }

func (n *narrator) step(format string, args ...any) {
	fmt.Fprintf(n.out, "[%4.1fs] %s\n", time.Since(n.start).Seconds(), fmt.Sprintf(format, args...))
}

// show aligns the tab-separated columns of the lines.
func (n *narrator) show(lines ...string) {
	table := tabwriter.NewWriter(n.out, 0, 0, 2, ' ', 0)
	for _, line := range lines {
		fmt.Fprintln(table, strings.Repeat(" ", 8)+line)
	}
	fmt.Fprintln(table)
	_ = table.Flush()
}
