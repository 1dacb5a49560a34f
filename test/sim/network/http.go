package network

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// insertedCookie is the cookie of sticky sessions when the application has none.
const insertedCookie = "SERVERID"

// serveHTTP runs an HTTP or HTTPS listener, which schedules each request on its own.
func (f *frontend) serveHTTP(listener net.Listener, front netip.AddrPort) {
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f.handle(w, r, front) }),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	if f.protocol == HTTPS {
		listener = tls.NewListener(listener, f.tlsConfig())
	}
	_ = server.Serve(listener) // ends when the socket is closed
	_ = server.Close()
}

func (f *frontend) handle(w http.ResponseWriter, r *http.Request, front netip.AddrPort) {
	config := f.config.Load()
	if config.RedirectPort != 0 {
		redirect(w, r, config.RedirectPort)
		return
	}
	client, _ := netip.ParseAddrPort(r.RemoteAddr) // always that of a TCP connection
	held, ok := f.pool.acquire(client, front, config.Sticky.take(r))
	if !ok {
		http.Error(w, "no backend is available", http.StatusServiceUnavailable)
		return
	}
	defer held.release()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(held.alive, cancel)()
	proxy := httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Scheme, request.Out.URL.Host = "http", held.backend.String()
			f.addHeaders(request, config.Headers, client, front)
		},
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return f.dialBackend(ctx, client, held.backend)
			},
		},
		ModifyResponse: func(response *http.Response) error {
			config.Sticky.give(response, held.cookie)
			return nil
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

func redirect(w http.ResponseWriter, r *http.Request, port int) {
	host := net.JoinHostPort((&url.URL{Host: r.Host}).Hostname(), strconv.Itoa(port))
	http.Redirect(w, r, "https://"+strings.TrimSuffix(host, ":443")+r.URL.RequestURI(), http.StatusFound)
}

func (f *frontend) addHeaders(request *httputil.ProxyRequest, wanted ForwardedHeaders, client, front netip.AddrPort) {
	set := func(on bool, name, value string) {
		if on {
			request.Out.Header.Set(name, value)
		}
	}
	set(wanted.For, "X-Forwarded-For", strings.Join(append(request.In.Header.Values("X-Forwarded-For"), client.Addr().String()), ", "))
	set(wanted.Proto, "X-Forwarded-Proto", strings.ToLower(string(f.protocol)))
	set(wanted.Port, "X-Forwarded-Port", strconv.Itoa(int(front.Port())))
	set(wanted.ClientPort, "X-Forwarded-Client-srcport", strconv.Itoa(int(client.Port())))
	set(wanted.BalancerID, "SLB-ID", f.balancerID)
	set(wanted.BalancerIP, "SLB-IP", front.Addr().String())
}

// take returns the backend that a request's cookie names, and gives the application its own value back.
func (s *Sticky) take(r *http.Request) (backend string) {
	if s == nil {
		return ""
	}
	cookies := r.Cookies()
	r.Header.Del("Cookie")
	for _, cookie := range cookies {
		if cookie.Name == cmp.Or(s.Cookie, insertedCookie) {
			backend, cookie.Value, _ = strings.Cut(cookie.Value, "~")
		}
		r.AddCookie(cookie)
	}
	return backend
}

// give names the backend in a response's cookie.
func (s *Sticky) give(response *http.Response, backend string) {
	if s == nil {
		return
	}
	cookies := response.Cookies()
	if s.Cookie == "" {
		cookies = append(cookies, &http.Cookie{Name: insertedCookie, Path: "/", MaxAge: int(s.Timeout.Seconds())})
	}
	response.Header.Del("Set-Cookie")
	for _, cookie := range cookies {
		if cookie.Name == cmp.Or(s.Cookie, insertedCookie) {
			cookie.Value = backend + "~" + cookie.Value
		}
		response.Header.Add("Set-Cookie", cookie.String())
	}
}
