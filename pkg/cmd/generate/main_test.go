package main

import (
	"go/ast"
	"go/token"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

const root = "../../.."

func TestGeneratedFilesAreCurrent(t *testing.T) {
	t.Chdir(root)
	for _, o := range outputs() {
		want, err := o.render()
		if err != nil {
			t.Fatalf("%s: %v", o.path, err)
		}
		got, err := os.ReadFile(o.path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(got), want); diff != "" {
			t.Errorf("%s is out of date; run make generate:\n%s", o.path, diff)
		}
	}
}

func TestPolicyHasEveryActionThatTheCodeNames(t *testing.T) {
	t.Chdir(root)
	actionLiteral := regexp.MustCompile(`^"(` + strings.Join(openapi.Products(), "|") + `):[A-Z]\w+"$`)
	found, prefixes := 0, map[ast.Node]bool{}
	err := inspectSource(func(files *token.FileSet, node ast.Node) error {
		if sum, ok := node.(*ast.BinaryExpr); ok && sum.Op == token.ADD {
			prefixes[sum.X] = true
		}
		literal, ok := node.(*ast.BasicLit)
		// The client knows the rates of actions that nothing calls.
		if !ok || prefixes[node] || !actionLiteral.MatchString(literal.Value) || strings.Contains(files.Position(node.Pos()).Filename, "/openapi/") {
			return nil
		}
		found++
		if !slices.Contains(actions(), openapi.Action(strings.Trim(literal.Value, `"`))) {
			t.Errorf("%s: %s is in no Actions() that the policy is made from", files.Position(node.Pos()), literal.Value)
		}
		return nil
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d actions in the source: %v", found, err)
	}
}
