// Package process runs child programs that log to a file and never outlive their parent. It needs Linux.
package process

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a started program.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
}

// Start runs a program with only the given environment, and appends its output to the file logPath.
func Start(logPath string, env []string, program string, args ...string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &Process{cmd: exec.Command(program, args...), logPath: logPath, done: make(chan struct{})}
	p.cmd.Env = append([]string{}, env...) // nil would inherit ours
	p.cmd.Stdout, p.cmd.Stderr = log, log
	// Its own process group keeps Ctrl-C from it, so that the parent can stop things in order.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the starting thread ends, so that thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // the outcome is in ProcessState
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	return p, nil
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// State is nil while the program runs, and then holds its exit code and resource usage.
func (p *Process) State() *os.ProcessState {
	select {
	case <-p.done:
		return p.cmd.ProcessState
	default:
		return nil
	}
}

// Signal sends a signal. It does nothing once the program has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Freeze sends SIGSTOP, and returns once no thread runs: on a busy machine some go on for a while after the signal.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	runs := func(path string) bool {
		stat, err := os.ReadFile(path)
		return err == nil && !strings.Contains(string(stat), ") T ")
	}
	for p.State() == nil {
		threads, _ := filepath.Glob("/proc/" + strconv.Itoa(p.PID()) + "/task/*/stat") // The pattern is valid.
		if !slices.ContainsFunc(threads, runs) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// Kill ends the program with SIGKILL and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("%s is still running: %w", p.name(), context.Cause(ctx))
	}
}

// Log is the output so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// LogPath is the file that holds the output.
func (p *Process) LogPath() string { return p.logPath }

// Tail is the end of the output.
func (p *Process) Tail(lines int) string {
	all := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// WaitHTTP waits until a URL answers 200. If the program ends first, the error has the end of its log.
func (p *Process) WaitHTTP(ctx context.Context, client *http.Client, url string) error {
	for {
		_, err := Get(ctx, client, url)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("%s ended (%s):\n%s", p.name(), p.State(), p.Tail(20))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", p.name(), err, p.Tail(20))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

// DirectClient uses no proxy and leaves no connection open. Its timeout is only for a program that hangs.
func DirectClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
}

// Get returns the body of a URL. Any status but 200 is an error.
func Get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, strings.TrimSpace(string(body)))
	}
	return string(body), err
}

// FreeAddress returns a loopback host:port for a child to listen on. The host is drawn from 127.32.0.0/11,
// because a port on 127.0.0.1 could go to somebody else before the child binds it.
func FreeAddress() (string, error) {
	ip := net.IPv4(127, byte(32+rand.N(32)), byte(rand.N(256)), byte(1+rand.N(254)))
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: ip})
	if err != nil {
		return "", fmt.Errorf("find a free port: %w", err)
	}
	return listener.Addr().String(), listener.Close()
}
