package media

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// mark writes a medium in a way that a test can read.
var mark = replacer(func(contentType string, data []byte, source string) string {
	return fmt.Sprintf("<%s %x %s>", contentType, data,
		map[string]string{sourceDataURI: "uri", sourceBytes: "bytes"}[source])
})

const (
	pngURI    = "data:image/png;base64,+/8="
	pngMarked = "<image/png fbff uri>"
)

var replaced = map[string]string{
	pngURI:                                  pngMarked,
	"(" + pngURI + "), " + pngURI + ".":     "(" + pngMarked + "), " + pngMarked + ".",
	"data:image/png;base64,+/8":             pngMarked,
	"data:data:image/png;base64,+/8=":       "data:" + pngMarked,
	"data:text/csv;charset=utf-8;base64,QQ": "<text/csv 41 uri>",

	`{"a": "{\"url\": \"` + pngURI + `\"}"}`:             `{"a": "{\"url\": \"` + pngMarked + `\"}"}`,
	`"line\n` + pngURI + `\nline"`:                       `"line\n` + pngMarked + `\nline"`,
	`"data:image\/png;base64,+\/8="`:                     `"` + pngMarked + `"`,
	`"\u0022data:image/png;base64,\u002B/8\u003d\u0022"`: `"\u0022` + pngMarked + `\u0022"`,

	`{"type": "base64", "media_type": "image/png", "data": "QQ=="}`: "" +
		`{"type":"base64","media_type":"image/png","data":"<image/png 41 bytes>"}`,
	` [1, {"type":"media","mime_type":"audio/wav","data":"QQ"}]`: "" +
		`[1,{"type":"media","mime_type":"audio/wav","data":"<audio/wav 41 bytes>"}]`,
	`{"type":"blob","mime_type":"video/mp4","content":"b'A\\x00\\n'"}`: "" +
		`{"type":"blob","mime_type":"video/mp4","content":"<video/mp4 41000a bytes>"}`,
	`{"type":"file","mediaType":"application/pdf","data":"QQ=="}`: "" +
		`{"type":"file","mediaType":"application/pdf","data":"<application/pdf 41 bytes>"}`,
	`{"type":"file","mediaType":"image/gif","image":"b\"'\""}`: "" +
		`{"type":"file","mediaType":"image/gif","image":"<image/gif 27 bytes>"}`,
	`{"inline_data":{"mime_type":"image/png","data":"QQ=="}}`: "" +
		`{"inline_data":{"mime_type":"image/png","data":"<image/png 41 bytes>"}}`,
	`{"inlineData":{"mimeType":"image/png","data":"QQ=="}}`: "" +
		`{"inlineData":{"mimeType":"image/png","data":"<image/png 41 bytes>"}}`,
	`{"type": "file", "mediaType": "image/png", "data": "` + pngURI + `"}`: "" +
		`{"type": "file", "mediaType": "image/png", "data": "` + pngMarked + `"}`,
}

var leftAlone = []string{
	"meta" + pngURI, "x-" + pngURI, pngURI + "&more", pngURI + `\`, pngURI + `\u00e9`,
	"data:image/png;base64,", "data:image/png;base64,QUJDQ", "data:image/png;base64,QQ===",
	"data:image/png;base64,QQ==QQ==",
	"data:image/png;base64,QUJD-_", "data:image/unknown;base64,QQ==", "data:image/png;odd;base64,QQ==",
	"data:image/png,QQ== ;base64,",
	"data:image/png;base64," + strings.Repeat("A", 76) + "\nAAAA",
	"data:image/png;base64," + strings.Repeat("A", 64) + `\r\nAAAA`,
	`{"type": "base64", "media_type": "image/png", "data": "https://example.com/a.png"}`,
	`{"type": "base64", "media_type": "image/png", "data": "@@@langfuseMedia:type=image/png|id=x|source=bytes@@@"}`,
	`{"type": "base64", "media_type": "text/plain", "data": "four\nword"}`,
	`{"type": "base64", "media_type": "image/unknown", "data": "QQ=="}`,
	`{"type": "base64", "mime_type": "image/png", "data": "QQ=="}`,
	`{"type": "blob", "mime_type": "image/png", "content": "b'\\x4'"}`,
	`{"type": "blob", "mime_type": "image/png", "content": "b'a\\'"}`,
	`{"type": "blob", "mime_type": "image/png", "content": "b''"}`,
	`{"type": "base64", "media_type": "image/png", "data": "QQ=="`,
}

func TestText(t *testing.T) {
	for text, want := range replaced {
		if got, changed := mark.text(text); got != want || !changed {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
	for _, text := range leftAlone {
		if got, changed := mark.text(text); got != text || changed {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestProviderObjectsAreSoughtTenLevelsDeep(t *testing.T) {
	for _, object := range []string{
		`{"type":"media","mime_type":"image/png","data":"QQ"}`, `{"inlineData":{"mimeType":"image/png","data":"QQ"}}`,
	} {
		for arrays, want := range map[int]bool{9: true, 10: false} {
			if _, got := mark.text(strings.Repeat("[", arrays) + object + strings.Repeat("]", arrays)); got != want {
				t.Errorf("%s in %d arrays: changed is %v", object, arrays, got)
			}
		}
	}
}

func TestDataURIsUnderLayersOfJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		data := make([]byte, 1+random.IntN(45))
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		around := []string{"", " ", "\n", `"`, "\t", ">"}
		before, after := around[random.IntN(len(around))], around[random.IntN(len(around))]
		text := before + "data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(data) + after
		want := before + "TOKEN" + after
		escape := strings.NewReplacer("/", `\/`, "+", `\u002b`, "=", `\u003D`)
		for range random.IntN(4) {
			wrap := func(s string) string {
				quoted, _ := json.Marshal([]string{s})
				return escape.Replace(string(quoted))
			}
			text, want = wrap(text), wrap(want)
		}
		got, _ := replacer(func(_ string, found []byte, _ string) string {
			if !bytes.Equal(found, data) {
				t.Errorf("%s: found %x, want %x", text, found, data)
			}
			return "TOKEN"
		}).text(text)
		if got != want {
			t.Fatalf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func FuzzText(f *testing.F) {
	for text := range replaced {
		f.Add(text)
	}
	for _, text := range leftAlone {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, changed := replacer(func(string, []byte, string) string { return "" }).text(text)
		if got != text || changed {
			t.Errorf("with nothing stored, it became %q", got)
		}
		got, changed = replacer(func(contentType string, data []byte, source string) string {
			if len(data) == 0 || extensions[contentType] == "" {
				t.Errorf("found %d bytes of %q", len(data), contentType)
			}
			return token(contentType, Hash{}.ID(), source)
		}).text(text)
		if changed != (got != text) || (json.Valid([]byte(text)) && !json.Valid([]byte(got))) {
			t.Errorf("it became %q, and changed is %v", got, changed)
		}
	})
}

func BenchmarkText(b *testing.B) {
	for name, text := range map[string]string{
		"image":        `{"url":"data:image/png;base64,` + strings.Repeat("cGl4", 1<<18) + `"}`,
		"false_starts": strings.Repeat("data:image/png;base64,", 50_000),
		"backslashes":  strings.Repeat("data:"+strings.Repeat(`\`, 1000), 1000) + base64Mark,
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				replacer(func(string, []byte, string) string { return "TOKEN" }).text(text)
			}
		})
	}
}
