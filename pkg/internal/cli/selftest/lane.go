package selftest

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// stageTimeout bounds one check or question.
const stageTimeout = 10 * time.Minute

// lane is one kind's part of a run. The lanes run side by side, and share nothing but the client.
type lane struct {
	Options
	*cluster
	// backend is nil if the user gave no instance.
	backend *ecs.Instance
	// observed is the balancer after the last check that passed, and nil until one has.
	observed *model.Observed
	// sources are the places that could be searched at the start. Nothing is made where it could not be found again.
	sources []source

	checks   []Check
	findings map[string]finding
}

// skip is the reason why a check or a question was left out.
type skip string

func (s skip) Error() string { return string(s) }

const (
	errInterrupted skip = "the run was interrupted"
	errNoBackend   skip = "it needs an ECS instance: give --instance"
	errNoBalancer  skip = "the balancer could not be created"
	errOpen        skip = "without source ranges, clients could reach the instance"
)

func (l *lane) run(ctx context.Context) {
	defer l.Progress(string(l.kind), "")
	stages := []struct {
		name string
		do   func(context.Context) (string, error)
	}{
		{"create", l.create},
		{"listeners", l.addListeners},
		// From here on, no client can reach the user's instance through the balancer.
		{"source ranges", l.restrict},
		{"add backend", l.addBackend},
		{"certificate", l.addCertificate},
		{"edit", l.edit},
		{"drift", l.repairDrift},
		{"remove backend", l.removeBackend},
	}
	total := len(stages) + 2
	for i, stage := range stages {
		l.announce(ctx, stage.name, i+1, total)
		l.check(ctx, stage.name, stage.do)
	}
	l.announce(ctx, "questions", total-1, total)
	l.askQuestions(ctx)
	l.announce(ctx, "delete", total, total)
	l.check(ctx, "delete", l.delete)
}

func (l *lane) announce(ctx context.Context, name string, number, total int) {
	if ctx.Err() == nil && (number == 1 || l.observed != nil) {
		l.Progress(string(l.kind), fmt.Sprintf("%s (%d of %d)", name, number, total))
	}
}

// check runs one stage. If that fails, its edit of the Service is taken back, so that the later ones are judged by themselves.
func (l *lane) check(ctx context.Context, name string, do func(context.Context) (string, error)) {
	started := time.Now()
	before := l.service.DeepCopy()
	l.setbacks = nil
	message, err := attempt(ctx, func(ctx context.Context) (string, error) {
		if len(l.checks) > 0 && l.observed == nil {
			return "", errNoBalancer
		}
		return do(ctx)
	})
	check := Check{Kind: string(l.kind), Name: name, Status: Passed, Message: message, Seconds: seconds(time.Since(started))}
	if _, skipped := errors.AsType[skip](err); skipped {
		check.Status, check.Message = Skipped, err.Error()
	} else if err != nil {
		check.Status, check.Message = Failed, err.Error()
		l.takeBack(before)
	} else if len(l.setbacks) > 0 {
		check.Message += fmt.Sprintf("; at attempt %d, after: %v", len(l.setbacks)+1, l.setbacks[0])
	}
	l.checks = append(l.checks, check)
}

// takeBack also drops the hash label, which asks for a full sync.
func (l *lane) takeBack(before *v1.Service) {
	delete(l.service.Labels, applied.HashLabel)
	record := l.service.Annotations[annotation.Record]
	l.service.Spec, l.service.Annotations = before.Spec, before.Annotations
	if record != "" {
		l.annotate(annotation.Record, record)
	}
}

// attempt runs a check or a question within its time.
func attempt[T any](ctx context.Context, do func(context.Context) (T, error)) (outcome T, err error) {
	if ctx.Err() != nil {
		return outcome, errInterrupted
	}
	limited, cancel := context.WithTimeoutCause(ctx, stageTimeout, errors.New("not done within "+stageTimeout.String()))
	defer cancel()
	outcome, err = do(limited)
	if err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	return outcome, err
}

// apply syncs the Service as it now is, and reads the balancer back.
func (l *lane) apply(ctx context.Context, sync func(context.Context) error, expect func(*model.Observed) error) error {
	if err := l.settle(ctx, sync); err != nil {
		return err
	}
	observed, err := l.readBack(ctx, expect)
	if err == nil {
		l.observed = observed
	}
	return err
}

// mayRegister returns the reason, if there is one, why the user's instance must not become a backend.
func (l *lane) mayRegister() error {
	switch {
	case l.backend == nil:
		return errNoBackend
	case len(l.service.Spec.LoadBalancerSourceRanges) == 0:
		return errOpen
	}
	return nil
}

// open tries a source, and notes it for the clean-up.
func (l *lane) open(ctx context.Context, s source) error {
	if _, err := s.list(ctx); err != nil {
		return fmt.Errorf("nothing was made, as the search for %s failed, which the clean-up needs: %w", s.name, err)
	}
	l.sources = append(l.sources, s)
	return nil
}
