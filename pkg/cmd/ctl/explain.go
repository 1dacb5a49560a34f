package ctl

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// explanation is an annotation in words. Its JSON form is a promise to users.
type explanation struct {
	Key         string            `json:"key"`
	Description string            `json:"description"`
	Kinds       []kindExplanation `json:"kinds"`
	// PortKey is the annotation for one port, if there is one.
	PortKey string `json:"portKey,omitempty"`
}

type kindExplanation struct {
	Kind         alibaba.Kind `json:"kind"`
	Values       string       `json:"values"`
	Default      string       `json:"default,omitempty"`
	Protocols    string       `json:"protocols,omitempty"`
	Needs        string       `json:"needs,omitempty"`
	Requires     string       `json:"requires,omitempty"`
	OnChange     string       `json:"onChange"`
	OnRemoval    string       `json:"onRemoval"`
	APIParameter string       `json:"apiParameter,omitempty"`
	// Key is the annotation for this kind alone, if there is one.
	Key string `json:"key,omitempty"`

	rule *setting.Rule
}

func (a *app) explainCommand() *cobra.Command {
	table := annotation.NewTable()
	var keys []string
	for _, row := range table.Rows() {
		keys = append(keys, cobra.CompletionWithDesc(string(row.Key), row.Help))
	}
	return &cobra.Command{
		Use:     "explain [KEY]",
		Short:   "Describe an annotation, or list them all",
		Example: "  ccmctl explain\n  ccmctl explain scheduler",
		Args:    cobra.MaximumNArgs(1), ValidArgs: keys,
		RunE: func(_ *cobra.Command, args []string) error { return a.explain(table, args) },
	}
}

func (a *app) explain(known *annotation.Table, args []string) error {
	rows := known.Rows()
	if len(args) > 0 {
		row, err := findRow(known, strings.Trim(args[0], " :"))
		if err != nil {
			return err
		}
		rows = []annotation.Row{row}
	}
	var result struct {
		Annotations []explanation `json:"annotations"`
	}
	list := [][]string{{"KEY", "KINDS", "PER PORT", "MEANING"}}
	for _, row := range rows {
		e := explanation{Key: annotation.Of(row.Key), Description: row.Help}
		perPort := "no"
		if row.PerPort() {
			perPort, e.PortKey = "yes", annotation.OfAnyPort(row.Key)
		}
		var kinds []string
		for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
			if rule := cmp.Or(row.For(kind), row.Apart); rule != nil {
				d := annotation.Describe(rule)
				kinds = append(kinds, string(kind))
				e.Kinds = append(e.Kinds, kindExplanation{
					Kind: kind, Values: d.Values, Default: d.Default, Protocols: d.Protocols, Needs: d.Needs, Requires: d.Requires,
					OnChange: d.Change, OnRemoval: d.Removal, APIParameter: d.Parameter, Key: keyFor(kind, row), rule: rule,
				})
			}
		}
		result.Annotations = append(result.Annotations, e)
		list = append(list, []string{string(row.Key), strings.Join(kinds, ","), perPort, row.Help})
	}
	return a.print(result, func(paint terminal.Palette) {
		if len(args) > 0 {
			a.printExplanation(result.Annotations[0], paint)
			return
		}
		table(a.out, list)
		fmt.Fprintf(a.out, "\nA key without a slash follows %s. For more: ccmctl explain KEY\n", annotation.Prefix)
		fmt.Fprintf(a.out, "For one port, write %s.\n", annotation.OfAnyPort("KEY"))
		anyKey := annotation.Subject{Key: "KEY"}
		fmt.Fprintf(a.out, "For one kind, write %s or %s; that takes the keys without a slash, and port.<number>.KEY.\n",
			annotation.OfKind(alibaba.CLB, anyKey), annotation.OfKind(alibaba.NLB, anyKey))
	})
}

func keyFor(kind alibaba.Kind, row annotation.Row) string {
	if !row.HasKindForm() {
		return ""
	}
	return annotation.OfKind(kind, annotation.Subject{Key: row.Key})
}

func findRow(table *annotation.Table, name string) (annotation.Row, error) {
	for _, prefix := range []string{"", annotation.Prefix, annotation.OwnPrefix, "service.beta.kubernetes.io/"} {
		plain, _ := annotation.CutKind(prefix + name)
		if row, ok := table.Lookup(plain); ok {
			return row, nil
		}
	}
	word := strings.TrimPrefix(strings.TrimPrefix(name, annotation.Prefix), annotation.LegacyPrefix)
	word = word[strings.LastIndexAny(word, "/.")+1:]
	var similar []string
	for _, row := range table.Rows() {
		if word != "" && strings.Contains(string(row.Key), strings.ToLower(word)) {
			similar = append(similar, string(row.Key))
		}
	}
	if row, ok := table.Nearest(word); ok && len(similar) == 0 {
		similar = append(similar, string(row.Key))
	}
	if len(similar) > 0 {
		return annotation.Row{}, fmt.Errorf("there is no annotation %q; did you mean %s?", name, strings.Join(similar, ", "))
	}
	return annotation.Row{}, fmt.Errorf("there is no annotation %q; ccmctl explain lists them all", name)
}

func (a *app) printExplanation(e explanation, paint terminal.Palette) {
	fmt.Fprintf(a.out, "%s\n\n%s\n", paint.Bold(e.Key), e.Description)
	if e.PortKey != "" {
		fmt.Fprintf(a.out, "For one port: %s\n", e.PortKey)
	}
	for _, kind := range e.Kinds {
		removal := "keep: the cloud keeps the last value"
		if kind.rule.Removal == setting.Reset {
			removal = "reset: the default applies again"
		}
		fmt.Fprintf(a.out, "\n%s\n", paint.Bold(string(kind.Kind)))
		lines := [][2]string{
			{"Values", kind.Values}, {"Default", cmp.Or(kind.Default, "not set")}, {"Protocols", kind.Protocols}, {"Needs", kind.Needs},
			{"Requires", kind.Requires}, {"On change", kind.OnChange}, {"On removal", removal}, {"API parameter", kind.APIParameter},
			{"For it alone", kind.Key},
		}
		for _, line := range lines {
			if line[1] != "" {
				fmt.Fprintf(a.out, "  %-15s%s\n", line[0]+":", line[1])
			}
		}
	}
}
