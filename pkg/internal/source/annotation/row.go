// Package annotation has the one table of Service annotations, and its parser.
// Parsing, validation, diffing, linting and the reference page all come from that table.
package annotation

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The prefixes of annotation keys.
const (
	Prefix       = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-"
	LegacyPrefix = "service.beta.kubernetes.io/alicloud-loadbalancer-"
	OwnPrefix    = "alicloud-ccm.io/"
)

// Of returns the annotation of a setting. A key with a prefix of its own is its annotation.
func Of(key setting.Key) string {
	if strings.Contains(string(key), "/") {
		return string(key)
	}
	return Prefix + string(key)
}

// The scopes of the annotations that steer the controller, and are no attribute of a cloud resource.
const (
	Backends setting.Scope = "backends"
	Service  setting.Scope = "Service"
)

// Row is one annotation.
type Row struct {
	Key  setting.Key
	Help string
	// Critical is set where a misspelt key could expose something, or lose it.
	Critical bool
	CLB, NLB *setting.Rule
	// Apart takes their place for an annotation that concerns no balancer. It is only described: no parser reads its value.
	Apart *setting.Rule
}

// For returns the row's rule for a kind, or nil.
func (r Row) For(kind alibaba.Kind) *setting.Rule {
	if kind == alibaba.NLB {
		return r.NLB
	}
	return r.CLB
}

// Table is the rows, with the look-ups that the rest of the controller needs. It is never changed.
type Table struct {
	rows  []Row
	byKey map[setting.Key]Row
}

// NewTable builds the table.
func NewTable() *Table {
	t := &Table{
		rows:  slices.Concat(instanceRows(), listenerRows(), tlsRows(), healthRows(), backendRows(), ownRows(), moveRows(), nameRows()),
		byKey: map[setting.Key]Row{},
	}
	for i := range t.rows {
		row := &t.rows[i]
		for _, rule := range []*setting.Rule{row.CLB, row.NLB} {
			if rule != nil {
				rule.Key = row.Key
			}
		}
		t.byKey[row.Key] = *row
	}
	return t
}

// Rows lists the annotations in the order of the reference page.
func (t *Table) Rows() []Row { return t.rows }

// Row finds an annotation.
func (t *Table) Row(key setting.Key) (Row, bool) {
	row, ok := t.byKey[key]
	return row, ok
}

// Parser reads annotations for one kind of balancer.
type Parser struct {
	*setting.Rules
	kind  alibaba.Kind
	table *Table
}

// Parser returns one kind's view of the table.
func (t *Table) Parser(kind alibaba.Kind) *Parser {
	var rules []*setting.Rule
	for _, row := range t.rows {
		if rule := row.For(kind); rule != nil {
			rules = append(rules, rule)
		}
	}
	return &Parser{Rules: setting.NewRules(rules...), kind: kind, table: t}
}
