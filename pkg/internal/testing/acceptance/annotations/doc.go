// Package annotations tests every annotation, and what a user is told about a mistake, against the simulated cloud.
package annotations
