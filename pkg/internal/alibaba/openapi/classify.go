package openapi

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// class is what an error means for the caller.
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
	classParameter      class = "parameter"
	classAccount        class = "account"
	classRefused        class = "refused" // for a cause that the code does not tell
	classUnreachable    class = "unreachable"
	classUnknown        class = "unknown"  // the cloud failed, perhaps halfway
	classWithheld       class = "withheld" // cancelled, or refused by the client itself
)

// label is the outcome in the metrics.
func (c class) label() string {
	if c == classParameter || c == classAccount {
		return string(classRefused)
	}
	return string(c)
}

// unanswered reports whether the request got no usable answer.
func (c class) unanswered() bool {
	return c == classUnreachable || c == classUnknown || c == classAuthentication
}

// noServiceRole is the answer to an account's first use of a product, if the caller may not create that product's role.
const noServiceRole = "OperationDenied.ServiceLinkedRoleNotExist"

// rule gives a class to the codes that hold one of its fragments. ^ and $ stand for the ends of a code.
type rule struct {
	class     class
	fragments string
}

// The products spell one meaning in many ways, so codes are matched by fragment, in lower case and without underscores.
// The first rule that matches decides. pkg/internal/testing/acceptance/codes holds the rules against every documented code.
var (
	// rulesForAnyStatus come before the rule that a status from 500 is the cloud's own failure.
	rulesForAnyStatus = []rule{
		{classThrottled, "throttling speedlimit"},
		// An earlier attempt is still running.
		{classUnknown, "tokenisprocessing tokenprocessing processingsamerequest idempotentprocessing"},
		// These states do not end within a call's retries.
		{classRefused, "^incorrectstatus.eni$ ^incorrectstatus.ecs$ ^incorrectstatus.eci$ cennotassociated rsbypasstoas"},
		{classBusy, "busy configuring processing increating isstopping beingcreated migrating inmiddlestatus ^incorrect routeentrystatus"},
		{classBusy, "conflict.lock distibutelock operationlocked taskconflict operationconflict invalidoperation.conflict"},
		{classBusy, "concurrentmodification innerratelimiting signaturenonceused"},
		{classBusy, "listenerstatusnotsupport lbstatusnotsupport ^dependencyviolation$"},
	}
	rulesForRefusals = []rule{
		// These only sound like the codes below.
		{classRefused, "querytokennotexist entryrulequota.notfound emptyregion ^region.notsupport$"},
		// A service behind the API has failed, though the status is 400.
		{classUnknown, "serviceunavailable unknownerror internalerror systemerror servicetimeout serverunreachable"},
		{classUnknown, "invokeerror operationfailed.invoke"},
		{classUnknown, "^query operationfailed.query resourcequeryerror operationfailed.get operationfailed.notify"},
		{classUnknown, "allocatevpcinstancefailed associateipfail createorder inquiryfailed rateaccountfailed tradesync"},
		{classAuthentication, "accesskey securitytoken signaturedoesnotmatch incompletesignature invalidtimestamp"},
		{classAccount, "insufficientbalance insufficientavailablequota cashbookinsufficient moneyvalidate withholdingagreement"},
		{classAccount, "unpaidbill arrearage financiallocked bizdisabled invalidaccount"},
		{classAccount, "accountrisk highrisk securityrisk distributoraudit"},
		// No RAM policy grants these.
		{classRefused, "unauthorizedregion securitygroupnotauthorized nopermission.aliyunservicerole"},
		{classParameter, "unauthorizedzone"},
		{classPermission, "forbidden.ram forbidden.subuser ^forbidden$ ^forbbiden$ servicelinkedrolenotexist"},
		{classPermission, "nopermission permissiondenied accessdenied notauthorized unauthorized"},
		// These limit one request, not the account.
		{classParameter, "sizelimitexceeded.resourceid sizelimitexceeded.tagkey length.exceed"},
		{classQuota, "quota overlimit limitexceed exceedlimit countlimit countexceeded viptoomanylisteners toomanycertificates"},
		{classQuota, "notenough availableipnotexist ipexhaust noavailableprivateip"},
		// No Service chooses these, and no resource is missing.
		{classRefused, "invalidaction invalidapi invalidversion invalidregion regionnotfound unsupportedregion .regionid$ nexttoken"},
		{classRefused, "notsupportram usertype ^illegaluser$ owner aliuid .bid$ .context$ .creating$ ^invalidchargetype$"},
		// What these do not find is a parameter's value among those allowed.
		{classParameter, "filterkey.notfound type.notfound lockreason.notfound language.notfound ^invalidstatus.notfound"},
		{classNotFound, "notfound notexist invalidparameter.domainextensionid invalidparam.securitygroupruleid$"},
		{classConflict, "listenerportconflict aclentryexists signaturemismatch idempotentparametermismatch"},
		// These conflicts lie within the parameters.
		{classParameter, "illegalparam invalidparam networkconflict ipversionconflict"},
		{classParameter, "paramduplicate duplicate.tagkey duplicatezones duplicatedparam.allocationid"},
		{classConflict, "alreadyexist alreadyassociated alreadyin duplicate inuse conflict dependencyviolation"},
		{classConflict, "vipexist ruleexist routeexist forwardexist extensionexist isrefered bindedwithvip hasbeenused"},
		// What state a resource is in is not the Service's choice.
		{classRefused, "^invalidoperation. ^invalidstatus. status$ ^operation.notallowed$"},
		{classParameter, "param ^invalid illegal malformed mismatch missmatch dismatch notsupport unsupport notallow"},
		{classParameter, "invalid$ .invalidtype .invalidnexthop idnotequal supported$ tcpsslonly onlyipv4"},
		{classParameter, "paybyclcu paybyspec lcutospec haltsales"},
		{classParameter, "intranetloadbalancer nondualstackinstance zonevswitchchanged ipv4addresschanged denied.protocol notavailableiz"},
	}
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
	case e.Status == 429:
		return classThrottled
	}
	if c, ok := e.match(rulesForAnyStatus); ok {
		return c
	}
	switch {
	case e.Status >= 500:
		return classUnknown
	case e.lacksVServerGroup():
		return classNotFound
	}
	if c, ok := e.match(rulesForRefusals); ok {
		return c
	}
	return classRefused
}

