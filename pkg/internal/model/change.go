package model

import (
	"cmp"
	"fmt"
	"strings"
)

// Change is one field that differs. The JSON form of a creation's changes is part of its stored token.
type Change struct {
	// Resource is filled in when changes of several steps are listed together.
	Resource string `json:"resource,omitempty"`
	Field    string `json:"field"`
	Found    string `json:"found"`
	Wanted   string `json:"wanted"`
}

func (c Change) String() string {
	text := fmt.Sprintf("%s: wanted %s, found %s", c.Field, cmp.Or(c.Wanted, "none"), cmp.Or(c.Found, "none"))
	return strings.TrimSpace(c.Resource + " " + text)
}
