package openapi

import "fmt"

// Incomplete is the error for an answer without its result, which must not pass for an empty list.
func Incomplete(action Action) error {
	return fmt.Errorf("%s: the answer lacks its result", action)
}

// EachPage follows NextToken through a list. The first page has the empty token, and the last returns it.
func EachPage(action Action, read func(token string) (next string, err error)) error {
	seen := map[string]bool{}
	for token := ""; ; {
		next, err := read(token)
		if err != nil || next == "" {
			return err
		}
		if seen[next] {
			return fmt.Errorf("%s returns the same page again", action)
		}
		seen[next] = true
		token = next
	}
}

// maxPages is far more than a list with numbered pages has under any quota.
const maxPages = 100

// EachNumberedPage reads the pages of a list from 1 on, until one has fewer items than the page size.
func EachNumberedPage(action Action, pageSize int, read func(page int) (items int, err error)) error {
	for page := 1; page <= maxPages; page++ {
		items, err := read(page)
		if err != nil || items < pageSize {
			return err
		}
	}
	return fmt.Errorf("%s does not end after %d pages", action, maxPages)
}
