//go:build !quick

package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tracefold/tracefold/testenv"
)

// mediaBucketEnv sets a media bucket on the shared server, reached at endpoint.
func mediaBucketEnv(endpoint, prefix string) []string {
	bucket := sharedS3().Config
	return []string{
		"LANGFUSE_S3_MEDIA_UPLOAD_BUCKET=" + bucket.Bucket, "LANGFUSE_S3_MEDIA_UPLOAD_PREFIX=" + prefix,
		"LANGFUSE_S3_MEDIA_UPLOAD_ENDPOINT=" + endpoint, "LANGFUSE_S3_MEDIA_UPLOAD_FORCE_PATH_STYLE=true",
		"LANGFUSE_S3_MEDIA_UPLOAD_ACCESS_KEY_ID=" + bucket.AccessKeyID,
		"LANGFUSE_S3_MEDIA_UPLOAD_SECRET_ACCESS_KEY=" + bucket.SecretAccessKey,
	}
}

// beforeSharedS3 starts a proxy that passes on the requests which pass allows, and returns its URL.
func beforeSharedS3(t *testing.T, pass func(*http.Request) bool) string {
	target, err := url.Parse(sharedS3().Config.Endpoint)
	noError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
		w.WriteHeader(http.StatusBadGateway)
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pass(r) {
			forward.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestEncryptedBuckets(t *testing.T) {
	t.Parallel()
	var writes atomic.Int64
	endpoint := beforeSharedS3(t, func(r *http.Request) bool {
		if r.Method == http.MethodPut {
			if writes.Add(1); r.Header.Get("X-Amz-Server-Side-Encryption") != "AES256" {
				t.Errorf("%s was written without encryption", r.URL.Path)
			}
		}
		return true
	})
	inst := deploy(t, sharedServers(), append(mediaBucketEnv(endpoint, "encrypted-"),
		"LANGFUSE_S3_MEDIA_UPLOAD_SSE=AES256", "LANGFUSE_S3_EVENT_UPLOAD_SSE=AES256",
		"LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT="+endpoint)...)
	first := inst.serve(t, allRoles, brisk...)
	for _, client := range testenv.Programs["media"] {
		inst.tenant(t).sdkMedia(client)
	}
	takesOnlyWhatWasAnnounced(t, inst.tenant(t))
	if writes.Load() == 0 {
		t.Error("no write was seen")
	}

	// Any API takes the upload that another has signed, and needs no ClickHouse for it.
	unavailable := testenv.NewProxy(t, testenv.FreeAddr(t), nil)
	unavailable.Refuse()
	second := inst.serve(t, "api", "--clickhouse-url", "http://"+unavailable.Addr)
	c := inst.as(t, inst.Project)
	m := medium{"video/quicktime", []byte("frames")}
	c.putMedium(strings.Replace(c.announce(m), first.URL, second.URL, 1), m, m.data).expect(http.StatusOK)
	c.via(second).wantMedium(m)
	store, _ := inst.objects(t)
	if _, err := store.Stat(t.Context(), "encrypted-"+c.project.ID+"/"+m.id()+".mov"); err != nil {
		t.Errorf("the bytes are not under Langfuse's key: %v", err)
	}

	for phrase, flags := range map[string][]string{
		"is not one of":    {"--media-s3-sse", "rot13"},
		"needs the":        {"--media-s3-sse-kms-key-id", "key-7"},
		"needs --media-s3": {"--media-s3-bucket="},
		"the media bucket": {"--media-s3-secret-access-key", "wrong"},
		"--public-url":     {"--public-url", "traces.example"},
	} {
		serve := []string{"serve", "--listen", testenv.FreeAddr(t), "--admin-listen", testenv.FreeAddr(t)}
		_, err := inst.Try(t, append(serve, flags...)...)
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s: got %v, want %q in it", flags, err, phrase)
		}
	}
}

func TestMediaExtraction(t *testing.T) {
	t.Parallel()
	var unavailable atomic.Bool
	endpoint := beforeSharedS3(t, func(*http.Request) bool { return !unavailable.Load() })
	inst := deploy(t, sharedServers(), append(mediaBucketEnv(endpoint, "extracted/"),
		"LANGFUSE_OTEL_MEDIA_UPLOAD_ENABLED=true", "LANGFUSE_MIGRATION_V4_WRITE_MODE=dual",
		"LANGFUSE_MIGRATION_V4_NATIVE_OTEL_BEHAVIOUR=direct")...)
	inst.serve(t, allRoles, brisk...)
	c := inst.as(t, inst.Project)
	image := medium{"image/png", []byte(strings.Repeat("pixel", 200_000))}
	sound := medium{"audio/wav", []byte("a sound")}
	provider := func(data string) string { return `[{"inlineData":{"mimeType":"audio/wav","data":"` + data + `"}}]` }
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "look", attributes: obj{
		"langfuse.observation.input":          "See " + image.uri() + ".",
		"langfuse.observation.output":         provider(sound.base64()),
		"langfuse.observation.metadata.again": image.uri(),
	}})
	c.wantMedium(image)
	c.wantMedium(sound)
	input := "See " + image.token("base64_data_uri") + "."
	output := provider(sound.token("bytes"))
	c.awaitRow("events_full FINAL WHERE $mine", columns{
		"input":  input,
		"output": output,
		"metadata_values[indexOf(metadata_names, 'again')]": image.token("base64_data_uri"),
	})
	c.awaitRow("observations FINAL WHERE $mine", columns{"input": input, "output": output})

	unavailable.Store(true)
	kept := medium{"image/gif", []byte("kept inline")}
	c.sendSpans(span{
		trace: traceID(2), id: spanID(2), name: "kept", attributes: obj{"langfuse.observation.input": kept.uri()},
	})
	c.awaitRow("events_full FINAL WHERE $mine AND name = 'kept'", columns{"input": kept.uri()})
	c.do(http.MethodPost, mediaPath, kept.request()).expect(http.StatusServiceUnavailable)
}

func TestMediaStaysInlineByDefault(t *testing.T) {
	t.Parallel()
	c := sharedUp().tenant(t)
	m := medium{"image/png", []byte("inline")}
	c.sendSpans(span{trace: traceID(1), id: spanID(1), attributes: obj{"langfuse.observation.input": m.uri()}})
	c.awaitRow("events_full FINAL WHERE $mine", columns{"input": m.uri()})
	c.wantNoMedium(m)
}
