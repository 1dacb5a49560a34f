package openapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The cloud can answer with status 200 and leave out the result. This file makes sure that nobody takes that for an empty account.

// bareMemory is how long an answer without a list is remembered, so that a second one can confirm it.
const bareMemory = 20 * time.Second

// question is a request as far as its answer depends on it.
type question struct {
	action Action
	detail Detail
	params url.Values
}

// answer holds the top-level fields of a reply.
type answer map[string]rawField

// rawField is a json.RawMessage that is no copy. The reply that it points into never changes.
type rawField []byte

func (f *rawField) UnmarshalJSON(data []byte) error {
	*f = data
	return nil
}

// answerCheck is safe for concurrent use.
type answerCheck struct {
	mu sync.Mutex
	// bare holds when a read was last answered without a word about its items.
	bare map[string]time.Time
}

// flaw says why an answer cannot be believed. It is empty if it can.
func (c *answerCheck) flaw(q question, a answer) string {
	if a.text("RequestId") == "" {
		return "has no request id"
	}
	if field := q.detail.Result; field != "" && a.text(field) == "" {
		return "lacks " + field
	}
	if !q.action.IsRead() {
		return ""
	}
	if promised := promisedItems(q, a); promised > 0 && a.items() < promised {
		return fmt.Sprintf("lists %d of %d items", a.items(), promised)
	}
	if c.needsConfirming(q, a) {
		return "lacks its list"
	}
	return ""
}

// needsConfirming reports whether an answer without a list is the first of its kind. The cloud may
// leave an empty list out, so such an answer is believed once it has come twice running.
func (c *answerCheck) needsConfirming(q question, a answer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.bare) == 0 && !a.isBare() {
		return false
	}
	key := string(q.action) + "?" + q.params.Encode()
	maps.DeleteFunc(c.bare, func(_ string, at time.Time) bool { return time.Since(at) > bareMemory })
	if !a.isBare() {
		delete(c.bare, key)
		return false
	}
	_, confirmed := c.bare[key]
	c.bare[key] = time.Now()
	return !confirmed
}

// promisedItems is how many items an answer must list, by its own count.
func promisedItems(q question, a answer) int {
	if q.detail.Uncounted {
		return 0
	}
	if q.params.Has("NextToken") || a.text("NextToken") != "" {
		return 0 // The items may be spread over the pages in any way.
	}
	total := number(a.text("TotalCount"))
	size := max(number(q.params.Get("PageSize")), number(q.params.Get("ShowSize")), number(q.params.Get("MaxResults")))
	if size == 0 {
		return min(total, 1)
	}
	page := max(1, number(q.params.Get("PageNumber")), number(q.params.Get("CurrentPage")))
	return min(size, total-(page-1)*size)
}

// number is 0 for anything that is no number.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// text returns a string or a number. The products differ in the case of a name, and in which of the two they send.
func (a answer) text(name string) string {
	for field, value := range a {
		if strings.EqualFold(field, name) && string(value) != "null" {
			return strings.Trim(string(value), `"`)
		}
	}
	return ""
}

// isBare reports whether an answer says nothing of its items: it has no list, no count of 0, and no token for more.
func (a answer) isBare() bool {
	for field := range a {
		switch field {
		case "RequestId", "PageNumber", "PageSize", "CurrentPage", "ShowSize", "MaxResults", "NextToken", "TotalCount":
		default:
			return false
		}
	}
	return a.text("TotalCount") != "0" && a.text("NextToken") == ""
}

// items counts the objects of the longest list, which stands by itself or in a wrapper.
func (a answer) items() (most int) {
	for _, value := range a {
		var list []struct{}
		var wrapper map[string][]struct{}
		switch value[0] {
		case '[':
			_ = json.Unmarshal(value, &list) // Items of another type are counted all the same.
		case '{':
			_ = json.Unmarshal(value, &wrapper) // An object that wraps no list has no items.
		}
		most = max(most, len(list))
		for _, wrapped := range wrapper {
			most = max(most, len(wrapped))
		}
	}
	return most
}
