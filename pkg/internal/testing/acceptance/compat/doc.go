// Package compat tests what users of the official controller rely on, for both kinds of balancer:
// takeover, the choice and weights of backends, reuse, sharing and deletion.
package compat
