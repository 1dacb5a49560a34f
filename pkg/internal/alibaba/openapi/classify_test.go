package openapi

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestCodeClasses(t *testing.T) {
	for want, codes := range map[class]string{
		classThrottled: "Throttling Throttling.User Rejected.Throttling",
		classBusy: `ServiceIsConfiguring ServiceIsStopping BackendServer.configuring OperationBusy System.Busy VServerGroupProcessing
			OperationFailed.ListenerStatusNotSupport InvalidOperation.ConcurrentModification InnerRateLimiting Conflict.Lock
			IncorrectStatus.serverGroup ResourceInCreating.listener IncorrectRouteEntryStatus TaskConflict OperationConflict
			OperationFailed.DistibuteLock InvalidOperation.Conflict DependencyViolation VPC_ROUTE_ENTRY_STATUS_ERROR`,
		classUnknown: `ServiceUnavailable UnknownError OperationFailed.TokenIsProcessing LastTokenProcessing LocationServiceTimeout
			TagInvokeError OperationFailed.GetXipFailed AllocateVpcInstanceFailed SDK.ServerUnreachable PRICE.INQUIRY_FAILED`,
		classAuthentication: "InvalidAccessKeyId.NotFound InvalidAccessKeyId.Inactive InvalidSecurityToken.Expired SignatureDoesNotMatch",
		classPermission:     "Forbidden Forbidden.RAM Forbidden.NoPermission NoPermission",
		classQuota: `OverQuota VSwitchAvailableIpNotExist ListenerNumberOverLimit QuotaExceeded.QuotaInsufficient
			ResourceNotEnough.VSwitchIp AuthorizationLimitExceed`,
		classNotFound:  "InvalidLoadBalancerId.NotFound ListenerNotFound AclNotExist ResourceNotFound.serverGroup VPC_ROUTER_ENTRY_NOT_EXIST",
		classConflict:  "ListenerAlreadyExists RspoolVipExist Conflict.Port DuplicatedParam.Server ResourceInUse.ServerGroup",
		classParameter: "InvalidParameter IllegalParam.MssConflictWithUdpAndGeneve",
		classAccount:   "InsufficientBalance OperationFailed.UnpaidBill",
		classRefused:   "InvalidAction.NotFound InvalidRegionId.NotFound OperationDenied.DeleteProtectionIsOn Unheard",
	} {
		for code := range strings.FieldsSeq(codes) {
			if got := (&Error{Code: code, Status: 400}).class(); got != want {
				t.Errorf("%s is %s, want %s", code, got, want)
			}
		}
	}
	missingGroup := fmt.Errorf("syncing: %w", &Error{Code: "InvalidParameter", Message: "The specified VServerGroupId does not exist."})
	if !IsNotFound(missingGroup) || !HasCode(missingGroup, "Other", "invalidparameter") || IsNotFound(errors.New("NotFound")) {
		t.Error("the helpers do not see through wrapping, or go by text")
	}
}

// The schemas list few of these answers for the action. They come from the vendor's help pages and Terraform provider.
func TestOnlyTheAbsenceOfItsSubjectEndsADeletion(t *testing.T) {
	for _, c := range []struct {
		action Action
		code   string
		gone   bool
	}{
		{"slb:DeleteLoadBalancer", "InvalidLoadBalancerId.NotFound", true},
		{"slb:DeleteLoadBalancerListener", "ListenerNotFound", true},
		{"slb:DeleteLoadBalancerListener", "InvalidLoadBalancerId.NotFound", true},
		{"slb:DeleteVServerGroup", "ResourceNotFound.VServerGroup", true},
		{"slb:DeleteAccessControlList", "AclNotExist", true},
		{"slb:DeleteServerCertificate", "ServerCertificateId.NotFound", true},
		{"cas:DeleteUserCertificate", "NotFound", true},
		{"slb:DeleteLoadBalancer", "InvalidRegionId.NotFound", false},
		{"slb:DeleteLoadBalancer", "InvalidAccessKeyId.NotFound", false},
		{"slb:DeleteLoadBalancerListener", "AclNotExist", false},
		{"nlb:DeleteLoadBalancer", "ResourceNotFound.VSwitch", false},
		{"nlb:DeleteListener", "ResourceNotFound.serverGroup", false},
	} {
		if gone := IsGone(&Error{Action: c.action, Code: c.code, Status: 404}); gone != c.gone {
			t.Errorf("whether %s of %s means that it is gone: got %v", c.code, c.action, gone)
		}
	}
}
