package services_test

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// constantsOf reads the constants of one type from the source of the package problem, so that none is forgotten here.
func constantsOf(t *testing.T, typeName string) map[string]constant.Value {
	t.Helper()
	paths, err := filepath.Glob("../../model/problem/*.go")
	if err != nil {
		t.Fatal(err)
	}
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(positions, path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	// The imports are not loaded. That gives errors, but none in a constant.
	checker := types.Config{Error: func(error) {}}
	checked, _ := checker.Check("problem", positions, files, nil)
	found := map[string]constant.Value{}
	for _, name := range checked.Scope().Names() {
		declared, ok := checked.Scope().Lookup(name).(*types.Const)
		if ok && declared.Type().String() == "problem."+typeName {
			found[name] = declared.Val()
		}
	}
	if len(found) == 0 {
		t.Fatalf("found no constant of the type problem.%s", typeName)
	}
	return found
}

func TestEveryRemedyHasWords(t *testing.T) {
	state := given{}.scene().state
	for name, value := range constantsOf(t, "Remedy") {
		number, _ := constant.Int64Val(value)
		message := state.Worded(problem.Problem{Message: "wrong", Remedy: problem.Remedy(number)})[0].Message
		advice, joined := strings.CutPrefix(message, "wrong; ")
		if !joined || advice == "" {
			t.Errorf("problem.%s has no words: %q", name, message)
		}
	}
}

func TestEveryPathIsAFieldOrAnAnnotation(t *testing.T) {
	for name, value := range constantsOf(t, "Path") {
		path := constant.StringVal(value)
		field := services.FieldOf(problem.Path(path))
		if field == "" || strings.Contains(field, path) {
			t.Errorf("problem.%s has no words: %q", name, field)
		}
	}
}

func TestWorded(t *testing.T) {
	const recreate = "lost; to create one, annotate the Service with alicloud-ccm.io/recreate="
	lost := problem.Problem{Message: "lost", Remedy: problem.AllowRecreation}
	worded := problem.New(problem.Warns, problem.NoEffect, "spec.ports", "does nothing")
	for name, row := range map[string]struct {
		lastID      string
		found, want problem.Problem
	}{
		"what has words stays as it is": {found: worded, want: worded},
		"a setting becomes its annotation": {
			found: problem.Problem{Path: problem.Setting(setting.Spec)}, want: problem.Problem{Field: annotation.Prefix + "spec"}},
		"the address becomes its field": {
			found: problem.Problem{Path: problem.Address}, want: problem.Problem{Field: "spec.loadBalancerIP"}},
		"a lost instance goes by its id": {lastID: "lb-1", found: lost, want: problem.Problem{Message: recreate + "lb-1"}},
		"or else by its address":         {found: lost, want: problem.Problem{Message: recreate + "203.0.113.1"}},
	} {
		state := given{}.scene().state
		state.LastID = row.lastID
		equal(t, name, state.Worded(row.found), problem.List{row.want})
	}
}
