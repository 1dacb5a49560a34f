//go:build reference

package codes

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
)

const tablePath = "testdata/meanings.txt"

// actionLiteral finds an action that a program declares for itself, beside those of the products' packages.
var actionLiteral = regexp.MustCompile(`"((?:` + strings.Join(products.All().Names(), "|") + `):[A-Z]\w+)"`)

// calledActions are those of the controller and of ccmctl.
func calledActions(t *testing.T) []openapi.Action {
	t.Helper()
	called := products.All().Actions()
	source := os.DirFS("../../../..")
	err := fs.WalkDir(source, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(source, name)
		for _, match := range actionLiteral.FindAllSubmatch(text, -1) {
			called = append(called, openapi.Action(match[1]))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return called
}

// documented returns the answers that the schemas list for each action. Those that they
// have for a whole product are filed under its name, and come with the status 400.
func documented(t *testing.T) map[openapi.Action][]*openapi.Error {
	t.Helper()
	answers := map[openapi.Action][]*openapi.Error{}
	note := func(action openapi.Action, byStatus map[int][]string) {
		answers[action] = []*openapi.Error{}
		for status, codes := range byStatus {
			for _, code := range codes {
				answers[action] = append(answers[action], &openapi.Error{Action: action, Code: code, Status: status})
			}
		}
	}
	for _, product := range products.All().Names() {
		var schema struct {
			OtherErrors []string
			Actions     map[string]struct{ Errors map[int][]string }
		}
		text, err := os.ReadFile(filepath.Join(os.Getenv("REFERENCE_DIR"), "openapi", product+".json"))
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(text, &schema); err != nil {
			t.Fatal(err)
		}
		note(openapi.Action(product), map[int][]string{400: schema.OtherErrors})
		for name, action := range schema.Actions {
			note(openapi.Action(product+":"+name), action.Errors)
		}
	}
	return answers
}

// readTable maps a code, or a code and an action with a space between them, to its meaning.
func readTable(t *testing.T) map[string]string {
	t.Helper()
	text, err := os.ReadFile(tablePath)
	if err != nil {
		t.Fatal(err)
	}
	table, meaning := map[string]string{}, ""
	add := func(key string) {
		if table[key] != "" {
			t.Errorf("%s has %s twice", tablePath, key)
		}
		table[key] = meaning
	}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || words[0] == "#":
		case strings.HasPrefix(line, "["):
			meaning = strings.Trim(strings.TrimSpace(line), "[]")
		case len(words) == 1:
			add(words[0])
		default:
			for _, action := range words[1:] {
				add(words[0] + " " + action)
			}
		}
	}
	return table
}

// meaningOf is what a caller can find out about a failure.
func meaningOf(err error) string {
	for _, m := range []struct {
		name  string
		holds func(error) bool
	}{
		{"throttled", openapi.IsThrottled},
		{"credential", openapi.IsAuthentication},
		{"passing", openapi.IsRetryable},
		{"permission", openapi.IsPermission},
		{"account", openapi.IsAccount},
		{"quota", openapi.IsQuota},
		{"bad server", openapi.IsBadServer},
		{"gone", openapi.IsGone},
		{"missing", openapi.IsNotFound},
		{"conflict", openapi.IsConflict},
		{"parameter", openapi.IsUserFault},
	} {
		if m.holds(err) {
			return m.name
		}
	}
	return "unexplained"
}

func TestEveryDocumentedCodeHasItsLabelledMeaning(t *testing.T) {
	table, answers, actions := readTable(t), documented(t), calledActions(t)
	for _, product := range products.All().Names() {
		actions = append(actions, openapi.Action(product))
	}
	slices.Sort(actions)
	actions = slices.Compact(actions)
	checked := 0
	for _, action := range actions {
		if answers[action] == nil {
			t.Errorf("the schemas lack %s", action)
		}
		for _, answer := range answers[action] {
			checked++
			got, want := meaningOf(answer), cmp.Or(table[answer.Code+" "+string(action)], table[answer.Code])
			switch {
			case want == "":
				t.Errorf("%s lacks %s of %s, which is read as [%s]", tablePath, answer.Code, action, got)
			case got != want:
				t.Errorf("%s of %s is read as [%s], but means [%s]", answer.Code, action, got, want)
			}
		}
	}
	t.Logf("%d answers of %d actions", checked, len(actions)-len(products.All().Names()))
}

func TestEveryLabelledCodeIsDocumented(t *testing.T) {
	table := readTable(t)
	for action, answers := range documented(t) {
		for _, answer := range answers {
			delete(table, answer.Code)
			delete(table, answer.Code+" "+string(action))
		}
	}
	for key := range table {
		t.Errorf("%s has %s, which the schemas lack", tablePath, key)
	}
}
