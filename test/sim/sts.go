package sim

import (
	"cmp"
	"crypto/rand"
	"regexp"
	"slices"
	"time"
)

// Role is a RAM role that callers can assume.
type Role struct {
	ARN             string
	ExternalID      string // if set, AssumeRole must send it
	OIDCProviderARN string
	OIDCTokens      []string // what AssumeRoleWithOIDC accepts
}

// AddRole adds a role, or replaces the one with its ARN.
func (c *Cloud) AddRole(role Role) {
	c.mu.Lock()
	defer c.mu.Unlock()
	role.OIDCTokens = slices.Clone(role.OIDCTokens)
	c.roles[role.ARN] = role
}

// IssueCredential returns an STS credential that is valid for so long, as a token file would hold one.
func (c *Cloud) IssueCredential(lifetime time.Duration) Credential {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.issueCredential(lifetime)
}

func (c *Cloud) issueCredential(lifetime time.Duration) Credential {
	issued := Credential{
		AccessKeyID: "STS." + rand.Text(), AccessKeySecret: rand.Text(), SecurityToken: "CAIS" + rand.Text() + "+/=",
		Expiration: time.Now().Add(lifetime),
	}
	c.keys[issued.AccessKeyID] = issued
	return issued
}

func (k Credential) render() object {
	return object{
		"AccessKeyId": k.AccessKeyID, "AccessKeySecret": k.AccessKeySecret,
		"SecurityToken": k.SecurityToken, "Expiration": timestamp(k.Expiration),
	}
}

var sessionNamePattern = regexp.MustCompile(`^[A-Za-z0-9.@_-]+$`)

func stsProduct() *product {
	p := &product{name: ProductSTS, version: "2015-04-01"}
	session := params(text("RegionId"), text("RoleArn").required(), text("Policy"), number("DurationSeconds", 900, 43200),
		text("RoleSessionName").required().length(2, 64).matching(sessionNamePattern))
	p.add("AssumeRole", (*Cloud).assumeRole, session, texts("ExternalId"))
	p.add("AssumeRoleWithOIDC", (*Cloud).assumeRole, session, needed("OIDCProviderArn", "OIDCToken"))
	return p
}

func (c *Cloud) assumeRole(r *request) (object, error) {
	role, exists := c.roles[r.get("RoleArn")]
	switch oidc := r.has("OIDCToken"); {
	case !exists:
		return nil, notFound("EntityNotExist.Role", r.get("RoleArn"))
	case oidc && r.get("OIDCProviderArn") != role.OIDCProviderARN:
		return nil, notFound("EntityNotExist.OIDCProvider", r.get("OIDCProviderArn"))
	case oidc && !slices.Contains(role.OIDCTokens, r.get("OIDCToken")):
		return nil, refuse("AuthenticationFail.OIDCToken.Invalid", "The OIDC token is not valid.")
	case !oidc && role.ExternalID != "" && role.ExternalID != r.get("ExternalId"):
		return nil, forbid("NoPermission", "You are not authorized to assume the role.")
	}
	lifetime := cmp.Or(c.options.TokenLifetime, time.Duration(r.number("DurationSeconds", 3600))*time.Second)
	session := r.get("RoleSessionName")
	return object{
		"Credentials":     c.issueCredential(lifetime).render(),
		"AssumedRoleUser": object{"Arn": role.ARN + "/" + session, "AssumedRoleId": AccountID + ":" + session},
	}, nil
}
