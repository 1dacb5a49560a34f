package sim

import (
	"fmt"
	"net/http"
)

// Error is a refusal by the cloud.
type Error struct {
	Status  int
	Code    string
	Message string

	busy bool // The same call will succeed once a job ends.
}

func (e *Error) Error() string { return fmt.Sprintf("%s (HTTP %d): %s", e.Code, e.Status, e.Message) }

func failure(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func refuse(code, format string, args ...any) error {
	return failure(http.StatusBadRequest, code, format, args...)
}

func forbid(code, format string, args ...any) error {
	return failure(http.StatusForbidden, code, format, args...)
}

func notFound(code, id string) error {
	return failure(http.StatusNotFound, code, "The specified resource %s does not exist.", id)
}

func busy(code, id string) error {
	err := failure(http.StatusBadRequest, code, "The resource %s is being changed. Try again later.", id)
	err.busy = true
	return err
}

func (r *request) invalid(name, format string, args ...any) error {
	return refuse(r.product.invalidCode, "The parameter %s is not valid: %s.", name, fmt.Sprintf(format, args...))
}

func (r *request) missing(name string) error {
	return refuse("MissingParameter", "The parameter %s is required.", name)
}

// need refuses a request that lacks one of the parameters.
func (r *request) need(names ...string) error {
	for _, name := range names {
		if !r.has(name) {
			return r.missing(name)
		}
	}
	return nil
}
