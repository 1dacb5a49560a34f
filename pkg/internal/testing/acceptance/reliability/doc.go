// Package reliability tests the promises of docs/reliability.md: faults, drift and priorities.
package reliability
