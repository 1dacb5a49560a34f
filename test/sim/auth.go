package sim

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	algorithmV3 = "ACS3-HMAC-SHA256"
	clockSkew   = 15 * time.Minute
)

// Credential is an AccessKey, or an STS credential if it has a SecurityToken.
type Credential struct {
	AccessKeyID     string
	AccessKeySecret string
	SecurityToken   string
	Expiration      time.Time
}

// identities is who may call, and what they may do.
type identities struct {
	keys           map[string]Credential
	nonces         map[string]bool
	roles          map[string]Role
	metadataTokens map[string]time.Time
	policy         *policy
}

func newIdentities() identities {
	return identities{
		keys:           map[string]Credential{AccessKeyID: {AccessKeyID: AccessKeyID, AccessKeySecret: AccessKeySecret}},
		nonces:         map[string]bool{},
		roles:          map[string]Role{RoleARN: {ARN: RoleARN, OIDCProviderARN: OIDCProviderARN, OIDCTokens: []string{OIDCToken}}},
		metadataTokens: map[string]time.Time{},
	}
}

// AddAccessKey makes a key valid.
func (c *Cloud) AddAccessKey(id, secret string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keys[id] = Credential{AccessKeyID: id, AccessKeySecret: secret}
}

// RevokeAccessKey makes a key or an STS credential invalid.
func (c *Cloud) RevokeAccessKey(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.keys, id)
}

// signature is what a request claims, in either version.
type signature struct {
	keyID, token, nonce, date, value string
	compute                          func(secret string) string
}

// authenticate returns the caller's key ID, also when it refuses.
func (c *Cloud) authenticate(wire *wireCall) (string, error) {
	s := signatureV2(wire)
	if header := wire.Header.Get("Authorization"); header != "" {
		s = signatureV3(wire, header)
	}
	if s.keyID == "" || s.value == "" || s.nonce == "" {
		return s.keyID, refuse("IncompleteSignature", "The request signature does not conform to Aliyun standards.")
	}
	key, known := c.keys[s.keyID]
	sent, err := time.Parse(timeLayout, s.date)
	switch {
	case err != nil:
		return s.keyID, refuse("InvalidTimeStamp.Format", "Specified time stamp or date value is not well formatted.")
	case time.Since(sent).Abs() > clockSkew:
		return s.keyID, refuse("InvalidTimeStamp.Expired", "Specified time stamp or date value is expired.")
	case !known:
		return s.keyID, failure(http.StatusNotFound, "InvalidAccessKeyId.NotFound", "Specified access key is not found.")
	case s.token != key.SecurityToken:
		return s.keyID, refuse("InvalidSecurityToken.MismatchWithAccessKey", "Specified SecurityToken mismatch with the AccessKey.")
	case key.SecurityToken != "" && time.Now().After(key.Expiration):
		return s.keyID, refuse("InvalidSecurityToken.Expired", "Specified SecurityToken is expired.")
	case !hmac.Equal([]byte(s.value), []byte(s.compute(key.AccessKeySecret))):
		return s.keyID, refuse("SignatureDoesNotMatch", "Specified signature is not matched with our calculation.")
	case c.nonces[s.nonce]:
		return s.keyID, refuse("SignatureNonceUsed", "Specified signature nonce was used already.")
	}
	c.nonces[s.nonce] = true
	return s.keyID, nil
}

func signatureV2(wire *wireCall) signature {
	f := wire.fields
	if f["SignatureMethod"] != "HMAC-SHA1" || f["SignatureVersion"] != "1.0" {
		return signature{keyID: f["AccessKeyId"]}
	}
	return signature{
		keyID: f["AccessKeyId"], token: f["SecurityToken"], nonce: f["SignatureNonce"], date: f["Timestamp"], value: f["Signature"],
		compute: func(secret string) string {
			signed := maps.Clone(f)
			delete(signed, "Signature")
			return base64.StdEncoding.EncodeToString(mac(sha1.New, secret+"&", wire.Method+"&%2F&"+percentEncode(canonicalQuery(signed))))
		},
	}
}

func signatureV3(wire *wireCall, header string) signature {
	rest, isV3 := strings.CutPrefix(header, algorithmV3+" ")
	claims := map[string]string{}
	for part := range strings.SplitSeq(rest, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
		claims[name] = value
	}
	signed := strings.Split(claims["SignedHeaders"], ";")
	complete := isV3 && slices.Contains(signed, "host")
	for name := range wire.Header {
		if name = strings.ToLower(name); strings.HasPrefix(name, "x-acs-") && !slices.Contains(signed, name) {
			complete = false
		}
	}
	if !complete {
		return signature{keyID: claims["Credential"]}
	}
	return signature{
		keyID: claims["Credential"], value: claims["Signature"], date: wire.Header.Get("x-acs-date"),
		token: wire.Header.Get("x-acs-security-token"), nonce: wire.Header.Get("x-acs-signature-nonce"),
		compute: func(secret string) string {
			query := map[string]string{}
			for name, given := range wire.URL.Query() {
				query[name] = given[0]
			}
			headers := each(signed, func(name string) string {
				if name == "host" {
					return "host:" + wire.Host + "\n"
				}
				return name + ":" + strings.TrimSpace(wire.Header.Get(name)) + "\n"
			})
			canonical := strings.Join([]string{
				wire.Method, "/", canonicalQuery(query), strings.Join(headers, ""), claims["SignedHeaders"], sha256Hex(wire.body),
			}, "\n")
			return hex.EncodeToString(mac(sha256.New, secret, algorithmV3+"\n"+sha256Hex([]byte(canonical))))
		},
	}
}

func canonicalQuery(fields map[string]string) string {
	return strings.Join(each(slices.Sorted(maps.Keys(fields)), func(name string) string {
		return percentEncode(name) + "=" + percentEncode(fields[name])
	}), "&")
}

func percentEncode(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func mac(algorithm func() hash.Hash, key, message string) []byte {
	h := hmac.New(algorithm, []byte(key))
	h.Write([]byte(message))
	return h.Sum(nil)
}

func sha256Hex(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
