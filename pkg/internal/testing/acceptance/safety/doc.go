// Package safety tests that no edit loses traffic, opens a port, leaks a resource or gets stuck.
package safety
