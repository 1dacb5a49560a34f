package world

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/binaries"
)

// parallelTests is more than a small machine has cores, because these tests mostly wait.
const parallelTests = "4"

// Pool lends control planes to worlds, since each takes seconds to start. It starts one whenever all are in use,
// so "go test -parallel" sets its size. The zero value is ready for use.
type Pool struct {
	// ControlPlane configures every control plane of the pool.
	ControlPlane cluster.Options

	mu   sync.Mutex
	idle []*cluster.ControlPlane

	build    sync.Once
	binary   string
	buildErr error
}

// Main is the body of a TestMain: os.Exit(worlds.Main(m)).
func (p *Pool) Main(m interface{ Run() int }) int {
	_ = flag.Set("test.parallel", parallelTests) // a default only: the command line is parsed later
	code := m.Run()
	if err := p.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

// Close stops the control planes. Call it when every world has ended.
func (p *Pool) Close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, plane := range p.idle {
		err = errors.Join(err, plane.Stop())
	}
	p.idle = nil
	return err
}

// acquire returns an empty control plane.
func (p *Pool) acquire(ctx context.Context) (*cluster.ControlPlane, error) {
	p.mu.Lock()
	if len(p.idle) == 0 {
		p.mu.Unlock()
		return cluster.Start(ctx, p.ControlPlane)
	}
	plane := p.idle[0]
	p.idle = p.idle[1:]
	p.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	if plane.Reset(ctx) == nil {
		return plane, nil
	}
	// The last test left it broken, perhaps on purpose. That must not fail this one.
	if err := plane.Stop(); err != nil {
		return nil, err
	}
	return p.acquire(context.WithoutCancel(ctx))
}

func (p *Pool) release(plane *cluster.ControlPlane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, plane)
}

// controllerBinary returns $CCM_BIN, or else builds the controller.
func (p *Pool) controllerBinary(ctx context.Context) (string, error) {
	if binary := os.Getenv("CCM_BIN"); binary != "" {
		return filepath.Abs(binary)
	}
	p.build.Do(func() { p.binary, p.buildErr = buildController(ctx) })
	return p.binary, p.buildErr
}

// buildController always writes to the same place, so that Go can skip the linking when nothing has changed.
func buildController(ctx context.Context) (string, error) {
	root, err := ProjectRoot()
	if err != nil {
		return "", err
	}
	folder, cgo := "plain", "0"
	if raceDetector {
		folder, cgo = "race", "1"
	}
	binary := filepath.Join(root, "bin", "world", folder, "cloud-controller-manager")
	unlock, err := binaries.Lock(ctx, binary+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	build := exec.CommandContext(ctx, "go", "build", fmt.Sprintf("-race=%t", raceDetector), "-buildvcs=false", "-o", binary, "./cmd/cloud-controller-manager")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED="+cgo)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the controller: %w\n%s", err, output)
	}
	return binary, nil
}

// ProjectRoot is the nearest folder with the shipped manifests, from the working directory upwards.
func ProjectRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "manifests", "chart")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this inside the project's source tree, which holds the manifests")
}
