package sim

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
)

// SetMetadataOutage makes instance metadata answer 503, or ends that.
func (c *Cloud) SetMetadataOutage(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.metadataOutage = down
}

// MetadataRequests counts the requests to instance metadata, refused ones included.
func (c *Cloud) MetadataRequests() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.metadataReads
}

func (c *Cloud) serveMetadata(w http.ResponseWriter, req *http.Request) {
	status, body := c.metadata(req)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, cmp.Or(body, http.StatusText(status))) // The client may have gone.
}

func (c *Cloud) metadata(req *http.Request) (status int, body string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.metadataReads++
	token := req.Header.Get("X-aliyun-ecs-metadata-token")
	switch {
	case c.metadataOutage:
		return http.StatusServiceUnavailable, ""
	case req.Method == http.MethodPut && req.URL.Path == "/latest/api/token":
		ttl := atoi(req.Header.Get("X-aliyun-ecs-metadata-token-ttl-seconds"))
		if ttl < 1 || ttl > 21600 {
			return http.StatusBadRequest, ""
		}
		token = rand.Text()
		c.metadataTokens[token] = time.Now().Add(time.Duration(ttl) * time.Second)
		return http.StatusOK, token
	case req.Method != http.MethodGet:
		return http.StatusMethodNotAllowed, ""
	case token == "" && c.options.HardenedMetadata:
		return http.StatusForbidden, ""
	case token != "" && time.Now().After(c.metadataTokens[token]):
		return http.StatusUnauthorized, ""
	}
	item := strings.TrimPrefix(req.URL.Path, "/latest/meta-data/")
	if item == "ram/security-credentials/"+RoleName {
		fields := c.issueCredential(cmp.Or(c.options.TokenLifetime, time.Hour)).render()
		fields["Code"], fields["LastUpdated"] = "Success", timestamp(time.Now())
		encoded, err := json.Marshal(fields)
		if err != nil {
			return http.StatusInternalServerError, err.Error()
		}
		return http.StatusOK, string(encoded)
	}
	value, known := map[string]string{
		"region-id": Region, "zone-id": ZoneH, "vpc-id": VPCID, "vswitch-id": VSwitchH,
		"owner-account-id": AccountID, "ram/security-credentials/": RoleName,
	}[item]
	if !known {
		return http.StatusNotFound, ""
	}
	return http.StatusOK, value
}
