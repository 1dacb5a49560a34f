package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// metricsPage lists the metrics from their declarations in the source, so that
// one which only the leader or an optional feature declares is not missed.
func metricsPage() (string, error) {
	byName := map[string][]string{}
	err := inspectSource(func(files *token.FileSet, node ast.Node) error {
		kind, args := metricDeclaration(node)
		var texts []string
		for _, arg := range args {
			value, err := types.Eval(token.NewFileSet(), nil, token.NoPos, types.ExprString(arg))
			if err != nil || value.Value == nil || value.Value.Kind() != constant.String {
				return fmt.Errorf("%s: write a metric's name, help and labels as string literals", files.Position(arg.Pos()))
			}
			texts = append(texts, constant.StringVal(value.Value))
		}
		if len(texts) >= 2 {
			byName[texts[0]] = []string{code(texts[0]), kind, code(texts[2:]...), texts[1]}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	rows := [][]string{{"Metric", "Type", "Labels", "Meaning"}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		rows = append(rows, byName[name])
	}
	return fill("docs/metrics.md", map[string]string{"metrics": table(rows)})
}

// metricDeclaration returns the type, and the name, help and labels, if node calls a constructor of metrics.Metrics.
func metricDeclaration(node ast.Node) (string, []ast.Expr) {
	call, ok := node.(*ast.CallExpr)
	if !ok || len(call.Args) < 2 {
		return "", nil
	}
	method, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || types.ExprString(method.X) == "prometheus" {
		return "", nil
	}
	switch method.Sel.Name {
	case "NewGaugeVec":
		return "gauge", call.Args
	case "NewCounterVec":
		return "counter", call.Args
	case "NewHistogramVec":
		return "histogram", slices.Concat(call.Args[:2], call.Args[3:])
	}
	return "", nil
}

// inspectSource visits every syntax node of the product's code, tests left out.
func inspectSource(visit func(*token.FileSet, ast.Node) error) error {
	files := token.NewFileSet()
	return filepath.WalkDir("pkg", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if err := visit(files, node); err != nil {
				return err
			}
		}
		return nil
	})
}
