//go:build reference

package sim

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// gatewayCodes come from the gateway in front of every product. The source is the vendor's page of common errors.
var gatewayCodes = []string{
	"Throttling.User", "ServiceUnavailable", "InternalError", "MissingParameter", "InvalidParameter", "Forbidden.RAM",
	"InvalidAction.NotFound", "InvalidVersion", "UnsupportedHTTPMethod", "InvalidAccessKeyId.*", "InvalidSecurityToken.*",
	"InvalidTimeStamp.*", "SignatureDoesNotMatch", "SignatureNonceUsed", "IncompleteSignature",
}

// otherCodes fill gaps in the schemas' lists, by source. The reference data credits each, in openapi/README.md or as one of
// a product's otherErrors. Actions are patterns.
var otherCodes = []struct{ product, code, actions string }{
	// The vendor's help pages.
	{ProductSLB, "ListenerNotFound", "*Listener *ListenerAttribute *DomainExtension* DescribeHealthStatus"},
	{ProductSLB, "ListenerAlreadyExists", "Create*Listener"},
	{ProductSLB, "ListenerNumberOverLimit", "Create*Listener"},
	{ProductSLB, "ObtainIpFail", "CreateVServerGroup Add*BackendServers Modify*BackendServers"},
	{ProductSLB, "TooManyBackendServers", "CreateVServerGroup SetVServerGroupAttribute *BackendServers"},
	{ProductVPC, "IncorrectRouteEntryStatus", "CreateRouteEntries DeleteRouteEntries"},
	{ProductVPC, "IdempotentParameterMismatch", "*EipAddress CreateRouteEntry"},
	{ProductECS, "IdempotentParameterMismatch", "*SecurityGroup*"},
	{ProductECS, "DryRunOperation", "DescribeInstances"},
	// They give this for the call that changes a remark.
	{ProductPVTZ, "Zone.Remark", "AddZoneRecord"},
	// The vendor's Terraform provider.
	{ProductSLB, "InvalidLoadBalancerId.NotFound", "*LoadBalancer* *VServerGroup* *BackendServers *DomainExtension* *Tags DescribeHealthStatus"},
	{ProductSLB, "ServiceIsConfiguring", "*LoadBalancer* *VServerGroup* *BackendServers *DomainExtension* *Tags *agResources"},
	{ProductSLB, "OperationFailed.ListenerStatusNotSupport", "*Listener *ListenerAttribute *DomainExtension*"},
	{ProductSLB, "AclEntryProcessing", "*AccessControlList*"},
	{ProductSLB, "AclNotExist", "DescribeAccessControlListAttribute"},
	{ProductSLB, "ServerCertificateId.NotFound", "DeleteServerCertificate"},
	{ProductNLB, "OperationFailed.ResourceIsConfiguring", "*"},
	{ProductVPC, "LastTokenProcessing", "*EipAddress CreateRouteEntry"},
	{ProductVPC, "TaskConflict", "CreateRouteEntries"},
	{ProductPVTZ, "Record.Invalid.Conflict", "AddZoneRecord UpdateZoneRecord"},
	{ProductPVTZ, "System.Busy", "*ZoneRecord"},
	{ProductPVTZ, "Zone.Invalid.Id", "AddZoneRecord DescribeZoneRecords"},
	{ProductPVTZ, "Zone.NotExists", "*ZoneRecord DescribeZoneRecords"},
	// Codes that the official controller acts on.
	{ProductSLB, "InstanceBackendServerNumberOverLimit", "CreateVServerGroup Add*BackendServers Modify*BackendServers"},
	{ProductECS, "InvalidOperation.Conflict", "ModifyNetworkInterfaceAttribute"},
}

// neverAnswered are refusals that the source seems to reach, as it is read without its conditions. The logs are checked without them.
var neverAnswered = []struct{ product, codes, actions string }{
	// A read does not wait for a job.
	{ProductNLB, "IncorrectStatus.* ResourceInCreating.* ResourceNotFound.loadBalancer", "GetListener* ListListenerCertificates"},
	// A removal adds no server.
	{ProductSLB, "InvalidServerId.* ObtainIpFail NetworkConflict *NotSupportI[Pp]v6* *OverLimit", "Remove*BackendServers"},
	// Only HTTPS has a certificate.
	{ProductSLB, "CertificateNotExist", "*TCPListener* *UDPListener* *HTTPListener* DeleteDomainExtension"},
	// Only HTTP redirects.
	{ProductSLB, "Operation.NotAllowed", "Set*TCPListener* Set*UDPListener* Set*HTTPSListener*"},
	// An entry of a batch fails within a successful reply.
	{ProductVPC, "InvalidC[Ii][Dd][Rr]Block* InvalidRouteEntry* InvalidNextHop* QuotaExceeded", "*RouteEntries"},
}

