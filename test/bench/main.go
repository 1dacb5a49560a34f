// Bench measures the controller's calls, time and memory on a real API server and a simulated cloud, and
// with $PEER_BIN those of the official controller. docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/klog/v2"
)

type settings struct {
	scenarios  []scenario
	contenders []contender
	runs       int
	// quiet is how long no call must come before a row's calls are counted.
	quiet time.Duration
	// limit is how long a row that may be cut off lasts at most.
	limit time.Duration
	// output is the file for the results.
	output string
	// profiles, if set, is a folder for profiles of our controller.
	profiles string
}

func main() {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // Informers complain when their world ends.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var s settings
	names := flag.String("scenario", "", "What to run, separated by commas. The default is all of:\n"+describeScenarios())
	flag.IntVar(&s.runs, "runs", 1, "Runs of our controller in each short scenario.")
	flag.DurationVar(&s.quiet, "quiet", 10*time.Second, "Calls are counted until so long passes without one.")
	flag.DurationVar(&s.limit, "limit", 8*time.Minute, "A row on the slow profile, or with a fault, is cut off after so long.")
	flag.StringVar(&s.profiles, "profiles", "", "A folder for CPU and heap profiles of our controller in the memory and scale scenarios.")
	flag.StringVar(&s.output, "json", "bin/bench.json", "Where the results go.")
	input := flag.String("from", "", "Run nothing, and report on the results in this file.")
	chart := flag.String("chart", "", "Where an SVG chart goes. It needs results of the official controller.")
	flag.Parse()

	var all *results
	var failure, err error
	if *input != "" {
		if all, err = loadResults(*input); err != nil {
			return err
		}
	} else {
		if s.scenarios, err = chooseScenarios(*names); err != nil {
			return err
		}
		if s.runs < 1 {
			return errors.New("-runs must be at least 1")
		}
		if s.contenders = []contender{ours}; os.Getenv("PEER_BIN") != "" {
			s.contenders = append(s.contenders, official, tuned)
		}
		// What was measured is kept and shown even if a scenario failed.
		all, failure = measureAll(ctx, s)
		failure = errors.Join(failure, all.save(s.output))
	}
	fmt.Print(all.report())
	if *chart != "" {
		svg, err := all.chart()
		if err != nil {
			return errors.Join(failure, err)
		}
		failure = errors.Join(failure, os.WriteFile(*chart, []byte(svg), 0o600))
	}
	return failure
}

func describeScenarios() string {
	var text strings.Builder
	for _, s := range scenarios() {
		fmt.Fprintf(&text, "  %-23s %s\n", s.name, s.about)
	}
	return text.String() + "The part of a name before a slash chooses all that share it."
}

func chooseScenarios(list string) ([]scenario, error) {
	if list == "" {
		return scenarios(), nil
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.ContainsFunc(scenarios(), func(s scenario) bool { return s.is(name) }) {
			return nil, fmt.Errorf("there is no scenario %q; choose from:\n%s", name, describeScenarios())
		}
	}
	return slices.DeleteFunc(scenarios(), func(s scenario) bool { return !slices.ContainsFunc(names, s.is) }), nil
}
