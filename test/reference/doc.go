// Package reference takes over recordings of what the official controller left in a cluster and a cloud.
// Its tests need the build tag "reference", and the recordings in $REFERENCE_DIR/takeover. "make test-reference" runs them.
package reference
