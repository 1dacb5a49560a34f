package ecs

import "github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"

// listEnd says when to stop reading a list whose page has a token. ECS may send one with the last page too.
type listEnd struct {
	atShortPage bool
	// most, if set, is how many items the request can match.
	most int
}

var (
	// shortPage ends the list at a page that is not full. It suits lookups, which ask again for whatever they missed.
	shortPage = listEnd{atShortPage: true}
	// lastToken follows every token, because the vendor does not promise full pages. It suits reads that must miss nothing.
	lastToken = listEnd{}
)

func (e listEnd) orAfter(most int) listEnd {
	e.most = most
	return e
}

// eachPage follows NextToken through a list.
func eachPage(action openapi.Action, pageSize int, end listEnd, read func(token string) (items int, next string, err error)) error {
	total := 0
	return openapi.EachPage(action, func(token string) (string, error) {
		items, next, err := read(token)
		total += items
		complete := end.most > 0 && total >= end.most
		if complete || end.atShortPage && items < pageSize {
			return "", err
		}
		return next, err
	})
}
