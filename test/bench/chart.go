package main

import (
	"fmt"
	"html"
	"strings"
)

// The chart's layout, in pixels.
const (
	panelWidth, panelHeight = 300, 108
	panelColumns            = 3
	margin, headerHeight    = 20, 44
	nameWidth, barWidth     = 58, 160
	barHeight, barStep      = 15, 20
)

// chart draws a panel for each headline figure. Each has a linear scale of its own that starts at zero.
func (r *results) chart() (string, error) {
	panels := []struct {
		row         row
		figure      figure
		title, unit string
	}{
		{rowBurst, seconds, "100 Services at once", " s"},
		{rowBurstPodNLB, seconds, "A pod leaves an NLB during that burst", " s"},
		{rowCreateNLB, seconds, "Create one NLB", " s"},
		{rowNodeJoins, seconds, "A node joins under 100 Services", " s"},
		{rowNodeJoins, reads, "Cloud reads for that node", ""},
		{rowRestart, reads, "Cloud reads at a restart, 100 Services", ""},
		{rowManyNodes, seconds, "500 nodes join", " s"},
		{rowMemory, peakMiB, "Peak memory, 10,000 pods", " MiB"},
		{rowMemory, cpuSeconds, "CPU time to converge, 10,000 pods", " s"},
	}
	colours := map[contender]string{ours: "#0969da", official: "#6e7781", tuned: "#afb8c1"}
	width, height := 2*margin+panelColumns*panelWidth, headerHeight+margin+len(panels)/panelColumns*panelHeight
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>This controller beside the official one, at its defaults and tuned</title>
<rect width="%[1]d" height="%[2]d" rx="6" fill="#ffffff"/>
`, width, height)
	label := func(x, y int, attributes, text string) {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, html.EscapeString(text))
	}
	label(margin, margin+8, ` font-size="13" fill="#57606a"`, "Shorter is better. A real API server and a simulated cloud; each panel has its own scale.")
	for i, panel := range panels {
		x, y := margin+i%panelColumns*panelWidth, headerHeight+margin+i/panelColumns*panelHeight
		if len(r.of(panel.row, ours, panel.figure)) == 0 || len(r.of(panel.row, official, panel.figure)) == 0 {
			return "", fmt.Errorf("the chart needs %q of both controllers", panel.row)
		}
		label(x, y, ` font-size="13" font-weight="bold"`, panel.title)
		values, most := map[contender]float64{}, 0.0
		for c := range colours {
			if runs := r.of(panel.row, c, panel.figure); len(runs) > 0 {
				values[c], most = runs.median(), max(most, runs.median())
			}
		}
		y += 10
		for _, c := range []contender{ours, official, tuned} {
			if value, ok := values[c]; ok {
				length := max(1, int(barWidth*value/most))
				label(x, y+12, "", string(c))
				fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=%q/>\n", x+nameWidth, y, length, barHeight, colours[c])
				label(x+nameWidth+length+6, y+12, "", number(value)+panel.unit)
				y += barStep
			}
		}
	}
	return svg.String() + "</svg>\n", nil
}
