package gateway

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/gateway-api/pkg/features"
)

// claimedFeatures is what the class must report as supported.
var claimedFeatures = sets.New(
	features.SupportGateway, features.SupportReferenceGrant, features.SupportGatewayStaticAddresses,
	features.SupportTCPRoute, features.SupportUDPRoute, features.SupportTLSRoute, features.SupportTLSRouteModeTerminate,
)

// passing lists the upstream tests that must run and pass. No other may.
var passing = []string{
	"GatewayClassObservedGenerationBump",
	"GatewayInvalidParametersRef",

	"TCPRouteInvalidBackendRefNonexistent",
	"TCPRouteInvalidCrossNamespaceBackendRef",
	"TCPRouteMultipleRoutesAttachment",
	"TCPRouteParentRefAttachAll",
	"TCPRouteParentRefPortAndSectionName",
	"TCPRouteReferenceGrant",
	"TCPRouteWeightedRouting",

	"UDPRoute",
	"UDPRouteInvalidBackendRefNonexistent",
	"UDPRouteInvalidCrossNamespaceBackendRef",
	"UDPRouteMultipleRoutesAttachment",
	"UDPRouteNotAllowedByListeners",
	"UDPRouteParentRefAttachAllListeners",
	"UDPRouteParentRefPortAndSectionName",
	"UDPRouteReferenceGrant",
	"UDPRouteWeightedRouting",

	"TLSRouteInvalidBackendRefNonexistent",
	"TLSRouteInvalidBackendRefUnknownKind",
	"TLSRouteInvalidNoMatchingListenerHostname",
	"TLSRouteInvalidReferenceGrant",
	"TLSRouteListenerMixedTerminationNotSupported",
	"TLSRouteListenerPassthroughSupportedKinds",
	"TLSRouteListenerTerminateNotSupported", // It returns at once, because the class supports Terminate.
	"TLSRouteListenerTerminateSupportedKinds",
	"TLSRouteSimpleSameNamespace",
	"TLSRouteTerminateSimpleSameNamespace",
}

const (
	needsHTTP        = "Needs a working HTTP or HTTPS listener"
	needsHTTPRoute   = "Expects HTTPRoute among a listener's kinds"
	needsSNI         = "Needs routing by SNI, which an NLB lacks"
	needsListenerSet = "ListenerSets are not supported"
)

// skip is an upstream test that does not run.
type skip struct {
	name, reason string
	// coveredBy names our test of the same rule on TCP and TLS, if there is one.
	coveredBy string
}

// skips has every other test of the profiles for TCP, UDP and TLS, and two of HTTP's whose rule holds for any route.
var skips = []skip{
	{"GatewayInvalidRouteKind", needsHTTPRoute, "TestListenerKeepsOnlyTheRouteKindsThatSuitIt"},
	{"GatewayInvalidTLSConfiguration", needsHTTPRoute, "TestBadCertificateClosesOnlyItsListener"},
	{"GatewayListenerUnsupportedProtocol", needsHTTP, "TestListenersOfOtherProtocolsAreRefused"},
	{"GatewayModifyListeners", needsHTTP, "TestStatusAndTrafficFollowEachChangeOfListeners"},
	{"GatewayObservedGenerationBump", needsHTTP, "TestStatusAndTrafficFollowEachChangeOfListeners"},
	{"GatewaySecretInvalidReferenceGrant", needsHTTPRoute, "TestSecretOfAnotherNamespaceNeedsAGrant"},
	{"GatewaySecretMissingReferenceGrant", needsHTTPRoute, "TestSecretOfAnotherNamespaceNeedsAGrant"},
	{"GatewaySecretReferenceGrantAllInNamespace", needsHTTP, "TestSecretOfAnotherNamespaceNeedsAGrant"},
	{"GatewaySecretReferenceGrantSpecific", needsHTTP, "TestSecretOfAnotherNamespaceNeedsAGrant"},
	{"TCPRouteInvalidNonTCPListener", needsHTTP, "TestListenersOfOtherProtocolsAreRefused"},
	{"TLSRouteHostnameIntersection", needsSNI, "TestRoutingByHostNameIsRefused"},
	{"TLSRouteInvalidNoMatchingListener", needsHTTP, "TestListenersOfOtherProtocolsAreRefused"},

	{"GatewayInfrastructureMetadata", "Needs an HTTP listener, and a Pod, Service or service account made for the Gateway",
		"TestInfrastructureAnnotationsSetUpTheNLB"},
	{"GatewayOptionalAddressValue", needsHTTP, ""},
	{"GatewayStaticAddresses", needsHTTP, "TestGatewayTakesOnlyUsableElasticIPs"},
	{"TLSRouteMixedTerminationSameNamespace", needsSNI, ""},
	{"ListenerSetAllowedNamespaceNone", needsListenerSet, ""},
	{"ListenerSetAllowedNamespaceSame", needsListenerSet, ""},
	{"ListenerSetAllowedNamespaceSelector", needsListenerSet, ""},
	{"ListenerSetAllowedRoutesSupportedKinds", needsListenerSet, ""},
	{"ListenerSetDefaultNotAllowed", needsListenerSet, ""},
	{"ListenerSetHostnameConflict", needsListenerSet, ""},
	{"ListenerSetProtocolConflict", needsListenerSet, ""},
	{"ListenerSetReferenceGrant", needsListenerSet, ""},

	{"GatewayWithAttachedRoutes", needsHTTP, "TestListenersCountTheRoutesThatAttach"},
	{"GatewayWithAttachedRoutesWithPort8080", needsHTTP, "TestListenersCountTheRoutesThatAttach"},
}

func skippedNames() (names []string) {
	for _, s := range skips {
		names = append(names, s.name)
	}
	return names
}
