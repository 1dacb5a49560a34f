package openapi

import (
	"maps"
	"sync"
	"time"
)

// A bare answer says nothing of its list. The cloud may have left out an empty one, or lost the result.
// This file tells the two apart: the list is empty if the cloud has given two bare answers to a read in a row.
// Syncs can ask the same at once, and their answers need not arrive in the order in which they were given.

// bareMemory is how long a bare answer is remembered, so that a second one can confirm it.
const bareMemory = 20 * time.Second

// readHistories is safe for concurrent use. It holds the reads that are under way, or were lately answered bare.
type readHistories struct {
	mu         sync.Mutex
	byQuestion map[string]*readHistory
}

type readHistory struct {
	// open counts the requests that are under way, and whole the answers that were not bare.
	open, whole int
	// bare counts the bare answers to the requests that were sent since the last whole answer. bareAt is when the last came.
	bare   int
	bareAt time.Time
}

// openRead is one request of a read.
type openRead struct {
	all      *readHistories
	question string
	history  *readHistory
	// wholeBefore is the history's count when the request was sent.
	wholeBefore int
}

// open precedes a request. close must follow.
func (h *readHistories) open(question string) *openRead {
	h.mu.Lock()
	defer h.mu.Unlock()
	history := h.byQuestion[question]
	if history == nil {
		history = &readHistory{}
		h.byQuestion[question] = history
	}
	history.open++
	return &openRead{all: h, question: question, history: history, wholeBefore: history.whole}
}

func (r *openRead) close() {
	r.all.mu.Lock()
	defer r.all.mu.Unlock()
	r.history.open--
	if r.history.open == 0 && r.history.bare == 0 {
		delete(r.all.byQuestion, r.question)
	}
}

// believes takes the request's answer, and reports whether it can be believed.
func (r *openRead) believes(bare bool) bool {
	r.all.mu.Lock()
	defer r.all.mu.Unlock()
	history := r.history
	if !bare {
		history.whole++
		history.bare = 0
		return true
	}
	r.all.forgetOld()
	if history.whole != r.wholeBefore {
		return false // That whole answer may have been given after this one.
	}
	history.bare++
	history.bareAt = time.Now()
	// Each of the other requests that are under way may have got a whole answer between two of the bare ones.
	others := history.open - 1
	return history.bare >= 2+others
}

func (h *readHistories) forgetOld() {
	maps.DeleteFunc(h.byQuestion, func(_ string, history *readHistory) bool {
		if time.Since(history.bareAt) > bareMemory {
			history.bare = 0
		}
		return history.open == 0 && history.bare == 0
	})
}
