package selftest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

const (
	redacted = "[redacted]"
	pemStart = "-----BEGIN"

	jsonString   = `"(?:[^"\\]|\\.)*"`
	hexGroups    = `[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{1,4})*`
	privateNames = `\w*(?:OwnerId|Uid|AccountId|UserId)|AuthPrincipal\w+|EncodedDiagnosticMessage|ClientToken`
	shortIPv6    = hexGroups + `::(?:` + hexGroups + `)?|::` + hexGroups
)

var (
	// privateField matches a field whose value is private whatever its form.
	privateField = regexp.MustCompile(`(?i)("(?:` + privateNames + `)": )(` + jsonString + `|\d+)`)
	jsonToken    = regexp.MustCompile(jsonString + `|[-\d][-+.\deE]*`)

	secretPattern = regexp.MustCompile(`(?s)` + pemStart + `.*|\b(?:LTAI|STS\.)\w+`)
	// Account ids have 16 digits or more, where a time in milliseconds has 13. Old ones are shorter, and show in these two forms.
	accountPattern = regexp.MustCompile(`\d{14,}|\bacs:\w+:[\w*-]*:\d+|\b\d{6,}_`)
	ipv4Pattern    = regexp.MustCompile(`\d+(?:\.\d+){3,}`)
	ipv6Pattern    = regexp.MustCompile(`[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{1,4}){7,}|` + shortIPv6)
	namePattern    = regexp.MustCompile(`(?:[\w-]+\.)+[a-zA-Z][\w-]*[a-zA-Z\d]`)

	// These look like host names, and tell nothing of the user: the vendor's endpoints, our group names, and sizes.
	publicName = regexp.MustCompile(`^(?:(?:slb|nlb|vpc|ecs|cas)(?:-vpc|-cn-hangzhou)?\.(?:[a-z0-9-]+\.)?aliyuncs\.com|` +
		`k8s\.[\w.-]*\.` + ClusterID + `x*|slb\.\w+\.\w+|spec\.\w+)$`)
	commonDomain = regexp.MustCompile(`(?i)\.(?:com|net|org|cn|io|local|internal)$`)
)

// scrubber gives each private value a placeholder of its own, so that a reader can still tell which are the same.
type scrubber struct {
	placeholders map[string]string
	counts       map[string]int
}

// scrub takes secrets, account ids and addresses out of indented JSON.
func scrub(document []byte) []byte {
	s := scrubber{placeholders: map[string]string{}, counts: map[string]int{}}
	document = privateField.ReplaceAllFunc(document, func(field []byte) []byte {
		parts := privateField.FindSubmatch(field)
		return slices.Concat(parts[1], encode(s.placeholder("private", string(parts[2]))))
	})
	// Most strings come many times.
	done := map[string][]byte{}
	return jsonToken.ReplaceAllFunc(document, func(token []byte) []byte {
		if done[string(token)] == nil {
			done[string(token)] = s.token(token)
		}
		return done[string(token)]
	})
}

// token scrubs a JSON string or number.
func (s scrubber) token(token []byte) []byte {
	var text string
	if json.Unmarshal(token, &text) != nil {
		text = string(token)
	}
	clean := secretPattern.ReplaceAllLiteralString(text, redacted)
	clean = s.replace(clean, accountPattern, "account")
	clean = s.replace(clean, ipv4Pattern, "ipv4")
	clean = s.replace(clean, ipv6Pattern, "ipv6")
	clean = namePattern.ReplaceAllStringFunc(clean, func(name string) string {
		if !isHostName(name) {
			return name
		}
		return s.placeholder("host", name)
	})
	if clean == text {
		return token
	}
	return encode(clean)
}

func (s scrubber) replace(text string, pattern *regexp.Regexp, sort string) string {
	return pattern.ReplaceAllStringFunc(text, func(value string) string { return s.placeholder(sort, value) })
}

func (s scrubber) placeholder(sort, value string) string {
	if s.placeholders[value] == "" {
		s.counts[sort]++
		s.placeholders[value] = fmt.Sprintf("[%s-%d]", sort, s.counts[sort])
	}
	return s.placeholders[value]
}

// isHostName tells a host from the other words with dots. In doubt it is one.
func isHostName(word string) bool {
	ours := []string{model.OwnerTag, model.ClusterTag, driver.ProtectionReason, certificateDomain,
		strings.TrimSuffix(annotation.OwnPrefix, "/"), "service.beta.kubernetes.io"}
	// Error codes and parameters start with a capital: InvalidServerId.NotExist, Tag.1.Key.
	isCode := unicode.IsUpper(rune(word[0])) && !commonDomain.MatchString(word)
	return !isCode && !slices.Contains(ours, word) && !publicName.MatchString(word)
}
