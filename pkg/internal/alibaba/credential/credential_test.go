package credential

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
)

// issuer takes a second to issue a numbered credential that lasts ten minutes.
type issuer struct {
	loads atomic.Int32
	down  atomic.Bool
}

func (i *issuer) cache(t *testing.T) *Cache {
	c := NewCache(Source{Name: "test", Every: time.Hour, Load: func(context.Context, bool) (openapi.Credential, error) {
		time.Sleep(time.Second)
		id := strconv.Itoa(int(i.loads.Add(1)))
		if i.down.Load() {
			return openapi.Credential{}, errors.New("outage")
		}
		return openapi.Credential{AccessKeyID: id, Expires: time.Now().Add(10 * time.Minute)}, nil
	}}, metrics.New())
	expectKey(t, c, "1")
	return c
}

func expectKey(t *testing.T, c *Cache, want string) {
	t.Helper()
	if got, err := c.Credential(t.Context()); err != nil || got.AccessKeyID != want {
		t.Errorf("credential %q, %v; want %q", got.AccessKeyID, err, want)
	}
}

func TestCacheRefreshesAheadWithoutMakingCallersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &issuer{}
		c := source.cache(t)
		for range 360 {
			now := time.Now()
			if got, err := c.Credential(t.Context()); err != nil || time.Since(now) != 0 || time.Until(got.Expires) < 4*time.Minute {
				t.Fatalf("after %v: one that expires in %v, %v", time.Since(now), time.Until(got.Expires), err)
			}
			time.Sleep(10 * time.Second)
		}
		if got := source.loads.Load(); got != 12 {
			t.Errorf("%d loads in an hour, want 12", got)
		}
	})
}

func TestCacheKeepsTheLastGoodCredentialUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &issuer{}
		c := source.cache(t)
		source.down.Store(true)
		for range 590 {
			expectKey(t, c, "1")
			time.Sleep(time.Second)
		}
		if got := source.loads.Load(); got > 20 {
			t.Errorf("%d loads during the outage: no backoff", got)
		}
		time.Sleep(time.Minute)
		if _, err := c.Credential(t.Context()); err == nil || !strings.Contains(err.Error(), "outage") {
			t.Errorf("after expiry: %v", err)
		}
		source.down.Store(false)
		time.Sleep(minGap)
		expectKey(t, c, strconv.Itoa(int(source.loads.Load())+1))
	})
}

func TestManyRejectionsCauseOneLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&issuer{}).cache(t)
		time.Sleep(time.Second)
		sent := time.Now()
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				time.Sleep(time.Duration(i) * 300 * time.Millisecond)
				c.Rejected(sent)
				expectKey(t, c, "2")
			})
		}
		callers.Wait()
	})
}

const keyring = "0123456789abcdef"

func addonToken(t testing.TB, secret, expiration string) string {
	block, err := aes.NewCipher([]byte(keyring))
	if err != nil {
		t.Fatal(err)
	}
	seal := func(plain string) string {
		padding := aes.BlockSize - len(plain)%aes.BlockSize
		data := append([]byte("initial vector.."+plain), bytes.Repeat([]byte{byte(padding)}, padding)...)
		cipher.NewCBCEncrypter(block, data[:aes.BlockSize]).CryptBlocks(data[aes.BlockSize:], data[aes.BlockSize:])
		return base64.StdEncoding.EncodeToString(data)
	}
	return fmt.Sprintf(`{"access.key.id": %q, "access.key.secret": %q, "security.token": %q, "expiration": %q, "keyring": %q}`,
		seal("STS.id"), seal(secret), seal("exactly-16-bytes"), expiration, keyring)
}

func TestAddonToken(t *testing.T) {
	good := addonToken(t, "secret", "2030-01-02T03:04:05Z")
	want := openapi.Credential{AccessKeyID: "STS.id", AccessKeySecret: "secret", SecurityToken: "exactly-16-bytes", Expires: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}
	if got, err := parseAddonToken([]byte("\uFEFF" + good + "\r\n")); err != nil || got != want {
		t.Errorf("got %s until %v, %v", got.AccessKeyID, got.Expires, err)
	}
	if got, err := parseAddonToken([]byte(addonToken(t, "secret", "soon"))); err != nil || !got.Expires.IsZero() {
		t.Errorf("with an unreadable expiry: %v, %v", got.Expires, err)
	}
	bad := []string{"{}", addonToken(t, "", ""), strings.Replace(good, keyring, "fedcba9876543210", 1), strings.Replace(good, keyring, "short", 1)}
	for i := range len(good) {
		bad = append(bad, good[:i])
	}
	for _, text := range bad {
		if _, err := parseAddonToken([]byte(text)); err == nil || strings.Contains(err.Error(), keyring) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzAddonToken(f *testing.F) {
	f.Add([]byte(addonToken(f, "secret", "2030-01-02T03:04:05Z")))
	f.Add([]byte(addonToken(f, "\x00\xff", "")))
	f.Add([]byte(`{"keyring": "` + keyring + `", "access.key.id": "AAAAAAAAAAAAAAAAAAAAAA=="}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		key, err := parseAddonToken(data)
		if err != nil && strings.Contains(err.Error(), keyring) {
			t.Errorf("the error quotes the key: %v", err)
		}
		if err == nil && (key.AccessKeyID == "" || key.AccessKeySecret == "" || key.SecurityToken == "") {
			t.Error("an incomplete credential was accepted")
		}
	})
}

func TestSTSErrorsHoldNoSecret(t *testing.T) {
	proof := openapi.Credential{AccessKeyID: "my-id", SecurityToken: "my-token"}
	for want, err := range map[string]error{
		"EOF": &url.Error{Op: "Post", URL: "https://127.0.0.1/?SecurityToken=my-token", Err: errors.New("EOF")},
		"SignatureDoesNotMatch: the AccessKey secret is wrong (request id r)": errors.New(
			`failed: {"Code": "SignatureDoesNotMatch", "Message": "string to sign: my-id", "RequestId": "r"}`),
		"Invalid: bad [redacted] (request id r)": errors.New(`failed: {"Code": "Invalid", "Message": "bad my-token", "RequestId": "r"}`),
	} {
		if got := describe(err, proof); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
