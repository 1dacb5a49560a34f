//go:build packaging

package packaging

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/binaries"
)

// stage is one build stage of a Dockerfile: the arguments of its instructions, by keyword.
type stage map[string][]string

func readDockerfile(t *testing.T) (build, image stage) {
	t.Helper()
	var stages []stage
	for line := range strings.Lines(strings.ReplaceAll(readFile(t, "Dockerfile"), "\\\n", "")) {
		keyword, arguments, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch keyword {
		case "", "#":
			continue
		case "FROM":
			stages = append(stages, stage{})
		case "ARG", "COPY", "ENTRYPOINT", "RUN", "USER", "WORKDIR":
		default:
			t.Fatalf("these tests do not know the instruction %s", keyword)
		}
		current := stages[len(stages)-1]
		current[keyword] = append(current[keyword], arguments)
	}
	if len(stages) != 2 {
		t.Fatalf("%d stages, want one that builds and one that is shipped", len(stages))
	}
	return stages[0], stages[1]
}

func TestImageFitsTheManifests(t *testing.T) {
	_, image := readDockerfile(t)
	pod := render(t).pod(t)

	if got := image["ENTRYPOINT"]; !slices.Equal(got, []string{`["/cloud-controller-manager"]`}) {
		t.Errorf("entry point %v, want the official image's", got)
	}
	if got := image["USER"]; got != nil {
		t.Errorf("user %v, but the official sample manifest sets none, and mounts a kubeconfig that only root can read", got)
	}
	if user := pod.SecurityContext.RunAsUser; user == nil || *user == 0 {
		t.Error("the chart sets no user, so the controller would run as root")
	}
	if !slices.ContainsFunc(image["COPY"], func(args string) bool { return strings.HasSuffix(args, " /etc/ssl/certs/ca-certificates.crt") }) {
		t.Error("the image has no CA roots where Go looks for them")
	}
}

func TestImageIsBuiltWithTheModulesGo(t *testing.T) {
	build, _ := readDockerfile(t)
	version := mustOutput(t, exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.GoVersion}}"))
	want := " golang:" + strings.Join(strings.Split(strings.TrimSpace(version), ".")[:2], ".") + " "
	if from := build["FROM"][0]; !strings.Contains(from, want) {
		t.Errorf("FROM %s, want%s", from, want)
	}
}

// stageFolder is empty, and always at the same path, because Go's build cache goes by a package's folder.
// The underscore hides it from "./...".
func stageFolder(t *testing.T) string {
	t.Helper()
	folder := filepath.Join(repository, "bin", "_image")
	unlock, err := binaries.Lock(t.Context(), folder+".lock")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(unlock)
	t.Cleanup(func() { _ = os.RemoveAll(folder) }) // The next run removes what is left.
	err = errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o700))
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

// TestBuildStageMakesTheEntryPoint plays the container engine: it runs the stage's commands on the files that the stage copies.
func TestBuildStageMakesTheEntryPoint(t *testing.T) {
	t.Parallel()
	const version = "v9.8.7-image"
	build, image := readDockerfile(t)
	work := stageFolder(t)

	admitted := strings.Split(readFile(t, ".dockerignore"), "\n")
	for _, arguments := range build["COPY"] {
		paths := strings.Fields(arguments)
		sources, destination := paths[:len(paths)-1], paths[len(paths)-1]
		for _, source := range sources {
			if !slices.Contains(admitted, "!"+source) {
				t.Fatalf(".dockerignore keeps %s from the build", source)
			}
			mustOutput(t, exec.CommandContext(t.Context(), "cp", "-R", filepath.Join(repository, source), filepath.Join(work, destination)))
		}
	}
	for _, script := range build["RUN"] {
		// With -trimpath nothing in the build cache would fit, and the test would take minutes.
		run := exec.CommandContext(t.Context(), "sh", "-c", strings.ReplaceAll(script, " -trimpath", ""))
		run.Dir = work
		// The golang image has a C compiler, so cgo is on unless the Dockerfile turns it off.
		run.Env = append(os.Environ(), "CGO_ENABLED=1", "TARGETOS=linux", "TARGETARCH="+runtime.GOARCH, "VERSION="+version)
		mustOutput(t, run)
	}

	var binary string
	for _, arguments := range image["COPY"] {
		if source, ok := strings.CutSuffix(arguments, " /cloud-controller-manager"); ok {
			binary = filepath.Join(work, strings.TrimPrefix(source, "--from=build "+build["WORKDIR"][0]))
		}
	}
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatalf("the entry point was not built: %v", err)
	}
	defer file.Close()
	if file.Section(".interp") != nil {
		t.Error("the binary is linked dynamically, but the image has no C library")
	}
	if got := mustOutput(t, exec.CommandContext(t.Context(), binary, "--version")); !strings.Contains(got, version) {
		t.Errorf("--version printed %q, want %s", got, version)
	}
}
