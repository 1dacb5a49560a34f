package openapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

var (
	// ErrReadOnly is the refusal of a write by a read-only gate.
	ErrReadOnly = errors.New("cloud writes are disabled")
	// ErrClosed is the refusal of a call by a closed gate. It counts as context.Canceled.
	ErrClosed = fmt.Errorf("the controller is stopping: %w", context.Canceled)
	// ErrNotLeader is the refusal of a write without a current lease. It counts as context.Canceled.
	ErrNotLeader = fmt.Errorf("this replica does not hold the lease: %w", context.Canceled)
)

// Error is a failed cloud call. Its text is one line and holds no secret.
type Error struct {
	Action Action
	// Code, RequestID and Status come from the cloud's answer, and are empty without one.
	Code      string
	RequestID string
	Status    int
	Message   string

	cause        error
	unsent       bool // the request certainly did not leave
	noCredential bool
	maybeApplied bool // this attempt or an earlier one may have changed the cloud
	retryAfter   time.Duration
}

func (e *Error) Error() string {
	parts := []string{string(e.Action)}
	if e.class() == classPermission {
		parts = append(parts, "the credential lacks the RAM permission "+e.Action.Permission())
	}
	parts = slices.DeleteFunc(append(parts, e.Code, e.Message), func(part string) bool { return part == "" })
	text := strings.Join(parts, ": ")
	if e.RequestID != "" {
		text += " (request id " + e.RequestID + ")"
	}
	return text
}

// Unwrap returns the cancellation, network error or Settle error behind e, if any.
func (e *Error) Unwrap() error { return e.cause }

// class is what an error means for the caller. It is also the metrics' outcome label.
type class string

const (
	classSuccess        class = "success"
	classThrottled      class = "throttled"
	classBusy           class = "busy"
	classNotFound       class = "not_found"
	classQuota          class = "quota"
	classPermission     class = "permission"
	classAuthentication class = "authentication"
	classConflict       class = "conflict"
	classRefused        class = "refused"
	classUnreachable    class = "unreachable"
	classUnknown        class = "unknown"
	classWithheld       class = "withheld" // cancelled, or refused by the gate itself
)

func (e *Error) class() class {
	switch {
	case e.noCredential:
		return classAuthentication
	case e.unsent && (errors.Is(e.cause, context.Canceled) || errors.Is(e.cause, ErrReadOnly)):
		return classWithheld
	case e.unsent:
		return classUnreachable
	case e.Code == "":
		return classUnknown
	}
	// The products spell one meaning in many ways and cases, so match by fragment. The order matters.
	code := strings.ToLower(strings.ReplaceAll(e.Code, "_", ""))
	has := func(fragments ...string) bool {
		return slices.ContainsFunc(fragments, func(f string) bool { return strings.Contains(code, f) })
	}
	switch {
	case has("throttling") || e.Status == 429:
		return classThrottled
	case has("tokenisprocessing", "tokenprocessing", "processingsamerequest", "idempotentprocessing"):
		return classUnknown // an earlier attempt is still running
	case has("busy", "configuring", "processing", "increating", "isstopping", "conflict.lock", "distibutelock", "taskconflict",
		"operationconflict", "invalidoperation.conflict", "concurrentmodification", "innerratelimiting", "listenerstatusnotsupport",
		"dependencyviolation", "signaturenonceused", "routeentrystatus", "lbstatusnotsupport", "beingcreated", "inmiddlestatus", "operationlocked"),
		strings.HasPrefix(code, "incorrect") && has("status"):
		return classBusy
	case e.Status >= 500 || has("serviceunavailable", "unknownerror", "internalerror", "createordertimeout"):
		return classUnknown
	case has("accesskey", "securitytoken", "signaturedoesnotmatch", "incompletesignature", "invalidtimestamp"):
		return classAuthentication
	case has("forbidden.ram", "nopermission", "permissiondenied", "accessdenied", "forbidden.subuser", "notauthorized", "unauthorized"), code == "forbidden":
		return classPermission
	case has("quota", "overlimit", "limitexceed", "exceedlimit", "countlimit", "countexceeded", "resourcelimit",
		"notenough", "availableipnotexist", "viptoomanylisteners"):
		return classQuota
	case has("invalidaction", "invalidapi", "invalidregion", "invalidversion"):
		return classRefused // these end in NotFound too, but must never pass for a resource being gone
	case has("notfound", "notexist"),
		// SLB has no code of its own for a missing server group.
		code == "invalidparameter" && strings.Contains(e.Message, "VServerGroupId does not exist"):
		return classNotFound
	case has("illegalparam", "invalidparam", "networkconflict", "ipversionconflict") && !has("portconflict"):
		return classRefused // these conflicts lie within the parameters
	case has("alreadyexist", "duplicate", "inuse", "conflict", "vipexist", "ruleexist", "forwardexist"):
		return classConflict
	}
	return classRefused
}

// find returns the innermost *Error in err's chain: for a failed Settle, the call that failed in it.
func find(err error) *Error {
	var found *Error
	for {
		next, ok := errors.AsType[*Error](err)
		if !ok {
			return found
		}
		found, err = next, next.cause
	}
}

func is(err error, classes ...class) bool {
	e := find(err)
	return e != nil && slices.Contains(classes, e.class())
}

// HasCode reports whether the cloud answered with one of the codes, in any letter case.
func HasCode(err error, codes ...string) bool {
	e := find(err)
	return e != nil && e.Code != "" && slices.ContainsFunc(codes, func(code string) bool { return strings.EqualFold(code, e.Code) })
}

// IsNotFound reports that a resource named in the call does not exist. That may
// be a backend or a certificate as well as the call's subject: see HasCode.
func IsNotFound(err error) bool { return is(err, classNotFound) }

// IsThrottled reports that the call exceeded a rate limit on its last attempt.
func IsThrottled(err error) bool { return is(err, classThrottled) }

// IsQuota reports that a quota or an address range is used up.
func IsQuota(err error) bool { return is(err, classQuota) }

// IsPermission reports a missing RAM permission, which the error's text names.
func IsPermission(err error) bool { return is(err, classPermission) }

// IsAuthentication reports that there is no credential, or that the cloud does not accept it.
func IsAuthentication(err error) bool { return is(err, classAuthentication) }

// IsConflict reports that something already exists or is still in use.
func IsConflict(err error) bool { return is(err, classConflict) }

// IsRetryable reports that the same call may succeed later with nothing changed by the user.
func IsRetryable(err error) bool {
	return is(err, classThrottled, classBusy, classUnreachable, classUnknown, classAuthentication)
}

// IsUserFault reports a definite refusal of the call's parameters. Missing
// resources and conflicts are not included: they may come from a stale view.
func IsUserFault(err error) bool { return is(err, classRefused) && !OutcomeUnknown(err) }

// IsDefinite reports a refusal that changed nothing, and that waiting alone is unlikely to end.
func IsDefinite(err error) bool {
	return is(err, classRefused, classNotFound, classPermission, classQuota) && !OutcomeUnknown(err)
}

// OutcomeUnknown reports that a write failed but may have been applied, in any
// of its attempts, or that it was accepted and Settle then failed.
func OutcomeUnknown(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.maybeApplied
}

// NotSent reports that the call ended while waiting, or could not connect, and changed nothing.
func NotSent(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.unsent && !e.maybeApplied
}
