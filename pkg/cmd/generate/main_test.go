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
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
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
	actionLiteral := regexp.MustCompile(`^"(` + strings.Join(products.All().Names(), "|") + `):[A-Z]\w+"$`)
	found, prefixes := 0, map[ast.Node]bool{}
	err := inspectSource(func(files *token.FileSet, node ast.Node) error {
		if sum, ok := node.(*ast.BinaryExpr); ok && sum.Op == token.ADD {
			prefixes[sum.X] = true
		}
		literal, ok := node.(*ast.BasicLit)
		if !ok || prefixes[node] || !actionLiteral.MatchString(literal.Value) {
			return nil
		}
		found++
		if !slices.Contains(products.All().Actions(), openapi.Action(strings.Trim(literal.Value, `"`))) {
			t.Errorf("%s: %s is not among its product's Actions, which the policy is made from", files.Position(node.Pos()), literal.Value)
		}
		return nil
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d actions in the source: %v", found, err)
	}
}
