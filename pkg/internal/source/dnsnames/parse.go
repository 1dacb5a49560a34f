package dnsnames

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// maxClaims is the most names that one owner may claim.
const maxClaims = 100

// errNeedsZoneName is for a name that may be either a full or a relative one.
var errNeedsZoneName = errors.New("has dots, so it can only be placed by the zone's name; " +
	"that needs the RAM permission " + string(pvtz.DescribeZone))

// Claimed reads an owner's annotation. The zone's name is empty if it is not known.
// A name that then cannot be placed has a problem with the reason PrivateZoneForbidden.
func Claimed(owner *v1.Service, zone string) (names []string, problems problem.List) {
	field := string(annotation.PrivateDNSNames)
	items := itemsOf(owner)
	if len(items) > maxClaims {
		problems.Add(problem.Fails, problem.InvalidPrivateName, field, "has %d names; the limit is %d", len(items), maxClaims)
		return nil, problems
	}
	for _, item := range items {
		name, err := place(strings.ToLower(item), zone)
		if err == nil {
			err = checkServiceName(name, owner.Namespace)
		}
		switch {
		case errors.Is(err, errNeedsZoneName):
			problems.Add(problem.Fails, problem.PrivateZoneForbidden, field, "%s %v", setting.Quote(item), err)
		case err != nil:
			problems.Add(problem.Fails, problem.InvalidPrivateName, field, "%s %v", setting.Quote(item), err)
		case !slices.Contains(names, name):
			names = append(names, name)
		}
	}
	return names, problems
}

func itemsOf(owner *v1.Service) []string {
	isSeparator := func(r rune) bool { return r == ',' || setting.IsPadding(r) }
	return strings.FieldsFunc(owner.Annotations[string(annotation.PrivateDNSNames)], isSeparator)
}

// Stated lists the names in an owner's annotation as they are written, but for letter case and a final dot.
func Stated(owner *v1.Service) (names []string) {
	for _, item := range itemsOf(owner) {
		names = append(names, strings.TrimSuffix(strings.ToLower(item), "."))
	}
	return lists.Union(names)
}

// place turns a full or a relative name into a relative one.
func place(text, zone string) (string, error) {
	name, endsInDot := strings.CutSuffix(text, ".")
	relative, inZone := strings.CutSuffix(name, "."+zone)
	switch {
	case strings.Contains(name, "*"):
		return "", errors.New("is a wildcard, which could catch the names of others; list each name")
	case name == "@" || name == zone && zone != "":
		return "", errors.New("is the zone itself; choose a name within it")
	case !isHostName(name):
		return "", errors.New("is no DNS name; use letters, digits, dashes and dots, and commas between names")
	case inZone:
		return relative, nil
	case !endsInDot && (!strings.Contains(name, ".") || strings.HasSuffix(name, serviceSuffix)):
		return name, nil
	case zone == "":
		return "", errNeedsZoneName
	case endsInDot || looksFull(name, zone):
		return "", fmt.Errorf("is not within the zone %s; if you mean %s, write that in full", zone, FullName(name, zone))
	}
	return name, nil
}

func isHostName(name string) bool {
	tooLong := func(label string) bool { return len(label) > validation.DNS1123LabelMaxLength }
	return len(validation.IsDNS1123Subdomain(name)) == 0 && !slices.ContainsFunc(strings.Split(name, "."), tooLong)
}

// looksFull tells a name of another domain, or one with a slip in the zone's name, from a relative one such as api.prod.
func looksFull(name, zone string) bool {
	rest, ending := cutEnding(name)
	zoneRest, zoneEnding := cutEnding(zone)
	_, slipped := suggest.Nearest(ending, []string{zoneEnding})
	return slipped && strings.HasSuffix(rest, "."+zoneRest) ||
		slices.Contains([]string{zoneEnding, "com", "net", "org", "cn", "io", "local", "internal"}, ending)
}

// cutEnding parts a name at its last dot.
func cutEnding(name string) (rest, ending string) {
	dot := strings.LastIndex(name, ".")
	return name[:max(dot, 0)], name[dot+1:]
}

// checkServiceName keeps claims out of the names that belong to other namespaces, and to pods and ports.
func checkServiceName(name, namespace string) error {
	if !strings.HasSuffix("."+name, serviceSuffix) {
		return nil
	}
	service, ok := ServiceAt(name)
	if !ok || service.Namespace != namespace || StemOf(service) != name {
		return fmt.Errorf("is among the names of Services; of those, this namespace may claim only <name>.%s.svc", namespace)
	}
	return nil
}
