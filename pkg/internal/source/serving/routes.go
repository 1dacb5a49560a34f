package serving

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// byRoute is byEndpoints for a port of a Gateway.
func (f Facts) byRoute(verdict Port) Port {
	route := f.Desired.RouteOn(verdict.Port)
	serves := func(feed services.Feed) bool { return feed.Listener == verdict.Port && feed.Serves }
	switch {
	case route == "":
		return verdict.because(NoEndpoints, "no route is attached to its listener")
	case !slices.ContainsFunc(f.Desired.Feeds, serves):
		return verdict.because(NoReadyEndpoints, "no backend of the %s has both a weight and a ready pod", route)
	}
	return verdict.because(Serving, "")
}
