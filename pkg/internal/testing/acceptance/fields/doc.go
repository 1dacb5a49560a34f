// Package fields tests the standard fields of a Service, certificates from Secrets, and the default kind.
package fields
