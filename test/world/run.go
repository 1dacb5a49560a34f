package world

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// TB is the part of testing.TB that a World uses.
type TB interface {
	Context() context.Context
	Cleanup(func())
	Helper()
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Run is New for a program: it starts a world, calls use, and stops the world. The error holds any helper's failure,
// followed by what a failed test would show. Ending ctx makes the current helper fail.
func (p *Pool) Run(ctx context.Context, options Options, use func(*World)) error {
	s := &script{ctx: ctx}
	inGoroutine(func() { use(p.New(s, options)) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		inGoroutine(cleanup)
	}
	if s.failed {
		return errors.New(strings.Join(s.lines, "\n"))
	}
	return nil
}

// inGoroutine lets work end by runtime.Goexit.
func inGoroutine(work func()) {
	var done sync.WaitGroup
	done.Go(work)
	done.Wait()
}

// script stands in for testing.T during a Run.
type script struct {
	ctx      context.Context
	cleanups []func()
	lines    []string
	failed   bool
}

func (s *script) Context() context.Context { return s.ctx }
func (s *script) Cleanup(cleanup func())   { s.cleanups = append(s.cleanups, cleanup) }
func (s *script) Helper()                  {}
func (s *script) Failed() bool             { return s.failed }

func (s *script) Logf(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

func (s *script) Errorf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
}

func (s *script) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}
