// Package metadata reads the ECS instance metadata service.
package metadata

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

// DefaultURL is where every ECS instance finds the service.
const DefaultURL = "http://100.100.100.200"

const (
	requestTimeout = 2 * time.Second
	attempts       = 3
	retryDelay     = 200 * time.Millisecond
	tokenLifetime  = 6 * time.Hour
	maxBytes       = 64 << 10
)

// Client is safe for concurrent use.
type Client struct {
	base      string
	useTokens bool
	http      *http.Client

	mu          sync.Mutex
	token       string
	tokenExpiry time.Time
}

// New returns a client for the service at base, or one that refuses every read if base is empty.
// With useTokens it speaks the hardened protocol, which every instance accepts.
func New(base string, useTokens bool) *Client {
	return &Client{base: strings.TrimRight(base, "/"), useTokens: useTokens, http: &http.Client{
		// No proxy and no redirect: the answer is this instance's, and holds its credential.
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       requestTimeout,
	}}
}

type statusError int

func (s statusError) Error() string { return "HTTP " + strconv.Itoa(int(s)) }

// IsNotFound reports that the service has no such item.
func IsNotFound(err error) bool { return errors.Is(err, statusError(http.StatusNotFound)) }

// Value returns the first line of an item, such as "region-id".
func (c *Client) Value(ctx context.Context, item string) (string, error) {
	body, err := c.Get(ctx, item)
	line, _, _ := strings.Cut(body, "\n")
	return strings.TrimSpace(line), err
}

// Get returns an item under /latest/meta-data/, which is never empty.
func (c *Client) Get(ctx context.Context, item string) (string, error) {
	if c.base == "" {
		return "", errors.New("instance metadata is disabled by ALIBABA_CLOUD_ECS_METADATA_DISABLED")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for attempt := 1; ; attempt++ {
		body, err := c.get(ctx, item)
		if err == nil {
			return body, nil
		}
		if attempt == attempts || IsNotFound(err) || ctx.Err() != nil {
			return "", fmt.Errorf("instance metadata at %s did not give %s: %w", c.base, item, err)
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
	}
}

func (c *Client) get(ctx context.Context, item string) (string, error) {
	if c.useTokens && time.Now().After(c.tokenExpiry) {
		token, err := c.do(ctx, http.MethodPut, "/latest/api/token",
			"X-aliyun-ecs-metadata-token-ttl-seconds", strconv.Itoa(int(tokenLifetime.Seconds())))
		if IsNotFound(err) {
			return "", errors.New("it offers no session tokens (try --enable-imdsv2=false)")
		} else if err != nil {
			return "", err
		}
		c.token = token
		c.tokenExpiry = time.Now().Add(tokenLifetime / 2)
	}
	body, err := c.do(ctx, http.MethodGet, "/latest/meta-data/"+item, "X-aliyun-ecs-metadata-token", c.token)
	if errors.Is(err, statusError(http.StatusUnauthorized)) || errors.Is(err, statusError(http.StatusForbidden)) {
		if !c.useTokens {
			return "", fmt.Errorf("%w (a hardened instance needs --enable-imdsv2)", err)
		}
		c.tokenExpiry = time.Time{}
	}
	return body, err
}

func (c *Client) do(ctx context.Context, method, path, header, value string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, nil)
	if err != nil {
		return "", err
	}
	if value != "" {
		request.Header.Set(header, value)
	}
	response, err := c.http.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return "", withURL.Err
	} else if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", statusError(response.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxBytes))
	body := strings.TrimSpace(string(data))
	if err == nil && body == "" {
		err = errors.New("the answer is empty")
	}
	return body, err
}
