package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"strings"
)

// The chart's layout, in pixels.
const (
	panelWidth, panelHeight = 310, 84
	panelColumns            = 3
	margin, headerHeight    = 20, 44
	nameWidth, barWidth     = 52, 160
	barHeight, barStep      = 15, 20
)

// chart draws a panel for each headline figure. Each has a linear scale of its own that starts at zero.
func (r *results) chart() (string, error) {
	panels := []struct {
		row         row
		figure      figure
		title, unit string
	}{
		{rowRollout, slowestRemoval, "Slowest removal in an NLB rollout", " s"},
		{rowPortsCLB, seconds, "A pod leaves a CLB with 30 ports", " s"},
		{rowPortsNLB, seconds, "A pod leaves an NLB with 30 ports", " s"},
		{rowSlowBurst, seconds, "100 Services at once", " s"},
		{rowSlowNodeJoins, seconds, "A node joins under 100 Services", " s"},
		{rowReplace, seconds, "100 nodes replaced under 100 Services", " s"},
		{rowHandover, seconds, "Removal after a change of leader", " s"},
		{rowSlowCreateNLB, seconds, "Create one NLB", " s"},
		{rowSlowNodeJoins, reads, "Cloud reads for a joining node", ""},
		{rowOutage, seconds, "Recovery from errors (quick cloud)", " s"},
		{rowMemory, peakMiB, "Peak memory (instant cloud)", " MiB"},
		{rowMemory, cpuSeconds, "CPU time (instant cloud)", " s"},
	}
	if len(r.loads(official)) == 0 {
		return "", errors.New("the chart needs results of the official controller")
	}
	colours := map[contender]string{ours: "#0969da", official: "#6e7781"}
	width, height := 2*margin+panelColumns*panelWidth, headerHeight+margin+len(panels)/panelColumns*panelHeight
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>This controller beside the official one, both at their defaults</title>
<rect width="%[1]d" height="%[2]d" rx="6" fill="#ffffff"/>
`, width, height)
	label := func(x, y int, attributes, text string) {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, html.EscapeString(text))
	}
	label(margin, margin+8, ` font-size="13" fill="#57606a"`, "Shorter is better. A real API server and a simulated cloud: unless stated, calls take 0.4 s and jobs 4 s. Each panel has its own scale.")
	for i, panel := range panels {
		x, y := margin+i%panelColumns*panelWidth, headerHeight+margin+i/panelColumns*panelHeight
		label(x, y, ` font-size="13" font-weight="bold"`, panel.title)
		values, most := map[contender]float64{}, 0.0
		for c := range colours {
			if runs := r.of(panel.row, c, panel.figure); len(runs) > 0 {
				values[c], most = runs.median(), max(most, runs.median())
			}
		}
		y += 10
		for _, c := range []contender{ours, official} {
			label(x, y+12, "", string(c))
			length, text := 0, "not measured"
			if value, ok := values[c]; ok {
				length, text = max(1, int(barWidth*value/cmp.Or(most, 1))), number(value)+panel.unit
			}
			if r.cutoffOf(panel.row, c) != nil {
				text = "over " + text
			}
			fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=%q/>\n", x+nameWidth, y, length, barHeight, colours[c])
			label(x+nameWidth+length+6, y+12, "", text)
			y += barStep
		}
	}
	return svg.String() + "</svg>\n", nil
}
