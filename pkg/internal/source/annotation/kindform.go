package annotation

import (
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
)

// This file lets tools recognise and name the annotations for one kind.

// HasKindForm reports whether the annotation can be stated for one kind. Those with a prefix of their own cannot.
func (r Row) HasKindForm() bool { return !strings.Contains(string(r.Key), "/") }

// CutKind returns the annotation for both kinds that goes with one for a single kind. Any other is returned as it is, with no kind.
func CutKind(name string) (plain string, kind alibaba.Kind) {
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		word, found := strings.CutPrefix(name, kindPrefix(kind))
		switch {
		case found && strings.HasPrefix(OwnPrefix+word, PortPrefix):
			return OwnPrefix + word, kind
		case found:
			return Prefix + word, kind
		}
	}
	return name, ""
}
