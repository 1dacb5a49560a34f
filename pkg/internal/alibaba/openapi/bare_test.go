package openapi

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhichBareAnswersAreBelieved(t *testing.T) {
	// "a" sends a request, "a-" is its bare answer, "a+" a whole one and "a!" a failure. "..." lets a minute pass.
	for name, row := range map[string]struct{ events, believed string }{
		"the second in a row, and all later":  {"a a- b b- c c-", "b- c-"},
		"not after a whole one":               {"a a- b b+ c c-", "b+"},
		"not after a long time":               {"a a- ... b b- c c-", "c-"},
		"after a failure in between":          {"a a- b b! c c-", "c-"},
		"two that overlap only each other":    {"a b a- b-", "b-"},
		"a whole one has overtaken the first": {"a b b+ a- c c- d d-", "b+ d-"},
		"a whole one is still on its way":     {"a b c a- c- b+", "b+"},
		"more than those could separate":      {"a b c d a- b- c- d-", "c- d-"},
	} {
		synctest.Test(t, func(t *testing.T) {
			reads := &readHistories{byQuestion: map[string]*readHistory{}}
			believed := playAnswers(reads, strings.Fields(row.events))
			if !slices.Equal(believed, strings.Fields(row.believed)) {
				t.Errorf("%s: believed %v, want %s", name, believed, row.believed)
			}
		})
	}
}

func playAnswers(reads *readHistories, events []string) (believed []string) {
	requests := map[string]*openRead{}
	for _, event := range events {
		name, outcome := event[:1], event[1:]
		switch outcome {
		case "..":
			time.Sleep(time.Minute)
		case "":
			requests[name] = reads.open("list")
		default:
			if outcome != "!" && requests[name].believes(outcome == "-") {
				believed = append(believed, event)
			}
			requests[name].close()
		}
	}
	return believed
}

func TestAnsweredReadsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := &readHistories{byQuestion: map[string]*readHistory{}}
		answer := func(question string, bare bool) {
			request := reads.open(question)
			request.believes(bare)
			request.close()
		}
		answer("old", true)
		time.Sleep(time.Minute)
		answer("whole", false)
		answer("recent", true)
		if len(reads.byQuestion) != 1 || reads.byQuestion["recent"] == nil {
			t.Errorf("remembered: %v", reads.byQuestion)
		}
	})
}
