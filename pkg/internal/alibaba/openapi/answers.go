package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// The cloud can answer with status 200 and leave out the result. This file makes sure that nobody takes that for an empty account.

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

// flaw says why an answer cannot be believed. It is empty if it can. read is nil for a write.
func (a answer) flaw(q question, read *openRead) string {
	if a.text("RequestId") == "" {
		return "has no request id"
	}
	if field := q.detail.Result; field != "" && a.text(field) == "" {
		return "lacks " + field
	}
	if read == nil {
		return ""
	}
	if promised := promisedItems(q, a); promised > 0 && a.items() < promised {
		return fmt.Sprintf("lists %d of %d items", a.items(), promised)
	}
	if !read.believes(a.isBare()) {
		return "lacks its list"
	}
	return ""
}

// promisedItems is how many items an answer must list, by its own count.
func promisedItems(q question, a answer) int {
	if q.detail.Uncounted {
		return 0
	}
	if q.params.Has("NextToken") || a.text("NextToken") != "" {
		return 0 // The items may be spread over the pages in any way.
	}
	total := number(a.total())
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

// total is the answer's count of the items on all pages, or empty.
func (a answer) total() string { return cmp.Or(a.text("TotalCount"), a.text("TotalItems")) }

// isBare reports whether an answer says nothing of its items: it has no list, no count of 0, and no token for more.
func (a answer) isBare() bool {
	for field := range a {
		switch field {
		case "RequestId", "PageNumber", "PageSize", "CurrentPage", "ShowSize", "MaxResults", "NextToken":
		case "TotalCount", "TotalItems", "TotalPages":
		default:
			return false
		}
	}
	return a.total() != "0" && a.text("NextToken") == ""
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
