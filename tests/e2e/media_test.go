//go:build !quick

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/testenv"
)

const mediaPath = "/api/public/media"

// medium is some bytes under a type.
type medium struct {
	contentType string
	data        []byte
}

func (m medium) hash() string {
	sum := sha256.Sum256(m.data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (m medium) id() string     { return strings.NewReplacer("+", "-", "/", "_").Replace(m.hash()[:22]) }
func (m medium) base64() string { return base64.StdEncoding.EncodeToString(m.data) }
func (m medium) uri() string    { return "data:" + m.contentType + ";base64," + m.base64() }

func (m medium) token(source string) string {
	return "@@@langfuseMedia:type=" + m.contentType + "|id=" + m.id() + "|source=" + source + "@@@"
}

func (m medium) request() obj {
	return obj{
		"contentType":   m.contentType,
		"contentLength": len(m.data),
		"sha256Hash":    m.hash(),
		"traceId":       "../a trace",
		"field":         "input",
	}
}

// announce returns the upload URL, or "".
func (c *tenant) announce(m medium, headers ...string) string {
	c.t.Helper()
	var reply struct{ MediaID, UploadURL string }
	c.do(http.MethodPost, mediaPath, m.request(), headers...).expect(http.StatusCreated).decode(&reply)
	if reply.MediaID != m.id() {
		c.t.Fatalf("the id is %q, want %q", reply.MediaID, m.id())
	}
	return reply.UploadURL
}

// putMedium sends body with the headers that SDKs send for m.
func (c *tenant) putMedium(to string, m medium, body any) answer {
	c.t.Helper()
	return fetch(c.t, http.MethodPut, to, body, "Content-Type", m.contentType, "x-amz-checksum-sha256", m.hash(),
		"x-ms-blob-type", "BlockBlob")
}

func (c *tenant) uploadMedium(m medium) {
	c.t.Helper()
	c.putMedium(c.announce(m), m, m.data).expect(http.StatusOK)
}

func (c *tenant) reportUpload(m medium, status int) answer {
	c.t.Helper()
	return c.do(http.MethodPatch, mediaPath+"/"+m.id(), obj{"uploadedAt": iso(0), "uploadHttpStatus": status})
}

// downloadURL checks what the API says of m.
func (c *tenant) downloadURL(m medium) string {
	c.t.Helper()
	var got struct {
		MediaID, ContentType, UploadedAt, URL, URLExpiry string
		ContentLength                                    int
	}
	c.do(http.MethodGet, mediaPath+"/"+m.id(), nil).expect(http.StatusOK).decode(&got)
	if got.MediaID != m.id() || got.ContentType != m.contentType || got.ContentLength != len(m.data) ||
		got.UploadedAt >= got.URLExpiry {
		c.t.Fatalf("got %+v, want %d bytes of %s", got, len(m.data), m.contentType)
	}
	return got.URL
}

// wantMedium reads m back, and returns the headers that it is served with.
func (c *tenant) wantMedium(m medium) http.Header {
	c.t.Helper()
	got := fetch(c.t, http.MethodGet, c.downloadURL(m), nil).expect(http.StatusOK)
	if !bytes.Equal(got.body, m.data) {
		c.t.Fatalf("read back %d other bytes: %.100q", len(got.body), got.body)
	}
	return got.header
}

func (c *tenant) wantNoMedium(m medium) {
	c.t.Helper()
	c.do(http.MethodGet, mediaPath+"/"+m.id(), nil).expect(http.StatusNotFound)
}

// sdkMedia runs a real SDK, which reads its media back itself.
func (c *tenant) sdkMedia(client string) {
	c.t.Helper()
	id := testenv.RunProgram(c.t, client, "media", c.sdkEnv())
	sound := medium{"audio/wav", bytes.Repeat([]byte("RIFF"), 1000)}
	c.wantMedium(sound)
	c.awaitRow("events_full WHERE $mine", columns{
		"trace_id":                           id,
		"JSONExtractString(output, 'sound')": sound.token("base64_data_uri"),
		"length(input) < 200":                "1",
	})
}

func TestMediaThroughSDKs(t *testing.T) {
	t.Parallel()
	for _, client := range testenv.Programs["media"] {
		t.Run(client, func(t *testing.T) { onBoth(t, func(_ *testing.T, c *tenant) { c.sdkMedia(client) }) })
	}
}

// takesOnlyWhatWasAnnounced holds on every store, even one that ignores the checksum.
func takesOnlyWhatWasAnnounced(t *testing.T, c *tenant) {
	m := medium{"image/png", bytes.Repeat([]byte("pixel"), 100_000)}
	c.reportUpload(m, http.StatusOK).expect(http.StatusNotFound)
	to := c.announce(m)
	for name, sent := range map[string]struct {
		contentType string
		body        any
	}{
		"shorter":           {m.contentType, m.data[:10]},
		"another type":      {"text/html", m.data},
		"longer, in chunks": {m.contentType, io.MultiReader(bytes.NewReader(m.data), strings.NewReader("!"))},
	} {
		got, err := tryFetch(t, http.MethodPut, to, sent.body, "Content-Type", sent.contentType,
			"x-amz-checksum-sha256", m.hash())
		// A server that refuses before it has read the body may close the connection under the client.
		if err == nil && got.status/100 != 4 {
			t.Errorf("%s: status %d", name, got.status)
		}
	}
	if got := c.putMedium(to, m, bytes.ToUpper(m.data)); strings.Contains(to, mediaPath) {
		got.expect(http.StatusBadRequest, "SHA-256")
	}
	c.reportUpload(m, http.StatusOK).expect(http.StatusOK)
	c.wantNoMedium(m)

	c.uploadMedium(m)
	c.reportUpload(m, http.StatusInternalServerError).expect(http.StatusOK)
	c.wantMedium(m)
	if again := c.announce(m); again != "" {
		t.Errorf("stored bytes are asked for again at %s", again)
	}
}

func TestMediaTakesOnlyWhatWasAnnounced(t *testing.T) { onBoth(t, takesOnlyWhatWasAnnounced) }

func TestMediaUnderASecondType(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		first := medium{"image/png", []byte("the same bytes")}
		second := medium{"image/jpeg", first.data}
		to := c.announce(first)
		c.announce(second)
		c.putMedium(to, first, first.data).expect(http.StatusOK)
		c.wantMedium(first)
		if again := c.announce(second); again != "" {
			t.Errorf("stored bytes are asked for again at %s", again)
		}
		c.wantMedium(first)

		spelled := medium{"Text/Plain; charset=UTF-8", []byte("déjà")}
		c.uploadMedium(spelled)
		c.wantMedium(medium{"text/plain", spelled.data})
	})
}

