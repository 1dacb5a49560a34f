package openapi

import "fmt"

// Incomplete is the error for an answer without its result, which must not pass for an empty list.
func Incomplete(action Action) error {
	return fmt.Errorf("%s: the answer lacks its result", action)
}

// EachPage follows NextToken through a list. The first page has the empty token, and the last returns it.
func EachPage(action Action, read func(token string) (next string, err error)) error {
	for token := ""; ; {
		next, err := read(token)
		if err != nil || next == "" {
			return err
		}
		if next == token {
			return fmt.Errorf("%s returns the same page again", action)
		}
		token = next
	}
}
