package testenv

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing/iotest"
	"time"
)

// WriteFault is what a proxy does to the writes that pass through it. Only Unreachable affects reads too.
type WriteFault int32

const (
	// NoFault passes writes on.
	NoFault WriteFault = iota
	// CutBefore closes the connection when the server has had only half of the write.
	CutBefore
	// CutAfter passes the write on, and closes the connection in place of the reply.
	CutAfter
	// SlowDown answers as S3 does when it throttles. It is for HTTP only.
	SlowDown
	// AccessDenied answers as S3 does when a key may not write. It is for HTTP only.
	AccessDenied
	// Unreachable closes the connection before the server has had any of the request. It is for HTTP only.
	Unreachable
	// Stall holds writes back until the fault is changed, and then passes them on. It is for HTTP only.
	Stall
	// HangOnce never answers the next write, and passes the later ones on. It is for HTTP only.
	HangOnce
)

// WriteProxy stands in front of a server and knows enough of its protocol to spoil writes.
type WriteProxy struct {
	// Addr is where the proxy listens.
	Addr string

	fault                 atomic.Int32
	failed, writes, reads atomic.Int64
}

// Set applies a fault to every write from now on.
func (p *WriteProxy) Set(fault WriteFault) { p.fault.Store(int32(fault)) }

// Failed counts the writes that the proxy has spoilt and, over HTTP, those that failed at the server.
func (p *WriteProxy) Failed() int64 { return p.failed.Load() }

// Calls counts the requests that have come over HTTP.
func (p *WriteProxy) Calls() (writes, reads int64) { return p.writes.Load(), p.reads.Load() }

// S3Proxy starts a proxy for the server.
func S3Proxy(t TB, s *S3Server) *WriteProxy {
	t.Helper()
	return httpProxy(t, s.Config.Endpoint, func(r *http.Request, _ []byte) bool { return r.Method == http.MethodPut })
}

// ClickHouseProxy starts a proxy for the server's HTTP interface. Inserts and deletes count as writes.
func ClickHouseProxy(t TB, s *ClickHouseServer) *WriteProxy {
	t.Helper()
	return httpProxy(t, "http://"+s.HTTPAddr, func(r *http.Request, body []byte) bool {
		// A statement is in the URL, or is the body, or is one of the body's parts.
		for _, text := range [][]byte{[]byte(r.URL.Query().Get("query")), body} {
			if bytes.Contains(text, []byte("INSERT INTO ")) || bytes.Contains(text, []byte("DELETE FROM ")) {
				return true
			}
		}
		return false
	})
}

func httpProxy(t TB, endpoint string, isWrite func(*http.Request, []byte) bool) *WriteProxy {
	t.Helper()
	target, err := url.Parse(endpoint)
	must(t, err)
	p := new(WriteProxy)
	transport := &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}
	server := httptest.NewServer(&httputil.ReverseProxy{
		// The Host header stays, because S3's signature covers it.
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host },
		Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			body, err := bufferBody(r)
			if err != nil {
				return nil, err
			}
			fault := WriteFault(p.fault.Load())
			if fault == Unreachable {
				return nil, io.ErrClosedPipe
			}
			if !isWrite(r, body) {
				p.reads.Add(1)
				return transport.RoundTrip(r)
			}
			p.writes.Add(1)
			if fault == Stall || fault == HangOnce {
				p.hold(r.Context())
				fault = NoFault
			}
			response, err := spoil(fault, transport, r, body)
			if err != nil || response.StatusCode >= http.StatusBadRequest {
				p.failed.Add(1)
			}
			return response, err
		}),
		// A server that is down shows as a cut connection, not as a gateway's error.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     log.New(io.Discard, "", 0),
	})
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	p.Addr = server.Listener.Addr().String()
	return p
}

// hold keeps a write waiting for as long as the fault says, or until its client gives up.
func (p *WriteProxy) hold(ctx context.Context) {
	if p.fault.CompareAndSwap(int32(HangOnce), int32(NoFault)) {
		<-ctx.Done()
	}
	for ctx.Err() == nil && WriteFault(p.fault.Load()) == Stall {
		time.Sleep(10 * time.Millisecond)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func bufferBody(r *http.Request) ([]byte, error) {
	if r.Body == nil {
		return nil, nil
	}
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
}

func spoil(fault WriteFault, server http.RoundTripper, r *http.Request, body []byte) (*http.Response, error) {
	switch fault {
	case SlowDown:
		return s3Error(http.StatusServiceUnavailable, "SlowDown"), nil
	case AccessDenied:
		return s3Error(http.StatusForbidden, "AccessDenied"), nil
	case CutBefore:
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body[:len(body)/2]), iotest.ErrReader(io.ErrClosedPipe)))
	}
	response, err := server.RoundTrip(r)
	if err != nil || fault == NoFault {
		return response, err
	}
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
	return nil, io.ErrClosedPipe
}

func s3Error(status int, code string) *http.Response {
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/xml")
	reply.WriteHeader(status)
	_, _ = reply.WriteString("<Error><Code>" + code + "</Code><Message>An injected fault.</Message></Error>")
	return reply.Result()
}
