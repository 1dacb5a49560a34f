package reliability

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

// claim is a check of the model, or a case that it must reach.
type claim int

const (
	foreignUntouched claim = iota
	foreignPortOpen
	restrictedPortClosed
	sharedNLBPortClosed
	unrestrictedPortOpen
	neighbourPortOpen
	sharedNLBPrivate
	healthyBackendStays
	unreadyBackendHasGrace
	unreadyBackendIsLastResort
	unreadyBackendNotAdded
	publishedExists
	publishedAwaitsRetirement
	privateStaysPrivate

	deletedIsGone
	preservedStays
	serviceIsServed
	conflictIsReported
	tagIsSet
	tagIsRemoved
	protocolIsRight
	changedProtocolIsRight
	settingIsSet
	settingIsDefault
	settingIsReset
	rangesAreExact
	rangesAreLifted
	nodeCheckIsOn
	nodeCheckIsOff
	readyBackendIsIn
	unreadyBackendIsOut
	idleBackendIsOut
	groupIsInUse
	nothingIsSpare
	movedServiceIsSingle
	oldIsPublished
	newIsPublished
	retiredIsGone
	returnedAwaitsRetirement
	auditIsQuiet
	nothingLeaks

	editApplied
	editAppliedWhileDown
	editReplaced
	editReplacedWhileDown
	deletedWithFinalizer
	deletedWhileDown
	deletedWithoutFinalizer
	retiredByApply
	retiredByReplace
	retiredByReplaceWhileDown
	allNodesUnready
	interruptedByPod
	interruptedByKill
	bothBalancersChecked
	moveFinished
	endedDuringMove

	gatewayPortClosed
	gatewayPortOpen
	gatewayPortStaysLit
	trafficIsEntitled
	certificateIsOwn
	gatewayIsReleased
	gatewayIsServed
	elasticIPsAreBound
	listenerIsAsStated
	ungrantedPortIsClosed
	certificateIsCurrent
	gatewayRangesAreExact
	sharesHold
	mixedSharesHold
	unroutedPortIsEmpty
	membersAreRight
	listenerStatusIsRight
	routeIsAccepted
	routeIsRefused
	routeReferencesAreJudged
	routeHasNoParent
	statusIsCurrent
	namesakeIsServed
	nothingOfGatewaysIsSpare
	gatewayAuditIsQuiet
	youngerRouteWaits
	classChanged

	foreignNameUntouched
	ownNameIsRight
	nameHasOneHolder
	holderKeepsName
	noRecordIsSpare
	zoneAuditIsQuiet

	claimCount
	firstGatewayClaim = gatewayPortClosed
	firstNameClaim    = foreignNameUntouched
)

// claimsBetween leaves out the last.
func claimsBetween(first, last claim) (claims []claim) {
	for c := first; c < last; c++ {
		claims = append(claims, c)
	}
	return claims
}

