// Package restores tests Services that come back from a backup, and the reclaim of their balancers.
package restores