// schemas holds, by product and action, the codes under each HTTP status.
type schemas map[string]map[string]struct{ Errors map[int][]string }

func readSchemas(t *testing.T) schemas {
	t.Helper()
	all := schemas{}
	for _, product := range []string{ProductSLB, ProductNLB, ProductVPC, ProductECS, ProductCAS, ProductPVTZ} {
		text, err := os.ReadFile(filepath.Join(os.Getenv("REFERENCE_DIR"), "openapi", product+".json"))
		if err != nil {
			t.Fatal(err)
		}
		var schema struct {
			Actions map[string]struct{ Errors map[int][]string }
		}
		if err := json.Unmarshal(text, &schema); err != nil {
			t.Fatal(err)
		}
		all[product] = schema.Actions
	}
	return all
}

func matchesAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, text) // A malformed pattern matches nothing.
		return matches
	})
}

// documents reports whether a source has the answer. A status of 0 stands for any.
func (s schemas) documents(a answer) bool {
	for status, codes := range s[a.product][a.action].Errors {
		for _, code := range codes {
			family := strings.ReplaceAll(code, ".%s", ".*")
			if (a.status == 0 || a.status == status) && (matchesAny([]string{family}, a.code) || matchesAny([]string{a.code}, code)) {
				return true
			}
		}
	}
	for _, other := range otherCodes {
		if other.product == a.product && other.code == a.code && matchesAny(strings.Fields(other.actions), a.action) {
			return true
		}
	}
	return matchesAny(gatewayCodes, a.code)
}

func isNeverAnswered(a answer) bool {
	for _, never := range neverAnswered {
		if never.product == a.product && matchesAny(strings.Fields(never.codes), a.code) && matchesAny(strings.Fields(never.actions), a.action) {
			return true
		}
	}
	return false
}

func TestEveryRefusalInTheSourceIsDocumentedForItsAction(t *testing.T) {
	known, source := readSchemas(t), readSource(t)
	for _, p := range products() {
		if known[p.name] != nil {
			source.reachable(t, p)
		}
	}
	for a, place := range source.found {
		if s, ok := spellingOf(a.product, a.action, a.code); ok {
			a.status, a.code = s.status, s.code
		}
		if !known.documents(a) && !isNeverAnswered(a) {
			t.Errorf("%s: %s %s does not document %s with the status %d", place, a.product, a.action, a.code, a.status)
		}
	}
}

// "make check-calls" runs this on the logs of "make test".
func TestEveryLoggedRefusalIsDocumentedForItsAction(t *testing.T) {
	if os.Getenv("CALL_LOG_DIR") == "" {
		t.Skip("CALL_LOG_DIR is not set")
	}
	known, logged := readSchemas(t), map[answer]int{}
	logs, _ := filepath.Glob(filepath.Join(os.Getenv("CALL_LOG_DIR"), "*.jsonl")) // The pattern is well-formed.
	for _, log := range logs {
		if err := countRefusals(log, logged); err != nil {
			t.Fatalf("%s: %v", log, err)
		}
	}
	if len(logged) == 0 {
		t.Fatal("the logs hold no refusal")
	}
	for a, count := range logged {
		if !known.documents(a) {
			t.Errorf("%s %s does not document %s with the status %d, which it answered %d times", a.product, a.action, a.code, a.status, count)
		}
	}
}

// countRefusals leaves out the faults that a test has injected.
func countRefusals(log string, counts map[answer]int) error {
	file, err := os.Open(log)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); ; {
		var call struct {
			Product, Action string
			Status          int
			Injected        bool
			Response        struct{ Code string }
		}
		if err := lines.Decode(&call); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if call.Status >= 400 && !call.Injected {
			counts[answer{call.Product, call.Action, call.Status, call.Response.Code}]++
		}
	}
}