func (c claim) String() string {
	return [claimCount]string{
		foreignUntouched:           "always: what others added is untouched",
		foreignPortOpen:            "always: a foreign port beside a restricted Service is open",
		restrictedPortClosed:       "always: a restricted port is closed to strangers",
		sharedNLBPortClosed:        "always: a restricted port of the shared NLB is closed to strangers",
		unrestrictedPortOpen:       "always: an unrestricted port is open",
		neighbourPortOpen:          "always: an unrestricted port beside a restricted Service is open",
		sharedNLBPrivate:           "always: the shared NLB stays private when a Service asks for a public one",
		healthyBackendStays:        "always: a port keeps a healthy backend",
		unreadyBackendHasGrace:     "always: a backend stays for 30 s after its node turns not ready",
		unreadyBackendIsLastResort: "always: a port is not emptied because nodes are not ready",
		unreadyBackendNotAdded:     "always: nothing on a node that is not ready is added beside a ready backend",
		publishedExists:            "always: the published address is that of a balancer that exists",
		publishedAwaitsRetirement:  "always: a balancer that was published stays until it is retired",
		privateStaysPrivate:        "always: the successor of a private balancer is private",

		deletedIsGone:            "at rest: a deleted Service is gone",
		preservedStays:           "at rest: a preserved balancer stays, without our backends",
		serviceIsServed:          "at rest: a Service is ready, and has its marks and listeners",
		conflictIsReported:       "at rest: a Service that cannot have a public address says so",
		tagIsSet:                 "at rest: the tag is as annotated",
		tagIsRemoved:             "at rest: a removed tag is gone",
		protocolIsRight:          "at rest: a port serves its protocol",
		changedProtocolIsRight:   "at rest: a port serves its changed protocol",
		settingIsSet:             "at rest: a setting is as annotated",
		settingIsDefault:         "at rest: a setting without annotation has its default",
		settingIsReset:           "at rest: a removed setting is reset",
		rangesAreExact:           "at rest: a port admits exactly its ranges",
		rangesAreLifted:          "at rest: a port whose ranges were removed is open",
		nodeCheckIsOn:            "at rest: the policy Local checks healthCheckNodePort",
		nodeCheckIsOff:           "at rest: other backends are checked on their own port",
		readyBackendIsIn:         "at rest: a ready backend is registered",
		unreadyBackendIsOut:      "at rest: a node that is not ready gets nothing beside a ready one",
		idleBackendIsOut:         "at rest: what has no ready pod gets nothing beside a ready backend",
		groupIsInUse:             "at rest: each group of ours is in use",
		nothingIsSpare:           "at rest: there is no spare instance or firewall",
		movedServiceIsSingle:     "at rest: a Service has one balancer only without a move, or if that would make it public",
		oldIsPublished:           "at rest: a move that is held or taken back publishes the old address",
		newIsPublished:           "at rest: a move that is free to switch publishes the new address",
		retiredIsGone:            "at rest: a retired balancer is gone",
		returnedAwaitsRetirement: "at rest: a new balancer outlasts its move only if it was published and is not retired",
		auditIsQuiet:             "at rest: a further audit writes nothing",
		nothingLeaks:             "with no Service left: nothing has leaked",

		editApplied:               "case: an apply",
		editAppliedWhileDown:      "case: an apply while the controller is down",
		editReplaced:              "case: a replace",
		editReplacedWhileDown:     "case: a replace while the controller is down",
		deletedWithFinalizer:      "case: a deletion",
		deletedWhileDown:          "case: a deletion while the controller is down",
		deletedWithoutFinalizer:   "case: a deletion without a finalizer",
		retiredByApply:            "case: an apply of the type ClusterIP",
		retiredByReplace:          "case: a replace with the type ClusterIP",
		retiredByReplaceWhileDown: "case: a replace with the type ClusterIP while the controller is down",
		allNodesUnready:           "case: no node is ready",
		interruptedByPod:          "case: a pod changes between two writes",
		interruptedByKill:         "case: the controller is killed between two writes",
		bothBalancersChecked:      "case: a Service has two balancers at a rest",
		moveFinished:              "case: a Service has changed its kind",
		endedDuringMove:           "case: a Service gives up two balancers",

		gatewayPortClosed:        "always: a Gateway with ranges is closed to strangers",
		gatewayPortOpen:          "always: a Gateway without ranges is open",
		gatewayPortStaysLit:      "always: a port whose route has ready pods keeps a healthy backend",
		trafficIsEntitled:        "always: only a Service that a port's route may use gets its traffic",
		certificateIsOwn:         "always: a listener has only certificates of its own Secrets",
		gatewayIsReleased:        "at rest: a Gateway that is deleted or another's has no NLB and no marks",
		gatewayIsServed:          "at rest: a Gateway has one NLB, its marks and its addresses",
		elasticIPsAreBound:       "at rest: a Gateway has its elastic IPs",
		listenerIsAsStated:       "at rest: a Gateway's NLB has the stated listeners",
		ungrantedPortIsClosed:    "at rest: a listener without a grant for its Secret is closed",
		certificateIsCurrent:     "at rest: a listener has what its Secrets hold now",
		gatewayRangesAreExact:    "at rest: a Gateway admits exactly its ranges",
		sharesHold:               "at rest: the shares of several Services hold within two points",
		mixedSharesHold:          "at rest: the shares of pods beside node ports hold within two points",
		unroutedPortIsEmpty:      "at rest: a port without a valid backend has no members",
		membersAreRight:          "at rest: the ready backends of a route are members, and only they have weight",
		listenerStatusIsRight:    "at rest: a listener's status has its routes and conditions",
		routeIsAccepted:          "at rest: an attached route is accepted",
		routeIsRefused:           "at rest: a route that cannot attach says why",
		routeReferencesAreJudged: "at rest: a route says whether its backends are valid",
		routeHasNoParent:         "at rest: a route has no status for a Gateway that is not served",
		statusIsCurrent:          "at rest: each condition is for the present generation",
		namesakeIsServed:         "at rest: a Service with a Gateway's name has an NLB of its own",
		nothingOfGatewaysIsSpare: "at rest: no instance, group, firewall or certificate is spare",
		gatewayAuditIsQuiet:      "at rest: a further audit writes nothing, to the cloud or a status",
		youngerRouteWaits:        "case: two routes are attached to one listener",
		classChanged:             "case: a Gateway goes to another controller, or comes back",

		foreignNameUntouched: "always: a name with someone else's record has only that",
		ownNameIsRight:       "at rest: a Service's name has exactly its values",
		nameHasOneHolder:     "at rest: a claimed name has exactly the values of one claimant",
		holderKeepsName:      "at rest: a contested name has stayed with its holder",
		noRecordIsSpare:      "at rest: no record is spare or disabled",
		zoneAuditIsQuiet:     "at rest: a further audit writes no record",
	}[c]
}

// tally counts how often the precondition of each claim held, over all seeds.
type tally struct {
	mu     sync.Mutex
	counts [claimCount]int
}

func (t *tally) add(c claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[c]++
}

func (t *tally) save(test *testing.T, file string) {
	text, _ := json.Marshal(t.counts) // Numbers always encode.
	err := os.WriteFile(file, text, 0o600)
	if err != nil {
		test.Fatal(err)
	}
}

// addSaved adds the counts that another process has saved.
func (t *tally) addSaved(test *testing.T, file string) {
	text, err := os.ReadFile(file)
	if err != nil {
		test.Fatal(err)
	}
	var saved [claimCount]int
	err = json.Unmarshal(text, &saved)
	if err != nil {
		test.Fatal(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for c, count := range saved {
		t.counts[c] += count
	}
}

func (t *tally) neverApplied(claims []claim) []claim {
	var never []claim
	for _, c := range claims {
		if t.counts[c] == 0 {
			never = append(never, c)
		}
	}
	return never
}

func (t *tally) describe(claims []claim) string {
	var text strings.Builder
	for _, c := range claims {
		fmt.Fprintf(&text, "%8d %s\n", t.counts[c], c)
	}
	return text.String()
}

// verify counts a check whose precondition holds, and fails the test unless its outcome does too.
func (m *player) verify(c claim, holds bool, format string, args ...any) {
	m.tally.add(c)
	if !holds {
		m.T.Helper()
		m.T.Errorf("broken, %s: %s", c, fmt.Sprintf(format, args...))
	}
}
