package gateways

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Verdict is what a condition is to say.
type Verdict struct {
	Holds           bool
	Reason, Message string
}

func holds[Reason ~string](reason Reason, message string) Verdict {
	return Verdict{Holds: true, Reason: string(reason), Message: message}
}

func fails[Reason ~string](reason Reason, format string, args ...any) Verdict {
	return Verdict{Reason: string(reason), Message: fmt.Sprintf(format, args...)}
}

// and keeps the reason of the first failure, and the messages of all.
func (v Verdict) and(other Verdict) Verdict {
	switch {
	case other.Holds:
		return v
	case v.Holds:
		return other
	}
	v.Message += "; " + other.Message
	return v
}

func (v Verdict) condition(conditionType string, generation int64) metav1.Condition {
	status := metav1.ConditionFalse
	if v.Holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: conditionType, Status: status, Reason: v.Reason, Message: v.Message, ObservedGeneration: generation}
}
