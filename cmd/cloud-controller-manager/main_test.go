package main

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// One reachable use of text/template or reflect.Value.Method makes the linker keep every exported method.
// That doubles the binary, and its pages are the largest part of the controller's memory.
func TestLinkerCanDropUnusedMethods(t *testing.T) {
	if testing.Short() {
		t.Skip("links the binary")
	}
	link := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-dumpdep -w", "-o", filepath.Join(t.TempDir(), "binary"), ".")
	link.Env = append(link.Environ(), "CGO_ENABLED=0")
	graph, err := link.CombinedOutput()
	if err != nil || !bytes.Contains(graph, []byte("-> main.main")) {
		t.Fatalf("the linker did not list its dependencies: %v: %.2000s", err, graph)
	}
	for edge := range strings.Lines(string(graph)) {
		if strings.HasSuffix(edge, "<ReflectMethod>\n") {
			t.Errorf("this looks up methods by name: %s", edge)
		}
	}
}
