package main

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

func annotationsPage() (string, error) {
	rows := annotation.NewTable().Rows()
	isOwn := func(row annotation.Row) bool { return strings.HasPrefix(string(row.Key), annotation.OwnPrefix) }
	// A row goes into the first topic that takes it. The page shows the topics in the opposite order.
	topics := []struct {
		title string
		takes func(annotation.Row) bool
	}{
		{"Backends", func(row annotation.Row) bool { return cmp.Or(row.NLB, row.CLB, row.Apart).Scope == annotation.Backends }},
		{"Health checks", func(row annotation.Row) bool { return strings.Contains(string(row.Key), "health") }},
		{"Listeners and server groups", func(row annotation.Row) bool {
			rule := cmp.Or(row.CLB, row.NLB, row.Apart)
			return rule.Scope == setting.Listener || rule.Scope == setting.Group || rule.Change == setting.Replaces
		}},
		{"Instance", func(row annotation.Row) bool { return !isOwn(row) }},
	}
	var sections []string
	for _, topic := range topics {
		sections = slices.Insert(sections, 0, "## "+topic.title+"\n\n"+annotationTable(lists.Only(rows, topic.takes)))
		rows = lists.Without(rows, topic.takes)
	}
	sections = append(sections, "## This controller's own\n\n"+annotationTable(rows))
	return fill("docs/annotations.md", map[string]string{"annotations": strings.Join(sections, "\n")})
}

// annotationTable gives an annotation one line, or one for each kind where they differ.
func annotationTable(rows []annotation.Row) string {
	lines := [][]string{{"Key", "Meaning", "Per port", "Kind", "Values", "Default", "A change", "Removal"}}
	for _, row := range rows {
		key, help, perPort := code(string(row.Key)), row.Help, ""
		if row.PerPort() {
			perPort = "yes"
		}
		add := func(kinds string, cells []string) {
			lines = append(lines, append([]string{key, help, perPort, kinds + cells[0]}, cells[1:]...))
			key, help, perPort = "", "", ""
		}
		if row.Apart != nil {
			add("any", ruleCells(row.Apart))
			continue
		}
		clb, nlb := ruleCells(row.CLB), ruleCells(row.NLB)
		if slices.Equal(clb, nlb) {
			add("both", clb)
			continue
		}
		if clb != nil {
			add("CLB", clb)
		}
		if nlb != nil {
			add("NLB", nlb)
		}
	}
	return table(lines)
}

func ruleCells(rule *setting.Rule) []string {
	if rule == nil {
		return nil
	}
	d := annotation.Describe(rule)
	protocols, values := "", d.Values
	if d.Protocols != "" && d.Protocols != "all" {
		protocols = ": " + d.Protocols
	}
	if d.Requires != "" {
		values += "; " + d.Requires
	}
	if d.Needs != "" {
		values += ". Needs " + d.Needs
	}
	// Markdown would read these signs as formulas or tags.
	literal := regexp.MustCompile(`[$<]`)
	return []string{protocols, literal.ReplaceAllString(values, `\$0`), literal.ReplaceAllString(d.Default, `\$0`), d.Change, d.Removal}
}
