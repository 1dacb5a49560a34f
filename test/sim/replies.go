package sim

import (
	"fmt"
	"reflect"
)

// withoutEmptyLists returns a reply without the lists that have no item, at any depth.
func withoutEmptyLists(reply object) object {
	kept := object{}
	for name, value := range reply {
		switch value := value.(type) {
		case object:
			if inner := withoutEmptyLists(value); len(inner) > 0 || len(value) == 0 {
				kept[name] = inner
			}
		case []object:
			if len(value) > 0 {
				kept[name] = each(value, withoutEmptyLists)
			}
		default:
			if v := reflect.ValueOf(value); v.Kind() != reflect.Slice || v.Len() > 0 {
				kept[name] = value
			}
		}
	}
	return kept
}

// hollows decides which reads lose their result.
type hollows struct {
	reads int
	// last holds the reads whose latest reply was hollow.
	last map[string]bool
}

// hollowed returns the body to send for a call that has succeeded, and whether it is hollow.
// In turn it is an empty object, the request id alone, and the counts without their list.
func (c *Cloud) hollowed(r *request, reply object, body []byte) (sent []byte, hollow bool) {
	if r.fault.Hollow {
		return []byte("{}"), true
	}
	every := r.answers.HollowEvery
	if every == 0 || isWrite(r.action.name) {
		return body, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h, read := &c.hollows, fmt.Sprint(r.product.name, r.action.name, r.params)
	h.reads++
	if h.last[read] || h.reads%every != 0 {
		delete(h.last, read)
		return body, false
	}
	if h.last == nil {
		h.last = map[string]bool{}
	}
	h.last[read] = true
	rest := object{}
	switch h.reads / every % 3 {
	case 0:
		return []byte("{}"), true
	case 1:
		for _, field := range []string{"TotalCount", "TotalItems", "TotalPages"} {
			if count, counted := reply[field]; counted {
				rest[field] = count
			}
		}
	}
	_, sent = encodeReply(rest, nil)
	return sent, true
}