func TestMediaStaysInItsProject(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		m := medium{"image/gif", []byte("private")}
		other := c.tenant(t)
		c.uploadMedium(m)
		other.wantNoMedium(m)
		other.reportUpload(m, http.StatusOK).expect(http.StatusNotFound)
		other.putMedium(other.announce(m), m, []byte("PRIVATE"))
		other.wantNoMedium(m)
		c.wantMedium(m)
		c.authorized("Bearer "+c.project.PublicKey).do(http.MethodGet, mediaPath+"/"+m.id(), nil).
			expect(http.StatusForbidden)
		c.do(http.MethodGet, mediaPath+"/not.an.id", nil).expect(http.StatusNotFound)
	})
}

func TestMediaIsNeverServedAsAPage(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		for sent, want := range map[string]string{
			"text/html":              "application/octet-stream attachment",
			"image/svg+xml":          "application/octet-stream attachment",
			"application/xml":        "application/octet-stream attachment",
			"application/javascript": "application/octet-stream attachment",
			"application/pdf":        "application/pdf attachment",
			"image/png":              "image/png inline",
			"text/plain":             "text/plain; charset=utf-8 inline",
		} {
			m := medium{sent, []byte("<html><script>// " + sent + "</script>")}
			c.uploadMedium(m)
			header := c.wantMedium(m)
			got := header.Get("Content-Type") + " " + header.Get("Content-Disposition")
			if !strings.HasPrefix(got, want) {
				t.Errorf("%s is served as %s, want %s", sent, got, want)
			}
			if c.embedded != nil {
				wantPhrases(t, header.Get("Content-Security-Policy")+header.Get("X-Content-Type-Options"),
					"sandbox", "nosniff")
			}
		}
	})
}

func TestMediaRequestsAreChecked(t *testing.T) {
	t.Parallel()
	c := sharedUp().tenant(t)
	m := medium{"image/png", []byte("x")}
	with := func(change obj) answer {
		request := m.request()
		maps.Copy(request, change)
		return c.do(http.MethodPost, mediaPath, request)
	}
	for phrase, change := range map[string]obj{
		"contentType":         {"contentType": "image/unknown"},
		"positive":            {"contentLength": 0},
		"limit of 1000000000": {"contentLength": 1_000_000_001},
		"sha256Hash":          {"sha256Hash": m.id()},
		"field":               {"field": "expectedOutput"},
		"either":              {"datasetId": "d", "datasetItemId": "i"},
		"traceId":             {"traceId": nil},
		"observationId must":  {"observationId": 7},
	} {
		with(change).expect(http.StatusBadRequest, phrase)
	}
	with(obj{"traceId": nil, "datasetId": "d", "datasetItemId": "i", "field": "expectedOutput"}).
		expect(http.StatusCreated)
	c.reportUpload(m, 0).expect(http.StatusBadRequest, "uploadHttpStatus")
}

func TestMediaURLsOfOurOwn(t *testing.T) {
	t.Parallel()
	c := sharedUp().tenant(t)
	m := medium{"audio/mpeg", []byte("0123456789")}
	for want, headers := range map[string][]string{
		c.URL: nil,
		"https://traces.example": {
			"X-Forwarded-Proto", "https", "X-Forwarded-Host", "traces.example, inner", "X-Forwarded-Port", "443",
		},
		"http://traces.example:81/tf": {
			"X-Forwarded-Host", "traces.example", "X-Forwarded-Port", "81", "X-Forwarded-Prefix", "/tf/",
		},
		"https://[::1]:8443": {"Forwarded", `for=client; Proto=https;host="[::1]:8443", host=inner`},
	} {
		if got := c.announce(m, headers...); !strings.HasPrefix(got, want+mediaPath+"/") {
			t.Errorf("the URL is %s, want it at %s", got, want)
		}
	}
	upload := c.announce(m)
	c.putMedium(upload, m, m.data).expect(http.StatusOK)
	c.putMedium(upload, m, m.data).expect(http.StatusOK)
	c.putMedium(upload, m, []byte("9876543210")).expect(http.StatusBadRequest)
	download := c.downloadURL(m)
	fetch(t, http.MethodGet, download, nil, "Range", "bytes=2-4").expect(http.StatusPartialContent, "234")
	fetch(t, http.MethodHead, download, nil).expect(http.StatusOK)

	fetch(t, http.MethodGet, upload, nil).expect(http.StatusForbidden)
	c.putMedium(download, m, m.data).expect(http.StatusForbidden)
	unsigned, err := url.Parse(download)
	noError(t, err)
	unsigned.RawQuery = "grant=" + unsigned.Query().Get("grant")
	fetch(t, http.MethodGet, unsigned.String(), nil).expect(http.StatusForbidden)
}
