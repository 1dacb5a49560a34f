// Package gateways holds the acceptance tests of the Gateway API.
package gateways
