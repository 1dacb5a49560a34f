// Package moves tests the move of a Service from one kind of balancer to the other.
package moves