func (e *Error) plainCode() string { return strings.ToLower(strings.ReplaceAll(e.Code, "_", "")) }

func (e *Error) match(rules []rule) (class, bool) {
	code := "^" + e.plainCode() + "$"
	for _, r := range rules {
		for fragment := range strings.FieldsSeq(r.fragments) {
			if strings.Contains(code, fragment) {
				return r.class, true
			}
		}
	}
	return "", false
}

// lacksVServerGroup reads the message, because a missing VServerGroup has no code of its own.
func (e *Error) lacksVServerGroup() bool {
	return e.plainCode() == "invalidparameter" && strings.Contains(e.Message, "VServerGroupId does not exist")
}

// subjects names, by a part of an action's name, the resource that it acts on and those that hold it. The first match decides.
var subjects = []struct{ action, resources string }{
	{"DomainExtension", "domainextension listener loadbalancer"},
	{"Listener", "listener loadbalancer"},
	{"ServerGroup", "servergroup vservergroup loadbalancer"},
	{"LoadBalancer", "loadbalancer"},
	{"AccessControlList", "acl"},
	{"Certificate", "cert certificate servercertificate usercertificate"},
	{"SecurityGroup", "securitygroup"},
	{"RouteEntr", "routeentry routetable"},
	{"Resources", "loadbalancer servergroup"},
}

// missingResource takes "acl" from AclNotExist, and "listener" from ResourceNotFound.Listener.
var missingResource = regexp.MustCompile(
	`^(?:resourcenotfound\.|invalidparameter\.|invalid|resource)?(.*?)(?:id)?\.?(?:notfound|notexists?)?$`)

// lacksSubject tells the call's own resource from another one that it names. A code that names none can only mean the former.
func (e *Error) lacksSubject() bool {
	resource := missingResource.FindStringSubmatch(e.plainCode())[1]
	if e.lacksVServerGroup() {
		resource = "vservergroup"
	}
	if resource == "" {
		return true
	}
	for _, subject := range subjects {
		if strings.Contains(e.Action.Name(), subject.action) {
			return slices.Contains(strings.Fields(subject.resources), resource)
		}
	}
	return false
}

// badServer marks the codes that can only be about one backend server. Others, such as NetworkConflict, may be about all.
var badServer = regexp.MustCompile(`^(invalidserverid\.|obtainipfail$|(resourcenotfound|incorrectstatus)\.(ecs|eni|eci)$|` +
	`invalidbackendservers\.serveripconflict$)`)

func (e *Error) blamesServer() bool {
	// For other actions, the address in use is the balancer's own.
	addressInUse := e.plainCode() == "resourceinuse.ip" && strings.Contains(e.Action.Name(), "ServerGroup")
	return addressInUse || badServer.MatchString(e.plainCode())
}
