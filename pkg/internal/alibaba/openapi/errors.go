package openapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

var (
	// ErrReadOnly is the refusal of a write by a read-only client.
	ErrReadOnly = errors.New("cloud writes are disabled")
	// ErrClosed is the refusal of a call by a closed client. It counts as context.Canceled.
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

	permission   string // the action's name in a RAM policy
	cause        error
	unsent       bool // the request certainly did not leave
	noCredential bool
	maybeApplied bool // this attempt or an earlier one may have changed the cloud
	retryAfter   time.Duration
}

func (e *Error) Error() string {
	parts := []string{string(e.Action)}
	if e.class() == classPermission {
		parts = append(parts, "the credential lacks the RAM permission "+e.neededPermission())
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

// Permission is the name of the call's action in a RAM policy.
func (e *Error) Permission() string { return cmp.Or(e.permission, string(e.Action)) }

// neededPermission names what a refusal for a missing permission asks for.
func (e *Error) neededPermission() string {
	if strings.EqualFold(e.Code, noServiceRole) {
		return "ram:CreateServiceLinkedRole"
	}
	return e.Permission()
}

// find returns the innermost *Error in err's chain: for a failed Settle, the call that failed in it.
func find(err error) *Error {
	var found *Error
	for {
		next, ok := errors.AsType[*Error](err)
		if !ok {
			return found
		}
		found = next
		err = next.cause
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
// be a backend or a certificate as well as the call's subject: see IsGone.
func IsNotFound(err error) bool { return is(err, classNotFound) }

// IsGone reports that the resource which the call acts on does not exist, or the one that it was part of.
func IsGone(err error) bool { return IsNotFound(err) && find(err).lacksSubject() }

// IsBadServer reports that one of the backend servers in the call does not exist, or cannot serve.
func IsBadServer(err error) bool { return IsAboutRequest(err) && find(err).blamesServer() }

// IsAccount reports that the account may not do this, as its balance is too low or the like.
func IsAccount(err error) bool { return is(err, classAccount) }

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

// IsRetryable reports a failure that is known to pass with nothing changed by the user.
func IsRetryable(err error) bool {
	return is(err, classThrottled, classBusy, classUnreachable, classUnknown, classAuthentication)
}

// Outage returns the action of a failure that is likely to meet all its calls for a while. It is empty for any other error.
func Outage(err error) Action {
	e := find(err)
	if e == nil || e.class() != classThrottled && !e.class().unanswered() {
		return ""
	}
	return e.Action
}

// IsUserFault reports a definite refusal whose code blames the call's parameters. An unknown code does not count, and
// neither do missing resources and conflicts, which may come from a stale view. To try another request, see IsAboutRequest.
func IsUserFault(err error) bool { return is(err, classParameter) && !OutcomeUnknown(err) }

// IsAboutRequest reports a refusal that changed nothing, and that the same action with other parameters might not meet.
// An unknown code counts.
func IsAboutRequest(err error) bool {
	return is(err, classParameter, classRefused, classNotFound, classQuota, classConflict) && !IsGone(err) && !OutcomeUnknown(err)
}

// IsDefinite reports a refusal that changed nothing, and that waiting alone is unlikely to end.
func IsDefinite(err error) bool {
	return is(err, classParameter, classRefused, classAccount, classNotFound, classPermission, classQuota) && !OutcomeUnknown(err)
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
