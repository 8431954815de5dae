//go:build !quick

package objstore_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/testenv"
)

func openS3(t *testing.T, config objstore.S3Config) *objstore.S3 {
	t.Helper()
	store, err := objstore.OpenS3(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestS3(t *testing.T) {
	server := testenv.S3(t)
	store := openS3(t, server.Config)
	if err := store.CheckPrefix(t.Context(), ""); err != nil {
		t.Fatal(err)
	}
	testContract(t, store)

	t.Run("other failures are not a missing object", func(t *testing.T) {
		noBucket, wrongSecret := server.Config, server.Config
		noBucket.Bucket, wrongSecret.SecretAccessKey = "absent", "wrong"
		for name, config := range map[string]objstore.S3Config{
			"no bucket": noBucket, "wrong secret": wrongSecret, "denied": server.WriteOnly,
		} {
			store := openS3(t, config)
			if _, err := store.Get(t.Context(), "never", 0, -1); err == nil || errors.Is(err, objstore.ErrNotFound) {
				t.Errorf("%s: Get returned %v", name, err)
			}
			if store.CheckPrefix(t.Context(), "") == nil {
				t.Errorf("%s: Check passed", name)
			}
		}
	})

	t.Run("credentials from the environment", func(t *testing.T) {
		config := server.Config
		t.Setenv("AWS_ACCESS_KEY_ID", config.AccessKeyID)
		t.Setenv("AWS_SECRET_ACCESS_KEY", config.SecretAccessKey)
		config.AccessKeyID, config.SecretAccessKey = "", ""
		put(t, openS3(t, config), "environment")
	})

	t.Run("Content-MD5 is the only checksum", func(t *testing.T) {
		config, headers := watchHeaders(t, server.Config)
		store := openS3(t, config)
		put(t, store, "checksum")
		if err := store.Delete(t.Context(), "checksum"); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			header := <-headers
			if header.Get("Content-MD5") == "" {
				t.Error("no Content-MD5")
			}
			for name := range header {
				if strings.Contains(name, "Checksum") || name == "X-Amz-Trailer" {
					t.Errorf("sent %s", name)
				}
			}
		}
	})

	t.Run("asks for encryption", func(t *testing.T) {
		config, headers := watchHeaders(t, server.Config)
		config.SSE, config.SSEKMSKeyID = "aws:kms", "key-7"
		store := openS3(t, config)
		for _, write := range []func() error{
			func() error { return store.PutFrom(t.Context(), "encrypted", strings.NewReader("x"), 1) },
			func() error { return store.Put(t.Context(), "encrypted", nil) },
		} {
			_ = write() // This server has no key service.
			header := <-headers
			if header.Get("X-Amz-Server-Side-Encryption") != "aws:kms" ||
				header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id") != "key-7" {
				t.Errorf("sent %v", header)
			}
		}
	})

	t.Run("CheckPrefix lists only its prefix", func(t *testing.T) {
		queries := make(chan url.Values, 1)
		config := server.Config
		config.Endpoint = watch(t, config.Endpoint, func(r *http.Request) { queries <- r.URL.Query() })
		if err := openS3(t, config).CheckPrefix(t.Context(), "ours/"); err != nil {
			t.Fatal(err)
		}
		if query := <-queries; query.Get("prefix") != "ours/" {
			t.Errorf("asked for %v", query)
		}
	})

	t.Run("a call to a frozen server ends with its context", func(t *testing.T) {
		server.Process().Freeze()
		defer server.Process().Thaw()
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if err := store.Put(ctx, "frozen", nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})

	keys := []string{"killed/1", "killed/2", "killed/3"}
	put(t, store, keys...)
	server.Kill()
	if _, err := store.Get(t.Context(), keys[0], 0, -1); err == nil || errors.Is(err, objstore.ErrNotFound) {
		t.Errorf("with the server down: got %v", err)
	}
	server.Start()
	for _, key := range keys {
		if got, err := store.Get(t.Context(), key, 0, -1); err != nil || string(got) != key {
			t.Errorf("after kill -9: got %q, %v, want %q", got, err, key)
		}
	}
}

// watch puts a proxy before a server, which shows each request to see, and returns the proxy's URL.
func watch(t *testing.T, endpoint string, see func(*http.Request)) string {
	target, err := url.Parse(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		see(r.In)
		r.SetURL(target)
		r.Out.Host = r.In.Host // The signature covers it.
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func watchHeaders(t *testing.T, config objstore.S3Config) (objstore.S3Config, <-chan http.Header) {
	headers := make(chan http.Header, 16)
	config.Endpoint = watch(t, config.Endpoint, func(r *http.Request) { headers <- r.Header.Clone() })
	return config, headers
}

func TestOpenS3NamesAWrongSetting(t *testing.T) {
	for want, config := range map[string]objstore.S3Config{
		"no bucket":     {},
		"or neither":    {Bucket: "b", AccessKeyID: "id"},
		"is not one of": {Bucket: "b", SSE: "rot13"},
		"needs the":     {Bucket: "b", SSE: "AES256", SSEKMSKeyID: "key"},
		"http://":       {Bucket: "b", Endpoint: "localhost:9000"},
	} {
		if _, err := objstore.OpenS3(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func TestThrottled(t *testing.T) {
	reply := func(status int, code string) error {
		return fmt.Errorf("put: %w", &smithyhttp.ResponseError{
			Response: &smithyhttp.Response{Response: &http.Response{StatusCode: status}},
			Err:      &smithy.GenericAPIError{Code: code},
		})
	}
	for err, want := range map[error]bool{
		reply(503, "SlowDown"): true, reply(429, "Other"): true,
		reply(503, "ServiceUnavailable"): false, reply(403, "AccessDenied"): false, objstore.ErrNotFound: false,
		nil: false,
	} {
		if objstore.Throttled(err) != want {
			t.Errorf("%v: want %v", err, want)
		}
	}
}
