package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/cmd/manager"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
)

func configurationPage() (string, error) {
	return fill("docs/configuration.md", map[string]string{"keys": keyTables(), "flags": flagTables()})
}

func keyTables() string {
	used := [][]string{{"Key", "Default", "Meaning"}}
	ignored := [][]string{{"Accepted with a warning", "Why it has no effect"}}
	for _, key := range config.Keys() {
		if key.Ignored() {
			ignored = append(ignored, []string{code(key.Name), key.Help})
		} else {
			used = append(used, []string{code(key.Name), key.Default, key.Help})
		}
	}
	return table(used) + "\n" + table(ignored)
}

func flagTables() string {
	var topics []string
	sets := manager.Flags()
	for _, topic := range sets.Order {
		rows := [][]string{{"Flag", "Default", "Meaning"}}
		sets.FlagSets[topic].VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				rows = append(rows, []string{code("--" + flag.Name), code(strings.Trim(flag.DefValue, "[]")), flag.Usage})
			}
		})
		topics = append(topics, "### "+strings.ToUpper(topic[:1])+topic[1:]+"\n\n"+table(rows))
	}
	return strings.Join(topics, "\n")
}
